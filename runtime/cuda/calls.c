/* The table of GPU libraries' functions, and the copies that a host function needs. */
#include "runtime/cuda/calls.h"

#include "program/matmul.h"
#include "runtime/cpu/bind.h"
#include "runtime/cuda/blas.h"
#include "support/integer.h"

#include <string.h>

static const struct {
    const char *name;
    bool (*start)(gpu *self); /* says whether the library is there */
    gpu_function *function;
} library_functions[] = {
    {MATMUL_CALL, blas_start, blas_multiply},
};

wf_status gpu_bind_call(gpu *self, const char *name, gpu_binding *binding) {
    for (int i = 0; i < COUNT_OF(library_functions); i++) {
        if (strcmp(library_functions[i].name, name) != 0) continue;
        pthread_mutex_lock(&self->mutex);
        if (library_functions[i].start(self)) binding->on_gpu = library_functions[i].function;
        pthread_mutex_unlock(&self->mutex);
        return WF_OK;
    }
    binding->is_on_host = true;
    return bind_host_call(name, &binding->on_host);
}

static int64_t bytes_of(wf_buffer buffer) {
    return buffer_elements(buffer) * dtype_size(buffer.dtype);
}

typedef struct {
    gpu *owner;
    call_binding binding;
    const walker *run;
    const program_step *step;
} host_call;

static void copy_and_call(arena *memory, void *data) {
    const host_call *call = data;
    program_span on_gpu = call->step->buffers;
    wf_buffer *buffers = NEW_ARRAY(memory, wf_buffer, on_gpu.count);
    wf_call_frame frame = call_frame_of(call->run, call->step, buffers);
    EACH (i, on_gpu) buffers[i].data = NEW_ARRAY(memory, char, bytes_of(buffers[i]));
    for (int i = 0; i < frame.operand_count; i++) {
        size_t bytes = (size_t)bytes_of(buffers[i]);
        const void *from = walker_address(call->run, on_gpu, i);
        if (bytes && gpu_copy_with_host(call->owner, true, buffers[i].data, from, bytes))
            error_raise_last();
    }
    const char *source = call->run->compiled->strings.at + call->step->source;
    if (call_invoke(call->binding, source, &frame)) error_raise_last();
    for (int i = frame.operand_count; i < on_gpu.count; i++) {
        size_t bytes = (size_t)bytes_of(buffers[i]);
        void *to = walker_address(call->run, on_gpu, i);
        if (bytes && gpu_copy_with_host(call->owner, false, to, buffers[i].data, bytes))
            error_raise_last();
    }
}

wf_status gpu_call_on_host(gpu *self, call_binding binding, const walker *run,
                           const program_step *step) {
    return with_arena(copy_and_call, &(host_call){self, binding, run, step});
}
