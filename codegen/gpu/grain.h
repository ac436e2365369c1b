/* How a stage's arrays lie in memory, and so which way a warp should go through its domain. */
#ifndef WEFT_CODEGEN_GPU_GRAIN_H
#define WEFT_CODEGEN_GPU_GRAIN_H

#include "codegen/fuse/fusion.h"

enum { SECTOR_BYTES = 32, LINE_BYTES = 128 }; /* the least that is fetched, and that L1 serves */

/* How far the access usually moves, in elements, for a step along a dimension of the domain. */
int64_t access_step(const stage *s, const memory_access *access, int dimension);

/* The last of those dimensions that is longer than 1, or -1. */
int innermost_of(const stage *s, uint32_t dimensions);

/* The terms are what is reduced, or scanned, for one result. */
typedef struct {
    bool shares_terms;   /* several threads may take them */
    bool is_ordered;     /* they must be combined in their order */
    bool is_along_terms; /* neighbouring threads take neighbouring terms, and not results */
    int64_t run; /* results whose terms lie side by side, so that one block should take them */
} stage_grain;

stage_grain grain_of(const stage *s);

/* The run of a reduction that keeps `inner` neighbouring elements of that size. */
int64_t column_run(int64_t inner, int element_bytes);

/* What a thread takes at a time along the grain. */
typedef struct {
    int most;            /* lanes */
    bool are_neighbours; /* then every access is one aligned vector of that many */
    int bytes;           /* of the widest element */
} stage_lanes;

stage_lanes lanes_for(const fusion *fused, const stage *s, stage_grain grain);

#endif
