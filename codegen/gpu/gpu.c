/* What every GPU's target has. */
#include "codegen/gpu/grid.h"

#include "codegen/registers/emit.h"

/* costs.h explains these. They are estimates: none was measured on a GPU. */
static const target_costs costs = {
    .lowering =
        {
            .narrow_rows = 0,
            .tensor_vector_elements = 1 << 20,
        },
    .grid =
        {
            .shared_bytes = 40 << 10,
            .blocks_to_fill = 128,
            .few_points = 1 << 14,
            .vector_stage_cost = 100,
            .large_tile_cost = 12,
            .ordered_updates = 32,
            .library_side_elements = 64,
            .library_multiply_adds = 1 << 24,
            .unfused_multiply_adds = 1 << 30,
        },
    /* At an A100's 1.4 GHz a launch takes 2 us, and memory gives 2.4 TB/s with L2's help. */
    .persistent =
        {
            .launch_cycles = 2800,
            .barrier_cycles = 80,
            .far_load_cycles = 300,
            .serial_instruction_cycles = 3,
            .instructions_a_cycle = 64,
            .lone_bytes_a_cycle = 48,
            .bytes_a_cycle = 16,
        },
};

static stage_kernel emit_launch(arena *memory, const fusion *fused, const stage *first) {
    if (first->kind == STAGE_SCALAR_WHILE) {
        grid g = grid_begin(memory, fused, first, 1, 1);
        emit_scalar_while(g.e);
        return grid_end(&g);
    }
    if (!first->launch->rows && transposed_dimension(first) >= 0)
        return gpu_transposing(memory, fused, first);
    return gpu_rows(memory, fused, first->launch);
}

static const target_schedule schedule = {
    .multiply = gpu_multiply,
    .reduction_block = gpu_reduction_block,
    .can_chain = gpu_can_chain,
    .fits = gpu_fits,
    .emit = emit_launch,
    .plan_launch = gpu_plan_launch,
    .revise_steps = gpu_revise_steps,
};

static const kernel_op *const kernel_ops[] = {
    &gpu_contraction,  &gpu_scan,          &gpu_scatter,      &gpu_join_columns,
    &gpu_sort,         &gpu_sort_keys,     &gpu_merge_splits, &gpu_merge,
    &gpu_count_digits, &gpu_move_by_digit, &gpu_eigh,         &gpu_svd,
    &gpu_fourier,      &gpu_factors,       &gpu_attention,    NULL,
};

void gpu_complete_target(codegen_target *target) {
    target->capabilities |=
        HAS_LANE_DIVISION | HAS_FREE_BORDERS | HAS_ALIGNED_BUFFERS | HAS_OWN_MEMORY;
    target->costs = costs;
    target->schedule = &schedule;
    target->kernel_ops = kernel_ops;
}
