/* Small builders for batches of matrices. */
#include "ir/expand/linalg/matrices.h"

#include "support/integer.h"

static ir_value *with_one_batch(ir_builder *b, ir_value *x, int own_rank) {
    ir_type type = x->type;
    int batch_rank = type.rank - own_rank;
    int64_t batch = ir_elements((ir_type){type.dtype, batch_rank, type.dims});
    int64_t columns = own_rank == 2 ? type.dims[type.rank - 1] : 1;
    x = ir_reshape(b, x, IR_INTS(batch, type.dims[batch_rank], columns));
    return dtype_size(type.dtype) < 4 ? ir_convert(b, x, WF_F32) : x;
}

ir_value *as_matrices(ir_builder *b, ir_value *x) {
    return with_one_batch(b, x, 2);
}

ir_value *as_columns(ir_builder *b, ir_value *x) {
    return with_one_batch(b, x, 1);
}

ir_value *as_result(ir_builder *b, ir_value *x, const ir_node *node, int position) {
    ir_type type = node->results.at[position]->type;
    return ir_reshape(b, ir_convert(b, x, type.dtype), ir_shape(type));
}

static void open_region(ir_builder *b, counted_loop *loop) {
    ir_begin_region(b);
    EACH (i, loop->initial) ir_parameter(b, loop->initial.at[i]->type);
    loop->index = b->region->parameters.at[0];
    loop->state = b->region->parameters.at + 1;
}

counted_loop begin_counting(ir_builder *b, int64_t trips, ir_values initial) {
    counted_loop loop = {
        .initial = ir_join_values(b->module->memory, IR_VALUES(index_constant(b, 0)), initial)};
    open_region(b, &loop);
    ir_value *more = ir_compare(b, IR_LT, loop.index, index_constant(b, trips));
    loop.condition = ir_end_region(b, IR_VALUES(more));
    open_region(b, &loop);
    return loop;
}

ir_values end_counting(ir_builder *b, const counted_loop *loop, ir_values next) {
    ir_value *index = ir_binary(b, IR_ADD, loop->index, index_constant(b, 1));
    next = ir_join_values(b->module->memory, IR_VALUES(index), next);
    ir_region *regions[2] = {loop->condition, ir_end_region(b, next)};
    ir_request request = {IR_WHILE, loop->initial, .region_count = 2, .regions = regions};
    ir_values last = ir_build(b, &request)->results;
    return (ir_values){last.count - 1, last.at + 1};
}

ir_value *index_constant(ir_builder *b, int64_t number) {
    return ir_fill_int(b, ir_tensor(WF_I32, IR_NO_INTS), number);
}

ir_value *index_along(ir_builder *b, const ir_value *like, int dimension) {
    return ir_iota(b, ir_tensor(WF_I32, ir_shape(like->type)), dimension);
}

ir_value *filled_like(ir_builder *b, const ir_value *like, double number) {
    return ir_fill_float(b, like->type, number);
}

static ir_value *spread_to(ir_builder *b, ir_value *x, ir_ints shape) {
    ir_dims dimensions = ir_dims_range(0, x->type.rank);
    return ir_broadcast(b, x, shape, ir_dims_view(&dimensions));
}

ir_value *spread_like(ir_builder *b, ir_value *x, const ir_value *like) {
    return spread_to(b, x, ir_shape(like->type));
}

static void spread_together(ir_builder *b, ir_value **values, int count) {
    int64_t sizes[3] = {1, 1, 1};
    for (int i = 0; i < count; i++)
        for (int d = 0; d < values[i]->type.rank; d++)
            if (values[i]->type.dims[d] != 1) sizes[d] = values[i]->type.dims[d];
    for (int i = 0; i < count; i++) values[i] = spread_to(b, values[i], (ir_ints){3, sizes});
}

ir_value *spread_binary(ir_builder *b, ir_op op, ir_value *x, ir_value *y) {
    ir_value *operands[] = {x, y};
    spread_together(b, operands, 2);
    return ir_binary(b, op, operands[0], operands[1]);
}

ir_value *spread_select(ir_builder *b, ir_value *condition, ir_value *yes, ir_value *no) {
    ir_value *operands[] = {condition, yes, no};
    spread_together(b, operands, 3);
    return ir_select(b, operands[0], operands[1], operands[2]);
}

ir_value *places(ir_builder *b, const ir_value *like, int dimension, ir_direction direction,
                 ir_value *index) {
    ir_value *place = index_along(b, like, dimension);
    return ir_compare(b, direction, place, spread_like(b, index, like));
}

ir_value *triangle(ir_builder *b, const ir_value *like, ir_direction direction) {
    int rank = like->type.rank;
    return places(b, like, rank - 2, direction, index_along(b, like, rank - 1));
}

ir_value *zero_unless(ir_builder *b, ir_value *condition, ir_value *x) {
    return ir_select(b, condition, x, filled_like(b, x, 0));
}

ir_value *before_at_after(ir_builder *b, int dimension, ir_value *index, ir_value *before,
                          ir_value *at, ir_value *after) {
    ir_value *up_to = spread_select(b, places(b, before, dimension, IR_EQ, index), at, before);
    return spread_select(b, places(b, before, dimension, IR_GT, index), after, up_to);
}

static ir_values line_starts(ir_builder *b, int rank, int dimension, ir_value *index) {
    ir_value *zero = index_constant(b, 0);
    ir_value **starts = NEW_ARRAY(b->module->memory, ir_value *, rank);
    for (int d = 0; d < rank; d++) starts[d] = d == dimension ? index : zero;
    return (ir_values){rank, starts};
}

ir_value *line_at(ir_builder *b, ir_value *x, int dimension, ir_value *index) {
    ir_dims sizes = ir_dims_of(ir_shape(x->type));
    sizes.at[dimension] = 1;
    return ir_dynamic_slice(b, x, line_starts(b, x->type.rank, dimension, index),
                            ir_dims_view(&sizes));
}

ir_value *with_line(ir_builder *b, ir_value *x, int dimension, ir_value *index, ir_value *line) {
    return ir_dynamic_update_slice(b, x, line, line_starts(b, x->type.rank, dimension, index));
}

ir_value *take_rows(ir_builder *b, ir_value *x, ir_value *rows) {
    ir_ints attrs[GATHER_ATTRS] = {[INDEXING_WINDOW_DIMS] = IR_INTS(COLUMNS),
                                   [INDEXING_COLLAPSED_DIMS] = IR_INTS(ROWS),
                                   [INDEXING_OPERAND_BATCH] = IR_INTS(BATCH),
                                   [INDEXING_INDICES_BATCH] = IR_INTS(BATCH),
                                   [INDEXING_INDEX_MAP] = IR_INTS(ROWS),
                                   [INDEXING_VECTOR_DIM] = IR_INTS(COLUMNS),
                                   [GATHER_SLICE_SIZES] = IR_INTS(1, 1, column_count(x))};
    return ir_build(b, &(ir_request){IR_GATHER, IR_VALUES(x, rows), .attrs = attrs})->results.at[0];
}

ir_value *first_lines(ir_builder *b, ir_value *x, int dimension, int64_t count) {
    return ir_slice_along(b, x, dimension, 0, count);
}

ir_value *lines_from(ir_builder *b, ir_value *x, int dimension, int64_t start) {
    return ir_slice_along(b, x, dimension, start, x->type.dims[dimension]);
}

ir_value *joined(ir_builder *b, int dimension, ir_value *first, ir_value *second) {
    return ir_concatenate(b, IR_VALUES(first, second), dimension);
}

ir_value *zero_padded(ir_builder *b, ir_value *x, int dimension, int64_t low, int64_t high) {
    ir_value *zero = ir_fill_int(b, ir_tensor(x->type.dtype, IR_NO_INTS), 0);
    return ir_pad_along(b, x, zero, dimension, low, high);
}

ir_value *reduced_along(ir_builder *b, ir_op op, ir_value *x, int dimension) {
    ir_dims shape = ir_dims_of(ir_shape(x->type));
    shape.at[dimension] = 1;
    return ir_reshape(b, ir_reduce(b, op, x, IR_INTS(dimension)), ir_dims_view(&shape));
}

ir_value *matrix_transpose(ir_builder *b, ir_value *x) {
    int rank = x->type.rank;
    ir_dims order = ir_dims_range(0, rank - 2);
    ir_dims_push(&order, rank - 1);
    ir_dims_push(&order, rank - 2);
    return ir_transpose(b, x, ir_dims_view(&order));
}

ir_value *diagonal_of(ir_builder *b, ir_value *x) {
    int rank = x->type.rank;
    int64_t rows = x->type.dims[rank - 2], columns = x->type.dims[rank - 1];
    int64_t count = min_i64(rows, columns);
    ir_dims flat = ir_dims_of((ir_ints){rank - 2, x->type.dims}), limits = flat;
    ir_dims starts = ir_dims_filled(rank - 1, 0), strides = ir_dims_filled(rank - 2, 1);
    ir_dims_push(&flat, rows * columns);
    ir_dims_push(&limits, count ? (count - 1) * (columns + 1) + 1 : 0);
    ir_dims_push(&strides, columns + 1);
    return ir_slice(b, ir_reshape(b, x, ir_dims_view(&flat)), ir_dims_view(&starts),
                    ir_dims_view(&limits), ir_dims_view(&strides));
}

ir_value *matrix_adjoint(ir_builder *b, ir_value *x) {
    return conjugate_of(b, matrix_transpose(b, x));
}

ir_value *matrix_product(ir_builder *b, ir_value *x, ir_value *y) {
    return ir_dot(b, x, y, IR_INTS(BATCH), IR_INTS(BATCH), IR_INTS(COLUMNS), IR_INTS(ROWS));
}

ir_value *less_outer_product(ir_builder *b, ir_value *x, ir_value *column, ir_value *row) {
    return ir_binary(b, IR_SUBTRACT, x, spread_binary(b, IR_MULTIPLY, column, row));
}

ir_value *conjugate_of(ir_builder *b, ir_value *x) {
    if (!is_complex(x)) return x;
    complex_pair parts = parts_of(b, x);
    parts.imaginary = ir_unary(b, IR_NEGATE, parts.imaginary);
    return join_parts(b, parts);
}

ir_value *real_part_of(ir_builder *b, ir_value *x) {
    return is_complex(x) ? ir_unary(b, IR_REAL, x) : x;
}

ir_value *divided_by_real(ir_builder *b, ir_value *x, ir_value *divisor) {
    if (!is_complex(x)) return spread_binary(b, IR_DIVIDE, x, divisor);
    complex_pair parts = parts_of(b, x);
    parts.real = spread_binary(b, IR_DIVIDE, parts.real, divisor);
    parts.imaginary = spread_binary(b, IR_DIVIDE, parts.imaginary, divisor);
    return join_parts(b, parts);
}

ir_value *pivot_size(ir_builder *b, ir_value *x) {
    ir_value *size = ir_unary(b, IR_ABS, real_part_of(b, x));
    if (!is_complex(x)) return size;
    return ir_binary(b, IR_ADD, size, ir_unary(b, IR_ABS, ir_unary(b, IR_IMAG, x)));
}

int64_t panel_width(int64_t columns) {
    enum { MOST_PANELS = 12, GRANULE = 32 };
    if (columns <= 2 * GRANULE) return columns;
    return round_up(ceil_divide(columns, MOST_PANELS), GRANULE);
}
