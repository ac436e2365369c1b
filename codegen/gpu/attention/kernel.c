/* The loops of a sweep's kernel, and attention's entry for GPUs. */
#include "codegen/gpu/attention/writer.h"

#include "ir/query.h"
#include "support/integer.h"

typedef enum { KEPT_TILES, SCORE_TILES, PRODUCT_TILES } tile_set;

static tile_set set_of(const factor_tile *tile) {
    if (tile->is_kept) return KEPT_TILES;
    return tile->gives_scores ? SCORE_TILES : PRODUCT_TILES;
}

/* A tile in plain order is filled in strips whose widths are powers of two. A thread's runs then
 * lie at even steps, and need no register each for their addresses. */
static void start_fill(const sweep_writer *w, shared_tile tile, const tile_source *source,
                       affine first_line) {
    for (int64_t end = tile.length; end;) {
        shared_tile strip = tile;
        if (tile.padding) strip.length = gcd_i64(end, WIDEST_SWEEP);
        int64_t start = end - strip.length;
        strip.padding = tile_pitch(tile) - strip.length;
        strip.buffer = k_advance(tile.dtype, tile.buffer, k_index(w->k, start));
        affine corner[] = {w->batch, first_line, affine_constant(start)};
        pending_stores pending = {0};
        tile_start_fill(&w->g, strip, source, corner, &pending);
        tile_finish_fills(&pending);
        end = start;
    }
}

static void start_fills(const sweep_writer *w, tile_set set, affine first_line, k_value *copy) {
    EACH (i, w->plan.factors) {
        const factor_tile *tile = &w->plan.factors.at[i];
        if (set_of(tile) != set) continue;
        shared_tile to = tile_copies(tile) > 1 ? tile_in_stage(tile->shared, copy) : tile->shared;
        start_fill(w, to, &tile->source, first_line);
    }
}

static void start_score_tiles(const sweep_writer *w, const tile_walk *walk, k_value *tile,
                              k_value *copy) {
    k_if(k_compare(IR_LT, tile, k_get(walk->end)), false);
    start_fills(w, SCORE_TILES, start_of_tile(w, tile), copy);
    k_end(w->k);
}

/* All that was started has arrived, and all threads are done with what came before. */
static void await_tiles(const sweep_writer *w) {
    k_commit_copies(w->k);
    k_await_copies(w->k, 0);
    k_barrier(w->k);
}

/* The scores of each source, which are zeros unless `is_needed` is NULL or true. */
static k_value ***emit_scores(const sweep_writer *w, k_value *is_needed) {
    int count = w->plan.thread_lines * w->runs;
    k_value ***scores = NEW_ARRAY(w->k->memory, k_value **, w->op.sources.count);
    k_value **variables = NEW_ARRAY(w->k->memory, k_value *, count);
    EACH (i, w->op.sources) {
        for (int j = 0; j < count; j++)
            variables[j] = k_variable(k_float(w->k, w->op.dtype, 0), w->plan.run);
        const k_block *outside = w->k->current;
        if (is_needed) k_if(is_needed, false);
        scores[i] = emit_tile_scores(w, &w->op.sources.at[i]);
        for (int j = 0; j < count; j++) k_set(variables[j], scores[i][j]);
        k_end_to(w->k, outside);
        for (int j = 0; j < count; j++) scores[i][j] = k_get(variables[j]);
    }
    return scores;
}

/* The products' factors arrive while the scores are made, and the next scores' factors while the
 * terms and the products are. */
static void emit_step(sweep_writer *w, const tile_walk *walk, k_value *copy) {
    w->tile_start = start_of_tile(w, k_get(walk->tile));
    w->copy = k_get(copy);
    k_value *next = next_tile(w, walk), *next_copy = k_xor(w->copy, k_index(w->k, 1));
    k_value *is_needed = w->is_clear ? NULL : is_warp_needed(w, walk);
    await_tiles(w);
    start_fills(w, PRODUCT_TILES, w->tile_start, NULL);
    pair_point staged_row = start_staging(w);
    k_value ***scores = emit_scores(w, is_needed);
    finish_staging(w, staged_row);
    await_tiles(w);
    start_score_tiles(w, walk, next, next_copy);
    const k_block *outside = w->k->current;
    if (is_needed) k_if(is_needed, false);
    add_tile(w, scores);
    k_end_to(w->k, outside);
    k_set(walk->tile, next);
    k_set(copy, next_copy);
}

/* Whether a second copy of the step, for clear tiles, repays its time to compile. Beside
 * multiply-adds on plain cores, a mask costs next to nothing. */
static bool has_clear_step(const sweep_writer *w) {
    enum { FEWEST_TILES = 4 };
    bool has_edges = w->op.masks.count || w->plan.others % w->plan.tile;
    return w->plan.instruction && has_edges && w->plan.others >= FEWEST_TILES * w->plan.tile;
}

/* Of the tiles; or where `is_wanted` is given, and false. */
static void leave_at_end(const tile_walk *walk, k_value *is_wanted) {
    k_value *tile = k_get(walk->tile);
    k_leave_unless(k_and(is_wanted, k_compare(IR_LT, tile, k_get(walk->end))));
}

static void emit_walk(sweep_writer *w, const tile_walk *walk) {
    k_value *copy = k_variable(k_index(w->k, 0), 1);
    start_score_tiles(w, walk, k_get(walk->tile), k_index(w->k, 0));
    k_loop(w->k);
    if (has_clear_step(w)) {
        k_loop(w->k);
        leave_at_end(walk, is_tile_clear(w, walk));
        w->is_clear = true;
        emit_step(w, walk, copy);
        w->is_clear = false;
        k_end(w->k);
    }
    leave_at_end(walk, NULL);
    emit_step(w, walk, copy);
    k_end(w->k);
    finish_sums(w);
}

/* Neighbouring blocks read the same others. Under a causal mask the last rows and the first columns
 * take longest, so those start first. */
static void place_threads(sweep_writer *w, ir_ints blocks) {
    index_space *space = w->g.space;
    affine index[3];
    affine_unflatten(space, w->g.block, blocks, index);
    w->batch = index[0];
    w->part = index[1];
    if (!w->plan.is_by_columns) index[2] = affine_scale(space, index[2], -1, blocks.at[2] - 1);
    int64_t lines = block_lines(&w->plan);
    w->block_start = affine_scale(space, index[2], lines, 0);
    affine warp = affine_divide(space, w->g.thread, WARP, &w->place);
    w->warp_start = affine_scale(space, warp, lines / w->plan.warps, 0);
    w->group = affine_divide(space, w->place, w->plan.sharers, &w->sharer);
    w->runs = w->plan.tile / w->plan.sharers / w->plan.run;
}

/* What is worked out from the first places would hold registers all through the walk, which has
 * none to spare. A shuffle hides that these are the same numbers. */
static void place_threads_again(sweep_writer *w, ir_ints blocks) {
    k_value *thread = k_thread_index(w->k);
    k_value *block = k_from_thread(k_block_index(w->k), k_int(w->k, WF_I32, 0));
    w->g.block = affine_of(w->g.space, block, (interval){0, w->g.blocks - 1});
    w->g.thread =
        affine_of(w->g.space, k_from_thread(thread, thread), (interval){0, w->g.threads - 1});
    place_threads(w, blocks);
}

/* Where leaving tiles out turns out not to be exact, the walk is made again with them. What holds
 * for all of a row's columns holds for any share of them, so the first part can answer for all that
 * were left out, by its own totals. */
static void emit_checked_walk(sweep_writer *w, const tile_walk *walk, ir_ints blocks) {
    k_value *is_first_part = affine_within(w->g.space, w->part, 0, 1);
    k_loop(w->k);
    emit_walk(w, walk);
    if (w->plan.instruction) place_threads_again(w, blocks);
    k_value *may_repeat = k_and(is_first_part, k_not(k_get(walk->is_widened)));
    k_leave_unless(k_and(may_repeat, is_any_row_inexact(w)));
    clear_sinks(w);
    widen_walk(w, walk);
    k_end(w->k);
}

static stage_kernel emit_sweep(arena *memory, const fusion *fused, const stage *s) {
    sweep_writer w = {.op = attention_of(memory, s->node)};
    w.scalars = tabulate_scalars(memory, &w.op);
    w.plan = plan_sweep(memory, &w.op, fused->target);
    w.parts = sweep_parts(s->node);
    ir_ints blocks = IR_INTS(w.op.batch, w.parts, ceil_divide(w.plan.lines, block_lines(&w.plan)));
    w.g = grid_begin(memory, fused, s, blocks.at[0] * blocks.at[1] * blocks.at[2],
                     (int64_t)w.plan.warps * WARP);
    w.k = w.g.k;
    w.k->resident_blocks = w.plan.resident_blocks;
    place_threads(&w, blocks);
    EACH (i, w.plan.factors) {
        factor_tile *tile = &w.plan.factors.at[i];
        tile->source = tile_source_of(memory, fused, s, tile->factor, 1, 2);
        tile->shared.buffer = k_scratch(w.k, tile_copies(tile) * tile_bytes(tile->shared));
    }
    begin_sinks(&w);
    plan_terms(&w);
    start_fills(&w, KEPT_TILES, w.block_start, NULL);
    tile_walk walk = begin_walk(&w);
    int64_t is_exact = 1;
    if (!w.op.first || (ir_splat_int(w.op.is_exact, &is_exact) && is_exact))
        emit_walk(&w, &walk);
    else
        emit_checked_walk(&w, &walk, blocks);
    if (w.plan.instruction) place_threads_again(&w, blocks);
    store_results(&w);
    /* A block that visits no tile has not waited for its own lines. */
    k_commit_copies(w.k);
    k_await_copies(w.k, 0);
    if (w.op.first) k_note(w.k, "masked tiles skipped");
    if (w.parts > 1) k_note(w.k, "sweep in parts");
    return grid_end(&w.g);
}

/* A factor that many blocks read is best copied as it lies.
 */
static demand sweep_wants(const ir_node *node, int position) {
    ir_type type = node->operands.at[position]->type;
    if (type.rank == 2) return WANTED_OUTSIDE;
    int first_product = node->operands.count;
    EACH (i, node->results) first_product -= node->results.at[i]->type.rank > 3;
    bool is_factor = position < 2 * ir_attr(node, ATTENTION_SOURCES) || position >= first_product;
    return is_factor && node->attrs[ATTENTION_DOMAIN].at[1] > FEW_ROWS ? WANTED_DIRECT
                                                                       : WANTED_SHARED;
}

static bool accepts_attention(const codegen_target *target, const ir_node *node) {
    return node->attrs[ATTENTION_DOMAIN].at[1] < INT32_MAX / 2 &&
           sweeps_fit(node, target, node->results.at[0]->type.dtype);
}

const kernel_op gpu_attention = {
    .op = IR_ATTENTION,
    .instead_of = IR_ATTENTION,
    .accepts = accepts_attention,
    .prepare = split_into_sweeps,
    .wants = sweep_wants,
    .describe = attention_describe,
    .flops = attention_flops,
    .print = attention_print,
    .emit = emit_sweep,
};
