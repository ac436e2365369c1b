/* The builder's shorthands for common ops. */
#include "ir/builder.h"
#include "ir/scalar.h"

#define ATTRS(...) ((const ir_ints[]){__VA_ARGS__})

static ir_value *build(ir_builder *builder, ir_op op, ir_values operands, const ir_ints *attrs) {
    ir_request request = {.op = op, .operands = operands, .attrs = attrs};
    return ir_build(builder, &request)->results.at[0];
}

static ir_value *build_typed(ir_builder *builder, ir_op op, ir_values operands,
                             const ir_ints *attrs, ir_type type) {
    ir_request request = {
        op, operands, attrs, .type_count = 1, .types = &type, .types_are_hints = true};
    return ir_build(builder, &request)->results.at[0];
}

static bool is_filled_with(ir_ints list, int count, int64_t item) {
    EACH (i, list)
        if (list.at[i] != item) return false;
    return list.count == count;
}

static bool counts_up_to(ir_ints list, int count) {
    EACH (i, list)
        if (list.at[i] != i) return false;
    return list.count == count;
}

ir_value *ir_constant(ir_builder *builder, ir_type type, const void *elements) {
    wf_status status = ir_type_check(type);
    if (status) ir_raise(builder->location, status, "%s", wf_last_error());
    size_t size = (size_t)ir_bytes(type);
    ir_request request = {IR_CONSTANT, .type_count = 1, .types = &type, .data_size = size,
                          .data = arena_copy(builder->module->memory, elements, size, 1)};
    return ir_build(builder, &request)->results.at[0];
}

ir_value *ir_fill(ir_builder *builder, ir_type type, const void *element) {
    ir_value *scalar = ir_constant(builder, ir_tensor(type.dtype, IR_NO_INTS), element);
    return ir_broadcast(builder, scalar, ir_shape(type), IR_NO_INTS);
}

ir_value *ir_fill_float(ir_builder *builder, ir_type type, double number) {
    scalar_bytes element;
    scalar_from_double(type.dtype, &element, number);
    return ir_fill(builder, type, &element);
}

ir_value *ir_fill_int(ir_builder *builder, ir_type type, int64_t number) {
    scalar_bytes element;
    scalar_from_int(type.dtype, &element, number);
    return ir_fill(builder, type, &element);
}

ir_value *ir_iota(ir_builder *builder, ir_type type, int dimension) {
    return build_typed(builder, IR_IOTA, (ir_values){0}, ATTRS(IR_INTS(dimension)), type);
}

ir_value *ir_unary(ir_builder *builder, ir_op op, ir_value *x) {
    return build(builder, op, IR_VALUES(x), NULL);
}

ir_value *ir_binary(ir_builder *builder, ir_op op, ir_value *x, ir_value *y) {
    return build(builder, op, IR_VALUES(x, y), NULL);
}

ir_value *ir_compare(ir_builder *builder, ir_direction direction, ir_value *x, ir_value *y) {
    return build(builder, IR_COMPARE, IR_VALUES(x, y), ATTRS(IR_INTS(direction), IR_INTS(0)));
}

ir_value *ir_select(ir_builder *builder, ir_value *predicate, ir_value *yes, ir_value *no) {
    return build(builder, IR_SELECT, IR_VALUES(predicate, yes, no), NULL);
}

ir_value *ir_convert(ir_builder *builder, ir_value *x, wf_dtype dtype) {
    if (x->type.dtype == dtype) return x;
    return build_typed(builder, IR_CONVERT, IR_VALUES(x), NULL, ir_tensor(dtype, IR_NO_INTS));
}

ir_value *ir_bitcast(ir_builder *builder, ir_value *x, wf_dtype dtype) {
    if (x->type.dtype == dtype) return x;
    bool resizes = wf_dtype_name(dtype) && dtype_bits(dtype) != dtype_bits(x->type.dtype);
    return build_typed(builder, resizes ? IR_BITCAST_RESIZE : IR_BITCAST, IR_VALUES(x), NULL,
                       ir_tensor(dtype, IR_NO_INTS));
}

ir_value *ir_broadcast(ir_builder *builder, ir_value *x, ir_ints shape, ir_ints dimensions) {
    if (ir_ints_equal(shape, ir_shape(x->type)) && counts_up_to(dimensions, shape.count)) return x;
    return build_typed(builder, IR_BROADCAST, IR_VALUES(x), &dimensions,
                       ir_tensor(x->type.dtype, shape));
}

ir_value *ir_reshape(ir_builder *builder, ir_value *x, ir_ints shape) {
    if (ir_ints_equal(shape, ir_shape(x->type))) return x;
    return build_typed(builder, IR_RESHAPE, IR_VALUES(x), NULL, ir_tensor(x->type.dtype, shape));
}

ir_value *ir_transpose(ir_builder *builder, ir_value *x, ir_ints permutation) {
    if (counts_up_to(permutation, x->type.rank)) return x;
    return build(builder, IR_TRANSPOSE, IR_VALUES(x), &permutation);
}

ir_value *ir_slice(ir_builder *builder, ir_value *x, ir_ints starts, ir_ints limits,
                   ir_ints strides) {
    if (is_filled_with(starts, x->type.rank, 0) && ir_ints_equal(limits, ir_shape(x->type)) &&
        is_filled_with(strides, x->type.rank, 1))
        return x;
    return build(builder, IR_SLICE, IR_VALUES(x), ATTRS(starts, limits, strides));
}

static void check_dimension(const ir_builder *builder, ir_op op, ir_type type, int dimension) {
    if (dimension < 0 || dimension >= type.rank)
        ir_raise(builder->location, WF_ERROR_TYPE, "%s of %s: there is no dimension %d",
                 ir_ops[op].name, ir_type_name(type).text, dimension);
}

ir_value *ir_slice_along(ir_builder *builder, ir_value *x, int dimension, int64_t start,
                         int64_t limit) {
    check_dimension(builder, IR_SLICE, x->type, dimension);
    ir_dims starts = ir_dims_filled(x->type.rank, 0), strides = ir_dims_filled(x->type.rank, 1);
    ir_dims limits = ir_dims_of(ir_shape(x->type));
    starts.at[dimension] = start;
    limits.at[dimension] = limit;
    return ir_slice(builder, x, ir_dims_view(&starts), ir_dims_view(&limits),
                    ir_dims_view(&strides));
}

ir_value *ir_reverse(ir_builder *builder, ir_value *x, ir_ints dimensions) {
    return dimensions.count ? build(builder, IR_REVERSE, IR_VALUES(x), &dimensions) : x;
}

ir_value *ir_pad(ir_builder *builder, ir_value *x, ir_value *padding, ir_ints low, ir_ints high,
                 ir_ints interior) {
    if (is_filled_with(low, x->type.rank, 0) && is_filled_with(high, x->type.rank, 0) &&
        is_filled_with(interior, x->type.rank, 0))
        return x;
    return build(builder, IR_PAD, IR_VALUES(x, padding), ATTRS(low, high, interior));
}

ir_value *ir_pad_along(ir_builder *builder, ir_value *x, ir_value *padding, int dimension,
                       int64_t low, int64_t high) {
    check_dimension(builder, IR_PAD, x->type, dimension);
    ir_dims none = ir_dims_filled(x->type.rank, 0), lows = none, highs = none;
    lows.at[dimension] = low;
    highs.at[dimension] = high;
    return ir_pad(builder, x, padding, ir_dims_view(&lows), ir_dims_view(&highs),
                  ir_dims_view(&none));
}

ir_value *ir_concatenate(ir_builder *builder, ir_values parts, int dimension) {
    if (parts.count != 1) return build(builder, IR_CONCATENATE, parts, ATTRS(IR_INTS(dimension)));
    check_dimension(builder, IR_CONCATENATE, parts.at[0]->type, dimension);
    return parts.at[0];
}

ir_values ir_join_values(arena *memory, ir_values first, ir_values second) {
    ir_value **joined = NEW_ARRAY(memory, ir_value *, first.count + second.count);
    EACH (i, first) joined[i] = first.at[i];
    EACH (i, second) joined[first.count + i] = second.at[i];
    return (ir_values){first.count + second.count, joined};
}

ir_value *ir_dynamic_slice(ir_builder *builder, ir_value *x, ir_values starts, ir_ints sizes) {
    ir_values operands = ir_join_values(builder->module->memory, IR_VALUES(x), starts);
    return build(builder, IR_DYNAMIC_SLICE, operands, &sizes);
}

ir_value *ir_dynamic_update_slice(ir_builder *builder, ir_value *x, ir_value *update,
                                  ir_values starts) {
    ir_values operands = ir_join_values(builder->module->memory, IR_VALUES(x, update), starts);
    return build(builder, IR_DYNAMIC_UPDATE_SLICE, operands, NULL);
}

ir_value *ir_dot(ir_builder *builder, ir_value *lhs, ir_value *rhs, ir_ints lhs_batch,
                 ir_ints rhs_batch, ir_ints lhs_contract, ir_ints rhs_contract) {
    return build(builder, IR_DOT, IR_VALUES(lhs, rhs),
                 ATTRS(lhs_batch, rhs_batch, lhs_contract, rhs_contract, IR_INTS(0)));
}

ir_value *ir_identity(ir_builder *builder, ir_op op, wf_dtype dtype) {
    ir_type type = ir_tensor(dtype, IR_NO_INTS);
    if (op != IR_MAXIMUM && op != IR_MINIMUM)
        return ir_fill_int(builder, type, op == IR_AND ? -1 : op == IR_MULTIPLY);
    if (dtype == WF_BOOL) return ir_fill_int(builder, type, op == IR_MINIMUM);
    /* Integers saturate, and complex numbers are ordered by one part and then the other. */
    scalar_bytes extreme;
    wf_dtype part = dtype_part(dtype);
    for (int offset = 0; offset < dtype_size(dtype); offset += dtype_size(part))
        scalar_from_double(part, extreme.bytes + offset, dtype_extreme(part, op == IR_MINIMUM));
    return ir_constant(builder, type, &extreme);
}

ir_region *ir_combiner(ir_builder *builder, ir_op op, wf_dtype dtype) {
    ir_begin_region(builder);
    ir_value *a = ir_parameter(builder, ir_tensor(dtype, IR_NO_INTS));
    ir_value *b = ir_parameter(builder, a->type);
    ir_value *combined = ir_binary(builder, op, a, b);
    return ir_end_region(builder, IR_VALUES(combined));
}

ir_value *ir_reduce(ir_builder *builder, ir_op op, ir_value *x, ir_ints dimensions) {
    ir_value *initial = ir_identity(builder, op, x->type.dtype);
    ir_region *combiner = ir_combiner(builder, op, x->type.dtype);
    ir_request request = {IR_REDUCE, IR_VALUES(x, initial), &dimensions, .region_count = 1,
                          .regions = &combiner};
    return ir_build(builder, &request)->results.at[0];
}
