/* The life of a buffer, and what can be asked of one. */
#include "pjrt/buffer.h"

#include <stdlib.h>
#include <string.h>

pjrt_error *buffer_create(wf_array *array, pjrt_memory *memory, pjrt_event *computed,
                          pjrt_buffer **created) {
    if (!array) return error_from_weft();
    pjrt_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        wf_array_release(array);
        return error_out_of_memory();
    }
    *buffer = (pjrt_buffer){.memory = memory,
                            .type = {wf_array_dtype(array), wf_array_rank(array)},
                            .bytes = wf_array_bytes(array),
                            .computed = event_retain(computed),
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .array = array};
    memcpy(buffer->type.dims, wf_array_dims(array), (size_t)buffer->type.rank * sizeof(int64_t));
    *created = buffer;
    return NULL;
}

/* Unlocks the buffer, and frees what is left with no use. */
static void settle(pjrt_buffer *buffer) {
    bool is_unused = buffer->is_deleted && !buffer->holds;
    bool is_gone = is_unused && buffer->is_destroyed;
    wf_array *array = is_unused ? buffer->array : NULL;
    if (is_unused) buffer->array = NULL;
    pthread_mutex_unlock(&buffer->mutex);
    wf_array_release(array);
    if (!is_gone) return;
    event_release(buffer->computed);
    free(buffer);
}

void buffer_destroy(pjrt_buffer *buffer) {
    if (!buffer) return;
    pthread_mutex_lock(&buffer->mutex);
    buffer->is_deleted = buffer->is_destroyed = true;
    settle(buffer);
}

void buffer_delete(pjrt_buffer *buffer) {
    pthread_mutex_lock(&buffer->mutex);
    buffer->is_deleted = true;
    settle(buffer);
}

static pjrt_error *refuse_deleted(void) {
    return error_create(CODE_INVALID_ARGUMENT, "Buffer has been deleted or donated.");
}

pjrt_error *buffer_hold(pjrt_buffer *buffer, wf_array **array) {
    pthread_mutex_lock(&buffer->mutex);
    bool is_deleted = buffer->is_deleted;
    if (!is_deleted) buffer->holds++;
    *array = buffer->array;
    pthread_mutex_unlock(&buffer->mutex);
    return is_deleted ? refuse_deleted() : NULL;
}

void buffer_drop(pjrt_buffer *buffer) {
    pthread_mutex_lock(&buffer->mutex);
    buffer->holds--;
    settle(buffer);
}

bool buffer_claim(pjrt_buffer *buffer) {
    pthread_mutex_lock(&buffer->mutex);
    bool is_only_holder = buffer->holds == 1;
    if (is_only_holder) buffer->is_deleted = true;
    pthread_mutex_unlock(&buffer->mutex);
    return is_only_holder && !buffer->is_borrowed;
}

pjrt_error *pjrt_Buffer_Destroy(Buffer_Destroy_args *args) {
    buffer_destroy(args->buffer);
    return NULL;
}

pjrt_error *pjrt_Buffer_Delete(Buffer_Delete_args *args) {
    buffer_delete(args->buffer);
    return NULL;
}

static bool is_deleted(pjrt_buffer *buffer) {
    pthread_mutex_lock(&buffer->mutex);
    bool answer = buffer->is_deleted;
    pthread_mutex_unlock(&buffer->mutex);
    return answer;
}

pjrt_error *pjrt_Buffer_IsDeleted(Buffer_IsDeleted_args *args) {
    args->is_deleted = is_deleted(args->buffer);
    return NULL;
}

pjrt_error *pjrt_Buffer_ReadyEvent(Buffer_ReadyEvent_args *args) {
    if (!is_deleted(args->buffer)) {
        args->event = event_retain(args->buffer->computed);
        return NULL;
    }
    args->event = event_create();
    if (!args->event) return error_out_of_memory();
    event_set(args->event, refuse_deleted());
    return NULL;
}

pjrt_error *
pjrt_Buffer_IncreaseExternalReferenceCount(Buffer_IncreaseExternalReferenceCount_args *args) {
    return buffer_hold(args->buffer, &(wf_array *){NULL});
}

pjrt_error *
pjrt_Buffer_DecreaseExternalReferenceCount(Buffer_DecreaseExternalReferenceCount_args *args) {
    buffer_drop(args->buffer);
    return NULL;
}

static pjrt_error *find_address(pjrt_buffer *buffer, const void **address) {
    wf_array *array;
    pjrt_error *error = buffer_hold(buffer, &array);
    if (error) return error;
    *address = wf_array_data(array);
    if (!*address && buffer->bytes) error = error_from_weft();
    buffer_drop(buffer);
    return error;
}

pjrt_error *pjrt_Buffer_UnsafePointer(Buffer_UnsafePointer_args *args) {
    const void *address = NULL;
    pjrt_error *error = find_address(args->buffer, &address);
    args->buffer_pointer = (uintptr_t)address;
    return error;
}

pjrt_error *
pjrt_Buffer_OpaqueDeviceMemoryDataPointer(Buffer_OpaqueDeviceMemoryDataPointer_args *args) {
    return find_address(args->buffer, &args->device_memory_ptr);
}

pjrt_error *pjrt_Buffer_ElementType(Buffer_ElementType_args *args) {
    args->type = type_to_pjrt(args->buffer->type.dtype);
    return NULL;
}

pjrt_error *pjrt_Buffer_Dimensions(Buffer_Dimensions_args *args) {
    args->dims = args->buffer->type.dims;
    args->num_dims = (size_t)args->buffer->type.rank;
    return NULL;
}

pjrt_error *pjrt_Buffer_UnpaddedDimensions(Buffer_UnpaddedDimensions_args *args) {
    args->unpadded_dims = args->buffer->type.dims;
    args->num_dims = (size_t)args->buffer->type.rank;
    return NULL;
}

pjrt_error *pjrt_Buffer_DynamicDimensionIndices(Buffer_DynamicDimensionIndices_args *args) {
    args->dynamic_dim_indices = NULL;
    args->num_dynamic_dims = 0;
    return NULL;
}

pjrt_error *pjrt_Buffer_OnDeviceSizeInBytes(Buffer_OnDeviceSizeInBytes_args *args) {
    args->on_device_size_in_bytes = args->buffer->bytes;
    return NULL;
}

pjrt_error *pjrt_Buffer_Device(Buffer_Device_args *args) {
    args->device = args->buffer->memory->device;
    return NULL;
}

pjrt_error *pjrt_Buffer_Memory(Buffer_Memory_args *args) {
    args->memory = args->buffer->memory;
    return NULL;
}

pjrt_error *pjrt_Buffer_IsOnCpu(Buffer_IsOnCpu_args *args) {
    args->is_on_cpu = args->buffer->memory->is_on_host;
    return NULL;
}
