/* A GPU's context, stream and memory. */
#include "runtime/cuda/gpu.h"

#include "runtime/cuda/blas.h"
#include "runtime/cuda/control.h"
#include "runtime/cuda/groups.h"
#include "runtime/cuda/helpers.h"
#include "runtime/cuda/side.h"
#include "runtime/objects/fork.h"
#include "support/integer.h"

#include <sched.h>
#include <string.h>
#include <time.h>

static void pop_context(void) {
    CUcontext popped;
    driver.cuCtxPopCurrent_v2(&popped);
}

/* The stream does not wait for the default one, which is the host program's. */
static wf_status create_stream(gpu *self) {
    if (DRIVER(cuCtxPushCurrent_v2, self->context)) return wf_last_status();
    wf_status status = DRIVER(cuStreamCreate, &self->stream, CU_STREAM_NON_BLOCKING);
    pop_context();
    return status;
}

static wf_status open_once(gpu *self) {
    wf_status status = WF_OK;
    pthread_mutex_lock(&self->mutex);
    if (!self->is_open) {
        status = DRIVER(cuDevicePrimaryCtxRetain, &self->context, self->handle);
        if (!status && (status = create_stream(self)))
            driver.cuDevicePrimaryCtxRelease_v2(self->handle);
        self->is_open = !status;
    }
    pthread_mutex_unlock(&self->mutex);
    return status;
}

static wf_status named(const gpu *self, wf_status status) {
    static const char kind[] = "cuda:";
    if (!status || !strncmp(wf_last_error(), kind, strlen(kind))) return status;
    return error_set(status, "%s: %s", self->device->name, wf_last_error());
}

wf_status gpu_enter(gpu *self) {
    wf_status status = self->is_open ? WF_OK : open_once(self);
    return named(self, status ? status : DRIVER(cuCtxPushCurrent_v2, self->context));
}

wf_status gpu_leave(gpu *self, wf_status status) {
    pop_context();
    return named(self, status);
}

void gpu_close(gpu *self) {
    if (self->is_open && !gpu_enter(self)) {
        gpu_drain(self);
        side_release(self);
        helpers_release(self);
        blas_release(self);
        groups_release(self);
        control_release(self);
        driver.cuStreamDestroy_v2(self->stream);
        gpu_leave(self, WF_OK);
    }
    if (self->is_open) driver.cuDevicePrimaryCtxRelease_v2(self->handle);
    pthread_mutex_destroy(&self->mutex);
}

/* The kernel rounds a sleep up to some 50 microseconds, which is more than most waits last. */
bool gpu_nap(const gpu *self, int64_t start) {
    enum { SHORTEST_NAP = 50 * 1000, LONGEST_NAP = 1000 * 1000 };
    int64_t waited = clock_nanoseconds() - start, nap = min_i64(waited / 16, LONGEST_NAP);
    if (nap < SHORTEST_NAP)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
    return 1e-9 * (double)waited <= self->device->context->settings.collective_timeout;
}

/* NCCL waits for ever for a process that has gone, so the stream is watched instead. */
static void finish_or_abandon(gpu *self, CUstream stream) {
    int64_t start = clock_nanoseconds();
    while (!self->abandoned && driver.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) {
        groups_watch(self);
        if (!gpu_nap(self, start)) groups_abandon(self);
    }
}

CUresult gpu_drain(gpu *self) {
    if (self->principal->waits_for_processes) finish_or_abandon(self->principal, self->stream);
    return driver.cuStreamSynchronize(self->stream);
}

wf_status gpu_finish(gpu *self) {
    static const char outcome[] = "so this context can no longer use the GPU";
    CUresult result = gpu_drain(self);
    if (!self->abandoned) return driver_check(result, "cuStreamSynchronize");
    if (self->nccl_failure)
        return error_set(WF_ERROR_CLUSTER, "NCCL failed: %s, %s",
                         nccl.ncclGetErrorString(self->nccl_failure), outcome);
    return error_set(WF_ERROR_CLUSTER, "a collective failed or timed out (collective_timeout), %s",
                     outcome);
}

static void empty_pools(const wf_context *context, void *needy) {
    EACH (i, context->devices) {
        wf_device *device = context->devices.at[i];
        const gpu *other = device->backend == &cuda_backend ? device->state : NULL;
        if (!other || other->handle != ((gpu *)needy)->handle) continue;
        heap_drain(device);
        if (side_of(other)) heap_drain(side_of(other)->device);
    }
}

void gpu_make_room(gpu *self) {
    enum { ROOM_BYTES = 1 << 30, PARTS_OF_A_SMALL_GPU = 16 };
    size_t available = 0, total = 0;
    if (!driver.cuMemGetInfo_v2(&available, &total) &&
        (int64_t)available < min_i64(ROOM_BYTES, (int64_t)total / PARTS_OF_A_SMALL_GPU))
        fork_visit_contexts(empty_pools, self);
}

void *gpu_allocate(gpu *self, size_t bytes) {
    CUdeviceptr data;
    CUresult result = driver.cuMemAlloc_v2(&data, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        fork_visit_contexts(empty_pools, self);
        result = driver.cuMemAlloc_v2(&data, bytes);
    }
    wf_status status = driver_check(result, "cuMemAlloc_v2");
    if (!status) return (void *)(uintptr_t)data;
    return FAIL_NULL(error_set(status, "cannot allocate %zu bytes: %s", bytes, wf_last_error()));
}

void gpu_free(gpu *self, void *data) {
    if (!data) return;
    gpu_drain(self);
    self->frees++;
    driver.cuMemFree_v2(device_pointer(data));
}

/* A copy returns early if the host's memory happens to be pinned, hence the second wait. The first
 * is the one that has a deadline. */
wf_status gpu_copy_with_host(gpu *self, bool to_host, void *to, const void *from, size_t bytes) {
    if (!from) return DRIVER(cuMemsetD8Async, device_pointer(to), 0, bytes, self->stream);
    if (self->waits_for_processes && gpu_finish(self)) return wf_last_status();
    wf_status status =
        to_host ? DRIVER(cuMemcpyDtoHAsync_v2, to, device_pointer(from), bytes, self->stream)
                : DRIVER(cuMemcpyHtoDAsync_v2, device_pointer(to), from, bytes, self->stream);
    return status ? status : gpu_finish(self);
}

wf_status gpu_order_after(gpu *waiter, gpu *other) {
    if (gpu_enter(other)) return wf_last_status();
    CUevent reached = NULL;
    wf_status status = DRIVER(cuEventCreate, &reached, CU_EVENT_DISABLE_TIMING);
    if (!status) status = DRIVER(cuEventRecord, reached, other->stream);
    if (!status && !(status = gpu_enter(waiter)))
        status = gpu_leave(waiter, DRIVER(cuStreamWaitEvent, waiter->stream, reached, 0));
    if (reached) driver.cuEventDestroy_v2(reached);
    return gpu_leave(other, status);
}

/* Without access the driver copies through the host, so a refusal is no error. */
static void ask_for_access(gpu *self, const gpu *peer) {
    uint64_t bit = UINT64_C(1) << peer->device->ordinal % 64;
    int can = 0;
    if (peer->context == self->context || atomic_fetch_or(&self->peers_seen, bit) & bit) return;
    if (!driver.cuDeviceCanAccessPeer(&can, self->handle, peer->handle) && can)
        driver.cuCtxEnablePeerAccess(peer->context, 0);
}

wf_status gpu_copy_between(gpu *to_gpu, void *to, gpu *from_gpu, const void *from, size_t bytes) {
    bool is_shared = to_gpu == from_gpu;
    if ((!is_shared && gpu_order_after(to_gpu, from_gpu)) || gpu_enter(to_gpu))
        return wf_last_status();
    ask_for_access(to_gpu, from_gpu);
    wf_status status = to_gpu->context == from_gpu->context
                           ? DRIVER(cuMemcpyDtoDAsync_v2, device_pointer(to), device_pointer(from),
                                    bytes, to_gpu->stream)
                           : DRIVER(cuMemcpyPeerAsync, device_pointer(to), to_gpu->context,
                                    device_pointer(from), from_gpu->context, bytes, to_gpu->stream);
    if (gpu_leave(to_gpu, status)) return status;
    return is_shared ? WF_OK : gpu_order_after(from_gpu, to_gpu);
}
