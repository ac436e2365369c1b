/* cuBLAS's general matrix product, as a plain loop that runs in its stream's order. */
#include "cublas_api.h"
#include "numbers.h"
#include "standin.h"

#include <string.h>

struct cublasContext {
    CUdevice device;
    CUstream stream;
    CUdeviceptr workspace;
    size_t workspace_bytes;
};

/* Column-major. The rows and columns are those after any transposition. */
typedef struct {
    CUdeviceptr address;
    const float_format *format; /* NULL for integers */
    int rows, columns, leading;
    bool is_transposed;
    long long stride;
    int type;
} matrix;

typedef struct {
    struct cublasContext handle;
    matrix a, b, c;
    int batches;
    double alpha, beta;
    bool uses_tf32;
} product;

const char *cublasGetStatusString(cublasStatus_t status) {
    switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "the library was not initialized";
    case CUBLAS_STATUS_ALLOC_FAILED: return "the resource allocation failed";
    case CUBLAS_STATUS_INVALID_VALUE: return "an unsupported value or parameter was passed";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "the function failed to launch on the GPU";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "the requested functionality is not supported";
    default: return "an internal operation failed";
    }
}

static cublasStatus_t enter(const char *entry, cublasHandle_t handle) {
    TRY(standin_count_call(entry));
    if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
    CUdevice device;
    if (cuCtxGetDevice(&device)) return CUBLAS_STATUS_EXECUTION_FAILED;
    if (device == handle->device) return CUBLAS_STATUS_SUCCESS;
    return standin_refuse(CUBLAS_STATUS_EXECUTION_FAILED, "%s: the handle is device %d's, not %d's",
                          entry, handle->device, device);
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    TRY(standin_count_call(__func__));
    CUdevice device;
    int driver = 0;
    if (cuCtxGetDevice(&device) || cuDriverGetVersion(&driver) || driver < OLDEST_DRIVER)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = allocate(sizeof **handle);
    (*handle)->device = device;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    cublasStatus_t status = enter(__func__, handle);
    free(handle);
    return status;
}

/* As documented, this forgets the workspace. */
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream) {
    TRY(enter(__func__, handle));
    *handle = (struct cublasContext){handle->device, stream};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t bytes) {
    TRY(enter(__func__, handle));
    if ((uintptr_t)workspace % 256)
        return standin_refuse(CUBLAS_STATUS_INVALID_VALUE, "a workspace is aligned to 256 bytes");
    handle->workspace = (uintptr_t)workspace;
    handle->workspace_bytes = bytes;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, int mode) {
    TRY(enter(__func__, handle));
    return mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION ? CUBLAS_STATUS_NOT_SUPPORTED
                                                                    : CUBLAS_STATUS_SUCCESS;
}

static size_t index_of(const matrix *m, int row, int column) {
    return (size_t)(m->is_transposed ? column + (long long)row * m->leading
                                     : row + (long long)column * m->leading);
}

static size_t element_bytes(const matrix *m) {
    if (m->format) return float_bytes(m->format);
    return m->type == CUDA_R_8I ? 1 : 4;
}

static size_t bytes_of(const matrix *m) {
    if (!m->rows || !m->columns) return 0;
    return (index_of(m, m->rows - 1, m->columns - 1) + 1) * element_bytes(m);
}

static CUdeviceptr address_of(const matrix *m, int batch) {
    return m->address + (uint64_t)(m->stride * batch) * element_bytes(m);
}

static double element(const matrix *m, const uint8_t *data, int row, int column) {
    uint64_t bits = 0;
    memcpy(&bits, data + index_of(m, row, column) * element_bytes(m), element_bytes(m));
    if (m->format) return float_decode(m->format, bits);
    return m->type == CUDA_R_8I ? (int8_t)bits : (int32_t)bits;
}

/* In row-major order. NULL if the matrix is out of reach. */
static double *read_factor(const product *p, const matrix *m, int batch) {
    const uint8_t *data = standin_resolve(p->handle.device, address_of(m, batch), bytes_of(m));
    if (!data && bytes_of(m)) return NULL;
    double *values = allocate((size_t)m->rows * (size_t)m->columns * sizeof *values), *at = values;
    static const float_format tf32 = {8, 10};
    for (int row = 0; row < m->rows; row++)
        for (int column = 0; column < m->columns; column++, at++) {
            *at = element(m, data, row, column);
            if (p->uses_tf32) *at = float_decode(&tf32, float_encode(&tf32, *at, ROUND_NEAREST, 0));
        }
    return values;
}

static void multiply(const product *p, const double *a, const double *b, uint8_t *c) {
    size_t columns = (size_t)p->c.columns, step = element_bytes(&p->c);
    double *sums = allocate(columns * sizeof *sums);
    for (int row = 0; row < p->c.rows; row++) {
        memset(sums, 0, columns * sizeof *sums);
        for (size_t k = 0; k < (size_t)p->a.columns; k++, a++)
            for (size_t j = 0; j < columns; j++) sums[j] += *a * b[k * columns + j];
        for (int column = 0; column < p->c.columns; column++) {
            double value = p->alpha * sums[column];
            if (p->beta != 0) value += p->beta * element(&p->c, c, row, column);
            uint64_t bits = p->c.format ? float_encode(p->c.format, value, ROUND_NEAREST, false)
                                        : (uint64_t)(int64_t)value;
            memcpy(c + index_of(&p->c, row, column) * step, &bits, step);
        }
    }
    free(sums);
}

static CUresult run_product(void *data, CUdevice device) {
    const product *p = data;
    bool is_in_reach = !p->handle.workspace_bytes ||
                       standin_resolve(device, p->handle.workspace, p->handle.workspace_bytes);
    for (int batch = 0; batch < p->batches && is_in_reach; batch++) {
        double *a = read_factor(p, &p->a, batch), *b = read_factor(p, &p->b, batch);
        uint8_t *c = standin_resolve(device, address_of(&p->c, batch), bytes_of(&p->c));
        if ((is_in_reach = a && b && c)) multiply(p, a, b, c);
        free(a);
        free(b);
    }
    if (is_in_reach) return CUDA_SUCCESS;
    return standin_refuse(CUDA_ERROR_ILLEGAL_ADDRESS,
                          "a cuBLAS matrix or workspace is out of bounds");
}

static const float_format *format_of(int type) {
    return type == CUDA_R_32F    ? &format_f32
           : type == CUDA_R_64F  ? &format_f64
           : type == CUDA_R_16F  ? &format_f16
           : type == CUDA_R_16BF ? &format_bf16
                                 : NULL;
}

/* Bytes must lie along the depth, in lines that start at whole words. */
static bool are_usable_bytes(const matrix *m, bool is_transposed) {
    return m->type == CUDA_R_8I && m->is_transposed == is_transposed &&
           (m->address | (uint64_t)m->leading | (uint64_t)m->stride) % 4 == 0;
}

static bool has_known_types(const product *p, int compute_type) {
    if (compute_type == CUBLAS_COMPUTE_32I)
        return are_usable_bytes(&p->a, true) && are_usable_bytes(&p->b, false) &&
               p->c.type == CUDA_R_32I;
    const float_format *in = p->a.format, *out = p->c.format;
    if (!in || in != p->b.format) return false;
    if (compute_type == CUBLAS_COMPUTE_64F) return in == &format_f64 && out == in;
    if (compute_type == CUBLAS_COMPUTE_32F_FAST_TF32) return in == &format_f32 && out == in;
    if (compute_type != CUBLAS_COMPUTE_32F || in == &format_f64) return false;
    int major = 0;
    cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, p->handle.device);
    return (out == in || out == &format_f32) && (in != &format_bf16 || major >= 8);
}

static bool is_well_formed(const matrix *m) {
    int stored_rows = m->is_transposed ? m->columns : m->rows;
    return m->rows >= 0 && m->columns >= 0 && m->leading >= 1 && m->leading >= stored_rows &&
           m->address % element_bytes(m) == 0;
}

static double read_scalar(const void *scalar, int compute_type) {
    if (compute_type == CUBLAS_COMPUTE_32I) return *(const int32_t *)scalar;
    return compute_type == CUBLAS_COMPUTE_64F ? *(const double *)scalar : *(const float *)scalar;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, int a_operation, int b_operation,
                                          int m, int n, int k, const void *alpha, const void *a,
                                          int a_type, int a_leading, long long a_stride,
                                          const void *b, int b_type, int b_leading,
                                          long long b_stride, const void *beta, void *c, int c_type,
                                          int c_leading, long long c_stride, int batches,
                                          int compute_type, int algorithm) {
    TRY(enter(__func__, handle));
    product p = {*handle,
                 {(uintptr_t)a, format_of(a_type), m, k, a_leading, a_operation != CUBLAS_OP_N,
                  a_stride, a_type},
                 {(uintptr_t)b, format_of(b_type), k, n, b_leading, b_operation != CUBLAS_OP_N,
                  b_stride, b_type},
                 {(uintptr_t)c, format_of(c_type), m, n, c_leading, false, c_stride, c_type},
                 batches,
                 .uses_tf32 = compute_type == CUBLAS_COMPUTE_32F_FAST_TF32};
    if (!has_known_types(&p, compute_type) ||
        (algorithm != CUBLAS_GEMM_DEFAULT && algorithm != CUBLAS_GEMM_DEFAULT_TENSOR_OP))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if ((unsigned)a_operation > CUBLAS_OP_C || (unsigned)b_operation > CUBLAS_OP_C || batches < 0 ||
        !is_well_formed(&p.a) || !is_well_formed(&p.b) || !is_well_formed(&p.c) || !alpha || !beta)
        return standin_refuse(CUBLAS_STATUS_INVALID_VALUE, "a matrix product is malformed");
    if (!m || !n || !batches) return CUBLAS_STATUS_SUCCESS;
    if ((k && (c == a || c == b)) || (batches > 1 && !c_stride))
        return standin_refuse(CUBLAS_STATUS_INVALID_VALUE, "a product overwrites what it uses");
    p.alpha = read_scalar(alpha, compute_type);
    p.beta = read_scalar(beta, compute_type);
    standin_job job = {run_product, free, memcpy(allocate(sizeof p), &p, sizeof p)};
    return standin_enqueue(handle->stream, handle->device, job) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                                : CUBLAS_STATUS_SUCCESS;
}
