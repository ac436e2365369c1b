/* What is made from constants is made once, shared between sizes, and never used when stale. */
#include "runtime/jit/executable.h"
#include "runtime/jit/kept.h"
#include "support/integer.h"
#include "tests/runtime/helpers.h"

#include <stdio.h>
#include <sys/stat.h>

/* The weights outgrow the group of panels of this target, which every processor can run. */
#define SMALL_CACHES "cpu_target=x86-64"
enum { DEPTH = 200, COLUMNS = 400, WEIGHT_BYTES = DEPTH * COLUMNS * 4, BOUND = 40 };

/* Small whole numbers, so that sums are exact. */
static const float *numbers(int seed) {
    static float data[DEPTH * COLUMNS];
    for (int i = 0; i < COUNT_OF(data); i++)
        data[i] = (float)((i % 1013 * 37 + i / 7 + seed) % 7 - 3);
    return data;
}

static wf_array *matrix(wf_context *context, int64_t rows, int seed) {
    return must_exist(wf_array_from_host(context, WF_F32, WF_DIMS(rows, DEPTH), numbers(seed)));
}

static void linear(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_matmul(in[0], wf_swapaxes(in[1], 0, 1));
}

static void assert_product(wf_array *result, const wf_array *x, const wf_array *weights,
                           float factor) {
    const float *found = wf_array_data(result), *left = wf_array_data(x);
    const float *right = wf_array_data(weights);
    int64_t wrong = 0;
    for (int64_t i = 0; i < ir_elements(x->type) / DEPTH * COLUMNS; i += 3) {
        float sum = 0;
        for (int k = 0; k < DEPTH; k++)
            sum += left[i / COLUMNS * DEPTH + k] * right[i % COLUMNS * DEPTH + k];
        wrong += found[i] != factor * sum;
    }
    cr_assert_eq(wrong, 0);
    wf_array_release(result);
}

static void check_rows(wf_jit *jit, int64_t rows, wf_array *weights) {
    wf_array *x = matrix(jit->context, rows, 1);
    assert_product(call_one(jit, x, weights), x, weights, 1);
    wf_array_release(x);
}

static int64_t in_use(wf_context *context) {
    return wf_device_memory(wf_device_default(context), WF_MEMORY_IN_USE);
}

static wf_jit *constant_jit(wf_context *context, wf_fn *function, int n_in, const char *constant) {
    wf_jit *jit = wf_jit_create(context, function, n_in, 1, NULL);
    ASSERT_OK(wf_jit_set_constant(jit, constant));
    return jit;
}

Test(constants, weights_are_packed_once_for_all_sizes_and_go_with_their_array) {
    char cache[512];
    snprintf(cache, sizeof cache, "cache=%s", scratch_path("cache"));
    for (int round = 0; round < 2; round++) { /* the second is from the disk */
        wf_context *context = CONTEXT(SMALL_CACHES, cache);
        wf_jit *jit = constant_jit(context, linear, 2, "1");
        wf_array *weights = matrix(context, COLUMNS, 2);
        check_rows(jit, 19, weights);
        const void *packed = weights->derived;
        int64_t held = in_use(context);
        cr_assert(held >= 2 * (int64_t)WEIGHT_BYTES && (double)held < 2.1 * WEIGHT_BYTES);
        check_rows(jit, 19, weights);
        check_rows(jit, 32, weights);
        cr_assert(weights->derived == packed && in_use(context) == held);

        wf_array *others = matrix(context, COLUMNS, 3);
        check_rows(jit, 19, others);
        check_rows(jit, 19, weights);
        cr_assert(weights->derived == packed);
        wf_array_release(others);
        wf_array_release(weights);
        cr_assert_eq(in_use(context), 0);
        weights = matrix(context, COLUMNS, 4); /* in the memory of one of those */
        check_rows(jit, 19, weights);
        wf_array_release(weights);
        wf_jit_release(jit);
        wf_context_release(context);
        cr_assert_eq(count_files(scratch_path("cache")), 3); /* two sizes, and one recipe */
    }
}

static void scaled_linear(const wf_value *in, wf_value *out, void *user) {
    linear((wf_value[]){in[0], wf_mul(in[1], in[2])}, out, user);
}

Test(constants, a_value_is_made_again_when_any_of_its_arrays_is_another) {
    static const char *const backends[] = {"backend=cpu", "backend=interpreter"};
    for (int b = 0; b < COUNT_OF(backends); b++) {
        wf_context *context = CONTEXT(SMALL_CACHES, backends[b]);
        wf_jit *jit = constant_jit(context, scaled_linear, 3, "1:3");
        wf_array *in[] = {matrix(context, 17, 1), matrix(context, COLUMNS, 2), NULL}, *result;
        for (int factor = 1; factor <= 2; factor++) {
            in[2] = ramp(context, 1, (float)factor);
            ASSERT_OK(wf_jit_call(jit, in, &result));
            assert_product(result, in[0], in[1], (float)factor);
            wf_array_release(in[2]);
        }
        cr_assert_eq(in[1]->derived != NULL, b == 0);
        cr_assert_lt((double)in_use(context), 2.2 * WEIGHT_BYTES);
        arrays_release(in, 2);
        wf_jit_release(jit);
        wf_context_release(context);
    }
}

static void literal_linear(const wf_value *in, wf_value *out, void *weights) {
    linear((wf_value[]){in[0], wf_from_array(weights)}, out, NULL);
}

Test(constants, literals_are_packed_once_for_all_sizes_and_outlive_their_jit) {
    wf_context *context = CONTEXT(SMALL_CACHES);
    wf_array *weights = matrix(context, COLUMNS, 2), *others = matrix(context, COLUMNS, 3);
    wf_array *x[] = {matrix(context, 19, 1), matrix(context, 32, 1)}, *result;
    wf_jit *jit = wf_jit_create(context, literal_linear, 1, 1, weights);
    wf_jit *other_jit = wf_jit_create(context, literal_linear, 1, 1, others);
    wf_executable *made[2];
    for (int i = 0; i < 2; i++) {
        made[i] = must_exist(wf_jit_compile(jit, &x[i], NULL, 0));
        cr_assert_lt(made[i]->compiled->constants.count, 1024);
        cr_assert_eq(made[i]->kept_values->blocks.count, 1);
    }
    cr_assert(made[0]->kept_values->blocks.at[0].data == made[1]->kept_values->blocks.at[0].data);
    assert_product(call_one(other_jit, x[0], NULL), x[0], others, 1);
    struct stat object; /* which must hold the literal itself */
    ASSERT_OK(wf_jit_export(other_jit, x, NULL, 0, scratch_path("layer")));
    cr_assert(!stat(scratch_path("layer.o"), &object) && object.st_size > WEIGHT_BYTES);
    wf_jit_release(other_jit);
    wf_jit_release(jit);
    wf_executable_release(made[0]);
    ASSERT_OK(wf_executable_call(made[1], &x[1], &result, NULL));
    assert_product(wf_array_retain(result), x[1], weights, 1);
    memset(result->buffer.data, 0, wf_array_bytes(result));
    ASSERT_OK(wf_executable_run(made[1], &x[1]->buffer.data, &result->buffer.data, NULL));
    assert_product(result, x[1], weights, 1);
    wf_executable_release(made[1]);
    cr_assert_null(context->literal_blocks);
    arrays_release(x, 2);
    wf_array_release(weights);
    wf_array_release(others);
    wf_context_release(context);
}

static void widened_linear(const wf_value *in, wf_value *out, void *user) {
    out[0] = wf_matmul(in[0], wf_cast(in[1], WF_F32));
    (void)user;
}

static void quantised_linear(const wf_value *in, wf_value *out, void *user) {
    linear((wf_value[]){in[0], wf_dequantize(in[1], "Q4_0")}, out, user);
}

Test(constants, narrow_weights_are_not_kept_wide) {
    wf_context *context = CONTEXT(SMALL_CACHES);
    wf_device *device = wf_device_default(context);
    wf_fn *functions[] = {widened_linear, quantised_linear};
    wf_array *weights[] = {wf_array_create(device, WF_BF16, WF_DIMS(256, 128), NULL),
                           wf_array_create(device, WF_U8, WF_DIMS(128, 8, 18), NULL)};
    for (int i = 0; i < 4; i++) {
        wf_jit *jit = constant_jit(context, functions[i % 2], 2, "1");
        wf_array *x = wf_array_create(device, WF_F32, WF_DIMS(i < 2 ? 1 : 40, 256), NULL);
        wf_array_release(call_one(jit, x, weights[i % 2]));
        cr_assert_null(weights[i % 2]->derived);
        wf_array_release(x);
        wf_jit_release(jit);
    }
    arrays_release(weights, 2);
    wf_context_release(context);
}

static void linear_on_columns(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_einsum("nk,bmk->bmn", 2, (wf_value[]){in[1], in[0]});
}

/* The weights' depth is contiguous, so for exact sizes the rows would be the product's columns. */
Test(constants, threads_that_share_panels_leave_out_rows_of_padding) {
    static const int64_t sizes[][2] = {{3, BOUND}, {2, 7}, {3, 2}};
    for (int is_marked = 0; is_marked < 2; is_marked++) {
        char dump[512];
        snprintf(dump, sizeof dump, "dump=%s", scratch_path(is_marked ? "marked" : "plain"));
        wf_context *context = CONTEXT(SMALL_CACHES, "threads=2", dump);
        wf_jit *jit = wf_jit_create(context, is_marked ? linear : linear_on_columns, 2, 1, NULL);
        ASSERT_OK(wf_jit_set_name(jit, "f"));
        if (is_marked) ASSERT_OK(wf_jit_set_constant(jit, "1"));
        ASSERT_OK(wf_jit_set_bound(jit, "0", 0, 3));
        ASSERT_OK(wf_jit_set_bound(jit, "0", 1, BOUND));
        wf_array *weights = matrix(context, COLUMNS, 2);
        for (int i = 0; i < COUNT_OF(sizes); i++) {
            wf_array *x = wf_array_from_host(context, WF_F32,
                                             WF_DIMS(sizes[i][0], sizes[i][1], DEPTH), numbers(i));
            assert_product(call_one(jit, x, weights), x, weights, 1);
            wf_array_release(x);
        }
        cr_assert_eq(wf_jit_compile_count(jit), 1);
        static char kernels[1 << 16];
        FILE *file = must_exist(fopen(
            scratch_path(is_marked ? "marked/000-f/5-kernels.txt" : "plain/000-f/5-kernels.txt"),
            "r"));
        kernels[fread(kernels, 1, sizeof kernels - 1, file)] = 0;
        fclose(file);
        ASSERT_CONTAINS(kernels, "rows of padding left out");
        wf_array_release(weights);
        wf_jit_release(jit);
        wf_context_release(context);
    }
}

Test(constants, what_cannot_be_done_is_refused_and_consumes_nothing) {
    wf_context *context = CONTEXT(SMALL_CACHES, "threads=1", "memory_limit=500KB");
    wf_jit *jit = constant_jit(context, linear, 2, "1");
    ASSERT_REFUSED(wf_jit_donate(jit, "0:2"), WF_ERROR_ARGUMENT,
                   "argument 1 cannot be both constant and donated");
    ASSERT_OK(wf_jit_donate(jit, "0"));
    ASSERT_REFUSED(wf_jit_set_constant(jit, "0"), WF_ERROR_ARGUMENT, "both constant and donated");
    wf_array *in[] = {matrix(context, 19, 1), matrix(context, COLUMNS, 2)}, *result;
    int64_t before = in_use(context);
    ASSERT_REFUSED(wf_jit_call(jit, in, &result), WF_ERROR_MEMORY, "the limit is");
    cr_assert(in[0]->state == ARRAY_READY && in_use(context) == before);
    ASSERT_REFUSED(wf_jit_set_constant(jit, "1"), WF_ERROR_ARGUMENT, "before the first use");
    wf_executable *executable = must_exist(wf_jit_compile(jit, in, NULL, 0));
    ASSERT_REFUSED(wf_executable_run(executable, NULL, NULL, NULL), WF_ERROR_UNSUPPORTED,
                   "has constant arguments");
    wf_executable_release(executable);
    arrays_release(in, 2);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(constants, a_mesh_takes_constant_arguments_as_any_others) {
    wf_context *context = CONTEXT(SMALL_CACHES, "cpu_devices=2");
    wf_jit *jit = constant_jit(context, linear, 2, "1");
    wf_array *x = matrix(context, 18, 1), *weights = matrix(context, COLUMNS, 2);
    wf_array *spread = wf_array_shard(weights, wf_mesh_get(context, "model=2", 0, NULL), "model");
    wf_array *result = call_one(jit, x, spread);
    assert_product(wf_array_put(result, wf_device_default(context)), x, weights, 1);
    arrays_release((wf_array *[]){x, weights, spread, result}, 4);
    wf_jit_release(jit);
    wf_context_release(context);
}

static void with_lowered_types(const wf_value *in, wf_value *out, void *weights) {
    wf_value product;
    literal_linear((wf_value[]){wf_real(in[0])}, &product, weights);
    out[0] = wf_complex(product, wf_cast(in[1], WF_F32));
    out[1] = wf_cast(product, WF_F8E5M2);
}

Test(constants, complex_and_narrow_arrays_keep_their_types_beside_a_literal) {
    wf_context *context = CONTEXT(SMALL_CACHES, "threads=1");
    wf_array *weights = matrix(context, COLUMNS, 2), *out[2];
    wf_array *in[] = {wf_array_from_host(context, WF_C64, WF_DIMS(1, DEPTH), numbers(1)),
                      wf_array_from_host(context, WF_I4, 0, NULL, &(int8_t){5})};
    wf_jit *jit = wf_jit_create(context, with_lowered_types, 2, 2, weights);
    wf_executable *executable = must_exist(wf_jit_compile(jit, in, NULL, 0));
    cr_assert_not_null(executable->kept_values);
    ASSERT_OK(wf_executable_call(executable, in, out, NULL));
    cr_assert(ir_type_equal(out[0]->type, ir_tensor(WF_C64, IR_INTS(1, COLUMNS))));
    cr_assert(ir_type_equal(out[1]->type, ir_tensor(WF_F8E5M2, IR_INTS(1, COLUMNS))));
    cr_assert_eq(((const float *)wf_array_data(out[0]))[2 * COLUMNS - 1], 5);
    wf_executable_release(executable);
    arrays_release(in, 2);
    arrays_release(out, 2);
    wf_array_release(weights);
    wf_jit_release(jit);
    wf_context_release(context);
}
