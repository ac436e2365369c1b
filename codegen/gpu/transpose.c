/* Maps that read something transposed. A block reads a tile of it along its own rows into shared
 * memory, so that both the reads and the writes are coalesced. */
#include "codegen/gpu/grain.h"
#include "codegen/gpu/grid.h"

#include "support/integer.h"

#include <stdlib.h>

enum {
    LANES = 4,
    TILE_ELEMENTS = LANES * BLOCK_THREADS,
    MOST_STAGED = 4, /* arrays */
};

typedef struct {
    grid g;
    int along[2]; /* the dimension that the inputs lie along, and the one that the outputs do */
    int64_t sides[2];
    affine rest; /* the offset over all other dimensions */
    affine corner[2];
} tile;

static bool is_transposed(const stage *s, const memory_access *access, int down, int across) {
    return access->layout && access->layout->type.rank &&
           llabs(access_step(s, access, across)) > 1 && llabs(access_step(s, access, down)) == 1;
}

int transposed_dimension(const stage *s) {
    enum { SHORTEST_ROW = 8, FEWEST_ELEMENTS = 512 }; /* below these, L1 does as well */
    int across = innermost_of(s, UINT32_MAX);
    if (s->reductions.count || across < 0 || s->domain.at[across] < SHORTEST_ROW) return -1;
    for (int down = 0; down < across; down++) {
        if (s->domain.at[down] * s->domain.at[across] < FEWEST_ELEMENTS) continue;
        EACH (i, s->analysis->accesses)
            if (is_transposed(s, &s->analysis->accesses.at[i], down, across)) return down;
    }
    return -1;
}

/* So that a warp reaches all the banks, whichever way it lies. */
static int64_t pitch_of(const tile *q) {
    return q->sides[1] + WARP / q->sides[0];
}

/* Opens the tests that the thread has points, where a warp's threads lie along side `fast`. */
static void open_tile(const tile *q, int fast, int lanes, affine *point, affine *slot) {
    const grid *g = &q->g;
    ir_ints domain = g->e->stage->domain;
    affine position;
    grid_stride(g, affine_constant(0), 1, LANES / lanes, &position);
    position = grid_offset(g, position, BLOCK_THREADS, g->thread);
    affine within[2];
    within[!fast] = affine_divide(g->space, position, q->sides[fast], &within[fast]);
    int64_t spacing = BLOCK_THREADS / q->sides[fast];
    affine lane_steps = affine_scale(g->space, affine_lane(g->space, lanes), spacing, 0);
    grid_point(g, 1U << q->along[0] | 1U << q->along[1], q->rest, affine_constant(0), point);
    for (int side = 0; side < 2; side++) {
        point[q->along[side]] = grid_offset(g, q->corner[side], q->sides[side], within[side]);
        grid_guard(g, &point[q->along[side]], domain.at[q->along[side]]);
    }
    affine *slow = &point[q->along[!fast]];
    *slow = grid_offset(g, lane_steps, 1, *slow);
    evaluator_limit_lanes(g->e, *slow, domain.at[q->along[!fast]]);
    within[!fast] = grid_offset(g, lane_steps, 1, within[!fast]);
    *slot = grid_offset(g, within[0], pitch_of(q), within[1]);
}

static stage_kernel emit_tiles(arena *memory, const fusion *fused, const stage *s, tile q,
                               value_list staged) {
    int64_t counts[] = {points_in(s, ~(1U << q.along[0] | 1U << q.along[1])),
                        ceil_divide(s->domain.at[q.along[0]], q.sides[0]),
                        ceil_divide(s->domain.at[q.along[1]], q.sides[1])};
    q.g = grid_begin(memory, fused, s, counts[0] * counts[1] * counts[2], BLOCK_THREADS);
    const grid *g = &q.g;
    q.rest = affine_divide(g->space, affine_divide(g->space, g->block, counts[2], &q.corner[1]),
                           counts[1], &q.corner[0]);
    int lanes = s->cost > fused->target->costs.grid.vector_stage_cost ? 1 : LANES;
    k_value *shared[MOST_STAGED];
    affine point[WF_MAX_RANK];
    affine slot;
    open_tile(&q, 0, lanes, point, &slot);
    EACH (i, staged) {
        wf_dtype dtype = staged.at[i]->type.dtype;
        shared[i] = k_scratch(g->k, q.sides[0] * pitch_of(&q) * dtype_size(dtype));
        k_store(affine_address(g->space, shared[i], dtype, slot),
                evaluate_point(g->e, staged.at[i], point));
    }
    k_end_to(g->k, g->k->top);
    k_barrier(g->k);
    open_tile(&q, 1, lanes, point, &slot);
    EACH (i, staged) {
        wf_dtype dtype = staged.at[i]->type.dtype;
        k_address address = affine_address(g->space, shared[i], dtype, slot);
        evaluator_hold(g->e, staged.at[i], k_load(dtype, address));
    }
    if (s->node) emit_update(g->e, s->node, point);
    emit_maps(g->e, point);
    return grid_end(g);
}

stage_kernel gpu_transposing(arena *memory, const fusion *fused, const stage *s) {
    tile q = {.along = {transposed_dimension(s), innermost_of(s, UINT32_MAX)}};
    q.sides[0] = clamp_i64(power_of_two_from(s->domain.at[q.along[0]]), LANES, WARP);
    q.sides[1] = TILE_ELEMENTS / q.sides[0];
    value_list staged = {0};
    EACH (i, s->analysis->accesses) {
        const memory_access *access = &s->analysis->accesses.at[i];
        bool is_new = value_list_find(staged, access->layout) < 0 && staged.count < MOST_STAGED;
        if (is_new && is_transposed(s, access, q.along[0], q.along[1]))
            PUSH(memory, staged, access->layout);
    }
    return emit_tiles(memory, fused, s, q, staged);
}
