/* The call by which a GPU's program offers a matrix product to a BLAS. */
#ifndef WEFT_PROGRAM_MATMUL_H
#define WEFT_PROGRAM_MATMUL_H

#include "program/program.h"

#define MATMUL_CALL BUILTIN_PREFIX "matmul"

/* In elements. One of the two strides is 1. */
typedef struct {
    int64_t offset, batch_stride, row_stride, column_stride;
} program_matrix;

/* The attribute: dense [batch, m, n] results of [m, k] times [k, n]. The buffers are the two
 * factors and the result. Only the disk cache stores one, so it may change with the build. */
typedef struct {
    int64_t factor_dtype, result_dtype, allows_tf32, batch, m, n, k;
    program_matrix a, b;
} program_matmul;

#endif
