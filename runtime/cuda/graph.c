/* Building graphs, and remembering them. */
#include "runtime/cuda/graph.h"

/* The arguments with which the driver's entries append a node, which is then `self->last`. */
#define APPENDED(self, before) &(self)->last, (self)->graph, (before) ? &(before) : NULL

wf_status chain_add_kernel(chain *self, kernel_launch launch, void **parameters) {
    CUDA_KERNEL_NODE_PARAMS_v1 node = {launch.function,
                                       (unsigned)launch.blocks,
                                       1,
                                       1,
                                       (unsigned)launch.threads,
                                       1,
                                       1,
                                       (unsigned)launch.shared_bytes,
                                       parameters};
    CUgraphNode before = self->last;
    return DRIVER(cuGraphAddKernelNode, APPENDED(self, before), before != NULL, &node);
}

static wf_status add_copy(chain *self, const gpu *owner, void *to, void *from, int64_t bytes) {
    CUDA_MEMCPY3D node = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = device_pointer(from),
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = device_pointer(to),
                          .WidthInBytes = (size_t)bytes,
                          .Height = 1,
                          .Depth = 1};
    CUgraphNode before = self->last;
    return DRIVER(cuGraphAddMemcpyNode, APPENDED(self, before), before != NULL, &node,
                  owner->context);
}

wf_status chain_add_step(chain *self, const gpu_program *loaded, const program_step *step,
                         void **addresses) {
    if (step->kind == STEP_COPY)
        return add_copy(self, loaded->owner, addresses[1], addresses[0], step->copied_bytes);
    const program_kernel *kernel = &loaded->compiled->kernels.at[step->kernels.first];
    void *parameters[MOST_KERNEL_BUFFERS];
    EACH (i, kernel->buffers) parameters[i] = (void *)&addresses[step->buffers.count + i];
    kernel_launch launch = {loaded->functions[kernel->function], kernel->blocks, kernel->threads,
                            kernel->shared_bytes};
    return chain_add_kernel(self, launch, parameters);
}

wf_status chain_add_conditional(chain *self, const gpu *owner, unsigned type,
                                CUgraphConditionalHandle condition, int body_count,
                                CUgraph **bodies) {
    CUgraphNodeParams node = {
        CU_GRAPH_NODE_TYPE_CONDITIONAL,
        .conditional = {condition, type, (unsigned)body_count, .ctx = owner->context}};
    CUgraphNode before = self->last;
    wf_status status =
        DRIVER(cuGraphAddNode_v2, APPENDED(self, before), NULL, before != NULL, &node);
    *bodies = node.conditional.phGraph_out;
    return status;
}

CUgraphExec graph_make(wf_status (*fill)(chain *self, void *data), void *data) {
    chain whole = {0};
    CUgraphExec ready = NULL;
    if (DRIVER(cuGraphCreate, &whole.graph, 0)) return NULL;
    wf_status status = fill(&whole, data);
    if (!status) status = DRIVER(cuGraphInstantiateWithFlags, &ready, whole.graph, 0);
    driver.cuGraphDestroy(whole.graph);
    return status ? NULL : ready;
}

static known_graph *find_or_replace(gpu_program *loaded, hash128 key) {
    known_graph *chosen = loaded->known;
    for (known_graph *known = loaded->known; known < loaded->known + loaded->known_count; known++) {
        if (hash_equal(known->key, key)) return known;
        if (known->last_seen < chosen->last_seen) chosen = known;
    }
    if (loaded->known_count < KNOWN_GRAPHS) chosen = &loaded->known[loaded->known_count++];
    if (chosen->graph) driver.cuGraphExecDestroy(chosen->graph);
    *chosen = (known_graph){key};
    return chosen;
}

/* A graph may hold on to an allocation, so an address that was freed since is not the same one. */
known_graph *graph_recognise(gpu_program *loaded, hash128 key) {
    key.low += loaded->owner->frees;
    known_graph *known = find_or_replace(loaded, key);
    known->last_seen = ++loaded->clock;
    return known;
}

void graphs_forget(gpu_program *loaded) {
    for (int i = 0; i < loaded->known_count; i++)
        if (loaded->known[i].graph) driver.cuGraphExecDestroy(loaded->known[i].graph);
}
