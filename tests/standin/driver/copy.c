/* Copies and fills. Host memory is pageable: it is read during the call, and written only when the
 * stream gets there. */
#include "driver/driver.h"
#include "driver/memory.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    CUdeviceptr to, from; /* 0 for the host's side */
    void *to_host;
    size_t bytes;
    uint8_t staged[];
} copy;

static CUresult check_range(CUdeviceptr address, size_t bytes, const context *owner) {
    CUdevice device = memory_owner(address, bytes);
    if (device >= 0 && (!owner || owner->device == device)) return CUDA_SUCCESS;
    return standin_refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at 0x%" PRIx64 " are %s", bytes,
                          address, device < 0 ? "not in one allocation" : "on another device");
}

static CUresult check_host(const void *pointer) {
    if (memory_is_on_host(pointer)) return CUDA_SUCCESS;
    return standin_refuse(CUDA_ERROR_INVALID_VALUE, "%p is not host memory", pointer);
}

/* A copy engine needs no peer access. */
static void *anywhere(CUdeviceptr address, size_t bytes) {
    CUdevice owner = memory_owner(address, bytes);
    return owner < 0 ? NULL : standin_resolve(owner, address, bytes);
}

static CUresult run_copy(void *data, UNUSED CUdevice device) {
    copy *c = data;
    void *to = c->to ? anywhere(c->to, c->bytes) : c->to_host;
    const void *from = c->from ? anywhere(c->from, c->bytes) : c->staged;
    if (!to || !from)
        return standin_refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed before its copy ran");
    memcpy(to, from, c->bytes);
    return CUDA_SUCCESS;
}

static copy *new_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    copy *c = allocate(sizeof *c + (from ? 0 : bytes));
    *c = (copy){to, from, NULL, bytes};
    return c;
}

static CUresult submit_copy(CUstream handle, copy *c) {
    stream *s;
    CUresult failure = find_stream(handle, &s);
    if (failure)
        free(c);
    else
        stream_submit(s, (standin_job){run_copy, free, c});
    return failure;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream handle) {
    ENTER(NEEDS_CONTEXT);
    if (!bytes) return CUDA_SUCCESS;
    TRY(check_range(to, bytes, NULL));
    TRY(check_host(from));
    copy *c = new_copy(to, 0, bytes);
    memcpy(c->staged, from, bytes);
    return submit_copy(handle, c);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream handle) {
    ENTER(NEEDS_CONTEXT);
    if (!bytes) return CUDA_SUCCESS;
    TRY(check_range(from, bytes, NULL));
    TRY(check_host(to));
    copy *c = new_copy(0, from, bytes);
    c->to_host = to;
    return submit_copy(handle, c);
}

static CUresult check_between(CUdeviceptr to, const context *to_owner, CUdeviceptr from,
                              const context *from_owner, size_t bytes) {
    TRY(check_range(to, bytes, to_owner));
    TRY(check_range(from, bytes, from_owner));
    if (to >= from + bytes || from >= to + bytes) return CUDA_SUCCESS;
    return standin_refuse(CUDA_ERROR_INVALID_VALUE, "a copy overlaps its source");
}

CUresult copy_job(CUdeviceptr to, CUdeviceptr from, size_t bytes, standin_job *job) {
    TRY(check_between(to, NULL, from, NULL, bytes));
    *job = (standin_job){run_copy, free, new_copy(to, from, bytes)};
    return CUDA_SUCCESS;
}

static CUresult copy_between(CUdeviceptr to, const context *to_owner, CUdeviceptr from,
                             const context *from_owner, size_t bytes, CUstream handle) {
    if (!bytes) return CUDA_SUCCESS;
    TRY(check_between(to, to_owner, from, from_owner, bytes));
    return submit_copy(handle, new_copy(to, from, bytes));
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
    ENTER(NEEDS_CONTEXT);
    return copy_between(to, NULL, from, NULL, bytes, handle);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream handle) {
    ENTER(NEEDS_CONTEXT);
    TRY(check_context(to_context));
    TRY(check_context(from_context));
    return copy_between(to, to_context, from, from_context, bytes, handle);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream handle) {
    ENTER(NEEDS_CONTEXT);
    if (!bytes) return CUDA_SUCCESS;
    TRY(check_range(to, bytes, current_context()));
    copy *c = new_copy(to, 0, bytes);
    memset(c->staged, value, bytes);
    return submit_copy(handle, c);
}
