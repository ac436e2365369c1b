/* A product's loop on tensor cores. A step is one fragment's depth, and each step loads the next
 * one's fragments before it multiplies its own, also from one slab to the next. */
#include "codegen/gpu/products/products.h"

#include "codegen/math/elementwise.h"

enum { MOST_FRAGMENTS = 4, FRAGMENT_WORDS = 4, SUM_LANES = 4, HALF_SIDE = FRAGMENT_SIDE / 2 };

typedef struct {
    k_value *at[2][MOST_FRAGMENTS]; /* by side */
} fragments;

static int fragments_along(const product_writer *w, factor_side side) {
    return (int)(w->tiling.warp_sides[side] / FRAGMENT_SIDE);
}

static k_value **sums_at(const product_writer *w, int row, int column, int half) {
    return &w->sums[(row * fragments_along(w, RIGHT_FACTOR) + column) * 2 + half];
}

static fragments load_step(const product_writer *w, k_value *number, int64_t step) {
    fragments loaded = {0};
    affine depth = affine_constant(step * FRAGMENT_BYTES / dtype_size(w->facts.factor));
    for (factor_side side = 0; side < 2; side++)
        for (int i = 0; i < fragments_along(w, side); i++) {
            affine free =
                affine_scale(w->g.space, w->warp_corner[side], 1, (int64_t)i * FRAGMENT_SIDE);
            loaded.at[side][i] =
                tile_load_fragment(&w->g, tile_in_stage(w->slabs[side], number), side,
                                   w->facts.factors[side].along_depth, free, depth);
        }
    return loaded;
}

static void multiply_step(const product_writer *w, const fragments *factors) {
    for (int row = 0; row < fragments_along(w, LEFT_FACTOR); row++)
        for (int column = 0; column < fragments_along(w, RIGHT_FACTOR); column++)
            for (int half = 0; half < 2; half++) {
                k_value *sums = *sums_at(w, row, column, half);
                k_set(sums,
                      multiply_fragments(w->facts.instruction, factors->at[LEFT_FACTOR][row],
                                         factors->at[RIGHT_FACTOR][column], half, k_get(sums)));
            }
}

static void multiply_slabs(product_writer *w) {
    int64_t steps = w->tiling.slab * dtype_size(w->facts.factor) / FRAGMENT_BYTES;
    fragments carried = load_step(w, k_index(w->g.k, 0), 0), factors;
    for (factor_side side = 0; side < 2; side++)
        for (int i = 0; i < fragments_along(w, side); i++)
            carried.at[side][i] = k_variable(carried.at[side][i], FRAGMENT_WORDS);

    pipeline_trip trip = pipeline_begin_trips(w);
    for (factor_side side = 0; side < 2; side++)
        for (int i = 0; i < fragments_along(w, side); i++)
            factors.at[side][i] = k_get(carried.at[side][i]);
    for (int64_t step = 0; step < steps; step++) {
        bool is_last = step == steps - 1;
        fragments next = is_last ? factors : load_step(w, trip.current, step + 1);
        /* Copies are spread between the multiplications. Loads need all the time that there is. */
        for (factor_side side = 0; side < 2; side++)
            if (step == (steps > 2 && w->sources[side].is_copied ? side : 0))
                pipeline_refill(w, &trip, side);
        if (is_last && trip.refills) {
            pipeline_turn(w, &trip);
            next = load_step(w, trip.next, 0);
        }
        multiply_step(w, &factors);
        factors = next;
    }
    for (factor_side side = 0; side < 2; side++)
        for (int i = 0; i < fragments_along(w, side); i++)
            k_set(carried.at[side][i], factors.at[side][i]);
    pipeline_end_trips(w);
}

/* Whether the side's fragments have their rows or columns in tile_load_fragment's other order. */
static bool is_interleaved(const product_writer *w, factor_side side) {
    return dtype_size(w->facts.factor) == 1 && !w->facts.factors[side].along_depth;
}

/* The four sums that a thread has in one row of a fragment, two from each half. */
static void store_row(const product_writer *w, shared_tile results, affine row, affine column,
                      affine in_group, k_value *const halves[2]) {
    const grid *g = &w->g;
    if (is_interleaved(w, RIGHT_FACTOR)) {
        k_value *run = k_shuffle(halves[0], halves[1], 4, (int64_t[]){0, 2, 1, 3});
        k_store(tile_address(g, results, row, grid_offset(g, in_group, 4, column), 4), run);
        return;
    }
    for (int half = 0; half < 2; half++) {
        affine start = affine_scale(g->space, column, 1, (int64_t)half * HALF_SIDE);
        k_store(tile_address(g, results, row, grid_offset(g, in_group, 2, start), 2),
                emit_convert(halves[half], results.dtype));
    }
}

static void store_sums(const product_writer *w, shared_tile results) {
    const grid *g = &w->g;
    affine in_group, group;
    affine_divide(g->space, affine_divide(g->space, g->thread, WARP / HALF_SIDE, &in_group),
                  HALF_SIDE, &group);
    int64_t group_step = is_interleaved(w, LEFT_FACTOR) ? 2 : 1;
    int64_t half_step = is_interleaved(w, LEFT_FACTOR) ? 1 : HALF_SIDE;
    affine first_row = grid_offset(g, group, group_step, w->warp_corner[LEFT_FACTOR]);
    for (int i = 0; i < fragments_along(w, LEFT_FACTOR); i++)
        for (int j = 0; j < fragments_along(w, RIGHT_FACTOR); j++)
            for (int lower = 0; lower < 2; lower++) {
                k_value *halves[2];
                for (int half = 0; half < 2; half++)
                    halves[half] = k_lane_range(k_get(*sums_at(w, i, j, half)), 2 * lower, 2);
                int64_t down = (int64_t)i * FRAGMENT_SIDE + lower * half_step;
                store_row(w, results, affine_scale(g->space, first_row, 1, down),
                          affine_scale(g->space, w->warp_corner[RIGHT_FACTOR], 1,
                                       (int64_t)j * FRAGMENT_SIDE),
                          in_group, halves);
            }
}

void multiply_on_tensor_cores(product_writer *w, shared_tile results) {
    kernel *k = w->g.k;
    int count = 2 * fragments_along(w, LEFT_FACTOR) * fragments_along(w, RIGHT_FACTOR);
    w->sums = NEW_ARRAY(k->memory, k_value *, count);
    pipeline_fill(w);
    for (int i = 0; i < count; i++) w->sums[i] = k_variable(k_bits(k, w->facts.sum, 0), SUM_LANES);
    multiply_slabs(w);
    store_sums(w, results);
}
