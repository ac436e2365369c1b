/* Launches follow a program's own masks as they do those of padding, whatever the numbers are. */
#include "runtime/objects/array.h"
#include "support/integer.h"
#include "tests/runtime/helpers.h"

enum { BATCH = 2, ROWS = 4, DEPTH = 200, COLUMNS = 400 };

/* The arguments are x[BATCH, ROWS, DEPTH], the weights, and a count. */
static wf_value rows_before(wf_value count) {
    return wf_less(wf_arange(WF_I32, ROWS), count);
}

static void add_product(const wf_value *in, wf_value *out, void *user) {
    const wf_value *given = user;
    out[0] = wf_add(in[0], wf_matmul(wf_add(given[0], in[1]), given[1]));
}

/* The loop adds in place, so a row must not be done twice. */
static void count_past_the_rows(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value sums = wf_zeros(WF_F32, WF_DIMS(wf_dim(in[0], 0), ROWS, COLUMNS));
    wf_fori(wf_int(0), in[2], add_product, (void *)in, 1, &sums, &sums);
    out[0] = wf_where(wf_expand_dims(rows_before(in[2]), 1), sums, wf_float(0));
    out[1] = out[2] = in[2];
}

/* The count is replaced before the sums are made. */
static void count_that_is_overwritten(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[1] = rows_before(in[2]);
    out[2] = wf_sub(in[2], wf_sum(wf_cast(out[1], WF_I32), WF_AXES(0)));
    wf_value sums = wf_cumsum(wf_add(in[0], out[2]), 2);
    out[0] = wf_where(wf_expand_dims(out[1], 1), sums, wf_float(0));
}

static wf_array *first_result(wf_context *context, wf_fn *function, const char *donated) {
    static float numbers[DEPTH * COLUMNS];
    for (int i = 0; i < COUNT_OF(numbers); i++) numbers[i] = (float)(i % 1013 * 37 % 5 - 2);
    wf_jit *jit = wf_jit_create(context, function, 3, 3, NULL);
    ASSERT_OK(wf_jit_set_bound(jit, "0", 0, BATCH + 1) || wf_jit_set_constant(jit, "1"));
    if (donated) ASSERT_OK(wf_jit_donate(jit, donated));
    wf_array *in[] = {wf_array_from_host(context, WF_F32, WF_DIMS(BATCH, ROWS, DEPTH), numbers),
                      wf_array_from_host(context, WF_F32, WF_DIMS(DEPTH, COLUMNS), numbers),
                      wf_array_from_host(context, WF_I32, 0, NULL, &(int32_t){ROWS + 1})};
    wf_array *out[3];
    ASSERT_OK(wf_jit_call(jit, in, out));
    arrays_release(in, 3);
    arrays_release(out + 1, 2);
    wf_jit_release(jit);
    wf_context_release(context);
    return out[0];
}

/* The sums are of small whole numbers. The weights outgrow this target's group of panels. */
static void assert_exact(wf_fn *function, const char *donated) {
    wf_array *found = first_result(CONTEXT("cpu_target=x86-64", "threads=1"), function, donated);
    wf_array *expected = first_result(CONTEXT("backend=interpreter"), function, donated);
    const float *own = wf_array_data(found), *right = wf_array_data(expected);
    int64_t wrong = 0;
    for (int64_t i = 0; i < ir_elements(expected->type); i++) wrong += own[i] != right[i];
    cr_assert_eq(wrong, 0);
    wf_array_release(found);
    wf_array_release(expected);
}

Test(masks, a_count_may_be_past_its_axis) {
    assert_exact(count_past_the_rows, NULL);
}

Test(masks, a_count_may_be_donated) {
    assert_exact(count_that_is_overwritten, "2");
}
