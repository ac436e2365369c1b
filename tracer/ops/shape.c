/* Ops that rearrange elements. */
#include "tracer/ops/axes.h"

#include "support/integer.h"

wf_value wf_reshape(wf_value x, int rank, const int64_t *dims) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x);
    ir_ints asked = user_dims(rank, dims), shape = asked;
    int unknown = ir_ints_find(asked, -1);
    if (unknown >= 0) shape = ints_replace(asked, unknown, 1);
    if (ir_ints_find(shape, -1) >= 0) error_raise(WF_ERROR_TYPE, "only one size may be -1");
    int64_t known = ir_elements(user_type(value->type.dtype, rank, shape.at));
    if (unknown >= 0 && known) shape = ints_replace(asked, unknown, wf_size(x) / known);
    if (ints_product(shape) != wf_size(x) || (unknown >= 0 && !known))
        error_raise(WF_ERROR_TYPE, "%s cannot become %s", TYPE_TEXT(value),
                    ir_type_name(ir_tensor(value->type.dtype, asked)).text);
    return wrap(ir_reshape(builder(), value, shape));
}

wf_value wf_broadcast_to(wf_value x, int rank, const int64_t *dims) {
    BEGIN_OP(NO_VALUE);
    return wf_full(wf_dtype_of(x), rank, dims, x);
}

wf_value wf_expand_dims(wf_value x, int axis) {
    BEGIN_OP(NO_VALUE);
    return wrap(insert_axis(unwrap(x), user_axis(axis, wf_rank(x) + 1), 1));
}

wf_value wf_squeeze(wf_value x, int axis) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x);
    if (wf_dim(x, axis) != 1)
        error_raise(WF_ERROR_TYPE, "axis %d of %s has not size 1", axis, TYPE_TEXT(value));
    ir_ints shape = ints_remove(shape_of(value), user_axis(axis, wf_rank(x)));
    return wrap(ir_reshape(builder(), value, shape));
}

wf_value wf_transpose(wf_value x, int count, const int64_t *axes) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x);
    int rank = value->type.rank;
    if (user_ints(count, axes).count && count != rank)
        error_raise(WF_ERROR_TYPE, "%d axes were given for %s", count, TYPE_TEXT(value));
    int64_t order[WF_MAX_RANK];
    for (int i = 0; i < rank; i++) order[i] = count ? user_axis(axes[i], rank) : rank - 1 - i;
    return wrap(ir_transpose(builder(), value, (ir_ints){rank, order}));
}

wf_value wf_swapaxes(wf_value x, int first, int second) {
    BEGIN_OP(NO_VALUE);
    int rank = wf_rank(x), a = user_axis(first, rank), b = user_axis(second, rank);
    return wf_transpose(x, rank, ints_replace(ints_replace(ints_range(0, rank), a, b), b, a).at);
}

wf_value wf_moveaxis(wf_value x, int from, int to) {
    BEGIN_OP(NO_VALUE);
    return wrap(move_axis(unwrap(x), user_axis(from, wf_rank(x)), user_axis(to, wf_rank(x))));
}

wf_value wf_flip(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    return wrap(ir_reverse(builder(), unwrap(x), axes_list_without_keep(axes, wf_rank(x))));
}

wf_value wf_roll(wf_value x, int64_t shift, int axis) {
    BEGIN_OP(NO_VALUE);
    int64_t size = wf_dim(x, axis), cut = size ? (size - shift % size) % size : 0;
    if (!cut) return x;
    return wf_concatenate(WF_VALUES(wf_slice(x, axis, cut, size), wf_slice(x, axis, 0, cut)), axis);
}

/* Makes the copies along a new axis just before or just after, and merges the two. */
static wf_value repeated(wf_value x, int64_t times, int axis, int offset) {
    axis = user_axis(axis, wf_rank(x));
    return wrap(fold_axis(insert_axis(unwrap(x), axis + offset, times), axis, axis));
}

wf_value wf_repeat(wf_value x, int64_t times, int axis) {
    BEGIN_OP(NO_VALUE);
    return repeated(x, times, axis, 1);
}

wf_value wf_tile(wf_value x, int64_t times, int axis) {
    BEGIN_OP(NO_VALUE);
    return repeated(x, times, axis, 0);
}

wf_value wf_concatenate(int count, const wf_value *parts, int axis) {
    BEGIN_OP(NO_VALUE);
    ir_values values = unwrap_promoted(count, parts);
    return wrap(ir_concatenate(builder(), values, user_axis(axis, values.at[0]->type.rank)));
}

wf_value wf_stack(int count, const wf_value *parts, int axis) {
    BEGIN_OP(NO_VALUE);
    ir_values values = unwrap_promoted(count, parts);
    axis = user_axis(axis, values.at[0]->type.rank + 1);
    value_list rows = {0};
    EACH (i, values) {
        if (!ir_type_equal(values.at[i]->type, values.at[0]->type))
            error_raise(WF_ERROR_TYPE, "%s and %s differ in shape", TYPE_TEXT(values.at[0]),
                        TYPE_TEXT(values.at[i]));
        values_push(&rows, insert_axis(values.at[i], axis, 1));
    }
    return wrap(ir_concatenate(builder(), VALUES_OF(rows), axis));
}

void wf_split(wf_value x, int axis, int count, wf_value *parts) {
    BEGIN_OP();
    check_list(count, parts, "parts");
    if (!count || wf_dim(x, axis) % count)
        error_raise(WF_ERROR_TYPE, "axis %d of %s does not divide into %d parts", axis,
                    TYPE_TEXT(unwrap(x)), count);
    int64_t size = wf_dim(x, axis) / count;
    for (int i = 0; i < count; i++) parts[i] = wf_slice(x, axis, i * size, (i + 1) * size);
}

wf_value wf_pad(wf_value x, wf_axes axes, int64_t before, int64_t after, wf_value fill) {
    BEGIN_OP(NO_VALUE);
    ir_value *value = unwrap(x);
    ir_ints chosen = axes_list_without_keep(axes, wf_rank(x));
    ir_ints none = ints_fill(wf_rank(x), 0), low = none, high = none;
    EACH (i, chosen) {
        low = ints_replace(low, (int)chosen.at[i], before);
        high = ints_replace(high, (int)chosen.at[i], after);
    }
    ir_value *padding = require_scalar(unwrap_as(fill, value->type.dtype), "the fill");
    return wrap(ir_pad(builder(), value, padding, low, high, none));
}

static wf_value triangle(wf_value x, int64_t diagonal, wf_value (*keeps)(wf_value, wf_value)) {
    require_rank(unwrap(x), 2);
    int64_t height = wf_dim(x, -2), width = wf_dim(x, -1);
    wf_value rows = wf_add(wf_arange(WF_I32, height), wf_int(clamp_i64(diagonal, -height, width)));
    wf_value kept = keeps(wf_arange(WF_I32, width), wf_expand_dims(rows, 1));
    return wf_where(kept, x, wf_zeros_like(x));
}

wf_value wf_tril(wf_value x, int64_t diagonal) {
    BEGIN_OP(NO_VALUE);
    return triangle(x, diagonal, wf_less_equal);
}

wf_value wf_triu(wf_value x, int64_t diagonal) {
    BEGIN_OP(NO_VALUE);
    return triangle(x, diagonal, wf_greater_equal);
}
