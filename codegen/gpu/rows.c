/* Maps and reductions on a GPU. A block takes a few rows through all the launch's stages, with what
 * passes between them in shared memory. In each stage its threads form teams, one for each result
 * under way, which lie along the stage's grain. A plain map is the case of teams of one. The order
 * of every sum follows from the shapes. */
#include "codegen/gpu/grain.h"
#include "codegen/gpu/team.h"

#include "support/integer.h"

/* How a block does one stage. */
typedef struct {
    const stage *stage;
    stage_grain grain;
    int64_t results, terms; /* in the whole stage, and for each result */
    /* Lanes that cannot be neighbours lie a row of threads apart, so that each is coalesced. */
    stage_lanes lanes;
    int64_t span; /* the block's results */
    team_shape teams;
} stage_plan;

typedef struct {
    LIST(stage_plan) stages;
    int64_t rows, block_rows, threads;
} launch_plan;

/* Planning. */

static int64_t neighbours(const stage_plan *p) {
    return p->lanes.are_neighbours ? p->lanes.most : 1;
}

/* The most threads that one stage could keep busy on that many rows. */
static int64_t threads_wanted(const launch_plan *plan, int64_t rows) {
    int64_t most = 1;
    EACH (i, plan->stages) {
        const stage_plan *p = &plan->stages.at[i];
        int64_t points = p->results / plan->rows * rows * (p->grain.shares_terms ? p->terms : 1);
        most = max_i64(most, ceil_divide(points, neighbours(p)));
    }
    return most;
}

/* How many of those shares a thread should take, so that what it does only once is a small part. */
static int64_t shares_of_a_thread(const stage_plan *p) {
    enum { ROW_VECTORS = 4, COLUMN_VECTORS = 256 };
    int64_t vectors = 1;
    if (p->grain.shares_terms) vectors = p->grain.is_along_terms ? ROW_VECTORS : COLUMN_VECTORS;
    return vectors * p->lanes.most / neighbours(p);
}

static int64_t shared_row_bytes(const fusion *fused, const launch *l) {
    int64_t bytes = 0;
    EACH (i, l->stages)
        EACH (j, l->stages.at[i]->outputs) {
            const ir_value *output = l->stages.at[i]->outputs.at[j];
            if (fused->facts[output->id].in_block) bytes += ir_bytes(output->type) / l->rows;
        }
    return bytes;
}

int64_t fewest_block_rows(const stage *s, int64_t rows) {
    return min_i64(rows, ceil_divide(grain_of(s).run, points_in(s, ~s->reduced) / rows));
}

/* Blocks grow until their threads have enough to do, as long as there are still enough of them. */
static int64_t choose_block_rows(const fusion *fused, const launch *l, const launch_plan *plan) {
    enum { FEWEST_THREADS = 128 };
    const grid_costs *costs = &fused->target->costs.grid;
    int64_t rows = 1, shares = 1;
    EACH (i, plan->stages) {
        rows = max_i64(rows, fewest_block_rows(plan->stages.at[i].stage, plan->rows));
        shares = max_i64(shares, shares_of_a_thread(&plan->stages.at[i]));
    }
    int64_t most_rows = plan->rows, row_bytes = shared_row_bytes(fused, l);
    if (row_bytes) most_rows = min_i64(most_rows, costs->shared_bytes / row_bytes);
    int64_t enough_blocks = costs->multiprocessors * BUSY_THREADS / BLOCK_THREADS;
    for (; rows < most_rows; rows *= 2) {
        if (2 * rows * row_bytes > costs->shared_bytes) break;
        if (threads_wanted(plan, 2 * rows) > BLOCK_THREADS * shares) break;
        bool is_tiny = threads_wanted(plan, rows) < FEWEST_THREADS;
        if (!is_tiny && plan->rows / (2 * rows) < enough_blocks) break;
    }
    return clamp_i64(rows, 1, max_i64(most_rows, 1));
}

/* As many as there are elements for, among that many threads. */
static void limit_spaced_lanes(stage_plan *p, int64_t elements, int64_t threads) {
    while (!p->lanes.are_neighbours && p->lanes.most > ceil_divide(elements, threads))
        p->lanes.most /= 2;
}

static int result_lanes(const stage_plan *p) {
    return p->grain.is_along_terms ? 1 : p->lanes.most;
}

static void form_teams(stage_plan *p, int64_t threads) {
    int64_t size = 1;
    if (p->grain.is_along_terms) {
        int64_t whole_line = min_i64(LINE_BYTES / (p->lanes.bytes * neighbours(p)), WARP);
        size = max_i64(threads / power_of_two_from(p->span), whole_line);
        size = min_i64(size, power_of_two_from(p->terms / neighbours(p)));
        limit_spaced_lanes(p, p->grain.is_ordered ? 1 : p->terms, size);
    } else {
        p->lanes.are_neighbours &= p->span % p->lanes.most == 0;
        limit_spaced_lanes(p, p->span, threads);
        if (p->grain.shares_terms)
            size = max_i64(threads / power_of_two_from(p->span / neighbours(p)), 1);
    }
    team_shape teams = {threads / size, size, .are_together = p->grain.is_along_terms};
    p->teams = with_small_exchange(p->stage, teams, result_lanes(p));
}

static launch_plan plan_launch(arena *memory, const fusion *fused, const launch *l) {
    launch_plan plan = {0};
    EACH (i, l->stages) {
        const stage *s = l->stages.at[i];
        stage_plan p = {s, grain_of(s), points_in(s, ~s->reduced), points_in(s, s->reduced)};
        p.lanes = lanes_for(fused, s, p.grain);
        PUSH(memory, plan.stages, p);
    }
    plan.rows = l->rows ? l->rows : plan.stages.at[0].results;
    plan.block_rows = choose_block_rows(fused, l, &plan);
    plan.threads =
        clamp_i64(power_of_two_from(threads_wanted(&plan, plan.block_rows)), WARP, BLOCK_THREADS);
    EACH (i, plan.stages) {
        stage_plan *p = &plan.stages.at[i];
        p->span = p->results / plan.rows * plan.block_rows;
        form_teams(p, plan.threads);
    }
    return plan;
}

/* The kernel. */

static affine with_neighbours(const grid *g, affine vector, int lanes) {
    return grid_offset(g, vector, lanes, affine_lane(g->space, lanes));
}

static affine with_spaced_lanes(const grid *g, affine first, int lanes, int64_t spacing) {
    return grid_offset(g, affine_lane(g->space, lanes), spacing, first);
}

static void limit_lanes(const grid *g, affine index, int64_t count) {
    g->e->lane_mask = k_and(g->e->lane_mask, affine_within(g->space, index, 0, count));
}

/* Opens the tests that the thread has a result in that round, and gives its offset. */
static affine open_results(const team *t, const stage_plan *p, affine round) {
    const grid *g = t->g;
    int lanes = result_lanes(p);
    evaluator_use_all_lanes(g->e);
    if (lanes == 1 || p->lanes.are_neighbours) {
        affine vector = grid_offset(g, round, p->teams.count, t->index);
        grid_guard(g, &vector, p->span / lanes);
        vector = grid_offset(g, g->block, p->span / lanes, vector);
        grid_guard(g, &vector, p->results / lanes);
        return with_neighbours(g, vector, lanes);
    }
    affine within = grid_offset(g, round, p->teams.count * lanes, t->index);
    grid_guard(g, &within, p->span);
    affine first = grid_offset(g, g->block, p->span, within);
    grid_guard(g, &first, p->results);
    limit_lanes(g, with_spaced_lanes(g, within, lanes, p->teams.count), p->span);
    affine result = with_spaced_lanes(g, first, lanes, p->teams.count);
    limit_lanes(g, result, p->results);
    return result;
}

/* Opens a loop over a member's share of `count`, which is every `step`th from its own number. */
static affine open_strides(const team *t, int64_t step, int64_t count) {
    affine index;
    if (count % step) {
        grid_stride(t->g, t->member, step, count, &index);
        return index;
    }
    grid_stride(t->g, affine_constant(0), 1, count / step, &index);
    return grid_offset(t->g, index, step, t->member);
}

/* Opens a loop over the member's terms. Where their order matters, they are one stretch. */
static affine open_terms(const team *t, const stage_plan *p) {
    const grid *g = t->g;
    int lanes = p->lanes.most / result_lanes(p);
    int64_t size = p->teams.size;
    if (p->grain.is_ordered) {
        int64_t stretch = ceil_divide(p->terms / lanes, size);
        affine vector;
        grid_stride(g, affine_constant(0), 1, stretch, &vector);
        vector = grid_offset(g, t->member, stretch, vector);
        grid_guard(g, &vector, p->terms / lanes);
        return with_neighbours(g, vector, lanes);
    }
    if (lanes == 1 || p->lanes.are_neighbours)
        return with_neighbours(g, open_strides(t, size, p->terms / lanes), lanes);
    affine term = with_spaced_lanes(g, open_strides(t, size * lanes, p->terms), lanes, size);
    limit_lanes(g, term, p->terms);
    return term;
}

static k_value **step_in_order(const team *t, const affine *point, k_value **values, int lanes) {
    k_value **terms = team_list(t);
    running_neutral(t->g->e, t->running, terms);
    running_step(t->g->e, t->running, point, terms);
    for (int lane = 0; lane < lanes; lane++)
        values = team_combine(t, values, team_lane(t, terms, lane));
    return values;
}

/* A member that has all the terms needs no division to find them. */
static void open_point(const team *t, const stage_plan *p, affine result, affine *point) {
    const stage *s = p->stage;
    bool has_all = p->teams.size == 1 && !p->grain.is_along_terms;
    grid_point(t->g, s->reduced, result, has_all ? affine_constant(0) : open_terms(t, p), point);
    EACH (d, s->domain)
        if (has_all && s->reduced >> d & 1)
            grid_stride(t->g, affine_constant(0), 1, s->domain.at[d], &point[d]);
}

/* Does the member's points for one result, or a vector of them. */
static void take_terms(const team *t, const stage_plan *p, affine result, k_value **variables) {
    evaluator *e = t->g->e;
    affine point[WF_MAX_RANK];
    open_point(t, p, result, point);
    k_value **values = team_get(t, variables);
    if (p->grain.is_ordered && p->grain.is_along_terms && p->lanes.most > 1)
        values = step_in_order(t, point, values, p->lanes.most);
    else
        running_step(e, t->running, point, values);
    if (p->grain.is_along_terms)
        values = team_select(t, e->lane_mask, values, team_get(t, variables));
    team_set(t, variables, values);
    if (p->stage->node) emit_update(e, p->stage->node, point);
    emit_maps(e, point);
}

static void store_results(const team *t, affine result, k_value *const *values) {
    EACH (i, t->running.values) store_element(t->g->e, t->running.values.at[i], result, values[i]);
}

static void work_alone(const team *t, const stage_plan *p, affine round) {
    affine result = open_results(t, p, round);
    k_value **values = team_list(t);
    running_init(t->g->e, t->running, values);
    k_value **variables = team_variables(t, values, p->lanes.most);
    const k_block *each_result = t->g->k->current;
    take_terms(t, p, result, variables);
    k_end_to(t->g->k, each_result);
    store_results(t, result, team_get(t, variables));
}

/* The first member ends with the whole team's values: by shuffles, and then through memory. */
static void work_as_team(const team *t, const stage_plan *p, affine round) {
    const grid *g = t->g;
    bool has_one_lane = p->grain.is_ordered && p->grain.is_along_terms;
    int lanes = has_one_lane ? 1 : p->lanes.most;
    k_value **values = team_list(t);
    running_neutral(g->e, t->running, values);
    k_value **variables = team_variables(t, values, lanes);
    const k_block *whole_block = g->k->current;
    take_terms(t, p, open_results(t, p, round), variables);
    k_end_to(g->k, whole_block);
    evaluator_use_all_lanes(g->e);

    values = team_get(t, variables);
    if (p->grain.is_along_terms) running_fold_lanes(g->e, t->running, values, lanes, 1);
    for (int64_t distance = 1; distance < part_size(p->teams); distance *= 2)
        values = team_combine(t, values, team_from_member(t, values, affine_constant(distance)));
    int64_t parts = p->teams.size / part_size(p->teams);
    if (parts > 1) team_publish(t, values, 0);

    affine first = t->member;
    grid_guard(g, &first, 1);
    if (parts > 1) {
        variables = team_variables(t, values, t->lanes);
        const k_block *first_member = g->k->current;
        affine other;
        grid_stride(g, affine_constant(0), 1, parts - 1, &other);
        k_value **theirs = team_published(t, affine_scale(g->space, other, 1, 1));
        team_set(t, variables, team_combine(t, team_get(t, variables), theirs));
        k_end_to(g->k, first_member);
        values = team_get(t, variables);
    }
    running_add_init(g->e, t->running, values);
    store_results(t, open_results(t, p, round), values);
    k_end_to(g->k, whole_block);
    bool exchanges_again = parts > 1 && round.count;
    if (exchanges_again) k_barrier(g->k);
}

static void emit_stage(const grid *g, const stage_plan *p, k_value *exchange) {
    team t = team_of(g, p->teams, result_lanes(p), exchange);
    affine round;
    grid_stride(g, affine_constant(0), 1, ceil_divide(p->span, p->teams.count * t.lanes), &round);
    if (p->teams.size > 1 || p->grain.is_along_terms)
        work_as_team(&t, p, round);
    else
        work_alone(&t, p, round);
    k_end_to(g->k, g->k->top);
    evaluator_use_all_lanes(g->e);
}

/* Each block's part of the value is in shared memory, indexed as if it were all there. */
static void place_in_shared(const grid *g, const launch_plan *plan, const ir_value *value) {
    int64_t elements = ir_elements(value->type) / plan->rows * plan->block_rows;
    k_value *shared = k_scratch(g->k, elements * dtype_size(value->type.dtype));
    k_value *before = affine_emit(g->space, affine_scale(g->space, g->block, -elements, 0), WF_I64);
    PUSH(g->k->memory, g->e->placed,
         (held_element){value, k_advance(value->type.dtype, shared, before)});
}

stage_kernel gpu_rows(arena *memory, const fusion *fused, const launch *l) {
    launch_plan plan = plan_launch(memory, fused, l);
    grid g = grid_begin(memory, fused, l->stages.at[0], ceil_divide(plan.rows, plan.block_rows),
                        plan.threads);
    int64_t exchanged = 0;
    EACH (i, plan.stages) {
        const stage_plan *p = &plan.stages.at[i];
        exchanged = max_i64(exchanged, exchanged_bytes(p->stage, p->teams, result_lanes(p)));
    }
    k_value *exchange = k_scratch(g.k, exchanged);
    EACH (i, plan.stages) {
        const stage *s = g.e->stage = l->stages.at[i];
        EACH (j, s->outputs)
            if (fused->facts[s->outputs.at[j]->id].in_block)
                place_in_shared(&g, &plan, s->outputs.at[j]);
        if (i) k_barrier(g.k);
        emit_stage(&g, &plan.stages.at[i], exchange);
    }
    return grid_end(&g);
}
