/* Counts what kernels ask of a GPU. docs/gpu-bounds.md defines the counts. */
#ifndef STANDIN_COUNTS_H
#define STANDIN_COUNTS_H

#include "standin.h"

enum { SECTOR_BYTES = 32, WAVEFRONT_BYTES = 128 };

/* All are doubles, since those of a sample are scaled up. Instructions are a warp's. */
typedef enum {
    COUNT_F32,       /* arithmetic */
    COUNT_F64,       /* likewise, and conversions */
    COUNT_INTEGER,   /* with logic, comparisons, selections and other conversions */
    COUNT_SPECIAL,   /* divisions, roots and exponentials */
    COUNT_TENSOR,    /* mma */
    COUNT_BARRIERS,  /* of a whole block */
    COUNT_OTHER,     /* accesses, shuffles, branches and arithmetic on halves */
    COUNT_FREE,      /* moves, which the assembler mostly removes */
    COUNT_HALF_WORK, /* tensor cores' flops, with a tf32 one as 2 and an int8 one as 1/2 */

    COUNT_USED_BYTES,    /* of global memory: the distinct bytes of each request */
    COUNT_SECTORS,       /* the distinct sectors of each request */
    COUNT_L2_SECTORS,    /* those that a block reads, and those that it writes, once each */
    COUNT_WAVEFRONTS,    /* of shared memory */
    COUNT_CONFLICTS,     /* those of them that are owed to bank conflicts */
    COUNT_L1_WAVEFRONTS, /* what global accesses and shuffles add on the same path */
    COUNT_KINDS,
} count_kind;

/* Of one kernel on one grid. */
typedef struct {
    char name[64];
    long blocks, threads, shared_bytes;
    long launches;
    long blocks_counted;        /* over all launches */
    double totals[COUNT_KINDS]; /* of those blocks */
    double longest_warp;        /* the most instructions of any one, less moves */
    double distinct_bytes;      /* of global memory, in one launch */
    int worst_conflict;         /* 1 for none, and 0 if it uses no shared memory */
} kernel_counts;

#pragma GCC visibility push(default)

/* Forgets earlier counts, and counts from now on. Once a kernel's threads have run `budget`
 * instructions it leaves out its other blocks, so results are wrong; 0 means that all are run. */
void standin_start_counting(long budget);
/* In the order of their first launches; NULL past the last. Wait for the GPU first. */
const kernel_counts *standin_kernel_counts(size_t index);

#pragma GCC visibility pop

#endif
