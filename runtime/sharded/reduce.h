/* Elementwise reductions over buffers on the host. */
#ifndef WEFT_RUNTIME_SHARDED_REDUCE_H
#define WEFT_RUNTIME_SHARDED_REDUCE_H

#include "program/collective.h"
#include "support/dtype.h"

/* Sets `count` elements at `out` to ((s0 op s1) op s2) ..., in that order. f16 and bf16 accumulate
 * in f32. `out` overlaps no source. */
void reduce_buffers(collective_reduction op, wf_dtype dtype, void *out, const char *const *sources,
                    int source_count, int64_t count);

#endif
