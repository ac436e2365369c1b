/* A stage as a kernel, written by a target. */
#ifndef WEFT_CODEGEN_STAGE_KERNEL_H
#define WEFT_CODEGEN_STAGE_KERNEL_H

#include "codegen/element/evaluate.h"

/* How the work is cut up, for a kernel that is called on ranges of rows. */
typedef struct {
    /* A range starts at a multiple of the granule. In a launch of several stages, the rows are a
     * multiple of the launch's. */
    int64_t count, granule;
    int64_t fewest; /* that a range should have, since each call repeats some work */
    int64_t slices; /* as in a program_step; 0 for none */
    /* Where it has no access analysis, and its results are [batches, lines, ...]: each batch has an
     * equal share of its rows, and if `height` is not 0, each row makes that many lines. */
    int64_t batches, height;
    double cycles;            /* for all rows */
    bool is_granule_optional; /* any range will do, at some waste */
    bool streams;             /* some stores pass the caches */
} kernel_rows;

/* The same, for one that is started on a grid. */
typedef struct {
    int64_t blocks, threads;
} kernel_grid;

typedef struct {
    kernel *body;
    hash128 hash;
    value_list buffers;
    union { /* as the target's schedule has it */
        kernel_rows rows;
        kernel_grid grid;
    };
} stage_kernel;

/* The kernel lives in `memory`. */
typedef stage_kernel stage_emitter(arena *memory, const fusion *fused, const stage *s);

/* Ends the evaluator's kernel. */
static inline stage_kernel finish_stage_kernel(evaluator *e) {
    return (stage_kernel){.body = e->k, .hash = k_finish(e->k), .buffers = e->buffers};
}

#endif
