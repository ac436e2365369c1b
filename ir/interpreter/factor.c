/* Factorisations and solves, an element at a time in long double. */
#include "ir/interpreter/machine.h"

#include <complex.h>
#include <math.h>

/* One matrix of a batch, perhaps transposed. */
typedef struct {
    tensor whole;
    int64_t first, row_stride, column_stride;
} matrix;

static matrix matrix_of(tensor x, int64_t batch, bool transposed) {
    int64_t rows = x.type.dims[x.type.rank - 2], columns = x.type.dims[x.type.rank - 1];
    return (matrix){x, batch * rows * columns, transposed ? 1 : columns, transposed ? columns : 1};
}

static int64_t place_in(matrix x, int64_t row, int64_t column) {
    return x.first + row * x.row_stride + column * x.column_stride;
}

static wide_number entry(matrix x, int64_t row, int64_t column, bool conjugate) {
    wide_number number = load_complex(x.whole, place_in(x, row, column));
    return conjugate ? conjl(number) : number;
}

static int64_t batch_count(ir_type type) {
    return ir_elements(type) ? ir_elements((ir_type){type.dtype, type.rank - 2, type.dims}) : 0;
}

static int64_t batch_count_of_vectors(ir_type type) {
    return ir_elements(type) ? ir_elements(type) / type.dims[type.rank - 1] : 0;
}

/* x a = b is solved as a' x' = b', with both transposed. */
void evaluate_triangular_solve(const evaluation *run) {
    const ir_node *node = run->node;
    ir_type type = run->out[0].type;
    bool right = !ir_attr(node, SOLVE_LEFT_SIDE), is_real = dtype_is(type.dtype, KIND_FLOAT);
    bool transposed = (ir_attr(node, SOLVE_TRANSPOSE) != SOLVE_PLAIN) != right;
    bool conjugate = ir_attr(node, SOLVE_TRANSPOSE) == SOLVE_ADJOINT;
    bool lower = (ir_attr(node, SOLVE_LOWER) != 0) != transposed;
    int64_t size = type.dims[type.rank - 2 + right], columns = type.dims[type.rank - 1 - right];
    for (int64_t batch = 0, batches = batch_count(type); batch < batches; batch++) {
        matrix a = matrix_of(run->in[0], batch, transposed);
        matrix b = matrix_of(run->in[1], batch, right);
        wide_number *x = NEW_ARRAY(run->scratch, wide_number, size);
        for (int64_t column = 0; column < columns; column++)
            for (int64_t step = 0; step < size; step++) {
                int64_t row = lower ? step : size - 1 - step;
                wide_number rest = entry(b, row, column, false);
                for (int64_t k = lower ? 0 : row + 1; k < (lower ? row : size); k++)
                    rest -= entry(a, row, k, conjugate) * x[k];
                wide_number pivot =
                    ir_attr(node, SOLVE_UNIT_DIAGONAL) ? 1 : entry(a, row, row, conjugate);
                x[row] = is_real ? creall(rest) / creall(pivot) : rest / pivot;
                store_complex(run->out[0], place_in(b, row, column), x[row]);
            }
    }
}

/* Fills the lower triangle of `factor`, and says whether the matrix was positive definite. */
static bool factorize(matrix a, wide_number *factor, int64_t size) {
    for (int64_t row = 0; row < size; row++)
        for (int64_t column = 0; column <= row; column++) {
            wide_number rest = entry(a, row, column, false);
            for (int64_t k = 0; k < column; k++)
                rest -= factor[row * size + k] * conjl(factor[column * size + k]);
            if (column == row && !(creall(rest) > 0)) return false;
            factor[row * size + column] =
                column == row ? sqrtl(creall(rest)) : rest / creall(factor[column * size + column]);
        }
    return true;
}

/* The other triangle is zero. A matrix that is not positive definite gives NaN throughout. */
void evaluate_cholesky(const evaluation *run) {
    ir_type type = run->out[0].type;
    int64_t size = type.dims[type.rank - 1], batches = batch_count(type);
    wide_number *factor = NEW_ARRAY(run->scratch, wide_number, batches ? size * size : 0);
    for (int64_t batch = 0; batch < batches; batch++) {
        matrix a = matrix_of(run->in[0], batch, !ir_attr(run->node, CHOLESKY_LOWER));
        bool definite = factorize(a, factor, size);
        for (int64_t i = 0; i < size * size; i++)
            store_complex(run->out[0], place_in(a, i / size, i % size),
                          definite ? factor[i] : wide_of(NAN, NAN));
    }
}

/* A copy of one matrix or vector of a batch, to work on. */
typedef struct {
    wide_number *at;
    int64_t rows, columns;
} grid;

#define AT(x, row, column) ((x).at[(row) * (x).columns + (column)])

/* `own_rank` is 2 for matrices, and 1 for vectors, which become columns. */
static grid grid_of(arena *memory, tensor x, int own_rank, int64_t batch) {
    grid copy = {NULL, x.type.dims[x.type.rank - own_rank], 1};
    if (own_rank == 2) copy.columns = x.type.dims[x.type.rank - 1];
    int64_t count = copy.rows * copy.columns;
    copy.at = NEW_ARRAY(memory, wide_number, count);
    for (int64_t i = 0; i < count; i++) copy.at[i] = load_complex(x, batch * count + i);
    return copy;
}

static void store_grid(tensor to, int64_t batch, grid x) {
    int64_t count = x.rows * x.columns;
    for (int64_t i = 0; i < count; i++) store_complex(to, batch * count + i, x.at[i]);
}

static void swap_rows(grid x, int64_t first, int64_t second) {
    for (int64_t column = 0; column < x.columns; column++) {
        wide_number kept = AT(x, first, column);
        AT(x, first, column) = AT(x, second, column);
        AT(x, second, column) = kept;
    }
}

/* Real numbers stay real, even where they are infinite. */
static wide_number times(wide_number x, wide_number y) {
    return cimagl(x) == 0 && cimagl(y) == 0 ? creall(x) * creall(y) : x * y;
}

static wide_number over(wide_number x, wide_number y) {
    return cimagl(x) == 0 && cimagl(y) == 0 ? creall(x) / creall(y) : x / y;
}

static long double pivot_size(wide_number x) {
    return fabsl(creall(x)) + fabsl(cimagl(x));
}

/* The first of the largest in column k, from row k on. */
static int64_t pivot_row(grid a, int64_t k) {
    int64_t best = k;
    long double largest = 0;
    for (int64_t row = k; row < a.rows; row++)
        if (pivot_size(AT(a, row, k)) > largest) {
            largest = pivot_size(AT(a, row, k));
            best = row;
        }
    return best;
}

void evaluate_lu(const evaluation *run) {
    for (int64_t batch = 0; batch < batch_count_of_vectors(run->out[2].type); batch++) {
        grid a = grid_of(run->scratch, run->in[0], 2, batch);
        grid pivots = grid_of(run->scratch, run->out[1], 1, batch);
        grid order = grid_of(run->scratch, run->out[2], 1, batch);
        for (int64_t row = 0; row < a.rows; row++) order.at[row] = (long double)row;
        for (int64_t k = 0; k < pivots.rows; k++) {
            int64_t chosen = pivot_row(a, k);
            pivots.at[k] = (long double)chosen;
            swap_rows(a, k, chosen);
            swap_rows(order, k, chosen);
            for (int64_t row = k + 1; row < a.rows; row++) {
                if (AT(a, k, k) != 0) AT(a, row, k) = over(AT(a, row, k), AT(a, k, k));
                for (int64_t column = k + 1; column < a.columns; column++)
                    AT(a, row, column) -= times(AT(a, row, k), AT(a, k, column));
            }
        }
        store_grid(run->out[0], batch, a);
        store_grid(run->out[1], batch, pivots);
        store_grid(run->out[2], batch, order);
    }
}

/* Multiplies x, from a column on, by I - scale v v*, where v is reflector k of `factors`. */
static void reflect(grid factors, int64_t k, wide_number scale, grid x, int64_t first_column) {
    for (int64_t column = first_column; column < x.columns; column++) {
        wide_number along = AT(x, k, column);
        for (int64_t row = k + 1; row < x.rows; row++)
            along += times(conjl(AT(factors, row, k)), AT(x, row, column));
        along = times(scale, along);
        AT(x, k, column) -= along;
        for (int64_t row = k + 1; row < x.rows; row++)
            AT(x, row, column) -= times(AT(factors, row, k), along);
    }
}

/* Makes reflector k in place, and returns its scale. */
static wide_number make_reflector(grid a, int64_t k) {
    wide_number lead = AT(a, k, k);
    long double rest = fabsl(cimagl(lead));
    for (int64_t row = k + 1; row < a.rows; row++) rest = hypotl(rest, cabsl(AT(a, row, k)));
    if (rest == 0) return 0;
    long double image = -copysignl(hypotl(rest, creall(lead)), creall(lead));
    for (int64_t row = k + 1; row < a.rows; row++)
        AT(a, row, k) = over(AT(a, row, k), lead - image);
    AT(a, k, k) = image;
    return over(image - lead, image);
}

void evaluate_qr(const evaluation *run) {
    for (int64_t batch = 0; batch < batch_count(run->in[0].type); batch++) {
        grid a = grid_of(run->scratch, run->in[0], 2, batch);
        grid scales = grid_of(run->scratch, run->out[1], 1, batch);
        for (int64_t k = 0; k < scales.rows; k++) {
            scales.at[k] = make_reflector(a, k);
            reflect(a, k, conjl(scales.at[k]), a, k + 1);
        }
        store_grid(run->out[0], batch, a);
        store_grid(run->out[1], batch, scales);
    }
}

void evaluate_reflect(const evaluation *run) {
    bool is_adjoint = ir_attr(run->node, REFLECT_ADJOINT);
    for (int64_t batch = 0; batch < batch_count(run->in[2].type); batch++) {
        grid factors = grid_of(run->scratch, run->in[0], 2, batch);
        grid scales = grid_of(run->scratch, run->in[1], 1, batch);
        grid x = grid_of(run->scratch, run->in[2], 2, batch);
        for (int64_t i = 0; ir_attr(run->node, REFLECT_TRIANGULAR) && i < x.rows * x.columns; i++)
            if (i / x.columns > i % x.columns) x.at[i] = 0;
        for (int64_t step = 0; step < scales.rows; step++) {
            int64_t k = is_adjoint ? step : scales.rows - 1 - step;
            reflect(factors, k, is_adjoint ? conjl(scales.at[k]) : scales.at[k], x, 0);
        }
        store_grid(run->out[0], batch, x);
    }
}

/* Row k of `bands` holds that equation's coefficients from unknown k on, once it has been reached.
 * Until then they start at unknown k - 1. */
static void eliminate_bands(grid bands, grid x) {
    for (int64_t k = 0; k < bands.rows; k++) {
        AT(bands, k, 0) = AT(bands, k, 1);
        AT(bands, k, 1) = AT(bands, k, 2);
        AT(bands, k, 2) = 0;
        if (k + 1 == bands.rows) break;
        if (pivot_size(AT(bands, k + 1, 0)) > pivot_size(AT(bands, k, 0))) {
            swap_rows(bands, k, k + 1);
            swap_rows(x, k, k + 1);
        }
        wide_number cleared = AT(bands, k + 1, 0);
        wide_number factor = cleared == 0 ? 0 : over(cleared, AT(bands, k, 0));
        for (int band = 1; band < 3; band++)
            AT(bands, k + 1, band) -= times(factor, AT(bands, k, band));
        for (int64_t column = 0; column < x.columns; column++)
            AT(x, k + 1, column) -= times(factor, AT(x, k, column));
    }
}

static long double least_pivot(grid bands, wf_dtype dtype) {
    long double largest = 0;
    for (int64_t i = 0; i < 3 * bands.rows; i++) largest = fmaxl(largest, cabsl(bands.at[i]));
    return ldexpl(largest == 0 ? 1 : largest, -dtypes[dtype_part(dtype)].mantissa_bits);
}

static void substitute_bands(grid bands, grid x, long double least) {
    for (int64_t k = bands.rows - 1; k >= 0; k--) {
        wide_number pivot = AT(bands, k, 0);
        if (cabsl(pivot) < least) pivot = creall(pivot) < 0 ? -least : least;
        for (int64_t column = 0; column < x.columns; column++) {
            for (int band = 1; band < 3 && k + band < bands.rows; band++)
                AT(x, k, column) -= times(AT(bands, k, band), AT(x, k + band, column));
            AT(x, k, column) = over(AT(x, k, column), pivot);
        }
    }
}

void evaluate_tridiagonal_solve(const evaluation *run) {
    static const int band_of_result[3] = {2, 0, 1};
    ir_type type = run->in[0].type;
    int64_t size = type.dims[type.rank - 1];
    for (int64_t batch = 0; batch < batch_count_of_vectors(type); batch++) {
        grid x = grid_of(run->scratch, run->in[3], 2, batch);
        grid bands = {NEW_ARRAY(run->scratch, wide_number, 3 * size), size, 3};
        for (int64_t i = 0; i < 3 * size - 1; i++)
            bands.at[i] = load_complex(run->in[i % 3], batch * size + i / 3);
        eliminate_bands(bands, x);
        bool perturbs = ir_attr(run->node, TRIDIAGONAL_PERTURBS);
        substitute_bands(bands, x, perturbs ? least_pivot(bands, type.dtype) : 0);
        for (int r = 0; r < 3; r++)
            for (int64_t k = 0; k < size; k++)
                store_complex(run->out[r], batch * size + k, AT(bands, k, band_of_result[r]));
        store_grid(run->out[3], batch, x);
    }
}
