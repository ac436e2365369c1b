/* On a GPU, updates that may collide are applied one at a time, unless an atomic instruction does
 * them. Where that would take longer than a pass over the operand, a scatter that has no such
 * instruction is rewritten as one that has. */
#include "codegen/gpu/gpu.h"

#include "codegen/lower/lower.h"
#include "ir/query.h"

static ir_value *scatter_like(ir_builder *b, const ir_node *node, ir_op op, ir_values operands) {
    ir_region *region = ir_combiner(b, op, operands.at[0]->type.dtype);
    return ir_build(b, &(ir_request){IR_SCATTER, operands, node->attrs, .region_count = 1,
                                     .regions = &region})
        ->results.at[0];
}

/* The last update to land on an element wins, and that is the one with the greatest position. */
static ir_value *overwrite(ir_builder *b, const ir_node *node, ir_values operands) {
    ir_value *x = operands.at[0];
    ir_value *updates = ir_reshape(b, operands.at[2], IR_INTS(ir_elements(operands.at[2]->type)));
    wf_dtype counter = ir_elements(updates->type) > INT32_MAX ? WF_I64 : WF_I32;
    ir_value *positions = ir_reshape(b, ir_iota(b, ir_tensor(counter, ir_shape(updates->type)), 0),
                                     ir_shape(operands.at[2]->type));
    ir_value *none = ir_fill_int(b, ir_tensor(counter, ir_shape(x->type)), -1);
    ir_value *winners =
        scatter_like(b, node, IR_MAXIMUM, IR_VALUES(none, operands.at[1], positions));
    ir_ints attrs[GATHER_ATTRS] = {
        [INDEXING_COLLAPSED_DIMS] = IR_INTS(0),
        [INDEXING_INDEX_MAP] = IR_INTS(0),
        [INDEXING_VECTOR_DIM] = IR_INTS(x->type.rank),
        [GATHER_SLICE_SIZES] = IR_INTS(1),
    };
    ir_node *won = ir_build(b, &(ir_request){IR_GATHER, IR_VALUES(updates, winners), attrs});
    return ir_select(b, ir_compare(b, IR_EQ, winners, none), x, won->results.at[0]);
}

static ir_value *combine_widened(ir_builder *b, const ir_node *node, ir_op op, ir_values operands) {
    wf_dtype narrow = operands.at[0]->type.dtype;
    wf_dtype wide = dtype_is(narrow, KIND_FLOAT) ? WF_F32 : WF_I32;
    ir_value *x = ir_convert(b, operands.at[0], wide);
    x = scatter_like(b, node, op,
                     IR_VALUES(x, operands.at[1], ir_convert(b, operands.at[2], wide)));
    return ir_convert(b, x, narrow);
}

bool gpu_prepare_scatter(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    const grid_costs *costs = &target_of(rewriter)->costs.grid;
    if (node->results.count > 1) return false;
    ir_type type = operands.at[0]->type;
    ir_type updates = operands.at[2]->type;
    int64_t steps = 1;
    for (int d = 0; d < updates.rank; d++)
        if (colliding_dimensions(node) >> d & 1) steps *= updates.dims[d];
    if (steps <= costs->ordered_updates || ir_elements(type) / costs->update_elements > steps)
        return false;

    const ir_region *region = node->regions[0];
    ir_op op = ir_combiner_op(region);
    bool has_atomic = op == IR_ADD ||
                      (op != IR_MULTIPLY && op != IR_OP_COUNT && !dtype_is(type.dtype, KIND_FLOAT));
    if (overwrites(region))
        results[0] = overwrite(rewriter->builder, node, operands);
    else if (has_atomic && dtype_size(type.dtype) < 4)
        results[0] = combine_widened(rewriter->builder, node, op, operands);
    else
        return false;
    return true;
}
