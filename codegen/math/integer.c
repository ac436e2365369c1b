/* Integer ops that need a defined result where the hardware has none. The results are XLA's. */
#include "codegen/math/functions.h"

static k_value *overflows(k_value *x, k_value *y) {
    if (!dtype_is(x->dtype, KIND_SIGNED)) return k_int(x->owner, WF_BOOL, false);
    return k_and(equals(y, -1), k_compare(IR_EQ, x, bits_like(x, sign_mask(x))));
}

/* Whether y is a constant that divides anything. LLVM turns that into a multiplication. */
static bool is_plain_divisor(k_value *y) {
    const k_value *constant = constant_in(y);
    uint64_t ones = low_bits(width_of(y));
    uint64_t bits = constant ? (uint64_t)constant->number & ones : 0;
    return bits != 0 && bits != ones;
}

/* The quotient where there is one, and x elsewhere. */
static k_value *guarded_quotient(k_value *x, k_value *y) {
    y = replaced(y, k_or(equals(y, 0), overflows(x, y)), 1);
    if (lanes_of(x, y) == 1 || width_of(x) == 64 || has(x, HAS_LANE_DIVISION)) return k_div(x, y);
    /* Only floats divide a vector at a time. With room to spare, rounding reaches no integer. */
    wf_dtype real = width_of(x) == 32 ? WF_F64 : WF_F32;
    return k_convert(k_div(k_convert(x, real), k_convert(y, real)), x->dtype);
}

k_value *math_integer_divide(k_value *x, k_value *y) {
    if (is_plain_divisor(y)) return k_div(x, y);
    return k_select(equals(y, 0), bits_like(x, UINT64_MAX), guarded_quotient(x, y));
}

k_value *math_integer_remainder(k_value *x, k_value *y) {
    if (is_plain_divisor(y)) return k_binary(K_REM, x, y);
    return k_sub(x, k_mul(guarded_quotient(x, y), y));
}

k_value *math_integer_power(k_value *x, k_value *y) {
    int lanes = lanes_of(x, y);
    k_value *is_negative = is_below(y, 0);
    k_value *product = k_variable(like(x, 1), lanes), *square = k_variable(x, lanes);
    k_value *exponent = k_variable(k_select(is_negative, masked(y, 1), y), lanes);
    k_loop(x->owner);
    k_value *left = k_get(exponent), *factor = k_get(square);
    k_leave_unless(k_any(is_above(left, 0)));
    k_set(product, k_mul(k_get(product), replaced(factor, equals(masked(left, 1), 0), 1)));
    k_set(square, k_mul(factor, factor));
    k_set(exponent, shifted_right(left, 1));
    k_end(x->owner);
    k_value *is_unit = k_or(equals(x, 1), k_compare(IR_EQ, x, bits_like(x, UINT64_MAX)));
    return replaced(k_get(product), k_and(is_negative, k_not(is_unit)), 0);
}

static k_value *logical_shift(k_op op, k_value *x, k_value *count) {
    k_value *bits = bits_of(x), *distance = bits_of(count);
    k_value *moved = k_binary(op, bits, masked(distance, (uint64_t)width_of(x) - 1));
    return k_bitcast(k_select(is_below(distance, width_of(x)), moved, like(bits, 0)), x->dtype);
}

k_value *math_shift_left(k_value *x, k_value *y) {
    return logical_shift(K_SHIFT_LEFT, x, y);
}

k_value *math_shift_right_logical(k_value *x, k_value *y) {
    return logical_shift(K_SHIFT_RIGHT, x, y);
}

k_value *math_shift_right_arithmetic(k_value *x, k_value *y) {
    k_value *distance = signed_bits_of(at_most(bits_of(y), width_of(x) - 1));
    return k_bitcast(k_binary(K_SHIFT_RIGHT, signed_bits_of(x), distance), x->dtype);
}
