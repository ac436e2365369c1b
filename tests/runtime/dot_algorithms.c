/* A dot's algorithm: its sums are as wide as it asks on every backend, or it is refused. */
#include "tests/runtime/helpers.h"

#include <stdio.h>

enum { DEPTH = 4, MOST_ROWS = 24 };

typedef struct {
    const char *dtype, *accumulation;
    float terms[DEPTH]; /* their sum is 2, but 0 in `dtype`, whether in order or by halves */
} summation;

static const summation summations[] = {
    {"f32", "f64", {1, 1e8F, 1, -1e8F}},
    {"bf16", "f64", {1, 1e8F, 1, -1e8F}},
    {"bf16", "f32", {1, 1024, 1, -1024}},
};

static const char ordinary_fields[] = "lhs_precision_type = f32, rhs_precision_type = f32, "
                                      "lhs_component_count = 1, rhs_component_count = 1, "
                                      "num_primitive_operations = 1, "
                                      "allow_imprecise_accumulation = false";

/* x^T y, for two f32[DEPTH, rows] that are first converted to `dtype`. */
static wf_jit *product_jit(wf_context *context, summation sum, int rows, const char *fields) {
    char given[32], factor[32], product[32], result[32], source[2048];
    snprintf(given, sizeof given, "tensor<%dx%dxf32>", DEPTH, rows);
    snprintf(factor, sizeof factor, "tensor<%dx%dx%s>", DEPTH, rows, sum.dtype);
    snprintf(product, sizeof product, "tensor<%dx%dx%s>", rows, rows, sum.dtype);
    snprintf(result, sizeof result, "tensor<%dx%dxf32>", rows, rows);
    int size = snprintf(source, sizeof source,
                        "func.func @main(%%x: %s, %%y: %s) -> %s {\n"
                        "  %%a = stablehlo.convert %%x : (%s) -> %s\n"
                        "  %%b = stablehlo.convert %%y : (%s) -> %s\n"
                        "  %%c = stablehlo.dot_general %%a, %%b, contracting_dims = [0] x [0],\n"
                        "    algorithm = <accumulation_type = %s, %s> : (%s, %s) -> %s\n"
                        "  %%r = stablehlo.convert %%c : (%s) -> %s\n"
                        "  return %%r : %s\n}\n",
                        given, given, result, given, factor, given, factor, sum.accumulation,
                        fields, factor, factor, product, product, result, result);
    return wf_jit_from_text(context, source, (size_t)size, NULL);
}

static void check_sum(wf_context *context, summation sum, int rows, bool splits_the_sum) {
    float terms[DEPTH * MOST_ROWS], ones[DEPTH * MOST_ROWS], found[MOST_ROWS * MOST_ROWS];
    for (int i = 0; i < DEPTH * rows; i++) {
        terms[i] = sum.terms[i / rows];
        ones[i] = 1;
    }
    wf_jit *jit = must_exist(product_jit(context, sum, rows, ordinary_fields));
    if (splits_the_sum) {
        ASSERT_OK(wf_jit_set_mesh(jit, wf_mesh_get(context, "d=2", 0, NULL)));
        ASSERT_OK(wf_jit_set_shardings(jit, "d,_; d,_", "_,_"));
    }
    wf_array *x = wf_array_from_host(context, WF_F32, WF_DIMS(DEPTH, rows), terms);
    wf_array *y = wf_array_from_host(context, WF_F32, WF_DIMS(DEPTH, rows), ones);
    wf_array *product = call_one(jit, x, y);
    ASSERT_OK(wf_array_to_host(product, found, (size_t)(rows * rows) * sizeof *found));
    for (int i = 0; i < rows * rows; i++)
        cr_assert_eq(found[i], 2, "%s in %s, %d rows: %g", sum.dtype, sum.accumulation, rows,
                     (double)found[i]);
    wf_array_release(x);
    wf_array_release(y);
    wf_array_release(product);
    wf_jit_release(jit);
}

static void check_sums(const char *backend, bool splits_the_sum) {
    wf_context *context = CONTEXT(backend, "cpu_devices=2");
    for (size_t i = 0; i < sizeof summations / sizeof *summations; i++) {
        check_sum(context, summations[i], 1, splits_the_sum);
        check_sum(context, summations[i], MOST_ROWS, splits_the_sum);
    }
    wf_context_release(context);
}

Test(dot_algorithms, sums_have_the_accumulation_type) {
    check_sums("backend=cpu", false);
    check_sums("backend=interpreter", false);
}

Test(dot_algorithms, sums_over_devices_have_the_accumulation_type) {
    check_sums("backend=cpu", true);
    check_sums("backend=interpreter", true);
}

Test(dot_algorithms, what_cannot_be_honoured_is_refused) {
    wf_context *context = CONTEXT("threads=1");
    summation plain = {"f32", "f32"}, too_wide = {"f32", "f128"};
    ASSERT_REFUSED(!product_jit(context, too_wide, 1, ordinary_fields), WF_ERROR_UNSUPPORTED,
                   "accumulation type cannot be f128");
    ASSERT_REFUSED(!product_jit(context, plain, 1, "lhs_precision_type = i8"), WF_ERROR_UNSUPPORTED,
                   "precision type cannot be i8");
    ASSERT_REFUSED(!product_jit(context, plain, 1, "rhs_component_count = 0"), WF_ERROR_PARSE,
                   "rhs_component_count must be positive");
    ASSERT_REFUSED(!product_jit(context, plain, 1, "rounding = up"), WF_ERROR_UNSUPPORTED,
                   "has no field rounding");
    wf_context_release(context);
}
