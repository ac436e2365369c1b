/* Float ops whose results are exact: rounding, extremes, remainders and steps between floats. */
#include "codegen/math/functions.h"

k_value *math_round_even(k_value *x) {
    if (has(x, HAS_ROUNDING)) return k_unary(K_ROUND_EVEN, x);
    double whole = ldexp(1, mantissa_bits(x)); /* from here on there are no fractions */
    k_value *size = magnitude(x);
    k_value *rounded = times_sign_of(plus(plus(size, whole), -whole), x);
    return k_select(is_below(size, whole), rounded, x);
}

k_value *math_floor(k_value *x) {
    if (has(x, HAS_ROUNDING)) return k_unary(K_FLOOR, x);
    k_value *nearest = math_round_even(x);
    return k_sub(nearest, k_select(k_compare(IR_GT, nearest, x), like(x, 1), like(x, 0)));
}

k_value *math_ceil(k_value *x) {
    return has(x, HAS_ROUNDING) ? k_unary(K_CEIL, x) : negated(math_floor(negated(x)));
}

k_value *math_round_away(k_value *x) {
    double below_half = 0.5 - ldexp(0.25, -mantissa_bits(x));
    return times_sign_of(math_floor(plus(magnitude(x), below_half)), x);
}

/* Infinities count as even integers. */
k_value *math_is_integer(k_value *x) {
    return k_compare(IR_EQ, math_round_even(x), x);
}

k_value *math_is_odd(k_value *x) {
    return k_and(math_is_integer(x), k_not(math_is_integer(times(x, 0.5))));
}

/* The hardware gives its second operand for a NaN and for two zeros. */
static k_value *extreme(k_op op, k_value *x, k_value *y) {
    if (constant_in(x) && !constant_in(y)) return extreme(op, y, x);
    const k_value *constant = constant_in(y);
    uint64_t sign = sign_mask(x), bits = constant ? (uint64_t)constant->number : 0;
    uint64_t size = bits & (sign - 1);
    if (constant && size <= exponent_mask(x)) {
        bool wins_ties = size == 0 && (op == K_MIN) == ((bits & sign) != 0);
        if (!wins_ties) return k_binary(op, y, x);
        return k_select(k_compare(op == K_MAX ? IR_LE : IR_GE, x, y), y, x);
    }
    /* A scalar's sign would be masked in an integer register, which takes long to reach. */
    if (op == K_MAX && lanes_of(x, y) == 1) return negated(extreme(K_MIN, negated(x), negated(y)));
    /* Both orders differ only in those cases. Or-ing them keeps a NaN, and prefers -0. */
    k_value *one = bits_of(k_binary(op, x, y)), *other = bits_of(k_binary(op, y, x));
    k_value *either = k_or(one, other);
    if (op == K_MAX) either = k_xor(either, masked(k_xor(one, other), sign));
    return k_bitcast(either, x->dtype);
}

k_value *math_maximum(k_value *x, k_value *y) {
    return extreme(K_MAX, x, y);
}

k_value *math_minimum(k_value *x, k_value *y) {
    return extreme(K_MIN, x, y);
}

/* The largest power of two that is at most x, which is finite and positive. */
static k_value *leading_power(k_value *x) {
    k_value *is_small = is_below(x, 1);
    k_value *raised = k_mul(x, replaced(like(x, 1), is_small, 0x1p64));
    k_value *power = k_bitcast(masked(bits_of(raised), exponent_mask(x)), x->dtype);
    return k_mul(power, replaced(like(x, 1), is_small, 0x1p-64));
}

/* Long division, with digits short enough that their products with half a float are exact. */
k_value *math_remainder(k_value *x, k_value *y) {
    k_value *is_defined = k_and(is_below(magnitude(x), INFINITY), is_above(magnitude(y), 0));
    k_value *is_reduced = k_and(is_defined, k_compare(IR_GE, magnitude(x), magnitude(y)));
    k_value *divisor = k_select(is_reduced, magnitude(y), like(x, 1));
    k_value *significand = k_div(divisor, leading_power(divisor));
    k_value *rest = k_variable(k_select(is_reduced, magnitude(x), like(x, 0)), lanes_of(x, y));
    k_loop(x->owner);
    k_value *left = k_get(rest);
    k_leave_unless(k_any(k_compare(IR_GE, left, divisor)));
    k_value *place = times(leading_power(left), ldexp(1, 2 - mantissa_bits(x) / 2));
    k_value *unit = k_max(k_mul(significand, place), divisor);
    k_value *digit = math_floor(k_div(left, unit));
    math_pair halves = math_split(unit);
    left = k_sub(k_sub(left, k_mul(digit, halves.high)), k_mul(digit, halves.low));
    k_set(rest, k_select(is_below(left, 0), k_add(left, unit), left));
    k_end(x->owner);
    return k_select(is_reduced, times_sign_of(k_get(rest), x),
                    k_select(is_defined, x, like(x, NAN)));
}

k_value *math_total_order(k_value *x) {
    k_value *bits = signed_bits_of(x);
    return k_xor(bits, masked(shifted_right(bits, width_of(x) - 1), ~sign_mask(x)));
}

static k_value *magnitude_bits(k_value *x) {
    return masked(bits_of(x), ~sign_mask(x));
}

static k_value *has_nan_bits(k_value *x) {
    k_value *size = magnitude_bits(x);
    return k_compare(IR_GT, size, bits_like(size, exponent_mask(x)));
}

k_value *math_next_after(k_value *x, k_value *y) {
    k_value *from = bits_of(x), *to = bits_of(y);
    k_value *from_size = magnitude_bits(x), *to_size = magnitude_bits(y);
    k_value *shrinks = k_or(has_sign_bit(k_xor(from, to)), k_compare(IR_GT, from_size, to_size));
    k_value *next = k_select(shrinks, k_sub(from, like(from, 1)), plus(from, 1));
    next = k_select(equals(from_size, 0), plus(masked(to, sign_mask(x)), 1), next);
    k_value *is_there = k_or(k_compare(IR_EQ, from, to), equals(k_or(from_size, to_size), 0));
    next = k_select(k_or(is_there, has_nan_bits(y)), to, next);
    return k_bitcast(k_select(has_nan_bits(x), from, next), x->dtype);
}

k_value *math_reduce_precision(k_value *x, int64_t exponent_bits, int64_t kept_bits) {
    k_value *size = magnitude_bits(x);
    if (kept_bits < mantissa_bits(x)) {
        int dropped = mantissa_bits(x) - (int)kept_bits;
        k_value *bias =
            k_add(masked(shifted_right(size, dropped), 1), bits_like(size, low_bits(dropped - 1)));
        size = masked(k_add(size, bias), ~low_bits(dropped));
    }
    if (exponent_bits < dtypes[x->dtype].exponent_bits) {
        int reach = (1 << (exponent_bits - 1)) - 1;
        k_value *exponent = shifted_right(size, mantissa_bits(x));
        size = k_select(is_above(exponent, exponent_bias(x) + reach),
                        bits_like(size, exponent_mask(x)), size);
        size = k_select(is_above(exponent, exponent_bias(x) - reach), size, like(size, 0));
    }
    return k_select(has_nan_bits(x), x, times_sign_of(k_bitcast(size, x->dtype), x));
}
