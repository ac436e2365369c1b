/* Reading and writing the windows of slices, gathers, updates and scatters. */
#include "codegen/lower/updates/window.h"

bool is_update(const ir_value *value) {
    return ir_is(value, IR_DYNAMIC_UPDATE_SLICE) ||
           (ir_is(value, IR_SCATTER) && value->node->results.count == 1);
}

ir_value *update_elements(const ir_node *update) {
    return update->operands.at[update->op == IR_SCATTER ? 2 : 1];
}

double update_cost(const ir_node *update) {
    return touching_cost((double)ir_elements(update_elements(update)->type));
}

static ir_values operands_from(const ir_node *node, int first) {
    return (ir_values){node->operands.count - first, node->operands.at + first};
}

array_window window_of_update(const ir_node *update) {
    ir_ints shape = ir_shape(update_elements(update)->type);
    if (update->op == IR_SCATTER)
        return (array_window){shape, .indices = update->operands.at[1], .attrs = update->attrs};
    return (array_window){shape, .starts = operands_from(update, 2)};
}

bool is_window_read(const ir_node *node) {
    if (node->op != IR_SLICE) return node->op == IR_DYNAMIC_SLICE || node->op == IR_GATHER;
    EACH (d, node->attrs[SLICE_STRIDES])
        if (node->attrs[SLICE_STRIDES].at[d] != 1) return false;
    return true;
}

/* The shape of one of a window's blocks, in the array's dimensions. */
static ir_dims block_shape(array_window part, int rank) {
    ir_dims shape = ir_dims_filled(rank, 1);
    int next = 0;
    EACH (d, shape) {
        bool is_dropped = ir_ints_find(part.attrs[INDEXING_COLLAPSED_DIMS], d) >= 0 ||
                          ir_ints_find(part.attrs[INDEXING_OPERAND_BATCH], d) >= 0;
        if (!is_dropped) shape.at[d] = part.shape.at[part.attrs[INDEXING_WINDOW_DIMS].at[next++]];
    }
    return shape;
}

/* The indices, each moved so that its block fits in the array. */
static ir_value *clamped_indices(ir_builder *b, array_window part, ir_type array) {
    ir_type type = part.indices->type;
    ir_ints indexed = part.attrs[INDEXING_INDEX_MAP];
    ir_dims block = block_shape(part, array.rank);
    ir_value *lasts[WF_MAX_RANK];
    EACH (i, indexed) {
        int64_t last = array.dims[indexed.at[i]] - block.at[indexed.at[i]];
        lasts[i] =
            ir_fill_float(b, ir_tensor(type.dtype, IR_INTS(1)), (double)last); /* saturates */
    }
    ir_value *last = ir_concatenate(b, (ir_values){indexed.count, lasts}, 0);
    if (indexed.count == 1)
        last = ir_broadcast(b, ir_reshape(b, last, IR_NO_INTS), ir_shape(type), IR_NO_INTS);
    else
        last = ir_broadcast(b, last, ir_shape(type), part.attrs[INDEXING_VECTOR_DIM]);
    ir_value *not_negative = ir_binary(b, IR_MAXIMUM, part.indices, ir_fill_int(b, type, 0));
    return ir_binary(b, IR_MINIMUM, not_negative, last);
}

array_window window_at(ir_builder *b, ir_ints starts, ir_ints shape) {
    ir_value **values = NEW_ARRAY(b->module->memory, ir_value *, starts.count);
    EACH (d, starts) values[d] = ir_fill_int(b, (ir_type){.dtype = WF_I64}, starts.at[d]);
    return (array_window){shape, .starts = {starts.count, values}};
}

array_window window_of_read(ir_builder *b, const ir_node *read) {
    ir_ints shape = ir_shape(read->results.at[0]->type);
    if (read->op == IR_SLICE) return window_at(b, read->attrs[SLICE_STARTS], shape);
    if (read->op == IR_DYNAMIC_SLICE) return (array_window){shape, operands_from(read, 1)};
    array_window part = {shape, .indices = read->operands.at[1], .attrs = read->attrs};
    part.indices = clamped_indices(b, part, read->operands.at[0]->type);
    return part;
}

array_window window_of_elements(ir_builder *b, ir_value *positions) {
    static const int64_t first_dimension = 0;
    arena *memory = b->module->memory;
    int64_t rank = positions->type.rank;
    ir_ints *attrs = NEW_ARRAY(memory, ir_ints, INDEXING_ATTRS);
    attrs[INDEXING_COLLAPSED_DIMS] = attrs[INDEXING_INDEX_MAP] = (ir_ints){1, &first_dimension};
    attrs[INDEXING_VECTOR_DIM] = (ir_ints){1, COPY_ARRAY(memory, int64_t, &rank, 1)};
    return (array_window){ir_shape(positions->type), .indices = positions, .attrs = attrs};
}

/* For each of the window's elements, whether its block fits in the array. */
static ir_value *block_fits(ir_builder *b, array_window part, ir_type array) {
    ir_value *fits = ir_compare(b, IR_EQ, part.indices, clamped_indices(b, part, array));
    if (part.attrs[INDEXING_VECTOR_DIM].at[0] < fits->type.rank)
        fits = ir_reduce(b, IR_AND, fits, part.attrs[INDEXING_VECTOR_DIM]);
    ir_dims between_blocks = {0};
    EACH (d, part.shape)
        if (ir_ints_find(part.attrs[INDEXING_WINDOW_DIMS], d) < 0) ir_dims_push(&between_blocks, d);
    return ir_broadcast(b, fits, part.shape, ir_dims_view(&between_blocks));
}

ir_value *window_read(ir_builder *b, array_window part, ir_value *array, ir_value *outside) {
    if (!part.indices) return ir_dynamic_slice(b, array, part.starts, part.shape);
    ir_dims block = block_shape(part, array->type.rank);
    ir_ints attrs[GATHER_ATTRS] = {[GATHER_SLICE_SIZES] = ir_dims_view(&block)};
    for (int i = 0; i < INDEXING_ATTRS; i++) attrs[i] = part.attrs[i];
    ir_value *found =
        ir_build(b, &(ir_request){IR_GATHER, IR_VALUES(array, part.indices), attrs})->results.at[0];
    if (!outside) return found;
    return ir_select(b, block_fits(b, part, array->type), found,
                     ir_broadcast(b, outside, part.shape, IR_NO_INTS));
}

static ir_value *scatter(ir_builder *b, array_window part, ir_value *array, ir_value *elements,
                         ir_region *combiner) {
    ir_ints attrs[SCATTER_ATTRS] = {0};
    for (int i = 0; i < INDEXING_ATTRS; i++) attrs[i] = part.attrs[i];
    ir_request request = {IR_SCATTER, IR_VALUES(array, part.indices, elements), attrs,
                          .region_count = 1, .regions = &combiner};
    return ir_build(b, &request)->results.at[0];
}

ir_value *window_write(ir_builder *b, array_window part, ir_value *array, ir_value *elements) {
    if (!part.indices) return ir_dynamic_update_slice(b, array, elements, part.starts);
    ir_type scalar = {.dtype = array->type.dtype};
    ir_begin_region(b);
    ir_parameter(b, scalar);
    ir_value *incoming = ir_parameter(b, scalar);
    return scatter(b, part, array, elements, ir_end_region(b, IR_VALUES(incoming)));
}

ir_value *window_add(ir_builder *b, array_window part, ir_value *array, ir_value *elements) {
    if (part.indices)
        return scatter(b, part, array, elements, ir_combiner(b, IR_ADD, array->type.dtype));
    ir_value *sum = ir_binary(b, IR_ADD, window_read(b, part, array, NULL), elements);
    return window_write(b, part, array, sum);
}
