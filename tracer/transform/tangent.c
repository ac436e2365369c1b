/* The tangents of every op without control flow. */
#include "ir/query.h"
#include "tracer/transform/derivative.h"

void raise_not_differentiable(const ir_node *node) {
    error_raise(WF_ERROR_UNSUPPORTED,
                "this %s has no derivative; use wf_stop_gradient or a custom derivative",
                ir_ops[node->op].name);
}

ir_values working_values(ir_values values) {
    value_list list = {0};
    EACH (i, values) {
        ir_value *value = values.at[i];
        values_push(&list, value ? converted(value, working_dtype(value->type.dtype)) : NULL);
    }
    return VALUES_OF(list);
}

site working_site(site at) {
    at.in = working_values(at.in);
    at.out = working_values(at.out);
    return at;
}

void check_custom_captures(const flow *active, const ir_node *node) {
    if (flow_of_any(active, ir_captures(scratch(), node)))
        error_raise(WF_ERROR_UNSUPPORTED, "a function with a custom derivative uses an outer value "
                                          "that is being differentiated; pass it as an argument");
}

ir_op combiner_of(const ir_node *node) {
    const ir_region *region = node->regions[node->region_count - 1];
    if (region->parameters.count == 2 && region->results.at[0] == region->parameters.at[1])
        return SCATTER_REPLACES;
    const ir_value *result = region->results.at[0];
    bool subtracts = region->parameters.count == 2 && ir_is(result, IR_SUBTRACT) &&
                     result->node->operands.at[0] == region->parameters.at[0] &&
                     result->node->operands.at[1] == region->parameters.at[1];
    return subtracts ? IR_SUBTRACT : ir_combiner_op(region);
}

bool is_linear(const ir_node *node) {
    switch (node->op) {
    case IR_SELECT:
    case IR_CONVERT:
    case IR_REDUCE_PRECISION:
    case IR_REAL:
    case IR_IMAG:
    case IR_COMPLEX:
    case IR_DYNAMIC_UPDATE_SLICE:
    case IR_FFT:
    case IR_BARRIER:
    case IR_TO_HOST:
    case IR_TO_DEVICE:
    case IR_CONSTRAINT:
    case IR_VARY:
    case IR_ALL_GATHER:
    case IR_ALL_TO_ALL:
    case IR_PERMUTE: return true;
    case IR_SCATTER:
        return combiner_of(node) == IR_ADD || combiner_of(node) == IR_SUBTRACT ||
               combiner_of(node) == SCATTER_REPLACES;
    case IR_REDUCE:
    case IR_REDUCE_WINDOW:
    case IR_ALL_REDUCE:
    case IR_REDUCE_SCATTER: return combiner_of(node) == IR_ADD;
    default: return ir_class_of(node) == CLASS_LAYOUT;
    }
}

static ir_values linear_tangents(site at, ir_values tangents) {
    value_list operands = {0};
    EACH (i, at.in) {
        bool is_float = dtype_is(at.in.at[i]->type.dtype, KIND_INEXACT);
        values_push(&operands, is_float ? or_zeros(tangents.at[i], at.in.at[i]) : at.in.at[i]);
    }
    return walk_copy(at.replay, at.node, VALUES_OF(operands));
}

/* The sum of what each operand's tangent adds. */
static ir_value *sum_of_terms(site at, ir_values tangents) {
    ir_value *sum = NULL;
    EACH (i, tangents) {
        if (!tangents.at[i]) continue;
        sum = sum_of(sum, ir_class_of(at.node) == CLASS_ELEMENTWISE
                              ? elementwise_term(at, i, tangents.at[i])
                              : repeat_op(at, values_replace(at.in, i, tangents.at[i])));
    }
    return sum;
}

static wf_value shifted(wf_value x, int axis, int64_t distance, wf_value fill) {
    return wf_pad(x, axis, distance, -distance, fill);
}

/* A running product or extremum by doubling, which needs no division and so holds at zeros. */
static ir_value *running_tangent(ir_op op, ir_value *operand, ir_value *tangent, int axis,
                                 bool reverse) {
    wf_value x = wrap(operand), t = wrap(tangent);
    wf_value identity = wrap(ir_identity(builder(), op, operand->type.dtype));
    for (int64_t reach = 1; reach < operand->type.dims[axis]; reach *= 2) {
        wf_value earlier = shifted(x, axis, reverse ? -reach : reach, identity);
        wf_value earlier_t = shifted(t, axis, reverse ? -reach : reach, wf_int(0));
        wf_value combined = wrap(ir_binary(builder(), op, unwrap(earlier), unwrap(x)));
        t = op == IR_MULTIPLY ? wf_add(wf_mul(earlier_t, x), wf_mul(earlier, t))
                              : wf_where(wf_equal(earlier, combined), earlier_t, t);
        x = combined;
    }
    return unwrap(t);
}

/* Multiplies halves together until one element is left along each axis. */
static ir_value *product_tangent(site at, ir_value *tangent) {
    ir_ints axes = at.node->attrs[REDUCE_DIMENSIONS];
    if (!ir_elements(tangent->type)) return NULL;
    wf_value x = wrap(at.in.at[0]), t = wrap(tangent);
    EACH (i, axes) {
        int axis = (int)axes.at[i];
        for (int64_t size; (size = wf_dim(x, axis)) > 1;) {
            wf_value xs[2], ts[2];
            wf_split(wf_pad(x, axis, 0, size % 2, wf_int(1)), axis, 2, xs);
            wf_split(wf_pad(t, axis, 0, size % 2, wf_int(0)), axis, 2, ts);
            x = wf_mul(xs[0], xs[1]);
            t = wf_add(wf_mul(ts[0], xs[1]), wf_mul(xs[0], ts[1]));
        }
    }
    return ir_reshape(builder(), unwrap(wf_mul(t, wrap(at.in.at[1]))), shape_of(at.out.at[0]));
}

static bool is_extremum(ir_op op) {
    return op == IR_MAXIMUM || op == IR_MINIMUM;
}

static wf_value where_equal(ir_value *x, ir_value *y, wf_value chosen) {
    return wf_where(wf_equal(wrap(x), wrap(y)), chosen, wf_zeros_like(wrap(x)));
}

/* The mean of the winners' tangents, where there may be no winner. */
static ir_value *shared_among(wf_value sum, wf_value winners) {
    return unwrap(wf_div(sum, wf_maximum(winners, wf_int(1))));
}

static ir_value *reduce_tangent(site at, ir_values tangents) {
    ir_op op = combiner_of(at.node);
    if (op == IR_MULTIPLY) return product_tangent(at, tangents.at[0]);
    ir_ints dimensions = at.node->attrs[REDUCE_DIMENSIONS];
    wf_axes axes = wf_axes_of(dimensions.count, dimensions.at);
    ir_value *x = at.in.at[0], *best = spread_back(at.out.at[0], shape_of(x), dimensions);
    return shared_among(wf_sum(where_equal(x, best, wrap(tangents.at[0])), axes),
                        wf_sum(where_equal(x, best, wf_int(1)), axes));
}

static ir_value *window_tangent(site at, ir_values tangents) {
    ir_op op = combiner_of(at.node);
    int axis;
    bool reverse;
    if (ir_is_cumulative(at.node, &axis, &reverse))
        return running_tangent(op, at.in.at[0], tangents.at[0], axis, reverse);
    if (!is_extremum(op)) return combiner_tangents(at, tangents).at[0];
    return pick_in_windows(op, at.in.at[0], tangents.at[0], at.node->attrs, shape_of(at.out.at[0]));
}

static wf_value scattered(site at, ir_op op, wf_value x, wf_value updates) {
    return wrap(build_scatter(op, unwrap(x), at.in.at[1], unwrap(updates), at.node->attrs));
}

/* Each update's tangent is scaled by the other factors of its element; zeros are counted apart. */
static ir_value *scatter_product_tangent(site at, wf_value x_tangent, wf_value updates_tangent) {
    wf_value x = wrap(at.in.at[0]), updates = wrap(at.in.at[2]);
    wf_value is_zero = wf_cast(wf_equal(updates, wf_int(0)), wf_dtype_of(x));
    wf_value nonzero = wf_add(updates, is_zero);
    wf_value product =
        wrap(gather_under_updates(at, unwrap(scattered(at, IR_MULTIPLY, x, nonzero))));
    ir_value *zero_count =
        gather_under_updates(at, unwrap(scattered(at, IR_ADD, wf_zeros_like(x), is_zero)));
    wf_value others = where_equal(zero_count, unwrap(is_zero), wf_div(product, nonzero));
    wf_value factor = scattered(at, IR_MULTIPLY, wf_ones_like(x), updates);
    return unwrap(
        scattered(at, IR_ADD, wf_mul(x_tangent, factor), wf_mul(updates_tangent, others)));
}

static ir_value *scatter_tangent(site at, ir_values tangents) {
    ir_op op = combiner_of(at.node);
    if (!is_extremum(op) && op != IR_MULTIPLY) raise_not_differentiable(at.node);
    ir_value *x = at.in.at[0], *updates = at.in.at[2], *best = at.out.at[0];
    wf_value x_tangent = wrap(or_zeros(tangents.at[0], x));
    wf_value updates_tangent = wrap(or_zeros(tangents.at[2], updates));
    if (op == IR_MULTIPLY) return scatter_product_tangent(at, x_tangent, updates_tangent);
    /* All is done under the updates, so that it costs what they touch. */
    ir_value *before = gather_under_updates(at, x);
    ir_value *after = gather_under_updates(at, best);
    wf_value no_winners = wf_zeros_like(wrap(x));
    wf_value winning_updates =
        scattered(at, IR_ADD, no_winners, where_equal(updates, after, wf_int(1)));
    wf_value winners = wf_add(wrap(gather_under_updates(at, unwrap(winning_updates))),
                              where_equal(before, after, wf_int(1)));
    wf_value own = where_equal(before, after, wrap(gather_under_updates(at, unwrap(x_tangent))));
    wf_value tangent = scattered(at, SCATTER_REPLACES, x_tangent, wrap(shared_among(own, winners)));
    wf_value incoming = wrap(shared_among(where_equal(updates, after, updates_tangent), winners));
    return unwrap(scattered(at, IR_ADD, tangent, incoming));
}

/* Sorts again with the positions alongside, and has the tangents follow those. */
static ir_values sort_tangents(site at, ir_values tangents) {
    int axis = (int)ir_attr(at.node, SORT_DIMENSION);
    ir_value *positions = ir_iota(builder(), ir_tensor(WF_I32, shape_of(at.in.at[0])), axis);
    ir_values old = ir_parameters(at.node->regions[0]);
    ir_begin_region(builder());
    ir_values parameters = new_parameters(old.count, types_of(old));
    new_parameters(2, (ir_type[]){{WF_I32, 0, NULL}, {WF_I32, 0, NULL}});
    ir_region *order =
        ir_end_region(builder(), walk_inline(at.replay, at.node->regions[0], parameters));
    ir_request request = {.op = IR_SORT,
                          .operands = values_join(at.in, IR_VALUES(positions)),
                          .attrs = at.node->attrs,
                          .region_count = 1,
                          .regions = &order};
    positions = ir_build(builder(), &request)->results.at[at.in.count];
    value_list moved = {0};
    EACH (i, tangents)
        values_push(&moved, tangents.at[i] ? take_along(tangents.at[i], positions, axis) : NULL);
    return VALUES_OF(moved);
}

static wf_value summed_over_group(site at, wf_value x) {
    ir_value *terms = unwrap(x);
    ir_region *sum = ir_combiner(builder(), IR_ADD, terms->type.dtype);
    ir_request request = {IR_ALL_REDUCE, IR_VALUES(terms), .region_count = 1, .regions = &sum,
                          .spmd = at.node->spmd};
    return wrap(ir_build(builder(), &request)->results.at[0]);
}

/* Devices that tie share the derivative, as elements do. */
static ir_value *all_reduce_tangent(site at, ir_values tangents) {
    if (!is_extremum(combiner_of(at.node))) raise_not_differentiable(at.node);
    ir_value *x = at.in.at[0], *best = at.out.at[0];
    wf_value sum = summed_over_group(at, where_equal(x, best, wrap(tangents.at[0])));
    return shared_among(sum, summed_over_group(at, where_equal(x, best, wf_int(1))));
}

/* The operand only chooses where the source goes. */
static ir_value *select_and_scatter_tangent(site at, ir_values tangents) {
    if (selected_extremum(at.node) == IR_OP_COUNT) raise_not_differentiable(at.node);
    if (!tangents.at[1] && !tangents.at[2]) return NULL;
    ir_value *source = or_zeros(tangents.at[1], at.in.at[1]);
    return repeat_op(at, IR_VALUES(at.in.at[0], source, or_zeros(tangents.at[2], at.in.at[2])));
}

/* For the rules that count ties or multiply many factors. */
static ir_value *in_working_dtype(ir_value *(*rule)(site at, ir_values tangents), site at,
                                  ir_values tangents) {
    ir_value *tangent = rule(working_site(at), working_values(tangents));
    return tangent ? converted(tangent, at.out.at[0]->type.dtype) : NULL;
}

static ir_value *first_result_tangent(site at, ir_values tangents) {
    if (at.out.count > 1 && at.node->op != IR_TOP_K) raise_not_differentiable(at.node);
    switch (at.node->op) {
    case IR_DOT:
    case IR_CONVOLUTION: return sum_of_terms(at, tangents);
    case IR_REDUCE: return in_working_dtype(reduce_tangent, at, tangents);
    case IR_REDUCE_WINDOW: return window_tangent(at, tangents);
    case IR_SCATTER: return in_working_dtype(scatter_tangent, at, tangents);
    case IR_ALL_REDUCE: return in_working_dtype(all_reduce_tangent, at, tangents);
    case IR_SELECT_AND_SCATTER: return select_and_scatter_tangent(at, tangents);
    case IR_TOP_K: return take_along(tangents.at[0], at.out.at[1], at.in.at[0]->type.rank - 1);
    case IR_BITCAST_RESIZE: return NULL;
    default:
        if (ir_class_of(at.node) != CLASS_ELEMENTWISE) raise_not_differentiable(at.node);
        return sum_of_terms(at, tangents);
    }
}

/* Whether it is a reduction that the rules for products and extremes do not serve. */
static bool has_own_combiner(const ir_node *node, ir_values tangents) {
    if (node->op != IR_REDUCE && node->op != IR_REDUCE_WINDOW) return false;
    ir_op op = combiner_of(node);
    return !(is_extremum(op) || op == IR_MULTIPLY) || tangents.at[1];
}

ir_values result_tangents(site at, ir_values tangents) {
    if (is_linear(at.node)) return linear_tangents(at, tangents);
    if (at.node->op == IR_EIGH || at.node->op == IR_SVD)
        return spectrum_tangents(at, tangents.at[0]);
    if (is_factorization(at.node->op) || at.node->op == IR_TRIDIAGONAL_SOLVE)
        return factor_tangents(at, tangents);
    if (has_own_combiner(at.node, tangents)) return combiner_tangents(at, tangents);
    if (at.node->op == IR_SORT) return sort_tangents(at, tangents);
    ir_value **results = NEW_ARRAY(scratch(), ir_value *, at.out.count);
    results[0] = first_result_tangent(at, tangents);
    return (ir_values){at.out.count, results};
}
