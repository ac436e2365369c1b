/* Scatter on a GPU. Updates that cannot collide go to different threads. Those that can are applied
 * atomically where the hardware has the operation, and otherwise by one thread in order. */
#include "codegen/gpu/grid.h"

#include "codegen/element/layout.h"
#include "codegen/lower/lower.h"
#include "codegen/shared_ops.h"
#include "ir/query.h"
#include "support/integer.h"

static bool find_atomic(const ir_node *node, k_op *op) {
    switch (ir_combiner_op(node->regions[0])) {
    case IR_ADD: *op = K_ADD; break;
    case IR_MINIMUM: *op = K_MIN; break;
    case IR_MAXIMUM: *op = K_MAX; break;
    case IR_AND: *op = K_AND; break;
    case IR_OR: *op = K_OR; break;
    case IR_XOR: *op = K_XOR; break;
    default: return false;
    }
    wf_dtype dtype = node->results.at[0]->type.dtype;
    return dtype_size(dtype) >= 4 && (*op == K_ADD || dtype_is(dtype, KIND_INTEGER));
}

static void apply_atomically(const grid *g, k_op op, const affine *point) {
    const ir_node *node = g->e->stage->node;
    const ir_value *result = node->results.at[0];
    affine index[WF_MAX_RANK];
    k_value *applies = indexed_position(g->e, node, point, NULL, index);
    if (applies) k_if(applies, false);
    affine offset = affine_flatten(g->space, ir_shape(result->type), index);
    k_atomic(op,
             affine_address(g->space, evaluator_buffer(g->e, result), result->type.dtype, offset),
             evaluate(g->e, node->operands.at[2], point, NULL));
    if (applies) k_end(g->k);
}

static stage_kernel emit_updates(arena *memory, const fusion *fused, const stage *s) {
    uint32_t in_order = colliding_dimensions(s->node);
    k_op op = K_ADD;
    bool is_atomic = find_atomic(s->node, &op) &&
                     points_in(s, in_order) > fused->target->costs.grid.ordered_updates;
    if (is_atomic) in_order = 0;
    int64_t count = points_in(s, ~in_order);
    int64_t threads = min_i64(BLOCK_THREADS, count);
    grid g = grid_begin(memory, fused, s, ceil_divide(count, threads), threads);
    affine own = grid_offset(&g, g.block, threads, g.thread);
    affine step;
    grid_guard(&g, &own, count);
    grid_stride(&g, affine_constant(0), 1, points_in(s, in_order), &step);
    affine point[WF_MAX_RANK];
    grid_point(&g, in_order, own, step, point);
    if (is_atomic)
        apply_atomically(&g, op, point);
    else
        emit_scatter(g.e, point);
    return grid_end(&g);
}

const kernel_op gpu_scatter = {
    .op = IR_SCATTER,
    .prepare = gpu_prepare_scatter,
    .wants = scatter_wants,
    .describe = scatter_describe,
    .analyze = scatter_analyze,
    .updates_in_place = true,
    .is_light = true,
    .emit = emit_updates,
};
