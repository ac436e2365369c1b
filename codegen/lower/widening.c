/* Arrays of f32 that hold only 16-bit floats. */
#include "codegen/lower/widening.h"

enum { MOST_REARRANGEMENTS = 12 }; /* that are looked through */

static bool rearranges(const ir_value *x) {
    return ir_is(x, IR_RESHAPE) || ir_is(x, IR_TRANSPOSE) || ir_is(x, IR_BROADCAST) ||
           ir_is(x, IR_SLICE);
}

ir_value *before_rearranging(ir_value *x) {
    for (int i = 0; i < MOST_REARRANGEMENTS && rearranges(x); i++) x = x->node->operands.at[0];
    return x;
}

ir_value *rearranged_like(ir_builder *b, const ir_value *x, const ir_value *origin,
                          ir_value *other) {
    if (x == origin) return other;
    other = rearranged_like(b, x->node->operands.at[0], origin, other);
    ir_type type = ir_tensor(other->type.dtype, ir_shape(x->type));
    ir_request request = ir_request_like(b->module->memory, x->node);
    request.operands = (ir_values){1, &other};
    request.types = &type;
    return ir_build(b, &request)->results.at[0];
}

ir_value *unwidened(ir_builder *b, ir_value *x) {
    const ir_value *origin = before_rearranging(x);
    if (x->type.dtype != WF_F32 || !ir_is(origin, IR_CONVERT)) return x;
    ir_value *narrow = origin->node->operands.at[0];
    return is_half(narrow->type.dtype) ? rearranged_like(b, x, origin, narrow) : x;
}

bool lower_round_trip(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                      ir_value **results) {
    wf_dtype wanted = node->results.at[0]->type.dtype;
    if (!is_half(wanted)) return false;
    results[0] = unwidened(rewriter->builder, operands.at[0]);
    return results[0]->type.dtype == wanted;
}
