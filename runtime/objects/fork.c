/* What happens to contexts around a fork. */
#include "runtime/objects/fork.h"

#include "runtime/cluster/cluster.h"
#include "support/integer.h"

/* Held for reading by those that hold forks off. Writers go first, or compiles that overlap could
 * keep a fork waiting for ever. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Thread_local int times_held_off;

static pthread_mutex_t watched_mutex = PTHREAD_MUTEX_INITIALIZER;
static wf_context *watched;

static wf_status refuse(wf_device *device) {
    return error_set(WF_ERROR_DEVICE, "%s cannot be used in a child of fork", device->name);
}

static void *refuse_to_allocate(wf_device *device, size_t bytes) {
    (void)bytes;
    return FAIL_NULL(refuse(device));
}

static void leave_memory(wf_device *device, void *data, size_t bytes) {
    (void)device, (void)data, (void)bytes;
}

static wf_status refuse_to_copy(wf_device *to_device, void *to, wf_device *from_device,
                                const void *from, size_t bytes) {
    (void)to, (void)from, (void)bytes;
    return refuse(to_device ? to_device : from_device);
}

static loaded_program *refuse_to_load(wf_device *device, const program *compiled,
                                      const ir_module *module) {
    (void)compiled, (void)module;
    return FAIL_NULL(refuse(device));
}

static void leave_program(wf_device *device, loaded_program *loaded) {
    (void)device, (void)loaded;
}

static wf_status refuse_to_run(const device_run *run) {
    return refuse(run->device);
}

/* Stands for any backend that has a driver. */
static const backend parents_backend = {
    .name = "inherited",
    .allocate = refuse_to_allocate,
    .free = leave_memory,
    .copy = refuse_to_copy,
    .wait = refuse,
    .load = refuse_to_load,
    .unload = leave_program,
    .run = refuse_to_run,
};

static void for_each_spin_lock(wf_context *context, void (*action)(spin_lock *lock)) {
    for (int i = 0; i < COUNT_OF(context->cache_locks); i++) action(&context->cache_locks[i].lock);
    EACH (i, context->devices) {
        wf_device *device = context->devices.at[i];
        action(&device->memory.lock);
        if (device->host_memory) action(&device->host_memory->memory.lock);
    }
}

static void take_locks(void) {
    pthread_rwlock_wrlock(&gate);
    pthread_mutex_lock(&watched_mutex);
    for (wf_context *context = watched; context; context = context->next_watched) {
        pthread_mutex_lock(&context->mutex);
        for_each_spin_lock(context, lock_take);
    }
}

static void drop_context_locks(void) {
    for (wf_context *context = watched; context; context = context->next_watched) {
        for_each_spin_lock(context, lock_drop);
        pthread_mutex_unlock(&context->mutex);
    }
    pthread_mutex_unlock(&watched_mutex);
}

static void resume_parent(void) {
    drop_context_locks();
    pthread_rwlock_unlock(&gate);
}

static void start_child(void) {
    for (wf_context *context = watched; context; context = context->next_watched) {
        if (context->cluster) cluster_leave_to_parent(context->cluster);
        EACH (i, context->devices) {
            wf_device *device = context->devices.at[i];
            if (device->backend && !device->backend->on_host) device->backend = &parents_backend;
            if (device->host_memory) device->host_memory->backend = &parents_backend;
        }
    }
    drop_context_locks();
    /* It knows its writer by a thread id, which has changed. */
    gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

static void add_handlers(void) {
    pthread_atfork(take_locks, resume_parent, start_child);
}

void fork_hold_off(void) {
    /* Not at load time: handlers that are added later run first, and these must run before those of
     * the allocator, which whoever we wait for may need. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_handlers);
    if (times_held_off++ == 0) pthread_rwlock_rdlock(&gate);
}

void fork_allow(void) {
    if (--times_held_off == 0) pthread_rwlock_unlock(&gate);
}

wf_status fork_hold_off_and_try(void (*body)(void *data), void *data) {
    fork_hold_off();
    wf_status status = error_try(body, data);
    fork_allow();
    return status;
}

void fork_watch(wf_context *context) {
    pthread_mutex_lock(&watched_mutex);
    context->next_watched = watched;
    watched = context;
    pthread_mutex_unlock(&watched_mutex);
}

void fork_visit_contexts(void (*visit)(const wf_context *context, void *data), void *data) {
    pthread_mutex_lock(&watched_mutex);
    for (wf_context *context = watched; context; context = context->next_watched) {
        pthread_mutex_lock(&context->mutex);
        visit(context, data);
        pthread_mutex_unlock(&context->mutex);
    }
    pthread_mutex_unlock(&watched_mutex);
}

void fork_unwatch(wf_context *context) {
    pthread_mutex_lock(&watched_mutex);
    wf_context **link = &watched;
    while (*link && *link != context) link = &(*link)->next_watched;
    if (*link) *link = context->next_watched;
    pthread_mutex_unlock(&watched_mutex);
}
