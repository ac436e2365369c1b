/* exp and the functions made from it. All write x as count * ln 2 + rest, with a small rest. */
#include "codegen/math/functions.h"

typedef struct {
    k_value *count, *rest;
    k_value *biased; /* its low bits are count + bias */
} reduction;

math_pair math_ln2(const k_value *x) {
    if (is_f64(x)) return (math_pair){like(x, 0x1.62e42feep-1), like(x, 0x1.a39ef35793c76p-33)};
    return (math_pair){like(x, 0x1.62e4p-1), like(x, 0x1.7f7d1cp-20)};
}

/* Counts the ln 2s in rate * x, and leaves the rest to the caller. */
static reduction count_ln2(k_value *x, double rate, int bias) {
    double shift = rounding_shift(x) + bias;
    k_value *sum = k_fma(x, like(x, rate * M_LOG2E), like(x, shift));
    return (reduction){.count = plus(sum, -shift), .biased = bits_of(sum)};
}

static reduction reduce(k_value *x, int bias) {
    reduction parts = count_ln2(x, 1, bias);
    math_pair ln2 = math_ln2(x);
    k_value *nearly = k_fma(parts.count, negated(ln2.high), x);
    parts.rest = k_fma(parts.count, negated(ln2.low), nearly);
    return parts;
}

static k_value *power_of_two(k_value *biased, const k_value *x) {
    return k_bitcast(shifted_left(biased, mantissa_bits(x)), x->dtype);
}

/* Outside these, exp is 0, and even exp / 2 is infinite. */
static double lowest_argument(const k_value *x) {
    return is_f64(x) ? -746 : -104;
}

static double highest_argument(const k_value *x) {
    return is_f64(x) ? 711 : 89.5;
}

/* The first half of exp, for x up to the highest argument. */
static reduction begin_exp(k_value *x) {
    return reduce(has(x, HAS_SCALE) ? x : at_least(x, lowest_argument(x)), 2 * exponent_bias(x));
}

/* The second half: y * 2^count. A result of zero comes from a zero and not from an underflow, which
 * some processors take a hundred cycles over. */
static k_value *finish_exp(k_value *x, reduction parts, k_value *y) {
    y = replaced(y, is_below(x, lowest_argument(x)), 0);
    if (has(x, HAS_SCALE)) return k_binary(K_SCALE, y, parts.count);
    k_value *half = shifted_right(parts.biased, 1); /* 2^count itself may be out of range */
    return k_mul(k_mul(y, power_of_two(half, x)), power_of_two(k_sub(parts.biased, half), x));
}

/* expm1(rate * x) / rate, for a rest. */
static k_value *small_expm1(k_value *x, double rate) {
    const coefficients *row = &EXPM1_SERIES[is_f64(x)];
    k_value *sum = like(x, row->at[row->count - 1] * pow(rate, row->count));
    for (int i = row->count - 2; i >= 0; i--)
        sum = k_fma(sum, x, like(x, row->at[i] * pow(rate, i + 1)));
    return k_fma(k_mul(sum, x), x, x);
}

k_value *math_exp(k_value *x) {
    reduction parts = begin_exp(at_most(x, highest_argument(x)));
    k_value *y = k_fma(math_polynomial(EXP_SERIES, parts.rest), parts.rest, like(x, 1));
    return finish_exp(x, parts, y);
}

k_value *math_scaled_exp(k_value *factor, math_pair x) {
    reduction parts = begin_exp(at_most(x.high, highest_argument(x.high)));
    k_value *rest = x.low ? k_add(parts.rest, x.low) : parts.rest;
    return finish_exp(x.high, parts, k_fma(small_expm1(rest, 1), factor, factor));
}

/* One piece of ln 2 is enough: callers are insensitive to the error, which grows with x. */
k_value *math_bounded_expm1(k_value *x, double rate) {
    reduction parts = count_ln2(x, rate, exponent_bias(x));
    k_value *rest = k_fma(parts.count, like(x, -M_LN2 / rate), x);
    k_value *power = power_of_two(parts.biased, x);
    k_value *whole = k_fma(power, like(x, 1 / rate), like(x, -1 / rate));
    return k_fma(power, small_expm1(rest, rate), whole);
}

k_value *math_expm1(k_value *x) {
    k_value *inside = at_least(at_most(x, highest_argument(x)), -40);
    reduction parts = reduce(inside, exponent_bias(x) - 3);
    k_value *eighth = power_of_two(parts.biased, x); /* 2^count itself may be out of range */
    k_value *y = times(k_fma(eighth, small_expm1(parts.rest, 1), plus(eighth, -0.125)), 8);
    return k_select(is_below(magnitude(x), 0x1p-60), x, y);
}

k_value *math_logistic(k_value *x) {
    k_value *exponent = negated(magnitude(x));
    reduction parts = begin_exp(exponent);
    k_value *small = finish_exp(exponent, parts, plus(small_expm1(parts.rest, 1), 1));
    return k_div(k_select(is_below(x, 0), small, like(x, 1)), plus(small, 1));
}

k_value *math_tanh(k_value *x) {
    k_value *half = math_bounded_expm1(at_most(magnitude(x), 20), 2);
    return times_sign_of(k_div(half, plus(half, 1)), x);
}

static k_value *half_exp(k_value *x) {
    return math_scaled_exp(like(x, 0.5), (math_pair){x, NULL});
}

k_value *math_sinh(k_value *x) {
    k_value *size = magnitude(x), *grown = math_expm1(size);
    k_value *near = times(k_add(grown, k_div(grown, plus(grown, 1))), 0.5);
    return times_sign_of(k_select(is_above(size, 40), half_exp(size), near), x);
}

k_value *math_cosh(k_value *x) {
    k_value *half = half_exp(magnitude(x));
    return k_add(half, k_div(like(x, 0.25), half));
}
