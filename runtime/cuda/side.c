/* The second stream of a GPU, and the events that mark how far it has come. */
#include "runtime/cuda/side.h"

#include "program/program.h"

#include <stdlib.h>
#include <string.h>

typedef struct gpu_side {
    wf_device device;
    gpu twin;
    CUevent ends[MOST_STARTED_COLLECTIVES]; /* a ring */
    uint64_t started, awaited;
} gpu_side;

gpu *side_of(const gpu *self) {
    gpu_side *side = self->side;
    return side ? &side->twin : NULL;
}

static wf_status create_side(gpu *self) {
    gpu_side *side = allocate_zeroed(sizeof *side);
    if (!side) return WF_ERROR_MEMORY;
    const wf_device *device = self->device;
    side->device.context = device->context;
    side->device.backend = device->backend;
    side->device.state = &side->twin;
    side->device.ordinal = device->ordinal;
    side->device.target = device->target;
    side->device.physical_bytes = device->physical_bytes;
    memcpy(side->device.name, device->name, sizeof device->name);
    side->twin.device = &side->device;
    side->twin.principal = self;
    side->twin.handle = self->handle;
    pthread_mutex_init(&side->twin.mutex, NULL);
    self->side = side;
    return WF_OK;
}

gpu *side_begin(gpu *self) {
    if (!self->side && create_side(self)) return NULL;
    return gpu_order_after(side_of(self), self) ? NULL : side_of(self);
}

wf_status side_end(gpu *self) {
    gpu_side *side = self->side;
    CUevent *end = &side->ends[side->started % MOST_STARTED_COLLECTIVES];
    if ((!*end && DRIVER(cuEventCreate, end, CU_EVENT_DISABLE_TIMING)) ||
        DRIVER(cuEventRecord, *end, side->twin.stream))
        return wf_last_status();
    side->started++;
    return WF_OK;
}

wf_status side_wait(gpu *self, int left_running) {
    gpu_side *side = self->side;
    if (!side || side->started - side->awaited <= (uint64_t)left_running) return WF_OK;
    side->awaited = side->started - (uint64_t)left_running;
    CUevent end = side->ends[(side->awaited - 1) % MOST_STARTED_COLLECTIVES];
    return DRIVER(cuStreamWaitEvent, self->stream, end, 0);
}

void side_release(gpu *self) {
    gpu_side *side = self->side;
    if (!side) return;
    for (int i = 0; i < MOST_STARTED_COLLECTIVES; i++)
        if (side->ends[i]) driver.cuEventDestroy_v2(side->ends[i]);
    heap_drain(&side->device);
    gpu_close(&side->twin);
    free(side);
    self->side = NULL;
}
