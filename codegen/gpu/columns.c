/* Joins many narrow matrices side by side. A thread computes one row of them all in shared memory,
 * and the block then writes its rows as they lie. */
#include "codegen/gpu/grid.h"

#include "codegen/lower/lower.h"
#include "support/integer.h"

/* An odd one, so that a column lies across all the banks. */
static int64_t pitch_of(ir_type type) {
    return type.dims[1] | 1;
}

static int64_t block_rows(const codegen_target *target, ir_type type) {
    int64_t rows = BLOCK_THREADS;
    while (rows * pitch_of(type) * dtype_size(type.dtype) > target->costs.grid.shared_bytes / 2)
        rows /= 2;
    return rows;
}

static bool prepare(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                    ir_value **results) {
    enum { FEWEST_ROWS = 4 };
    ir_type type = node->results.at[0]->type;
    if (block_rows(target_of(rewriter), type) >= FEWEST_ROWS) return false;
    results[0] = write_each_part(rewriter->builder, operands, 1, type);
    return true;
}

static demand wants(const ir_node *node, int position) {
    (void)node, (void)position;
    return WANTED_ONCE;
}

static stage_kernel emit(arena *memory, const fusion *fused, const stage *s) {
    const ir_value *result = s->node->results.at[0];
    ir_type type = result->type;
    int64_t rows = block_rows(fused->target, type), width = type.dims[1];
    grid g = grid_begin(memory, fused, s, ceil_divide(type.dims[0], rows), max_i64(rows, WARP));
    k_value *tile = k_scratch(g.k, rows * pitch_of(type) * dtype_size(type.dtype));

    affine own = g.thread;
    grid_guard(&g, &own, rows);
    affine row = grid_offset(&g, g.block, rows, own);
    grid_guard(&g, &row, type.dims[0]);
    affine slot = affine_scale(g.space, own, pitch_of(type), 0);
    EACH (i, s->node->operands) {
        const ir_value *part = s->node->operands.at[i];
        const k_block *each_part = g.k->current;
        affine column;
        grid_stride(&g, affine_constant(0), 1, part->type.dims[1], &column);
        k_store(affine_address(g.space, tile, type.dtype, grid_offset(&g, column, 1, slot)),
                evaluate(g.e, part, (affine[]){row, column}, NULL));
        k_end_to(g.k, each_part);
        slot.constant += part->type.dims[1];
    }
    k_end_to(g.k, g.k->top);
    k_barrier(g.k);

    affine position, column;
    grid_stride(&g, g.thread, g.threads, rows * width, &position);
    affine offset = grid_offset(&g, g.block, rows * width, position);
    grid_guard(&g, &offset, ir_elements(type));
    own = affine_divide(g.space, position, width, &column);
    slot = grid_offset(&g, own, pitch_of(type), column);
    store_element(g.e, result, offset,
                  k_load(type.dtype, affine_address(g.space, tile, type.dtype, slot)));
    return grid_end(&g);
}

const kernel_op gpu_join_columns = {
    .op = IR_JOIN_COLUMNS,
    .prepare = prepare,
    .wants = wants,
    .emit = emit,
};
