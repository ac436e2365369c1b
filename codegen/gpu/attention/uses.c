/* What the program does next with a result of attention, which its kernel can do as it stores. */
#include "codegen/gpu/attention/sweep.h"

#include "codegen/lower/lower.h"
#include "codegen/lower/widening.h"

enum { FURTHEST_ROUNDING = 8 }; /* ops after a result */

/* The 16-bit type to which all uses of the value lead; or else f32. They come after `position` in
 * its region. */
static wf_dtype rounding_after(const ir_value *value, int position, const int *uses,
                               bool passes_arithmetic, int steps_left) {
    const ir_region *region = value->region;
    wf_dtype found = WF_F32;
    int uses_left = uses[value->id];
    while (uses_left && steps_left && ++position < region->nodes.count) {
        const ir_node *node = region->nodes.at[position];
        int own_uses = 0;
        EACH (i, node->operands) own_uses += node->operands.at[i] == value;
        if (!own_uses) continue;
        uses_left -= own_uses;
        bool computes = ir_class_of(node) == CLASS_ELEMENTWISE || node->op == IR_REDUCE ||
                        ir_class_of(node) == CLASS_LAYOUT;
        bool passes =
            node->op == IR_RESHAPE || node->op == IR_TRANSPOSE || (passes_arithmetic && computes);
        if (!passes && node->op != IR_CONVERT) return WF_F32;
        const ir_value *next = node->results.at[0];
        wf_dtype dtype = next->type.dtype;
        if (dtype == WF_F32)
            dtype = rounding_after(next, position, uses, passes_arithmetic, steps_left - 1);
        if (!is_half(dtype) || (found != WF_F32 && found != dtype)) return WF_F32;
        found = dtype;
    }
    return uses_left ? WF_F32 : found;
}

static int position_of(const ir_value *result) {
    int position = 0;
    while (result->region->nodes.at[position] != result->node) position++;
    return position;
}

static wf_dtype rounding_of(const ir_rewriter *rewriter, const ir_value *result,
                            bool passes_arithmetic) {
    if (result->type.dtype != WF_F32) return result->type.dtype;
    const lowering *state = rewriter->user;
    return rounding_after(result, position_of(result), state->uses, passes_arithmetic,
                          FURTHEST_ROUNDING);
}

wf_dtype stored_dtype(const ir_rewriter *rewriter, const ir_value *result) {
    return rounding_of(rewriter, result, false);
}

wf_dtype final_dtype(const ir_rewriter *rewriter, const ir_value *result) {
    return rounding_of(rewriter, result, true);
}

/* The transpose that is the result's only use, but for conversions and reshapes; or NULL. */
static const ir_node *transpose_after(const ir_value *result, const int *uses) {
    const ir_region *region = result->region;
    const ir_value *value = result;
    for (int i = position_of(result) + 1; i < region->nodes.count && uses[value->id] == 1; i++) {
        const ir_node *node = region->nodes.at[i];
        bool is_user = false;
        EACH (j, node->operands) is_user |= node->operands.at[j] == value;
        if (!is_user) continue;
        if (node->op != IR_CONVERT && node->op != IR_RESHAPE)
            return node->op == IR_TRANSPOSE ? node : NULL;
        value = node->results.at[0];
    }
    return NULL;
}

/* Passes the transpose's next dimensions while they go on a run of the operand's elements, which
 * has come to `size` of them and ends at `end`. Returns how much the run grew. */
static int64_t pass_run(const ir_node *transpose, int *position, int64_t size, int64_t end) {
    ir_type from = transpose->operands.at[0]->type;
    ir_ints order = transpose->attrs[TRANSPOSE_PERMUTATION];
    int64_t grown = 1;
    for (; *position < order.count; ++*position) {
        int dimension = (int)order.at[*position];
        int64_t own = from.dims[dimension];
        int64_t before = ir_elements(ir_tensor(WF_U8, (ir_ints){dimension, from.dims}));
        if (own > 1 && (before != size * grown || end % (before * own))) break;
        grown *= own;
    }
    return grown;
}

result_order stored_order(const ir_rewriter *rewriter, const ir_value *result) {
    const result_order plain = {1, 1, NULL};
    const lowering *state = rewriter->user;
    const ir_node *transpose = transpose_after(result, state->uses);
    if (!transpose) return plain;
    int64_t batch = result->type.dims[0], lines = batch * result->type.dims[1];
    int position = 0;
    int64_t outer_batch = pass_run(transpose, &position, 1, batch);
    int64_t outer_lines = batch * pass_run(transpose, &position, batch, lines);
    int64_t heads = pass_run(transpose, &position, outer_batch, batch);
    int64_t group = pass_run(transpose, &position, outer_lines, lines);
    int64_t width = pass_run(transpose, &position, lines, ir_elements(result->type));
    bool has_all = outer_batch * heads == batch && outer_lines * group == lines &&
                   width == result->type.dims[2];
    return has_all ? (result_order){heads, group, transpose} : plain;
}

ir_value *in_plain_order(ir_builder *b, ir_value *x, result_order order, ir_type type) {
    if (order.transpose) {
        ir_ints forwards = order.transpose->attrs[TRANSPOSE_PERMUTATION];
        ir_dims back = {0};
        EACH (d, forwards) ir_dims_push(&back, ir_ints_find(forwards, d));
        x = ir_reshape(b, x, ir_shape(order.transpose->results.at[0]->type));
        x = ir_transpose(b, x, ir_dims_view(&back));
    }
    return ir_reshape(b, x, ir_shape(type));
}
