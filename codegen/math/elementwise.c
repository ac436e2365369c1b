/* Which function computes each elementwise op, and in which type. */
#include "codegen/math/elementwise.h"

#include "codegen/math/functions.h"

/* How an op is computed on floats. f16 and bf16 always go through f32. */
typedef struct {
    math_unary *unary;
    math_binary *binary;
    int cost;       /* instructions for f32 */
    bool needs_f64; /* f32 goes through it too */
} float_rule;

static k_value *float_sign(k_value *x) {
    return k_select(is_above(magnitude(x), 0), times_sign_of(like(x, 1), x), x);
}

static k_value *is_finite(k_value *x) {
    return is_below(magnitude(x), INFINITY);
}

static const float_rule float_rules[IR_OP_COUNT] = {
    [IR_SIGN] = {float_sign, NULL, 4, false},
    [IR_CEIL] = {math_ceil, NULL, 2, false},
    [IR_FLOOR] = {math_floor, NULL, 2, false},
    [IR_ROUND_AWAY] = {math_round_away, NULL, 5, false},
    [IR_ROUND_EVEN] = {math_round_even, NULL, 2, false},
    [IR_IS_FINITE] = {is_finite, NULL, 2, false},
    [IR_SQRT] = {square_root, NULL, 12, false},
    [IR_RSQRT] = {math_rsqrt, NULL, 10, false},
    [IR_CBRT] = {math_cbrt, NULL, 50, false},
    [IR_EXP] = {math_exp, NULL, 14, false},
    [IR_EXPM1] = {math_expm1, NULL, 19, false},
    [IR_LOG] = {math_log, NULL, 26, false},
    [IR_LOG1P] = {math_log1p, NULL, 28, false},
    [IR_LOGISTIC] = {math_logistic, NULL, 22, false},
    [IR_SIN] = {math_sin, NULL, 26, false},
    [IR_COS] = {math_cos, NULL, 25, false},
    [IR_TAN] = {math_tan, NULL, 110, true},
    [IR_TANH] = {math_tanh, NULL, 22, false},
    [IR_ASIN] = {math_asin, NULL, 54, false},
    [IR_ACOS] = {math_acos, NULL, 54, false},
    [IR_ATAN] = {math_atan, NULL, 32, false},
    [IR_SINH] = {math_sinh, NULL, 44, false},
    [IR_COSH] = {math_cosh, NULL, 24, false},
    [IR_ASINH] = {math_asinh, NULL, 56, false},
    [IR_ACOSH] = {math_acosh, NULL, 50, false},
    [IR_ATANH] = {math_atanh, NULL, 44, false},
    [IR_ERF] = {math_erf, NULL, 24, false},
    [IR_ERFC] = {math_erfc, NULL, 60, false},
    [IR_ERF_INV] = {math_erf_inv, NULL, 30, false},
    [IR_LGAMMA] = {math_lgamma, NULL, 320, true},
    [IR_DIGAMMA] = {math_digamma, NULL, 320, true},
    [IR_BESSEL_I1E] = {math_bessel_i1e, NULL, 200, true},
    [IR_ADD] = {NULL, k_add, 1, false},
    [IR_SUBTRACT] = {NULL, k_sub, 1, false},
    [IR_MULTIPLY] = {NULL, k_mul, 1, false},
    [IR_DIVIDE] = {NULL, k_div, 8, false},
    [IR_REMAINDER] = {NULL, math_remainder, 60, false},
    [IR_POWER] = {NULL, math_power, 100, false},
    [IR_MAXIMUM] = {NULL, math_maximum, 2, false},
    [IR_MINIMUM] = {NULL, math_minimum, 2, false},
    [IR_ATAN2] = {NULL, math_atan2, 38, false},
    [IR_POLYGAMMA] = {NULL, math_polygamma, 3000, true},
    [IR_ZETA] = {NULL, math_zeta, 2500, true},
};

static k_value *widened(k_value *x) {
    return dtype_is(x->dtype, KIND_FLOAT) && !is_f64(x) ? emit_convert(x, WF_F32) : x;
}

/* `y` is NULL for a unary op. */
static k_value *emit_float(ir_op op, k_value *x, k_value *y) {
    const float_rule *rule = &float_rules[op];
    ENSURE(y ? rule->binary != NULL : rule->unary != NULL);
    wf_dtype working = rule->needs_f64 || is_f64(x) ? WF_F64 : WF_F32;
    k_value *first = emit_convert(x, working);
    k_value *result = y ? rule->binary(first, emit_convert(y, working)) : rule->unary(first);
    return result->dtype == WF_BOOL ? result : emit_convert(result, x->dtype);
}

static k_value *emit_unary(ir_op op, k_value *x) {
    if (op == IR_REAL) return x;
    if (op == IR_IMAG) return bits_like(x, 0);
    if (dtype_is(x->dtype, KIND_FLOAT)) {
        if (op != IR_ABS && op != IR_NEGATE) return emit_float(op, x, NULL);
        if (width_of(x) == 16 && op == IR_NEGATE) return times_sign_of(x, bits_like(x, UINT64_MAX));
        if (width_of(x) == 16) return times_sign_of(x, x);
    }
    switch (op) {
    case IR_ABS: return magnitude(x);
    case IR_NEGATE: return negated(x);
    case IR_SIGN: return at_least(at_most(x, 1), -1);
    case IR_NOT: return k_not(x);
    case IR_POPCOUNT: return k_unary(K_POPCOUNT, x);
    default: ENSURE(op == IR_LEADING_ZEROS); return k_unary(K_LEADING_ZEROS, x);
    }
}

/* Rounds once, as working in f32 does too: that has over twice the digits. */
static k_value *emit_on_pairs(ir_op op, k_value *x, k_value *y) {
    enum { SIGN = 0x8000, F16_ONE = 0x3c00, BF16_ONE = 0x3f80 };
    uint64_t one = x->dtype == WF_F16 ? F16_ONE : BF16_ONE;
    if (op == IR_MULTIPLY) return k_fma(x, y, k_bits(x->owner, x->dtype, SIGN));
    return k_fma(y, k_bits(x->owner, x->dtype, op == IR_ADD ? one : SIGN | one), x);
}

k_value *emit_binary(ir_op op, k_value *x, k_value *y) {
    bool are_pairs = dtype_is(x->dtype, KIND_FLOAT) && width_of(x) == 16 &&
                     lanes_of(x, y) % 2 == 0 && has(x, HAS_PAIRED_FMA);
    if (are_pairs && (op == IR_ADD || op == IR_SUBTRACT || op == IR_MULTIPLY))
        return emit_on_pairs(op, x, y);
    if (op == IR_NEXT_AFTER) return math_next_after(x, y);
    if (dtype_is(x->dtype, KIND_FLOAT)) return emit_float(op, x, y);
    bool is_bool = x->dtype == WF_BOOL;
    switch (op) {
    case IR_ADD: return is_bool ? k_or(x, y) : k_add(x, y);
    case IR_SUBTRACT: return k_sub(x, y);
    case IR_MULTIPLY: return is_bool ? k_and(x, y) : k_mul(x, y);
    case IR_DIVIDE: return math_integer_divide(x, y);
    case IR_REMAINDER: return is_bool ? k_and(x, k_not(y)) : math_integer_remainder(x, y);
    case IR_POWER: return math_integer_power(x, y);
    case IR_MAXIMUM: return is_bool ? k_or(x, y) : k_max(x, y);
    case IR_MINIMUM: return is_bool ? k_and(x, y) : k_min(x, y);
    case IR_AND: return k_and(x, y);
    case IR_OR: return k_or(x, y);
    case IR_XOR: return k_xor(x, y);
    case IR_SHIFT_LEFT: return math_shift_left(x, y);
    case IR_SHIFT_RIGHT_LOGICAL: return math_shift_right_logical(x, y);
    default: ENSURE(op == IR_SHIFT_RIGHT_ARITHMETIC); return math_shift_right_arithmetic(x, y);
    }
}

static k_value *emit_compare(const ir_node *node, k_value *x, k_value *y) {
    bool is_total = ir_attr(node, COMPARE_TOTAL_ORDER) && dtype_is(x->dtype, KIND_FLOAT);
    math_unary *key = is_total ? math_total_order : widened;
    return k_compare((ir_direction)ir_attr(node, COMPARE_DIRECTION), key(x), key(y));
}

k_value *emit_elementwise(const ir_node *node, k_value *const *operands) {
    k_value *x = operands[0];
    wf_dtype dtype = node->results.at[0]->type.dtype;
    switch (node->op) {
    case IR_COMPARE: return emit_compare(node, x, operands[1]);
    case IR_SELECT: return k_select(x, operands[1], operands[2]);
    case IR_CONVERT: return emit_convert(x, dtype);
    case IR_BITCAST: return k_bitcast(x, dtype);
    case IR_REDUCE_PRECISION:
        return math_reduce_precision(x, ir_attr(node, PRECISION_EXPONENT_BITS),
                                     ir_attr(node, PRECISION_MANTISSA_BITS));
    case IR_FMA:
        return emit_convert(math_fma(widened(x), widened(operands[1]), widened(operands[2])),
                            dtype);
    default:
        return node->operands.count == 1 ? emit_unary(node->op, x)
                                         : emit_binary(node->op, x, operands[1]);
    }
}

int elementwise_cost(const ir_node *node) {
    enum { ROUNDING_COST = 4, INTEGER_DIVISION_COST = 20 };
    wf_dtype dtype = node->operands.at[0]->type.dtype;
    const float_rule *rule = &float_rules[node->op];
    if (node->op == IR_BITCAST) return 0;
    if (!dtype_is(dtype, KIND_FLOAT)) {
        bool is_slow = node->op == IR_DIVIDE || node->op == IR_REMAINDER || node->op == IR_POWER;
        return is_slow ? INTEGER_DIVISION_COST : 1;
    }
    bool widens = node->op == IR_CONVERT && node->results.at[0]->type.dtype == WF_F32;
    bool rounds = dtype_size(dtype) == 2 && !widens;
    return (rule->cost ? rule->cost : 1) + (rounds ? ROUNDING_COST : 0);
}
