/* Steps that make loops and branches, whose regions are filled by further steps. */
#include "tests/random/generator.h"

enum { MAX_NESTING = 2, MAX_CARRIED = 3, MAX_TINY_CARRIED = 12 };
#define STATE_BOUND 100.0

/* A value of the type and within the bound, made from what the region has computed. */
static ir_value *region_result(generator *random, int first_in_region, ir_type type, double bound) {
    ir_value *x = random->pool.at[random->pool.count - 1];
    for (int i = first_in_region; i < random->pool.count; i++)
        if (ir_type_equal(random->pool.at[i]->type, type) && chance(random, 60))
            x = random->pool.at[i];
    return tamed(random, with_dtype(random, fitted(random, x, ir_shape(type)), type.dtype), bound);
}

static ir_values row_starts(generator *random, ir_value *row, int rank) {
    ir_value **starts = NEW_ARRAY(random->memory, ir_value *, rank);
    for (int d = 0; d < rank; d++) starts[d] = d ? filled(random, row->type, 0) : row;
    return (ir_values){rank, starts};
}

/* As a scan does: reads the counter's row of an array, and writes that row of another. */
static void read_row(generator *random, ir_value *x, ir_value *counter) {
    ir_dims sizes = ir_dims_of(ir_shape(x->type));
    sizes.at[0] = min_i64(sizes.at[0], 1);
    ir_values starts = row_starts(random, counter, sizes.count);
    offer(random, bounded(random, ir_dynamic_slice(random->builder, x, starts, VIEW(sizes)),
                          bound_of(random, x)));
}

static ir_value *write_row(generator *random, int first_in_region, ir_value *x, ir_value *counter) {
    ir_dims sizes = ir_dims_of(ir_shape(x->type));
    sizes.at[0] = min_i64(sizes.at[0], 1);
    ir_value *row = region_result(random, first_in_region, ir_tensor(x->type.dtype, VIEW(sizes)),
                                  bound_of(random, x));
    return ir_dynamic_update_slice(random->builder, x, row,
                                   row_starts(random, counter, sizes.count));
}

static bool is_tiny(const generator *random) {
    return random->max_elements <= TINY_ELEMENTS;
}

/* An array that a loop of tiny values uses a row at a time. It is too large for the pool. */
static bool is_table(const generator *random, ir_type type) {
    return ir_elements(type) > 2 * random->max_elements;
}

static ir_value *nearby_row(generator *random, ir_value *counter) {
    ir_value *shift = filled(random, counter->type, (double)between(random, -1, 2));
    return ir_binary(random->builder, IR_ADD, counter, shift);
}

static ir_region *loop_condition(generator *random, ir_values state, ir_value *trips) {
    ir_begin_region(random->builder);
    EACH (i, state) ir_parameter(random->builder, state.at[i]->type);
    ir_value *const *now = random->builder->region->parameters.at;
    ir_value *more = ir_compare(random->builder, IR_LT, now[0], trips);
    if (!is_table(random, now[1]->type) &&
        chance(random, 20)) { /* it may also end early, on account of its state */
        ir_dims all = ir_dims_range(0, now[1]->type.rank);
        ir_value *sum =
            ir_reduce(random->builder, IR_ADD, with_dtype(random, now[1], WF_I32), VIEW(all));
        ir_value *rest = ir_binary(random->builder, IR_AND, sum, filled(random, sum->type, 7));
        more = ir_binary(random->builder, IR_AND, more, with_dtype(random, rest, WF_BOOL));
    }
    return ir_end_region(random->builder, IR_VALUES(more));
}

static ir_value *write_rows(generator *random, ir_value *x, ir_value *counter);

static ir_value *write_rows_in_branches(generator *random, ir_value *x, ir_value *counter) {
    ir_region *regions[2];
    for (int branch = 0, first = random->pool.count; branch < 2; branch++) {
        ir_begin_region(random->builder);
        take_steps(random, below(random, 3));
        ir_value *given = chance(random, 65) ? write_rows(random, x, counter) : x;
        regions[branch] = ir_end_region(random->builder, IR_VALUES(given));
        random->pool.count = first;
    }
    ir_value *index = ir_binary(random->builder, IR_AND, nearby_row(random, counter),
                                filled(random, counter->type, 1));
    ir_request request = {IR_CASE, IR_VALUES(index), .region_count = 2, .regions = regions};
    return ir_build(random->builder, &request)->results.at[0];
}

static ir_value *write_rows_in_a_loop(generator *random, ir_value *x, ir_value *counter) {
    ir_builder *builder = random->builder;
    ir_values state = IR_VALUES(filled(random, counter->type, 0), x);
    ir_value *trips = chance(random, 50) ? filled(random, counter->type, 3) : counter;
    ir_region *regions[2] = {loop_condition(random, state, trips)};
    int first = random->pool.count;
    ir_begin_region(builder);
    ir_value *inner = ir_parameter(builder, counter->type);
    ir_value *array = bounded(random, ir_parameter(builder, x->type), bound_of(random, x));
    ir_value *next = ir_binary(builder, IR_ADD, inner, filled(random, inner->type, 1));
    regions[1] = ir_end_region(builder, IR_VALUES(next, write_rows(random, array, inner)));
    random->pool.count = first;
    ir_request request = {IR_WHILE, state, .region_count = 2, .regions = regions};
    return ir_build(builder, &request)->results.at[1];
}

/* Writes a few rows, perhaps in branches and loops, and reads both the old array and the new. */
static ir_value *write_rows(generator *random, ir_value *x, ir_value *counter) {
    do {
        ir_value *old = x;
        if (chance(random, 50)) read_row(random, old, nearby_row(random, counter));
        int way = random->builder->region->depth > MAX_NESTING ? 0 : below(random, 5);
        if (way == 3)
            x = write_rows_in_branches(random, x, counter);
        else if (way == 4)
            x = write_rows_in_a_loop(random, x, counter);
        else
            x = write_row(random, random->pool.count, x, nearby_row(random, counter));
        bounded(random, x, bound_of(random, old));
        if (chance(random, 50))
            read_row(random, chance(random, 50) ? old : x, nearby_row(random, counter));
    } while (chance(random, 35));
    return x;
}

/* The state is a counter, then values with the given bounds. */
static ir_region *loop_body(generator *random, ir_values state, const double *bounds) {
    ir_builder *builder = random->builder;
    ir_value *before[1 + MAX_TINY_CARRIED], *after[1 + MAX_TINY_CARRIED];
    int first = random->pool.count;
    ir_begin_region(builder);
    EACH (i, state) {
        before[i] = bounded(random, ir_parameter(builder, state.at[i]->type), bounds[i]);
        offer(random, before[i]);
    }
    if (chance(random, 35)) read_row(random, pick(random, KIND_ANY, 1), before[0]);
    take_steps(random, 1 + below(random, is_tiny(random) ? 10 : 4));
    after[0] = ir_binary(builder, IR_ADD, before[0], filled(random, before[0]->type, 1));
    for (int i = 1; i < state.count; i++) {
        ir_type type = before[i]->type;
        if (is_table(random, type) || (type.rank && chance(random, 15))) {
            after[i] = write_rows(random, before[i], before[0]);
        } else if (type.rank && chance(random, 15)) {
            after[i] = write_row(random, first, before[i], before[0]);
        } else if (state.count > 1 + MAX_CARRIED && ir_type_equal(type, before[i - 1]->type)) {
            ir_value *sum = ir_binary(builder, IR_ADD, before[i], before[i - 1]); /* like ops */
            after[i] = tamed(random, sum, bounds[i]);
        } else if (chance(random, 35)) {
            ir_value *term = region_result(random, first, type, UNBOUNDED);
            after[i] = tamed(random, ir_binary(builder, IR_ADD, before[i], term), bounds[i]);
        } else {
            after[i] = region_result(random, first, type, bounds[i]);
        }
    }
    random->pool.count = first;
    return ir_end_region(builder, (ir_values){state.count, after});
}

/* Of integers, which wrap. Its elements depend on others along that dimension alone. */
static ir_value *stirred_along(generator *random, ir_value *x, int dimension) {
    ir_builder *builder = random->builder;
    int64_t size = x->type.dims[dimension], cut = between(random, 1, size - 1);
    ir_value *start = ir_slice_along(builder, x, dimension, 0, cut), *other;
    switch (below(random, 4)) {
    case 0:
        other = ir_concatenate(
            builder, IR_VALUES(ir_slice_along(builder, x, dimension, cut, size), start), dimension);
        break;
    case 1:
        other = ir_pad_along(builder, start, filled(random, ir_tensor(WF_I32, IR_NO_INTS), 1),
                             dimension, size - cut, 0);
        break;
    case 2: other = ir_reverse(builder, x, IR_INTS(dimension)); break;
    default:
        other = reduce_and_spread(random, ONE_OF(random, ir_op, IR_ADD, IR_MAXIMUM), x,
                                  &(ir_dims){1, {dimension}});
    }
    other = ir_binary(builder, IR_MULTIPLY, other, filled(random, x->type, 2));
    return bounded(random, ir_binary(builder, IR_ADD, x, other), UNBOUNDED);
}

/* A loop over a batch whose items mostly never meet, so that a GPU's blocks can share them out. */
static ir_value *batch_loop(generator *random) {
    enum { RANK = 3, TRIPS = 9, LARGE_BATCH = 700 };
    ir_builder *builder = random->builder;
    int batch = below(random, RANK);
    bool has_many = chance(random, 40);
    ir_dims shape = {0};
    for (int d = 0; d < RANK; d++) ir_dims_push(&shape, between(random, 2, has_many ? 3 : 13));
    shape.at[batch] =
        has_many ? between(random, LARGE_BATCH, 2 * LARGE_BATCH) : between(random, 2, 30);
    ir_type scalar = ir_tensor(WF_I32, IR_NO_INTS), type = ir_tensor(WF_I32, VIEW(shape));
    ir_values state = IR_VALUES(filled(random, scalar, 0), new_argument(random, type));
    ir_region *regions[2] = {loop_condition(random, state, filled(random, scalar, TRIPS))};
    ir_begin_region(builder);
    ir_value *counter = ir_parameter(builder, scalar), *x = ir_parameter(builder, type);
    x = ir_binary(builder, IR_ADD, x, ir_broadcast(builder, counter, VIEW(shape), IR_NO_INTS));
    for (int64_t left = between(random, 1, 3); left; left--) {
        int along = chance(random, 10) ? batch : (batch + 1 + below(random, RANK - 1)) % RANK;
        x = stirred_along(random, bounded(random, x, UNBOUNDED), along);
    }
    counter = ir_binary(builder, IR_ADD, counter, filled(random, scalar, 1));
    regions[1] = ir_end_region(builder, IR_VALUES(counter, x));
    ir_request request = {IR_WHILE, state, .region_count = 2, .regions = regions};
    x = ir_build(builder, &request)->results.at[1];
    x = ir_binary(builder, IR_XOR, x, ir_iota(builder, type, batch));
    return bounded(random, ir_reduce(builder, IR_ADD, x, IR_INTS(batch)), UNBOUNDED);
}

ir_value *step_loop(generator *random) {
    if (random->builder->region->depth >= MAX_NESTING) return NULL;
    if (!is_tiny(random) && !random->builder->region->depth && chance(random, 15))
        return batch_loop(random);
    ir_type scalar = ir_tensor(WF_I32, IR_NO_INTS);
    int most_trips = random->max_elements > 10000 || random->builder->region->depth ? 3 : 11;
    ir_value *trips = chance(random, 60)
                          ? filled(random, scalar, below(random, most_trips + 1))
                          : tamed(random, new_indices(random, scalar, 9), most_trips);
    ir_value *initial[1 + MAX_TINY_CARRIED] = {filled(random, scalar, 0)};
    double bounds[1 + MAX_TINY_CARRIED] = {most_trips};
    bool has_many_scalars = is_tiny(random) && chance(random, 15);
    ir_values state = {has_many_scalars ? 1 + MAX_TINY_CARRIED : 2 + below(random, MAX_CARRIED),
                       initial};
    for (int i = 1; i < state.count; i++) {
        ir_value *x = i > 1 && !is_tiny(random) && chance(random, 50)
                          ? pick_typed(random, initial[1]->type)
                          : pick(random, KIND_ANY, 0);
        if (has_many_scalars && i > 2) x = new_argument(random, ir_tensor(WF_F32, IR_NO_INTS));
        if (is_tiny(random) && i == 1 && !random->builder->region->depth && chance(random, 50)) {
            ir_ints table = IR_INTS(2 * TINY_ELEMENTS + 1, between(random, 1, 6));
            x = new_argument(random, ir_tensor(x->type.dtype, table));
        }
        bounds[i] = chance(random, 60) ? UNBOUNDED : STATE_BOUND;
        initial[i] = tamed(random, x, bounds[i]);
    }
    ir_region *regions[2] = {loop_condition(random, state, trips)};
    regions[1] = loop_body(random, state, bounds);
    ir_request request = {IR_WHILE, state, .region_count = 2, .regions = regions};
    ir_values results = ir_build(random->builder, &request)->results;
    for (int i = 1; i < state.count; i++) offer(random, bounded(random, results.at[i], bounds[i]));
    if (is_table(random, initial[1]->type)) {
        ir_value *top = ir_slice_along(random->builder, results.at[1], 0, 0, most_trips + 3);
        return bounded(random, top, bounds[1]);
    }
    return NULL;
}

ir_value *step_branch(generator *random) {
    enum { MOST_BRANCHES = 3 };
    if (random->builder->region->depth >= MAX_NESTING) return NULL;
    int branches = 1 + below(random, MOST_BRANCHES), count = 1 + below(random, MAX_CARRIED);
    ir_value *index = new_indices(random, ir_tensor(WF_I32, IR_NO_INTS), branches);
    ir_type types[MAX_CARRIED];
    for (int i = 0; i < count; i++) types[i] = pick(random, KIND_ANY, 0)->type;
    ir_region *regions[MOST_BRANCHES];
    for (int branch = 0, first = random->pool.count; branch < branches; branch++) {
        ir_begin_region(random->builder);
        take_steps(random, below(random, 4));
        ir_value *given[MAX_CARRIED];
        for (int i = 0; i < count; i++) given[i] = region_result(random, 0, types[i], UNBOUNDED);
        regions[branch] = ir_end_region(random->builder, (ir_values){count, given});
        random->pool.count = first;
    }
    ir_request request = {IR_CASE, IR_VALUES(index), .region_count = branches, .regions = regions};
    ir_values results = ir_build(random->builder, &request)->results;
    EACH (i, results) offer(random, results.at[i]);
    return NULL;
}

ir_value *step_barrier(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 0), *y = pick(random, KIND_ANY, 0);
    ir_values results = build_op(random, IR_BARRIER, IR_VALUES(x, y), NULL, NULL);
    offer(random, bounded(random, results.at[0], bound_of(random, x)));
    return bounded(random, results.at[1], bound_of(random, y));
}
