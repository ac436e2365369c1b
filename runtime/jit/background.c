/* Compiling in the background, ahead of a jit's move to another mesh. */
#include "runtime/jit/executable.h"
#include "runtime/sharded/jit.h"

#include <stdlib.h>

/* A jit's builds take turns: each waits for the one before it, and the jit for the last. */
typedef struct background_build {
    pthread_t thread;
    uint32_t generation; /* of forks, when the thread started */
    struct background_build *previous;
    wf_executable *executable;
} background_build;

static void await(background_build *build) {
    if (!build) return;
    if (build->generation == fork_generation()) pthread_join(build->thread, NULL);
    free(build);
}

static void *run(void *data) {
    background_build *self = data;
    await(self->previous);
    cache_publish(self->executable, executable_build(self->executable, true));
    cache_release(self->executable);
    return NULL;
}

void jit_await_background(wf_jit *jit) {
    await(jit->last_background_build);
}

/* On success the thread has taken over the caller's use of the executable. */
static wf_status start(wf_jit *jit, wf_executable *executable) {
    background_build *build = allocate_zeroed(sizeof *build);
    if (!build) return WF_ERROR_MEMORY;
    build->executable = executable;
    build->generation = fork_generation();
    pthread_mutex_lock(&jit->context->mutex);
    build->previous = jit->last_background_build;
    bool started = thread_start(&build->thread, run, build);
    if (started) jit->last_background_build = build;
    pthread_mutex_unlock(&jit->context->mutex);
    if (started) return WF_OK;
    free(build);
    return error_set(WF_ERROR_MEMORY, "cannot start a thread to compile %s", jit->name);
}

wf_status wf_jit_prepare(wf_jit *jit, wf_mesh *mesh, wf_array *const *in, const void *statics,
                         size_t size) {
    signature key;
    if (jit_check_mesh(jit, mesh, __func__) || signature_make(&key, jit, in, statics, size, false))
        return wf_last_status();
    signature_move(&key, mesh);
    bool is_new;
    wf_executable *executable = cache_claim(&key, &is_new);
    if (!executable) return wf_last_status();
    if (!is_new) {
        cache_release(executable);
        return WF_OK;
    }
    wf_status status = executable_trace(executable);
    if (!status) status = start(jit, executable);
    if (!status) return WF_OK;
    cache_publish(executable, status);
    cache_release(executable);
    return status;
}
