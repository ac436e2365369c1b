/* Maps and reductions on a GPU. A team of threads takes each row through all the launch's stages,
 * with what passes between them in shared memory. A plain map is the case of teams of one, where a
 * row is one vector. */
#include "codegen/gpu/grid.h"

#include "support/integer.h"

typedef struct {
    grid g;
    int64_t rows, size; /* size: the threads of a team, a power of two */
    affine row;         /* may be past the last in the last block */
    affine member;
} team;

static int lanes_of(const fusion *fused, const stage *s, int64_t count) {
    wf_dtype dtype = (s->outputs.count ? s->outputs.at[0] : s->maps.at[0])->type.dtype;
    return s->cost > fused->target->costs.grid.vector_stage_cost ? 1 : widest_lanes(dtype, count);
}

/* Whether neighbouring threads should take neighbouring elements of one reduction. */
static bool reduces_along_rows(const stage *s) {
    enum { SHORTEST = 16, FEW_RESULTS = 64 };
    int last = s->domain.count - 1;
    while (last > 0 && s->domain.at[last] == 1) last--;
    return s->reductions.count && running_commutes(s) && points_in(s, s->reduced) >= SHORTEST &&
           (s->reduced >> last & 1 || points_in(s, ~s->reduced) < FEW_RESULTS);
}

static affine with_lanes(const team *t, affine vector, int lanes) {
    return grid_offset(&t->g, vector, lanes, affine_lane(t->g.space, lanes));
}

/* The running values, in variables. */
typedef struct {
    running_values running;
    k_value **variables, **values;
} accumulators;

static accumulators declare_accumulators(const team *t, int lanes, bool is_partial) {
    evaluator *e = t->g.e;
    accumulators a = {.running = running_values_of(e)};
    a.variables = NEW_ARRAY(e->k->memory, k_value *, a.running.values.count);
    a.values = NEW_ARRAY(e->k->memory, k_value *, a.running.values.count);
    if (is_partial)
        running_neutral(e, a.running, a.values);
    else
        running_init(e, a.running, a.values);
    EACH (i, a.running.values) a.variables[i] = k_variable(a.values[i], lanes);
    return a;
}

static void read_accumulators(const accumulators *a) {
    EACH (i, a->running.values) a->values[i] = k_get(a->variables[i]);
}

static void visit(const team *t, const accumulators *a, affine kept, affine reduced) {
    evaluator *e = t->g.e;
    affine point[WF_MAX_RANK];
    grid_point(&t->g, e->stage->reduced, kept, reduced, point);
    read_accumulators(a);
    running_step(e, a->running, point, a->values);
    EACH (i, a->running.values) k_set(a->variables[i], a->values[i]);
    if (e->stage->node) emit_update(e, e->stage->node, point);
    emit_maps(e, point);
}

static void store_results(const team *t, const accumulators *a, affine kept) {
    EACH (i, a->running.values) store_element(t->g.e, a->running.values.at[i], kept, a->values[i]);
}

/* Each thread has points of its own, and reduces for them in order. */
static void split_points(const team *t, const stage *s) {
    int64_t points = points_in(s, ~s->reduced) / t->rows;
    int lanes = lanes_of(t->g.e->fused, s, points);
    affine row = t->row;
    affine vector;
    const k_block *outside = t->g.k->current;
    grid_guard(&t->g, &row, t->rows);
    grid_stride(&t->g, t->member, t->size, points / lanes, &vector);
    affine kept = grid_offset(&t->g, row, points, with_lanes(t, vector, lanes));
    accumulators a = declare_accumulators(t, lanes, false);
    affine reduced;
    const k_block *each_result = t->g.k->current;
    grid_stride(&t->g, affine_constant(0), 1, points_in(s, s->reduced), &reduced);
    visit(t, &a, kept, reduced);
    k_end_to(t->g.k, each_result);
    read_accumulators(&a);
    store_results(t, &a, kept);
    k_end_to(t->g.k, outside);
}

static void combine_warps(const team *t, const accumulators *a, k_value **other) {
    const grid *g = &t->g;
    affine lane;
    affine warp = affine_divide(g->space, g->thread, WARP, &lane);
    affine first_warp = affine_scale(g->space, affine_divide(g->space, g->thread, t->size, NULL),
                                     t->size / WARP, 0);
    k_value **slots = NEW_ARRAY(g->k->memory, k_value *, a->running.values.count);
    EACH (i, a->running.values) {
        slots[i] = k_scratch(g->k, g->threads / WARP * dtype_size(a->values[i]->dtype));
        k_address address = affine_address(g->space, slots[i], a->values[i]->dtype, warp);
        address.mask = affine_within(g->space, lane, 0, 1);
        k_store(address, a->values[i]);
    }
    k_barrier(g->k);
    for (int64_t w = 0; w < t->size / WARP; w++) {
        EACH (i, a->running.values) {
            wf_dtype dtype = a->values[i]->dtype;
            k_value **into = w ? other : a->values;
            into[i] = k_load(dtype, affine_address(g->space, slots[i], dtype,
                                                   affine_scale(g->space, first_warp, 1, w)));
        }
        if (w) running_combine(g->e, a->running, a->values, other);
    }
    k_barrier(g->k);
}

/* Across the lanes, the warp and the team's warps. All of the block's threads come here. */
static void combine_team(const team *t, const accumulators *a, int lanes) {
    const grid *g = &t->g;
    k_value **other = NEW_ARRAY(g->k->memory, k_value *, a->running.values.count);
    running_fold_lanes(g->e, a->running, a->values, lanes, 1);
    for (int64_t distance = min_i64(t->size, WARP) / 2; distance; distance /= 2) {
        k_value *source = k_and(k_xor(k_thread_index(g->k), k_int(g->k, WF_I32, distance)),
                                k_int(g->k, WF_I32, WARP - 1));
        EACH (i, a->running.values) other[i] = k_from_thread(a->values[i], source);
        running_combine(g->e, a->running, a->values, other);
    }
    if (t->size > WARP) combine_warps(t, a, other);
    running_add_init(g->e, a->running, a->values);
}

/* The whole team reduces for each of the row's results in turn. */
static void share_reductions(const team *t, const stage *s) {
    const grid *g = &t->g;
    int64_t results = points_in(s, ~s->reduced) / t->rows;
    int64_t count = points_in(s, s->reduced);
    int lanes = lanes_of(t->g.e->fused, s, count);
    affine result;
    const k_block *outside = g->k->current;
    grid_stride(g, affine_constant(0), 1, results, &result);
    const k_block *each_result = g->k->current;
    accumulators a = declare_accumulators(t, lanes, true);
    affine row = t->row;
    affine vector;
    grid_guard(g, &row, t->rows);
    grid_stride(g, t->member, t->size, count / lanes, &vector);
    visit(t, &a, grid_offset(g, row, results, result), with_lanes(t, vector, lanes));
    k_end_to(g->k, each_result);
    read_accumulators(&a);
    combine_team(t, &a, lanes);
    row = t->row;
    affine first = t->member;
    grid_guard(g, &row, t->rows);
    grid_guard(g, &first, 1);
    store_results(t, &a, grid_offset(g, row, results, result));
    k_end_to(g->k, outside);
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

static int64_t team_size(const fusion *fused, const launch *l, int64_t rows) {
    const grid_costs *costs = &fused->target->costs.grid;
    int64_t points = 1;
    EACH (i, l->stages) {
        const stage *s = l->stages.at[i];
        points =
            max_i64(points, points_in(s, reduces_along_rows(s) ? UINT32_MAX : ~s->reduced) / rows);
    }
    int64_t size = 1;
    while (size < BLOCK_THREADS &&
           (size * costs->thread_points < points ||
            BLOCK_THREADS / size * shared_row_bytes(fused, l) > costs->shared_bytes))
        size *= 2;
    return size;
}

/* Each block's part of the value is in shared memory, indexed as if it were all there. */
static void place_in_shared(const team *t, const ir_value *value) {
    const grid *g = &t->g;
    int64_t elements = ir_elements(value->type) / t->rows * (g->threads / t->size);
    k_value *shared = k_scratch(g->k, elements * dtype_size(value->type.dtype));
    k_value *before = affine_emit(g->space, affine_scale(g->space, g->block, -elements, 0), WF_I64);
    PUSH(g->k->memory, g->e->placed,
         (held_element){value, k_advance(value->type.dtype, shared, before)});
}

stage_kernel gpu_rows(arena *memory, const fusion *fused, const launch *l) {
    const stage *first = l->stages.at[0];
    team t = {.rows = l->rows ? l->rows : points_in(first, ~first->reduced)};
    if (!l->rows && !reduces_along_rows(first)) t.rows /= lanes_of(fused, first, t.rows);
    t.size = team_size(fused, l, t.rows);
    int64_t teams = min_i64(BLOCK_THREADS / t.size, round_up(t.rows * t.size, WARP) / t.size);
    t.g = grid_begin(memory, fused, first, ceil_divide(t.rows, teams), teams * t.size);
    t.row = grid_offset(&t.g, t.g.block, teams,
                        affine_divide(t.g.space, t.g.thread, t.size, &t.member));
    EACH (i, l->stages) {
        const stage *s = t.g.e->stage = l->stages.at[i];
        EACH (j, s->outputs)
            if (fused->facts[s->outputs.at[j]->id].in_block) place_in_shared(&t, s->outputs.at[j]);
        if (i) k_barrier(t.g.k);
        if (reduces_along_rows(s))
            share_reductions(&t, s);
        else
            split_points(&t, s);
    }
    return grid_end(&t.g);
}
