/* Primary contexts, and each thread's stack of current ones. */
#include "driver/driver.h"
#include "driver/memory.h"

static _Thread_local context *stack[64];
static _Thread_local size_t depth;

context *current_context(void) {
    return depth ? stack[depth - 1] : NULL;
}

CUresult check_context(const context *c) {
    if ((uintptr_t)c - (uintptr_t)contexts >= (size_t)device_count * sizeof *c)
        return standin_refuse(CUDA_ERROR_INVALID_CONTEXT, "%p is not a context", (const void *)c);
    if (c->references) return CUDA_SUCCESS;
    return standin_refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "device %d's context was released",
                          c->device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    context *c = *handle = &contexts[device];
    if (c->references++) return CUDA_SUCCESS;
    c->can_access = allocate((size_t)device_count * sizeof *c->can_access);
    c->can_access[device] = true;
    c->default_stream = stream_create(c, true);
    return CUDA_SUCCESS;
}

/* The last release destroys all that the context holds, and with it any fault. */
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    context *c = &contexts[device];
    if (!c->references) return standin_refuse(CUDA_ERROR_INVALID_CONTEXT, "a release too many");
    if (c->references == 1) context_finish(c);
    if (--c->references) return CUDA_SUCCESS;
    handle_destroy_all(c);
    stream_destroy(c->default_stream);
    memory_free_all(device);
    free(c->can_access);
    *c = (context){device, c->uuid};
    for (int peer = 0; peer < device_count; peer++)
        if (contexts[peer].references) contexts[peer].can_access[device] = false;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
    ENTER(NEEDS_INIT);
    TRY(check_context(handle));
    if (depth == COUNT(stack))
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "contexts are pushed and never popped");
    stack[depth++] = handle;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *handle) {
    ENTER(NEEDS_INIT);
    if (!depth) return standin_refuse(CUDA_ERROR_INVALID_CONTEXT, "there is no context to pop");
    depth--;
    if (handle) *handle = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext handle) {
    ENTER(NEEDS_INIT);
    if (handle) TRY(check_context(handle));
    if (depth) depth--;
    if (handle) stack[depth++] = handle;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *handle) {
    ENTER(NEEDS_INIT);
    *handle = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(NEEDS_CONTEXT);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT);
    context *c = current_context();
    context_finish(c);
    return c->fault;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    TRY(check_context(peer));
    context *c = current_context();
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (peer == c) return CUDA_ERROR_INVALID_DEVICE;
    if (!settings()->peers) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (c->can_access[peer->device]) return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    c->can_access[peer->device] = true;
    return CUDA_SUCCESS;
}
