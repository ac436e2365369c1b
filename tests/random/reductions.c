/* Steps that reduce, slide windows and sort. */
#include "tests/random/generator.h"

static ir_op random_combiner(generator *random, wf_dtype dtype) {
    if (dtype_is(dtype, KIND_COMPLEX) || chance(random, 55)) return IR_ADD;
    if (dtype_is(dtype, KIND_FLOAT) || chance(random, 50))
        return ONE_OF(random, ir_op, IR_MAXIMUM, IR_MINIMUM);
    return ONE_OF(random, ir_op, IR_MULTIPLY, IR_AND, IR_OR, IR_XOR);
}

/* Makes `x` fit to be combined `terms` at a time, and returns the result's bound. An extreme has
 * none, as it may be the initial value. */
static double prepare(generator *random, ir_op op, ir_value **x, int64_t terms) {
    if (op != IR_ADD) return UNBOUNDED;
    *x = summable(random, *x, terms);
    return bound_of(random, *x) * (double)max_i64(terms, 1);
}

static ir_value *reduce_exactly(generator *random, ir_op op, ir_value *x,
                                const ir_dims *dimensions) {
    ir_dims sizes = permuted(ir_shape(x->type), dimensions);
    int64_t terms = product_of(&sizes);
    double bound = prepare(random, op, &x, terms);
    if (terms && (op == IR_MAXIMUM || op == IR_MINIMUM)) bound = bound_of(random, x);
    return bounded(random, ir_reduce(random->builder, op, x, ir_dims_view(dimensions)), bound);
}

static ir_dims reduced_dimensions(generator *random, int rank) {
    if (chance(random, 45)) return (ir_dims){1, {rank - 1}};
    return chance(random, 40) ? (ir_dims){1, {below(random, rank)}}
                              : random_subset(random, rank, 65);
}

/* A sum that starts from any scalar; or a maximum that no backend knows for one, because it is
 * written with a select and uses a scalar from outside. */
static ir_value *unusual_reduction(generator *random, ir_value *x, const ir_dims *dimensions) {
    ir_builder *builder = random->builder;
    ir_type scalar = ir_tensor(x->type.dtype, IR_NO_INTS);
    ir_value *start = pick_typed(random, scalar);
    ir_region *region;
    if (chance(random, 50)) {
        region = ir_combiner(builder, IR_ADD, scalar.dtype);
    } else {
        ir_begin_region(builder);
        ir_value *a = ir_parameter(builder, scalar), *b = ir_parameter(builder, scalar);
        ir_value *larger = ir_select(builder, ir_compare(builder, IR_GT, a, b), a, b);
        region = ir_end_region(builder, IR_VALUES(ir_binary(builder, IR_MAXIMUM, larger, start)));
    }
    return build_op(random, IR_REDUCE, IR_VALUES(x, start), ATTRS(ir_dims_view(dimensions)), region)
        .at[0];
}

ir_value *step_reduce(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 1);
    ir_dims dimensions = reduced_dimensions(random, x->type.rank);
    if (dtype_is(x->type.dtype, KIND_INTEGER) && chance(random, 20))
        return unusual_reduction(random, x, &dimensions);
    return reduce_exactly(random, random_combiner(random, x->type.dtype), x, &dimensions);
}

static ir_value *spread_back(generator *random, ir_value *reduced, ir_type type,
                             const ir_dims *dimensions) {
    ir_dims kept = {0};
    for (int d = 0; d < type.rank; d++)
        if (ir_ints_find(ir_dims_view(dimensions), d) < 0) ir_dims_push(&kept, d);
    return ir_broadcast(random->builder, reduced, ir_shape(type), VIEW(kept));
}

ir_value *reduce_and_spread(generator *random, ir_op op, ir_value *x, const ir_dims *dimensions) {
    ir_value *reduced = ir_reduce(random->builder, op, x, ir_dims_view(dimensions));
    return spread_back(random, reduced, x->type, dimensions);
}

/* The shape of softmax and of layer norm: reductions along the same rows, each feeding the next. */
ir_value *step_normalize(generator *random) {
    ir_value *x = pick(random, KIND_NUMBER, 1);
    ir_dims dimensions = reduced_dimensions(random, x->type.rank);
    for (int rounds = 1 + below(random, 3); rounds--;) {
        ir_value *reduced =
            reduce_exactly(random, random_combiner(random, x->type.dtype), x, &dimensions);
        if (chance(random, 30)) offer(random, reduced);
        double bound = bound_of(random, x) + bound_of(random, reduced);
        ir_op op = dtype_is(x->type.dtype, KIND_UNSIGNED) ? IR_ADD : IR_SUBTRACT;
        ir_value *spread = spread_back(random, reduced, x->type, &dimensions);
        x = bounded(random, ir_binary(random->builder, op, x, spread), bound);
    }
    return x;
}

/* As JAX writes it: NaN wins, and the first of equals. */
static ir_region *argmax_region(ir_builder *builder, wf_dtype dtype, ir_direction direction) {
    ir_begin_region(builder);
    ir_value *a = ir_parameter(builder, ir_tensor(dtype, IR_NO_INTS));
    ir_value *i = ir_parameter(builder, ir_tensor(WF_I32, IR_NO_INTS));
    ir_value *b = ir_parameter(builder, a->type), *j = ir_parameter(builder, i->type);
    ir_value *wins = ir_compare(builder, direction, a, b);
    wins = ir_binary(builder, IR_OR, wins, ir_compare(builder, IR_NE, a, a));
    ir_value *ties = ir_compare(builder, IR_EQ, a, b);
    ties = ir_binary(builder, IR_AND, ties, ir_compare(builder, IR_LT, i, j));
    ir_value *value = ir_select(builder, wins, a, b);
    ir_value *index = ir_select(builder, ir_binary(builder, IR_OR, wins, ties), i, j);
    return ir_end_region(builder, IR_VALUES(value, index));
}

/* Which of two NaNs wins depends on the order, and so does which of two zeros is kept. */
ir_value *step_argmax(generator *random) {
    ir_builder *builder = random->builder;
    ir_value *x = without_nan(random, pick(random, KIND_REAL, 1));
    int dimension = below(random, x->type.rank);
    bool largest = chance(random, 50);
    ir_value *positions = ir_iota(builder, ir_tensor(WF_I32, ir_shape(x->type)), dimension);
    ir_value *worst = ir_identity(builder, largest ? IR_MAXIMUM : IR_MINIMUM, x->type.dtype);
    ir_value *first = ir_identity(builder, IR_ADD, WF_I32);
    ir_values best = build_op(random, IR_REDUCE, IR_VALUES(x, positions, worst, first),
                              ATTRS(IR_INTS(dimension)),
                              argmax_region(builder, x->type.dtype, largest ? IR_GT : IR_LT));
    if (dtype_is(x->type.dtype, KIND_BITS)) offer(random, best.at[0]);
    return bounded(random, best.at[1], (double)x->type.dims[dimension]);
}

typedef struct {
    ir_dims attrs[WINDOW_ATTRS];
    ir_ints views[WINDOW_ATTRS];
} windows;

static windows single_elements(int rank) {
    windows plan;
    for (int i = 0; i < WINDOW_ATTRS; i++)
        plan.attrs[i] = ir_dims_filled(rank, i != WINDOW_PAD_LOW && i != WINDOW_PAD_HIGH);
    return plan;
}

static const ir_ints *window_attrs(windows *plan) {
    for (int i = 0; i < WINDOW_ATTRS; i++) plan->views[i] = VIEW(plan->attrs[i]);
    return plan->views;
}

static windows random_windows(generator *random, int rank, bool dilated) {
    windows plan = single_elements(rank);
    ir_dims *attrs = plan.attrs;
    for (int count = 1 + below(random, 2); count--;) {
        int d = below(random, rank);
        attrs[WINDOW_SIZES].at[d] = between(random, 1, dilated && chance(random, 15) ? 30 : 4);
        attrs[WINDOW_STRIDES].at[d] = ONE_OF(random, int, 1, 1, 2, 2, 3);
        attrs[WINDOW_PAD_LOW].at[d] = ONE_OF(random, int, 0, 0, 1, 2);
        attrs[WINDOW_PAD_HIGH].at[d] = ONE_OF(random, int, 0, 0, 1, 2);
        if (!dilated || chance(random, 70)) continue;
        attrs[WINDOW_PAD_LOW].at[d] -= 1;
        if (chance(random, 10)) attrs[WINDOW_STRIDES].at[d] = FAR;
        attrs[WINDOW_BASE_DILATIONS].at[d] = between(random, 1, 2);
        attrs[WINDOW_DILATIONS].at[d] = between(random, 1, 3);
    }
    return plan;
}

static ir_value *reduce_windows(generator *random, ir_op op, ir_value *x, windows *plan) {
    double bound = prepare(random, op, &x, product_of(&plan->attrs[WINDOW_SIZES]));
    ir_value *initial = ir_identity(random->builder, op, x->type.dtype);
    ir_values reduced =
        build_op(random, IR_REDUCE_WINDOW, IR_VALUES(x, initial), window_attrs(plan),
                 ir_combiner(random->builder, op, x->type.dtype));
    return bounded(random, reduced.at[0], bound);
}

ir_value *step_window(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 1);
    windows plan = random_windows(random, x->type.rank, true);
    return reduce_windows(random, random_combiner(random, x->type.dtype), x, &plan);
}

ir_value *step_cumulative(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 1);
    int d = below(random, x->type.rank);
    if (!x->type.dims[d]) return NULL;
    windows plan = single_elements(x->type.rank);
    plan.attrs[WINDOW_SIZES].at[d] = x->type.dims[d];
    plan.attrs[chance(random, 65) ? WINDOW_PAD_LOW : WINDOW_PAD_HIGH].at[d] = x->type.dims[d] - 1;
    return reduce_windows(random, random_combiner(random, x->type.dtype), x, &plan);
}

/* Orders by the first operand, or by the first two, and takes a pair for each operand. */
static ir_region *comparator(generator *random, ir_values operands, ir_direction direction,
                             bool two_keys) {
    ir_builder *builder = random->builder;
    ir_begin_region(builder);
    for (int i = 0; i < 2 * operands.count; i++)
        ir_parameter(builder, ir_tensor(operands.at[i / 2]->type.dtype, IR_NO_INTS));
    ir_value *const *pairs = builder->region->parameters.at;
    bool total = dtype_is(pairs[0]->type.dtype, KIND_FLOAT) && !two_keys && chance(random, 60);
    ir_value *before = build_op(random, IR_COMPARE, (ir_values){2, pairs},
                                ATTRS(IR_INTS(direction), IR_INTS(total)), NULL)
                           .at[0];
    if (two_keys) {
        ir_value *ties = ir_compare(builder, IR_EQ, pairs[0], pairs[1]);
        ties = ir_binary(builder, IR_AND, ties, ir_compare(builder, IR_LT, pairs[2], pairs[3]));
        before = ir_binary(builder, IR_OR, before, ties);
    }
    return ir_end_region(builder, IR_VALUES(before));
}

/* The gradient of pooling. */
ir_value *step_select_and_scatter(generator *random) {
    ir_builder *builder = random->builder;
    ir_value *x = without_nan(random, pick(random, KIND_INTEGER | KIND_FLOAT, 1));
    windows plan = random_windows(random, x->type.rank, false);
    double terms = (double)product_of(&plan.attrs[WINDOW_SIZES]);
    ir_value *source = pick_typed(random, reduce_windows(random, IR_MAXIMUM, x, &plan)->type);
    source = tamed(random, source, exact_limit(x->type.dtype) / terms);
    ir_value *zero = ir_identity(builder, IR_ADD, x->type.dtype);
    ir_region *regions[2] = {
        comparator(random, IR_VALUES(x), chance(random, 50) ? IR_GE : IR_LE, false)};
    regions[1] = ir_combiner(builder, IR_ADD, x->type.dtype);
    ir_request request = {IR_SELECT_AND_SCATTER, IR_VALUES(x, source, zero), window_attrs(&plan),
                          .region_count = 2, .regions = regions};
    return bounded(random, ir_build(builder, &request)->results.at[0],
                   bound_of(random, source) * terms);
}

ir_value *step_sort(generator *random) {
    ir_value *keys = without_nan(random, pick(random, KIND_REAL, 1)), *arrays[3] = {keys};
    int along = chance(random, 60) ? keys->type.rank - 1 : below(random, keys->type.rank);
    ir_values operands = {ONE_OF(random, int, 1, 1, 2, 2, 3), arrays};
    ir_type positions = ir_tensor(WF_I32, ir_shape(keys->type));
    if (operands.count > 1)
        arrays[1] = chance(random, 50) ? ir_iota(random->builder, positions, along)
                                       : pick_typed(random, positions);
    if (operands.count > 2)
        arrays[2] =
            pick_typed(random, ir_tensor(random_dtype(random, KIND_ANY), ir_shape(positions)));
    bool two_keys = operands.count > 1 && chance(random, 25);
    ir_region *order = comparator(random, operands, chance(random, 70) ? IR_LT : IR_GT, two_keys);
    ir_values sorted = build_op(random, IR_SORT, operands, ATTRS(IR_INTS(along)), order);
    EACH (i, sorted) offer(random, bounded(random, sorted.at[i], bound_of(random, arrays[i])));
    return NULL;
}

ir_value *step_top_k(generator *random) {
    ir_value *x = without_nan(random, pick(random, KIND_REAL, 1));
    int64_t length = x->type.dims[x->type.rank - 1];
    int64_t count = between(random, length > 0, chance(random, 70) ? min_i64(length, 5) : length);
    ir_values top = build_op(random, IR_TOP_K, IR_VALUES(x), ATTRS(IR_INTS(count)), NULL);
    offer(random, bounded(random, top.at[1], (double)length));
    return bounded(random, top.at[0], bound_of(random, x));
}

ir_value *step_random_bits(generator *random) {
    ir_type types[2] = {ir_tensor(WF_U64, IR_INTS(2)), pick(random, KIND_ANY, 0)->type};
    types[1].dtype = (wf_dtype)between(random, WF_U8, WF_U64);
    ir_value *state = pick_typed(random, types[0]);
    ir_request request = {IR_RANDOM_BITS, IR_VALUES(state), .type_count = 2, .types = types};
    ir_values results = ir_build(random->builder, &request)->results;
    offer(random, results.at[0]);
    return results.at[1];
}
