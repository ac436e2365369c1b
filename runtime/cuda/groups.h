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

/* Whether another process has begun to regroup. It would leave this one out, were this to wait on
 * for NCCL. */
bool groups_wait_in_vain(const gpu *self);

/* Ends NCCL's work on the GPU, which would otherwise wait for ever. */
void groups_abandon(gpu *self);
void groups_release(gpu *self);

/* The backend's `regroup`. */
void groups_start_again(wf_device *device);

wf_status nccl_check(ncclResult_t result);

#endif
