/* The kernel IR's pure values, and the folding done as they are built. LLVM folds the rest of what
 * is constant; here it is only what decides the shape of the code. */
#include "codegen/kernel/place.h"

#include "codegen/kernel/range.h"

#include <string.h>

/* Integer constants are held extended by their type's sign, so that they compare as numbers. */
static int64_t normalized(wf_dtype dtype, uint64_t bits) {
    int spare = dtype == WF_BOOL ? 63 : 64 - 8 * dtype_size(dtype);
    bits <<= spare;
    return dtype_is(dtype, KIND_SIGNED) ? (int64_t)bits >> spare : (int64_t)(bits >> spare);
}

k_value *k_bits(kernel *k, wf_dtype dtype, uint64_t bits) {
    return k_place_pure(
        k,
        (k_value){.op = K_CONSTANT, .dtype = dtype, .lanes = 1, .number = normalized(dtype, bits)});
}

k_value *k_int(kernel *k, wf_dtype dtype, int64_t number) {
    ENSURE(dtype_is(dtype, KIND_BITS));
    return k_bits(k, dtype, (uint64_t)number);
}

k_value *k_index(kernel *k, int64_t number) {
    return k_int(k, WF_I64, number);
}

k_value *k_float(kernel *k, wf_dtype dtype, double number) {
    ENSURE(dtype == WF_F32 || dtype == WF_F64);
    uint64_t bits = 0;
    if (dtype == WF_F64) {
        memcpy(&bits, &number, sizeof number);
    } else {
        float single = (float)number;
        memcpy(&bits, &single, sizeof single);
    }
    return k_bits(k, dtype, bits);
}

k_value *k_lane_constants(kernel *k, wf_dtype dtype, int lanes, const int64_t *bits) {
    if (lanes == 1) return k_bits(k, dtype, (uint64_t)bits[0]);
    return k_place_pure(
        k, (k_value){.op = K_LANE_CONSTANTS, .dtype = dtype, .lanes = lanes, .list = bits});
}

static bool is_integer_constant(const k_value *x) {
    return x && x->op == K_CONSTANT && dtype_is(x->dtype, KIND_BITS);
}

bool k_is_int(const k_value *x, int64_t number) {
    return is_integer_constant(x) && x->number == number;
}

static bool holds(ir_direction direction, const k_value *x, const k_value *y) {
    bool equal = x->number == y->number;
    bool less =
        x->dtype == WF_U64 ? (uint64_t)x->number < (uint64_t)y->number : x->number < y->number;
    switch (direction) {
    case IR_EQ: return equal;
    case IR_NE: return !equal;
    case IR_LT: return less;
    case IR_LE: return less || equal;
    case IR_GT: return !less && !equal;
    default: return !less;
    }
}

static k_value *fold_constants(k_op op, k_value *x, k_value *y, int64_t number) {
    kernel *k = x->owner;
    uint64_t a = (uint64_t)x->number;
    uint64_t b = (uint64_t)y->number;
    switch (op) {
    case K_ADD: return k_bits(k, x->dtype, a + b);
    case K_SUB: return k_bits(k, x->dtype, a - b);
    case K_MUL: return k_bits(k, x->dtype, a * b);
    case K_AND: return k_bits(k, x->dtype, a & b);
    case K_OR: return k_bits(k, x->dtype, a | b);
    case K_XOR: return k_bits(k, x->dtype, a ^ b);
    case K_SHIFT_LEFT: return b < 64 ? k_bits(k, x->dtype, a << b) : NULL;
    case K_SHIFT_RIGHT: return x->number >= 0 && b < 64 ? k_bits(k, x->dtype, a >> b) : NULL;
    case K_DIV: return x->number >= 0 && y->number > 0 ? k_bits(k, x->dtype, a / b) : NULL;
    case K_MIN: return holds(IR_LT, x, y) ? x : y;
    case K_MAX: return holds(IR_GT, x, y) ? x : y;
    case K_COMPARE: return k_int(k, WF_BOOL, holds((ir_direction)number, x, y));
    default: return NULL;
    }
}

/* x op y, where y is an integer constant. */
static k_value *fold_identity(k_op op, k_value *x, k_value *y) {
    bool zero = y->number == 0;
    bool all_ones = y->number == normalized(y->dtype, UINT64_MAX);
    switch (op) {
    case K_ADD:
    case K_SUB:
    case K_XOR:
    case K_SHIFT_LEFT:
    case K_SHIFT_RIGHT: return zero ? x : NULL;
    case K_MUL:
    case K_DIV: return y->number == 1 ? x : NULL;
    case K_AND:
        if (all_ones) return x;
        return zero ? y : NULL;
    case K_OR:
        if (zero) return x;
        return all_ones ? y : NULL;
    default: return NULL;
    }
}

static k_value *fold(k_op op, wf_dtype dtype, k_value *a, k_value *b, k_value *c, int64_t number) {
    if (op == K_SELECT) {
        if (b == c || k_is_int(a, 1)) return b;
        return k_is_int(a, 0) ? c : NULL;
    }
    if (op == K_CONVERT || op == K_BITCAST) {
        if (a->dtype == dtype) return a;
        if (op == K_BITCAST && a->op == K_BITCAST) return k_bitcast(a->operands[0], dtype);
        bool keeps_bits = op == K_BITCAST || dtype_is(dtype, KIND_INTEGER);
        if (a->op == K_CONSTANT && keeps_bits && (op == K_BITCAST || is_integer_constant(a)))
            return k_bits(a->owner, dtype, (uint64_t)a->number);
        return NULL;
    }
    if (is_integer_constant(a) && is_integer_constant(b)) return fold_constants(op, a, b, number);
    if (op == K_MIN || op == K_MAX || op == K_COMPARE)
        return k_fold_by_ranges(op, a, b, (ir_direction)number);
    if (is_integer_constant(b)) return fold_identity(op, a, b);
    bool commutes = op == K_ADD || op == K_MUL || op == K_AND || op == K_OR || op == K_XOR;
    return commutes && is_integer_constant(a) ? fold_identity(op, b, a) : NULL;
}

k_value *k_pure(k_op op, wf_dtype dtype, k_value *a, k_value *b, k_value *c, int64_t number) {
    k_value *folded = fold(op, dtype, a, b, c, number);
    if (folded) return folded;
    k_value model = {.op = op, .dtype = dtype, .lanes = 1, .operands = {a, b, c}, .number = number};
    for (int i = 0; i < 3; i++)
        if (model.operands[i] && model.operands[i]->lanes > model.lanes)
            model.lanes = model.operands[i]->lanes;
    for (int i = 0; i < 3; i++)
        if (model.operands[i]) model.operands[i] = k_splat(model.operands[i], model.lanes);
    return k_place_pure(a->owner, model);
}

k_value *k_unary(k_op op, k_value *x) {
    return k_pure(op, x->dtype, x, NULL, NULL, 0);
}

k_value *k_binary(k_op op, k_value *x, k_value *y) {
    ENSURE(x->dtype == y->dtype);
    return k_pure(op, x->dtype, x, y, NULL, 0);
}

k_value *k_add(k_value *x, k_value *y) {
    return k_binary(K_ADD, x, y);
}

k_value *k_sub(k_value *x, k_value *y) {
    return k_binary(K_SUB, x, y);
}

k_value *k_mul(k_value *x, k_value *y) {
    return k_binary(K_MUL, x, y);
}

k_value *k_div(k_value *x, k_value *y) {
    return k_binary(K_DIV, x, y);
}

k_value *k_min(k_value *x, k_value *y) {
    return k_binary(K_MIN, x, y);
}

k_value *k_max(k_value *x, k_value *y) {
    return k_binary(K_MAX, x, y);
}

k_value *k_and(k_value *x, k_value *y) {
    if (!x || x == y) return y;
    return y ? k_binary(K_AND, x, y) : x;
}

k_value *k_or(k_value *x, k_value *y) {
    return k_binary(K_OR, x, y);
}

k_value *k_xor(k_value *x, k_value *y) {
    return k_binary(K_XOR, x, y);
}

k_value *k_not(k_value *x) {
    return k_xor(x, k_int(x->owner, x->dtype, -1));
}

k_value *k_fma(k_value *x, k_value *y, k_value *z) {
    ENSURE(x->dtype == y->dtype && x->dtype == z->dtype);
    if (!target_has(x->owner->target, HAS_FMA) || !dtype_is(x->dtype, KIND_FLOAT))
        return k_add(k_mul(x, y), z);
    return k_pure(K_FMA, x->dtype, x, y, z, 0);
}

k_value *k_compare(ir_direction direction, k_value *x, k_value *y) {
    ENSURE(x->dtype == y->dtype);
    return k_pure(K_COMPARE, WF_BOOL, x, y, NULL, direction);
}

k_value *k_select(k_value *condition, k_value *yes, k_value *no) {
    if (!condition) return yes;
    ENSURE(condition->dtype == WF_BOOL && yes->dtype == no->dtype);
    return k_pure(K_SELECT, yes->dtype, condition, yes, no, 0);
}

k_value *k_convert(k_value *x, wf_dtype dtype) {
    ENSURE(dtype != WF_BOOL || x->dtype == WF_BOOL);
    return k_pure(K_CONVERT, dtype, x, NULL, NULL, 0);
}

k_value *k_bitcast(k_value *x, wf_dtype dtype) {
    ENSURE(dtype_size(dtype) == dtype_size(x->dtype) &&
           (dtype == WF_BOOL) == (x->dtype == WF_BOOL));
    return k_pure(K_BITCAST, dtype, x, NULL, NULL, 0);
}
