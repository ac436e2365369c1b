/* The host's side of a GPU: its pinned memory, and the parts of a program that run on the CPU. */
#ifndef WEFT_RUNTIME_CUDA_HOST_H
#define WEFT_RUNTIME_CUDA_HOST_H

#include "runtime/cuda/gpu.h"

/* Sets the device's `host_memory`. */
wf_status host_memory_add(wf_device *device);

/* As gpu_allocate and gpu_free. The address is the same for the host and for every GPU. */
void *host_memory_allocate(size_t bytes);
void host_memory_free(gpu *self, void *data);

typedef struct host_part host_part;

/* From the attribute of a HOST_PART_CALL. NULL with the error set on failure. */
host_part *host_part_load(wf_context *context, const void *image, size_t size);
void host_part_unload(host_part *part); /* accepts NULL */
int64_t host_part_workspace_bytes(const host_part *part);

/* On the step's buffers, where they are, after the work queued so far. */
wf_status host_part_run(gpu *self, const host_part *part, const walker *run,
                        const program_step *step, void *workspace);

#endif
