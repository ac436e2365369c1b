/* Batches of matrices on the host, in long double, for checking decompositions by their residuals.
 */
#ifndef WEFT_TESTS_RUNTIME_MATRICES_H
#define WEFT_TESTS_RUNTIME_MATRICES_H

#include "tests/runtime/helpers.h"

#include <complex.h>

typedef struct {
    int rows, columns;
    long double _Complex *at; /* row by row; it lasts until forget_matrices */
} matrix;

#define AT(x, row, column) ((x).at[(row) * (x).columns + (column)])

/* Matrix i of a batch is of kind i % MATRIX_KINDS. */
enum {
    MATRIX_RANDOM,
    MATRIX_WITH_NAN,
    MATRIX_RANK_ONE,
    MATRIX_REPEATED, /* the identity and one of rank one */
    MATRIX_HUGE,
    MATRIX_ZERO,
    MATRIX_WITH_INFINITY,
    MATRIX_HILBERT,
    MATRIX_TINY,
    MATRIX_GRADED, /* each row and column is a tenth of the one before */
    MATRIX_SUBNORMAL,
    MATRIX_DIAGONAL, /* out of order, with ties */
    MATRIX_ZERO_DIAGONAL,
    MATRIX_ZERO_ROWS,
    MATRIX_KINDS
};

static inline bool is_finite_kind(int index) {
    return index % MATRIX_KINDS != MATRIX_WITH_NAN && index % MATRIX_KINDS != MATRIX_WITH_INFINITY;
}

typedef struct {
    wf_dtype dtype;
    int batch, rows, columns;
} batch_type;

wf_array *hard_matrices(wf_context *context, batch_type type, bool is_hermitian);

/* One of a batch of matrices, or of vectors as a row, or of scalars. */
matrix matrix_in(const wf_array *batch, int index);
/* Frees every matrix made so far. */
void forget_matrices(void);

matrix matrix_zeros(int rows, int columns);
matrix matrix_identity(int order);
matrix matrix_diagonal(matrix row, int rows, int columns);
matrix adjoint_of(matrix x);
matrix matrix_times(matrix x, matrix y);
bool matrix_is_nan(matrix x); /* throughout */

/* No element differs by more than a few roundings of `scale`'s norm, for each row and column. */
void assert_near_at(matrix x, matrix y, matrix scale, wf_dtype dtype, const char *what, int index);
#define ASSERT_NEAR(x, y, scale, dtype, index) assert_near_at(x, y, scale, dtype, #x, index)

void assert_orthonormal_columns(matrix x, wf_dtype dtype, int index);

#endif
