/* One context's use of one GPU: the driver's primary context, and a stream that does all its work
 * in order. Unless said otherwise, functions in this folder run between gpu_enter and gpu_leave. */
#ifndef WEFT_RUNTIME_CUDA_GPU_H
#define WEFT_RUNTIME_CUDA_GPU_H

#include "runtime/cuda/libraries.h"
#include "runtime/objects/context.h"

typedef struct gpu {
    wf_device *device;
    struct gpu *principal; /* itself, or the GPU whose side it is */
    CUdevice handle;
    _Atomic uint64_t frees;      /* how often memory has gone back to the driver */
    _Atomic uint64_t peers_seen; /* a bit for each low ordinal to which access has been asked */

    /* Made on first use, since a context costs hundreds of megabytes of the GPU's memory. */
    atomic_bool is_open;
    CUcontext context;
    CUstream stream;

    pthread_mutex_t mutex; /* over opening, graphs, cuBLAS and calls of NCCL */
    bool tried_blas;
    cublasHandle_t blas; /* NULL where it cannot be had */
    void *blas_workspace;
    struct {
        bool tried;
        CUmodule module; /* NULL where graphs cannot have conditions */
        CUfunction set_from_bool, set_from_index, exchange;
        int refusals; /* of a graph for a loop or a branch, by the driver */
    } control;

    /* Only the sharded call whose turn it is changes these. */
    struct gpu_group *_Atomic groups;
    struct helper_program *helpers;
    struct gpu_side *_Atomic side;
    atomic_bool waits_for_processes;   /* the stream has had work that needs another process */
    atomic_bool abandoned;             /* a collective was cut short, so no result can be trusted */
    _Atomic ncclResult_t nccl_failure; /* the reason, if NCCL gave one */
} gpu;

/* Makes the GPU current on this thread, until gpu_leave puts back what was. That returns `status`,
 * whose message then starts with a GPU's name. */
wf_status gpu_enter(gpu *self);
wf_status gpu_leave(gpu *self, wf_status status);

/* Waits for the stream, and releases all that was made on the GPU. Enters it. */
void gpu_close(gpu *self);

/* A pause in a wait for other GPUs that began at `start`, by clock_nanoseconds. It gives false once
 * that has lasted for collective_timeout. */
bool gpu_nap(const gpu *self, int64_t start);

/* Both wait for the stream. The first leaves the thread's error alone. */
CUresult gpu_drain(gpu *self);
wf_status gpu_finish(gpu *self);

/* Before the driver or a library allocates for itself: if the GPU is nearly full, this empties the
 * pools that the process's contexts have on it. No GPU's or context's mutex may be held. */
void gpu_make_room(gpu *self);

/* Outside the pool, and likewise at the pools' expense. Freeing waits for the stream, and accepts
 * NULL. */
void *gpu_allocate(gpu *self, size_t bytes);
void gpu_free(gpu *self, void *data);

/* Done on return, but for a NULL `from`, which queues zeros. */
wf_status gpu_copy_with_host(gpu *self, bool to_host, void *to, const void *from, size_t bytes);

/* Makes `waiter` wait for what `other` has been given so far. Enters them. */
wf_status gpu_order_after(gpu *waiter, gpu *other);

/* Ordered after the work queued so far on both, and before what is queued later. Enters them. */
wf_status gpu_copy_between(gpu *to_gpu, void *to, gpu *from_gpu, const void *from, size_t bytes);

#endif
