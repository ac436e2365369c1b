/* The small vocabulary that the functions are written in. Constants take their neighbour's type. */
#ifndef WEFT_CODEGEN_MATH_NUMBERS_H
#define WEFT_CODEGEN_MATH_NUMBERS_H

#include "codegen/kernel/kernel.h"

#include <math.h>

/* Of the target that x is made for. */
static inline bool has(const k_value *x, target_capability capability) {
    return target_has(x->owner->target, capability);
}

static inline bool is_f64(const k_value *x) {
    return x->dtype == WF_F64;
}

static inline int width_of(const k_value *x) {
    return 8 * dtype_size(x->dtype);
}

static inline int mantissa_bits(const k_value *x) {
    return dtypes[x->dtype].mantissa_bits;
}

static inline int exponent_bias(const k_value *x) {
    return (1 << (dtypes[x->dtype].exponent_bits - 1)) - 1;
}

static inline double smallest_normal(const k_value *x) {
    return ldexp(1, 1 - exponent_bias(x));
}

/* Adding this rounds a small number to an integer, which is left in the sum's low bits. */
static inline double rounding_shift(const k_value *x) {
    return ldexp(1.5, mantissa_bits(x));
}

static inline int lanes_of(const k_value *x, const k_value *y) {
    return x->lanes > y->lanes ? x->lanes : y->lanes;
}

/* The constant that fills every lane, or NULL. */
static inline const k_value *constant_in(const k_value *x) {
    if (x->op == K_SPLAT) x = x->operands[0];
    return x->op == K_CONSTANT ? x : NULL;
}

static inline k_value *like(const k_value *x, double number) {
    return dtype_is(x->dtype, KIND_FLOAT) ? k_float(x->owner, x->dtype, number)
                                          : k_int(x->owner, x->dtype, (int64_t)number);
}

static inline k_value *plus(k_value *x, double number) {
    return k_add(x, like(x, number));
}

static inline k_value *times(k_value *x, double number) {
    return k_mul(x, like(x, number));
}

static inline k_value *subtracted_from(double number, k_value *x) {
    return k_sub(like(x, number), x);
}

static inline k_value *reciprocal(k_value *x) {
    return k_div(like(x, 1), x);
}

static inline k_value *negated(k_value *x) {
    return k_unary(K_NEGATE, x);
}

static inline k_value *magnitude(k_value *x) {
    return k_unary(K_ABS, x);
}

static inline k_value *square_root(k_value *x) {
    return k_unary(K_SQRT, x);
}

/* These two let NaN through. */
static inline k_value *at_most(k_value *x, double limit) {
    return k_min(like(x, limit), x);
}

static inline k_value *at_least(k_value *x, double limit) {
    return k_max(like(x, limit), x);
}

static inline k_value *is_below(k_value *x, double number) {
    return k_compare(IR_LT, x, like(x, number));
}

static inline k_value *is_above(k_value *x, double number) {
    return k_compare(IR_GT, x, like(x, number));
}

static inline k_value *equals(k_value *x, double number) {
    return k_compare(IR_EQ, x, like(x, number));
}

static inline k_value *is_nan(k_value *x) {
    return k_compare(IR_NE, x, x);
}

/* `number` where the condition holds, and x elsewhere. */
static inline k_value *replaced(k_value *x, k_value *condition, double number) {
    return k_select(condition, like(x, number), x);
}

static inline k_value *bits_of(k_value *x) {
    return k_bitcast(x, dtype_of(KIND_UNSIGNED, dtype_size(x->dtype)));
}

static inline k_value *signed_bits_of(k_value *x) {
    return k_bitcast(x, dtype_of(KIND_SIGNED, dtype_size(x->dtype)));
}

static inline uint64_t low_bits(int count) {
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static inline k_value *bits_like(const k_value *x, uint64_t bits) {
    return k_bits(x->owner, x->dtype, bits & low_bits(width_of(x)));
}

static inline k_value *masked(k_value *x, uint64_t mask) {
    return k_and(x, bits_like(x, mask));
}

static inline k_value *shifted_left(k_value *x, int count) {
    return k_binary(K_SHIFT_LEFT, x, like(x, count));
}

static inline k_value *shifted_right(k_value *x, int count) {
    return k_binary(K_SHIFT_RIGHT, x, like(x, count));
}

static inline uint64_t sign_mask(const k_value *x) {
    return UINT64_C(1) << (width_of(x) - 1);
}

static inline uint64_t exponent_mask(const k_value *x) {
    return low_bits(dtypes[x->dtype].exponent_bits) << mantissa_bits(x);
}

static inline k_value *has_sign_bit(k_value *x) {
    return is_below(signed_bits_of(x), 0);
}

/* x, negated where the top bit of `source` is set. */
static inline k_value *times_sign_of(k_value *x, k_value *source) {
    return k_bitcast(k_xor(bits_of(x), masked(bits_of(source), sign_mask(x))), x->dtype);
}

#endif
