/* Making, reading and releasing arrays. */
#include "runtime/objects/array.h"

#include "runtime/sharded/array.h"
#include "tracer/trace.h"

#include <inttypes.h>

static void set_type(wf_array *array, ir_type type) {
    array->type = (ir_type){type.dtype, type.rank, array->dims};
    array->hash = hash_mix(type.dtype, (uint64_t)type.rank);
    for (int i = 0; i < type.rank; i++) {
        array->dims[i] = type.dims[i];
        array->hash = hash_mix(array->hash, (uint64_t)type.dims[i]);
    }
}

wf_array *array_take(wf_device *device, ir_type type, int64_t bytes) {
    wf_array *array = heap_take(device, bytes);
    if (array) set_type(array, type);
    return array;
}

wf_array *array_create(wf_device *device, ir_type type) {
    return array_take(device, type, ir_bytes(type));
}

wf_array *array_placeholder(wf_context *context, ir_type type) {
    wf_array *array = array_take(context->host, type, 0);
    if (!array) return NULL;
    array->state = ARRAY_PLACEHOLDER;
    array->device = NULL;
    return array;
}

wf_array *array_signature(arena *memory, wf_context *context, ir_type type) {
    wf_array *array = NEW(memory, wf_array);
    array->references = INT32_MAX / 2; /* so that a mistaken release is harmless */
    array->state = ARRAY_PLACEHOLDER;
    array->home = context->host;
    set_type(array, type);
    return array;
}

static wf_array *create_filled(wf_device *device, ir_type type, wf_device *from_device,
                               const void *from) {
    wf_array *array = array_create(device, type);
    if (!array) return NULL;
    if (!device_copy(array->device, array->buffer.data, from_device, from, (size_t)ir_bytes(type)))
        return array;
    wf_array_release(array);
    return NULL;
}

wf_array *array_copy(const wf_array *array, wf_device *device) {
    if (!array->shards)
        return create_filled(device, array->type, array->device, array->buffer.data);
    wf_array *whole = array_create(device, array->type);
    if (whole && !sharded_gather(array, whole->device, whole->buffer.data)) return whole;
    wf_array_release(whole);
    return NULL;
}

wf_array *array_view(wf_array *array) {
    wf_array *view = array_take(array->home, array->type, 0);
    if (!view) return NULL;
    wf_array *lender = array->buffer.lender ? array->buffer.lender : array;
    lender->views++;
    view->buffer = (array_buffer){.data = array->buffer.data, .lender = wf_array_retain(lender)};
    return view;
}

static wf_array *committed(wf_array *array) {
    if (array) array->committed = true;
    return array;
}

wf_status array_check_ready(const wf_array *array, const char *what) {
    if (array->state == ARRAY_READY) return WF_OK;
    return error_set(WF_ERROR_ARGUMENT, "%s (%s) %s", what, ir_type_name(array->type).text,
                     array->state == ARRAY_DONATED ? "was donated to an earlier call"
                                                   : "is a placeholder, which has no elements");
}

wf_status array_refuse_argument(const wf_array *array, const wf_context *context,
                                const char *callee, const char *argument) {
    if (!array) return error_null(callee, argument);
    if (array_context(array) != context)
        return error_set(WF_ERROR_ARGUMENT, "%s: %s belongs to another context", callee, argument);
    wf_status status = array_check_ready(array, argument);
    return error_set(status, "%s: %s", callee, wf_last_error());
}

static wf_status check_holder(const wf_device *device) {
    return device_check(device->serves ? device->serves : device, device->context);
}

wf_array *wf_array_from_host(wf_context *context, wf_dtype dtype, int rank, const int64_t *dims,
                             const void *data) {
    ir_type type = {dtype, rank, dims};
    if (!context) return FAIL_NULL(NULL_ERROR("context"));
    if (ir_type_check(type)) return NULL;
    if (!data && ir_elements(type))
        return FAIL_NULL(error_set(WF_ERROR_ARGUMENT, "wf_array_from_host: the data of %s is NULL",
                                   ir_type_name(type).text));
    return create_filled(context_default_device(context), type, NULL, data);
}

wf_array *wf_array_create(wf_device *device, wf_dtype dtype, int rank, const int64_t *dims,
                          const void *data) {
    ir_type type = {dtype, rank, dims};
    if (!device) return FAIL_NULL(NULL_ERROR("device"));
    if (check_holder(device) || ir_type_check(type)) return NULL;
    return committed(create_filled(device, type, NULL, data));
}

wf_array *wf_array_wrap(wf_device *device, wf_dtype dtype, int rank, const int64_t *dims,
                        void *data, void (*done)(void *user), void *user) {
    ir_type type = {dtype, rank, dims};
    if (!device) return FAIL_NULL(NULL_ERROR("device"));
    if (device_check(device, device->context) || ir_type_check(type) ||
        buffer_check(device, type, data, "the wrapped array", -1))
        return NULL;
    wf_array *array = array_take(device, type, 0);
    if (array) array->buffer = (array_buffer){.data = data, .done = done, .user = user};
    return committed(array);
}

wf_array *wf_array_placeholder(wf_context *context, wf_dtype dtype, int rank, const int64_t *dims) {
    ir_type type = {dtype, rank, dims};
    if (!context) return FAIL_NULL(NULL_ERROR("context"));
    return ir_type_check(type) ? NULL : array_placeholder(context, type);
}

wf_array *wf_array_put(const wf_array *array, wf_device *device) {
    if (!array || !device) return FAIL_NULL(NULL_ERROR(array ? "device" : "array"));
    if (check_holder(device) || array_check_ready(array, "the array")) return NULL;
    return committed(array_copy(array, device));
}

wf_array *wf_array_retain(wf_array *array) {
    if (!array) return FAIL_NULL(NULL_ERROR("array"));
    atomic_fetch_add_explicit(&array->references, 1, memory_order_relaxed);
    return array;
}

void wf_array_release(wf_array *array) {
    if (!array) return;
    /* The only holder need not pay for an atomic: nobody else can be adding a reference. */
    if (atomic_load_explicit(&array->references, memory_order_acquire) > 1 &&
        atomic_fetch_sub(&array->references, 1) > 1)
        return;
    if (array->shards) sharded_release(array->shards);
    heap_give(array);
}

void arrays_release(wf_array **arrays, int count) {
    for (int i = count - 1; i >= 0; i--) { /* so that the pool gives them out in the same order */
        wf_array_release(arrays[i]);
        arrays[i] = NULL;
    }
}

wf_array *arrays_at(wf_array *const *arrays, int count, int index, const char *what) {
    if (index >= 0 && index < count) return arrays[index];
    return FAIL_NULL(
        error_set(WF_ERROR_ARGUMENT, "there is no %s %d: the program has %d", what, index, count));
}

wf_dtype wf_array_dtype(const wf_array *array) {
    if (!array) {
        NULL_ERROR("array");
        return WF_BOOL;
    }
    return array->type.dtype;
}

int wf_array_rank(const wf_array *array) {
    if (!array) return FAIL_NEGATIVE(NULL_ERROR("array"));
    return array->type.rank;
}

const int64_t *wf_array_dims(const wf_array *array) {
    if (!array) return FAIL_NULL(NULL_ERROR("array"));
    return array->dims;
}

size_t wf_array_bytes(const wf_array *array) {
    if (!array) {
        NULL_ERROR("array");
        return 0;
    }
    for (int i = 0; i < array->type.rank; i++)
        if (array->dims[i] < 0) return 0; /* a program's argument, with a symbolic size */
    return (size_t)ir_bytes(array->type);
}

wf_device *wf_array_device(const wf_array *array) {
    if (!array) return FAIL_NULL(NULL_ERROR("array"));
    return array->device ? device_memory_for(array->device, array->is_offloaded) : NULL;
}

wf_status wf_array_wait(const wf_array *array) {
    if (!array) return NULL_ERROR("array");
    if (array_check_ready(array, "the array")) return wf_last_status();
    return array->shards ? sharded_wait(array) : array->device->backend->wait(array->device);
}

wf_status wf_array_to_host(const wf_array *array, void *data, size_t bytes) {
    if (!array) return NULL_ERROR("array");
    if (array_check_ready(array, "the array")) return wf_last_status();
    if (bytes != (size_t)ir_bytes(array->type) || (bytes && !data))
        return error_set(WF_ERROR_ARGUMENT,
                         "wf_array_to_host: %s has %" PRId64 " bytes, but the buffer has %zu",
                         ir_type_name(array->type).text, ir_bytes(array->type), data ? bytes : 0);
    if (array->shards) return sharded_gather(array, NULL, data);
    return device_copy(NULL, data, array->device, array->buffer.data, bytes);
}

const void *wf_array_data(const wf_array *array) {
    if (!array) return FAIL_NULL(NULL_ERROR("array"));
    if (wf_array_wait(array)) return NULL;
    if (!array->device)
        return FAIL_NULL(error_set(WF_ERROR_SHARDING, "a sharded array has no one address"));
    return array->buffer.data ? array->buffer.data : array->dims; /* not NULL, even if empty */
}

wf_status buffer_check(const wf_device *device, ir_type type, const void *data, const char *what,
                       int index) {
    bool on_host = device->backend->on_host;
    uintptr_t alignment =
        (uintptr_t)(on_host ? dtype_size(dtype_part(type.dtype)) : device->target.vector_bytes);
    if ((data && !((uintptr_t)data & (alignment - 1))) || !ir_elements(type)) return WF_OK;
    const char *fault = "is not aligned to 16 bytes, as it must be on a GPU";
    if (on_host) fault = "is not aligned for its elements";
    if (!data) fault = "is NULL";
    if (index < 0)
        return error_set(WF_ERROR_ARGUMENT, "the memory of %s (%s) %s", what,
                         ir_type_name(type).text, fault);
    return error_set(WF_ERROR_ARGUMENT, "the memory of %s %d (%s) %s", what, index,
                     ir_type_name(type).text, fault);
}

static wf_status read_elements(const void *array, void *data, size_t bytes) {
    return wf_array_to_host(array, data, bytes);
}

wf_value wf_from_array(const wf_array *array) {
    if (array) return trace_constant(array->type, read_elements, array);
    NULL_ERROR("array");
    trace_fail_with_last_error();
    return (wf_value){0, 0};
}
