/* Measures a program. */
#include "program/program.h"

#include "program/sizing.h"
#include "support/integer.h"

int64_t launch_most_blocks(int64_t rows, int64_t block_rows, int64_t least_rows) {
    return rows ? ceil_divide(rows, min_i64(block_rows, least_rows)) : 1;
}

int64_t step_most_threads(const program_step *step) {
    if (!step->parallel) return 1;
    return launch_most_blocks(step->rows, step->block_rows, step->least_rows) *
           max_i64(step->slices, 1);
}

program_sizes program_measure(const program *compiled) {
    program_sizes sizes = {.workspace_bytes = compiled->workspace_bytes,
                           .scratch_bytes = compiled->scratch_bytes,
                           .buffer_count = compiled->buffers.count,
                           .call_count = compiled->calls.count,
                           .most_blocks = 1};
    if (compiled->sizing.count) sizes.staging_bytes = compiled->sizing.at[SIZING_STAGING_BYTES];
    EACH (i, compiled->kernels)
        sizes.most_kernel_buffers =
            max_i64(sizes.most_kernel_buffers, compiled->kernels.at[i].buffers.count);
    EACH (i, compiled->steps) {
        const program_step *step = &compiled->steps.at[i];
        if (step->kind == STEP_CALL)
            sizes.most_call_buffers = max_i64(sizes.most_call_buffers, step->buffers.count);
        sizes.most_blocks = max_i64(sizes.most_blocks, step_most_threads(step));
    }
    return sizes;
}
