/* Hard matrices, and arithmetic from the definitions. */
#include "tests/runtime/matrices.h"

#include "ir/interpreter/tensor.h"

#include <float.h>
#include <math.h>

static arena *memory;

static arena *matrix_memory(void) {
    if (!memory) memory = must_exist(arena_create());
    return memory;
}

void forget_matrices(void) {
    if (memory) arena_release(memory);
    memory = NULL;
}

static bool is_narrow(wf_dtype dtype) {
    return dtype_part(dtype) == WF_F32;
}

static long double least_of(wf_dtype dtype) {
    return is_narrow(dtype) ? FLT_TRUE_MIN : DBL_TRUE_MIN;
}

/* Between -1 and 1, by the fractions of a quadratic sequence. */
static long double noise(int seed) {
    long double x = (long double)seed * (seed + 0.7L) * 0.6180339887498949L;
    return 2 * (x - floorl(x)) - 1;
}

static wide_number random_number(batch_type type, int seed) {
    return wide_of(noise(2 * seed), dtype_is(type.dtype, KIND_COMPLEX) ? noise(2 * seed + 1) : 0);
}

static wide_number element_of(batch_type type, int index, int row, int column) {
    int seed = 977 * index + 1;
    wide_number x = random_number(type, seed + row * type.columns + column);
    wide_number outer = random_number(type, seed + row) * conjl(random_number(type, seed + column));
    long double largest = is_narrow(type.dtype) ? FLT_MAX : DBL_MAX;
    bool is_corner = row == type.rows - 1 && column == 0;
    switch (index % MATRIX_KINDS) {
    case MATRIX_WITH_NAN: return is_corner ? NAN : x;
    case MATRIX_WITH_INFINITY: return is_corner ? -INFINITY : x;
    case MATRIX_RANK_ONE: return outer;
    case MATRIX_REPEATED: return outer + (row == column);
    case MATRIX_HUGE: return x * (largest / (2 * (type.rows + type.columns)));
    case MATRIX_TINY: return x * (0x1p10L / largest);
    case MATRIX_SUBNORMAL: return x * (0x1p12L * least_of(type.dtype));
    case MATRIX_ZERO: return 0;
    case MATRIX_HILBERT: return 1.0L / (1 + row + column);
    case MATRIX_GRADED: return x * powl(10, -row - column);
    case MATRIX_DIAGONAL: return row == column ? (row * 7 + 2) % 5 - 2 : 0;
    case MATRIX_ZERO_DIAGONAL: return abs(row - column) == 1;
    case MATRIX_ZERO_ROWS: return row % 2 ? 0 : x;
    default: return x;
    }
}

wf_array *hard_matrices(wf_context *context, batch_type type, bool is_hermitian) {
    const int64_t dims[] = {type.batch, type.rows, type.columns};
    tensor all = tensor_create(matrix_memory(), (ir_type){type.dtype, 3, dims});
    EACH_INDEX(place, ir_shape(all.type)) {
        int index = (int)place.at[0], row = (int)place.at[1], column = (int)place.at[2];
        wide_number x = element_of(type, index, row, column);
        if (is_hermitian && row < column) x = conjl(element_of(type, index, column, row));
        store_complex(all, place.position, is_hermitian && row == column ? creall(x) : x);
    }
    return must_exist(wf_array_from_host(context, type.dtype, 3, dims, all.data));
}

matrix matrix_zeros(int rows, int columns) {
    return (matrix){rows, columns, NEW_ARRAY(matrix_memory(), wide_number, rows * columns)};
}

matrix matrix_in(const wf_array *batch, int index) {
    ir_type type = {wf_array_dtype(batch), wf_array_rank(batch), wf_array_dims(batch)};
    tensor all = tensor_create(matrix_memory(), type);
    ASSERT_OK(wf_array_to_host(batch, all.data, wf_array_bytes(batch)));
    matrix x = matrix_zeros(type.rank == 3 ? (int)type.dims[1] : 1,
                            type.rank > 1 ? (int)type.dims[type.rank - 1] : 1);
    int count = x.rows * x.columns;
    for (int i = 0; i < count; i++) x.at[i] = load_complex(all, index * count + i);
    return x;
}

matrix matrix_identity(int order) {
    matrix x = matrix_zeros(order, order);
    for (int i = 0; i < order; i++) AT(x, i, i) = 1;
    return x;
}

matrix matrix_diagonal(matrix row, int rows, int columns) {
    matrix x = matrix_zeros(rows, columns);
    for (int i = 0; i < row.columns; i++) AT(x, i, i) = row.at[i];
    return x;
}

matrix adjoint_of(matrix x) {
    matrix y = matrix_zeros(x.columns, x.rows);
    for (int i = 0; i < x.rows; i++)
        for (int j = 0; j < x.columns; j++) AT(y, j, i) = conjl(AT(x, i, j));
    return y;
}

matrix matrix_times(matrix x, matrix y) {
    cr_assert_eq(x.columns, y.rows);
    matrix z = matrix_zeros(x.rows, y.columns);
    for (int i = 0; i < x.rows; i++)
        for (int j = 0; j < y.columns; j++)
            for (int k = 0; k < y.rows; k++) AT(z, i, j) += AT(x, i, k) * AT(y, k, j);
    return z;
}

bool matrix_is_nan(matrix x) {
    for (int i = 0; i < x.rows * x.columns; i++)
        if (!isnan(creall(x.at[i]))) return false;
    return true;
}

void assert_near_at(matrix x, matrix y, matrix scale, wf_dtype dtype, const char *what, int index) {
    enum { ROUNDINGS = 2 };
    long double square = 0;
    for (int i = 0; i < scale.rows * scale.columns; i++)
        square += creall(scale.at[i] * conjl(scale.at[i]));
    long double rounding = sqrtl(square) * (is_narrow(dtype) ? FLT_EPSILON : DBL_EPSILON);
    long double bound = ROUNDINGS * (x.rows + x.columns + 2) * (rounding + least_of(dtype));
    cr_assert(x.rows == y.rows && x.columns == y.columns, "%s has another shape", what);
    for (int i = 0; i < x.rows * x.columns; i++)
        if (!(cabsl(x.at[i] - y.at[i]) <= bound))
            cr_assert_fail("%s, of %s[%d,%d] at %d: element %d is off by %Lg, past %Lg", what,
                           dtypes[dtype].name, x.rows, x.columns, index, i,
                           cabsl(x.at[i] - y.at[i]), bound);
}

void assert_orthonormal_columns(matrix x, wf_dtype dtype, int index) {
    matrix products = matrix_times(adjoint_of(x), x);
    matrix length = matrix_identity(1);
    length.at[0] = 1 + sqrtl(x.rows) / (x.columns + 1); /* long columns have long sums */
    ASSERT_NEAR(products, matrix_identity(x.columns), length, dtype, index);
}
