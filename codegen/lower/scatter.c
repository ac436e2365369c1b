/* A scatter with one index is an update of one window, which threads can share and loops can keep
 * in registers. JAX writes x.at[i].set(v) and x.at[1:-1].add(v) so. */
#include "codegen/lower/lower.h"

#include "ir/query.h"

bool overwrites(const ir_region *region) {
    return region->results.at[0] == region->parameters.at[1];
}

uint32_t colliding_dimensions(const ir_node *scatter) {
    const ir_ints *attrs = scatter->attrs;
    uint32_t colliding = 0;
    int operand = 0;
    int indices = 0;
    for (int d = 0; d < scatter->operands.at[scatter->operands.count - 1]->type.rank; d++) {
        bool collides;
        if (ir_ints_find(attrs[INDEXING_WINDOW_DIMS], d) >= 0) {
            while (!is_in_scatter_window(scatter, operand)) operand++;
            collides = ir_ints_find(attrs[INDEXING_INDEX_MAP], operand++) >= 0;
        } else {
            indices += indices == ir_attr(scatter, INDEXING_VECTOR_DIM);
            collides = ir_ints_find(attrs[INDEXING_INDICES_BATCH], indices++) < 0;
        }
        colliding |= (uint32_t)collides << d;
    }
    return colliding;
}

bool is_in_scatter_window(const ir_node *scatter, int dimension) {
    return ir_ints_find(scatter->attrs[INDEXING_COLLAPSED_DIMS], dimension) < 0 &&
           ir_ints_find(scatter->attrs[INDEXING_OPERAND_BATCH], dimension) < 0;
}

ir_dims scatter_window_shape(const ir_node *scatter) {
    ir_type updates = scatter->operands.at[scatter->operands.count - 1]->type;
    ir_dims shape = ir_dims_filled(scatter->operands.at[0]->type.rank, 1);
    int window = 0;
    EACH (d, shape)
        if (is_in_scatter_window(scatter, d))
            shape.at[d] = updates.dims[scatter->attrs[INDEXING_WINDOW_DIMS].at[window++]];
    return shape;
}

bool lower_scatter(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                   ir_value **results) {
    ir_builder *b = rewriter->builder;
    ir_ints map = node->attrs[INDEXING_INDEX_MAP];
    if (node->results.count != 1 || node->attrs[INDEXING_OPERAND_BATCH].count || !map.count ||
        ir_elements(operands.at[1]->type) != map.count)
        return false;
    ir_op op = ir_combiner_op(node->regions[0]);
    if (op == IR_OP_COUNT && !overwrites(node->regions[0])) return false;

    ir_value *x = operands.at[0];
    ir_dims shape = scatter_window_shape(node);
    ir_value *indices = ir_reshape(b, ir_convert(b, operands.at[1], WF_I64), IR_INTS(map.count));
    ir_value *zero = ir_fill_int(b, (ir_type){.dtype = WF_I64}, 0);
    ir_value *fits = ir_fill_int(b, (ir_type){.dtype = WF_BOOL}, 1);
    ir_value *starts[WF_MAX_RANK];
    EACH (d, shape) starts[d] = zero;
    EACH (i, map) {
        int64_t d = map.at[i];
        starts[d] = ir_reshape(b, ir_slice_along(b, indices, 0, i, i + 1), IR_NO_INTS);
        ir_value *last = ir_fill_int(b, zero->type, x->type.dims[d] - shape.at[d]);
        fits = ir_binary(b, IR_AND, fits,
                         ir_binary(b, IR_AND, ir_compare(b, IR_GE, starts[d], zero),
                                   ir_compare(b, IR_LE, starts[d], last)));
    }
    ir_value *old = ir_dynamic_slice(b, x, (ir_values){shape.count, starts}, ir_dims_view(&shape));
    ir_value *update = ir_reshape(b, operands.at[2], ir_dims_view(&shape));
    if (op != IR_OP_COUNT) update = ir_binary(b, op, old, update);
    update = ir_select(b, ir_broadcast(b, fits, ir_dims_view(&shape), IR_NO_INTS), update, old);
    results[0] = ir_dynamic_update_slice(b, x, update, (ir_values){shape.count, starts});
    return true;
}
