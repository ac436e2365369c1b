/* The inside of contexts and devices. */
#ifndef WEFT_RUNTIME_OBJECTS_CONTEXT_H
#define WEFT_RUNTIME_OBJECTS_CONTEXT_H

#include "rt/pool.h"
#include "runtime/backend.h"
#include "runtime/cluster/gpus.h"
#include "runtime/objects/api.h"
#include "runtime/objects/heap.h"
#include "runtime/objects/settings.h"
#include "support/hash.h"
#include "weft/jit.h"

#include <pthread.h>

struct wf_device {
    heap memory;
    wf_context *context;
    const backend *backend; /* NULL for a device of another process */
    void *state;            /* the backend's own */
    char name[32], description[128], host[72];
    int ordinal; /* the number in its name */
    int process;
    codegen_target target;
    int64_t physical_bytes;
    int64_t remote_limit; /* the memory_limit of another process */
    gpu_uuid uuid;        /* of a GPU */
    /* A GPU's pinned host memory is a device that is in no list and runs nothing. It has the GPU's
     * backend and queue, and a heap of its own. */
    wf_device *host_memory; /* NULL unless this is a GPU of this process */
    wf_device *serves;      /* NULL unless this is such a memory */
};

enum { CONTEXT_CACHE_LOCKS = 64 }; /* so that threads with a jit each seldom share one */

typedef struct {
    spin_lock lock;
    char padding[CACHE_LINE - sizeof(spin_lock)];
} padded_lock;

struct wf_context {
    _Atomic int64_t references;
    arena *memory;
    settings settings;
    LIST(wf_device *) devices; /* the default is the first */
    wf_device *host;           /* cpu:0 */
    pool *workers;
    struct codegen_loader *loader;
    struct codegen_cache *kernels;
    _Atomic unsigned staggered;   /* counts large blocks of host memory */
    _Atomic int dumps;            /* counts folders of dumps */
    pthread_mutex_t mutex;        /* over what is made on first need */
    wf_jit *op_jits[2];           /* for wf_array_unary and wf_array_binary */
    pthread_key_t thread_default; /* made when a thread first sets one */
    atomic_bool has_thread_default;
    table meshes; /* and layouts; these two are under the mutex, as `memory` then is */
    struct team *idle_teams;
    struct literal_block *literal_blocks; /* under the mutex too; see runtime/jit/kept.c */
    struct cluster *cluster;              /* NULL in a lone process */
    wf_context *next_watched;             /* see fork.h */
    /* Jits are dealt these in turn. Here they outlast any jit, and a fork can find them all. */
    _Atomic unsigned cache_locks_dealt;
    padded_lock cache_locks[CONTEXT_CACHE_LOCKS];
};

/* Adds "kind:ordinal", for the caller to describe, while no other thread uses the context. NULL
 * with the error set if memory has run out. */
wf_device *context_add_device(wf_context *context, const backend *owner, const char *kind,
                              int ordinal);

static inline wf_context *context_retain(wf_context *context) {
    atomic_fetch_add_explicit(&context->references, 1, memory_order_relaxed);
    return context;
}

static inline bool context_logs(const wf_context *context, log_topic topic) {
    return context->settings.log >> topic & 1;
}

/* Writes a line to standard error if the topic was asked for. */
void context_log(const wf_context *context, log_topic topic, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Copies between any two devices of this process; NULL is the host. A NULL `from` writes zeros. */
wf_status device_copy(wf_device *to_device, void *to, wf_device *from_device, const void *from,
                      size_t bytes);

/* Whether the device is this context's, is in this process, and can run programs. */
wf_status device_check(const wf_device *device, const wf_context *context);

/* What holds the device's arrays, or its offloaded ones. */
static inline wf_device *device_memory_for(wf_device *device, bool is_offloaded) {
    return is_offloaded && device->host_memory ? device->host_memory : device;
}

static inline wf_device *context_default_device(const wf_context *context) {
    bool may_have_own = atomic_load_explicit(&context->has_thread_default, memory_order_acquire);
    wf_device *own = may_have_own ? pthread_getspecific(context->thread_default) : NULL;
    return own ? own : context->devices.at[0];
}

#endif
