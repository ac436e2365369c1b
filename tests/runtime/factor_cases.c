/* Each factorisation and solve is held to its definition. A matrix that is not finite only has to
 * leave its neighbours in the batch alone. */
#include "tests/runtime/factor_cases.h"

#include <math.h>

typedef struct {
    batch_type type;
    int flags;
} factor_case;

/* `found` has the input, and then each result. */
typedef void factor_check(const matrix *found, const factor_case *given, int index);

static void run_case(wf_context *context, wf_mesh *mesh, factor_case given, bool is_square,
                     wf_fn *function, int result_count, factor_check *check) {
    batch_type type = given.type;
    if (is_square) type.columns = type.rows;
    wf_array *input = hard_matrices(context, type, false), *out[MOST_RESULTS + 1];
    call_and_release(wf_jit_create(context, function, 1, result_count, &given), mesh, input, out);
    for (int i = 0; i < type.batch; i++, forget_matrices()) {
        matrix found[MOST_RESULTS + 1] = {matrix_in(input, i)};
        for (int r = 0; r < result_count; r++) found[1 + r] = matrix_in(out[r], i);
        if (is_finite_kind(i)) check(found, &given, i);
    }
    release_results(out);
    wf_array_release(input);
    forget_matrices();
}

static long double norm_of(matrix x) {
    long double norm = 0;
    for (int i = 0; i < x.rows * x.columns; i++) norm = hypotl(norm, cabsl(x.at[i]));
    return norm;
}

static void assert_upper_triangular(matrix x) {
    bool is_upper = true;
    for (int i = 0; i < x.rows; i++)
        for (int j = 0; j < i && j < x.columns; j++) is_upper &= AT(x, i, j) == 0;
    cr_assert(is_upper);
}

static void lu_function(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_lu(in[0], &out[1], &out[2]);
}

static void check_lu(const matrix *found, const factor_case *given, int index) {
    matrix a = found[0], l = found[2], u = found[3], order = matrix_zeros(a.rows, a.rows);
    for (int i = 0; i < a.rows; i++) AT(order, i, (int)creall(found[1].at[i])) = 1;
    assert_orthonormal_columns(order, given->type.dtype, index);
    assert_upper_triangular(u);
    /* Pivots are chosen by |real| + |imaginary|, which is within a root of 2 of the size. */
    long double largest = 0;
    for (int i = 0; i < l.rows * l.columns; i++) largest = fmaxl(largest, cabsl(l.at[i]));
    cr_assert_leq(largest, 1.42L, "at %d", index);
    ASSERT_NEAR(matrix_times(l, u), matrix_times(order, a), a, given->type.dtype, index);
}

void assert_lu(wf_context *context, wf_mesh *mesh, batch_type type) {
    run_case(context, mesh, (factor_case){type}, false, lu_function, 3, check_lu);
}

static void qr_function(const wf_value *in, wf_value *out, void *user) {
    out[1] = (((const factor_case *)user)->flags ? wf_qr_full : wf_qr)(in[0], &out[0]);
}

static void check_qr(const matrix *found, const factor_case *given, int index) {
    matrix a = found[0], q = found[1], r = found[2];
    assert_orthonormal_columns(q, given->type.dtype, index);
    assert_upper_triangular(r);
    ASSERT_NEAR(matrix_times(q, r), a, a, given->type.dtype, index);
}

void assert_qr(wf_context *context, wf_mesh *mesh, batch_type type, bool is_full) {
    run_case(context, mesh, (factor_case){type, is_full}, false, qr_function, 2, check_qr);
}

/* Hermitian, of a's scale, and with a diagonal that outweighs the rest unless a is zero. */
static wf_value dominant(wf_value a) {
    a = wf_div(wf_add(a, wf_conj(wf_swapaxes(a, -1, -2))), wf_int(4));
    wf_value weight = wf_max(wf_sum(wf_abs(a), wf_keep(-1)), wf_keep(-2));
    wf_value identity = wf_eye(wf_dtype_of(a), wf_dim(a, -1));
    return wf_add(a, wf_mul(identity, wf_mul(weight, wf_int(2))));
}

static void cholesky_function(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = dominant(in[0]);
    out[1] = wf_cholesky(out[0]);
    out[2] = wf_cholesky(in[0]);
}

static bool is_spoiled(matrix l) {
    return isnan(creall(l.at[0])) && isnan(creall(AT(l, l.rows - 1, 0)));
}

static void check_cholesky(const matrix *found, const factor_case *given, int index) {
    int kind = index % MATRIX_KINDS;
    matrix definite = found[1], l = found[2];
    if (norm_of(definite) == 0) {
        cr_assert(is_spoiled(l));
        return;
    }
    assert_upper_triangular(adjoint_of(l));
    ASSERT_NEAR(matrix_times(l, adjoint_of(l)), definite, definite, given->type.dtype, index);
    if (kind == MATRIX_ZERO_DIAGONAL) cr_assert(is_spoiled(found[3]));
    /* Hilbert's matrix is definite, but soon too nearly singular to show it. */
    if (kind == MATRIX_HILBERT && (l.rows <= 4 || !is_spoiled(found[3])))
        ASSERT_NEAR(matrix_times(found[3], adjoint_of(found[3])), found[0], found[0],
                    given->type.dtype, index);
}

void assert_cholesky(wf_context *context, wf_mesh *mesh, batch_type type) {
    run_case(context, mesh, (factor_case){type}, true, cholesky_function, 3, check_cholesky);
}

/* Of a's scale. */
static wf_value right_sides(wf_value a, const factor_case *given) {
    int columns = given->type.columns;
    wf_value many =
        wf_tile(wf_flip(a, -2), columns / (given->type.rows + !given->type.rows) + 1, -1);
    return wf_div(wf_slice(many, -1, 0, columns), wf_int(16));
}

/* The results are the matrix, the right-hand sides and the solution. That solves a system within
 * rounding of the one given, unless it is not finite, as only a singular one's may be. */
static void check_solution(const matrix *found, const factor_case *given, int index) {
    matrix a = found[1], b = found[2], x = found[3], scale = matrix_identity(1);
    int kind = index % MATRIX_KINDS;
    if (kind == MATRIX_ZERO && a.rows && !(given->flags & WF_UNIT_DIAGONAL))
        cr_assert(!isfinite(norm_of(x)));
    if (kind != MATRIX_RANDOM && !isfinite(norm_of(x))) return;
    cr_assert(isfinite(norm_of(x)));
    scale.at[0] = norm_of(a) * norm_of(x);
    /* A subnormal element has fewer digits than the type. */
    if (kind != MATRIX_SUBNORMAL && kind != MATRIX_GRADED)
        ASSERT_NEAR(matrix_times(a, x), b, scale, given->type.dtype, index);
}

static void solve_function(const wf_value *in, wf_value *out, void *user) {
    out[0] = in[0];
    out[1] = right_sides(in[0], user);
    out[2] = wf_solve(out[0], out[1]);
}

void assert_solve(wf_context *context, wf_mesh *mesh, batch_type type) {
    run_case(context, mesh, (factor_case){type}, true, solve_function, 3, check_solution);
}

/* What must not be read is NaN. */
static void triangular_function(const wf_value *in, wf_value *out, void *user) {
    int flags = ((const factor_case *)user)->flags, is_unit = (flags & WF_UNIT_DIAGONAL) != 0;
    int64_t side = wf_dim(in[0], -1);
    wf_value a = is_unit ? wf_div(in[0], wf_int(side)) : dominant(in[0]);
    wf_value all = wf_ones(WF_BOOL, WF_DIMS(side, side));
    wf_value is_read = flags & WF_UPPER ? wf_triu(all, is_unit) : wf_tril(all, -is_unit);
    out[0] = wf_where(is_read, a, wf_int(0));
    if (is_unit) out[0] = wf_add(out[0], wf_eye(wf_dtype_of(a), side));
    if (flags & WF_TRANSPOSED) out[0] = wf_swapaxes(out[0], -1, -2);
    out[1] = right_sides(in[0], user);
    out[2] = wf_solve_triangular(wf_where(is_read, a, wf_float(NAN)), out[1], flags);
}

void assert_triangular_solve(wf_context *context, wf_mesh *mesh, batch_type type, int flags) {
    run_case(context, mesh, (factor_case){type, flags}, true, triangular_function, 3,
             check_solution);
}

static void tridiagonal_function(const wf_value *in, wf_value *out, void *user) {
    int64_t side = wf_dim(in[0], -1);
    wf_value bands[3], places = wf_arange(WF_I32, side);
    wf_value offsets = wf_sub(places, wf_expand_dims(places, 1));
    for (int i = 0; i < 3; i++) {
        bands[i] = wf_sum(wf_where(wf_equal(offsets, wf_int(i - 1)), in[0], wf_int(0)), -1);
        wf_value is_unread = wf_equal(wf_add(places, wf_int(i - 1)), wf_int(i ? side : -1));
        bands[i] = wf_where(is_unread, wf_float(NAN), bands[i]);
    }
    out[0] = wf_triu(wf_tril(in[0], 1), -1);
    out[1] = right_sides(in[0], user);
    out[2] = wf_solve_tridiagonal(bands[0], bands[1], bands[2], out[1]);
}

void assert_tridiagonal_solve(wf_context *context, wf_mesh *mesh, batch_type type) {
    run_case(context, mesh, (factor_case){type}, true, tridiagonal_function, 3, check_solution);
}

void assert_all_factors(wf_context *context, wf_mesh *mesh, wf_dtype dtype, int batch, int side) {
    batch_type square = {dtype, batch, side, side}, system = {dtype, batch, side, 2};
    assert_lu(context, mesh, square);
    assert_qr(context, mesh, square, false);
    assert_cholesky(context, mesh, square);
    assert_solve(context, mesh, system);
    assert_tridiagonal_solve(context, mesh, system);
}
