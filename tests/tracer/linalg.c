/* Solves, determinants and factorisations in C: their values, and each under every transformation.
 */
#include "tests/tracer/rules.h"

static wf_value parts(wf_value z) {
    return wf_stack(WF_VALUES(wf_real(z), wf_imag(z)), 0);
}

/* Well conditioned, with its largest elements on the other diagonal, so that rows are swapped. */
static wf_value pivoted(wf_value a) {
    wf_value rows = wf_expand_dims(wf_arange(WF_I32, wf_dim(a, -2)), 1);
    wf_value columns = wf_arange(WF_I32, wf_dim(a, -1));
    wf_value is_large = wf_equal(wf_flip(rows, 0), columns);
    return wf_where(is_large, wf_add(a, wf_int(3)), a);
}

static wf_value both(wf_value first, wf_value second) {
    return wf_concatenate(
        WF_VALUES(wf_reshape(first, WF_DIMS(-1)), wf_reshape(second, WF_DIMS(-1))), 0);
}

static wf_value lu(wf_value a) {
    wf_value l, u;
    wf_lu(a, &l, &u);
    return both(l, u);
}

static wf_value qr(wf_value a) {
    wf_value q, r = wf_qr(a, &q);
    return both(q, r);
}

static wf_value full_qr(wf_value a) {
    wf_value q, r = wf_qr_full(a, &q);
    return both(q, r);
}

static wf_value slogdet(wf_value a) {
    wf_value sign, size = wf_slogdet(a, &sign);
    return both(sign, size);
}

RULES(general_solve, "[3,3] [2,3,2]", wf_solve(pivoted(x), y))
RULES(complex_general_solve, "[2,2] [2,2] [2]", parts(wf_solve(wf_complex(pivoted(x), y), z)))
RULES(inverse, "[2,2,2]", wf_inv(pivoted(x)))
RULES(determinant, "[2,3,3]", wf_det(pivoted(x)))
RULES(complex_slogdet, "[2,2] [2,2]", parts(slogdet(wf_complex(pivoted(x), y))))
RULES(tall_lu, "[4,2]", lu(pivoted(x)))
RULES(wide_complex_lu, "[2,3] [2,3]", parts(lu(wf_complex(pivoted(x), y))))
RULES(tall_qr, "[4,2]", qr(pivoted(x)))
RULES(wide_complex_qr, "[2,3] [2,3]", parts(qr(wf_complex(pivoted(x), y))))
RULES(full_complex_qr, "[3,2] [3,2]", parts(full_qr(wf_complex(pivoted(x), y))))
RULES(tall_lstsq, "[3,2] [3]", wf_lstsq(pivoted(x), y, -1, NULL))
RULES(wide_complex_lstsq, "[1,2] [1,2] [1,2]", parts(wf_lstsq(wf_complex(x, y), z, -1, NULL)))
RULES(tridiagonal, "[4] [4] [4,2]", wf_solve_tridiagonal(wf_add(x, wf_int(1)), y, wf_neg(x), z))

TRACED(linalg, solves_swap_rows_and_promote) {
    wf_value a = array("i32[2,2] 0 2 4 1");
    EXPECT(wf_solve(a, array("f32[2] 6 7")), "f32[2] 1 3");
    EXPECT(wf_solve(a, array("f64[2,2,1] 6 7 2 1")), "f64[2,2,1] 1 3 0 1");
    EXPECT(wf_inv(a), "f32[2,2] -0.125 0.25 0.5 0");
    EXPECT(wf_inv(array("f16[1,1] 4")), "f16[1,1] 0.25");
    EXPECT(wf_isfinite(wf_solve(array("f32[2,2] 1 2 2 4"), array("f32[2] 1 1"))), "bool[2] 0 0");
    EXPECT(wf_solve_tridiagonal(wf_int(1), array("f32[3] 0 2 2"), wf_int(1), array("f32[3] 2 8 8")),
           "f32[3] 1 2 3");
}

TRACED(linalg, determinants_keep_their_sign_and_do_not_overflow_as_logarithms) {
    wf_value sign;
    EXPECT(wf_det(array("f32[3,2,2] 0 2 4 1  1 2 2 4  2 0 0 3")), "f32[3] -8 0 6");
    EXPECT_NEAR(wf_slogdet(array("f32[2,2] 0 1e30 1e30 0"), &sign), "f32[] 138.15511", 1e-6);
    EXPECT(sign, "f32[] -1");
    EXPECT(wf_slogdet(array("f32[2,2] 1 2 2 4"), &sign), "f32[] -inf");
    EXPECT(sign, "f32[] 0");
}

TRACED(linalg, factors_have_the_stated_shapes_and_order) {
    wf_value l, u, q;
    EXPECT(wf_lu(array("f32[3,2] 1 1 2 6 4 4"), &l, &u), "i32[3] 2 1 0");
    EXPECT(l, "f32[3,2] 1 0 0.5 1 0.25 0");
    EXPECT(u, "f32[2,2] 4 4 0 4");
    EXPECT_NEAR(wf_qr(array("f64[2,1] 3 4"), &q), "f64[1,1] -5", 1e-15);
    EXPECT_NEAR(q, "f64[2,1] -0.6 -0.8", 1e-15);
    EXPECT_NEAR(wf_qr_full(array("f64[2,1] 3 4"), &q), "f64[2,1] -5 0", 1e-15);
    EXPECT_NEAR(q, "f64[2,2] -0.6 -0.8 -0.8 0.6", 1e-15);
}

TRACED(linalg, least_squares_takes_the_shortest_of_many_answers) {
    wf_value rank, twice = array("f64[3,2] 1 1 1 1 1 1");
    EXPECT_NEAR(wf_lstsq(twice, array("f64[3] 1 2 3"), -1, &rank), "f64[2] 1 1", 1e-14);
    EXPECT(rank, "i32[] 1");
    EXPECT_NEAR(wf_lstsq(array("f64[1,2] 3 4"), array("f64[1] 25"), -1, NULL), "f64[2] 3 4", 1e-14);
    wf_value graded = array("f64[2,2] 1 0 0 0.001");
    EXPECT_NEAR(wf_lstsq(graded, array("f64[2] 2 1"), 0.01, NULL), "f64[2] 2 0", 1e-14);
    EXPECT(wf_lstsq(wf_zeros_like(twice), array("f64[3] 1 2 3"), -1, &rank), "f64[2] 0 0");
    EXPECT(rank, "i32[] 0");
}

TRACED(linalg, empty_matrices_have_empty_factors_and_a_determinant_of_one) {
    wf_value none = array("f32[0,0]"), q;
    EXPECT(wf_det(none), "f32[] 1");
    EXPECT(wf_slogdet(none, NULL), "f32[] 0");
    EXPECT(wf_solve(none, array("f32[0,3]")), "f32[0,3]");
    EXPECT(wf_lu(array("f32[2,0]"), NULL, NULL), "i32[2] 0 1");
    EXPECT(wf_qr_full(array("f32[2,0]"), &q), "f32[2,0]");
    EXPECT(q, "f32[2,2] 1 0 0 1");
    EXPECT(wf_lstsq(array("f32[0,2]"), array("f32[0]"), -1, NULL), "f32[2] 0 0");
}

FUNCTION(determinant_of) {
    out[0] = wf_det(in[0]);
}

FUNCTION(fitted_sum) {
    out[0] = wf_sum(wf_lstsq(in[0], array("f64[3] 1 2 3"), -1, NULL), WF_ALL);
}

FUNCTION(corner_of_q) {
    wf_value q;
    wf_qr(in[0], &q);
    out[0] = wf_index(q, "1, 0");
}

static wf_value gradient(wf_fn *function, const char *at) {
    wf_value found;
    wf_grad(function, NULL, WF_VALUES(array(at)), NULL, &found);
    return found;
}

TRACED(linalg, gradients_exist_where_those_of_the_factors_do_not) {
    EXPECT_NEAR(gradient(determinant_of, "f64[2,2] 1 2 2 4"), "f64[2,2] 4 -2 -2 1", 1e-14);
    EXPECT_NEAR(gradient(determinant_of, "f64[2,2] 0 0 0 0"), "f64[2,2] 0 0 0 0", 1e-14);
    EXPECT_NEAR(gradient(fitted_sum, "f64[3,2] 1 0 0 1 0 0"), "f64[3,2] -1 -2 -1 -2 3 3", 1e-14);
    EXPECT_NEAR(gradient(corner_of_q, "f64[2,2] 2 0 0 2"), "f64[2,2] 0 0 0.5 0", 1e-14);
}

FAILING(linalg, solve_refuses_an_oblong_matrix, WF_ERROR_TYPE, "f32[1,2] is not square") {
    wf_solve(array("f32[1,2] 1 2"), array("f32[1] 1"));
}

FAILING(linalg, solve_refuses_sides_of_another_length, WF_ERROR_TYPE, "1 equations have 2 right") {
    wf_solve(array("f32[1,1] 1"), array("f32[2] 1 2"));
}
