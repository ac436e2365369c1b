/* An event is a mark in the queue of each of its devices. */
#include "runtime/objects/event.h"

#include "runtime/sharded/array.h"

#include <stdlib.h>

typedef struct {
    wf_device *device;
    void *mark;
} device_mark;

struct wf_event {
    _Atomic int references;
    wf_context *context;
    int count;
    device_mark *marks; /* they follow the struct */
};

/* Serves for every device that has no queue, so that an event on a CPU costs nothing. */
static wf_event finished;

wf_event *event_create(wf_device *const *devices, ir_ints chosen) {
    if (!chosen.count) return &finished;
    wf_device *first = devices[chosen.at[0]];
    const mark_backend *marks = first->backend->marks;
    if (!marks) return first->backend->wait(first) ? NULL : &finished;
    wf_event *event = allocate_zeroed(sizeof *event + (size_t)chosen.count * sizeof(device_mark));
    if (!event) return NULL;
    *event = (wf_event){1, context_retain(first->context), 0, (device_mark *)(event + 1)};
    EACH (i, chosen) {
        wf_device *device = devices[chosen.at[i]];
        void *mark = marks->make(device);
        if (!mark) {
            wf_event_release(event);
            return NULL;
        }
        event->marks[event->count++] = (device_mark){device, mark};
    }
    return event;
}

wf_event *wf_array_event(const wf_array *array) {
    if (!array) return FAIL_NULL(NULL_ERROR("array"));
    if (array_check_ready(array, "the array")) return NULL;
    if (!array->shards) return event_create(&array->device, IR_INTS(0));
    const wf_mesh *mesh = array->shards->laid_out->mesh;
    return event_create(mesh->devices, mesh->local);
}

wf_event *wf_event_retain(wf_event *event) {
    if (!event) return FAIL_NULL(NULL_ERROR("event"));
    if (event != &finished) event->references++;
    return event;
}

/* Here and below, a device lacks `marks` only if a fork has left its queue with the parent. */
void wf_event_release(wf_event *event) {
    if (!event || event == &finished || --event->references) return;
    for (int i = 0; i < event->count; i++) {
        wf_device *device = event->marks[i].device;
        if (device->backend->marks) device->backend->marks->release(device, event->marks[i].mark);
    }
    wf_context_release(event->context);
    free(event);
}

int wf_event_is_ready(const wf_event *event) {
    if (!event) return FAIL_NEGATIVE(NULL_ERROR("event"));
    for (int i = 0; i < event->count; i++) {
        wf_device *device = event->marks[i].device;
        const mark_backend *marks = device->backend->marks;
        if (marks && !marks->is_reached(device, event->marks[i].mark)) return 0;
    }
    return 1;
}

wf_status wf_event_wait(const wf_event *event) {
    if (!event) return NULL_ERROR("event");
    for (int i = 0; i < event->count; i++) {
        wf_device *device = event->marks[i].device;
        const backend *kind = device->backend;
        wf_status status =
            kind->marks ? kind->marks->wait(device, event->marks[i].mark) : kind->wait(device);
        if (status) return status;
    }
    return WF_OK;
}
