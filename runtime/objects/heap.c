/* The pool of arrays. Sizes are rounded up to classes, eight to each doubling, and each class is a
 * stack: what was released last is reused first, while it is still in cache. */
#include "runtime/objects/derived.h"
#include "support/integer.h"

#include <inttypes.h>
#include <stdlib.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, bytes) ((void)(data), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(data, bytes) ((void)(data), (void)(bytes))
#endif

enum {
    UNIT = PROGRAM_ALIGNMENT,
    SPARE_BYTES = 64 << 20, /* the pool may hold this much beyond the peak in use */
    PHYSICAL_SHARE = 4,     /* but never over this part of the host's memory */
};

static int class_of(int64_t bytes) {
    int64_t units = (bytes + UNIT - 1) / UNIT;
    if (units <= 16) return (int)units;
    int shift = 60 - __builtin_clzll((uint64_t)units - 1);
    return 8 * shift + (int)((units - 1) >> shift) + 1;
}

static int64_t capacity_of(int size_class) {
    int shift = size_class <= 16 ? 0 : (size_class - 9) / 8;
    return (int64_t)(size_class - 8 * shift) * UNIT << shift;
}

static int64_t limit_of(const wf_device *device) {
    return device->serves ? 0 : device->context->settings.memory_limit;
}

/* Tells AddressSanitizer that only the first `bytes` of a pooled buffer may be touched. */
static void set_usable(const wf_array *array, int64_t bytes) {
    const array_buffer *buffer = &array->buffer;
    if (!buffer->size_class || !array->home->backend->on_host) return;
    ASAN_POISON_MEMORY_REGION(buffer->data, (size_t)capacity_of(buffer->size_class));
    ASAN_UNPOISON_MEMORY_REGION(buffer->data, (size_t)bytes);
}

static void destroy(wf_array *array) {
    int64_t capacity = capacity_of(array->buffer.size_class);
    set_usable(array, capacity);
    if (capacity) array->home->backend->free(array->home, array->buffer.data, (size_t)capacity);
    free(array);
}

static wf_array *pop(heap *memory, int size_class) {
    wf_array *array = memory->idle[size_class];
    if (!array) return NULL;
    memory->idle[size_class] = array->next;
    memory->pooled -= capacity_of(size_class);
    return array;
}

/* From the class that has gone longest without a release. */
static wf_array *pop_stalest(heap *memory) {
    int stalest = -1;
    for (int i = 0; i < HEAP_CLASSES; i++)
        if (memory->idle[i] &&
            (stalest < 0 || memory->idle[i]->released_at < memory->idle[stalest]->released_at))
            stalest = i;
    return stalest < 0 ? NULL : pop(memory, stalest);
}

static void trim(wf_device *device, int64_t most_pooled) {
    heap *memory = &device->memory;
    for (;;) {
        lock_take(&memory->lock);
        wf_array *array = memory->pooled > most_pooled ? pop_stalest(memory) : NULL;
        lock_drop(&memory->lock);
        if (!array) return;
        destroy(array);
    }
}

void heap_drain(wf_device *device) {
    trim(device, -1);
}

static wf_array *allocate(wf_device *device, int size_class) {
    wf_array *array = allocate_zeroed(sizeof *array);
    if (!array) return NULL;
    array->home = device;
    if (!size_class) return array;
    size_t capacity = (size_t)capacity_of(size_class);
    void *data = device->backend->allocate(device, capacity);
    if (!data) {
        heap_drain(device);
        data = device->backend->allocate(device, capacity);
    }
    array->buffer = (array_buffer){.data = data, .size_class = size_class};
    if (data) return array;
    free(array);
    return NULL;
}

/* A GPU's allocation fails cleanly, and its pools are then emptied. The host's would swap or be
 * killed first. */
static bool may_pool(const wf_device *device, int64_t bytes) {
    bool is_on_gpu = !device->backend->on_host && !device->serves;
    return is_on_gpu || device->memory.pooled + bytes <= device->physical_bytes / PHYSICAL_SHARE;
}

/* Stops counting an array, and pools `kept` unless that is NULL. The device may be gone after. */
static void settle(wf_device *device, int64_t bytes, wf_array *kept) {
    heap *memory = &device->memory;
    wf_context *context = device->context;
    lock_take(&memory->lock);
    int64_t capacity = kept ? capacity_of(kept->buffer.size_class) : 0;
    if (capacity && !may_pool(device, capacity)) {
        lock_drop(&memory->lock);
        destroy(kept);
        lock_take(&memory->lock);
    } else if (kept) {
        kept->next = memory->idle[kept->buffer.size_class];
        kept->released_at = memory->clock++;
        memory->idle[kept->buffer.size_class] = kept;
        memory->pooled += capacity;
    }
    memory->in_use -= bytes;
    bool was_last = --memory->arrays == 0;
    lock_drop(&memory->lock);
    if (was_last) wf_context_release(context);
}

/* The array has been counted, and the pool had none of its class. */
static wf_array *take_fresh(wf_device *device, int64_t bytes) {
    heap *memory = &device->memory;
    int64_t limit = limit_of(device);
    lock_take(&memory->lock);
    int64_t most_pooled = memory->peak + SPARE_BYTES;
    if (limit) most_pooled = min_i64(most_pooled, limit - memory->in_use);
    lock_drop(&memory->lock);
    trim(device, most_pooled);
    wf_array *array = allocate(device, class_of(bytes));
    if (!array) {
        settle(device, bytes, NULL);
        return NULL;
    }
    lock_take(&memory->lock);
    memory->peak = max_i64(memory->peak, memory->in_use);
    lock_drop(&memory->lock);
    return array;
}

wf_array *heap_take(wf_device *device, int64_t bytes) {
    heap *memory = &device->memory;
    int64_t limit = limit_of(device);
    if (!limit) limit = INT64_C(1) << 62; /* so that no sum of sizes overflows */
    lock_take(&memory->lock);
    int64_t in_use = memory->in_use;
    if (bytes > limit - in_use) {
        lock_drop(&memory->lock);
        return FAIL_NULL(error_set(WF_ERROR_MEMORY,
                                   "out of memory on %s: %" PRId64 " bytes are needed, %" PRId64
                                   " are in use and the limit is %" PRId64,
                                   device->name, bytes, in_use, limit));
    }
    memory->in_use += bytes;
    uint64_t serial = memory->clock++;
    if (memory->arrays++ == 0) context_retain(device->context);
    wf_array *array = pop(memory, class_of(bytes));
    if (array) memory->peak = max_i64(memory->peak, memory->in_use);
    lock_drop(&memory->lock);
    if (!array) array = take_fresh(device, bytes);
    if (!array) return NULL;
    atomic_store_explicit(&array->references, 1, memory_order_relaxed);
    array->state = ARRAY_READY;
    array->committed = false;
    array->is_offloaded = device->serves;
    array->device = device->serves ? device->serves : device;
    array->shards = NULL;
    array->serial = serial;
    array->buffer.counted = bytes;
    set_usable(array, bytes);
    return array;
}

static void return_borrowed_memory(wf_array *array) {
    array_buffer *buffer = &array->buffer;
    if (buffer->done) {
        array->home->backend->wait(array->home);
        buffer->done(buffer->user);
    }
    if (buffer->lender) {
        buffer->lender->views--;
        wf_array_release(buffer->lender);
    }
    *buffer = (array_buffer){0};
}

void heap_give(wf_array *array) {
    if (array->derived) derived_release(array);
    if (!array->buffer.size_class) return_borrowed_memory(array);
    set_usable(array, 0);
    settle(array->home, array->buffer.counted, array);
}
