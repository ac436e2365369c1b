/* Calls out of a GPU's program: to a library that works on the GPU, or to a function on the host.
 */
#ifndef WEFT_RUNTIME_CUDA_CALLS_H
#define WEFT_RUNTIME_CUDA_CALLS_H

#include "rt/calls.h"
#include "runtime/cuda/gpu.h"

/* Queues its work on the GPU's stream, with its mutex held. `buffers` are the operands and then the
 * results. It clears `is_done` if it has no such routine, and the step's own kernel then runs. */
typedef wf_status gpu_function(gpu *self, const void *attribute, void *const *buffers,
                               bool *is_done);

typedef struct {
    bool is_on_host;
    call_binding on_host;
    struct host_part *part; /* NULL unless it is a HOST_PART_CALL */
    gpu_function *on_gpu;   /* NULL where its library cannot be had */
} gpu_binding;

/* Loads the library that the name needs, if any. */
wf_status gpu_bind_call(gpu *self, const char *name, gpu_binding *binding);

/* Does a STEP_CALL on copies in host memory, after the work queued so far. */
wf_status gpu_call_on_host(gpu *self, call_binding binding, const walker *run,
                           const program_step *step);

#endif
