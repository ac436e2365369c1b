/* A job's devices: dividing the GPUs, and learning of every process's. */
#include "runtime/cluster/devices.h"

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
    bool is_taken; /* by a process that has been in the job for a while */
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
    record->is_taken = device->context->cluster->has_chosen_gpus;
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

static bool has_gpu(gpu_view view, const gpu_uuid *gpu) {
    EACH (i, view)
        if (!memcmp(&view.at[i], gpu, sizeof *gpu)) return true;
    return false;
}

static gpu_view taken_on_host(arena *memory, device_table all, int size, const char *host) {
    LIST(gpu_uuid) taken = {0};
    for (const device_record *record = all.at; record < all.at + size * all.width; record++)
        if (record->is_gpu && record->is_taken && !strcmp(record->host, host))
            PUSH(memory, taken, record->uuid);
    return (gpu_view){host, true, taken.count, taken.at};
}

/* A process that joins late sees only the GPUs that are free, if any are. */
static gpu_view view_of(arena *memory, device_table all, int process, gpu_view taken) {
    const device_record *records = all.at + process * all.width;
    bool is_fixed = records->chosen || records->is_taken;
    LIST(gpu_uuid) seen = {0}, free_ones = {0};
    for (int64_t i = 0; i < all.width; i++) {
        if (!records[i].is_gpu) continue;
        PUSH(memory, seen, records[i].uuid);
        if (!has_gpu(taken, &records[i].uuid)) PUSH(memory, free_ones, records[i].uuid);
    }
    if (!is_fixed && free_ones.count) seen = free_ones;
    return (gpu_view){records->host, is_fixed, seen.count, seen.at};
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
    gpu_view in_use = taken_on_host(memory, all, link->job.size, context->host->host);
    gpu_view *views = NEW_ARRAY(memory, gpu_view, link->job.size), *own = &views[link->job.process];
    EACH (i, link->everyone) views[i] = view_of(memory, all, i, in_use);
    bool *is_chosen = NEW_ARRAY(memory, bool, all.width);
    int rivals = gpus_divide(views, link->job.size, link->job.process, is_chosen), kept = 0;
    LIST(gpu_uuid) chosen = {0};
    EACH (i, *own)
        if (is_chosen[i]) PUSH(memory, chosen, own->at[i]);
    pthread_mutex_lock(&context->mutex); /* a fork reads the list, and so do other tenants */
    EACH (i, context->devices) {
        wf_device *device = context->devices.at[i];
        if (device->backend->on_host ||
            has_gpu((gpu_view){.count = chosen.count, chosen.at}, &device->uuid)) {
            context->devices.at[kept++] = device;
            continue;
        }
        if (device->backend->stop) device->backend->stop(device);
        free(device->host_memory);
        free(device);
    }
    context->devices.count = kept;
    pthread_mutex_unlock(&context->mutex);
    link->has_chosen_gpus = true;
    log_choice(memory, context, own->count, rivals);
}

void device_set_process(wf_device *device, int process) {
    device->process = process;
    if (device->backend) return;
    size_t length = strcspn(device->name, "@");
    if (process == CLUSTER_GONE)
        snprintf(device->name + length, sizeof device->name - length, "@gone");
    else
        snprintf(device->name + length, sizeof device->name - length, "@%d", process);
}

static wf_device *remote_device(wf_context *context, const device_record *record, int process) {
    wf_device *device = NEW(context->memory, wf_device);
    device->context = context;
    snprintf(device->name, sizeof device->name, "%.19s", record->name);
    device_set_process(device, process);
    memcpy(device->host, record->host, sizeof device->host);
    memcpy(device->description, record->description, sizeof device->description);
    device->uuid = record->uuid;
    device->physical_bytes = record->figures[WF_MEMORY_PHYSICAL];
    device->remote_limit = record->figures[WF_MEMORY_LIMIT];
    return device;
}

typedef struct {
    cluster *link;
    device_table all;
} listing;

/* Those already listed are the job's first, since new processes come last. */
static void list_new_devices(void *data) {
    cluster *link = ((listing *)data)->link;
    device_table all = ((listing *)data)->all;
    wf_context *context = link->context;
    int place = 0;
    for (int64_t i = 0; i < all.width * link->job.size; i++) {
        int process = (int)(i / all.width);
        if (!*all.at[i].name || place++ < link->devices.count) continue;
        PUSH(context->memory, link->devices,
             process == link->job.process ? context->devices.at[i % all.width]
                                          : remote_device(context, &all.at[i], process));
    }
}

void devices_meet(arena *memory, cluster *link) {
    device_table seen = share_devices(memory, link, "joining the job");
    if (!link->has_chosen_gpus) keep_own_gpus(memory, link, seen);
    listing kept = {link, share_devices(memory, link, "joining the job")};
    pthread_mutex_lock(&link->context->mutex);
    wf_status status = error_try(list_new_devices, &kept);
    pthread_mutex_unlock(&link->context->mutex);
    if (status) error_raise_last();
}

void devices_refresh(arena *memory, cluster *link) {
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

void devices_log_alone(arena *memory, const wf_context *context) {
    log_choice(memory, context, !context->devices.at[0]->backend->on_host, 1);
}
