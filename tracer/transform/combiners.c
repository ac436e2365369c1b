/* The tangents of reductions with a combiner of their own, which only text can have. The combiner
 * is applied to whole arrays, and differentiated op by op. */
#include "ir/query.h"
#include "tracer/transform/derivative.h"

/* One array for each of the reduction's operands, and their tangents; those of integers are NULL.
 */
typedef struct {
    ir_values values, tangents;
} duals;

typedef struct {
    walk arrays;
    table tangents; /* by the arrays that stand for the combiner's scalars */
    ir_ints shape;
} combining;

static ir_values combine_arrays(walk *replay, const ir_node *node, ir_values operands) {
    combining *state = (combining *)replay;
    if (node->op == IR_CONSTANT) return walk_copy(replay, node, operands);
    if (ir_class_of(node) == CLASS_LAYOUT) return operands;
    value_list in = {0}, tangents = {0};
    bool varies = false;
    EACH (i, operands) {
        values_push(&in, broadcast_to(operands.at[i], state->shape));
        values_push(&tangents, map_get(&state->tangents, operands.at[i]));
        varies |= tangents.at[i] != NULL;
    }
    ir_values out = walk_copy(replay, node, VALUES_OF(in));
    if (varies && dtype_is(out.at[0]->type.dtype, KIND_INEXACT)) {
        site at = {replay, node, VALUES_OF(in), out};
        map_set(&state->tangents, out.at[0], result_tangents(at, VALUES_OF(tangents)).at[0]);
    }
    return out;
}

static ir_value *tangent_or_zeros(ir_value *tangent, const ir_value *value) {
    return dtype_is(value->type.dtype, KIND_INEXACT) ? or_zeros(tangent, value) : NULL;
}

static duals combined(site at, duals first, duals second) {
    combining state = {walk_create(combine_arrays), map_create(), shape_of(first.values.at[0])};
    ir_values outer = ir_captures(scratch(), at.node);
    walk_bind(&state.arrays, outer, walk_values(at.replay, outer));
    ir_values arguments = values_join(first.values, second.values);
    ir_values tangents = values_join(first.tangents, second.tangents);
    EACH (i, arguments) map_set(&state.tangents, arguments.at[i], tangents.at[i]);
    ir_values results = walk_inline(&state.arrays, at.node->regions[0], arguments);
    value_list values = {0}, changes = {0};
    EACH (i, results) {
        values_push(&values, broadcast_to(results.at[i], state.shape));
        values_push(&changes,
                    tangent_or_zeros(map_get(&state.tangents, results.at[i]), values.at[i]));
    }
    return (duals){VALUES_OF(values), VALUES_OF(changes)};
}

/* The values and then the tangents, for a step that treats them alike. */
static ir_values both(duals x) {
    return values_join(x.values, x.tangents);
}

static duals halves(value_list list) {
    int count = list.count / 2;
    return (duals){{count, list.at}, {count, list.at + count}};
}

static duals operands_from(site at, ir_values tangents, int first) {
    value_list list = {0};
    EACH (i, at.out) values_push(&list, at.in.at[first + i]);
    EACH (i, at.out) values_push(&list, tangent_or_zeros(tangents.at[first + i], list.at[i]));
    return halves(list);
}

static duals initial_values(site at, ir_values tangents, ir_ints shape) {
    ir_values scalars = both(operands_from(at, tangents, at.out.count));
    value_list list = {0};
    EACH (i, scalars) values_push(&list, scalars.at[i] ? broadcast_to(scalars.at[i], shape) : NULL);
    return halves(list);
}

static duals reshaped(duals x, ir_ints order, ir_ints shape) {
    ir_values all = both(x);
    value_list list = {0};
    EACH (i, all) {
        ir_value *moved = all.at[i] ? ir_transpose(builder(), all.at[i], order) : NULL;
        values_push(&list, moved ? ir_reshape(builder(), moved, shape) : NULL);
    }
    return halves(list);
}

static duals columns(duals x, int64_t start, int64_t limit, int64_t stride) {
    ir_values all = both(x);
    ir_ints limits = IR_INTS(all.at[0]->type.dims[0], limit);
    value_list list = {0};
    EACH (i, all)
        values_push(&list, all.at[i] ? ir_slice(builder(), all.at[i], IR_INTS(0, start), limits,
                                                IR_INTS(1, stride))
                                     : NULL);
    return halves(list);
}

/* Neighbours are combined until one is left, so the order of the elements is kept. */
static ir_values reduction_tangents(site at, ir_values tangents) {
    ir_ints reduced = at.node->attrs[REDUCE_DIMENSIONS], shape = shape_of(at.in.at[0]);
    int64_t length = ints_product(ints_pick(shape, reduced)),
            rows = ir_elements(at.out.at[0]->type);
    ir_ints kept = ints_others(shape.count, reduced);
    duals x = reshaped(operands_from(at, tangents, 0),
                       ints_join(kept, ints_others(shape.count, kept)), IR_INTS(rows, length));
    /* What is left over at each round comes before what was left at the earlier ones. */
    duals rest = {0};
    for (; length; length /= 2) {
        if (length % 2) {
            duals last = columns(x, length - 1, length, 1);
            rest = rest.values.count ? combined(at, last, rest) : last;
        }
        int64_t paired = length - length % 2;
        if (paired) x = combined(at, columns(x, 0, paired, 2), columns(x, 1, paired, 2));
    }
    duals total = initial_values(at, tangents, IR_INTS(rows, 1));
    if (rest.values.count) total = combined(at, total, rest);
    return reshaped(total, IR_INTS(0, 1), shape_of(at.out.at[0])).tangents;
}

static ir_values window_tangents(site at, ir_values tangents) {
    const ir_ints *attrs = at.node->attrs;
    ir_ints shape = shape_of(at.out.at[0]);
    duals total = initial_values(at, tangents, shape);
    if (!ints_product(shape)) return total.tangents;
    ir_values all = both(operands_from(at, tangents, 0));
    ir_values padding = both(operands_from(at, tangents, at.out.count));
    value_list padded = {0};
    EACH (i, all)
        values_push(&padded,
                    all.at[i] ? padded_for_windows(all.at[i], padding.at[i], attrs) : NULL);
    for (int64_t place = 0, places = window_places(attrs); place < places; place++) {
        value_list next = {0};
        EACH (i, padded)
            values_push(&next, padded.at[i] ? at_place(padded.at[i], place, attrs, shape) : NULL);
        total = combined(at, total, halves(next));
    }
    return total.tangents;
}

ir_values combiner_tangents(site at, ir_values tangents) {
    /* No tangent reaches the combiner but through its parameters. */
    ir_values outer = ir_captures(scratch(), at.node);
    EACH (i, outer)
        if (dtype_is(outer.at[i]->type.dtype, KIND_INEXACT) && !ir_is(outer.at[i], IR_CONSTANT))
            raise_not_differentiable(at.node);
    return (at.node->op == IR_REDUCE ? reduction_tangents : window_tangents)(at, tangents);
}
