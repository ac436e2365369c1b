/* Indexing with numbers known at run time. */
#include "support/integer.h"
#include "tracer/arrays.h"

/* One type that holds all the indices and every size of the array. */
static wf_dtype index_dtype(const ir_value *x, int count, const wf_value *indices) {
    bool wide = false;
    for (int i = 0; i < x->type.rank; i++) wide |= x->type.dims[i] > INT32_MAX;
    for (int i = 0; i < count; i++) {
        wf_dtype dtype = require_kind(unwrap(indices[i]), KIND_INTEGER, "an index")->type.dtype;
        wide |= greatest_of(dtype) > INT32_MAX;
    }
    return wide ? WF_I64 : WF_I32;
}

static ir_value *from_the_front(wf_value index, int64_t size, wf_dtype dtype) {
    bool has_sign = dtype_is(wf_dtype_of(index), KIND_SIGNED);
    if (wf_dtype_of(index) == WF_U64) index = wf_minimum(index, wf_int(INT64_MAX));
    index = wf_cast(index, dtype);
    if (!has_sign) return unwrap(index);
    return unwrap(wf_where(wf_less(index, wf_int(0)), wf_add(index, wf_int(size)), index));
}

/* Indices for the first axes of x. */
static ir_values leading_indices(const ir_value *x, int count, const wf_value *indices) {
    check_list(count, indices, "indices");
    if (count > x->type.rank)
        error_raise(WF_ERROR_TYPE, "%d indices were given for %s", count, TYPE_TEXT(x));
    wf_dtype dtype = index_dtype(x, count, indices);
    value_list list = {0};
    for (int i = 0; i < count; i++)
        values_push(&list, from_the_front(indices[i], x->type.dims[i], dtype));
    return VALUES_OF(list);
}

static ir_value *axis_indices(const ir_value *x, wf_value indices, int axis) {
    return from_the_front(indices, x->type.dims[axis], index_dtype(x, 1, &indices));
}

static ir_values block_starts(const ir_value *x, int count, const wf_value *starts) {
    if (count != x->type.rank)
        error_raise(WF_ERROR_TYPE, "%d starts were given for %s", count, TYPE_TEXT(x));
    ir_values values = leading_indices(x, count, starts);
    EACH (i, values) require_scalar(values.at[i], "a start");
    return values;
}

wf_value wf_dynamic_slice(wf_value x, int count, const wf_value *starts, int rank,
                          const int64_t *sizes) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x);
    ir_values corner = block_starts(value, count, starts);
    return wrap(ir_dynamic_slice(builder(), value, corner, user_dims(rank, sizes)));
}

wf_value wf_dynamic_update_slice(wf_value x, int count, const wf_value *starts, wf_value block) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x), *update = unwrap_as(block, value->type.dtype);
    return wrap(
        ir_dynamic_update_slice(builder(), value, update, block_starts(value, count, starts)));
}

static ir_values starts_along(const ir_value *x, int axis, wf_value start) {
    ir_value *index = require_scalar(axis_indices(x, start, axis), "the start");
    ir_value *zero = zeros(index->type);
    value_list starts = {0};
    for (int i = 0; i < x->type.rank; i++) values_push(&starts, i == axis ? index : zero);
    return VALUES_OF(starts);
}

wf_value wf_slice_at(wf_value x, int axis, wf_value start, int64_t size) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x);
    axis = user_axis(axis, value->type.rank);
    ir_ints sizes = ints_replace(shape_of(value), axis, size);
    return wrap(ir_dynamic_slice(builder(), value, starts_along(value, axis, start), sizes));
}

wf_value wf_update_at(wf_value x, int axis, wf_value start, wf_value block) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x), *update = unwrap_as(block, value->type.dtype);
    ir_values starts = starts_along(value, user_axis(axis, value->type.rank), start);
    return wrap(ir_dynamic_update_slice(builder(), value, update, starts));
}

/* NumPy's x[:, ..., i, j]: the vectors index neighbouring axes from `axis` on, and their other axes
 * take the place of those. Fills in the attributes, and returns the shape of what is selected. */
static ir_ints describe_indexing(ir_ints *attrs, const ir_value *x, const ir_value *vectors,
                                 int axis) {
    int index_rank = vectors->type.rank - 1, limit = axis + (int)vectors->type.dims[index_rank];
    ir_ints before = ints_part(shape_of(x), 0, axis);
    ir_ints after = ints_part(shape_of(x), limit, x->type.rank);
    ir_ints shape =
        ints_join(ints_join(before, ints_part(shape_of(vectors), 0, index_rank)), after);
    attrs[INDEXING_WINDOW_DIMS] = ints_others(shape.count, ints_range(axis, axis + index_rank));
    attrs[INDEXING_COLLAPSED_DIMS] = attrs[INDEXING_INDEX_MAP] = ints_range(axis, limit);
    attrs[INDEXING_VECTOR_DIM] = ints_fill(1, index_rank);
    attrs[GATHER_SLICE_SIZES] = ints_join(ints_join(before, ints_fill(limit - axis, 1)), after);
    return ir_shape(user_type(x->type.dtype, shape.count, shape.at));
}

static ir_value *gather(ir_value *x, ir_value *vectors, int axis) {
    ir_ints attrs[GATHER_ATTRS] = {0};
    ir_ints shape = describe_indexing(attrs, x, vectors, axis);
    if (!ints_product(shape)) return zeros(ir_tensor(x->type.dtype, shape));
    if (!ir_elements(x->type)) error_raise(WF_ERROR_TYPE, "%s has nothing to take", TYPE_TEXT(x));
    return build_value(IR_GATHER, IR_VALUES(x, vectors), attrs);
}

static ir_value *index_vectors(const ir_value *x, int count, const wf_value *indices) {
    if (!count) error_raise(WF_ERROR_ARGUMENT, "needs at least one array of indices");
    return stack_last(broadcast_together(leading_indices(x, count, indices)));
}

wf_value wf_take(wf_value x, wf_value indices, int axis) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x);
    axis = user_axis(axis, value->type.rank);
    return wrap(gather(value, stack_last(IR_VALUES(axis_indices(value, indices, axis))), axis));
}

wf_value wf_take_along_axis(wf_value x, wf_value indices, int axis) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x);
    axis = user_axis(axis, value->type.rank);
    ir_value *positions = axis_indices(value, indices, axis);
    if (positions->type.rank != value->type.rank)
        error_raise(WF_ERROR_TYPE, "%s and its indices %s differ in rank", TYPE_TEXT(value),
                    TYPE_TEXT(positions));
    ir_ints shape = common_shape(ints_replace(shape_of(value), axis, 1), shape_of(positions),
                                 value->type, positions->type);
    value = broadcast_to(value, ints_replace(shape, axis, value->type.dims[axis]));
    return wrap(take_along(value, broadcast_to(positions, shape), axis));
}

wf_value wf_gather(wf_value x, int count, const wf_value *indices) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x);
    return wrap(gather(value, index_vectors(value, count, indices), 0));
}

wf_value wf_scatter(wf_value x, int count, const wf_value *indices, wf_value updates,
                    wf_scatter_mode mode) {
    static const ir_op combiners[] = {[WF_SCATTER_SET] = SCATTER_REPLACES,
                                      [WF_SCATTER_ADD] = IR_ADD,
                                      [WF_SCATTER_MUL] = IR_MULTIPLY,
                                      [WF_SCATTER_MIN] = IR_MINIMUM,
                                      [WF_SCATTER_MAX] = IR_MAXIMUM};
    BEGIN_OP(NO_VALUE);
    if ((unsigned)mode >= COUNT_OF(combiners))
        error_raise(WF_ERROR_ARGUMENT, "%d is not a wf_scatter_mode", (int)mode);
    ir_value *value = unwrap(x), *vectors = index_vectors(value, count, indices);
    ir_ints attrs[GATHER_ATTRS] = {0};
    ir_ints shape = describe_indexing(attrs, value, vectors, 0);
    ir_value *spread = broadcast_to(unwrap_as(updates, value->type.dtype), shape);
    if (!ir_elements(value->type)) return x;
    return wrap(build_scatter(combiners[mode], value, vectors, spread, attrs));
}
