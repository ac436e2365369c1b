/* Plain matrix products through cuBLAS. The GPU's mutex is held, except to release. */
#ifndef WEFT_RUNTIME_CUDA_BLAS_H
#define WEFT_RUNTIME_CUDA_BLAS_H

#include "runtime/cuda/gpu.h"

/* Sets the GPU's `blas` if it can be had, and says whether it could. Going without is no error. */
bool blas_start(gpu *self);
void blas_release(gpu *self);

/* Whether cuBLAS is allowed, and loads. This one needs no mutex. */
bool blas_loads(const wf_device *device);

/* The gpu_function for MATMUL_CALL. */
wf_status blas_multiply(gpu *self, const void *attribute, void *const *buffers, bool *is_done);

#endif
