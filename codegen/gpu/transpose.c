/* Maps that read something transposed. A block reads a square of it along its own rows into shared
 * memory, so that both the reads and the writes are coalesced. */
#include "codegen/gpu/grid.h"

#include "support/integer.h"

enum {
    SIDE = WARP,
    PITCH = SIDE + 1, /* so that a column lies across all the banks */
    SHORTEST_SIDE = 8,
    MOST_SQUARES = 4,
};

typedef struct {
    grid g;
    int along[2]; /* the dimension that the inputs lie along, and the one that the outputs do */
    affine rest;  /* the offset over all other dimensions */
    affine corner[2];
} square;

static value_list transposed_values(arena *memory, const stage *s, int down, int across) {
    value_list values = {0};
    EACH (i, s->analysis->accesses) {
        const memory_access *access = &s->analysis->accesses.at[i];
        int64_t step = affine_step(access->offset, s->analysis->index[across]);
        if (!access->layout || !access->layout->type.rank || (step <= 1 && step >= -1) ||
            affine_step(access->offset, s->analysis->index[down]) != 1)
            continue;
        if (value_list_find(values, access->layout) < 0 && values.count < MOST_SQUARES)
            PUSH(memory, values, access->layout);
    }
    return values;
}

/* Opens a loop over the square, with a warp's threads along side `fast`. */
static void open_square(const square *q, int fast, affine *point, affine *slot) {
    const grid *g = &q->g;
    ir_ints domain = g->e->stage->domain;
    affine within[2];
    affine line = affine_divide(g->space, g->thread, SIDE, &within[fast]);
    grid_stride(g, line, g->threads / SIDE, SIDE, &within[!fast]);
    *slot = grid_offset(g, within[1], PITCH, within[0]);
    grid_point(g, 1U << q->along[0] | 1U << q->along[1], q->rest, affine_constant(0), point);
    for (int side = 0; side < 2; side++) {
        point[q->along[side]] = grid_offset(g, q->corner[side], SIDE, within[side]);
        grid_guard(g, &point[q->along[side]], domain.at[q->along[side]]);
    }
}

static stage_kernel emit_squares(arena *memory, const fusion *fused, const stage *s, square q,
                                 value_list staged) {
    int64_t counts[] = {points_in(s, ~(1U << q.along[0] | 1U << q.along[1])),
                        ceil_divide(s->domain.at[q.along[0]], SIDE),
                        ceil_divide(s->domain.at[q.along[1]], SIDE)};
    q.g = grid_begin(memory, fused, s, counts[0] * counts[1] * counts[2], BLOCK_THREADS);
    const grid *g = &q.g;
    q.rest = affine_divide(g->space, affine_divide(g->space, g->block, counts[2], &q.corner[1]),
                           counts[1], &q.corner[0]);
    k_value *shared[MOST_SQUARES];
    affine point[WF_MAX_RANK];
    affine slot;
    open_square(&q, 0, point, &slot);
    EACH (i, staged) {
        wf_dtype dtype = staged.at[i]->type.dtype;
        shared[i] = k_scratch(g->k, (int64_t)SIDE * PITCH * dtype_size(dtype));
        k_store(affine_address(g->space, shared[i], dtype, slot),
                evaluate_point(g->e, staged.at[i], point));
    }
    k_end_to(g->k, g->k->top);
    k_barrier(g->k);
    open_square(&q, 1, point, &slot);
    EACH (i, staged) {
        wf_dtype dtype = staged.at[i]->type.dtype;
        evaluator_hold(g->e, staged.at[i],
                       k_load(dtype, affine_address(g->space, shared[i], dtype, slot)));
    }
    if (s->node) emit_update(g->e, s->node, point);
    emit_maps(g->e, point);
    return grid_end(g);
}

stage_kernel gpu_transposing(arena *memory, const fusion *fused, const stage *s) {
    int across = s->domain.count - 1;
    while (across > 0 && s->domain.at[across] == 1) across--;
    for (int down = 0; !s->reductions.count && down < across; down++) {
        value_list staged = transposed_values(memory, s, down, across);
        if (staged.count && min_i64(s->domain.at[down], s->domain.at[across]) >= SHORTEST_SIDE)
            return emit_squares(memory, fused, s, (square){.along = {down, across}}, staged);
    }
    return (stage_kernel){0};
}
