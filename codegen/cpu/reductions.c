/* The bodies of reductions and scans. */
#include "codegen/cpu/nest_writer.h"

#include "support/integer.h"

static void store_running(nest_writer *w) {
    affine point[WF_MAX_RANK];
    current_point(w, point);
    affine offset = is_op(w, IR_CUMULATIVE) ? affine_flatten(&w->e->space, w->stage->domain, point)
                                            : reduced_offset(w->e, point);
    EACH (i, w->running.values) store_element(w->e, w->running.values.at[i], offset, w->values[i]);
}

static void declare_variables(nest_writer *w, int lanes) {
    EACH (i, w->running.values) w->variables[i] = k_variable(w->values[i], lanes);
}

static void read_variables(nest_writer *w) {
    EACH (i, w->running.values) w->values[i] = k_get(w->variables[i]);
}

static void forget_reduced_counters(nest_writer *w) {
    EACH (i, *w->shape)
        if (w->shape->at[i].is_reduced) w->counters[i] = affine_constant(0);
}

static void accumulate(nest_writer *w) {
    affine point[WF_MAX_RANK];
    current_point(w, point);
    read_variables(w);
    k_value **before = COPY_ARRAY(w->k->memory, k_value *, w->values, w->running.values.count);
    running_step(w->e, w->running, point, w->values);
    k_value *counted = w->shape->at[w->shape->vector].is_reduced ? w->e->lane_mask : NULL;
    EACH (i, w->running.values) k_set(w->variables[i], k_select(counted, w->values[i], before[i]));
    emit_maps(w->e, point);
    if (is_op(w, IR_CUMULATIVE)) store_running(w);
}

static void accumulate_row(nest_writer *w) {
    if (w->shape->tile == NO_LOOP)
        vector_loop(w, accumulate);
    else
        tile_loops(w, NULL, accumulate);
}

/* Each lane has a result of its own, or there is one lane. */
static void reduce_in_order(nest_writer *w) {
    running_init(w->e, w->running, w->values);
    declare_variables(w, w->shape->lanes);
    scalar_loops(w, true, w->shape->at[w->shape->vector].is_reduced ? accumulate_row : accumulate);
    if (is_op(w, IR_CUMULATIVE)) return;
    forget_reduced_counters(w);
    read_variables(w);
    store_running(w);
}

static void reduce_columns(nest_writer *w) {
    vector_loop(w, reduce_in_order);
}

static void accumulate_tiles(nest_writer *w) {
    tile_loops(w, &w->columns, accumulate);
}

/* Each lane has a result of its own, and some inputs lie along a reduced loop. */
static void reduce_transposed_columns(nest_writer *w) {
    const nest *shape = w->shape;
    const k_block *outside = w->k->current;
    open_steps(w, shape->vector, 0, ceil_divide(shape->at[shape->vector].size, shape->lanes),
               shape->lanes, &w->columns);
    running_init(w->e, w->running, w->values);
    declare_variables(w, shape->lanes);
    scalar_loops(w, true, accumulate_tiles);
    lay_lanes_along(w, shape->vector, w->columns);
    forget_reduced_counters(w);
    read_variables(w);
    store_running(w);
    evaluator_use_all_lanes(w->e);
    k_end_to(w->k, outside);
}

static void start_lanes(nest_writer *w) {
    running_neutral(w->e, w->running, w->values);
    declare_variables(w, w->shape->lanes);
}

static void fold_lanes(nest_writer *w) {
    forget_reduced_counters(w);
    read_variables(w);
    running_fold_lanes(w->e, w->running, w->values, w->shape->lanes, 1);
    running_add_init(w->e, w->running, w->values);
    store_running(w);
}

/* The lanes hold parts of one result, and are folded in halves at the end. */
static void reduce_across_lanes(nest_writer *w) {
    start_lanes(w);
    scalar_loops(w, true, accumulate_row);
    fold_lanes(w);
}

/* One round of a fold of many vectors: the pair at `pair` becomes one, whose lanes each combine two
 * neighbours. */
static void fold_pair(nest_writer *w, k_value *const *queues, k_value *pair, int width) {
    kernel *k = w->k;
    k_value **odd = NEW_ARRAY(k->memory, k_value *, w->running.values.count);
    int64_t picks[2][K_MAX_LANES];
    for (int lane = 0; lane < 2 * width; lane++) picks[lane % 2][lane / 2] = lane;
    k_value *first = k_mul(pair, k_index(k, 2 * (int64_t)width));
    k_value *second = k_add(first, k_index(k, width));
    EACH (i, w->running.values) {
        wf_dtype dtype = w->running.values.at[i]->type.dtype;
        k_value *x = k_load(dtype, k_run(queues[i], first, width));
        k_value *y = k_load(dtype, k_run(queues[i], second, width));
        w->values[i] = k_shuffle(x, y, width, picks[0]);
        odd[i] = k_shuffle(x, y, width, picks[1]);
    }
    running_combine(w->e, w->running, w->values, odd);
}

static void enqueue(nest_writer *w, k_value *const *queues, k_value *position, int width) {
    k_value *offset = k_mul(position, k_index(w->k, width));
    EACH (i, w->running.values) k_store(k_run(queues[i], offset, width), w->values[i]);
}

/* Folding one row's lanes leaves most of them idle. So as many rows as there are lanes each put
 * their vector in a queue, and the first two of that are folded into one at its end, until one
 * vector holds every row's result. */
static void reduce_rows_together(nest_writer *w) {
    kernel *k = w->k;
    index_space *space = &w->e->space;
    int loop = w->shape->folded, width = w->shape->folded_rows;
    int64_t size = w->shape->at[loop].size;
    k_value **queues = NEW_ARRAY(k->memory, k_value *, w->running.values.count);
    EACH (i, w->running.values)
        queues[i] = k_scratch(k, (int64_t)2 * width * width *
                                     dtype_size(w->running.values.at[i]->type.dtype));
    affine start;
    const k_block *outside = k->current;
    open_steps(w, loop, 0, ceil_divide(size, width), width, &start);
    const k_block *each_group = k->current;
    affine row = open_stretch(w, (stretch){loop, start, width}, 1);
    w->counters[loop] = affine_add_scaled(space, start, row, 1);
    start_lanes(w);
    scalar_loops(w, true, accumulate_row);
    read_variables(w);
    running_fold_lanes(w->e, w->running, w->values, w->shape->lanes, width);
    enqueue(w, queues, affine_emit(space, row, WF_I64), width);
    k_end_to(k, each_group);

    k_value *pair = k_for(k_index(k, 0), k_index(k, width - 1), 1);
    fold_pair(w, queues, pair, width);
    enqueue(w, queues, k_add(pair, k_index(k, width)), width);
    k_end(k);

    k_value *last = k_index(k, (int64_t)(2 * width - 2) * width);
    EACH (i, w->running.values)
        w->values[i] = k_load(w->running.values.at[i]->type.dtype, k_run(queues[i], last, width));
    running_add_init(w->e, w->running, w->values);
    forget_reduced_counters(w);
    w->counters[loop] = affine_add_scaled(space, start, affine_lane(space, width), 1);
    evaluator_limit_lanes(w->e, w->counters[loop], size);
    store_running(w);
    evaluator_use_all_lanes(w->e);
    k_end_to(k, outside);
}

/* Each of the rows has variables of its own. */
static void each_jammed_row(nest_writer *w, nest_body *body) {
    k_value **first = w->variables;
    for (int i = 0; i < JAMMED_STEPS; i++, w->variables += w->running.values.count) {
        w->counters[w->shape->jammed] = w->jammed[i];
        body(w);
    }
    w->variables = first;
}

static void accumulate_jammed(nest_writer *w) {
    each_jammed_row(w, accumulate);
}

static void accumulate_jammed_rows(nest_writer *w) {
    vector_loop(w, accumulate_jammed);
}

/* Several rows at once. Past the end of the loop the last is repeated, and stored again. */
static void reduce_jammed_rows(nest_writer *w) {
    index_space *space = &w->e->space;
    int64_t size = w->shape->at[w->shape->jammed].size;
    affine start;
    const k_block *outside = w->k->current;
    open_steps(w, w->shape->jammed, 0, ceil_divide(size, JAMMED_STEPS), JAMMED_STEPS, &start);
    for (int i = 0; i < JAMMED_STEPS; i++) {
        w->jammed[i] = affine_scale(space, start, 1, i);
        if (affine_range(w->jammed[i]).high < size) continue;
        k_value *row = k_min(affine_emit(space, w->jammed[i], WF_I64), k_index(w->k, size - 1));
        w->jammed[i] = affine_of(space, row, (interval){0, size - 1});
    }
    each_jammed_row(w, start_lanes);
    scalar_loops(w, true, accumulate_jammed_rows);
    each_jammed_row(w, fold_lanes);
    k_end_to(w->k, outside);
}

static void start_in_memory(nest_writer *w) {
    running_init(w->e, w->running, w->values);
    store_running(w);
}

static void accumulate_in_memory(nest_writer *w) {
    affine point[WF_MAX_RANK];
    for (int step = 0; step < max_i64(w->jammed_count, 1); step++) {
        if (w->jammed_count) w->counters[w->shape->jammed] = w->jammed[step];
        current_point(w, point);
        for (int i = 0; !step && i < w->running.values.count; i++)
            w->values[i] =
                load_element(w->e, w->running.values.at[i], reduced_offset(w->e, point), NULL);
        running_step(w->e, w->running, point, w->values);
        emit_maps(w->e, point);
    }
    store_running(w);
}

static void accumulate_row_in_memory(nest_writer *w) {
    vector_loop(w, accumulate_in_memory);
}

/* Several rows at once, and then those that are left over one at a time. */
static void accumulate_jammed_in_memory(nest_writer *w) {
    int64_t size = w->shape->at[w->shape->jammed].size;
    for (int64_t done = 0, count = JAMMED_STEPS; done < size;
         done = size / count * count, count = 1) {
        affine start;
        const k_block *outside = w->k->current;
        open_steps(w, w->shape->jammed, done, size / count, count, &start);
        w->jammed_count = (int)count;
        for (int i = 0; i < count; i++) w->jammed[i] = affine_scale(&w->e->space, start, 1, i);
        accumulate_row_in_memory(w);
        k_end_to(w->k, outside);
    }
}

/* Wide rows are read whole and in order, against a row of results that stays in cache. */
static void reduce_rows_in_memory(nest_writer *w) {
    if (w->shape->jammed != NO_LOOP) w->counters[w->shape->jammed] = affine_constant(0);
    vector_loop(w, start_in_memory);
    scalar_loops(w, true,
                 w->shape->jammed == NO_LOOP ? accumulate_row_in_memory
                                             : accumulate_jammed_in_memory);
}

/* Scans one vector by doubling, then combines in what came before it. */
static void scan_vector(nest_writer *w) {
    int lanes = w->shape->lanes;
    int count = w->running.values.count;
    affine point[WF_MAX_RANK];
    current_point(w, point);
    k_value **own = NEW_ARRAY(w->k->memory, k_value *, count);
    for (int i = 0; i < count; i++)
        own[i] = k_splat(evaluate(w->e, w->stage->node->operands.at[i], point, NULL), lanes);
    int64_t picks[K_MAX_LANES];
    for (int distance = 1; distance < lanes; distance *= 2) {
        for (int lane = 0; lane < lanes; lane++)
            picks[lane] = lane < distance ? lane : lane - distance;
        for (int i = 0; i < count; i++) w->values[i] = k_shuffle(own[i], NULL, lanes, picks);
        running_combine(w->e, w->running, w->values, own);
        for (int lane = 0; lane < lanes; lane++)
            picks[lane] = lane < distance ? lane : lanes + lane;
        for (int i = 0; i < count; i++)
            own[i] = k_shuffle(own[i], k_splat(w->values[i], lanes), lanes, picks);
    }
    read_variables(w);
    running_combine(w->e, w->running, w->values, own);
    store_running(w);
    for (int lane = 0; lane < lanes; lane++) picks[lane] = lanes - 1;
    for (int i = 0; i < count; i++)
        k_set(w->variables[i], k_shuffle(k_splat(w->values[i], lanes), NULL, lanes, picks));
}

static void scan_across_lanes(nest_writer *w) {
    running_init(w->e, w->running, w->values);
    declare_variables(w, w->shape->lanes);
    vector_loop(w, scan_vector);
}

nest_body *running_body(const nest_writer *w) {
    const nest *shape = w->shape;
    if (!shape->at[shape->vector].is_reduced && shape->tile != NO_LOOP)
        return reduce_transposed_columns;
    if (!shape->at[shape->vector].is_reduced)
        return shape->accumulates_in_memory ? reduce_rows_in_memory : reduce_columns;
    if (shape->jammed != NO_LOOP) return reduce_jammed_rows;
    if (shape->folded != NO_LOOP) return reduce_rows_together;
    if (shape->lanes == 1) return reduce_in_order;
    return is_op(w, IR_CUMULATIVE) ? scan_across_lanes : reduce_across_lanes;
}
