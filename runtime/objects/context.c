/* Making and releasing contexts, and starting their backends. */
#include "runtime/objects/context.h"

#include "codegen/codegen.h"
#include "runtime/jit/jit.h"
#include "runtime/objects/fork.h"
#include "runtime/sharded/team.h"
#include "support/integer.h"
#include "support/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const backend *const backends[BACKEND_COUNT] = {
    [BACKEND_CPU] = &cpu_backend,
    [BACKEND_CUDA] = &cuda_backend,
    [BACKEND_INTERPRETER] = &interpreter_backend,
};

const char *wf_version(void) {
    return WEFT_VERSION;
}

typedef struct {
    wf_context *context;
    wf_device *device;
} new_device;

static void list_device(void *data) {
    const new_device *added = data;
    PUSH(added->context->memory, added->context->devices, added->device);
}

wf_device *context_add_device(wf_context *context, const backend *owner, const char *kind,
                              int ordinal) {
    new_device added = {context, allocate_zeroed(sizeof(wf_device))};
    if (!added.device || error_try(list_device, &added)) {
        free(added.device);
        return NULL;
    }
    added.device->context = context;
    added.device->backend = owner;
    added.device->ordinal = ordinal;
    snprintf(added.device->name, sizeof added.device->name, "%s:%d", kind, ordinal);
    gethostname(added.device->host, sizeof added.device->host - 1);
    return added.device;
}

/* Starts every listed backend that can. The CPU devices belong to the first that is on the host. */
static void start_backends(wf_context *context) {
    text reasons = {.memory = context->memory};
    saved_error earlier;
    error_save(&earlier);
    EACH (i, context->settings.backends) {
        const backend *next = backends[context->settings.backends.at[i]];
        if ((next->on_host && context->host) || next->start(context) == WF_OK) continue;
        if (wf_last_status() != WF_ERROR_DEVICE) error_raise_last();
        text_format(&reasons, "; %s: %s", next->name, wf_last_error());
    }
    if (!context->devices.count)
        error_raise(WF_ERROR_DEVICE, "no backend could start: %s", text_string(&reasons) + 2);
    if (!context->host && cpu_backend.start(context)) error_raise_last();
    error_restore(&earlier);
}

typedef struct {
    wf_context *context;
    const char *const *settings;
} new_context;

enum { KERNEL_CACHE_BYTES = 16 << 20 }; /* some 10,000 kernels */

static void set_up(void *data) {
    const new_context *made = data;
    wf_context *context = made->context;
    context->settings = settings_read(context->memory, made->settings);
    context->workers = pool_create(context->settings.threads);
    if (!context->workers) error_raise(WF_ERROR_MEMORY, "out of memory");
    context->kernels = codegen_cache_create(KERNEL_CACHE_BYTES);
    if (!context->kernels) error_raise_last();
    start_backends(context);
    if (array_ops_create(context)) error_raise_last();
    fork_watch(context);
}

wf_context *wf_context_create(const char *const *given) {
    wf_context *context = allocate_zeroed(sizeof *context);
    if (!context) return NULL;
    context->references = 1;
    pthread_mutex_init(&context->mutex, NULL);
    context->memory = arena_create();
    if (context->memory && !fork_hold_off_and_try(set_up, &(new_context){context, given}))
        return context;
    wf_context_release(context);
    return NULL;
}

void wf_context_release(wf_context *context) {
    if (!context || atomic_fetch_sub(&context->references, 1) > 1) return;
    fork_unwatch(context);
    for (int i = 0; i < COUNT_OF(context->op_jits); i++) jit_destroy(context->op_jits[i]);
    team_release_idle(context);
    EACH (i, context->devices) {
        wf_device *device = context->devices.at[i];
        heap_drain(device);
        if (device->host_memory) heap_drain(device->host_memory);
        free(device->host_memory);
    }
    EACH (i, context->devices) {
        wf_device *device = context->devices.at[i];
        if (device->backend && device->backend->stop) device->backend->stop(device);
    }
    EACH (i, context->devices) free(context->devices.at[i]);
    cluster_release(context->cluster);
    fork_hold_off();
    if (context->loader) codegen_loader_release(context->loader);
    codegen_cache_release(context->kernels);
    fork_allow();
    pool_release(context->workers);
    if (context->has_thread_default) pthread_key_delete(context->thread_default);
    pthread_mutex_destroy(&context->mutex);
    arena_release(context->memory);
    free(context);
}

void context_log(const wf_context *context, log_topic topic, const char *format, ...) {
    if (!context_logs(context, topic)) return;
    va_list arguments;
    va_start(arguments, format);
    flockfile(stderr);
    fprintf(stderr, "weft %s: ", log_topic_names[topic]);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
    va_end(arguments);
}
