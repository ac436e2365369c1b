/* Chooses the tiles and blocks of attention. They depend on shapes and the target alone. */
#include "codegen/cpu/attention/writer.h"

#include "codegen/lower/lower.h"
#include "support/integer.h"

#include <math.h>

enum { TALLEST_TILE = 12, MOST_VECTORS = 8, MOST_PANEL_VECTORS = 4 };

static bool fits_registers(const codegen_target *target, tile_shape tile) {
    int needed = tile.height * tile.vectors + tile.vectors + 1 + !target_has(target, HAS_FMA);
    return needed <= target->vector_registers;
}

/* For one line of the tile, and one step of the depth. */
static double step_cycles(const codegen_target *target, tile_shape tile) {
    const tile_costs *costs = &target->costs.tile;
    double loads = tile.height + tile.vectors;
    double multiplying =
        tile.height * tile.vectors / costs->multiply_adds_a_cycle + loads * costs->load_cycles;
    double waiting = costs->multiply_add_latency_cycles + 1; /* no slack at all is slow too */
    return fmax(fmax(multiplying, loads / costs->loads_a_cycle), waiting) / tile.height;
}

/* Of those whose height divides `lines`, to cover that many vectors. */
static tile_shape best_tile(const codegen_target *target, int lines, double vectors,
                            int most_vectors, double *cycles) {
    tile_shape best = {1, 1};
    *cycles = INFINITY;
    for (tile_shape tile = {.height = 1}; tile.height <= TALLEST_TILE; tile.height++)
        for (tile.vectors = 1; tile.vectors <= most_vectors; tile.vectors++) {
            double own = ceil(vectors / tile.vectors) * step_cycles(target, tile);
            if (lines % tile.height || !fits_registers(target, tile) || own >= *cycles) continue;
            best = tile;
            *cycles = own;
        }
    return best;
}

tile_shape row_product_tile(const attention_plan *plan, const codegen_target *target,
                            int64_t width) {
    double cycles;
    return best_tile(target, plan->row_granule, (double)width / plan->lanes, MOST_VECTORS, &cycles);
}

/* Its lines are columns, of which whole vectors have been computed. */
tile_shape column_product_tile(const attention_plan *plan, const codegen_target *target,
                               int64_t width) {
    double cycles;
    return best_tile(target, plan->lanes, (double)width / plan->lanes, MOST_VECTORS, &cycles);
}

/* A masked row is taken to need half the columns, and to end anywhere in a panel. */
static tile_shape score_tile(const attention *op, const codegen_target *target, int granule,
                             int lanes, double *cycles) {
    double vectors = (double)op->columns / lanes;
    tile_shape best = {1, 1};
    *cycles = INFINITY;
    for (int most = 1; most <= MOST_PANEL_VECTORS; most++) {
        double own;
        tile_shape tile = best_tile(target, granule, most, most, &own);
        double panels = ceil(vectors / tile.vectors);
        if (op->first) panels = (panels + 1) / 2;
        own = panels * step_cycles(target, tile);
        if (own >= *cycles) continue;
        best = tile;
        *cycles = own;
    }
    return best;
}

static void choose_tiles(attention_plan *plan, const attention *op, const codegen_target *target,
                         int64_t block_rows) {
    double least = INFINITY;
    for (int granule = 1; granule <= min_i64(TALLEST_TILE, block_rows); granule++) {
        double cycles, own;
        tile_shape tile = score_tile(op, target, granule, plan->lanes, &own);
        cycles = own * (double)op->sources.at[0].rows->type.dims[2];
        EACH (i, op->sinks) {
            if (op->sinks.at[i].kind != SINK_ROW_PRODUCT) continue;
            double vectors = (double)op->sinks.at[i].factor->type.dims[2] / plan->lanes;
            best_tile(target, granule, vectors, MOST_VECTORS, &own);
            cycles += own * (double)op->columns / (op->first ? 2 : 1);
        }
        cycles *= (double)round_up(op->rows, granule);
        if (cycles >= least) continue;
        least = cycles;
        plan->row_granule = granule;
        plan->score_tile = tile;
    }
}

static bool sums_over_rows(const attention *op) {
    EACH (i, op->sinks)
        if (op->sinks.at[i].kind == SINK_COLUMN_PRODUCT) return true;
    return false;
}

/* A taller block reads the keys less often, and wastes more along a mask's edge. One matrix makes
 * at least two, for threads to share. */
static int64_t rows_for_a_block(const attention *op) {
    enum { SHORT_ROW = 256, LONG_ROW = 2048 }; /* columns; Zen 5, causal, at a depth of 64 */
    enum { MOST_SCORES = 1 << 22 };            /* which bounds a thread's scratch */
    int64_t rows = op->columns <= LONG_ROW ? 48 : 96;
    if (op->columns <= SHORT_ROW && op->first) rows = 24;
    while (rows > TALLEST_TILE && rows * op->columns > MOST_SCORES) rows /= 2;
    return min_i64(rows, op->batch == 1 ? ceil_divide(op->rows, 2) : op->rows);
}

attention_plan plan_attention(const attention *op, const codegen_target *target) {
    /* Each part packs the keys again, and has its sums cleared and added. */
    enum { PARTS_TO_SHARE = 16, FEWEST_ROWS_IN_A_PART = 384 };
    attention_plan plan = {.lanes = target->vector_bytes / dtype_size(op->dtype), .parts = 1};
    choose_tiles(&plan, op, target, rows_for_a_block(op));
    plan.block_rows = round_up(rows_for_a_block(op), plan.row_granule);
    int64_t blocks = ceil_divide(op->rows, plan.block_rows);
    if (sums_over_rows(op)) {
        int64_t worthwhile = max_i64(op->rows / FEWEST_ROWS_IN_A_PART, op->batch == 1 ? 2 : 1);
        plan.parts = min_i64(ceil_divide(PARTS_TO_SHARE, op->batch), worthwhile);
    }
    plan.blocks = ceil_divide(blocks, plan.parts);
    plan.parts = ceil_divide(blocks, plan.blocks);
    return plan;
}

bool prepare_attention(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    ir_builder *b = rewriter->builder;
    arena *memory = b->module->memory;
    attention op = attention_of(memory, node);
    attention_plan plan = plan_attention(&op, target_of(rewriter));
    ir_type *types = NEW_ARRAY(memory, ir_type, op.sinks.count);
    EACH (i, op.sinks) {
        types[i] = op.sinks.at[i].result->type;
        if (op.sinks.at[i].kind != SINK_COLUMN_PRODUCT) continue;
        int64_t width = types[i].dims[2];
        tile_shape tile = column_product_tile(&plan, target_of(rewriter), width);
        int64_t dims[] = {op.batch, plan.parts, round_up(op.columns, tile.height),
                          round_up(width, (int64_t)tile.vectors * plan.lanes)};
        types[i] = (ir_type){op.dtype, COUNT_OF(dims), COPY_ARRAY(memory, int64_t, dims, 4)};
    }
    ir_region *region = ir_rewrite_region(rewriter, node->regions[0]);
    ir_request request = ir_request_like(memory, node);
    request.operands = operands;
    request.regions = &region;
    request.types = types;
    const ir_node *built = ir_build(b, &request);
    EACH (i, op.sinks) {
        ir_value *x = results[i] = built->results.at[i];
        if (op.sinks.at[i].kind != SINK_COLUMN_PRODUCT) continue;
        ir_type wanted = op.sinks.at[i].result->type;
        x = ir_slice_along(b, ir_slice_along(b, x, 2, 0, op.columns), 3, 0, wanted.dims[2]);
        if (plan.parts > 1) x = lower_sum(rewriter, x, IR_INTS(1));
        results[i] = ir_reshape(b, x, ir_shape(wanted));
    }
    return true;
}
