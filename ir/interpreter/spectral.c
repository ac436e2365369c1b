/* eigh and the SVD, by plane rotations in long double, whose range makes scaling needless. */
#include "ir/interpreter/machine.h"

#include "support/integer.h"

#include <complex.h>
#include <float.h>
#include <math.h>

enum { MOST_SWEEPS = 100 };

/* What is this small beside its neighbours is far below the precision of any result. */
static const long double negligible = 16 * LDBL_EPSILON;

typedef struct {
    wide_number *at;
    int64_t rows, columns;
} matrix;

static wide_number *entry(matrix x, int64_t row, int64_t column) {
    return &x.at[row * x.columns + column];
}

static matrix identity(arena *memory, int64_t rows, int64_t columns) {
    matrix x = {NEW_ARRAY(memory, wide_number, rows * columns), rows, columns};
    for (int64_t i = 0; i < rows && i < columns; i++) *entry(x, i, i) = 1;
    return x;
}

static matrix adjoint(arena *memory, matrix x) {
    matrix flipped = identity(memory, x.columns, x.rows);
    for (int64_t i = 0; i < x.rows * x.columns; i++)
        *entry(flipped, i % x.columns, i / x.columns) = conjl(x.at[i]);
    return flipped;
}

static matrix load_matrix(arena *memory, tensor x, int64_t batch) {
    matrix a = identity(memory, x.type.dims[x.type.rank - 2], x.type.dims[x.type.rank - 1]);
    int64_t count = a.rows * a.columns;
    for (int64_t i = 0; i < count; i++) a.at[i] = load_complex(x, batch * count + i);
    return a;
}

static void store_matrix(tensor to, int64_t batch, matrix x, bool is_valid) {
    int64_t count = x.rows * x.columns;
    for (int64_t i = 0; i < count; i++)
        store_complex(to, batch * count + i, is_valid ? x.at[i] : wide_of(NAN, NAN));
}

static long double square(wide_number z) {
    return creall(z) * creall(z) + cimagl(z) * cimagl(z);
}

/* Frobenius's. It is finite just if every entry is. */
static long double norm_of(matrix x) {
    long double sum = 0;
    for (int64_t i = 0; i < x.rows * x.columns; i++) sum += square(x.at[i]);
    return sqrtl(sum);
}

static wide_number column_product(matrix x, int64_t p, int64_t q) {
    wide_number sum = 0;
    for (int64_t i = 0; i < x.rows; i++) sum += conjl(*entry(x, i, p)) * *entry(x, i, q);
    return sum;
}

static long double column_norm(matrix x, int64_t column) {
    return sqrtl(creall(column_product(x, column, column)));
}

/* The unitary matrix [cosine, sine; -conj(sine), cosine], in rows and columns p and q. */
typedef struct {
    int64_t p, q;
    long double cosine;
    wide_number sine;
} rotation;

/* The one that makes [first, coupling; conj(coupling), second] diagonal. */
static rotation rotation_for(int64_t p, int64_t q, long double first, long double second,
                             wide_number coupling) {
    long double angle = atanl(2 * cabsl(coupling) / (second - first)) / 2;
    return (rotation){p, q, cosl(angle), sinl(angle) * (coupling / cabsl(coupling))};
}

static void rotate_pair(wide_number *x, wide_number *y, long double cosine, wide_number sine) {
    wide_number old_x = *x;
    *x = cosine * old_x - conjl(sine) * *y;
    *y = sine * old_x + cosine * *y;
}

static void rotate_columns(matrix x, rotation by) {
    for (int64_t i = 0; i < x.rows; i++)
        rotate_pair(entry(x, i, by.p), entry(x, i, by.q), by.cosine, by.sine);
}

static void rotate_rows(matrix x, rotation by) {
    for (int64_t i = 0; i < x.columns; i++)
        rotate_pair(entry(x, by.p, i), entry(x, by.q, i), by.cosine, conjl(by.sine));
}

/* Sorts a row of real values, ascending if `sign` is 1, and with them the columns of x and y. */
static void sort_columns(matrix values, int sign, matrix x, matrix y) {
    for (int64_t p = 0; p < values.columns; p++)
        for (int64_t q = p + 1; q < values.columns; q++) {
            if (sign * creall(values.at[q]) >= sign * creall(values.at[p])) continue;
            matrix moved[] = {values, x, y};
            for (int m = 0; m < COUNT_OF(moved); m++)
                for (int64_t i = 0; i < moved[m].rows; i++) {
                    wide_number first = *entry(moved[m], i, p);
                    *entry(moved[m], i, p) = *entry(moved[m], i, q);
                    *entry(moved[m], i, q) = first;
                }
        }
}

/* Returns whether it rotated anything. */
static bool sweep_hermitian(matrix a, matrix vectors) {
    bool rotated = false;
    for (int64_t p = 0; p < a.rows; p++)
        for (int64_t q = p + 1; q < a.rows; q++) {
            long double first = creall(*entry(a, p, p)), second = creall(*entry(a, q, q));
            if (cabsl(*entry(a, p, q)) <= negligible * sqrtl(fabsl(first * second))) continue;
            rotation by = rotation_for(p, q, first, second, *entry(a, p, q));
            rotate_columns(a, by);
            rotate_rows(a, by);
            rotate_columns(vectors, by);
            *entry(a, p, q) = *entry(a, q, p) = 0;
            rotated = true;
        }
    return rotated;
}

static void solve_hermitian(const evaluation *run, arena *memory, int64_t batch) {
    matrix a = load_matrix(memory, run->in[0], batch);
    for (int64_t row = 0; row < a.rows; row++) {
        *entry(a, row, row) = creall(*entry(a, row, row));
        for (int64_t column = 0; column < row; column++)
            *entry(a, column, row) = conjl(*entry(a, row, column));
    }
    bool is_valid = isfinite(norm_of(a)), has_vectors = run->node->results.count > 1;
    matrix vectors = identity(memory, has_vectors ? a.rows : 0, a.rows);
    for (int sweeps = 0; is_valid && sweeps < MOST_SWEEPS; sweeps++)
        if (!sweep_hermitian(a, vectors)) break;
    matrix values = identity(memory, 1, a.rows);
    for (int64_t i = 0; i < a.rows; i++) values.at[i] = creall(*entry(a, i, i));
    sort_columns(values, 1, vectors, (matrix){0});
    store_matrix(run->out[0], batch, values, is_valid);
    if (has_vectors) store_matrix(run->out[1], batch, vectors, is_valid);
}

/* Makes pairs of columns orthogonal, but for those no longer than `null`. */
static bool sweep_columns(matrix a, matrix right, long double null) {
    bool rotated = false;
    for (int64_t p = 0; p < a.columns; p++)
        for (int64_t q = p + 1; q < a.columns; q++) {
            long double first = column_norm(a, p), second = column_norm(a, q);
            wide_number coupling = column_product(a, p, q);
            if (fminl(first, second) <= null || cabsl(coupling) <= negligible * first * second)
                continue;
            rotation by = rotation_for(p, q, first * first, second * second, coupling);
            rotate_columns(a, by);
            rotate_columns(right, by);
            rotated = true;
        }
    return rotated;
}

static void normalize_column(matrix x, int64_t column) {
    long double length = column_norm(x, column);
    for (int64_t i = 0; i < x.rows; i++) *entry(x, i, column) /= length;
}

/* Fills a column with what is left of a coordinate axis without the columns before it. Some axis
 * keeps at least 1 / rows of its square, and one that has been passed over never will. */
static void complete_column(matrix x, int64_t column, int64_t *next_axis) {
    do {
        for (int64_t i = 0; i < x.rows; i++) *entry(x, i, column) = i == *next_axis;
        ++*next_axis;
        for (int64_t step = 0; step < 2 * column; step++) {
            wide_number share = column_product(x, step % column, column);
            for (int64_t i = 0; i < x.rows; i++)
                *entry(x, i, column) -= share * *entry(x, i, step % column);
        }
    } while (*next_axis < x.rows && 2 * column_norm(x, column) * sqrtl(x.rows) < 1);
    normalize_column(x, column);
}

static matrix left_vectors(arena *memory, matrix a, int64_t count, long double null) {
    matrix left = identity(memory, a.rows, count);
    for (int64_t column = 0, next_axis = 0; column < count; column++) {
        if (column < a.columns && column_norm(a, column) > null) {
            for (int64_t i = 0; i < a.rows; i++) *entry(left, i, column) = *entry(a, i, column);
            normalize_column(left, column);
        } else {
            complete_column(left, column, &next_axis);
        }
    }
    return left;
}

/* A wide matrix is solved as its adjoint, whose left vectors are its right ones. */
static void solve_singular(const evaluation *run, arena *memory, int64_t batch) {
    matrix a = load_matrix(memory, run->in[0], batch);
    bool is_wide = a.rows < a.columns, is_valid = isfinite(norm_of(a));
    if (is_wide) a = adjoint(memory, a);
    long double null = negligible * negligible * norm_of(a);
    matrix right = identity(memory, a.columns, a.columns);
    for (int sweeps = 0; is_valid && sweeps < MOST_SWEEPS; sweeps++)
        if (!sweep_columns(a, right, null)) break;
    matrix values = identity(memory, 1, a.columns);
    for (int64_t i = 0; i < a.columns; i++) values.at[i] = column_norm(a, i);
    sort_columns(values, -1, a, right);
    store_matrix(run->out[0], batch, values, is_valid);

    int64_t vectors = ir_attr(run->node, SPECTRUM_VECTORS);
    if (vectors == VECTORS_NONE) return;
    matrix left = left_vectors(memory, a, vectors == VECTORS_FULL ? a.rows : a.columns, null);
    store_matrix(run->out[1], batch, is_wide ? right : left, is_valid);
    store_matrix(run->out[2], batch, adjoint(memory, is_wide ? left : right), is_valid);
}

void evaluate_spectrum(const evaluation *run) {
    bool has_elements = false;
    EACH (i, run->node->results) has_elements |= ir_elements(run->out[i].type) > 0;
    ir_type type = run->in[0].type;
    type.rank -= 2;
    for (int64_t batch = 0; has_elements && batch < ir_elements(type); batch++) {
        arena *memory = arena_child(run->scratch);
        (run->node->op == IR_EIGH ? solve_hermitian : solve_singular)(run, memory, batch);
        arena_release(memory);
    }
}
