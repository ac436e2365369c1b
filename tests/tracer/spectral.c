/* eigh and the SVD under every transformation. Vectors are checked through what does not depend on
 * their signs or phases. */
#include "tests/tracer/rules.h"

static wf_value adjoint(wf_value x) {
    return wf_conj(wf_swapaxes(x, -1, -2));
}

/* left diag(sin(values)) right, as real numbers. */
static wf_value rebuilt(wf_value left, wf_value values, wf_value right) {
    wf_value z = wf_matmul(wf_mul(left, wf_expand_dims(wf_sin(values), -2)), right);
    return wf_stack(WF_VALUES(wf_real(z), wf_imag(z)), 0);
}

/* Keeps the values apart, so that differences approximate the derivatives. */
static wf_value spread(wf_value a) {
    wf_value rows = wf_expand_dims(wf_cumsum(wf_ones(WF_F64, WF_DIMS(wf_dim(a, -2))), 0), 1);
    wf_value diagonal = wf_triu(wf_tril(wf_ones_like(a), 0), 0);
    return wf_add(a, wf_mul(diagonal, wf_mul(rows, wf_int(2))));
}

static wf_value through_eigh(wf_value a) {
    wf_value vectors, values = wf_eigh(spread(a), &vectors);
    return rebuilt(vectors, values, adjoint(vectors));
}

static wf_value through_svd(wf_value a) {
    wf_value u, vh, values = wf_svd(spread(a), &u, &vh);
    return rebuilt(u, values, vh);
}

RULES(eigenvalues, "[2,3,3]", wf_eigh(spread(x), NULL))
RULES(eigh, "[3,3]", through_eigh(x))
RULES(complex_eigh, "[2,2] [2,2]", through_eigh(wf_complex(x, y)))
RULES(singular_values, "[2,2,3]", wf_svd(spread(x), NULL, NULL))
RULES(tall_svd, "[3,2]", through_svd(x))
RULES(wide_complex_svd, "[2,3] [2,3]", through_svd(wf_complex(x, y)))

FUNCTION(sum_of_squared_values) {
    wf_value values = user ? wf_svd(in[0], NULL, NULL) : wf_eigh(in[0], NULL);
    out[0] = wf_sum(wf_mul(values, values), WF_ALL);
}

TRACED(spectral, equal_values_have_a_gradient) {
    wf_value a = array("f32[2,2] 3 0 0 3"), gradient;
    wf_grad(sum_of_squared_values, NULL, 1, &a, NULL, &gradient);
    EXPECT(gradient, "f32[2,2] 6 0 0 6");
    wf_grad(sum_of_squared_values, "singular", 1, &a, NULL, &gradient);
    EXPECT(gradient, "f32[2,2] 6 0 0 6");
}

TRACED(spectral, integers_and_halves_are_solved_in_f32) {
    EXPECT_NEAR(wf_eigh(array("i32[2,2] 2 0 2 2"), NULL), "f32[2] 1 3", 1e-6);
    wf_value u;
    EXPECT(wf_svd(array("f16[2,1] 30000 40000"), &u, NULL), "f16[1] 50000");
    EXPECT(wf_abs(u), "f16[2,1] 0.6 0.8");
}

FAILING(spectral, eigh_needs_a_square, WF_ERROR_TYPE, "f32[1,2] is not square") {
    wf_eigh(array("f32[1,2] 1 2"), NULL);
}

FUNCTION(sum_of_full_vectors) {
    wf_value u;
    wf_svd_full(in[0], &u, NULL);
    out[0] = wf_sum(u, WF_ALL);
}

FAILING(spectral, extra_vectors_have_no_derivative, WF_ERROR_UNSUPPORTED, "take the reduced one") {
    wf_value a = array("f32[2,1] 1 2"), gradient;
    wf_grad(sum_of_full_vectors, NULL, 1, &a, NULL, &gradient);
}
