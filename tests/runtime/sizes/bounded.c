/* Sizes within a bound share one program, which gives what the interpreter does for exact sizes. */
#include "rt/launch.h"
#include "runtime/jit/executable.h"
#include "support/integer.h"
#include "tests/runtime/helpers.h"

#include <math.h>
#include <stdlib.h>

enum { BOUND = 100, WIDTH = 8 };

static wf_value table_of(int64_t rows) {
    wf_value numbers = wf_sin(wf_arange(WF_F32, rows * WIDTH));
    return wf_reshape(numbers, WF_DIMS(rows, WIDTH));
}

/* Some are past the end of any size. */
static wf_value indices_from(wf_value x) {
    return wf_cast(wf_mul(wf_abs(x), wf_float(1.2 * (double)BOUND)), WF_I32);
}

static void reductions(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value x = in[0];
    out[0] = wf_sub(x, wf_mean(x, WF_AXES(0)));
    out[1] = wf_add(wf_max(wf_sub(x, wf_float(9)), WF_AXES(0)), wf_argmin(x, WF_AXES(0)));
    out[2] = wf_cumsum(wf_flip(x, WF_AXES(0)), 0);
}

static void layouts(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value x = in[0], shifted = wf_sub(wf_index(x, "1:"), wf_index(x, "-1"));
    out[0] = wf_concatenate(3, (wf_value[]){x, table_of(3), shifted}, 0);
    out[1] = wf_swapaxes(wf_pad(x, WF_AXES(0), 1, 2, wf_float(7)), 0, 1);
    out[2] = wf_reshape(wf_add(x, wf_slice(table_of(BOUND), 0, 0, wf_dim(x, 0))), WF_DIMS(-1));
}

static void indexing(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value x = in[0], start = wf_int(BOUND - 10), rows = indices_from(wf_index(x, ":, 0"));
    out[0] = wf_update_at(table_of(BOUND + 20), 0, start, x);
    out[1] = wf_add(wf_slice_at(table_of(BOUND + 20), 0, start, wf_dim(x, 0)), wf_take(x, rows, 0));
    out[2] = wf_scatter(table_of(BOUND), 1, &rows, x, WF_SCATTER_ADD);
}

static void loss(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_mean(wf_tanh(wf_matmul(in[0], in[1])), WF_AXES(0, 1));
}

static void products(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value x = in[0], heads = wf_reshape(x, WF_DIMS(-1, 2, WIDTH / 2));
    out[0] = wf_attention(heads, heads, heads, (wf_value){0}, 0, NULL);
    wf_grad(loss, NULL, 2, (wf_value[]){x, table_of(WIDTH)}, "1", &out[1]);
    wf_value kernel = wf_reshape(table_of((int64_t)3 * WIDTH), WF_DIMS(3, WIDTH, WIDTH));
    out[2] = wf_conv(wf_expand_dims(x, 0), kernel, "padding=same");
}

static void layer(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_tanh(wf_sub(wf_matmul(in[0], in[1]), wf_mean(in[0], WF_AXES(0))));
}

static void recur(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = out[1] = wf_tanh(wf_add(in[0], in[1]));
}

static void loops(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value weights = wf_reshape(table_of((int64_t)9 * WIDTH), WF_DIMS(9, WIDTH, WIDTH));
    weights = wf_mul(weights, wf_float(0.25));
    wf_scan(layer, NULL, 2, (wf_value[]){in[0], weights}, 1, &out[0], 1, -1);
    wf_scan(recur, NULL, 2, (wf_value[]){wf_index(in[0], "0"), in[0]}, 2, &out[1], 1, -1);
}

static void sorts(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = out[1] = out[2] = wf_sort(in[0], 0);
}

static void branches_on_size(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = out[1] = out[2] = wf_dim(in[0], 0) == 37 ? wf_neg(in[0]) : wf_abs(in[0]);
}

static void rows_alone(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_softmax(wf_matmul(in[0], table_of(WIDTH)), WF_AXES(-1));
    out[1] = wf_sum(in[0], WF_AXES(-1));
    out[2] = wf_exp(in[0]);
}

/* With no batch it is a matrix. */
static wf_array *numbers(wf_context *context, int64_t batch, int64_t rows, float scale) {
    static float data[3 * BOUND * WIDTH + WIDTH];
    for (int i = 0; i < COUNT_OF(data); i++) data[i] = scale * sinf((float)(i * i % 1009 + rows));
    const int64_t dims[] = {batch, rows, WIDTH};
    return must_exist(wf_array_from_host(context, WF_F32, batch ? 3 : 2, dims + !batch, data));
}

static void assert_alike(wf_array *found, wf_array *expected) {
    cr_assert(ir_type_equal(found->type, expected->type));
    const float *own = found->buffer.data, *right = expected->buffer.data;
    for (int64_t i = 0; i < ir_bytes(found->type) / (int64_t)sizeof(float); i++)
        cr_assert(fabsf(own[i] - right[i]) <= 1e-4F * (1 + fabsf(right[i])), "%g, not %g at %ld",
                  (double)own[i], (double)right[i], i);
    wf_array_release(found);
    wf_array_release(expected);
}

/* Before each size, a call at the bound leaves NaN in the memory that becomes padding. */
static int64_t compiles_for_three_sizes(wf_fn *function, int64_t batch) {
    static const int64_t sizes[] = {37, BOUND, 5};
    wf_context *context = CONTEXT("threads=2"), *oracle = CONTEXT("backend=interpreter");
    wf_jit *jit = wf_jit_create(context, function, 1, 3, NULL);
    wf_jit *exact = wf_jit_create(oracle, function, 1, 3, NULL);
    ASSERT_OK(wf_jit_set_bound(jit, "0", -2, BOUND));
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        wf_array *found[3], *expected[3], *poison = numbers(context, batch, BOUND, NAN);
        ASSERT_OK(wf_jit_call(jit, &poison, found));
        wf_array *x = numbers(context, batch, sizes[i], 1),
                 *y = numbers(oracle, batch, sizes[i], 1);
        arrays_release(found, 3);
        wf_array_release(poison);
        ASSERT_OK(wf_jit_call(jit, &x, found));
        ASSERT_OK(wf_jit_call(exact, &y, expected));
        for (int r = 0; r < 3; r++) assert_alike(found[r], expected[r]);
        wf_array_release(x);
        wf_array_release(y);
    }
    int64_t compiles = wf_jit_compile_count(jit);
    wf_jit_release(jit);
    wf_jit_release(exact);
    wf_context_release(context);
    wf_context_release(oracle);
    return compiles;
}

Test(bounded, reductions_ignore_the_padding) {
    cr_assert_eq(compiles_for_three_sizes(reductions, 0), 1);
}

Test(bounded, layout_ops_follow_the_size) {
    cr_assert_eq(compiles_for_three_sizes(layouts, 0), 1);
}

Test(bounded, starts_are_moved_to_fit_the_size_and_not_the_bound) {
    cr_assert_eq(compiles_for_three_sizes(indexing, 0), 1);
}

Test(bounded, products_attention_and_gradients_ignore_the_padding) {
    cr_assert_eq(compiles_for_three_sizes(products, 0), 1);
}

Test(bounded, loops_carry_padded_values_and_count_to_the_size) {
    cr_assert_eq(compiles_for_three_sizes(loops, 0), 1);
}

Test(bounded, an_inner_axis_may_vary) {
    cr_assert_eq(compiles_for_three_sizes(rows_alone, 3), 1);
}

static void complex_rows(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value z = wf_complex(in[0], wf_exp(in[0]));
    int64_t dims[WF_MAX_RANK];
    for (int d = 0; d < WF_MAX_RANK; d++) dims[d] = d < wf_rank(z) ? wf_dim(z, d) : 1;
    out[0] = wf_mul(z, z);
    out[1] = wf_sum(z, WF_AXES(-1));
    out[2] = wf_reshape(wf_conj(z), WF_MAX_RANK, dims);
}

Test(bounded, complex_results_follow_the_size_at_any_rank) {
    cr_assert_eq(compiles_for_three_sizes(complex_rows, 3), 1);
}

Test(bounded, what_cannot_be_padded_is_compiled_for_each_size) {
    cr_assert_eq(compiles_for_three_sizes(sorts, 0), 3);
    cr_assert_eq(compiles_for_three_sizes(branches_on_size, 0), 2);
}

static void block(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    int64_t batch = wf_dim(in[0], 0);
    wf_value heads = wf_reshape(wf_matmul(in[0], in[1]), WF_DIMS(batch, -1, 2, WIDTH / 2));
    wf_value mixed = wf_attention(heads, heads, heads, (wf_value){0}, 0, "causal");
    out[0] = wf_matmul(wf_reshape(mixed, WF_DIMS(batch, -1, WIDTH)), in[1]);
}

/* Arguments are counted from 1, and the jit has two of its own. */
static int32_t size_given(const wf_executable *call, int64_t argument) {
    return *(const int32_t *)call->extra_arguments[argument - 3]->buffer.data;
}

Test(bounded, products_and_attention_leave_out_the_padding) {
    wf_context *context = CONTEXT("threads=1");
    wf_jit *jit = wf_jit_create(context, block, 2, 1, NULL);
    ASSERT_OK(wf_jit_set_bound(jit, "0", 0, 3) || wf_jit_set_bound(jit, "0", 1, BOUND));
    wf_array *in[] = {numbers(context, 2, 9, 1), numbers(context, 0, WIDTH, 1)};
    wf_array_release(call_one(jit, in[0], in[1]));
    signature key;
    ASSERT_OK(signature_make(&key, jit, in, NULL, 0, true));
    key.purpose = FOR_BOUNDED_CALL;
    wf_executable *call = cache_acquire(&key);
    const program *compiled = call->padded->compiled;
    int limited = 0;
    EACH (i, compiled->steps) {
        const char *name = compiled->strings.at + compiled->steps.at[i].name;
        if (!strstr(name, "contract") && !strstr(name, "attention")) continue;
        const program_step *step = &compiled->steps.at[i];
        cr_assert(step->needed.argument && step->needed.outer_argument, "%s", name);
        cr_assert_eq(size_given(call, step->needed.argument), 9);
        cr_assert_eq(size_given(call, step->needed.outer_argument), 2);
        limited++;
    }
    cr_assert_eq(limited, 3);
    cache_release(call);
    arrays_release(in, 2);
    wf_jit_release(jit);
    wf_context_release(context);
}

static void count_rows(void *const *buffers, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    cr_assert(begin >= end || begin % 4 == 0);
    for (int64_t row = begin; row < end; row++) ((char *)buffers[0])[row]++;
}

Test(bounded, a_launch_runs_each_needed_row_once_and_few_others) {
    enum { PERIOD = 50, ROWS = 3 * PERIOD, GRANULE = 4 };
    program_step step = {STEP_LAUNCH,
                         1,
                         .kernels = {0, 1},
                         .rows = ROWS,
                         .block_rows = 8,
                         .least_rows = GRANULE,
                         .needed = {1, PERIOD, 1, 1, GRANULE, 2, 1}};
    program compiled = {.buffers = {&(program_buffer){BUFFER_RESULT, 0, ROWS, 0}, 1, 1},
                        .steps = {&step, 1, 1},
                        .kernels = {&(program_kernel){0, {0, 1}, .rows_per_row = 1}, 1, 1},
                        .numbers = {&(int64_t){0}, 1, 1}};
    program_sizes sizes = program_measure(&compiled);
    cpu_layout layout = cpu_layout_of(&sizes);
    void *workspace = aligned_alloc(PROGRAM_ALIGNMENT, (size_t)cpu_workspace_bytes(&layout, 1));
    for (int32_t size = 0; size <= PERIOD; size++) {
        char runs[ROWS] = {0};
        int32_t periods = size % 3 + 1;
        step.parallel = (int16_t)(size % 2);
        ASSERT_OK(cpu_run(&(cpu_request){&compiled, (program_entry *[]){count_rows}, &layout,
                                         (void *[]){&size, &periods}, (void *[]){runs}, workspace,
                                         .threads = 1}));
        int total = 0;
        for (int row = 0; row < ROWS; total += runs[row++])
            cr_assert(row % PERIOD < size && row / PERIOD < periods ? runs[row] == 1
                                                                    : runs[row] <= 1);
        cr_assert_leq(total, 3 * (size + 2 * GRANULE));
    }
    free(workspace);
}

static void append(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_update_at(in[0], 0, wf_int(6), wf_add(in[1], wf_float(6)));
}

Test(bounded, an_argument_that_is_not_padded_is_still_donated) {
    wf_context *context = CONTEXT("threads=1");
    wf_jit *jit = wf_jit_create(context, append, 2, 1, NULL);
    ASSERT_OK(wf_jit_set_bound(jit, "1", 0, 8));
    ASSERT_OK(wf_jit_donate(jit, "0"));
    wf_array *in[] = {ramp(context, 10, 0), ramp(context, 3, 0)};
    const void *memory = in[0]->buffer.data;
    wf_array *result = call_one(jit, in[0], in[1]);
    cr_assert(result->buffer.data == memory && in[0]->state == ARRAY_DONATED);
    assert_ramp(result, 0, 1);
    wf_array_release(result);
    arrays_release(in, 2);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(bounded, a_bound_far_above_the_size_takes_no_memory) {
    wf_context *context = CONTEXT("memory_limit=1MB");
    wf_jit *jit = wf_jit_create(context, double_one, 1, 1, NULL);
    ASSERT_OK(wf_jit_set_bound(jit, "0", 0, INT32_MAX));
    wf_array *x = ramp(context, 5, 1), *result = call_one(jit, x, NULL);
    assert_ramp(result, 2, 2);
    wf_array_release(result);
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(bounded, a_size_past_the_bound_is_refused) {
    wf_context *context = CONTEXT("backend=interpreter");
    wf_jit *jit = wf_jit_create(context, double_one, 1, 1, NULL);
    ASSERT_REFUSED(wf_jit_set_bound(jit, "0", 0, 0), WF_ERROR_ARGUMENT, "0 is not from 1 to");
    ASSERT_OK(wf_jit_set_bound(jit, "0", 0, 4));
    wf_array *x = ramp(context, 5, 0), *result;
    ASSERT_REFUSED(wf_jit_call(jit, &x, &result), WF_ERROR_TYPE,
                   "argument 0 is f32[5], but must have an axis 0 of at most 4");
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
}

static void squeezes(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_dim(in[0], 0) == 1 ? wf_neg(in[0]) : wf_abs(in[0]);
}

Test(bounded, a_batch_of_one_shares_a_program_and_an_export_has_limits) {
    wf_context *context = CONTEXT("threads=1");
    wf_jit *jit = wf_jit_create(context, squeezes, 1, 1, NULL);
    wf_jit *sorter = wf_jit_create(context, sorts, 1, 3, NULL);
    ASSERT_OK(wf_jit_set_bound(jit, "0", 0, 1000) || wf_jit_set_bound(jit, "0", 1, BOUND) ||
              wf_jit_set_bound(sorter, "0", 0, BOUND));
    for (int64_t length = 5; length < 8; length++) {
        wf_array *x = numbers(context, 1, length, 1), *y;
        ASSERT_OK(wf_jit_call(jit, &x, &y));
        assert_alike(y, numbers(context, 1, length, -1));
        wf_array_release(x);
    }
    cr_assert_eq(wf_jit_compile_count(jit), 1);
    wf_array *x = numbers(context, 2, 5, 1);
    ASSERT_REFUSED(wf_jit_export(jit, &x, NULL, 0, scratch_path("many")), WF_ERROR_LIMIT,
                   "over 65536 combinations");
    ASSERT_REFUSED(wf_jit_export(sorter, &x, NULL, 0, scratch_path("sort")), WF_ERROR_LIMIT,
                   "sort needs its exact sizes");
    wf_array_release(x);
    wf_jit_release(jit);
    wf_jit_release(sorter);
    wf_context_release(context);
}
