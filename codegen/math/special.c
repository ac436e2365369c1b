/* The error, gamma, zeta and Bessel functions. coefficients.h states each approximation. */
#include "codegen/math/functions.h"

k_value *math_erf(k_value *x) {
    k_value *size = at_most(magnitude(x), is_f64(x) ? 6 : 4);
    k_value *exponent = k_fma(math_polynomial(ERF_SERIES, size), size, size);
    return times_sign_of(math_bounded_expm1(exponent, -1), x);
}

k_value *math_erfc(k_value *x) {
    k_value *size = at_most(magnitude(x), is_f64(x) ? 27.5 : 10.25), *one = like(x, 1);
    k_value *t = k_div(size, plus(size, 3));
    k_value *excess = k_mul(math_polynomial(ERFC_SERIES, t), t);
    math_pair factor =
        math_pair_quotient(math_ordered_sum(one, excess), math_sum(one, k_add(size, size)));
    k_value *y = math_scaled_exp(k_add(factor.high, factor.low), math_product(negated(size), size));
    return k_select(is_below(x, 0), subtracted_from(2, y), y);
}

/* After Giles, "Approximating the erfinv function". One uniform sample in 1,000 is in the tail. */
k_value *math_erf_inv(k_value *x) {
    k_value *gap = has(x, HAS_FMA) ? k_fma(negated(x), x, like(x, 1))
                                   : k_mul(subtracted_from(1, x), plus(x, 1));
    k_value *t = negated(math_normal_log(gap));
    k_value *central = math_polynomial(ERF_INV_SERIES, t), *ratio = k_variable(central, x->lanes);
    k_value *is_tail = is_below(gap, exp(-6.25));
    k_if(k_any(is_tail), true);
    k_value *tail = math_polynomial(ERF_INV_TAIL_SERIES, square_root(t));
    tail = replaced(replaced(tail, equals(gap, 0), INFINITY), is_below(gap, 0), NAN);
    k_set(ratio, k_select(is_tail, tail, central));
    k_end(x->owner);
    return k_mul(k_get(ratio), x);
}

static k_value *offset_from_integer(k_value *x) {
    return k_sub(x, math_round_even(x));
}

/* Below 8, gamma(x + 1) = x gamma(x) leads to an argument near 2. Above, Stirling's series holds.
 */
static k_value *positive_lgamma(k_value *x) {
    k_value *offset = offset_from_integer(x), *nearest = math_round_even(x);
    k_value *product = like(x, 1);
    for (int i = 2; i < 8; i++)
        product = k_select(is_above(nearest, i), k_mul(product, plus(offset, i)), product);
    k_value *is_small = is_below(nearest, 2), *is_large = is_above(x, 8);
    product = k_select(k_or(is_small, is_large), x, product);
    k_value *logarithm = math_log(k_select(equals(nearest, 0), k_fma(x, x, x), product));
    k_value *near = k_fma(math_polynomial(LGAMMA_SERIES, offset), offset,
                          k_select(is_small, subtracted_from(0, logarithm), logarithm));
    k_value *inverse = reciprocal(x);
    k_value *series = math_polynomial(STIRLING_SERIES, k_mul(inverse, inverse));
    series = k_fma(series, inverse, like(x, 0.4189385332046727)); /* (log(2 pi) - 1) / 2 */
    return k_select(is_large, k_fma(plus(x, -0.5), plus(logarithm, -1), series), near);
}

k_value *math_lgamma(k_value *x) {
    k_value *size = magnitude(x), *y = positive_lgamma(size);
    k_value *sine = math_small_sin(times(magnitude(offset_from_integer(x)), M_PI));
    k_value *reflected = k_sub(negated(math_log(k_mul(times(sine, M_1_PI), size))), y);
    y = k_select(is_below(x, -0x1p-60), replaced(reflected, equals(sine, 0), INFINITY), y);
    return replaced(y, equals(size, INFINITY), INFINITY);
}

/* digamma(x) = digamma(x + 1) - 1 / x leads to where the asymptotic series holds. */
static k_value *positive_digamma(k_value *x) {
    enum { STEPS = 6 };
    k_value *far = plus(x, STEPS), *inverse = reciprocal(far), *square = k_mul(inverse, inverse);
    k_value *sum = k_fma(math_polynomial(DIGAMMA_SERIES, square), square, times(inverse, -0.5));
    for (int i = STEPS - 1; i >= 0; i--) sum = k_sub(sum, reciprocal(plus(x, i)));
    return k_add(math_log(far), sum);
}

k_value *math_digamma(k_value *x) {
    k_value *is_reflected = k_not(is_above(x, 0)), *offset = offset_from_integer(x);
    k_value *y = positive_digamma(k_select(is_reflected, subtracted_from(1, x), x));
    k_value *cosine = math_small_sin(times(subtracted_from(0.5, magnitude(offset)), M_PI));
    k_value *cotangent = k_div(cosine, math_small_sin(times(offset, M_PI)));
    k_value *reflected = replaced(k_fma(cotangent, like(x, -M_PI), y), equals(offset, 0), NAN);
    return k_select(is_reflected, reflected, y);
}

k_value *math_bessel_i1e(k_value *x) {
    k_value *size = magnitude(x);
    k_value *bessel = k_mul(math_polynomial(BESSEL_NEAR_SERIES, k_mul(x, x)), size);
    k_value *near = math_scaled_exp(bessel, (math_pair){negated(size), NULL});
    k_value *far = k_div(math_polynomial(BESSEL_FAR_SERIES, reciprocal(size)), square_root(size));
    return times_sign_of(k_select(is_above(size, 8), far, near), x);
}

/* The sum of (base + i)^-s over i >= 0 by Euler and Maclaurin, given its first term. */
static k_value *zeta_tail(k_value *s, k_value *base, k_value *first) {
    const coefficients *terms = &BERNOULLI_TERMS[1];
    k_value *inverse = reciprocal(base), *square = k_mul(inverse, inverse);
    k_value *sum = like(s, terms->at[terms->count - 1]);
    for (int i = terms->count - 1; i > 0; i--) {
        k_value *growth = k_mul(k_mul(plus(s, 2 * i - 1), plus(s, 2 * i)), square);
        sum = k_fma(sum, growth, like(s, terms->at[i - 1]));
    }
    sum = k_add(k_fma(k_mul(sum, s), inverse, like(s, 0.5)), k_div(base, plus(s, -1)));
    return replaced(k_mul(first, sum), equals(first, 0), 0);
}

/* Hurwitz's zeta. The work grows with -q, so below a limit the result is NaN. */
k_value *math_zeta(k_value *s, k_value *q) {
    enum { DIRECT_TERMS = 10, LOWEST_Q = -10000 };
    int lanes = lanes_of(s, q);
    k_value *zero = like(s, 0), *is_in_reach = is_above(q, LOWEST_Q);
    k_value *count = k_select(is_in_reach, at_least(math_ceil(negated(q)), 0), zero);
    count = plus(count, DIRECT_TERMS);
    k_value *index = k_variable(zero, 1), *sum = k_variable(zero, lanes);
    k_value *first_of_tail = k_variable(zero, lanes);
    k_loop(s->owner);
    k_value *i = k_get(index);
    k_leave_unless(k_any(k_compare(IR_LE, i, count)));
    k_value *term = math_power(k_add(q, i), negated(s));
    k_set(sum, k_add(k_get(sum), k_select(k_compare(IR_LT, i, count), term, zero)));
    k_set(first_of_tail, k_select(k_compare(IR_EQ, i, count), term, k_get(first_of_tail)));
    k_set(index, plus(i, 1));
    k_end(s->owner);
    k_value *y = k_add(k_get(sum), zeta_tail(s, k_add(q, count), k_get(first_of_tail)));
    y = k_select(is_in_reach, y, like(s, NAN));

    k_value *is_left = k_compare(IR_LE, q, zero);
    k_value *at_pole = replaced(like(s, NAN), math_is_integer(times(s, 0.5)), INFINITY);
    y = k_select(k_and(is_left, math_is_integer(q)), at_pole, y);
    return replaced(replaced(y, is_below(s, 1), NAN), equals(s, 1), INFINITY);
}

k_value *math_polygamma(k_value *n, k_value *x) {
    k_value *next = plus(n, 1), *factorial = math_exp(positive_lgamma(next));
    k_value *y = k_mul(math_round_even(factorial), math_zeta(next, x));
    y = k_select(equals(n, 0), math_digamma(x), k_select(math_is_odd(n), y, negated(y)));
    return replaced(y, k_or(is_below(n, 0), k_not(math_is_integer(n))), NAN);
}
