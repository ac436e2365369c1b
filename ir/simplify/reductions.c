/* PyTorch's softmax asks whether a row has anything but -inf. That is asked of the row's maximum
 * instead, which the softmax takes anyway, so the scores are passed over once less. */
#include "ir/scalar.h"
#include "ir/simplify/simplifier.h"

#include <math.h>

enum { MOST_STEPS = 8 }; /* from the reduction to the comparison */

static bool is_minus_infinity(const ir_value *x) {
    const void *element = dtype_is(x->type.dtype, KIND_FLOAT) ? ir_splat_element(x) : NULL;
    return element && scalar_to_double(x->type.dtype, element) == -(double)INFINITY;
}

static bool is_truth(const ir_value *x, bool truth) {
    int64_t number;
    return ir_splat_int(x, &number) && (number != 0) == truth;
}

static ir_value *minus_infinity(simplifier *pass, ir_type type) {
    scalar_bytes element;
    scalar_from_double(type.dtype, &element, -(double)INFINITY);
    return settled_fill(pass, type, &element);
}

/* Numbers that are -inf just where the flags equal `when_hidden`; or NULL. */
static ir_value *numbers_behind(simplifier *pass, const ir_value *flags, bool when_hidden,
                                int steps_left) {
    const ir_node *node = flags->node;
    if (!node || is_pinned(pass, flags) || !steps_left--) return NULL;
    ir_value *const *operands = node->operands.at;
    if (node->op == IR_NOT) return numbers_behind(pass, operands[0], !when_hidden, steps_left);
    if (node->op == IR_COMPARE) {
        bool is_test = ir_attr(node, COMPARE_DIRECTION) == (when_hidden ? IR_EQ : IR_NE) &&
                       !ir_attr(node, COMPARE_TOTAL_ORDER) && is_minus_infinity(operands[1]);
        return is_test ? operands[0] : NULL;
    }
    if (node->op == IR_RESHAPE) {
        ir_value *x = numbers_behind(pass, operands[0], when_hidden, steps_left);
        return x ? settled_reshape(pass, x, ir_shape(flags->type)) : NULL;
    }
    if (node->op != IR_SELECT || !is_truth(operands[2], when_hidden)) return NULL;
    ir_value *x = numbers_behind(pass, operands[1], when_hidden, steps_left);
    if (!x) return NULL;
    ir_value *hidden = minus_infinity(pass, x->type);
    return settle(pass, ir_select(pass->builder, operands[0], x, hidden));
}

ir_value *simplify_reduction(simplifier *pass, const ir_node *node) {
    if (node->op != IR_REDUCE || node->results.at[0]->type.dtype != WF_BOOL) return NULL;
    ir_op op = ir_combiner_op(node->regions[0]);
    bool is_all = op == IR_AND;
    if ((!is_all && op != IR_OR) || !is_truth(node->operands.at[1], is_all)) return NULL;
    ir_value *x = numbers_behind(pass, node->operands.at[0], is_all, MOST_STEPS);
    if (!x) return NULL;
    ir_value *start = minus_infinity(pass, ir_tensor(x->type.dtype, IR_NO_INTS));
    ir_region *combiner = ir_combiner(pass->builder, IR_MAXIMUM, x->type.dtype);
    ir_request request = {IR_REDUCE, IR_VALUES(x, start), node->attrs, .region_count = 1,
                          .regions = &combiner};
    ir_value *most = settle_request(pass, &request).at[0];
    ir_value *hidden = minus_infinity(pass, most->type);
    return settle(pass, ir_compare(pass->builder, is_all ? IR_EQ : IR_NE, most, hidden));
}
