/* Arrays of f32 that hold only 16-bit floats. */
#include "codegen/lower/widening.h"

enum { MOST_REARRANGEMENTS = 12 }; /* that are looked through */

static bool rearranges(const ir_value *x) {
    return ir_is(x, IR_RESHAPE) || ir_is(x, IR_TRANSPOSE) || ir_is(x, IR_BROADCAST) ||
           ir_is(x, IR_SLICE);
}

static ir_value *unwidened_within(ir_builder *b, ir_value *x, int steps_left) {
    if (!ir_is(x, IR_CONVERT) && !(rearranges(x) && steps_left)) return x;
    ir_value *operand = x->node->operands.at[0];
    if (ir_is(x, IR_CONVERT)) return is_half(operand->type.dtype) ? operand : x;
    ir_value *narrow = unwidened_within(b, operand, steps_left - 1);
    if (narrow == operand) return x;
    ir_type type = ir_tensor(narrow->type.dtype, ir_shape(x->type));
    ir_request request = ir_request_like(b->module->memory, x->node);
    request.operands = (ir_values){1, &narrow};
    request.types = &type;
    return ir_build(b, &request)->results.at[0];
}

ir_value *unwidened(ir_builder *b, ir_value *x) {
    return x->type.dtype == WF_F32 ? unwidened_within(b, x, MOST_REARRANGEMENTS) : x;
}

bool lower_round_trip(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                      ir_value **results) {
    wf_dtype wanted = node->results.at[0]->type.dtype;
    if (!is_half(wanted)) return false;
    results[0] = unwidened(rewriter->builder, operands.at[0]);
    return results[0]->type.dtype == wanted;
}
