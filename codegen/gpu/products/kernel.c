/* A contraction's kernel. A block computes a tile of the result, and passes it through shared
 * memory to the stage's maps, which so take it in whole sectors and in a small loop. */
#include "codegen/gpu/products/products.h"

#include "codegen/lower/lower.h"
#include "codegen/shared_ops.h"
#include "support/integer.h"

product_facts facts_of_product(const codegen_target *target, const ir_node *node) {
    ir_type right = node->operands.at[RIGHT_FACTOR]->type, result = node->results.at[0]->type;
    product_facts facts = {
        result.dims[0],         right.dims[2],
        .factor = right.dtype,  .sum = accumulator_dtype(right.dtype, right.dtype),
        .result = result.dtype, .is_in_loop = node->results.at[0]->region->parent != NULL};
    facts.instruction = target_matrix_instruction(target, facts.factor, facts.sum,
                                                  tiling_item(node, TILING_ALLOWS_TF32));
    for (factor_side side = 0; side < 2; side++)
        facts.factors[side] = (factor_facts){result.dims[1 + side],
                                             tiling_item(node, TILING_ALONG_DEPTH + (int)side)};
    return facts;
}

static void find_sources(product_writer *w, arena *memory, const fusion *fused, const stage *s) {
    static const int free_dimensions[2] = {1, 3}, depth_dimensions[2] = {3, 2};
    for (factor_side side = 0; side < 2; side++) {
        factor_facts *factor = &w->facts.factors[side];
        int line = factor->along_depth ? free_dimensions[side] : depth_dimensions[side];
        int along = factor->along_depth ? depth_dimensions[side] : free_dimensions[side];
        tile_source source =
            tile_source_of(memory, fused, s, s->node->operands.at[side], line, along);
        /* Longer runs would collide in the orders that threads read their own chunks in. */
        if (!w->facts.instruction)
            source.lanes =
                (int)min_i64(source.lanes, 2 * CHUNK_BYTES / dtype_size(w->facts.factor));
        w->sources[side] = source;
        factor->lanes = source.lanes;
        factor->is_copied = source.is_copied;
        factor->is_linear = source.is_linear;
    }
}

/* Blocks go down a band of rows of tiles before they go across, so that those which run together
 * share few enough rows and columns for L2 to keep. */
static void place_block(product_writer *w, arena *memory, const fusion *fused, const stage *s) {
    enum { BAND_ROWS = 2048 };
    const product_tiling *tiling = &w->tiling;
    int64_t down = ceil_divide(w->facts.factors[0].size, tile_side(tiling, 0));
    int64_t across = ceil_divide(w->facts.factors[1].size, tile_side(tiling, 1));
    int64_t band = min_i64(down, BAND_ROWS / tile_side(tiling, 0));
    while (down % band) band--;
    w->g = grid_begin(memory, fused, s, w->facts.batch * down * across,
                      WARP * tiling->warps[0] * tiling->warps[1]);
    index_space *space = w->g.space;
    affine place[4], warp[2];
    affine_unflatten(space, w->g.block, IR_INTS(w->facts.batch, down / band, across, band), place);
    w->batch = place[0];
    affine row = affine_flatten(space, IR_INTS(down / band, band), (affine[]){place[1], place[3]});
    w->corner[0] = affine_scale(space, row, tile_side(tiling, 0), 0);
    w->corner[1] = affine_scale(space, place[2], tile_side(tiling, 1), 0);
    affine_unflatten(space, affine_divide(space, w->g.thread, WARP, NULL),
                     (ir_ints){2, tiling->warps}, warp);
    for (int i = 0; i < 2; i++)
        w->warp_corner[i] = affine_scale(space, warp[i], tiling->warp_sides[i], 0);
}

/* Gives the tile for the results, which takes the place of the slabs. */
static shared_tile lay_out_shared(product_writer *w) {
    const product_tiling *tiling = &w->tiling;
    shared_tile results = {NULL, w->facts.result, tile_side(tiling, 0), tile_side(tiling, 1)};
    int64_t starts[3] = {0}; /* in bytes */
    for (factor_side side = 0; side < 2; side++) {
        bool along_depth = w->facts.factors[side].along_depth;
        int64_t width = tile_side(tiling, side);
        w->slabs[side] = (shared_tile){NULL, w->facts.factor, along_depth ? width : tiling->slab,
                                       along_depth ? tiling->slab : width};
        w->slabs[side].has_bytes_across = !along_depth && dtype_size(w->facts.factor) == 1;
        w->sources[side].needs_no_zeros = w->facts.depth % tiling->slab == 0;
        starts[side + 1] = starts[side] + tiling->stages * tile_bytes(w->slabs[side]);
    }
    results.buffer = k_scratch(w->g.k, max_i64(starts[2], tile_bytes(results)));
    for (factor_side side = 0; side < 2; side++)
        w->slabs[side].buffer = k_advance(WF_U8, results.buffer, k_index(w->g.k, starts[side]));
    return results;
}

/* A thread's run must be one access in every array that is as large as the result. */
static int map_lanes(const stage *s, wf_dtype result) {
    int lanes = widest_lanes(result, s->domain.at[2]);
    const value_list lists[] = {s->inputs, s->outputs};
    for (int i = 0; i < COUNT_OF(lists); i++)
        EACH (j, lists[i])
            if (accesses_in_step(s, lists[i].at[j]))
                lanes = widest_lanes(lists[i].at[j]->type.dtype, lanes);
    return lanes;
}

/* A thread's run of results. */
typedef struct {
    affine point[3];
    k_value *inside; /* NULL if it always is */
    k_address address;
} result_run;

static result_run run_of_results(const product_writer *w, shared_tile results, affine number,
                                 int lanes) {
    const grid *g = &w->g;
    affine column;
    affine row = affine_divide(g->space, number, results.length / lanes, &column);
    column = affine_scale(g->space, column, lanes, 0);
    result_run run = {
        {w->batch, grid_offset(g, row, 1, w->corner[0]), grid_offset(g, column, 1, w->corner[1])},
        affine_within(g->space, row, 0, results.lines),
        tile_address(g, results, row, column, lanes)};
    for (int i = 0; i < 2; i++)
        run.inside = k_and(run.inside,
                           affine_within(g->space, run.point[1 + i], 0, w->facts.factors[i].size));
    run.point[2] = grid_offset(g, affine_lane(g->space, lanes), 1, run.point[2]);
    return run;
}

/* How many runs to compute before any is stored, so that their loads are under way together. */
static int runs_together(const product_writer *w, int64_t runs) {
    enum { MOST_RUNS = 4 };
    const stage *s = w->g.e->stage;
    bool reads_arrays = false;
    EACH (i, s->inputs) reads_arrays |= accesses_in_step(s, s->inputs.at[i]);
    for (factor_side side = 0; side < 2; side++)
        if (w->facts.factors[side].size % tile_side(&w->tiling, side)) return 1;
    if (!reads_arrays || s->cost > w->g.k->target->costs.grid.large_tile_cost) return 1;
    return (int)gcd_i64(runs, MOST_RUNS);
}

static void finish_tile(const product_writer *w, shared_tile results) {
    const grid *g = &w->g;
    evaluator *e = g->e;
    const stage *s = e->stage;
    int lanes = map_lanes(s, results.dtype);
    int64_t rows = min_i64(results.lines, w->facts.factors[0].size);
    int64_t runs = ceil_divide(rows * results.length / lanes, g->threads);
    int together = runs_together(w, runs);
    affine trip;
    grid_stride(g, affine_constant(0), 1, runs / together, &trip);
    for (int pass = together > 1 ? 0 : 1; pass < 2; pass++)
        for (int i = 0; i < together; i++) {
            affine number =
                grid_offset(g, affine_scale(g->space, trip, together, i), g->threads, g->thread);
            result_run run = run_of_results(w, results, number, lanes);
            const k_block *outside = g->k->current;
            if (run.inside) k_if(run.inside, false);
            evaluator_hold(e, s->node->results.at[0], k_load(results.dtype, run.address));
            if (pass)
                emit_maps(e, run.point);
            else
                EACH (j, s->maps) evaluate_point(e, s->maps.at[j], run.point);
            evaluator_drop_held(e);
            k_end_to(g->k, outside);
        }
}

static stage_kernel emit_contraction(arena *memory, const fusion *fused, const stage *s) {
    product_writer w = {.facts = facts_of_product(fused->target, s->node)};
    find_sources(&w, memory, fused, s);
    w.tiling = choose_product_tiling(fused->target, &w.facts);
    place_block(&w, memory, fused, s);
    k_note(w.g.k, arena_format(memory, "tiles of %d by %d by %d, in %d stages",
                               (int)tile_side(&w.tiling, 0), (int)tile_side(&w.tiling, 1),
                               (int)w.tiling.slab, (int)w.tiling.stages));
    shared_tile results = lay_out_shared(&w);
    if (w.facts.instruction)
        multiply_on_tensor_cores(&w, results);
    else
        multiply_by_threads(&w, results);
    k_barrier(w.g.k);
    finish_tile(&w, results);
    return grid_end(&w.g);
}

static demand wants_factor(const ir_node *node, int position) {
    return tiling_item(node, TILING_UNPACKS + position) ? WANTED_UNROLLED : WANTED_DIRECT;
}

static void analyze_tiles(evaluator *e, access_analysis *found) {
    contraction_analyze(e, found, false);
}

static bool is_left_to_library(const fusion *fused, const stage *s) {
    program_matmul matmul;
    const ir_value *buffers[3];
    return tiling_item(s->node, TILING_FOR_LIBRARY) &&
           gpu_plain_matmul(fused->memory, fused, s, &matmul, buffers);
}

const kernel_op gpu_contraction = {
    .op = IR_CONTRACT,
    .wants = wants_factor,
    .describe = contraction_describe,
    .analyze = analyze_tiles,
    .takes_maps = true,
    .stays_alone = is_left_to_library,
    .flops = contraction_flops,
    .emit = emit_contraction,
};
