/* Chooses a sweep's tiles. The numbers follow from counts of registers, shared memory and its
 * bandwidth; none was measured on a GPU. */
#include "codegen/gpu/attention/sweep.h"

#include "codegen/lower/widening.h"
#include "codegen/math/elementwise.h"
#include "support/integer.h"

enum {
    SMALLEST_TILE = 8,     /* without tensor cores */
    MOST_WARPS = 4,        /* of a block: one for each scheduler */
    TENSOR_WORDS = 192,    /* of a thread's 255 registers, for scores and sums */
    FMA_WORDS = 128,       /* likewise; the factors of an unrolled loop take more of the rest */
    SPARE_WORDS = 32,      /* of those, for long terms, or a tile that passes through registers */
    RESERVED_BYTES = 1024, /* of shared memory, which the driver keeps for each block */
    LONG_SWEEP = 512,      /* others, from which parts repay the launches that combine them */
    FEWEST_IN_A_PART = 128,
};

int64_t block_lines(const sweep_plan *plan) {
    return (int64_t)plan->warps * WARP / plan->sharers * plan->thread_lines;
}

/* As long as needs no more padding than single elements. */
int sum_run(const sweep_plan *plan, const ir_value *factor) {
    if (plan->instruction) return plan->run;
    int64_t turns = ceil_divide(factor->type.dims[2], plan->sharers);
    return (int)gcd_i64(turns, factor->type.dtype == WF_F64 ? 2 : 4);
}

static void add_factor(arena *memory, sweep_plan *plan, const ir_value *factor, bool is_kept,
                       bool takes_terms) {
    int at = 0;
    while (at < plan->factors.count &&
           (plan->factors.at[at].factor != factor || plan->factors.at[at].is_kept != is_kept))
        at++;
    if (at == plan->factors.count) PUSH(memory, plan->factors, (factor_tile){factor, is_kept});
    plan->factors.at[at].takes_terms |= takes_terms;
    plan->factors.at[at].gives_scores |= !takes_terms;
}

/* Sizes the tiles for the plan's shape, and returns their bytes. */
static int64_t lay_out_tiles(sweep_plan *plan, bool pads) {
    int64_t bytes = plan->is_by_columns ? STAGED_ROW_BYTES * plan->tile : 0;
    EACH (i, plan->factors) {
        factor_tile *tile = &plan->factors.at[i];
        int64_t granule = plan->instruction ? FRAGMENT_SIDE : SMALLEST_TILE;
        if (tile->takes_terms) granule = max_i64(granule, plan->sharers);
        tile->shared = (shared_tile){.dtype = tile->factor->type.dtype,
                                     .lines = tile->is_kept ? block_lines(plan) : plan->tile,
                                     .length = round_up(tile->factor->type.dims[2], granule)};
        int64_t chunk = CHUNK_BYTES / dtype_size(tile->shared.dtype);
        if (pads && tile->shared.length / chunk % 2 == 0) tile->shared.padding = chunk;
        bytes += tile_copies(tile) * tile_bytes(tile->shared);
    }
    return bytes;
}

/* Whether a pair takes more than a softmax under one mask of positions does. */
static bool has_long_terms(const attention *op) {
    enum { MOST_LIGHT_COST = 20 }; /* of one op: above an exponential's, and below a cap's tanh */
    EACH (i, op->inputs) {
        ir_value *array = op->inputs.at[i].array;
        if (array->type.rank == 3 && !ir_is(before_rearranging(array), IR_IOTA)) return true;
    }
    for (int i = 0; op->region && i < op->region->nodes.count; i++) {
        const ir_node *node = op->region->nodes.at[i];
        if (node->operands.count && elementwise_cost(node) > MOST_LIGHT_COST) return true;
    }
    return op->masks.count > 1;
}

static bool fits(sweep_plan *plan, const attention *op, const codegen_target *target,
                 int resident_blocks) {
    /* Each sharer needs a run, and each row that is staged a thread. */
    if (plan->tile < plan->sharers || (plan->is_by_columns && plan->tile > plan->warps * WARP))
        return false;
    int64_t elements = (int64_t)op->sources.count * plan->tile;
    EACH (i, op->sinks) {
        const ir_value *factor = op->sinks.at[i].factor;
        if (factor) elements += round_up(factor->type.dims[2], plan->sharers);
    }
    int64_t words = elements / plan->sharers * plan->thread_lines * dtype_size(op->dtype) / 4;
    if (!target_has(target, HAS_ASYNC_COPIES) || has_long_terms(op)) words += SPARE_WORDS;
    bool is_last_resort = plan->tile <= FRAGMENT_SIDE && plan->thread_lines <= 2;
    if (!is_last_resort && words > (plan->instruction ? TENSOR_WORDS : FMA_WORDS)) return false;
    int64_t all = target->costs.grid.block_shared_bytes + RESERVED_BYTES;
    int64_t room = all / resident_blocks - RESERVED_BYTES;
    return lay_out_tiles(plan, true) <= room || lay_out_tiles(plan, false) <= room;
}

static int64_t block_count(const sweep_plan *plan, const attention *op) {
    return op->batch * ceil_divide(plan->lines, block_lines(plan));
}

/* Halves a block's lines, and returns whether it could. */
static bool shrink(sweep_plan *plan) {
    if (plan->thread_lines <= 2 && plan->warps > 1) {
        plan->warps /= 2;
        return true;
    }
    if (plan->thread_lines == (plan->instruction ? 2 : 1)) return false;
    plan->thread_lines /= 2;
    return true;
}

/* The largest shape that has work for its lines, and that leaves no multiprocessor idle. */
static void choose_lines(sweep_plan *plan, const attention *op, const codegen_target *target) {
    while (block_lines(plan) >= 2 * plan->lines)
        if (!shrink(plan)) break;
    /* As in decoding: more threads share each line, and a thread has all that there are. */
    if (!plan->instruction && plan->lines <= 4) {
        plan->sharers = WARP;
        plan->thread_lines = plan->lines == 3 ? 4 : (int)plan->lines;
    }
    if (plan->others >= LONG_SWEEP) return;
    while (block_count(plan, op) < target->costs.grid.multiprocessors && plan->warps > 1)
        shrink(plan);
}

/* More lines to a thread save more loads than a longer tile does. A second block on the
 * multiprocessor works while the first waits at a barrier. */
static bool choose_tile(sweep_plan *plan, const attention *op, const codegen_target *target,
                        int resident_blocks, int fewest_warps, int shortest) {
    sweep_plan tried = *plan;
    do {
        for (tried.tile = RANGE_ROWS; tried.tile >= shortest; tried.tile /= 2) {
            if (!fits(&tried, op, target, resident_blocks)) continue;
            *plan = tried;
            plan->resident_blocks = resident_blocks;
            return true;
        }
    } while (shrink(&tried) && tried.warps >= fewest_warps);
    return false;
}

static void choose_shape(sweep_plan *plan, const attention *op, const codegen_target *target) {
    int shortest = plan->instruction ? FRAGMENT_SIDE : SMALLEST_TILE;
    /* Blocks of few warps must be many, to keep enough loads in flight. */
    for (int resident = 2 * MOST_WARPS / plan->warps; resident >= 2; resident /= 2)
        if (choose_tile(plan, op, target, resident, plan->warps, RANGE_ROWS / 2)) return;
    if (choose_tile(plan, op, target, 1, 1, shortest)) return;
    plan->sharers = SMALLEST_TILE;
    ENSURE(!plan->instruction && choose_tile(plan, op, target, 1, 1, shortest));
}

static const matrix_instruction *instruction_for(const sweep_plan *plan,
                                                 const codegen_target *target) {
    wf_dtype dtype = plan->factors.at[0].factor->type.dtype;
    EACH (i, plan->factors)
        if (plan->factors.at[i].factor->type.dtype != dtype) return NULL;
    return is_half(dtype) ? target_matrix_instruction(target, dtype, WF_F32, false) : NULL;
}

/* Enough for two warps to each scheduler, where there is not even one. */
static int64_t count_parts(const sweep_plan *plan, const attention *op,
                           const codegen_target *target) {
    int64_t warps = block_count(plan, op) * plan->warps;
    int64_t schedulers = MOST_WARPS * target->costs.grid.multiprocessors;
    if (warps >= schedulers || plan->others < LONG_SWEEP) return 1;
    return min_i64(2 * schedulers / warps, plan->others / FEWEST_IN_A_PART);
}

sweep_plan plan_sweep(arena *memory, const attention *op, const codegen_target *target) {
    sweep_plan plan = {.is_by_columns = op->sinks.at[0].kind == SINK_COLUMN_PRODUCT,
                       .thread_lines = 4,
                       .warps = MOST_WARPS};
    plan.lines = plan.is_by_columns ? op->columns : op->rows;
    plan.others = plan.is_by_columns ? op->rows : op->columns;
    EACH (i, op->sources) {
        add_factor(memory, &plan, op->sources.at[i].rows, !plan.is_by_columns, false);
        add_factor(memory, &plan, op->sources.at[i].columns, plan.is_by_columns, false);
    }
    EACH (i, op->sinks)
        if (op->sinks.at[i].factor) add_factor(memory, &plan, op->sinks.at[i].factor, false, true);
    plan.instruction = instruction_for(&plan, target);
    plan.sharers = plan.instruction ? 4 : SMALLEST_TILE;
    plan.run = plan.instruction ? 2 : 1;
    choose_lines(&plan, op, target);
    choose_shape(&plan, op, target);
    plan.parts = count_parts(&plan, op, target);
    return plan;
}

/* By the smallest shape, with as many lines as a tile, and no factor that serves twice. */
bool sweeps_fit(const ir_node *node, const codegen_target *target, wf_dtype factor) {
    int64_t tile = is_half(factor) ? FRAGMENT_SIDE : SMALLEST_TILE;
    int64_t depth = 0, width = 0;
    for (int64_t i = 0; i < 2 * ir_attr(node, ATTENTION_SOURCES); i++)
        depth += round_up(node->operands.at[i]->type.dims[2], tile);
    EACH (i, node->results) {
        ir_type type = node->results.at[i]->type;
        if (type.rank < 3) continue;
        depth += tile; /* of padding */
        width += type.dims[2];
    }
    int64_t bytes = tile * (depth + min_i64(width, WIDEST_SWEEP)) * dtype_size(factor);
    return bytes + STAGED_ROW_BYTES * tile <= target->costs.grid.block_shared_bytes;
}
