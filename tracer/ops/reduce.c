/* Reductions, running reductions and sorting. */
#include "tracer/ops/axes.h"
#include "weft/transform.h"

#include <math.h>

static wf_value shaped(ir_value *reduced, wf_value x, wf_axes axes) {
    if (!axes_are_kept(axes)) return wrap(reduced);
    ir_ints chosen = axes_list(axes, wf_rank(x)), shape = {wf_rank(x), wf_shape(x)};
    EACH (i, chosen) shape = ints_replace(shape, (int)chosen.at[i], 1);
    return wrap(spread_back(reduced, shape, chosen));
}

static wf_value reduce(ir_op op, wf_value x, wf_axes axes) {
    return shaped(ir_reduce(builder(), op, unwrap(x), axes_list(axes, wf_rank(x))), x, axes);
}

static int64_t reduced_count(wf_value x, wf_axes axes) {
    return ints_product(ints_pick((ir_ints){wf_rank(x), wf_shape(x)}, axes_list(axes, wf_rank(x))));
}

static wf_value not_empty(wf_value x, wf_axes axes) {
    if (!reduced_count(x, axes))
        error_raise(WF_ERROR_TYPE, "%s has no elements along those axes", TYPE_TEXT(unwrap(x)));
    return x;
}

static wf_value widened(wf_value x) {
    wf_dtype dtype = wf_dtype_of(x);
    if (!dtype_is(dtype, KIND_BITS) || dtype_size(dtype) >= 4) return x;
    return wf_cast(x, dtype_is(dtype, KIND_UNSIGNED) ? WF_U32 : WF_I32);
}

wf_value wf_sum(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    return reduce(IR_ADD, widened(x), axes);
}

wf_value wf_prod(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    return from_working(reduce(IR_MULTIPLY, to_working(widened(x)), axes), wf_dtype_of(x));
}

wf_value wf_max(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    return reduce(IR_MAXIMUM, not_empty(x, axes), axes);
}

wf_value wf_min(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    return reduce(IR_MINIMUM, not_empty(x, axes), axes);
}

wf_value wf_any(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    return reduce(IR_OR, wf_cast(x, WF_BOOL), axes);
}

wf_value wf_all(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    return reduce(IR_AND, wf_cast(x, WF_BOOL), axes);
}

static wf_dtype inexact_dtype(wf_value x) {
    return settled_dtype(promote_inexact(1, &x));
}

static wf_value for_averaging(wf_value x) {
    return wf_cast(x, working_dtype(inexact_dtype(x)));
}

wf_value wf_mean(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    wf_value mean = wf_div(wf_sum(for_averaging(x), axes), wf_int(reduced_count(x, axes)));
    return wf_cast(mean, inexact_dtype(x));
}

wf_value wf_var(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    wf_value wide = for_averaging(x), centred = wf_sub(wide, wf_mean(wide, wf_keep(axes)));
    wf_value variance = wf_mean(wf_real(wf_mul(centred, wf_conj(centred))), axes);
    return wf_cast(variance, dtype_part(inexact_dtype(x)));
}

wf_value wf_std(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    return from_working(wf_sqrt(wf_var(to_working(x), axes)), wf_dtype_of(x));
}

/* Subtracting it keeps exponentials in range, and cancels out of every derivative. */
static wf_value peak(wf_value x, wf_axes axes) {
    return reduce(IR_MAXIMUM, wf_stop_gradient(x), wf_keep(axes));
}

static wf_value working_float(wf_value x) {
    return to_working(wrap(require_kind(unwrap_inexact(x), KIND_FLOAT, "the operand")));
}

wf_value wf_logsumexp(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    wf_value wide = working_float(x), shift = peak(wide, axes);
    shift = wf_where(wf_isfinite(shift), shift, wf_int(0));
    wf_value total = wf_log(wf_sum(wf_exp(wf_sub(wide, shift)), axes));
    total = wf_add(total, wf_reshape(shift, wf_rank(total), wf_shape(total)));
    return from_working(total, wf_dtype_of(x));
}

wf_value wf_softmax(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    wf_value wide = working_float(x), weights = wf_exp(wf_sub(wide, peak(wide, axes)));
    return from_working(wf_div(weights, wf_sum(weights, wf_keep(axes))), wf_dtype_of(x));
}

wf_value wf_log_softmax(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    wf_value wide = working_float(x), shifted = wf_sub(wide, peak(wide, axes));
    wf_value total = wf_log(wf_sum(wf_exp(shifted), wf_keep(axes)));
    return from_working(wf_sub(shifted, total), wf_dtype_of(x));
}

/* Of two (value, position) pairs, the one that beats the other, or is NaN, or comes first. */
static ir_region *winner_region(ir_direction beats, wf_dtype dtype) {
    ir_builder *b = builder();
    ir_type element = {dtype, 0, NULL}, position = {WF_I32, 0, NULL};
    ir_begin_region(b);
    ir_values given = new_parameters(4, (ir_type[]){element, position, element, position});
    ir_value *x = given.at[0], *i = given.at[1], *y = given.at[2], *j = given.at[3];
    ir_value *better = ir_compare(b, beats, x, y);
    ir_value *wins = ir_binary(b, IR_OR, better, ir_compare(b, IR_NE, x, x));
    ir_value *tie = ir_compare(b, IR_EQ, x, y);
    ir_value *tie_first = ir_binary(b, IR_AND, tie, ir_compare(b, IR_LT, i, j));
    ir_value *first = ir_binary(b, IR_OR, wins, tie_first);
    ir_value *value = ir_select(b, wins, x, y);
    return ir_end_region(b, IR_VALUES(value, ir_select(b, first, i, j)));
}

static ir_value *positions_along(const ir_value *x, int axis) {
    if (x->type.dims[axis] > INT32_MAX)
        error_raise(WF_ERROR_LIMIT, "positions in %s do not fit in i32", TYPE_TEXT(x));
    return ir_iota(builder(), ir_tensor(WF_I32, shape_of(x)), axis);
}

static wf_value position_of_best(ir_op op, wf_value x, wf_axes axes) {
    ir_value *value = unwrap(wf_stop_gradient(not_empty(x, axes)));
    require_kind(value, KIND_REAL, "the operand");
    ir_ints chosen = axes_list(axes, wf_rank(x)), others = ints_others(wf_rank(x), chosen);
    int axis = chosen.count == 1 ? (int)chosen.at[0] : others.count;
    if (chosen.count != 1) {
        ir_ints shape =
            ints_insert(ints_pick(shape_of(value), others), axis, reduced_count(x, axes));
        value =
            ir_reshape(builder(), ir_transpose(builder(), value, ints_join(others, chosen)), shape);
    }
    ir_value *worst = ir_identity(builder(), op, value->type.dtype);
    ir_values operands =
        IR_VALUES(value, positions_along(value, axis), worst, scalar_int(WF_I32, 0));
    ir_region *region = winner_region(op == IR_MAXIMUM ? IR_GT : IR_LT, value->type.dtype);
    ir_request request = {.op = IR_REDUCE,
                          .operands = operands,
                          .attrs = &IR_INTS(axis),
                          .region_count = 1,
                          .regions = &region};
    return shaped(ir_build(builder(), &request)->results.at[1], x, axes);
}

wf_value wf_argmax(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    return position_of_best(IR_MAXIMUM, x, axes);
}

wf_value wf_argmin(wf_value x, wf_axes axes) {
    BEGIN_OP(NO_VALUE);
    return position_of_best(IR_MINIMUM, x, axes);
}

static wf_value running(ir_op op, wf_value x, int axis) {
    return wrap(cumulative(op, unwrap(x), user_axis(axis, wf_rank(x)), false));
}

wf_value wf_cumsum(wf_value x, int axis) {
    BEGIN_OP(NO_VALUE);
    return running(IR_ADD, widened(x), axis);
}

wf_value wf_cumprod(wf_value x, int axis) {
    BEGIN_OP(NO_VALUE);
    return from_working(running(IR_MULTIPLY, to_working(widened(x)), axis), wf_dtype_of(x));
}

wf_value wf_cummax(wf_value x, int axis) {
    BEGIN_OP(NO_VALUE);
    return running(IR_MAXIMUM, x, axis);
}

wf_value wf_cummin(wf_value x, int axis) {
    BEGIN_OP(NO_VALUE);
    return running(IR_MINIMUM, x, axis);
}

/* In the total order, makes the zeros equal and every NaN the greatest. */
static ir_value *sort_key(ir_value *x) {
    if (!dtype_is(x->type.dtype, KIND_FLOAT)) return x;
    ir_value *zero = zeros(x->type);
    ir_value *key = ir_select(builder(), ir_compare(builder(), IR_EQ, x, zero), zero, x);
    return ir_select(builder(), ir_compare(builder(), IR_NE, x, x), number_like(x, NAN), key);
}

/* By the first operand; returns the last. */
static ir_value *sort_by_first(ir_values operands, int axis) {
    wf_dtype dtype = require_kind(operands.at[0], KIND_REAL, "the operand")->type.dtype;
    ir_begin_region(builder());
    value_list pairs = {0};
    while (pairs.count < 2 * operands.count) {
        ir_type element = {operands.at[pairs.count / 2]->type.dtype, 0, NULL};
        values_push(&pairs, ir_parameter(builder(), element));
    }
    ir_value *left = sort_key(pairs.at[0]), *right = sort_key(pairs.at[1]);
    ir_ints order[COMPARE_ATTRS] = {IR_INTS(IR_LT), IR_INTS(dtype_is(dtype, KIND_FLOAT))};
    ir_value *less = build_value(IR_COMPARE, IR_VALUES(left, right), order);
    ir_region *region = ir_end_region(builder(), IR_VALUES(less));
    ir_request request = {.op = IR_SORT,
                          .operands = operands,
                          .attrs = &IR_INTS(axis),
                          .region_count = 1,
                          .regions = &region};
    return ir_build(builder(), &request)->results.at[operands.count - 1];
}

wf_value wf_sort(wf_value x, int axis) {
    BEGIN_OP(NO_VALUE);
    return wrap(sort_by_first(IR_VALUES(unwrap(x)), user_axis(axis, wf_rank(x))));
}

wf_value wf_argsort(wf_value x, int axis) {
    BEGIN_OP(NO_VALUE);
    ir_value *keys = unwrap(wf_stop_gradient(x));
    axis = user_axis(axis, wf_rank(x));
    return wrap(sort_by_first(IR_VALUES(keys, positions_along(keys, axis)), axis));
}

wf_value wf_top_k(wf_value x, int64_t k, wf_value *positions) {
    BEGIN_OP(NO_VALUE);
    ir_request request = {.op = IR_TOP_K, .operands = IR_VALUES(unwrap(x)), .attrs = &IR_INTS(k)};
    ir_values results = ir_build(builder(), &request)->results;
    if (positions) *positions = wrap(results.at[1]);
    return wrap(results.at[0]);
}
