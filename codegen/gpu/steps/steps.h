/* Passes over a GPU's planned steps, which make launches fewer and fit them to its limits. */
#ifndef WEFT_CODEGEN_GPU_STEPS_STEPS_H
#define WEFT_CODEGEN_GPU_STEPS_STEPS_H

#include "codegen/plan/edits.h"

/* A kernel as one step starts it. */
typedef struct {
    const kernel *body;
    int64_t blocks, threads;
    storage_list buffers;
} grid_launch;

/* Of a step that has one kernel. */
grid_launch launch_in_step(const planner *p, int step);

/* Finishes `k`, whose arena must be its own, and has the step start it as `given` says. */
void give_launch(planner *p, int step, kernel *k, const grid_launch *given, const char *name);

/* For each of a finished kernel's buffers, whether it may be written. */
bool *written_buffers(arena *memory, const kernel *k);

/* Whether a finished kernel has a barrier for the whole block. */
bool has_barrier(const kernel *k);

/* Runs a finished kernel of one block as part of `host`, with those buffers, and scratch of its
 * own. `thread` is an i32. Unless it has only one warp, its barriers are for all the host's
 * threads. */
void inline_kernel(kernel *host, const grid_launch *guest, k_value *thread,
                   k_value *const *buffers);

/* The passes, in order. */
void make_persistent_kernels(planner *p);
void seat_riders(planner *p);
void pass_addresses_in_tables(planner *p);

#endif
