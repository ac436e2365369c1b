/* Cumulative ops on a GPU. A team takes each line a stretch at a time, with a few neighbouring
 * terms for each member, and carries the total on to the next stretch. */
#include "codegen/gpu/grain.h"
#include "codegen/gpu/team.h"

#include "codegen/fuse/analysis.h"
#include "codegen/shared_ops.h"
#include "support/integer.h"

typedef struct {
    int64_t lines, length;
    int64_t span; /* the lines of a block */
    int lanes;
    team_shape teams;
} scan_plan;

/* Teams are as small as still fills the GPU, as their members must wait for each other. */
static scan_plan plan_scan(const fusion *fused, const stage *s) {
    enum { COLUMN_LANES = 4 };
    const grid_costs *costs = &fused->target->costs.grid;
    stage_grain grain = grain_of(s);
    scan_plan p = {points_in(s, ~s->reduced), points_in(s, s->reduced), .lanes = 1};
    int64_t size = 1, fewest_teams = 1;
    if (grain.is_along_terms) {
        stage_lanes lanes = lanes_for(fused, s, grain);
        if (lanes.are_neighbours) p.lanes = lanes.most;
        size = WARP;
    } else if (grain.shares_terms) {
        if (s->cost <= costs->vector_stage_cost) p.lanes = COLUMN_LANES;
        fewest_teams = min_i64(power_of_two_from(grain.run), WARP);
        size = WARP / fewest_teams;
    }
    while (grain.shares_terms && size * fewest_teams < BLOCK_THREADS &&
           p.lines * size < costs->multiprocessors * BUSY_THREADS)
        size *= 2;
    size = min_i64(size, power_of_two_from(ceil_divide(p.length, p.lanes)));
    int64_t count = BLOCK_THREADS / size;
    while (count > fewest_teams && count * size > WARP && p.lines / count < costs->multiprocessors)
        count /= 2;
    p.teams = with_small_exchange(s, (team_shape){count, size, grain.is_along_terms}, 1);
    p.span = p.teams.count;
    if (grain.run < p.span) p.span -= p.span % grain.run;
    return p;
}

/* Opens the tests that the member has terms in that stretch, and gives their point. */
static void open_point(const team *t, const scan_plan *p, affine stretch, affine *point) {
    const grid *g = t->g;
    const stage *s = g->e->stage;
    affine line = t->index;
    grid_guard(g, &line, p->span);
    line = grid_offset(g, g->block, p->span, line);
    grid_guard(g, &line, p->lines);
    affine vector = grid_offset(g, stretch, p->teams.size, t->member);
    grid_guard(g, &vector, ceil_divide(p->length, p->lanes));
    affine position = grid_offset(g, vector, p->lanes, affine_lane(g->space, p->lanes));
    evaluator_limit_lanes(g->e, position, p->length);
    if (ir_attr(s->node, CUMULATIVE_REVERSE))
        position = affine_scale(g->space, position, -1, p->length - 1);
    grid_point(g, s->reduced, line, position, point);
}

/* Those past the end may be anything, since only later ones depend on them. */
static k_value **read_terms(const team *t, const scan_plan *p, affine stretch) {
    const grid *g = t->g;
    k_value **terms = team_list(t);
    running_init(g->e, t->running, terms);
    k_value **variables = team_variables(t, terms, p->lanes);
    const k_block *whole_block = g->k->current;
    affine point[WF_MAX_RANK];
    open_point(t, p, stretch, point);
    EACH (i, t->running.values)
        k_set(variables[i], evaluate(g->e, g->e->stage->node->operands.at[i], point, NULL));
    k_end_to(g->k, whole_block);
    evaluator_use_all_lanes(g->e);
    return team_get(t, variables);
}

/* Given each member's total, gives all that comes before its terms, and moves `carried` on. */
static k_value **scan_team(const team *t, k_value **total, k_value **carried) {
    const grid *g = t->g;
    int64_t size = part_size(t->shape), parts = t->shape.size / size;
    for (int64_t distance = 1; distance < size; distance *= 2) {
        k_value **earlier = team_from_member(t, total, affine_constant(-distance));
        total = team_select(t, affine_within(g->space, t->within_part, distance, size),
                            team_combine(t, earlier, total), total);
    }
    k_value **before = team_get(t, carried);
    if (parts == 1) {
        affine to_last = affine_scale(g->space, t->within_part, -1, size - 1);
        team_set(t, carried, team_combine(t, before, team_from_member(t, total, to_last)));
    } else {
        k_value **before_part = team_variables(t, before, 1);
        team_publish(t, total, size - 1);
        affine part;
        grid_stride(g, affine_constant(0), 1, parts, &part);
        k_value **so_far = team_get(t, carried);
        k_value *is_own = affine_within(g->space, grid_offset(g, part, -1, t->part), 0, 1);
        team_set(t, before_part, team_select(t, is_own, so_far, team_get(t, before_part)));
        team_set(t, carried, team_combine(t, so_far, team_published(t, part)));
        k_end(g->k);
        k_barrier(g->k);
        before = team_get(t, before_part);
    }
    if (size == 1) return before;
    k_value **in_part = team_from_member(t, total, affine_constant(-1));
    return team_select(t, affine_within(g->space, t->within_part, 1, size),
                       team_combine(t, before, in_part), before);
}

/* The running values at each lane. */
static k_value **scan_lanes(const team *t, k_value **before, k_value *const *terms, int lanes) {
    k_value **at[K_MAX_LANES];
    for (int lane = 0; lane < lanes; lane++)
        before = at[lane] = team_combine(t, before, team_lane(t, terms, lane));
    k_value **vectors = team_list(t);
    EACH (i, t->running.values) {
        k_value *scalars[K_MAX_LANES];
        for (int lane = 0; lane < lanes; lane++) scalars[lane] = at[lane][i];
        vectors[i] = k_join(scalars, lanes);
    }
    return vectors;
}

static stage_kernel emit_scan(arena *memory, const fusion *fused, const stage *s) {
    scan_plan p = plan_scan(fused, s);
    grid g =
        grid_begin(memory, fused, s, ceil_divide(p.lines, p.span), p.teams.count * p.teams.size);
    team t = team_of(&g, p.teams, 1, k_scratch(g.k, exchanged_bytes(s, p.teams, 1)));
    k_value **values = team_list(&t);
    running_init(g.e, t.running, values);
    k_value **carried = team_variables(&t, values, 1);
    affine stretch;
    grid_stride(&g, affine_constant(0), 1, ceil_divide(p.length, p.teams.size * p.lanes), &stretch);
    k_value **terms = read_terms(&t, &p, stretch);
    if (p.teams.size > 1) {
        k_value **total = team_lane(&t, terms, 0);
        for (int lane = 1; lane < p.lanes; lane++)
            total = team_combine(&t, total, team_lane(&t, terms, lane));
        values = scan_lanes(&t, scan_team(&t, total, carried), terms, p.lanes);
    } else {
        values = scan_lanes(&t, team_get(&t, carried), terms, p.lanes);
        team_set(&t, carried, team_lane(&t, values, p.lanes - 1));
    }
    affine point[WF_MAX_RANK];
    open_point(&t, &p, stretch, point);
    EACH (i, t.running.values) evaluator_hold(g.e, t.running.values.at[i], values[i]);
    emit_maps(g.e, point);
    return grid_end(&g);
}

static void analyze_scan(evaluator *e, access_analysis *found) {
    const ir_node *node = e->stage->node;
    EACH (i, node->results) {
        evaluate(e, node->operands.at[i], found->index, NULL);
        evaluate(e, node->operands.at[node->results.count + i], NULL, NULL);
    }
    analyze_maps_of_results(e, found);
}

const kernel_op gpu_scan = {
    .op = IR_CUMULATIVE,
    .wants = scan_wants,
    .describe = scan_describe,
    .analyze = analyze_scan,
    .takes_maps = true,
    .is_light = true,
    .emit = emit_scan,
};
