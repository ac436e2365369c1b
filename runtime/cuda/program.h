/* Loading programs on a GPU and running them. These are the backend's, and enter the GPU. */
#ifndef WEFT_RUNTIME_CUDA_PROGRAM_H
#define WEFT_RUNTIME_CUDA_PROGRAM_H

#include "runtime/cuda/gpu.h"

loaded_program *gpu_program_load(wf_device *device, const program *compiled,
                                 const ir_module *module);
void gpu_program_unload(wf_device *device, loaded_program *base);
wf_status gpu_program_run(const device_run *given);

#endif
