/* The least time that a GPU could take for what the stand-in counted. docs/gpu-bounds.md has the
 * method. */
#ifndef WEFT_BENCH_GPU_BOUND_H
#define WEFT_BENCH_GPU_BOUND_H

#include "counts/counts.h"

enum { WARP = 32 }; /* threads */

typedef struct {
    const char *name;
    int capability, sms;
    double hertz, memory_bytes_a_second;
    int shared_bytes; /* of an SM */
    /* What one SM can do in a clock. */
    double half_flops, f32_lanes, f64_lanes, l2_bytes;
} gpu_model;

/* Ends with a NULL name. */
extern const gpu_model gpu_models[];

/* Of one launch. */
typedef struct {
    double seconds;
    const char *limit;   /* the resource that takes that long */
    double tensor_share; /* of the tensor cores' peak, over that time */
    double occupancy;    /* the share of an SM's warps that its registers and memory allow */
} launch_bound;

/* `registers` are a thread's. */
launch_bound bound_launch(const gpu_model *gpu, const kernel_counts *counts, int registers);

/* A count for one launch, scaled up from the blocks that were run. */
double in_a_launch(const kernel_counts *counts, count_kind kind);

/* All of a launch's but moves. */
double issued_instructions(const kernel_counts *counts);

#endif
