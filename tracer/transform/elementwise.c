/* The derivatives of elementwise ops. Throughout, z is the result. */
#include "tracer/transform/derivative.h"

#include <math.h>

bool is_scaling(const ir_node *node) {
    if (ir_class_of(node) != CLASS_ELEMENTWISE || is_linear(node)) return false;
    bool is_holomorphic = node->op != IR_ABS && node->op != IR_SIGN;
    return is_holomorphic || !dtype_is(node->operands.at[0]->type.dtype, KIND_COMPLEX);
}

static wf_value one_plus(wf_value x) {
    return wf_add(wf_int(1), x);
}

static wf_value one_minus(wf_value x) {
    return wf_sub(wf_int(1), x);
}

/* Factored, to stay accurate near 1. */
static wf_value one_minus_square(wf_value x) {
    return wf_mul(one_minus(x), one_plus(x));
}

static wf_value unless_zero(wf_value x) {
    return wf_where(wf_equal(x, wf_int(0)), wf_int(1), x);
}

static wf_value scaled_gaussian(double scale, wf_value x) {
    return wf_mul(wf_float(scale), wf_exp(wf_neg(wf_square(x))));
}

static wf_value complex_magnitude_term(wf_value x, wf_value t) {
    return wf_real(wf_mul(t, wf_conj(wf_sign(x))));
}

/* For x >= 0, i1e is the mean over t in (0, pi) of exp(x (cos t - 1)) cos t. Differentiating under
 * the integral avoids the cancellation in i0e - i1e (1 + 1/x), and since the integrand is periodic
 * the midpoint rule is exact to rounding while x is small. */
static wf_value i1e_slope_near(wf_value x) {
    const int points = 28;
    wf_value sum = wf_int(0);
    for (int i = 0; i < points; i++) {
        double cosine = cos(M_PI * (i + 0.5) / points);
        wf_value decay = wf_exp(wf_mul(x, wf_float(cosine - 1)));
        sum = wf_add(sum, wf_mul(decay, wf_float(cosine * (cosine - 1) / points)));
    }
    return sum;
}

/* Hankel's expansion (DLMF 10.40.1), differentiated term by term. */
static wf_value i1e_slope_far(wf_value x) {
    enum { TERMS = 22 };
    double coefficients[TERMS] = {1 / sqrt(2 * M_PI)};
    for (int k = 1; k < TERMS; k++)
        coefficients[k] = coefficients[k - 1] * ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k);
    wf_value inverse = wf_div(wf_int(1), x), sum = wf_int(0);
    for (int k = TERMS - 1; k >= 0; k--)
        sum = wf_mul(wf_add(sum, wf_float(-(k + 0.5) * coefficients[k])), inverse);
    return wf_mul(sum, wf_rsqrt(x));
}

static wf_value i1e_slope(wf_value x) {
    wf_value size = wf_abs(x), border = wf_int(25); /* where both are within 1e-14 */
    wf_value is_near = wf_less(size, border);
    return wf_where(is_near, i1e_slope_near(size), i1e_slope_far(wf_where(is_near, border, size)));
}

static wf_value unary_term(const ir_node *node, wf_value x, wf_value z, wf_value t) {
    bool is_complex = dtype_is(wf_dtype_of(x), KIND_COMPLEX);
    switch (node->op) {
    case IR_NEGATE: return wf_neg(t);
    case IR_ABS:
        if (is_complex) return complex_magnitude_term(x, t);
        return wf_where(wf_greater_equal(x, wf_int(0)), t, wf_neg(t));
    case IR_SIGN:
        if (!is_complex) return NO_VALUE;
        return wf_div(wf_sub(t, wf_mul(z, complex_magnitude_term(x, t))), unless_zero(wf_abs(x)));
    case IR_CEIL:
    case IR_FLOOR:
    case IR_ROUND_AWAY:
    case IR_ROUND_EVEN:
    case IR_BITCAST: return NO_VALUE;
    case IR_SQRT: return wf_mul(t, wf_div(wf_float(0.5), z));
    case IR_RSQRT: return wf_mul(t, wf_mul(wf_float(-0.5), wf_div(z, x)));
    case IR_CBRT: return wf_div(t, wf_mul(wf_int(3), wf_square(z)));
    case IR_EXP: return wf_mul(t, z);
    case IR_EXPM1: return wf_mul(t, one_plus(z));
    case IR_LOG: return wf_div(t, x);
    case IR_LOG1P: return wf_div(t, one_plus(x));
    case IR_LOGISTIC: return wf_mul(t, wf_mul(z, one_minus(z)));
    case IR_SIN: return wf_mul(t, wf_cos(x));
    case IR_COS: return wf_neg(wf_mul(t, wf_sin(x)));
    case IR_TAN: return wf_mul(t, one_plus(wf_square(z)));
    case IR_TANH: return wf_mul(t, one_minus_square(z));
    case IR_ASIN: return wf_mul(t, wf_rsqrt(one_minus_square(x)));
    case IR_ACOS: return wf_neg(wf_mul(t, wf_rsqrt(one_minus_square(x))));
    case IR_ATAN: return wf_div(t, one_plus(wf_square(x)));
    case IR_SINH: return wf_mul(t, wf_cosh(x));
    case IR_COSH: return wf_mul(t, wf_sinh(x));
    case IR_ASINH: return wf_mul(t, wf_rsqrt(one_plus(wf_square(x))));
    case IR_ACOSH: return wf_mul(t, wf_mul(wf_rsqrt(wf_sub(x, wf_int(1))), wf_rsqrt(one_plus(x))));
    case IR_ATANH: return wf_div(t, one_minus_square(x));
    case IR_ERF: return wf_mul(t, scaled_gaussian(M_2_SQRTPI, x));
    case IR_ERFC: return wf_mul(t, scaled_gaussian(-M_2_SQRTPI, x));
    case IR_ERF_INV: return wf_div(t, scaled_gaussian(M_2_SQRTPI, z));
    case IR_BESSEL_I1E: return wf_mul(t, i1e_slope(x));
    case IR_LGAMMA: return wf_mul(t, wf_digamma(x));
    case IR_DIGAMMA: return wf_mul(t, wf_polygamma(wf_int(1), x));
    default: raise_not_differentiable(node);
    }
}

/* Equal operands share the derivative. */
static wf_value extremum_term(wf_value own, wf_value other, wf_value z, wf_value t) {
    wf_value share = wf_where(wf_equal(other, z), wf_mul(t, wf_float(0.5)), t);
    return wf_where(wf_equal(own, z), share, wf_int(0));
}

static wf_value first_term(const ir_node *node, wf_value x, wf_value y, wf_value z, wf_value t) {
    switch (node->op) {
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_REMAINDER:
    case IR_NEXT_AFTER: return t;
    case IR_MULTIPLY:
    case IR_FMA: return wf_mul(t, y);
    case IR_DIVIDE: return wf_div(t, y);
    case IR_POWER: {
        /* 0^0 has the derivative 0, not 0 times infinity. */
        wf_value base = wf_where(wf_equal(y, wf_int(0)), unless_zero(x), x);
        return wf_mul(t, wf_mul(y, wf_pow(base, wf_sub(y, wf_int(1)))));
    }
    case IR_MAXIMUM:
    case IR_MINIMUM: return extremum_term(x, y, z, t);
    case IR_ATAN2: return wf_mul(t, wf_div(y, wf_add(wf_square(x), wf_square(y))));
    default: raise_not_differentiable(node);
    }
}

static wf_value second_term(const ir_node *node, wf_value x, wf_value y, wf_value z, wf_value t) {
    switch (node->op) {
    case IR_ADD: return t;
    case IR_SUBTRACT: return wf_neg(t);
    case IR_REMAINDER: return wf_neg(wf_mul(t, wf_round(wf_div(wf_sub(x, z), y))));
    case IR_NEXT_AFTER: return NO_VALUE;
    case IR_MULTIPLY:
    case IR_FMA: return wf_mul(x, t);
    case IR_DIVIDE: return wf_neg(wf_div(wf_mul(t, z), y));
    case IR_POWER: return wf_mul(t, wf_mul(wf_log(unless_zero(x)), z));
    case IR_MAXIMUM:
    case IR_MINIMUM: return extremum_term(y, x, z, t);
    case IR_ATAN2: return wf_neg(wf_mul(t, wf_div(x, wf_add(wf_square(x), wf_square(y)))));
    case IR_POLYGAMMA: return wf_mul(t, wf_polygamma(one_plus(x), y));
    case IR_ZETA: return wf_neg(wf_mul(t, wf_mul(x, wf_zeta(one_plus(x), y))));
    default: raise_not_differentiable(node);
    }
}

/* Whether the op's terms round at most once, so that a wider type would gain nothing. */
static bool has_one_step_terms(ir_op op) {
    switch (op) {
    case IR_NEGATE:
    case IR_ABS:
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_MULTIPLY:
    case IR_FMA:
    case IR_MAXIMUM:
    case IR_MINIMUM:
    case IR_EXP:
    case IR_LOG: return true;
    default: return false;
    }
}

static wf_value term_of(site at, int operand, wf_value t) {
    wf_value x = wrap(at.in.at[0]), z = wrap(at.out.at[0]);
    if (at.in.count == 1) return unary_term(at.node, x, z, t);
    if (operand == 0) return first_term(at.node, x, wrap(at.in.at[1]), z, t);
    return second_term(at.node, x, wrap(at.in.at[1]), z, t);
}

ir_value *elementwise_term(site at, int operand, ir_value *tangent) {
    if (operand == 2) return tangent; /* a fused multiply-add's addend */
    wf_value t = wrap(tangent);
    if (!has_one_step_terms(at.node->op)) {
        at = working_site(at);
        t = to_working(t);
    }
    wf_value term = term_of(at, operand, t);
    return is_no_value(term) ? NULL : unwrap(from_working(term, tangent->type.dtype));
}
