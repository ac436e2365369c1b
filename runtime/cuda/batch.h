/* Launches and copies are gathered into batches before they go to the stream. A batch that keeps
 * coming back, addresses and all, is replayed as a CUDA graph, which so can never see a stale
 * address. */
#ifndef WEFT_RUNTIME_CUDA_BATCH_H
#define WEFT_RUNTIME_CUDA_BATCH_H

#include "runtime/cuda/loaded.h"

enum { BATCH_WORDS = 4096 };

/* A command is its step, then the addresses of the step's buffers, then those of its kernel's. */
typedef struct {
    gpu_program *loaded;
    int commands, used;
    const program_step *latest;
    void *words[BATCH_WORDS];
} batch;

/* For a launch, a copy, or a call of a GPU's library. It may submit what came before. */
wf_status batch_add(batch *self, const walker *run, const program_step *step);

/* Gives the commands to the stream, and leaves the batch empty. */
wf_status batch_submit(batch *self);

#endif
