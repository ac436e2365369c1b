/* Each thread leaves a trace, from which its warp is replayed in step as a GPU would run it. */
#ifndef STANDIN_COUNTS_TRACE_H
#define STANDIN_COUNTS_TRACE_H

#include "counts/counts.h"
#include "ptx/thread.h"

/* Whether the block that is running is counted. Only then are the next two called. */
extern bool is_tracing;

/* The thread takes the branch that it is at, or exits. */
void trace_jump(const ptx_thread *thread);
void trace_access(const ptx_thread *thread, const ptx_access *access);

/* What one instruction touches of global memory. */
typedef struct {
    uint64_t first, last; /* sectors */
    double sectors;
    bool writes;
} footprint;

/* Adds the block that has just run to the counts, and to a footprint for each instruction. Gives
 * how many instructions its threads ran. */
long trace_replay(const ptx_launch *launch, const int *joins, kernel_counts *counts,
                  footprint *footprints);

#endif
