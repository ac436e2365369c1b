/* A stage within a persistent kernel: the block's threads go through its rows' points. */
#include "codegen/gpu/persistent/persistent.h"

#include "codegen/math/elementwise.h"
#include "support/integer.h"

int64_t take_threads(run_writer *w, int64_t count) {
    if (w->solo.number) return 0;
    count = round_up(count, WARP);
    int64_t first = w->next_thread + count <= w->run->threads ? w->next_thread : 0;
    w->next_thread = first + count;
    return first;
}

affine open_threads(run_writer *w, int64_t first, int64_t count) {
    ENSURE(!w->solo.number || count == 1);
    if (w->solo.number) return affine_constant(0);
    k_value *own = k_sub(k_get(w->thread_variable), k_int(w->k, WF_I32, first));
    if (count < w->run->threads)
        k_if(k_compare(IR_LT, k_bitcast(own, WF_U32), k_int(w->k, WF_U32, count)), false);
    return affine_of(w->space, own, (interval){0, count - 1});
}

static affine open_counter(run_writer *w, k_value *end, int64_t most) {
    if (most == 1 && end->op == K_CONSTANT) return affine_constant(0);
    return affine_of(w->space, k_for(k_index(w->k, 0), end, 1), (interval){0, most - 1});
}

/* Opens a test that the index is below `count`, unless it always is. */
static void open_below(run_writer *w, affine index, int64_t count) {
    k_value *inside = affine_within(w->space, index, 0, count);
    if (inside) k_if(inside, false);
}

static ir_dims block_shape(const run *r, ir_ints shape, int row_dimension) {
    ir_dims own = ir_dims_of(shape);
    if (row_dimension != UNDIVIDED)
        own.at[row_dimension] = shape.at[row_dimension] / r->rows * r->block_rows;
    return own;
}

static int64_t points_of(ir_ints shape) {
    return ir_elements(ir_tensor(WF_U8, shape));
}

/* The point at that place among the block's. In the last block its row may be past the end. */
static void find_point(run_writer *w, ir_ints own_shape, int row_dimension, affine place,
                       affine *point) {
    affine_unflatten(w->space, place, own_shape, point);
    if (row_dimension == UNDIVIDED) return;
    point[row_dimension] =
        affine_add_scaled(w->space, point[row_dimension], w->block, own_shape.at[row_dimension]);
}

static bool is_ragged(const run *r, int row_dimension) {
    return row_dimension != UNDIVIDED && r->rows % r->block_rows;
}

/* A multiple of the last dimensions' size, so that a thread keeps its indices along those. */
static int64_t threads_in_step(ir_ints shape, int64_t threads) {
    int64_t best = threads, period = 1;
    for (int d = shape.count - 1; d >= 0 && period * shape.at[d] <= threads; d--) {
        period *= shape.at[d];
        if (threads % period <= threads / 4) best = threads - threads % period;
    }
    return best;
}

void open_points(run_writer *w, ir_ints shape, int row_dimension, affine *point) {
    const run *r = w->run;
    ir_dims own = block_shape(r, shape, row_dimension);
    ir_ints own_shape = ir_dims_view(&own);
    int64_t count = points_of(own_shape);
    int64_t threads = count <= r->threads ? count : threads_in_step(own_shape, r->threads);
    affine thread = open_threads(w, take_threads(w, threads), threads);

    /* Where the rows come first, the last block just stops early. */
    bool stops_early = is_ragged(r, row_dimension) && count > threads &&
                       points_of((ir_ints){row_dimension, shape.at}) == 1;
    k_value *end = k_index(w->k, count);
    if (stops_early) {
        affine left = affine_scale(w->space, w->block, -count, points_of(shape));
        end = k_min(affine_emit(w->space, left, WF_I64), end);
    }
    k_value *rounds = k_index(w->k, count / threads);
    if (stops_early || count % threads) {
        affine slack = affine_scale(w->space, thread, -1, threads - 1);
        k_value *reach = k_convert(k_add(end, affine_emit(w->space, slack, WF_I64)), WF_U32);
        rounds = k_convert(k_div(reach, k_int(w->k, WF_U32, threads)), WF_I64);
    }
    affine round = open_counter(w, rounds, ceil_divide(count, threads));
    find_point(w, own_shape, row_dimension, affine_add_scaled(w->space, thread, round, threads),
               point);
    if (is_ragged(r, row_dimension) && !stops_early)
        open_below(w, point[row_dimension], shape.at[row_dimension]);
}

/* A stage's results under way: those of its reductions, its scan or its contraction. */
typedef struct {
    run_writer *w;
    const task *task;
    term_sharing how;
    ir_dims result_shape, term_shape; /* each is 1 along the other's dimensions */
    running_values running;
    int count;
    k_value **variables, **values;
} accumulation;

static void start_sums(accumulation *a, bool is_partial) {
    evaluator *e = a->w->e;
    if (is_product(e->stage))
        a->values[0] = k_bits(e->k, sum_dtype(e->stage), 0);
    else if (is_partial)
        running_neutral(e, a->running, a->values);
    else
        running_init(e, a->running, a->values);
    for (int i = 0; i < a->count; i++) a->variables[i] = k_variable(a->values[i], a->how.lanes);
}

static void get_sums(const accumulation *a) {
    for (int i = 0; i < a->count; i++) a->values[i] = k_get(a->variables[i]);
}

static void set_sums(const accumulation *a) {
    for (int i = 0; i < a->count; i++) k_set(a->variables[i], a->values[i]);
}

static void combine_sums(const accumulation *a, k_value *const *others) {
    if (is_product(a->task->stage))
        a->values[0] = k_add(a->values[0], others[0]);
    else
        running_combine(a->w->e, a->running, a->values, others);
}

static void spread_lanes(const accumulation *a, affine *result) {
    if (a->how.lanes == 1) return;
    affine *last = &result[a->result_shape.count - 1];
    index_space *space = a->w->space;
    *last = affine_add_scaled(space, affine_lane(space, a->how.lanes), *last, a->how.lanes);
}

static void add_term(const accumulation *a, const affine *result, affine term) {
    evaluator *e = a->w->e;
    const stage *s = e->stage;
    get_sums(a);
    if (is_product(s)) {
        k_set(a->variables[0], add_product_term(e, result, term, a->values[0]));
        return;
    }
    ir_op op = s->node ? s->node->op : IR_OP_COUNT;
    if (op == IR_CUMULATIVE && ir_attr(s->node, CUMULATIVE_REVERSE))
        term = affine_scale(&e->space, term, -1, a->task->terms - 1);
    affine point[WF_MAX_RANK];
    affine_unflatten(&e->space, term, ir_dims_view(&a->term_shape), point);
    EACH (d, s->domain) point[d] = affine_add_scaled(&e->space, point[d], result[d], 1);
    running_step(e, a->running, point, a->values);
    set_sums(a);
    if (op == IR_SCATTER) emit_scatter(e, point);
    if (op == IR_DYNAMIC_UPDATE_SLICE) emit_update(e, s->node, point);
    for (int i = 0; op == IR_CUMULATIVE && i < a->count; i++)
        evaluator_hold(e, a->running.values.at[i], a->values[i]);
    emit_maps(e, point);
    evaluator_drop_held(e);
}

static void store_sums(const accumulation *a, const affine *result) {
    evaluator *e = a->w->e;
    if (is_product(e->stage)) {
        const ir_value *product = e->stage->node->results.at[0];
        evaluator_hold(e, product, emit_convert(a->values[0], product->type.dtype));
        emit_maps(e, result);
        evaluator_drop_held(e);
        return;
    }
    for (int i = 0; e->stage->reductions.count && i < a->count; i++)
        store_element(e, a->running.values.at[i], reduced_offset(e, result), a->values[i]);
}

/* Each thread has results of its own, and takes their terms in order. */
static void write_unshared(accumulation *a) {
    run_writer *w = a->w;
    affine result[WF_MAX_RANK];
    open_points(w, ir_dims_view(&a->result_shape), a->task->row_dimension, result);
    spread_lanes(a, result);
    start_sums(a, false);
    const k_block *each_result = w->k->current;
    add_term(a, result, open_counter(w, k_index(w->k, a->task->terms), a->task->terms));
    k_end_to(w->k, each_result);
    get_sums(a);
    store_sums(a, result);
}

/* A thread's part in shared results. */
typedef struct {
    affine group, slot, member; /* thread = (group * slots + slot) * in_warp + member */
} seat;

static seat open_seats(const accumulation *a, int64_t first_thread, int64_t groups) {
    index_space *space = a->w->space;
    seat own;
    affine thread = open_threads(a->w, first_thread, groups * a->how.slots * a->how.in_warp);
    own.group = affine_divide(space, affine_divide(space, thread, a->how.in_warp, &own.member),
                              a->how.slots, &own.slot);
    return own;
}

/* Opens a test that the block has a result at that place. */
static void open_result(const accumulation *a, affine place, affine *result) {
    run_writer *w = a->w;
    int along = a->task->row_dimension;
    ir_dims own = block_shape(w->run, ir_dims_view(&a->result_shape), along);
    open_below(w, place, a->how.vectors);
    find_point(w, ir_dims_view(&own), along, place, result);
    if (is_ragged(w->run, along)) open_below(w, result[along], a->result_shape.at[along]);
    spread_lanes(a, result);
}

/* Leaves each thread with the sums of all that share its result in its warp. */
static void sum_in_warp(accumulation *a, seat own, affine place) {
    run_writer *w = a->w;
    const k_block *outside = w->k->current;
    start_sums(a, true);
    affine result[WF_MAX_RANK];
    open_result(a, place, result);
    int64_t sharers = a->how.in_warp * a->how.apart, terms = a->task->terms;
    affine first = affine_add_scaled(w->space, own.member, own.group, a->how.in_warp);
    k_value *rounds = k_index(w->k, terms / sharers);
    if (terms % sharers) {
        affine reach = affine_scale(w->space, first, -1, terms + sharers - 1);
        rounds = affine_emit(w->space, affine_divide(w->space, reach, sharers, NULL), WF_I64);
    }
    affine round = open_counter(w, rounds, ceil_divide(terms, sharers));
    add_term(a, result, affine_add_scaled(w->space, first, round, sharers));
    k_end_to(w->k, outside);

    get_sums(a);
    k_value **others = NEW_ARRAY(w->k->memory, k_value *, a->count);
    k_value *lane = k_and(k_get(w->thread_variable), k_int(w->k, WF_I32, WARP - 1));
    for (int64_t distance = a->how.in_warp / 2; distance; distance /= 2) {
        k_value *source = k_xor(lane, k_int(w->k, WF_I32, distance));
        for (int i = 0; i < a->count; i++) others[i] = k_from_thread(a->values[i], source);
        combine_sums(a, others);
    }
}

static void finish_shared(const accumulation *a, affine place) {
    affine result[WF_MAX_RANK];
    open_result(a, place, result);
    if (!is_product(a->task->stage)) running_add_init(a->w->e, a->running, a->values);
    store_sums(a, result);
}

static void write_in_warps(accumulation *a) {
    run_writer *w = a->w;
    seat own = open_seats(a, take_threads(w, a->how.slots * a->how.in_warp), 1);
    int64_t rounds = ceil_divide(a->how.vectors, a->how.slots);
    affine round = open_counter(w, k_index(w->k, rounds), rounds);
    affine place = affine_add_scaled(w->space, own.slot, round, a->how.slots);
    sum_in_warp(a, own, place);
    open_below(w, own.member, 1);
    finish_shared(a, place);
}

static k_address partial_address(const accumulation *a, int which, affine group, affine slot) {
    run_writer *w = a->w;
    int64_t elements = a->how.apart * a->how.slots * a->how.lanes;
    k_value *start = k_index(w->k, which * elements * (int64_t)sizeof(double));
    affine offset = affine_add_scaled(w->space, slot, group, a->how.slots);
    offset = affine_add_scaled(w->space, affine_lane(w->space, a->how.lanes), offset, a->how.lanes);
    return affine_address(w->space, k_advance(WF_U8, w->partials.global, start),
                          a->values[which]->dtype, offset);
}

static void write_across_warps(accumulation *a) {
    run_writer *w = a->w;
    if (!w->partials.global) w->partials.global = k_scratch(w->k, PARTIAL_BYTES);
    await_array(w, &w->partials, true);
    const k_block *outside = w->k->current;
    int64_t first_thread = take_threads(w, a->how.apart * a->how.slots * a->how.in_warp);
    seat own = open_seats(a, first_thread, a->how.apart);
    sum_in_warp(a, own, own.slot);
    open_below(w, own.member, 1);
    for (int i = 0; i < a->count; i++)
        k_store(partial_address(a, i, own.group, own.slot), a->values[i]);
    k_end_to(w->k, outside);

    run_barrier(w);
    await_array(w, &w->partials, false);
    note_accesses(w, a->task);
    affine slot = open_threads(w, take_threads(w, a->how.vectors), a->how.vectors);
    k_value **others = NEW_ARRAY(w->k->memory, k_value *, a->count);
    for (int64_t group = 0; group < a->how.apart; group++) {
        for (int i = 0; i < a->count; i++) {
            k_address address = partial_address(a, i, affine_constant(group), slot);
            (group ? others : a->values)[i] = k_load(a->values[i]->dtype, address);
        }
        if (group) combine_sums(a, others);
    }
    finish_shared(a, slot);
}

void write_stage(run_writer *w, const task *t) {
    const stage *s = t->stage;
    accumulation a = {w,
                      t,
                      share_terms(w->run, t),
                      ir_dims_of(s->domain),
                      ir_dims_of(s->domain),
                      running_values_of(w->e)};
    EACH (d, s->domain) (t->serial >> d & 1 ? &a.result_shape : &a.term_shape)->at[d] = 1;
    if (a.how.lanes > 1) a.result_shape.at[s->domain.count - 1] /= a.how.lanes;
    a.count = is_product(s) ? 1 : a.running.values.count;
    a.variables = NEW_ARRAY(w->k->memory, k_value *, a.count);
    a.values = NEW_ARRAY(w->k->memory, k_value *, a.count);
    if (a.how.apart > 1)
        write_across_warps(&a);
    else if (a.how.in_warp > 1)
        write_in_warps(&a);
    else
        write_unshared(&a);
}
