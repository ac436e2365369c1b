/* The circular functions and their inverses. */
#include "codegen/math/functions.h"

#include <string.h>

/* Up to here the polynomial of sin is used as it is. Nearer to pi / 2 it might pass 1. */
static const double DIRECT_SIN_LIMIT = 1.5;

/* Code for this few lanes waits for its results, so a branch that saves steps pays. */
enum { LATENCY_BOUND_LANES = 2 };

/* x = quarter turns * pi / 2 + rest. */
typedef struct {
    k_value *turns; /* plus rounding_shift, so that its low bits count them */
    k_value *rest;
} angle;

static k_value *half_pi_low(const k_value *x) {
    return like(x, is_f64(x) ? 0x1.1a62633145c07p-54 : M_PI_2 - (double)(float)M_PI_2);
}

/* Payne and Hanek's reduction, in f64. Products of half a float and 24 bits of 2 / pi are exact.
 * They are added from the largest down, and whole turns leave the sum as soon as they appear. */
static angle reduce_huge(k_value *x) {
    kernel *k = x->owner;
    const coefficients *row = &TWO_OVER_PI_PIECES[is_f64(x)];
    int64_t *bits = NEW_ARRAY(k->memory, int64_t, row->count + 1);
    memcpy(bits + 1, row->at, (size_t)row->count * sizeof *bits);
    k_value *pieces = k_table(k, WF_F64, row->count + 1, bits);
    math_pair halves = math_split(times(k_convert(x, WF_F64), 0x1p-200));
    k_value *zero = k_float(k, WF_F64, 0);
    k_value *turns = k_variable(zero, x->lanes), *fraction = k_variable(zero, x->lanes);
    k_value *error = k_variable(zero, x->lanes);
    k_value *i = k_for(k_int(k, WF_I64, 0), k_int(k, WF_I64, row->count), 1);
    for (int half = 0; half <= is_f64(x); half++) { /* an f32 is all in the high half */
        k_address piece = {.buffer = pieces, .offset = plus(i, 1 - half), .lanes = 1};
        k_value *term = k_mul(half ? halves.low : halves.high, k_load(WF_F64, piece));
        math_pair sum = math_sum(k_get(fraction), term);
        if (is_f64(x)) k_set(error, k_add(k_get(error), sum.low));
        k_value *whole = math_round_even(sum.high);
        k_set(fraction, k_sub(sum.high, whole));
        k_value *all = k_add(k_get(turns), whole);
        k_set(turns, k_sub(all, times(math_round_even(times(all, 0.25)), 4)));
    }
    k_end(k);
    k_value *low = k_fma(k_get(fraction), half_pi_low(zero), times(k_get(error), M_PI_2));
    k_value *rest = k_fma(k_get(fraction), like(zero, M_PI_2), low);
    return (angle){plus(k_convert(k_get(turns), x->dtype), rounding_shift(x)),
                   k_convert(rest, x->dtype)};
}

/* Cody and Waite's reduction. Where `is_kept`, which may be NULL, x is left as it is. */
static angle reduce(k_value *x, k_value *is_kept) {
    bool has_fma = has(x, HAS_FMA);
    k_value *turns = k_fma(x, like(x, M_2_PI), like(x, rounding_shift(x)));
    if (is_kept) turns = replaced(turns, is_kept, rounding_shift(x));
    k_value *count = plus(turns, -rounding_shift(x)), *rest = x;
    const coefficients *pieces = &(has_fma ? HALF_PI_PIECES : HALF_PI_SHORT_PIECES)[is_f64(x)];
    EACH (i, *pieces) rest = k_fma(count, like(x, -pieces->at[i]), rest);

    k_value *any_turns = k_variable(turns, x->lanes), *any_rest = k_variable(rest, x->lanes);
    k_value *is_huge = is_above(magnitude(x), is_f64(x) ? 0x1p20 : has_fma ? 0x1p16 : 800);
    k_if(k_any(is_huge), true);
    angle huge = reduce_huge(x);
    k_set(any_turns, k_select(is_huge, huge.turns, turns));
    k_set(any_rest, k_select(is_huge, huge.rest, rest));
    k_end(x->owner);
    return (angle){k_get(any_turns), k_get(any_rest)};
}

k_value *math_small_sin(k_value *x) {
    k_value *square = k_mul(x, x);
    k_value *cube = k_fma(square, x, like(x, 0)); /* +0 for -0, so that the sum below is -0 */
    return k_fma(math_shallow_polynomial(SIN_SERIES, square), cube, x);
}

static k_value *small_cos(k_value *x) {
    k_value *square = k_mul(x, x);
    return k_fma(math_polynomial(COS_SERIES, square), square, like(x, 1));
}

/* The sine of the angle plus some more quarter turns. */
static k_value *turned_sin(angle reduced, int more) {
    k_value *turns = plus(bits_of(reduced.turns), more);
    k_value *is_odd = has_sign_bit(shifted_left(turns, width_of(turns) - 1));
    k_value *y = k_select(is_odd, small_cos(reduced.rest), math_small_sin(reduced.rest));
    return times_sign_of(y, shifted_left(turns, width_of(turns) - 2));
}

/* `direct` must give the bits that `general` gives wherever `is_direct` holds. */
static k_value *with_shortcut(k_value *x, k_value *is_direct, math_unary *direct,
                              math_unary *general) {
    if (x->lanes > LATENCY_BOUND_LANES || !has(x, HAS_SIMD)) return general(x);
    k_value *result = k_variable(direct(x), x->lanes);
    k_if(k_any(k_not(is_direct)), true);
    k_set(result, general(x));
    k_end(x->owner);
    return k_get(result);
}

static k_value *general_sin(k_value *x) {
    return turned_sin(reduce(x, is_below(magnitude(x), DIRECT_SIN_LIMIT)), 0);
}

static k_value *general_cos(k_value *x) {
    return turned_sin(reduce(x, NULL), 1);
}

k_value *math_sin(k_value *x) {
    return with_shortcut(x, is_below(magnitude(x), DIRECT_SIN_LIMIT), math_small_sin, general_sin);
}

k_value *math_cos(k_value *x) {
    return with_shortcut(x, is_below(magnitude(x), 0.78), small_cos, general_cos);
}

k_value *math_tan(k_value *x) {
    angle reduced = reduce(x, NULL);
    return k_div(turned_sin(reduced, 0), turned_sin(reduced, 1));
}

k_value *math_atan2(k_value *y, k_value *x) {
    k_value *run = magnitude(x), *rise = magnitude(y);
    k_value *is_steep = k_compare(IR_GT, rise, run), *is_left = has_sign_bit(x);
    k_value *slope = k_div(k_select(is_steep, run, rise), k_select(is_steep, rise, run));
    slope = k_select(k_compare(IR_EQ, rise, run), replaced(like(x, 1), equals(run, 0), 0), slope);
    k_value *square = k_mul(slope, slope);
    k_value *small = k_fma(k_mul(math_polynomial(ATAN_SERIES, square), square), slope, slope);
    small = k_select(k_xor(is_steep, is_left), negated(small), small);
    k_value *turns = replaced(replaced(like(x, 0), is_left, 2), is_steep, 1);
    return times_sign_of(k_fma(turns, like(x, M_PI_2), k_fma(turns, half_pi_low(x), small)), y);
}

k_value *math_atan(k_value *x) {
    return math_atan2(x, like(x, 1));
}

static k_value *other_side(k_value *x) {
    return square_root(k_mul(subtracted_from(1, x), plus(x, 1)));
}

k_value *math_asin(k_value *x) {
    return math_atan2(x, other_side(x));
}

k_value *math_acos(k_value *x) {
    return math_atan2(other_side(x), x);
}
