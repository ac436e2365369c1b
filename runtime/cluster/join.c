/* Joining a job: dividing the GPUs, and learning of every process's devices. */
#include "runtime/cluster/cluster.h"

#include "runtime/cluster/launcher.h"
#include "runtime/objects/fork.h"
#include "support/integer.h"
#include "support/text.h"
#include "weft/cluster.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What processes tell each other of a device. A record with no name is padding. */
typedef struct {
    char name[sizeof((wf_device){0}).name], host[sizeof((wf_device){0}).host];
    char description[sizeof((wf_device){0}).description];
    gpu_uuid uuid;
    bool is_gpu, chosen;
    int64_t figures[WF_MEMORY_PHYSICAL + 1];
} device_record;

/* `width` records for each process. */
typedef struct {
    device_record *at;
    int64_t width;
} device_table;

static void record_device(device_record *record, const wf_device *device) {
    memcpy(record->name, device->name, sizeof record->name);
    memcpy(record->host, device->host, sizeof record->host);
    memcpy(record->description, device->description, sizeof record->description);
    record->uuid = device->uuid;
    record->is_gpu = !device->backend->on_host;
    record->chosen = device->context->settings.cuda_devices;
    for (int i = 0; i < COUNT_OF(record->figures); i++)
        record->figures[i] = wf_device_memory(device, (wf_memory_figure)i);
}

static device_table share_devices(arena *memory, cluster *link, const char *what) {
    const wf_context *context = link->context;
    int64_t count = context->devices.count, *counts = NEW_ARRAY(memory, int64_t, link->job.size);
    if (cluster_share(link, link->everyone, &count, sizeof count, counts, what)) error_raise_last();
    device_table all = {0};
    EACH (i, link->everyone) all.width = max_i64(all.width, counts[i]);
    all.at = NEW_ARRAY(memory, device_record, all.width * link->job.size);
    device_record *own = NEW_ARRAY(memory, device_record, all.width);
    EACH (i, context->devices) record_device(&own[i], context->devices.at[i]);
    if (cluster_share(link, link->everyone, own, all.width * (int64_t)sizeof *own, all.at, what))
        error_raise_last();
    return all;
}

static gpu_view view_of(arena *memory, device_table all, int process) {
    const device_record *records = all.at + process * all.width;
    LIST(gpu_uuid) seen = {0};
    for (int64_t i = 0; i < all.width; i++)
        if (records[i].is_gpu) PUSH(memory, seen, records[i].uuid);
    return (gpu_view){records->host, records->chosen, seen.count, seen.at};
}

static void log_choice(arena *memory, const wf_context *context, int seen, int rivals) {
    text names = {.memory = memory};
    EACH (i, context->devices) text_format(&names, " %s", context->devices.at[i]->name);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    const char *why = !seen                            ? "it sees no GPU"
                      : context->settings.cuda_devices ? "the cuda_devices setting lists its GPUs"
                      : rivals == 1
                          ? "no other process on this host sees the same GPUs"
                          : arena_format(memory, "%d processes on this host %s %d GPUs", rivals,
                                         rivals > seen ? "share" : "divide", seen);
    context_log(context, LOG_CLUSTER, "rank %d of %d on %s takes%s: %s (CUDA_VISIBLE_DEVICES %s%s)",
                wf_cluster_process(context), wf_cluster_size(context), context->host->host,
                text_string(&names), why, visible ? "is " : "is unset", visible ? visible : "");
}

static void keep_own_gpus(arena *memory, cluster *link, device_table all) {
    wf_context *context = link->context;
    gpu_view *views = NEW_ARRAY(memory, gpu_view, link->job.size);
    EACH (i, link->everyone) views[i] = view_of(memory, all, i);
    bool *taken = NEW_ARRAY(memory, bool, all.width);
    int rivals = gpus_divide(views, link->job.size, link->job.process, taken), gpus = 0, kept = 0;
    fork_hold_off(); /* a fork reads the list */
    EACH (i, context->devices) {
        wf_device *device = context->devices.at[i];
        if (device->backend->on_host || taken[gpus++]) {
            device->process = link->job.process;
            context->devices.at[kept++] = device;
            continue;
        }
        if (device->backend->stop) device->backend->stop(device);
        free(device);
    }
    context->devices.count = kept;
    fork_allow();
    log_choice(memory, context, gpus, rivals);
}

static wf_device *remote_device(wf_context *context, const device_record *record, int process) {
    wf_device *device = NEW(context->memory, wf_device);
    device->context = context;
    device->process = process;
    snprintf(device->name, sizeof device->name, "%.19s@%d", record->name, process);
    memcpy(device->host, record->host, sizeof device->host);
    memcpy(device->description, record->description, sizeof device->description);
    device->uuid = record->uuid;
    device->physical_bytes = record->figures[WF_MEMORY_PHYSICAL];
    device->remote_limit = record->figures[WF_MEMORY_LIMIT];
    return device;
}

static void list_devices(cluster *link, device_table all) {
    wf_context *context = link->context;
    for (int64_t i = 0; i < all.width * link->job.size; i++) {
        int process = (int)(i / all.width);
        if (!*all.at[i].name) continue;
        PUSH(context->memory, link->devices,
             process == link->job.process ? context->devices.at[i % all.width]
                                          : remote_device(context, &all.at[i], process));
    }
}

static void meet_others(arena *memory, void *data) {
    cluster *link = data;
    int64_t *everyone = NEW_ARRAY(link->context->memory, int64_t, link->job.size);
    for (int i = 0; i < link->job.size; i++) everyone[i] = i;
    link->everyone = (ir_ints){link->job.size, everyone};
    const char *version = wf_version(), *what = arena_format(memory, "join with Weft %s", version);
    if (cluster_agree(link, link->everyone, WF_OK, hash_bytes(version, strlen(version)), what))
        error_raise_last();
    keep_own_gpus(memory, link, share_devices(memory, link, "joining the job"));
    list_devices(link, share_devices(memory, link, "joining the job"));
}

static cluster *create_link(wf_context *context, const mpi_module *mpi) {
    cluster *link = allocate_zeroed(sizeof *link);
    if (!link) return NULL;
    link->mpi = mpi;
    link->carrier = &mpi->messages;
    link->context = context;
    pthread_mutexattr_t nesting;
    pthread_mutexattr_init(&nesting);
    pthread_mutexattr_settype(&nesting, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&link->turn, &nesting);
    pthread_mutexattr_destroy(&nesting);
    pthread_mutex_init(&link->mutex, NULL);
    return link;
}

static wf_status join(wf_context *context, launcher started_by, const void *mpi_comm) {
    const mpi_module *mpi = launcher_transport(started_by);
    cluster *link = mpi ? create_link(context, mpi) : NULL;
    if (!link) return wf_last_status();
    transport_handle ready;
    const char *failure = mpi->open(mpi_comm, &link->job, &ready);
    if (failure) return free(link), error_set(WF_ERROR_CLUSTER, "cannot join the job: %s", failure);
    context->cluster = link;
    if (cluster_wait_to_open(link, ready)) return WF_ERROR_CLUSTER;
    bool is_counted = !started_by.adopts && started_by.tasks != LAUNCHER_UNCOUNTED;
    if (is_counted && link->job.size != started_by.tasks)
        return error_set(WF_ERROR_CLUSTER,
                         "%s started %d tasks, but MPI joined %d; use the launcher of the MPI that "
                         "Weft was built with",
                         started_by.name, started_by.tasks, link->job.size);
    return with_arena(meet_others, link);
}

static void log_lone_choice(arena *memory, void *data) {
    const wf_context *context = data;
    log_choice(memory, context, !context->devices.at[0]->backend->on_host, 1);
}

wf_context *wf_cluster_join(const char *const *given, const void *mpi_comm) {
    wf_context *context = wf_context_create(given);
    if (!context) return NULL;
    launcher started_by = launcher_find(mpi_comm);
    bool alone = !started_by.adopts && started_by.tasks == 1;
    if (!(alone ? with_arena(log_lone_choice, context) : join(context, started_by, mpi_comm)))
        return context;
    wf_context_release(context);
    return NULL;
}

void cluster_release(cluster *link) {
    if (!link || link->broken) return; /* notices that are under way point into it */
    link->carrier->close(&link->job);
    pthread_mutex_destroy(&link->turn);
    pthread_mutex_destroy(&link->mutex);
    free(link);
}

static void refresh(arena *memory, void *data) {
    cluster *link = data;
    device_table all = share_devices(memory, link, "wf_cluster_sync");
    wf_device **next = link->devices.at;
    for (int64_t i = 0; i < all.width * link->job.size; i++) {
        wf_device *device = *all.at[i].name ? *next++ : NULL;
        if (!device || device->backend) continue;
        lock_take(&device->memory.lock);
        device->memory.in_use = all.at[i].figures[WF_MEMORY_IN_USE];
        device->memory.peak = all.at[i].figures[WF_MEMORY_PEAK];
        device->memory.pooled = all.at[i].figures[WF_MEMORY_POOLED];
        lock_drop(&device->memory.lock);
    }
}

wf_status wf_cluster_sync(wf_context *context) {
    if (!context) return NULL_ERROR("context");
    cluster *link = context->cluster;
    if (!link) return WF_OK;
    cluster_lock(link, link->everyone);
    wf_status status = cluster_agree(link, link->everyone, WF_OK, (hash128){0, 0}, "sync");
    if (!status) status = with_arena(refresh, link);
    cluster_unlock(link, link->everyone);
    return status;
}

void wf_cluster_abort(wf_context *context, int status) {
    if (context && context->cluster) context->cluster->mpi->abort(&context->cluster->job, status);
}

int wf_cluster_process(const wf_context *context) {
    return context ? cluster_process(context) : (NULL_ERROR("context"), -1);
}

int wf_cluster_size(const wf_context *context) {
    if (!context) return NULL_ERROR("context"), -1;
    return context->cluster ? context->cluster->job.size : 1;
}

int wf_cluster_device_count(const wf_context *context) {
    return context && context->cluster ? context->cluster->devices.count : wf_device_count(context);
}

wf_device *wf_cluster_device_at(wf_context *context, int index) {
    if (!context || !context->cluster) return wf_device_at(context, index);
    int count = context->cluster->devices.count;
    if (index >= 0 && index < count) return context->cluster->devices.at[index];
    return FAIL_NULL(
        error_set(WF_ERROR_DEVICE, "there is no device %d: the job has %d", index, count));
}

const char *wf_device_host(const wf_device *device) {
    return device ? device->host : FAIL_NULL(NULL_ERROR("device"));
}
