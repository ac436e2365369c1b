/* NCCL's communicators: one for each group of devices that has met in a collective. */
#ifndef WEFT_RUNTIME_CUDA_GROUPS_H
#define WEFT_RUNTIME_CUDA_GROUPS_H

#include "runtime/cuda/gpu.h"
#include "runtime/sharded/collectives.h"

typedef struct gpu_group {
    struct gpu_group *next;
    ncclComm_t link; /* NULL where all its members go without NCCL; under the GPU's mutex */
    bool uses_nccl, spans_processes;
    int size;
    const wf_device *members[];
} gpu_group;

/* The participant's side of the collective's group. The first time, all its members must come. NULL
 * with the error set on failure. */
gpu_group *group_find(participant *self, const collective *op);

/* Waits until every member has come, in whichever process, or fails as host collectives do. */
wf_status group_meet(participant *self, const collective *op, const gpu_group *group);

/* Sees a call of NCCL through, given what it returned, with the GPU's mutex held. Nothing else may
 * be queued meanwhile. It stops, with no error of its own, if the GPU is abandoned. */
wf_status group_settle(gpu *self, const gpu_group *group, ncclResult_t result);

/* For whoever waits for the GPU: abandons it if NCCL has reported an error, or if another process
 * has begun to regroup. */
void groups_watch(gpu *self);

/* Ends NCCL's work, which would otherwise wait for ever: on this GPU, and on all of this process
 * that its communicators lead to. */
void groups_abandon(gpu *self);
void groups_release(gpu *self);

/* The backend's `regroup`. */
void groups_start_again(wf_device *device);

static inline bool nccl_has_failed(ncclResult_t result) {
    return result && result != ncclInProgress;
}

#endif
