/* Elementwise ops: promote, broadcast, apply. */
#include "ir/query.h"
#include "tracer/arrays.h"

typedef promotion promotion_rule(int count, const wf_value *values);

static wf_value apply(ir_op op, promotion_rule *rule, int count, const wf_value *values) {
    promotion type = rule(count, values);
    ir_values operands = broadcast_together(unwrap_all_as(count, values, type.dtype));
    require_kind(operands.at[0], ir_ops[op].kinds, "the operand");
    return wrap_weak((traced){build_value(op, operands, NULL), type.weak});
}

static wf_value compare(ir_direction direction, int count, const wf_value *values) {
    ir_values pair = broadcast_together(unwrap_all_as(count, values, promote(count, values).dtype));
    return wrap(ir_compare(builder(), direction, pair.at[0], pair.at[1]));
}

static bool is_kind(wf_value x, dtype_kind kinds) {
    return dtype_is(wf_dtype_of(x), kinds);
}

#define UNARY(name, op, rule)          \
    wf_value name(wf_value x) {        \
        BEGIN_OP(NO_VALUE);            \
        return apply(op, rule, 1, &x); \
    }

/* An op that leaves values of some kinds as they are. */
#define UNARY_UNLESS(name, op, kinds)                             \
    wf_value name(wf_value x) {                                   \
        BEGIN_OP(NO_VALUE);                                       \
        return is_kind(x, kinds) ? x : apply(op, promote, 1, &x); \
    }

#define BINARY(name, op, rule)                   \
    wf_value name(wf_value x, wf_value y) {      \
        BEGIN_OP(NO_VALUE);                      \
        return apply(op, rule, WF_VALUES(x, y)); \
    }

#define COMPARISON(name, direction)                 \
    wf_value name(wf_value x, wf_value y) {         \
        BEGIN_OP(NO_VALUE);                         \
        return compare(direction, WF_VALUES(x, y)); \
    }

UNARY(wf_neg, IR_NEGATE, promote)
UNARY(wf_not, IR_NOT, promote)
UNARY(wf_popcount, IR_POPCOUNT, promote)
UNARY(wf_leading_zeros, IR_LEADING_ZEROS, promote)
UNARY(wf_sqrt, IR_SQRT, promote_inexact)
UNARY(wf_rsqrt, IR_RSQRT, promote_inexact)
UNARY(wf_cbrt, IR_CBRT, promote_inexact)
UNARY(wf_exp, IR_EXP, promote_inexact)
UNARY(wf_expm1, IR_EXPM1, promote_inexact)
UNARY(wf_log, IR_LOG, promote_inexact)
UNARY(wf_log1p, IR_LOG1P, promote_inexact)
UNARY(wf_sigmoid, IR_LOGISTIC, promote_inexact)
UNARY(wf_sin, IR_SIN, promote_inexact)
UNARY(wf_cos, IR_COS, promote_inexact)
UNARY(wf_tan, IR_TAN, promote_inexact)
UNARY(wf_asin, IR_ASIN, promote_inexact)
UNARY(wf_acos, IR_ACOS, promote_inexact)
UNARY(wf_atan, IR_ATAN, promote_inexact)
UNARY(wf_sinh, IR_SINH, promote_inexact)
UNARY(wf_cosh, IR_COSH, promote_inexact)
UNARY(wf_tanh, IR_TANH, promote_inexact)
UNARY(wf_asinh, IR_ASINH, promote_inexact)
UNARY(wf_acosh, IR_ACOSH, promote_inexact)
UNARY(wf_atanh, IR_ATANH, promote_inexact)
UNARY(wf_erf, IR_ERF, promote_inexact)
UNARY(wf_erfc, IR_ERFC, promote_inexact)
UNARY(wf_erfinv, IR_ERF_INV, promote_inexact)
UNARY(wf_lgamma, IR_LGAMMA, promote_inexact)
UNARY(wf_digamma, IR_DIGAMMA, promote_inexact)
UNARY(wf_i1e, IR_BESSEL_I1E, promote_inexact)

BINARY(wf_add, IR_ADD, promote)
BINARY(wf_sub, IR_SUBTRACT, promote)
BINARY(wf_mul, IR_MULTIPLY, promote)
BINARY(wf_fmod, IR_REMAINDER, promote)
BINARY(wf_maximum, IR_MAXIMUM, promote)
BINARY(wf_minimum, IR_MINIMUM, promote)
BINARY(wf_and, IR_AND, promote)
BINARY(wf_or, IR_OR, promote)
BINARY(wf_xor, IR_XOR, promote)
BINARY(wf_left_shift, IR_SHIFT_LEFT, promote)
BINARY(wf_div, IR_DIVIDE, promote_inexact)

COMPARISON(wf_equal, IR_EQ)
COMPARISON(wf_not_equal, IR_NE)
COMPARISON(wf_less, IR_LT)
COMPARISON(wf_less_equal, IR_LE)
COMPARISON(wf_greater, IR_GT)
COMPARISON(wf_greater_equal, IR_GE)

UNARY_UNLESS(wf_abs, IR_ABS, KIND_BOOL | KIND_UNSIGNED)
UNARY_UNLESS(wf_floor, IR_FLOOR, KIND_BITS)
UNARY_UNLESS(wf_ceil, IR_CEIL, KIND_BITS)
UNARY_UNLESS(wf_round, IR_ROUND_EVEN, KIND_BITS)
UNARY_UNLESS(wf_real, IR_REAL, KIND_REAL)

wf_value wf_atan2(wf_value y, wf_value x) {
    BEGIN_OP(NO_VALUE);
    return apply(IR_ATAN2, promote_inexact, WF_VALUES(y, x));
}

/* The step depends on the type, so a weak number takes its own first. */
wf_value wf_nextafter(wf_value x, wf_value toward) {
    BEGIN_OP(NO_VALUE);
    x = wf_cast(x, settled_dtype(promote_inexact(WF_VALUES(x, toward))));
    return apply(IR_NEXT_AFTER, promote, WF_VALUES(x, toward));
}

wf_value wf_polygamma(wf_value order, wf_value x) {
    BEGIN_OP(NO_VALUE);
    return apply(IR_POLYGAMMA, promote_inexact, WF_VALUES(order, x));
}

wf_value wf_zeta(wf_value x, wf_value q) {
    BEGIN_OP(NO_VALUE);
    return apply(IR_ZETA, promote_inexact, WF_VALUES(x, q));
}

wf_value wf_right_shift(wf_value x, wf_value bits) {
    BEGIN_OP(NO_VALUE);
    bool has_sign = dtype_is(promote(WF_VALUES(x, bits)).dtype, KIND_SIGNED);
    ir_op op = has_sign ? IR_SHIFT_RIGHT_ARITHMETIC : IR_SHIFT_RIGHT_LOGICAL;
    return apply(op, promote, WF_VALUES(x, bits));
}

wf_value wf_where(wf_value condition, wf_value yes, wf_value no) {
    BEGIN_OP(NO_VALUE);
    promotion type = promote(WF_VALUES(yes, no));
    ir_values choices = unwrap_promoted(WF_VALUES(yes, no));
    ir_values operands = values_join(IR_VALUES(unwrap_as(condition, WF_BOOL)), choices);
    return wrap_weak(
        (traced){build_value(IR_SELECT, broadcast_together(operands), NULL), type.weak});
}

wf_value wf_clip(wf_value x, wf_value low, wf_value high) {
    BEGIN_OP(NO_VALUE);
    return wf_minimum(wf_maximum(x, low), high);
}

wf_value wf_sign(wf_value x) {
    BEGIN_OP(NO_VALUE);
    if (is_kind(x, KIND_UNSIGNED)) return wf_minimum(x, wf_int(1));
    return apply(IR_SIGN, promote, 1, &x);
}

wf_value wf_square(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return wf_mul(x, x);
}

wf_value wf_trunc(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return wf_where(wf_less(x, wf_int(0)), wf_ceil(x), wf_floor(x));
}

/* Whether the truncating remainder is on the wrong side of zero for a flooring division. */
static wf_value crosses_zero(wf_value remainder, wf_value y) {
    wf_value zero = wf_int(0);
    return wf_and(wf_not_equal(remainder, zero),
                  wf_not_equal(wf_less(remainder, zero), wf_less(y, zero)));
}

wf_value wf_mod(wf_value x, wf_value y) {
    BEGIN_OP(NO_VALUE);
    wf_value remainder = wf_fmod(x, y);
    return wf_where(crosses_zero(remainder, y), wf_add(remainder, y), remainder);
}

static wf_value floor_quotient(wf_value x, wf_value y) {
    wf_value remainder = wf_fmod(x, y);
    wf_value exact = is_kind(remainder, KIND_FLOAT) ? wf_sub(x, remainder) : x;
    wf_value quotient = wf_round(apply(IR_DIVIDE, promote, WF_VALUES(exact, y)));
    return wf_where(crosses_zero(remainder, y), wf_sub(quotient, wf_int(1)), quotient);
}

wf_value wf_floor_div(wf_value x, wf_value y) {
    BEGIN_OP(NO_VALUE);
    wf_dtype dtype = promote(WF_VALUES(x, y)).dtype;
    if (!dtype_is_short_float(dtype)) return floor_quotient(x, y);
    wf_value quotient =
        floor_quotient(to_working(wf_cast(x, dtype)), to_working(wf_cast(y, dtype)));
    return from_working(quotient, dtype);
}

static wf_value power_by_squaring(wf_value x, uint64_t exponent) {
    if (exponent == 1) return x;
    wf_value even = power_by_squaring(wf_square(x), exponent / 2);
    return exponent % 2 ? wf_mul(even, x) : even;
}

wf_value wf_pow(wf_value x, wf_value y) {
    BEGIN_OP(NO_VALUE);
    traced exponent = unwrap_weak(y);
    int64_t number;
    if (!exponent.weak || !is_kind(y, KIND_INTEGER) || is_kind(x, KIND_BOOL) ||
        !ir_splat_int(exponent.value, &number))
        return apply(IR_POWER, promote, WF_VALUES(x, y));
    if (!number) return wf_ones_like(x);
    if (number == 1 || number == 2) return power_by_squaring(x, (uint64_t)number);
    if (number < 0) require_kind(unwrap(x), KIND_INEXACT, "the base of a negative power");
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    wf_value power = power_by_squaring(to_working(x), magnitude);
    return from_working(number < 0 ? wf_div(wf_int(1), power) : power, wf_dtype_of(x));
}

/* Each branch is the smooth function itself, so every derivative is right where x equals y too. */
wf_value wf_logaddexp(wf_value x, wf_value y) {
    BEGIN_OP(NO_VALUE);
    promotion type = promote_inexact(WF_VALUES(x, y));
    x = wrap_weak((traced){unwrap_as(x, type.dtype), type.weak});
    y = wrap_weak((traced){unwrap_as(y, type.dtype), type.weak});
    wf_value first = wf_greater(x, y);
    wf_value high = wf_where(first, x, y), gap = wf_sub(wf_where(first, y, x), high);
    return wf_where(wf_isnan(gap), wf_add(x, y), wf_add(high, wf_log1p(wf_exp(gap))));
}

wf_value wf_reduce_precision(wf_value x, int exponent_bits, int mantissa_bits) {
    BEGIN_OP(NO_VALUE);
    ir_ints attrs[PRECISION_ATTRS] = {IR_INTS(exponent_bits), IR_INTS(mantissa_bits)};
    return wrap(build_value(IR_REDUCE_PRECISION, IR_VALUES(unwrap(x)), attrs));
}

wf_value wf_isfinite(wf_value x) {
    BEGIN_OP(NO_VALUE);
    if (is_kind(x, KIND_COMPLEX)) return wf_and(wf_isfinite(wf_real(x)), wf_isfinite(wf_imag(x)));
    return wrap(ir_unary(builder(), IR_IS_FINITE, unwrap_inexact(x)));
}

wf_value wf_isnan(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return wf_not_equal(x, x);
}

wf_value wf_complex(wf_value real, wf_value imaginary) {
    BEGIN_OP(NO_VALUE);
    if (dtype_size(promote_inexact(WF_VALUES(real, imaginary)).dtype) == 2)
        real = wf_cast(real, WF_F32);
    return apply(IR_COMPLEX, promote_inexact, WF_VALUES(real, imaginary));
}

wf_value wf_imag(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return is_kind(x, KIND_COMPLEX) ? apply(IR_IMAG, promote, 1, &x) : wf_zeros_like(x);
}

wf_value wf_conj(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return is_kind(x, KIND_COMPLEX) ? wf_complex(wf_real(x), wf_neg(wf_imag(x))) : x;
}
