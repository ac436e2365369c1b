/* What the public functions share. */
#include "runtime/objects/api.h"

#include "weft/context.h"

#include <stdlib.h>
#include <string.h>

wf_status error_null(const char *function, const char *what) {
    if (wf_last_status()) return wf_last_status();
    return error_set(WF_ERROR_ARGUMENT, "%s was given a NULL %s", function, what);
}

wf_status error_no_memory(void) {
    return error_set(WF_ERROR_MEMORY, "out of memory");
}

void error_save(saved_error *saved) {
    saved->status = wf_last_status();
    memcpy(saved->message, wf_last_error(), sizeof saved->message);
}

void error_restore(const saved_error *saved) {
    error_set(saved->status, "%s", saved->message);
}

void *allocate_zeroed(size_t bytes) {
    void *data = calloc(1, bytes ? bytes : 1);
    return data ? data : FAIL_NULL(error_no_memory());
}

char *string_for_user(const char *string) {
    size_t bytes = strlen(string) + 1;
    char *copy = allocate_zeroed(bytes);
    return copy ? memcpy(copy, string, bytes) : NULL;
}

void wf_string_release(char *string) {
    free(string);
}

typedef struct {
    void (*body)(arena *memory, void *data);
    arena *memory;
    void *data;
} arena_job;

static void run_body(void *data) {
    const arena_job *job = data;
    job->body(job->memory, job->data);
}

wf_status with_arena(void (*body)(arena *memory, void *data), void *data) {
    arena_job job = {body, arena_create(), data};
    wf_status status = job.memory ? error_try(run_body, &job) : WF_ERROR_MEMORY;
    arena_release(job.memory);
    return status;
}
