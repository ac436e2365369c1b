/* Plain matrix products through cuBLAS. */
#include "runtime/cuda/blas.h"

#include "codegen/gpu/ptx/ptx.h"
#include "program/matmul.h"

#include <string.h>

/* What cuBLAS's manual recommends. */
static size_t workspace_bytes(const gpu *self) {
    return (size_t)(self->device->target.isa.features & PTX_SM_90 ? 32 : 4) << 20;
}

/* A cuBLAS that is newer than the driver loads, and then fails here. Once a version has made a
 * handle, it stays. Gives why there is none, or NULL. */
static const char *create_with_any_version(cublasHandle_t *handle) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static bool has_worked;
    pthread_mutex_lock(&mutex);
    cublasStatus_t status = cublas.cublasCreate_v2(handle);
    while (status && !has_worked && library_load_older(LIBRARY_CUBLAS))
        status = cublas.cublasCreate_v2(handle);
    has_worked |= !status;
    const char *why_not = status ? cublas.cublasGetStatusString(status) : NULL;
    pthread_mutex_unlock(&mutex);
    return why_not;
}

static const char *create_handle(gpu *self) {
    cublasHandle_t handle = NULL;
    const char *why_not = library_load(LIBRARY_CUBLAS);
    if (!why_not) why_not = create_with_any_version(&handle);
    if (why_not) return why_not;
    CUdeviceptr workspace = 0;
    if (cublas.cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) ||
        cublas.cublasSetStream_v2(handle, self->stream) || /* first: it forgets the workspace */
        driver.cuMemAlloc_v2(&workspace, workspace_bytes(self)) ||
        cublas.cublasSetWorkspace_v2(handle, (void *)(uintptr_t)workspace, workspace_bytes(self))) {
        if (workspace) driver.cuMemFree_v2(workspace);
        cublas.cublasDestroy_v2(handle);
        return "it could not be set up";
    }
    self->blas = handle;
    self->blas_workspace = (void *)(uintptr_t)workspace;
    return NULL;
}

bool blas_start(gpu *self) {
    const wf_context *context = self->device->context;
    if (self->tried_blas || !(context->settings.cuda_libraries & USE_CUBLAS))
        return self->blas != NULL;
    self->tried_blas = true;
    const char *why_not = create_handle(self);
    if (why_not)
        context_log(context, LOG_COMPILE, "%s goes without cuBLAS: %s", self->device->name,
                    why_not);
    return !why_not;
}

bool blas_loads(const wf_device *device) {
    if (!(device->context->settings.cuda_libraries & USE_CUBLAS)) return false;
    const char *why_not = library_load(LIBRARY_CUBLAS);
    if (why_not)
        context_log(device->context, LOG_COMPILE, "%s goes without cuBLAS: %s", device->name,
                    why_not);
    return !why_not;
}

void blas_release(gpu *self) {
    gpu_free(self, self->blas_workspace);
    if (self->blas) cublas.cublasDestroy_v2(self->blas);
}

/* A row-major matrix as cuBLAS sees its transpose, which is column-major. */
typedef struct {
    const void *data;
    cublasOperation_t operation;
    int64_t leading;
} operand;

static operand operand_of(program_matrix matrix, int64_t columns, const void *buffer,
                          wf_dtype dtype) {
    bool lies_in_rows = matrix.column_stride == 1 && matrix.row_stride >= columns;
    return (operand){address_plus(buffer, matrix.offset * dtype_size(dtype)),
                     lies_in_rows ? CUBLAS_OP_N : CUBLAS_OP_T,
                     lies_in_rows ? matrix.row_stride : matrix.column_stride};
}

/* The type in which cuBLAS sums, with 0 and 1 in it. */
typedef struct {
    cublasComputeType_t type;
    const void *zero, *one;
} arithmetic;

static arithmetic arithmetic_of(const program_matmul *matmul) {
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    static const int32_t integers[] = {0, 1};
    if (matmul->factor_dtype == WF_I8)
        return (arithmetic){CUBLAS_COMPUTE_32I, &integers[0], &integers[1]};
    if (matmul->factor_dtype == WF_F64)
        return (arithmetic){CUBLAS_COMPUTE_64F, &doubles[0], &doubles[1]};
    bool uses_tf32 = matmul->factor_dtype == WF_F32 && matmul->allows_tf32;
    return (arithmetic){uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, &singles[0],
                        &singles[1]};
}

/* The transpose of the result is b's transpose times a's. */
static cublasStatus_t multiply(cublasHandle_t handle, const program_matmul *matmul,
                               void *const *buffers) {
    static const cudaDataType types[] = {
        [WF_I8] = CUDA_R_8I,     [WF_I32] = CUDA_R_32I, [WF_F16] = CUDA_R_16F,
        [WF_BF16] = CUDA_R_16BF, [WF_F32] = CUDA_R_32F, [WF_F64] = CUDA_R_64F};
    wf_dtype dtype = (wf_dtype)matmul->factor_dtype;
    operand a = operand_of(matmul->a, matmul->k, buffers[0], dtype);
    operand b = operand_of(matmul->b, matmul->n, buffers[1], dtype);
    if ((a.leading | b.leading | matmul->m | matmul->n | matmul->k | matmul->batch) > INT32_MAX)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    arithmetic sums = arithmetic_of(matmul);
    return cublas.cublasGemmStridedBatchedEx(
        handle, b.operation, a.operation, (int)matmul->n, (int)matmul->m, (int)matmul->k, sums.one,
        b.data, types[dtype], (int)b.leading, matmul->b.batch_stride, a.data, types[dtype],
        (int)a.leading, matmul->a.batch_stride, sums.zero, buffers[2], types[matmul->result_dtype],
        (int)matmul->n, matmul->m * matmul->n, (int)matmul->batch, sums.type, CUBLAS_GEMM_DEFAULT);
}

wf_status blas_multiply(gpu *self, const void *attribute, void *const *buffers, bool *is_done) {
    program_matmul matmul;
    memcpy(&matmul, attribute, sizeof matmul);
    cublasStatus_t status = multiply(self->blas, &matmul, buffers);
    *is_done = status != CUBLAS_STATUS_NOT_SUPPORTED && status != CUBLAS_STATUS_ARCH_MISMATCH;
    if (!status || !*is_done) return WF_OK;
    return error_set(WF_ERROR_DEVICE, "cuBLAS failed: %s", cublas.cublasGetStatusString(status));
}
