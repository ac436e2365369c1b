/* A mark is one of the driver's events. Each function enters the GPU itself. */
#include "runtime/cuda/marks.h"

#include "runtime/cuda/gpu.h"

static void *make(wf_device *device) {
    gpu *self = device->state;
    if (gpu_enter(self)) return NULL;
    CUevent event = NULL;
    wf_status status = DRIVER(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    if (!status) {
        status = DRIVER(cuEventRecord, event, self->stream);
        if (status) driver.cuEventDestroy_v2(event);
    }
    return gpu_leave(self, status) ? NULL : event;
}

static bool is_reached(wf_device *device, void *mark) {
    gpu *self = device->state;
    if (gpu_enter(self)) return true;
    bool is_pending = driver.cuEventQuery(mark) == CUDA_ERROR_NOT_READY;
    gpu_leave(self, WF_OK);
    return !is_pending;
}

/* A wait that depends on another process needs a deadline, and only gpu_finish has one. */
static wf_status wait_for(wf_device *device, void *mark) {
    gpu *self = device->state;
    if (gpu_enter(self)) return wf_last_status();
    if (self->waits_for_processes || self->abandoned) return gpu_leave(self, gpu_finish(self));
    return gpu_leave(self, DRIVER(cuEventSynchronize, mark));
}

static void release(wf_device *device, void *mark) {
    if (gpu_enter(device->state)) return;
    driver.cuEventDestroy_v2(mark);
    gpu_leave(device->state, WF_OK);
}

const mark_backend gpu_marks = {make, is_reached, wait_for, release};
