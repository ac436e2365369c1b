/* Who is using a device's memory: contexts of this process, the job's other processes, the rest. */
#include "runtime/cluster/cluster.h"
#include "runtime/objects/fork.h"
#include "support/integer.h"
#include "weft/cluster.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const wf_device *device;
    wf_tenant *tenants;
    int capacity, count;
    int64_t bytes; /* that those so far have taken from the hardware */
} census;

/* CPU devices of one name on one host count as one. */
static bool is_same_hardware(const wf_device *a, const wf_device *b) {
    if (strcmp(a->host, b->host) != 0 || memcmp(&a->uuid, &b->uuid, sizeof a->uuid) != 0)
        return false;
    bool is_gpu = memcmp(&a->uuid, &(gpu_uuid){0}, sizeof a->uuid) != 0;
    size_t length = strcspn(a->name, "@");
    return is_gpu || (length == strcspn(b->name, "@") && !strncmp(a->name, b->name, length));
}

static void add_tenant(census *found, wf_tenant tenant) {
    found->bytes += tenant.in_use + tenant.pooled;
    if (found->count < found->capacity) found->tenants[found->count] = tenant;
    found->count++;
}

static wf_tenant figures_of(const wf_device *device, int process) {
    return (wf_tenant){.process = process,
                       .in_use = wf_device_memory(device, WF_MEMORY_IN_USE),
                       .peak = wf_device_memory(device, WF_MEMORY_PEAK),
                       .pooled = wf_device_memory(device, WF_MEMORY_POOLED),
                       .limit = wf_device_memory(device, WF_MEMORY_LIMIT)};
}

static void add_context(census *found, const wf_context *context) {
    EACH (i, context->devices) {
        if (!is_same_hardware(context->devices.at[i], found->device)) continue;
        wf_tenant tenant =
            figures_of(context->devices.at[i], cluster_process(found->device->context));
        const char *name = context->settings.name;
        snprintf(tenant.name, sizeof tenant.name, "%s", name ? name : "");
        add_tenant(found, tenant);
    }
}

static void add_if_another(const wf_context *context, void *data) {
    census *found = data;
    if (context != found->device->context) add_context(found, context);
}

int wf_device_tenants(wf_device *device, wf_tenant *tenants, int capacity) {
    if (!device) return FAIL_NEGATIVE(NULL_ERROR("device"));
    if (capacity > 0 && !tenants) return FAIL_NEGATIVE(NULL_ERROR("tenants"));
    if (device_check(device, device->context)) return -1;
    census found = {device, tenants, capacity};
    add_context(&found, device->context);
    fork_visit_contexts(add_if_another, &found);
    const cluster *link = device->context->cluster;
    for (int i = 0; link && i < link->devices.count; i++) {
        const wf_device *other = link->devices.at[i];
        if (!other->backend && is_same_hardware(other, device))
            add_tenant(&found, figures_of(other, other->process));
    }
    if (!device->backend->used_bytes) return found.count;
    int64_t used = device->backend->used_bytes(device);
    if (used < 0) return -1;
    add_tenant(&found, (wf_tenant){"others", -1, max_i64(used - found.bytes, 0)});
    return found.count;
}
