/* JAX's type promotion and NumPy's broadcasting. */
#include "tracer/promote.h"

#include "ir/scalar.h"
#include "support/integer.h"
#include "tracer/arrays.h"

/* Bool, integer, float, complex. */
static int category(wf_dtype dtype) {
    if (dtype_is(dtype, KIND_INEXACT)) return dtype_is(dtype, KIND_FLOAT) ? 2 : 3;
    return dtype != WF_BOOL;
}

static wf_dtype join_integers(wf_dtype a, wf_dtype b) {
    if (dtypes[a].kind == dtypes[b].kind) return dtype_size(a) > dtype_size(b) ? a : b;
    wf_dtype with_sign = dtype_is(a, KIND_SIGNED) ? a : b, without = with_sign == a ? b : a;
    if (without == WF_U64) return WF_F64;
    return dtype_of(KIND_SIGNED, (int)max_i64(dtype_size(with_sign), 2L * dtype_size(without)));
}

/* `high` is of the higher category, or the same. */
static wf_dtype join_strong(wf_dtype high, wf_dtype low) {
    if (high == low) return high;
    if (category(low) < 2) return category(high) == category(low) ? join_integers(high, low) : high;
    bool wide = dtype_part(high) == WF_F64 || dtype_part(low) == WF_F64;
    if (category(high) == 3) return wide ? WF_C128 : WF_C64;
    return wide ? WF_F64 : WF_F32;
}

wf_dtype settled_dtype(promotion type) {
    static const wf_dtype defaults[] = {WF_BOOL, WF_I32, WF_F32, WF_C64};
    return type.weak ? defaults[category(type.dtype)] : type.dtype;
}

/* As in JAX, a narrow type takes in bools and plain numbers of its own kind, and a narrow float
 * takes in ordinary integers too. Nothing widens it unasked. */
static bool takes_in(promotion narrow, promotion other) {
    if (narrow.weak || !dtype_is_narrow(narrow.dtype)) return false;
    if (other.weak) return category(other.dtype) <= category(narrow.dtype);
    if (dtype_is_narrow(other.dtype)) return other.dtype == narrow.dtype;
    return category(other.dtype) < category(narrow.dtype);
}

static promotion join(promotion a, promotion b) {
    if (takes_in(a, b)) return a;
    if (takes_in(b, a)) return b;
    if ((!a.weak && dtype_is_narrow(a.dtype)) || (!b.weak && dtype_is_narrow(b.dtype)))
        error_raise(WF_ERROR_TYPE, "%s and %s have no common type; cast one of them with wf_cast",
                    dtypes[settled_dtype(a)].name, dtypes[settled_dtype(b)].name);
    promotion high = category(a.dtype) >= category(b.dtype) ? a : b;
    promotion low = category(a.dtype) >= category(b.dtype) ? b : a;
    if (!high.weak) return low.weak ? high : (promotion){join_strong(high.dtype, low.dtype), false};
    if (low.weak && low.dtype != settled_dtype(low))
        return category(low.dtype) == category(high.dtype) && low.dtype != high.dtype
                   ? (promotion){settled_dtype(high), true}
                   : high;
    if (!low.weak && category(low.dtype) == category(high.dtype)) return low;
    if (!low.weak && category(low.dtype) == 2)
        return (promotion){join_strong(WF_C64, low.dtype), false};
    return (promotion){settled_dtype(high), true};
}

promotion promote(int count, const wf_value *values) {
    check_list(count, values, "values");
    if (!count) error_raise(WF_ERROR_ARGUMENT, "needs at least one value");
    promotion type = {0};
    for (int i = 0; i < count; i++) {
        traced x = unwrap_weak(values[i]);
        promotion own = {x.value->type.dtype, x.weak};
        type = i ? join(type, own) : own;
    }
    return type;
}

promotion promote_inexact(int count, const wf_value *values) {
    promotion type = promote(count, values);
    if (!dtype_is(type.dtype, KIND_INEXACT))
        type.dtype = dtype_size(type.dtype) == 8 ? WF_F64 : WF_F32;
    return type;
}

ir_value *traced_as(traced x, wf_dtype dtype) {
    wf_dtype from = x.value->type.dtype;
    if (from == dtype || !x.weak || !ir_is(x.value, IR_CONSTANT)) return converted(x.value, dtype);
    ir_type type = {dtype, 0, NULL};
    const void *element = x.value->node->data;
    if (dtype_is(from, KIND_FLOAT))
        return ir_fill_float(builder(), type, scalar_to_double(from, element));
    int64_t number = scalar_to_int(from, element);
    if (dtype_is(dtype, KIND_INTEGER) && (number < least_of(dtype) || number > greatest_of(dtype)))
        error_raise(WF_ERROR_TYPE, "%lld does not fit in %s", (long long)number,
                    dtypes[dtype].name);
    return ir_fill_int(builder(), type, number);
}

ir_value *weak_as(traced x, wf_dtype dtype) {
    return x.weak ? traced_as(x, dtype) : x.value;
}

ir_value *settled(traced x) {
    return traced_as(x, settled_dtype((promotion){x.value->type.dtype, x.weak}));
}

ir_value *unwrap(wf_value x) {
    return settled(unwrap_weak(x));
}

ir_value *unwrap_as(wf_value x, wf_dtype dtype) {
    return traced_as(unwrap_weak(x), dtype);
}

ir_value *unwrap_inexact(wf_value x) {
    return unwrap_as(x, settled_dtype(promote_inexact(1, &x)));
}

ir_values unwrap_all(int count, const wf_value *values) {
    check_list(count, values, "values");
    value_list list = {0};
    for (int i = 0; i < count; i++) values_push(&list, unwrap(values[i]));
    return VALUES_OF(list);
}

ir_values unwrap_all_as(int count, const wf_value *values, wf_dtype dtype) {
    value_list list = {0};
    for (int i = 0; i < count; i++) values_push(&list, unwrap_as(values[i], dtype));
    return VALUES_OF(list);
}

ir_values unwrap_promoted(int count, const wf_value *values) {
    return unwrap_all_as(count, values, settled_dtype(promote(count, values)));
}

wf_dtype working_dtype(wf_dtype dtype) {
    return dtype_is_short_float(dtype) ? WF_F32 : dtype;
}

wf_value to_working(wf_value x) {
    return dtype_is_short_float(wf_dtype_of(x)) ? wf_cast(x, WF_F32) : x;
}

wf_value from_working(wf_value result, wf_dtype dtype) {
    return dtype_is_short_float(dtype) ? wf_cast(result, dtype) : result;
}

ir_value *require_kind(ir_value *x, dtype_kind kinds, const char *what) {
    if (!dtype_is(x->type.dtype, kinds))
        error_raise(WF_ERROR_TYPE, "%s cannot be %s", what, TYPE_TEXT(x));
    return x;
}

ir_value *require_scalar(ir_value *x, const char *what) {
    if (x->type.rank) error_raise(WF_ERROR_TYPE, "%s must be a scalar, not %s", what, TYPE_TEXT(x));
    return x;
}

ir_value *require_rank(ir_value *x, int least) {
    if (x->type.rank < least)
        error_raise(WF_ERROR_TYPE, "%s has a rank below %d", TYPE_TEXT(x), least);
    return x;
}

ir_ints common_shape(ir_ints a, ir_ints b, ir_type first, ir_type second) {
    int rank = a.count > b.count ? a.count : b.count;
    int64_t *dims = NEW_ARRAY(scratch(), int64_t, rank);
    for (int back = 1; back <= rank; back++) {
        int64_t x = back <= a.count ? a.at[a.count - back] : 1;
        int64_t y = back <= b.count ? b.at[b.count - back] : 1;
        if (x != y && x != 1 && y != 1)
            error_raise(WF_ERROR_TYPE, "%s and %s do not broadcast together",
                        ir_type_name(first).text, ir_type_name(second).text);
        dims[rank - back] = x == 1 ? y : x;
    }
    return (ir_ints){rank, dims};
}

ir_value *broadcast_to(ir_value *x, ir_ints shape) {
    int added = shape.count - x->type.rank;
    bool fits = added >= 0;
    for (int i = 0; fits && i < x->type.rank; i++)
        fits = x->type.dims[i] == 1 || x->type.dims[i] == shape.at[added + i];
    if (!fits)
        error_raise(WF_ERROR_TYPE, "%s does not broadcast to %s", TYPE_TEXT(x),
                    ir_type_name(ir_tensor(x->type.dtype, shape)).text);
    return ir_broadcast(builder(), x, shape, ints_range(added, shape.count));
}

ir_values broadcast_together(ir_values values) {
    ir_ints shape = shape_of(values.at[0]);
    for (int i = 1; i < values.count; i++) {
        ir_type so_far = ir_tensor(values.at[i - 1]->type.dtype, shape);
        shape = common_shape(shape, shape_of(values.at[i]), so_far, values.at[i]->type);
    }
    value_list list = {0};
    EACH (i, values) values_push(&list, broadcast_to(values.at[i], shape));
    return VALUES_OF(list);
}
