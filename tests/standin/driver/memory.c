/* Allocations. An address names its allocation, so an access past the end never lands in another.
 * Pinned host memory is apart: it has the host's own addresses, and every device reaches it. */
#include "driver/memory.h"

#include "counts/sample.h"
#include "driver/driver.h"

#include <inttypes.h>
#include <string.h>

/* From the top: the mark of device memory, the allocation's number, and an offset. Offsets start at
 * ALIGNMENT, so that addresses are no better aligned than the driver promises. */
#define DEVICE_MARK (UINT64_C(4) << 60)
enum { OFFSET_BITS = 40, MOST_ALLOCATIONS = 1 << 18, ALIGNMENT = 256 };

typedef struct {
    uint8_t *data;
    size_t bytes;
    CUdevice device;
} allocation;

static allocation allocations[MOST_ALLOCATIONS];
static uint64_t allocations_made;
static ARRAY(allocation) pinned;
static _Atomic long pinned_traffic;

static uint64_t offset_of(CUdeviceptr address) {
    return (address & ((UINT64_C(1) << OFFSET_BITS) - 1)) - ALIGNMENT;
}

static allocation *find_allocation(CUdeviceptr address, size_t bytes) {
    uint64_t number = (address ^ DEVICE_MARK) >> OFFSET_BITS, offset = offset_of(address);
    if (number >= MOST_ALLOCATIONS) return NULL;
    allocation *a = &allocations[number];
    return a->data && offset <= a->bytes && bytes <= a->bytes - offset ? a : NULL;
}

static allocation *find_pinned(CUdeviceptr address, size_t bytes) {
    for (size_t i = 0; !(address & DEVICE_MARK) && i < pinned.count; i++) {
        allocation *a = &pinned.items[i];
        uint64_t offset = address - (uintptr_t)a->data;
        if (offset <= a->bytes && bytes <= a->bytes - offset) return a;
    }
    return NULL;
}

long standin_pinned_traffic(void) {
    return pinned_traffic;
}

void *standin_resolve(CUdevice device, CUdeviceptr address, size_t bytes) {
    if (find_pinned(address, bytes)) {
        pinned_traffic += (long)bytes;
        return (void *)(uintptr_t)address;
    }
    allocation *a = find_allocation(address, bytes);
    return a && contexts[device].can_access[a->device] ? a->data + offset_of(address) : NULL;
}

CUdevice memory_owner(CUdeviceptr address, size_t bytes) {
    allocation *a = find_allocation(address, bytes);
    if (!a) a = find_pinned(address, bytes);
    return a ? a->device : -1;
}

bool memory_is_on_host(const void *pointer) {
    return pointer && !((uintptr_t)pointer & DEVICE_MARK);
}

/* Numbers go round, so that a freed address stays invalid for a long time. */
CUresult memory_allocate(CUdevice device, size_t bytes, CUdeviceptr *address) {
    if (bytes > (size_t)settings()->memory - contexts[device].bytes_in_use)
        return CUDA_ERROR_OUT_OF_MEMORY;
    for (int tries = 0; tries < MOST_ALLOCATIONS; tries++) {
        uint64_t number = allocations_made++ % MOST_ALLOCATIONS;
        if (allocations[number].data) continue;
        uint8_t *data = calloc(bytes, 1);
        if (!data) break;
        /* A sample reads what the blocks that were left out should have written, indices too. */
        if (!is_sampling()) memset(data, STANDIN_POISON_BYTE, bytes);
        allocations[number] = (allocation){data, bytes, device};
        contexts[device].bytes_in_use += bytes;
        *address = DEVICE_MARK | number << OFFSET_BITS | ALIGNMENT;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static void free_allocation(allocation *a) {
    contexts[a->device].bytes_in_use -= a->bytes;
    free(a->data);
    *a = (allocation){0};
}

void memory_free(CUdeviceptr address) {
    allocation *a = find_allocation(address, 0);
    if (a) free_allocation(a);
}

void memory_free_all(CUdevice device) {
    for (uint64_t i = 0; i < allocations_made && i < MOST_ALLOCATIONS; i++)
        if (allocations[i].data && allocations[i].device == device)
            free_allocation(&allocations[i]);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    if (!bytes) return standin_refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
    return memory_allocate(current_context()->device, bytes, address);
}

/* It waits for the device that owns the memory, but for no peer that may be using it. */
CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT);
    if (!address) return CUDA_SUCCESS;
    CUdevice owner = memory_owner(address, 0);
    if (owner < 0 || offset_of(address))
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "0x%" PRIx64 " is no allocation", address);
    context_finish(&contexts[owner]);
    memory_free(address);
    return contexts[owner].fault;
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
    enum { PORTABLE_AND_MAPPED = 3 };
    ENTER(NEEDS_CONTEXT);
    if (!bytes) return standin_refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
    if (flags != PORTABLE_AND_MAPPED)
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "only portable, mapped memory is modelled");
    if (posix_memalign(pointer, ALIGNMENT, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    memset(*pointer, STANDIN_POISON_BYTE, bytes);
    APPEND(pinned, ((allocation){*pointer, bytes, current_context()->device}));
    return CUDA_SUCCESS;
}

/* It waits for nothing, so work that still uses the memory faults. */
CUresult cuMemFreeHost(void *pointer) {
    ENTER(NEEDS_CONTEXT);
    allocation *a = find_pinned((uintptr_t)pointer, 1);
    if (!a || a->data != pointer)
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "%p is no pinned allocation", pointer);
    free(pointer);
    *a = pinned.items[--pinned.count];
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
    ENTER(NEEDS_CONTEXT);
    *total = (size_t)settings()->memory;
    *available = *total - current_context()->bytes_in_use;
    return CUDA_SUCCESS;
}
