/* Finding and describing devices, the thread's default, and copies between them. */
#include "runtime/objects/context.h"
#include "support/text.h"

#include <string.h>

enum { NAMES_IN_A_MESSAGE = 16 };

int wf_device_count(const wf_context *context) {
    if (!context) return FAIL_NEGATIVE(NULL_ERROR("context"));
    return context->devices.count;
}

wf_device *wf_device_at(wf_context *context, int index) {
    if (!context) return FAIL_NULL(NULL_ERROR("context"));
    if (index >= 0 && index < context->devices.count) return context->devices.at[index];
    return FAIL_NULL(error_set(WF_ERROR_DEVICE, "there is no device %d: the context has %d", index,
                               context->devices.count));
}

typedef struct {
    const wf_context *context;
    const char *name;
} device_search;

static void refuse_name(arena *memory, void *data) {
    const device_search *search = data;
    text names = {.memory = memory};
    EACH (i, search->context->devices) {
        bool listed = i < NAMES_IN_A_MESSAGE || i == search->context->devices.count - 1;
        if (listed) text_format(&names, ", %s", search->context->devices.at[i]->name);
        if (!listed && i == NAMES_IN_A_MESSAGE) text_format(&names, ", ...");
    }
    error_raise(WF_ERROR_DEVICE, "no device is named \"%s\"; expected one of %s", search->name,
                names.data + 2);
}

wf_device *wf_device_find(wf_context *context, const char *name) {
    if (!context || !name) return FAIL_NULL(NULL_ERROR(context ? "name" : "context"));
    EACH (i, context->devices)
        if (!strcmp(context->devices.at[i]->name, name)) return context->devices.at[i];
    return FAIL_NULL(with_arena(refuse_name, &(device_search){context, name}));
}

const char *wf_device_name(const wf_device *device) {
    if (!device) return FAIL_NULL(NULL_ERROR("device"));
    return device->name;
}

const char *wf_device_description(const wf_device *device) {
    if (!device) return FAIL_NULL(NULL_ERROR("device"));
    return device->description;
}

int wf_device_process(const wf_device *device) {
    if (!device) return FAIL_NEGATIVE(NULL_ERROR("device"));
    return device->serves ? device->serves->process : device->process;
}

wf_device *wf_device_host_memory(wf_device *device) {
    if (!device) return FAIL_NULL(NULL_ERROR("device"));
    return device_memory_for(device, true);
}

int64_t wf_device_memory(const wf_device *device, wf_memory_figure figure) {
    if (!device) return FAIL_NEGATIVE(NULL_ERROR("device"));
    heap *memory = (heap *)&device->memory;
    lock_take(&memory->lock);
    const int64_t figures[] = {
        [WF_MEMORY_IN_USE] = memory->in_use,
        [WF_MEMORY_PEAK] = memory->peak,
        [WF_MEMORY_POOLED] = memory->pooled,
        [WF_MEMORY_LIMIT] = device->backend && !device->serves
                                ? device->context->settings.memory_limit
                                : device->remote_limit,
        [WF_MEMORY_PHYSICAL] = device->physical_bytes,
    };
    lock_drop(&memory->lock);
    if ((unsigned)figure <= WF_MEMORY_PHYSICAL) return figures[figure];
    return FAIL_NEGATIVE(error_set(WF_ERROR_ARGUMENT, "%d is not a wf_memory_figure", (int)figure));
}

wf_device *wf_device_default(wf_context *context) {
    if (!context) return FAIL_NULL(NULL_ERROR("context"));
    return context_default_device(context);
}

wf_status device_check(const wf_device *device, const wf_context *context) {
    if (device->context != context)
        return error_set(WF_ERROR_DEVICE, "%s belongs to another context", device->name);
    if (device->serves)
        return error_set(WF_ERROR_DEVICE,
                         "%s is a memory, which only holds Weft's own arrays; use %s", device->name,
                         device->serves->name);
    if (device->process < 0)
        return error_set(WF_ERROR_DEVICE, "the process of %s has left the job", device->name);
    if (!device->backend)
        return error_set(WF_ERROR_DEVICE, "%s belongs to process %d", device->name,
                         device->process);
    return WF_OK;
}

wf_status wf_device_set_default(wf_context *context, wf_device *device) {
    if (!context || !device) return NULL_ERROR(context ? "device" : "context");
    if (device_check(device->serves ? device->serves : device, context)) return wf_last_status();
    pthread_mutex_lock(&context->mutex);
    if (!context->has_thread_default && !pthread_key_create(&context->thread_default, NULL))
        context->has_thread_default = true;
    pthread_mutex_unlock(&context->mutex);
    if (!context->has_thread_default)
        return error_set(WF_ERROR_LIMIT, "the process has no thread-specific key left");
    return pthread_setspecific(context->thread_default, device) ? error_no_memory() : WF_OK;
}

static bool is_host(const wf_device *device) {
    return !device || device->backend->on_host;
}

wf_status device_copy(wf_device *to_device, void *to, wf_device *from_device, const void *from,
                      size_t bytes) {
    if (!bytes) return WF_OK;
    const wf_device *either = to_device ? to_device : from_device;
    if (either && from && to_device != from_device)
        context_log(either->context, LOG_TRANSFER, "%zu bytes from %s to %s", bytes,
                    from_device ? from_device->name : "the host",
                    to_device ? to_device->name : "the host");
    if (is_host(to_device)) to_device = NULL;
    if (is_host(from_device)) from_device = NULL;
    const backend *mover = &cpu_backend;
    if (from_device) mover = from_device->backend;
    if (to_device) mover = to_device->backend;
    return mover->copy(to_device, to, from_device, from, bytes);
}
