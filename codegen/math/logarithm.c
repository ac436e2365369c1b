/* log and the functions made from it, with powers and roots. */
#include "codegen/math/functions.h"

/* x = 2^exponent * (1 + fraction), where 1 + fraction is between sqrt(1/2) and sqrt(2). */
typedef struct {
    k_value *exponent, *fraction;
    k_value *power_bits; /* of 2^exponent */
} decomposition;

static k_value *bits_of_number(const k_value *x, double number) {
    return bits_of(like(x, number));
}

static decomposition decompose_normal(k_value *x) {
    k_value *lowest = bits_of_number(x, M_SQRT1_2);
    k_value *bits = k_add(bits_of(x), k_sub(bits_of_number(x, 1), lowest));
    k_value *significand = k_add(masked(bits, low_bits(mantissa_bits(x))), lowest);
    k_value *field = shifted_right(bits, mantissa_bits(x));
    k_value *shifted = k_bitcast(k_or(field, bits_of_number(x, rounding_shift(x))), x->dtype);
    return (decomposition){.exponent = plus(shifted, -rounding_shift(x) - exponent_bias(x)),
                           .fraction = plus(k_bitcast(significand, x->dtype), -1),
                           .power_bits = masked(bits, exponent_mask(x))};
}

static decomposition decompose(k_value *x) {
    k_value *is_subnormal = is_below(x, smallest_normal(x));
    decomposition parts = decompose_normal(k_select(is_subnormal, times(x, 0x1p64), x));
    parts.exponent = k_select(is_subnormal, plus(parts.exponent, -64), parts.exponent);
    return parts;
}

static k_value *log_of_parts(decomposition parts) {
    k_value *t = parts.fraction;
    k_value *small = k_fma(k_mul(math_polynomial(LOG_SERIES, t), t), t, t);
    return k_fma(parts.exponent, like(t, M_LN2), small);
}

/* Corrects y = log(x) where x is not finite and positive. */
static k_value *with_log_limits(k_value *y, k_value *x) {
    k_value *outside = replaced(like(x, NAN), equals(x, 0), -INFINITY);
    return k_select(is_above(x, 0), k_select(equals(x, INFINITY), x, y), outside);
}

k_value *math_normal_log(k_value *x) {
    return log_of_parts(decompose_normal(x));
}

k_value *math_log(k_value *x) {
    return with_log_limits(log_of_parts(decompose(x)), x);
}

/* The fraction is x / 2^exponent - (1 - 2^-exponent), free of the rounding of 1 + x. */
k_value *math_log1p(k_value *x) {
    k_value *sum = plus(x, 1);
    decomposition parts = decompose_normal(sum);
    k_value *inverse = k_sub(bits_of_number(x, 1), parts.power_bits);
    k_value *scaled = k_bitcast(k_add(bits_of(x), inverse), x->dtype);
    k_value *scaled_four = k_bitcast(k_add(bits_of_number(x, 4), inverse), x->dtype);
    parts.fraction = k_sub(scaled, k_fma(scaled_four, like(x, -0.25), like(x, 1)));
    return with_log_limits(k_select(equals(x, 0), x, log_of_parts(parts)), sum);
}

/* log1p(near), or log(2 x) where x is so large that the two agree. */
static k_value *log1p_or_log_twice(k_value *near, k_value *x) {
    k_value *is_large = is_above(x, 0x1p60);
    return k_add(math_log1p(k_select(is_large, x, near)), replaced(like(x, 0), is_large, M_LN2));
}

k_value *math_asinh(k_value *x) {
    k_value *size = magnitude(x), *square = k_mul(x, x);
    k_value *near = k_add(size, k_div(square, plus(square_root(plus(square, 1)), 1)));
    return times_sign_of(log1p_or_log_twice(near, size), x);
}

k_value *math_acosh(k_value *x) {
    k_value *excess = plus(x, -1);
    k_value *near = k_add(excess, square_root(k_fma(excess, excess, k_add(excess, excess))));
    return replaced(log1p_or_log_twice(near, x), is_below(x, 1), NAN);
}

k_value *math_atanh(k_value *x) {
    k_value *size = magnitude(x), *twice = k_add(size, size);
    k_value *ratio = k_fma(twice, k_div(size, subtracted_from(1, size)), twice);
    return times_sign_of(replaced(times(math_log1p(ratio), 0.5), is_above(size, 1), NAN), x);
}

k_value *math_rsqrt(k_value *x) {
    if (is_f64(x) || !has(x, HAS_RSQRT_14)) return reciprocal(square_root(x));
    k_value *guess = k_unary(K_RSQRT_14, x);
    k_value *error = k_fma(negated(k_mul(x, guess)), guess, like(x, 1));
    error = k_min(error, like(x, 1)); /* for 0 and infinity it is NaN, and the guess is right */
    return k_fma(times(guess, 0.5), error, guess);
}

k_value *math_cbrt(k_value *x) {
    k_value *size = magnitude(x);
    k_value *guess = math_exp(times(log_of_parts(decompose(size)), 1.0 / 3));
    k_value *error = k_sub(k_div(size, k_mul(guess, guess)), guess);
    k_value *root = times_sign_of(k_fma(error, like(x, 1.0 / 3), guess), x);
    return k_select(k_and(is_above(size, 0), is_below(size, INFINITY)), root, x);
}

/* log(x) with a dozen extra bits, from log1p(t) = 2 atanh(t / (2 + t)). */
static math_pair precise_log(k_value *x) {
    decomposition parts = decompose(x);
    math_pair s = math_pair_quotient((math_pair){parts.fraction, like(x, 0)},
                                     math_ordered_sum(like(x, 2), parts.fraction));
    math_pair square = math_pair_product(s, s);
    double two_thirds_low = is_f64(x) ? 0x1p-53 / 3 : -0x1p-24 / 3;
    k_value *series = math_polynomial(LOG_PAIR_SERIES, square.high);
    series = k_fma(series, square.high, like(x, two_thirds_low));
    math_pair tail =
        math_pair_product(math_pair_product(square, s), math_ordered_sum(like(x, 2.0 / 3), series));
    math_pair ln2 = math_ln2(x);
    math_pair head = math_ordered_sum(k_mul(parts.exponent, ln2.high), times(s.high, 2));
    math_pair sum = math_ordered_sum(head.high, tail.high);
    k_value *low = k_fma(s.low, like(x, 2), k_add(k_add(sum.low, head.low), tail.low));
    return (math_pair){with_log_limits(sum.high, x), k_fma(parts.exponent, ln2.low, low)};
}

k_value *math_power(k_value *x, k_value *y) {
    if (constant_in(y) == like(y, 2)) return k_mul(x, x);
    k_value *size = magnitude(x);
    math_pair logarithm = precise_log(size), exponent = math_product(logarithm.high, y);
    exponent.low = k_select(is_below(magnitude(exponent.high), 1000),
                            k_fma(logarithm.low, y, exponent.low), like(x, 0));
    k_value *power = math_scaled_exp(like(x, 1), exponent);
    power = replaced(power, k_or(equals(y, 0), equals(size, 1)), 1);
    power = k_select(math_is_odd(y), times_sign_of(power, x), power);
    k_value *is_negative = k_and(is_below(x, 0), is_above(x, -INFINITY));
    return replaced(power, k_and(is_negative, k_not(math_is_integer(y))), NAN);
}
