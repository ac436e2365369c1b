/* Batches of commands, and the graphs that replay them. */
#include "runtime/cuda/batch.h"

enum {
    LEAST_IN_A_GRAPH = 4,   /* fewer commands are as quick one by one */
    ENOUGH_FROM_LOOPS = 32, /* commands, after which a batch ends with a loop's trip */
    CAPTURED_SIGHTING = 3,  /* making a graph costs about as much as a few direct runs */
};

static program_span parameters_of(const program *compiled, const program_step *step) {
    return step->kernels.count ? compiled->kernels.at[step->kernels.first].buffers
                               : (program_span){0};
}

static int words_of(const program *compiled, const program_step *step) {
    return 1 + step->buffers.count + parameters_of(compiled, step).count;
}

wf_status batch_add(batch *self, const walker *run, const program_step *step) {
    bool ends_trip = self->commands >= ENOUGH_FROM_LOOPS && step <= self->latest;
    if ((ends_trip || self->used + words_of(run->compiled, step) >= BATCH_WORDS) &&
        batch_submit(self))
        return wf_last_status();
    program_span parameters = parameters_of(run->compiled, step);
    self->words[self->used++] = (void *)step;
    EACH (i, step->buffers) self->words[self->used++] = walker_address(run, step->buffers, i);
    EACH (i, parameters) self->words[self->used++] = walker_address(run, parameters, i);
    self->latest = step;
    self->commands++;
    return WF_OK;
}

static wf_status launch_kernel(const gpu_program *loaded, CUstream stream,
                               const program_kernel *kernel, void **addresses) {
    void *parameters[MOST_KERNEL_BUFFERS];
    EACH (i, kernel->buffers) parameters[i] = (void *)&addresses[i];
    return DRIVER(cuLaunchKernel, loaded->functions[kernel->function], (unsigned)kernel->blocks, 1,
                  1, (unsigned)kernel->threads, 1, 1, (unsigned)kernel->shared_bytes, stream,
                  parameters, NULL);
}

static wf_status issue(const gpu_program *loaded, CUstream stream, const program_step *step,
                       void **addresses) {
    const program *compiled = loaded->compiled;
    if (step->kind == STEP_COPY)
        return DRIVER(cuMemcpyDtoDAsync_v2, device_pointer(addresses[1]),
                      device_pointer(addresses[0]), (size_t)step->copied_bytes, stream);
    bool is_done = false;
    wf_status status = WF_OK;
    gpu_function *library = step->kind == STEP_CALL ? loaded->bindings[step->call].on_gpu : NULL;
    if (library) {
        const char *attribute =
            compiled->strings.at + compiled->calls.at[step->call].attribute.first;
        status = library(loaded->owner, stream, attribute, addresses, &is_done);
    }
    if (!is_done)
        status = launch_kernel(loaded, stream, &compiled->kernels.at[step->kernels.first],
                               addresses + step->buffers.count);
    return status ? error_set(status, "cannot launch %s: %s", compiled->strings.at + step->name,
                              wf_last_error())
                  : WF_OK;
}

static wf_status issue_all(batch *self, CUstream stream) {
    for (int at = 0; at < self->used; at += words_of(self->loaded->compiled, self->words[at]))
        if (issue(self->loaded, stream, self->words[at], &self->words[at + 1]))
            return wf_last_status();
    return WF_OK;
}

/* On a stream of its own, so that other threads' work stays out of it. NULL on any failure, such as
 * the host program synchronising the whole GPU meanwhile; the batch then runs as it is. */
static CUgraphExec capture(batch *self) {
    CUstream stream = self->loaded->owner->capturing;
    if (driver.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)) return NULL;
    saved_error earlier;
    error_save(&earlier);
    wf_status status = issue_all(self, stream);
    error_restore(&earlier);
    CUgraph graph = NULL;
    CUgraphExec ready = NULL;
    if (driver.cuStreamEndCapture(stream, &graph)) return NULL;
    if (!status && driver.cuGraphInstantiateWithFlags(&ready, graph, 0)) ready = NULL;
    driver.cuGraphDestroy(graph);
    return ready;
}

/* A graph may hold on to an allocation, so an address that was freed since is not the same one. */
static known_batch *recognise(batch *self) {
    gpu_program *loaded = self->loaded;
    self->words[self->used] = (void *)(uintptr_t)loaded->owner->frees;
    hash128 key = hash_bytes((const void *)self->words, (size_t)(self->used + 1) * sizeof(void *));
    known_batch *stalest = loaded->known;
    for (known_batch *known = loaded->known; known < loaded->known + KNOWN_BATCHES; known++) {
        if (hash_equal(known->key, key)) return known;
        if (known->last_seen < stalest->last_seen) stalest = known;
    }
    if (stalest->graph) driver.cuGraphExecDestroy(stalest->graph);
    *stalest = (known_batch){key};
    return stalest;
}

static CUgraphExec graph_for(batch *self) {
    if (self->commands < LEAST_IN_A_GRAPH) return NULL;
    known_batch *known = recognise(self);
    known->last_seen = ++self->loaded->clock;
    if (++known->sightings == CAPTURED_SIGHTING) known->graph = capture(self);
    return known->graph;
}

wf_status batch_submit(batch *self) {
    if (!self->commands) return WF_OK;
    gpu *owner = self->loaded->owner;
    pthread_mutex_lock(&owner->mutex);
    CUgraphExec graph = graph_for(self);
    wf_status status =
        graph ? DRIVER(cuGraphLaunch, graph, owner->stream) : issue_all(self, owner->stream);
    pthread_mutex_unlock(&owner->mutex);
    self->commands = self->used = 0;
    return status;
}
