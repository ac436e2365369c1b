/* A second stream on a GPU, for collectives that run while the first computes. It stands as a GPU
 * of its own, so that its copies, helper programs and temporaries are ordered by that stream alone.
 * Only the sharded call whose turn it is uses it. */
#ifndef WEFT_RUNTIME_CUDA_SIDE_H
#define WEFT_RUNTIME_CUDA_SIDE_H

#include "runtime/cuda/gpu.h"

/* The GPU to queue a collective on, which follows all that `self` has been given so far. NULL with
 * the error set on failure. */
gpu *side_begin(gpu *self);
wf_status side_end(gpu *self);

/* Has `self` wait for all but the last `left_running` of them. The host does not wait. */
wf_status side_wait(gpu *self, int left_running);

/* The second of two, which is NULL until it has been needed. */
gpu *side_of(const gpu *self);

void side_release(gpu *self);

#endif
