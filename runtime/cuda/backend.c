/* The backend for NVIDIA's GPUs: finding them, and moving memory to and from them. */
#include "codegen/gpu/ptx/ptx.h"
#include "runtime/cuda/blas.h"
#include "runtime/cuda/collectives.h"
#include "runtime/cuda/groups.h"
#include "runtime/cuda/host.h"
#include "runtime/cuda/marks.h"
#include "runtime/cuda/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_GPUS = 256 };

typedef struct {
    int count, at[MOST_GPUS];
} ordinal_list;

static wf_status read_ordinals(const char *given, ordinal_list *ordinals) {
    bool is_listed[MOST_GPUS] = {false};
    for (const char *at = given; at; at = *at ? at + 1 : NULL) {
        char *end;
        long ordinal = strtol(at, &end, 10);
        bool is_new = end != at && ordinal >= 0 && ordinal < MOST_GPUS && !is_listed[ordinal];
        at = end + strspn(end, " ");
        if (!is_new || (*at && *at != ','))
            return error_set(WF_ERROR_ARGUMENT,
                             "cuda_devices is \"%s\"; expected distinct ordinals, such as 0,2",
                             given);
        is_listed[ordinal] = true;
        ordinals->at[ordinals->count++] = (int)ordinal;
    }
    return WF_OK;
}

static wf_status count_gpus(int *count) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && !*visible)
        return error_set(WF_ERROR_DEVICE, "CUDA_VISIBLE_DEVICES is empty, which hides every GPU");
    const char *why_not = library_load(LIBRARY_DRIVER);
    if (why_not) return error_set(WF_ERROR_DEVICE, "NVIDIA's driver does not load: %s", why_not);
    if (DRIVER(cuInit, 0) || DRIVER(cuDeviceGetCount, count))
        return error_set(WF_ERROR_DEVICE, "%s%s%s", wf_last_error(),
                         visible ? "; CUDA_VISIBLE_DEVICES is " : "", visible ? visible : "");
    return *count ? WF_OK : error_set(WF_ERROR_DEVICE, "the driver sees no GPU");
}

/* A GPU that is too old, or that the driver cannot describe, is left out. */
static wf_status add_gpu(wf_context *context, int ordinal) {
    CUdevice handle;
    int major;
    int minor;
    size_t bytes;
    char name[96];
    gpu_uuid uuid;
    codegen_target target;
    if (DRIVER(cuDeviceGet, &handle, ordinal) ||
        DRIVER(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
               handle) ||
        DRIVER(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
               handle) ||
        DRIVER(cuDeviceTotalMem_v2, &bytes, handle) ||
        DRIVER(cuDeviceGetName, name, sizeof name, handle) ||
        DRIVER(cuDeviceGetUuid_v2, (CUuuid *)&uuid, handle) ||
        ptx_target(10 * major + minor, &target))
        return error_set(WF_ERROR_DEVICE, "cuda:%d: %s", ordinal, wf_last_error());
    if (!context->settings.cuda_persistent) target.costs.persistent = (persistent_costs){0};
    gpu *self = allocate_zeroed(sizeof *self);
    wf_device *device = self ? context_add_device(context, &cuda_backend, "cuda", ordinal) : NULL;
    if (!device) return free(self), wf_last_status();
    self->device = device;
    self->principal = self;
    self->handle = handle;
    pthread_mutex_init(&self->mutex, NULL);
    device->state = self;
    device->target = target;
    device->physical_bytes = (int64_t)bytes;
    device->uuid = uuid;
    snprintf(device->description, sizeof device->description, "%s, sm_%d%d", name, major, minor);
    return host_memory_add(device);
}

static wf_status start(wf_context *context) {
    const char *chosen = context->settings.cuda_devices;
    ordinal_list ordinals = {0};
    int count = 0;
    if (read_ordinals(chosen, &ordinals) || count_gpus(&count)) return wf_last_status();
    for (int i = 0; !chosen && i < count && i < MOST_GPUS; i++) ordinals.at[ordinals.count++] = i;
    int before = context->devices.count;
    EACH (i, ordinals) {
        if (ordinals.at[i] >= count)
            return error_set(WF_ERROR_ARGUMENT,
                             "cuda_devices lists GPU %d, but the driver sees 0 to %d",
                             ordinals.at[i], count - 1);
        wf_status status = add_gpu(context, ordinals.at[i]);
        if (status == WF_ERROR_MEMORY) return status;
        if (status && chosen)
            return error_set(WF_ERROR_ARGUMENT, "cuda_devices lists %s", wf_last_error());
    }
    return context->devices.count > before ? WF_OK : wf_last_status();
}

static void stop(wf_device *device) {
    gpu *self = device->state;
    gpu_close(self);
    device->state = NULL; /* another GPU's groups may still name it */
    free(self);
}

static void *allocate(wf_device *device, size_t bytes) {
    if (gpu_enter(device->state)) return NULL;
    void *data = device->serves ? host_memory_allocate(bytes) : gpu_allocate(device->state, bytes);
    gpu_leave(device->state, data ? WF_OK : wf_last_status());
    return data;
}

static void release(wf_device *device, void *data, size_t bytes) {
    (void)bytes;
    if (gpu_enter(device->state)) return;
    if (device->serves)
        host_memory_free(device->state, data);
    else
        gpu_free(device->state, data);
    gpu_leave(device->state, WF_OK);
}

static int64_t used_bytes(wf_device *device) {
    size_t available = 0, total = 0;
    if (gpu_enter(device->state) ||
        gpu_leave(device->state, DRIVER(cuMemGetInfo_v2, &available, &total)))
        return -1;
    return (int64_t)(total - available);
}

static wf_status copy(wf_device *to_device, void *to, wf_device *from_device, const void *from,
                      size_t bytes) {
    if (to_device && from_device)
        return gpu_copy_between(to_device->state, to, from_device->state, from, bytes);
    gpu *self = (to_device ? to_device : from_device)->state;
    if (gpu_enter(self)) return wf_last_status();
    return gpu_leave(self, gpu_copy_with_host(self, !to_device, to, from, bytes));
}

static wf_status wait_for_stream(wf_device *device) {
    gpu *self = device->state;
    return gpu_enter(self) ? wf_last_status() : gpu_leave(self, gpu_finish(self));
}

const backend cuda_backend = {
    .name = "cuda",
    .start = start,
    .stop = stop,
    .has_blas = blas_loads,
    .allocate = allocate,
    .free = release,
    .used_bytes = used_bytes,
    .copy = copy,
    .wait = wait_for_stream,
    .marks = &gpu_marks,
    .load = gpu_program_load,
    .unload = gpu_program_unload,
    .run = gpu_program_run,
    .collectives = &gpu_collectives,
    .regroup = groups_start_again,
};
