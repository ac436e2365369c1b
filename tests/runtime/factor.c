/* Factorisations and solves on the CPU, in the interpreter and sharded. */
#include "tests/runtime/factor_cases.h"

enum { RAGGED_BATCH = MATRIX_KINDS + 5 };

#define FACTOR_TEST(name, ...)                      \
    static void name(wf_context *context);          \
    Test(factor, name) {                            \
        wf_context *context = CONTEXT(__VA_ARGS__); \
        name(context);                              \
        wf_context_release(context);                \
    }                                               \
    static void name(wf_context *context)

static void assert_small_ones(wf_context *context, wf_dtype dtype) {
    assert_all_factors(context, NULL, dtype, RAGGED_BATCH, 5);
    assert_lu(context, NULL, (batch_type){dtype, MATRIX_KINDS, 7, 3});
    assert_lu(context, NULL, (batch_type){dtype, MATRIX_KINDS, 2, 6});
    assert_qr(context, NULL, (batch_type){dtype, MATRIX_KINDS, 7, 3}, true);
    assert_qr(context, NULL, (batch_type){dtype, MATRIX_KINDS, 2, 6}, false);
}

FACTOR_TEST(small_real_matrices_have_small_residuals, NULL) {
    assert_small_ones(context, WF_F32);
    assert_all_factors(context, NULL, WF_F64, MATRIX_KINDS, 1);
    assert_all_factors(context, NULL, WF_F64, 1, 3);
}

FACTOR_TEST(small_complex_matrices_have_small_residuals, NULL) {
    assert_small_ones(context, WF_C64);
}

FACTOR_TEST(the_interpreter_has_small_residuals, "backend=interpreter") {
    assert_small_ones(context, WF_F32);
    assert_small_ones(context, WF_C128);
}

FACTOR_TEST(one_panel_has_small_residuals, NULL) {
    assert_all_factors(context, NULL, WF_F32, 3, 19);
    assert_qr(context, NULL, (batch_type){WF_F64, MATRIX_KINDS, 203, 7}, false);
    assert_lu(context, NULL, (batch_type){WF_F64, MATRIX_KINDS, 203, 7});
}

/* The oldest target's panels are narrow, so a modest matrix takes steps of several. */
FACTOR_TEST(many_panels_have_small_residuals_on_the_oldest_target, "cpu_target=x86-64") {
    assert_all_factors(context, NULL, WF_F64, 1, 131);
    assert_all_factors(context, NULL, WF_C64, MATRIX_KINDS, 27);
    assert_lu(context, NULL, (batch_type){WF_F64, 1, 22, 135});
    assert_qr(context, NULL, (batch_type){WF_C128, 1, 22, 135}, false);
}

FACTOR_TEST(several_panels_have_small_residuals, NULL) {
    assert_all_factors(context, NULL, WF_F64, MATRIX_KINDS, 53);
    assert_lu(context, NULL, (batch_type){WF_F32, 1, 150, 101});
    assert_lu(context, NULL, (batch_type){WF_C128, 1, 21, 100});
    assert_qr(context, NULL, (batch_type){WF_C128, 1, 141, 35}, true);
    assert_qr(context, NULL, (batch_type){WF_F64, 1, 30, 150}, false);
}

FACTOR_TEST(triangular_solves_read_only_their_triangle, NULL) {
    static const batch_type types[] = {
        {WF_F64, 1, 37, 75}, {WF_C64, 1, 21, 1}, {WF_F32, MATRIX_KINDS, 11, 5}};
    for (int flags = 0; flags < 8; flags++)
        assert_triangular_solve(context, NULL, types[flags % 3], flags);
}

FACTOR_TEST(empty_matrices_have_empty_factors, NULL) {
    assert_lu(context, NULL, (batch_type){WF_F32, 1, 3, 0});
    assert_lu(context, NULL, (batch_type){WF_F32, 0, 3, 3});
    assert_qr(context, NULL, (batch_type){WF_C64, 1, 3, 0}, true);
    assert_qr(context, NULL, (batch_type){WF_F64, 1, 0, 3}, false);
    assert_tridiagonal_solve(context, NULL, (batch_type){WF_F32, 1, 3, 0});
}

FACTOR_TEST(a_sharded_batch_is_factored_where_it_lies, "cpu_devices=4") {
    wf_mesh *mesh = must_exist(wf_mesh_get(context, "x=4", 0, NULL));
    assert_all_factors(context, mesh, WF_F32, MATRIX_KINDS, 4);
}

static void solve_by_itself(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value q;
    wf_qr(in[0], &q);
    out[0] = wf_solve(in[0], q);
}

static char *lowered(wf_context *context, batch_type type, const char *stage) {
    wf_array *a = must_exist(
        wf_array_placeholder(context, type.dtype, WF_DIMS(type.batch, type.rows, type.columns)));
    wf_jit *jit = wf_jit_create(context, solve_by_itself, 1, 1, NULL);
    char *text = must_exist(wf_jit_lower(jit, &a, NULL, 0, stage, NULL));
    wf_jit_release(jit);
    wf_array_release(a);
    return text;
}

FACTOR_TEST(code_does_not_grow_with_the_matrix_and_small_ones_share_vectors, NULL) {
    char *large = lowered(context, (batch_type){WF_F64, 1, 1000, 1000}, "kernels");
    char *huge = lowered(context, (batch_type){WF_F64, 1, 25000, 25000}, "kernels");
    char *small = lowered(context, (batch_type){WF_F64, 100, 6, 6}, "kernels");
    cr_assert_lt(strlen(huge), strlen(large) * 3 / 2);
    ASSERT_CONTAINS(large, "vectors along rows");
    ASSERT_CONTAINS(small, "vectors across matrices");
    wf_string_release(large);
    wf_string_release(huge);
    wf_string_release(small);
}

Test(factor, bits_do_not_depend_on_the_threads) {
    enum { SIDE = 330 };
    static double results[2][SIDE * SIDE];
    for (int i = 0; i < 2; i++) {
        wf_context *context = CONTEXT(i ? "threads=3" : "threads=1");
        wf_array *a = hard_matrices(context, (batch_type){WF_F64, 1, SIDE, SIDE}, false);
        wf_array *out[MOST_RESULTS + 1];
        call_and_release(wf_jit_create(context, solve_by_itself, 1, 1, NULL), NULL, a, out);
        ASSERT_OK(wf_array_to_host(out[0], results[i], sizeof results[i]));
        release_results(out);
        wf_array_release(a);
        wf_context_release(context);
    }
    forget_matrices();
    cr_assert_arr_eq(results[0], results[1], sizeof results[0]);
}

static void summed_solution(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_sum(wf_solve(in[0], wf_index(in[0], ":, 0")), WF_ALL);
}

static void solution_gradient(const wf_value *in, wf_value *out, void *user) {
    wf_grad(summed_solution, user, 1, in, NULL, out);
}

static int occurrences(const char *text, const char *word) {
    int count = 0;
    for (; (text = strstr(text, word)); text++) count++;
    return count;
}

FACTOR_TEST(the_gradient_of_a_solve_is_one_more_solve_with_the_same_factors, NULL) {
    wf_array *a = must_exist(wf_array_placeholder(context, WF_F32, WF_DIMS(50, 50)));
    wf_jit *jit = wf_jit_create(context, solution_gradient, 1, 1, NULL);
    char *text = must_exist(wf_jit_lower(jit, &a, NULL, 0, "simplified", NULL));
    cr_assert_eq(occurrences(text, "weft.lu"), 1, "%s", text);
    cr_assert_eq(occurrences(text, "triangular_solve"), 4, "%s", text);
    wf_string_release(text);
    wf_jit_release(jit);
    wf_array_release(a);
}
