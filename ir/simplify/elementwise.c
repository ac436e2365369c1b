/* Identities of elementwise ops that hold for every input, NaN and signed zeros included; and
 * computing before a broadcast rather than after it. */
#include "ir/scalar.h"
#include "ir/simplify/simplifier.h"

#include <math.h>
#include <string.h>

/* The element of a real splat, or NULL. */
static const void *splat_of(const simplifier *pass, const ir_value *value) {
    bool is_plain = dtype_is(value->type.dtype, KIND_REAL) && !is_pinned(pass, value);
    return is_plain ? ir_splat_element(value) : NULL;
}

/* Whether the element has the bits that `number` gets in its type; an infinity is an integer type's
 * extreme. A float type may have no such number. */
static bool is_number(wf_dtype dtype, const void *element, double number) {
    scalar_bytes expected;
    scalar_from_double(dtype, &expected, dtype == WF_BOOL ? number > 0 : number);
    if (dtype_is(dtype, KIND_FLOAT) && scalar_to_double(dtype, &expected) != number) return false;
    return !memcmp(element, &expected, (size_t)dtype_size(dtype));
}

static bool is_all_ones(wf_dtype dtype, const void *element) {
    return is_number(dtype, element, dtype_is(dtype, KIND_SIGNED) ? -1 : (double)INFINITY);
}

/* Whether x op element is x. */
static bool is_neutral(ir_op op, wf_dtype dtype, const void *element) {
    switch (op) {
    case IR_ADD: return is_number(dtype, element, -0.0);
    case IR_SUBTRACT:
    case IR_OR:
    case IR_XOR:
    case IR_SHIFT_LEFT:
    case IR_SHIFT_RIGHT_LOGICAL:
    case IR_SHIFT_RIGHT_ARITHMETIC: return is_number(dtype, element, 0);
    case IR_MULTIPLY:
    case IR_DIVIDE: return is_number(dtype, element, 1);
    case IR_AND: return is_all_ones(dtype, element);
    case IR_MAXIMUM: return is_number(dtype, element, dtype_extreme(dtype, false));
    case IR_MINIMUM: return is_number(dtype, element, dtype_extreme(dtype, true));
    default: return false;
    }
}

/* Whether x op element is the element. */
static bool is_absorbing(ir_op op, wf_dtype dtype, const void *element) {
    if (!dtype_is(dtype, KIND_BITS)) return false;
    if (op == IR_OR) return is_all_ones(dtype, element);
    return (op == IR_AND || op == IR_MULTIPLY) && is_number(dtype, element, 0);
}

static bool is_commutative(ir_op op) {
    return op == IR_ADD || op == IR_MULTIPLY || op == IR_MAXIMUM || op == IR_MINIMUM ||
           op == IR_AND || op == IR_OR || op == IR_XOR;
}

/* Dividing by a power of two and multiplying by its reciprocal round the same exact number. */
static ir_value *divide_by_multiplying(simplifier *pass, ir_value *x, const void *divisor) {
    wf_dtype dtype = x->type.dtype;
    double number = scalar_to_double(dtype, divisor);
    int exponent;
    if (!dtype_is(dtype, KIND_FLOAT) || fabs(frexp(number, &exponent)) != 0.5) return NULL;
    scalar_bytes reciprocal;
    scalar_from_double(dtype, &reciprocal, 1 / number);
    if (scalar_to_double(dtype, &reciprocal) * number != 1) return NULL;
    ir_value *factor = settled_fill(pass, x->type, &reciprocal);
    return settle(pass, ir_binary(pass->builder, IR_MULTIPLY, x, factor));
}

static ir_value *binary_identity(simplifier *pass, ir_op op, ir_value *x, ir_value *y) {
    if (x == y && (op == IR_AND || op == IR_OR || op == IR_MAXIMUM || op == IR_MINIMUM)) return x;
    const void *element = splat_of(pass, y);
    if (!element) return NULL;
    if (is_neutral(op, y->type.dtype, element)) return x;
    if (is_absorbing(op, y->type.dtype, element)) return y;
    return op == IR_DIVIDE ? divide_by_multiplying(pass, x, element) : NULL;
}

static ir_value *unary_identity(simplifier *pass, ir_op op, ir_value *x, wf_dtype to) {
    if ((op == IR_CONVERT || op == IR_BITCAST || op == IR_REAL) && x->type.dtype == to) return x;
    if ((op == IR_NOT || op == IR_NEGATE) && made_by(pass, x, op)) return x->node->operands.at[0];
    if ((op == IR_REAL || op == IR_IMAG) && made_by(pass, x, IR_COMPLEX))
        return x->node->operands.at[op == IR_IMAG];
    if (op == IR_BITCAST && made_by(pass, x, op) && x->node->operands.at[0]->type.dtype == to)
        return x->node->operands.at[0];
    return NULL;
}

static ir_value *identity(simplifier *pass, const ir_node *node) {
    ir_value *const *operands = node->operands.at;
    if (node->operands.count == 1)
        return unary_identity(pass, node->op, operands[0], node->results.at[0]->type.dtype);
    if (node->op == IR_SELECT) {
        const bool *choice = splat_of(pass, operands[0]);
        if (choice) return operands[*choice ? 1 : 2];
        return operands[1] == operands[2] ? operands[1] : NULL;
    }
    ir_value *better = binary_identity(pass, node->op, operands[0], operands[1]);
    if (better || !is_commutative(node->op)) return better;
    return binary_identity(pass, node->op, operands[1], operands[0]);
}

/* Leaves out the dimensions along which no operand varies, and broadcasts the result instead. */
static ir_value *compute_before_broadcast(simplifier *pass, const ir_node *node) {
    enum { MOST_OPERANDS = 3 };
    expansion parts[MOST_OPERANDS];
    unsigned varying = 0;
    EACH (i, node->operands) {
        if (!as_expansion(pass, node->operands.at[i], &parts[i])) return NULL;
        EACH (k, parts[i].dimensions) varying |= 1u << parts[i].dimensions.at[k];
    }
    ir_type type = node->results.at[0]->type;
    ir_dims kept = {0}, shape = {0};
    for (int d = 0; d < type.rank; d++) {
        if (!(varying >> d & 1)) continue;
        ir_dims_push(&kept, d);
        ir_dims_push(&shape, type.dims[d]);
    }
    if (kept.count == type.rank) return NULL;

    ir_value *operands[MOST_OPERANDS];
    EACH (i, node->operands) {
        ir_dims *dimensions = &parts[i].dimensions;
        EACH (k, *dimensions)
            dimensions->at[k] = ir_ints_find(ir_dims_view(&kept), dimensions->at[k]);
        operands[i] = settle(pass, ir_broadcast(pass->builder, parts[i].source,
                                                ir_dims_view(&shape), ir_dims_view(dimensions)));
    }
    ir_request request = ir_request_like(pass->scratch, node);
    request.operands.at = operands;
    ir_value *small = settle_request(pass, &request).at[0];
    return settle(pass, ir_broadcast(pass->builder, small, ir_shape(type), ir_dims_view(&kept)));
}

ir_value *simplify_elementwise(simplifier *pass, const ir_node *node) {
    ir_value *better = identity(pass, node);
    return better ? better : compute_before_broadcast(pass, node);
}
