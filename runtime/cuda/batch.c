/* Batches of commands, and the graphs that replay them. */
#include "runtime/cuda/batch.h"

#include "runtime/cuda/graph.h"

enum { LEAST_IN_A_GRAPH = 4 }; /* fewer commands are as quick one by one */

static int words_of(const program *compiled, const program_step *step) {
    return 1 + step->buffers.count + parameters_of(compiled, step).count;
}

/* A library's call has a batch to itself, since no graph can hold it. Ending with a loop's trip
 * makes later batches like this one. */
static bool ends_before(const batch *self, const program_step *step) {
    if (!self->commands) return false;
    if (library_of(self->loaded, step) || library_of(self->loaded, self->latest)) return true;
    if (self->commands >= ENOUGH_FROM_LOOPS && step <= self->latest) return true;
    return self->used + words_of(self->loaded->compiled, step) > BATCH_WORDS;
}

wf_status batch_add(batch *self, const walker *run, const program_step *step) {
    if (ends_before(self, step) && batch_submit(self)) return wf_last_status();
    program_span parameters = parameters_of(run->compiled, step);
    self->words[self->used++] = (void *)step;
    EACH (i, step->buffers) self->words[self->used++] = walker_address(run, step->buffers, i);
    EACH (i, parameters) self->words[self->used++] = walker_address(run, parameters, i);
    self->latest = step;
    self->commands++;
    return WF_OK;
}

static wf_status launch_kernel(const gpu_program *loaded, const program_kernel *kernel,
                               void **addresses) {
    void *parameters[MOST_KERNEL_BUFFERS];
    EACH (i, kernel->buffers) parameters[i] = (void *)&addresses[i];
    return DRIVER(cuLaunchKernel, loaded->functions[kernel->function], (unsigned)kernel->blocks, 1,
                  1, (unsigned)kernel->threads, 1, 1, (unsigned)kernel->shared_bytes,
                  loaded->owner->stream, parameters, NULL);
}

static wf_status issue(const gpu_program *loaded, const program_step *step, void **addresses) {
    const program *compiled = loaded->compiled;
    if (step->kind == STEP_COPY)
        return DRIVER(cuMemcpyDtoDAsync_v2, device_pointer(addresses[1]),
                      device_pointer(addresses[0]), (size_t)step->copied_bytes,
                      loaded->owner->stream);
    bool is_done = false;
    wf_status status = WF_OK;
    gpu_function *library = library_of(loaded, step);
    if (library) {
        const char *attribute =
            compiled->strings.at + compiled->calls.at[step->call].attribute.first;
        status = library(loaded->owner, attribute, addresses, &is_done);
    }
    if (!is_done)
        status = launch_kernel(loaded, &compiled->kernels.at[step->kernels.first],
                               addresses + step->buffers.count);
    return status ? error_set(status, "cannot launch %s: %s", compiled->strings.at + step->name,
                              wf_last_error())
                  : WF_OK;
}

static wf_status issue_all(batch *self) {
    for (int at = 0; at < self->used; at += words_of(self->loaded->compiled, self->words[at]))
        if (issue(self->loaded, self->words[at], &self->words[at + 1])) return wf_last_status();
    return WF_OK;
}

static wf_status add_all(chain *graph, void *data) {
    batch *self = data;
    for (int at = 0; at < self->used; at += words_of(self->loaded->compiled, self->words[at]))
        if (chain_add_step(graph, self->loaded, self->words[at], &self->words[at + 1]))
            return wf_last_status();
    return WF_OK;
}

/* NULL also if the driver refuses it. The batch then runs as it is. */
static CUgraphExec graph_for(batch *self) {
    if (self->commands < LEAST_IN_A_GRAPH) return NULL;
    hash128 key = hash_bytes((const void *)self->words, (size_t)self->used * sizeof(void *));
    known_graph *known = graph_recognise(self->loaded, key);
    if (++known->sightings == GRAPHED_SIGHTING) {
        saved_error earlier;
        error_save(&earlier);
        known->graph = graph_make(add_all, self);
        error_restore(&earlier);
    }
    return known->graph;
}

wf_status batch_submit(batch *self) {
    if (!self->commands) return WF_OK;
    gpu *owner = self->loaded->owner;
    pthread_mutex_lock(&owner->mutex);
    CUgraphExec graph = graph_for(self);
    wf_status status = graph ? DRIVER(cuGraphLaunch, graph, owner->stream) : issue_all(self);
    pthread_mutex_unlock(&owner->mutex);
    self->commands = self->used = 0;
    return status;
}
