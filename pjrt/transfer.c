/* Making buffers from the client's memory, and copying them there or to another device. */
#include "pjrt/buffer.h"

#include <stdlib.h>
#include <string.h>

/* Bytes. XLA's CPU client shares only host arrays with this alignment, so a program that changes a
 * less aligned one after handing it over works there, and has to work here. */
enum { SHARING_ALIGNMENT = 64 };

static pjrt_memory *choose_memory(pjrt_client *client, pjrt_device *device, pjrt_memory *memory) {
    if (memory) return memory;
    return (device ? device : client->local_devices[0])->memories;
}

static inline void copy_each(char *to, const char *from, int64_t count, int64_t stride,
                             size_t size) {
    for (int64_t i = 0; i < count; i++) memcpy(to + (size_t)i * size, from + i * stride, size);
}

/* A size that is constant lets the compiler move each element with one instruction. */
static void gather_row(char *to, const char *from, int64_t count, int64_t stride, size_t size) {
    if (stride == (int64_t)size)
        memcpy(to, from, (size_t)count * size);
    else if (size == sizeof(float))
        copy_each(to, from, count, stride, sizeof(float));
    else if (size == sizeof(double))
        copy_each(to, from, count, stride, sizeof(double));
    else
        copy_each(to, from, count, stride, size);
}

/* Gives the end of what it has written. The rank is at least 1. */
static char *gather(char *to, const char *from, int rank, const int64_t *dims,
                    const int64_t *strides, size_t size) {
    if (rank == 1) {
        gather_row(to, from, dims[0], strides[0], size);
        return to + (size_t)dims[0] * size;
    }
    for (int64_t i = 0; i < dims[0]; i++)
        to = gather(to, from + i * strides[0], rank - 1, dims + 1, strides + 1, size);
    return to;
}

static wf_array *create_array(const pjrt_memory *memory, const array_type *type, const void *data) {
    return wf_array_create(memory->place, type->dtype, type->rank, type->dims, data);
}

/* Gathers into a new array of the host's, which nothing else can have seen yet. */
static wf_array *copy_strided(const pjrt_memory *memory, const array_type *type, const void *data,
                              const int64_t *strides) {
    const pjrt_memory *host = &memory->device->memories[MEMORY_KIND_COUNT - 1];
    wf_array *dense = create_array(host, type, NULL);
    if (!dense) return NULL;
    gather((char *)wf_array_data(dense), data, type->rank, type->dims, strides,
           wf_dtype_size(type->dtype));
    if (memory->place == host->place) return dense;
    wf_array *moved = wf_array_put(dense, memory->place);
    wf_array_release(dense);
    return moved;
}

typedef struct {
    pjrt_on_delete *end; /* may be NULL */
    void *data, *user;
} loan;

static void end_loan(void *data) {
    loan *ended = data;
    if (ended->end) ended->end(ended->data, ended->user);
    free(ended);
}

/* The loan is ended once Weft has finished with the memory, but not after a failure. */
static pjrt_error *borrow(pjrt_memory *memory, const array_type *type, loan terms,
                          pjrt_buffer **buffer) {
    loan *kept = calloc(1, sizeof *kept);
    if (!kept) return error_out_of_memory();
    wf_array *array = wf_array_wrap(memory->place, type->dtype, type->rank, type->dims, terms.data,
                                    end_loan, kept);
    if (!array) free(kept);
    pjrt_error *error = buffer_create(array, memory, event_ready(), buffer);
    if (error) return error;
    *kept = terms; /* NOLINT(clang-analyzer-unix.Malloc): with no array there was an error */
    (*buffer)->is_borrowed = true;
    return NULL;
}

static void set_returned(void *data, void *event) {
    (void)data;
    event_set(event, NULL);
}

static pjrt_error *borrow_host_array(Client_BufferFromHostBuffer_args *args, pjrt_memory *memory,
                                     const array_type *type) {
    pjrt_event *returned = event_create();
    if (!returned) return error_out_of_memory();
    loan terms = {set_returned, (void *)args->data, returned};
    pjrt_error *error = borrow(memory, type, terms, &args->buffer);
    if (error) {
        event_set(returned, NULL);
        event_release(returned);
        return error;
    }
    args->done_with_host_buffer = returned;
    return NULL;
}

pjrt_error *pjrt_Client_BufferFromHostBuffer(Client_BufferFromHostBuffer_args *args) {
    array_type type;
    pjrt_error *error = type_from_pjrt(args->type, args->dims, args->num_dims, &type);
    if (!error) error = layout_check(args->device_layout, &type);
    if (error) return error;
    if (args->num_byte_strides && args->num_byte_strides != args->num_dims)
        return error_create(CODE_INVALID_ARGUMENT, "an array of rank %zu has %zu strides",
                            args->num_dims, args->num_byte_strides);
    pjrt_memory *memory = choose_memory(args->client, args->device, args->memory);
    bool is_dense = !args->num_byte_strides || strides_are_row_major(args->byte_strides, &type);
    bool may_share = args->host_buffer_semantics >= HOST_IMMUTABLE_ZERO_COPY && memory->is_on_host;
    bool is_aligned = args->data && (uintptr_t)args->data % SHARING_ALIGNMENT == 0;
    if (is_dense && may_share && is_aligned) return borrow_host_array(args, memory, &type);
    args->done_with_host_buffer = event_ready();
    wf_array *array = is_dense ? create_array(memory, &type, args->data)
                               : copy_strided(memory, &type, args->data, args->byte_strides);
    return buffer_create(array, memory, event_ready(), &args->buffer);
}

pjrt_error *pjrt_Client_CreateViewOfDeviceBuffer(Client_CreateViewOfDeviceBuffer_args *args) {
    array_type type;
    pjrt_error *error = type_from_pjrt(args->element_type, args->dims, args->num_dims, &type);
    if (!error) error = layout_check(args->layout, &type);
    if (error) return error;
    if (args->stream) return error_create(CODE_UNIMPLEMENTED, "Weft cannot wait for a stream");
    loan terms = {args->on_delete_callback, args->device_buffer_ptr, args->on_delete_callback_arg};
    return borrow(choose_memory(args->client, args->device, args->memory), &type, terms,
                  &args->buffer);
}

pjrt_error *pjrt_Client_CreateUninitializedBuffer(Client_CreateUninitializedBuffer_args *args) {
    array_type type;
    pjrt_error *error =
        type_from_pjrt(args->shape_element_type, args->shape_dims, args->shape_num_dims, &type);
    if (!error) error = layout_check(args->shape_layout, &type);
    if (error) return error;
    pjrt_memory *memory = choose_memory(args->client, args->device, args->memory);
    return buffer_create(create_array(memory, &type, NULL), memory, event_ready(), &args->buffer);
}

pjrt_error *pjrt_Buffer_ToHostBuffer(Buffer_ToHostBuffer_args *args) {
    pjrt_buffer *buffer = args->src;
    args->event = event_ready();
    if (!args->dst) { /* the client asks for the size */
        args->dst_size = buffer->bytes;
        return NULL;
    }
    if (args->dst_size < buffer->bytes)
        return error_create(CODE_INVALID_ARGUMENT, "an array of %zu bytes does not fit in %zu",
                            buffer->bytes, args->dst_size);
    wf_array *array = NULL;
    pjrt_error *error = layout_check(args->host_layout, &buffer->type);
    if (!error) error = buffer_hold(buffer, &array);
    if (error) return error;
    if (wf_array_to_host(array, args->dst, buffer->bytes)) error = error_from_weft();
    buffer_drop(buffer);
    return error;
}

static pjrt_error *copy_to(pjrt_buffer *buffer, pjrt_memory *memory, pjrt_buffer **copy) {
    wf_array *array;
    pjrt_error *error = buffer_hold(buffer, &array);
    if (error) return error;
    error = buffer_create(wf_array_put(array, memory->place), memory, buffer->computed, copy);
    buffer_drop(buffer);
    return error;
}

pjrt_error *pjrt_Buffer_CopyToDevice(Buffer_CopyToDevice_args *args) {
    return copy_to(args->buffer, args->dst_device->memories, &args->dst_buffer);
}

pjrt_error *pjrt_Buffer_CopyToMemory(Buffer_CopyToMemory_args *args) {
    return copy_to(args->buffer, args->dst_memory, &args->dst_buffer);
}
