/* A product's loop without tensor cores. Along each side, a thread has runs of neighbouring rows or
 * columns, and the warp's threads take turns at them. A step is one chunk's depth, so that a thread
 * loads whole chunks whichever way a factor lies. */
#include "codegen/gpu/products/products.h"

#include "codegen/math/elementwise.h"
#include "support/integer.h"

enum { MOST_THREAD_SIDE = 8, MOST_STEP_DEPTH = 4 };

/* A thread's rows or columns. */
typedef struct {
    int count, run;
    affine first;    /* in the tile */
    int64_t spacing; /* between the starts of its runs */
} thread_side;

/* By row or column, and by depth. */
typedef struct {
    k_value *at[MOST_THREAD_SIDE][MOST_STEP_DEPTH];
} step_factors;

static int step_depth(const product_writer *w) {
    return CHUNK_BYTES / dtype_size(w->facts.factor);
}

static thread_side side_of_thread(const product_writer *w, factor_side side) {
    const grid *g = &w->g;
    affine in_warp, place[2];
    affine_divide(g->space, g->thread, WARP, &in_warp);
    affine_unflatten(g->space, in_warp, (ir_ints){2, threads_along}, place);
    int count = (int)(w->tiling.warp_sides[side] / threads_along[side]);
    int run = (int)min_i64(count, step_depth(w));
    return (thread_side){count, run, grid_offset(g, place[side], run, w->warp_corner[side]),
                         threads_along[side] * run};
}

static affine position_in_tile(const grid *g, const thread_side *own, int i) {
    return affine_scale(g->space, own->first, 1, i / own->run * own->spacing + i % own->run);
}

static step_factors load_step(const product_writer *w, factor_side side, const thread_side *own,
                              k_value *number, affine depth) {
    const grid *g = &w->g;
    shared_tile slab = tile_in_stage(w->slabs[side], number);
    step_factors loaded;
    if (w->facts.factors[side].along_depth) {
        for (int i = 0; i < own->count; i++) {
            k_value *chunk = k_load(slab.dtype, tile_address(g, slab, position_in_tile(g, own, i),
                                                             depth, step_depth(w)));
            for (int d = 0; d < step_depth(w); d++) loaded.at[i][d] = k_extract(chunk, d);
        }
        return loaded;
    }
    for (int d = 0; d < step_depth(w); d++)
        for (int i = 0; i < own->count; i += own->run) {
            k_value *run =
                k_load(slab.dtype, tile_address(g, slab, affine_scale(g->space, depth, 1, d),
                                                position_in_tile(g, own, i), own->run));
            for (int j = 0; j < own->run; j++) loaded.at[i + j][d] = k_extract(run, j);
        }
    return loaded;
}

/* The last slab's loop stops where the depth does. */
static void multiply_slab(const product_writer *w, const thread_side own[2],
                          const pipeline_trip *trip) {
    const grid *g = &w->g;
    int64_t steps = w->tiling.slab / step_depth(w);
    int64_t all_steps = ceil_divide(w->facts.depth, step_depth(w));
    k_value *end = k_index(g->k, steps);
    if (all_steps % steps)
        end =
            k_min(end, affine_emit(g->space, affine_scale(g->space, trip->slab, -steps, all_steps),
                                   WF_I64));
    affine step = affine_of(g->space, k_for(k_index(g->k, 0), end, 1), (interval){0, steps - 1});
    affine depth = affine_scale(g->space, step, step_depth(w), 0);
    step_factors left = load_step(w, LEFT_FACTOR, &own[LEFT_FACTOR], trip->current, depth);
    step_factors right = load_step(w, RIGHT_FACTOR, &own[RIGHT_FACTOR], trip->current, depth);
    int columns = own[RIGHT_FACTOR].count, count = own[LEFT_FACTOR].count * columns;
    k_value *sums[MOST_THREAD_SIDE * MOST_THREAD_SIDE];
    for (int i = 0; i < count; i++) sums[i] = k_get(w->sums[i]);
    for (int d = 0; d < step_depth(w); d++)
        for (int i = 0; i < count; i++)
            sums[i] = k_fma(left.at[i / columns][d], right.at[i % columns][d], sums[i]);
    for (int i = 0; i < count; i++) k_set(w->sums[i], sums[i]);
    k_end(g->k);
}

static void store_sums(const product_writer *w, const thread_side own[2], shared_tile results) {
    const grid *g = &w->g;
    const thread_side *rows = &own[LEFT_FACTOR], *columns = &own[RIGHT_FACTOR];
    for (int i = 0; i < rows->count; i++)
        for (int j = 0; j < columns->count; j += columns->run) {
            k_value *run[MOST_STEP_DEPTH];
            for (int lane = 0; lane < columns->run; lane++)
                run[lane] = k_get(w->sums[i * columns->count + j + lane]);
            k_store(tile_address(g, results, position_in_tile(g, rows, i),
                                 position_in_tile(g, columns, j), columns->run),
                    emit_convert(k_join(run, columns->run), results.dtype));
        }
}

void multiply_by_threads(product_writer *w, shared_tile results) {
    kernel *k = w->g.k;
    thread_side own[2];
    for (factor_side side = 0; side < 2; side++) {
        own[side] = side_of_thread(w, side);
        /* Threads that read along one line need no orders of chunks to keep them apart. */
        w->slabs[side].like_lines =
            w->facts.factors[side].along_depth ? own[side].run : w->tiling.slab;
    }
    int count = own[LEFT_FACTOR].count * own[RIGHT_FACTOR].count;
    w->sums = NEW_ARRAY(k->memory, k_value *, count);
    pipeline_fill(w);
    for (int i = 0; i < count; i++) w->sums[i] = k_variable(k_bits(k, w->facts.sum, 0), 1);
    pipeline_trip trip = pipeline_begin_trips(w);
    for (factor_side side = 0; side < 2; side++) pipeline_refill(w, &trip, side);
    multiply_slab(w, own, &trip);
    pipeline_turn(w, &trip);
    pipeline_end_trips(w);
    store_sums(w, own, results);
}
