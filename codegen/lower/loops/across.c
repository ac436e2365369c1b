/* Each op with a last dimension added. */
#include "codegen/lower/loops/across.h"

#include "ir/query.h"

bool can_vary_across_trips(const ir_node *node, int position) {
    switch (node->op) {
    case IR_BROADCAST:
    case IR_RESHAPE:
    case IR_TRANSPOSE:
    case IR_SLICE:
    case IR_REVERSE:
    case IR_CONCATENATE: return true;
    case IR_PAD: return position == 0;
    case IR_DYNAMIC_SLICE: return position > 0;
    default: return ir_class_of(node) == CLASS_ELEMENTWISE;
    }
}

static ir_ints extended(ir_builder *b, ir_ints list, int64_t last) {
    int64_t *items = NEW_ARRAY(b->module->memory, int64_t, list.count + 1);
    EACH (i, list) items[i] = list.at[i];
    items[list.count] = last;
    return (ir_ints){list.count + 1, items};
}

ir_type type_across_trips(ir_builder *b, ir_type type, int64_t trips) {
    return ir_tensor(type.dtype, extended(b, ir_shape(type), trips));
}

ir_value *spread_across_trips(ir_builder *b, ir_value *x, int64_t trips) {
    ir_dims own = ir_dims_range(0, x->type.rank);
    return ir_broadcast(b, x, extended(b, ir_shape(x->type), trips), ir_dims_view(&own));
}

static ir_values starts_of_trip(ir_builder *b, int rank, ir_value *trip) {
    ir_value **starts = NEW_ARRAY(b->module->memory, ir_value *, rank);
    for (int d = 0; d < rank; d++) starts[d] = d < rank - 1 ? ir_fill_int(b, trip->type, 0) : trip;
    return (ir_values){rank, starts};
}

ir_value *read_trip(ir_builder *b, ir_value *all, ir_value *trip) {
    ir_ints shape = {all->type.rank - 1, all->type.dims};
    ir_values starts = starts_of_trip(b, all->type.rank, trip);
    return ir_reshape(b, ir_dynamic_slice(b, all, starts, extended(b, shape, 1)), shape);
}

ir_value *write_trip(ir_builder *b, ir_value *all, ir_value *trip, ir_value *x) {
    ir_value *window = ir_reshape(b, x, extended(b, ir_shape(x->type), 1));
    return ir_dynamic_update_slice(b, all, window, starts_of_trip(b, all->type.rank, trip));
}

/* A gather clamps its starts as a dynamic slice does, and takes those that it is not given as 0. */
static ir_value *gather_slices(ir_builder *b, const ir_node *node, ir_values operands,
                               int64_t trips) {
    ir_ints sizes = node->attrs[DYNAMIC_SLICE_SIZES];
    ir_value *starts[WF_MAX_RANK];
    ir_dims given = {0}, window = ir_dims_range(0, sizes.count);
    EACH (d, sizes) {
        ir_value *start = operands.at[1 + d];
        int64_t number;
        if (!start->type.rank && ir_splat_int(start, &number) && !number) continue;
        if (!start->type.rank) start = spread_across_trips(b, start, trips);
        starts[given.count] = ir_reshape(b, start, IR_INTS(1, trips));
        ir_dims_push(&given, d);
    }
    ir_value *indices = ir_concatenate(b, (ir_values){given.count, starts}, 0);
    ir_ints attrs[GATHER_ATTRS] = {[INDEXING_WINDOW_DIMS] = ir_dims_view(&window),
                                   [INDEXING_INDEX_MAP] = ir_dims_view(&given),
                                   [INDEXING_VECTOR_DIM] = IR_INTS(0),
                                   [GATHER_SLICE_SIZES] = sizes};
    ir_request request = {IR_GATHER, IR_VALUES(operands.at[0], indices), attrs};
    return ir_build(b, &request)->results.at[0];
}

ir_value *build_across_trips(ir_builder *b, const ir_node *node, ir_values operands,
                             int64_t trips) {
    if (node->op == IR_DYNAMIC_SLICE) return gather_slices(b, node, operands, trips);
    ir_value **all = COPY_ARRAY(b->module->memory, ir_value *, operands.at, operands.count);
    EACH (i, operands)
        if (can_vary_across_trips(node, i) && all[i]->type.rank == node->operands.at[i]->type.rank)
            all[i] = spread_across_trips(b, all[i], trips);
    const ir_ints *attrs = node->attrs;
    ir_type type = type_across_trips(b, node->results.at[0]->type, trips);
    int last = type.rank - 1;
    switch (node->op) {
    case IR_BROADCAST:
        return ir_broadcast(b, all[0], ir_shape(type),
                            extended(b, attrs[BROADCAST_DIMENSIONS], last));
    case IR_TRANSPOSE:
        return ir_transpose(b, all[0], extended(b, attrs[TRANSPOSE_PERMUTATION], last));
    case IR_SLICE:
        return ir_slice(b, all[0], extended(b, attrs[SLICE_STARTS], 0),
                        extended(b, attrs[SLICE_LIMITS], trips),
                        extended(b, attrs[SLICE_STRIDES], 1));
    case IR_PAD:
        return ir_pad(b, all[0], all[1], extended(b, attrs[PAD_LOW], 0),
                      extended(b, attrs[PAD_HIGH], 0), extended(b, attrs[PAD_INTERIOR], 0));
    default: {
        ir_request request = {
            node->op, {operands.count, all}, attrs, .type_count = 1, .types = &type};
        return ir_build(b, &request)->results.at[0];
    }
    }
}
