/* CUDA graphs, which are built node by node. Capturing a stream instead would make the host
 * program's own waits for the whole GPU fail meanwhile, on any thread. So no graph holds a
 * library's kernels. All but graphs_forget need the GPU's mutex. */
#ifndef WEFT_RUNTIME_CUDA_GRAPH_H
#define WEFT_RUNTIME_CUDA_GRAPH_H

#include "runtime/cuda/loaded.h"

enum {
    GRAPHED_SIGHTING = 3,   /* making a graph costs about as much as a few direct runs */
    ENOUGH_FROM_LOOPS = 32, /* nodes, beside which launching their graph costs little */
};

/* A graph in the making, whose nodes each wait for the one before. */
typedef struct {
    CUgraph graph;
    CUgraphNode last;
} chain;

typedef struct {
    CUfunction function;
    int blocks, threads, shared_bytes;
} kernel_launch;

wf_status chain_add_kernel(chain *self, kernel_launch launch, void **parameters);

/* A launch or a copy. `addresses` are those of the step's buffers, then those of its kernel's. */
wf_status chain_add_step(chain *self, const gpu_program *loaded, const program_step *step,
                         void **addresses);

/* A node of that CU_GRAPH_COND_TYPE. `bodies` is set to its graphs, which it owns. */
wf_status chain_add_conditional(chain *self, const gpu *owner, unsigned type,
                                CUgraphConditionalHandle condition, int body_count,
                                CUgraph **bodies);

/* What `fill` makes of an empty chain, ready to launch; or NULL with the error set. */
CUgraphExec graph_make(wf_status (*fill)(chain *self, void *data), void *data);

/* The entry for work whose steps and addresses have this hash. It may replace the stalest. */
known_graph *graph_recognise(gpu_program *loaded, hash128 key);

void graphs_forget(gpu_program *loaded);

#endif
