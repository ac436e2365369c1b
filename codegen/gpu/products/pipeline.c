/* Brings a product's factors into shared memory slab by slab, some stages ahead of their use. Each
 * slab is one group of copies, also those past the end, which are zeros and read nothing. */
#include "codegen/gpu/products/products.h"

#include "support/integer.h"

static int64_t slabs_ahead(const product_writer *w) {
    return max_i64(w->tiling.stages - 1, 1);
}

static void start_slab(product_writer *w, factor_side side, affine slab, k_value *number) {
    affine zero = affine_constant(0), depth = affine_scale(w->g.space, slab, w->tiling.slab, 0);
    affine corners[2][4] = {{w->batch, w->corner[LEFT_FACTOR], zero, depth},
                            {w->batch, zero, depth, w->corner[RIGHT_FACTOR]}};
    tile_start_fill(&w->g, tile_in_stage(w->slabs[side], number), &w->sources[side], corners[side],
                    &w->pending);
}

void pipeline_fill(product_writer *w) {
    const grid *g = &w->g;
    const k_block *outside = g->k->current;
    affine slab;
    grid_stride(g, affine_constant(0), 1, slabs_ahead(w), &slab);
    for (factor_side side = 0; side < 2; side++)
        start_slab(w, side, slab, affine_emit(g->space, slab, WF_I64));
    tile_finish_fills(&w->pending);
    k_commit_copies(g->k);
    k_end_to(g->k, outside);
    k_await_copies(g->k, (int)slabs_ahead(w) - 1);
    k_barrier(g->k);
}

pipeline_trip pipeline_begin_trips(product_writer *w) {
    kernel *k = w->g.k;
    int64_t stages = w->tiling.stages;
    pipeline_trip trip = {.current = k_index(k, 0), .refills = stages > 1};
    if (!trip.refills) return trip;
    k_value *first = k_int(k, WF_I32, 0), *last = k_int(k, WF_I32, stages - 1);
    k_value *current = k_variable(first, 1), *free = k_variable(last, 1);
    grid_stride(&w->g, affine_constant(0), 1, ceil_divide(w->facts.depth, w->tiling.slab),
                &trip.slab);
    k_value *now = k_get(current);
    k_value *next = k_select(k_compare(IR_EQ, now, last), first, k_add(now, k_int(k, WF_I32, 1)));
    trip.current = k_convert(now, WF_I64);
    trip.next = k_convert(next, WF_I64);
    trip.free = k_convert(k_get(free), WF_I64);
    k_set(free, now);
    k_set(current, next);
    return trip;
}

void pipeline_refill(product_writer *w, const pipeline_trip *trip, factor_side side) {
    if (trip->refills)
        start_slab(w, side, affine_scale(w->g.space, trip->slab, 1, slabs_ahead(w)), trip->free);
}

void pipeline_turn(product_writer *w, const pipeline_trip *trip) {
    if (!trip->refills) return;
    tile_finish_fills(&w->pending);
    k_commit_copies(w->g.k);
    k_await_copies(w->g.k, (int)slabs_ahead(w) - 1);
    k_barrier(w->g.k);
}

void pipeline_end_trips(product_writer *w) {
    k_end_to(w->g.k, w->g.k->top);
    k_await_copies(w->g.k, 0);
    k_barrier(w->g.k);
}
