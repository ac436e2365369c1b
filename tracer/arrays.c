/* Building blocks that ops and transformation rules share. */
#include "tracer/arrays.h"

int64_t least_of(wf_dtype dtype) {
    return dtype_is(dtype, KIND_SIGNED) ? -greatest_of(dtype) - 1 : 0;
}

int64_t greatest_of(wf_dtype dtype) {
    int bits = dtype_bits(dtype) - dtype_is(dtype, KIND_SIGNED);
    return bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
}

ir_value *number_like(const ir_value *like, double number) {
    return ir_fill_float(builder(), like->type, number);
}

ir_value *zeros(ir_type type) {
    return ir_fill_int(builder(), type, 0);
}

ir_value *scalar_int(wf_dtype dtype, int64_t number) {
    return ir_fill_int(builder(), (ir_type){dtype, 0, NULL}, number);
}

ir_value *converted(ir_value *x, wf_dtype dtype) {
    if (dtype_is(x->type.dtype, KIND_COMPLEX) && dtype == WF_BOOL)
        return ir_compare(builder(), IR_NE, x, zeros(x->type));
    if (dtype_is(x->type.dtype, KIND_COMPLEX) && !dtype_is(dtype, KIND_COMPLEX))
        x = ir_unary(builder(), IR_REAL, x);
    return ir_convert(builder(), x, dtype);
}

ir_value *sum_of(ir_value *x, ir_value *y) {
    if (!x || !y) return x ? x : y;
    return ir_binary(builder(), IR_ADD, x, y);
}

ir_value *build_value(ir_op op, ir_values operands, const ir_ints *attrs) {
    ir_request request = {.op = op, .operands = operands, .attrs = attrs};
    return ir_build(builder(), &request)->results.at[0];
}

ir_values new_parameters(int count, const ir_type *types) {
    value_list list = {0};
    for (int i = 0; i < count; i++) values_push(&list, ir_parameter(builder(), types[i]));
    return VALUES_OF(list);
}

ir_value *move_axis(ir_value *x, int from, int to) {
    ir_ints others = ints_remove(ints_range(0, x->type.rank), from);
    return ir_transpose(builder(), x, ints_insert(others, to, from));
}

ir_value *insert_axis(ir_value *x, int axis, int64_t size) {
    return spread_back(x, ints_insert(shape_of(x), axis, size), IR_INTS(axis));
}

ir_value *fold_axis(ir_value *x, int from, int into) {
    x = move_axis(x, from, into);
    int64_t size = x->type.dims[into] * x->type.dims[into + 1];
    return ir_reshape(builder(), x, ints_replace(ints_remove(shape_of(x), into), into, size));
}

ir_value *unfold_axis(ir_value *x, int axis, int64_t count, int to) {
    ir_ints shape = ints_replace(shape_of(x), axis, x->type.dims[axis] / count);
    return move_axis(ir_reshape(builder(), x, ints_insert(shape, axis, count)), axis, to);
}

ir_value *spread_back(ir_value *reduced, ir_ints shape, ir_ints axes) {
    return ir_broadcast(builder(), reduced, shape, ints_others(shape.count, axes));
}

static ir_values row_starts(const ir_value *x, ir_value *index) {
    value_list starts = {0};
    values_push(&starts, index);
    ir_value *zero = zeros(index->type);
    while (starts.count < x->type.rank) values_push(&starts, zero);
    return VALUES_OF(starts);
}

ir_value *row_at(ir_value *x, ir_value *index) {
    ir_ints sizes = ints_replace(shape_of(x), 0, 1);
    ir_value *block = ir_dynamic_slice(builder(), x, row_starts(x, index), sizes);
    return ir_reshape(builder(), block, ints_remove(sizes, 0));
}

ir_value *with_row_at(ir_value *x, ir_value *index, ir_value *row) {
    return ir_dynamic_update_slice(builder(), x, insert_axis(row, 0, 1), row_starts(x, index));
}

ir_value *build_scatter(ir_op combiner, ir_value *x, ir_value *indices, ir_value *updates,
                        const ir_ints *attrs) {
    ir_region *region;
    if (combiner == SCATTER_REPLACES) {
        ir_type element = {x->type.dtype, 0, NULL};
        ir_begin_region(builder());
        ir_values pair = new_parameters(2, (ir_type[]){element, element});
        region = ir_end_region(builder(), values_from(pair, 1));
    } else {
        region = ir_combiner(builder(), combiner, x->type.dtype);
    }
    ir_ints indexing[SCATTER_ATTRS] = {0};
    for (int i = 0; i < INDEXING_ATTRS; i++) indexing[i] = attrs[i];
    ir_request request = {.op = IR_SCATTER,
                          .operands = IR_VALUES(x, indices, updates),
                          .attrs = indexing,
                          .region_count = 1,
                          .regions = &region};
    return ir_build(builder(), &request)->results.at[0];
}

ir_value *take_along(ir_value *x, ir_value *positions, int axis) {
    int rank = x->type.rank;
    if (!ir_elements(positions->type)) return zeros(ir_tensor(x->type.dtype, shape_of(positions)));
    ir_ints batch = ints_others(rank, IR_INTS(axis));
    ir_ints attrs[GATHER_ATTRS] = {
        [INDEXING_COLLAPSED_DIMS] = IR_INTS(axis), [INDEXING_OPERAND_BATCH] = batch,
        [INDEXING_INDICES_BATCH] = batch,          [INDEXING_INDEX_MAP] = IR_INTS(axis),
        [INDEXING_VECTOR_DIM] = IR_INTS(rank),     [GATHER_SLICE_SIZES] = ints_fill(rank, 1)};
    return build_value(IR_GATHER, IR_VALUES(x, insert_axis(positions, rank, 1)), attrs);
}

ir_value *stack_last(ir_values parts) {
    int rank = parts.at[0]->type.rank;
    value_list columns = {0};
    EACH (i, parts) values_push(&columns, insert_axis(parts.at[i], rank, 1));
    return ir_concatenate(builder(), VALUES_OF(columns), rank);
}

int64_t dilated(int64_t size, int64_t dilation) {
    return size ? ints_product(IR_INTS(size - 1, dilation)) + 1 : 0;
}

ir_value *reduce_window(ir_op op, ir_value *x, const ir_ints *attrs) {
    ir_value *identity = ir_identity(builder(), op, x->type.dtype);
    ir_region *region = ir_combiner(builder(), op, x->type.dtype);
    ir_request request = {.op = IR_REDUCE_WINDOW,
                          .operands = IR_VALUES(x, identity),
                          .attrs = attrs,
                          .region_count = 1,
                          .regions = &region};
    return ir_build(builder(), &request)->results.at[0];
}

ir_value *cumulative(ir_op op, ir_value *x, int axis, bool reverse) {
    int64_t size = x->type.dims[axis];
    if (size < 2) return x;
    ir_ints ones = ints_fill(x->type.rank, 1), none = ints_fill(x->type.rank, 0);
    ir_ints padding = ints_replace(none, axis, size - 1);
    ir_ints attrs[WINDOW_ATTRS] = {[WINDOW_SIZES] = ints_replace(ones, axis, size),
                                   [WINDOW_STRIDES] = ones,
                                   [WINDOW_PAD_LOW] = reverse ? none : padding,
                                   [WINDOW_PAD_HIGH] = reverse ? padding : none,
                                   [WINDOW_BASE_DILATIONS] = ones,
                                   [WINDOW_DILATIONS] = ones};
    return reduce_window(op, x, attrs);
}
