/* A team is the threads that take one matrix of a batch, which they keep in shared memory. */
#ifndef WEFT_CODEGEN_GPU_FACTORS_TEAMS_H
#define WEFT_CODEGEN_GPU_FACTORS_TEAMS_H

#include "codegen/gpu/grid.h"

typedef struct {
    int64_t size;  /* in threads, a power of two */
    int64_t count; /* in a block, which has whole warps */
} team_shape;

/* For matrices that take that much shared memory each, and could keep `busy_threads` at work. */
team_shape shape_teams(const codegen_target *target, int64_t batch, int64_t bytes,
                       int64_t busy_threads, int64_t most_threads);

/* From one team's elements to the next's, such that the teams of a warp lie across the banks. */
int64_t team_stride(int64_t elements, int64_t size);

/* Over each `size` neighbours in a warp, for all of them. Every thread of the warp must come. */
k_value *combine_neighbours(k_op op, k_value *x, int64_t size);

#endif
