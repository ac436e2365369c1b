/* Launches and copies are gathered into batches before they go to the stream. A batch that keeps
 * coming back, addresses and all, is replayed as a CUDA graph: so one mechanism serves repeated
 * calls and the trips of loops, and a graph can never see a stale address. */
#ifndef WEFT_RUNTIME_CUDA_BATCH_H
#define WEFT_RUNTIME_CUDA_BATCH_H

#include "runtime/cuda/calls.h"

enum { BATCH_WORDS = 4096, KNOWN_BATCHES = 128 };

typedef struct {
    hash128 key;
    int64_t sightings, last_seen;
    CUgraphExec graph;
} known_batch;

typedef struct {
    loaded_program base;
    const program *compiled;
    gpu *owner;
    CUmodule module;
    void *constants;
    int64_t part_workspace; /* where, in the host workspace, that of its host parts starts */
    int64_t clock;          /* this and `known` are under the GPU's mutex */
    known_batch known[KNOWN_BATCHES];
    gpu_binding *bindings; /* one for each call; they follow the functions */
    CUfunction functions[];
} gpu_program;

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
