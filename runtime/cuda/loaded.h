/* A program on a GPU, and the graphs that it has made. */
#ifndef WEFT_RUNTIME_CUDA_LOADED_H
#define WEFT_RUNTIME_CUDA_LOADED_H

#include "runtime/cuda/calls.h"

enum { KNOWN_GRAPHS = 256 };

/* Work that has been seen, at certain addresses. */
typedef struct {
    hash128 key;
    int64_t sightings, last_seen;
    CUgraphExec graph; /* NULL until it is worth making */
    int64_t trips;     /* that the graph does of a counted loop */
} known_graph;

typedef struct {
    loaded_program base;
    const program *compiled;
    gpu *owner;
    CUmodule module;
    void *constants;
    int64_t part_workspace; /* where, in the host workspace, that of its host parts starts */

    /* Under the GPU's mutex. */
    struct control_plan *plans; /* one for each step */
    int64_t clock;
    int known_count;
    known_graph known[KNOWN_GRAPHS];

    gpu_binding *bindings; /* one for each call; they follow the functions */
    CUfunction functions[];
} gpu_program;

/* NULL unless the step is a call that a library will be asked to do. */
static inline gpu_function *library_of(const gpu_program *loaded, const program_step *step) {
    return step->kind == STEP_CALL ? loaded->bindings[step->call].on_gpu : NULL;
}

static inline program_span parameters_of(const program *compiled, const program_step *step) {
    return step->kernels.count ? compiled->kernels.at[step->kernels.first].buffers
                               : (program_span){0};
}

#endif
