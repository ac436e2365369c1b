/* Loops and branches that the GPU runs by itself, as graphs. Whatever cannot be one, or is refused
 * by the driver, is left to the walker. */
#ifndef WEFT_RUNTIME_CUDA_CONTROL_H
#define WEFT_RUNTIME_CUDA_CONTROL_H

#include "runtime/cuda/batch.h"

/* Sets the program's `plans`, to be freed. Its calls have been bound. */
wf_status control_plan_steps(gpu_program *loaded);

/* The walker's `take`. What is pending is submitted before any graph. */
wf_status control_take(batch *pending, const walker *run, const program_step *step, int64_t *taken);

void control_release(gpu *self);

#endif
