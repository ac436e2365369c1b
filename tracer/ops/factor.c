/* Solves, determinants, least squares and factorisations.
 *
 * Most have a derivative of their own, which is cheaper than that of their factors or exists where
 * that does not. Such a rule is given the factors as further arguments. It ignores their tangents,
 * and a second derivative reaches the matrix through them. */
#include "tracer/matrices.h"

#include "support/integer.h"
#include "weft/linalg.h"
#include "weft/transform.h"

#include <math.h>

static void give(wf_value *place, wf_value x) {
    if (place) *place = x;
}

static ir_values factored(ir_op op, wf_value a) {
    return ir_build(builder(), &(ir_request){op, IR_VALUES(unwrap(a)), .attrs = NULL})->results;
}

static int64_t shorter_side(wf_value a) {
    return min_i64(wf_dim(a, -2), wf_dim(a, -1));
}

static double epsilon_of(wf_dtype dtype) {
    return ldexp(1, -dtypes[dtype_part(dtype)].mantissa_bits);
}

static wf_value working_matrices(wf_value a) {
    return to_working(wrap(require_rank(unwrap_inexact(a), 2)));
}

static wf_value working_squares(wf_value a) {
    return to_working(wrap(require_square(unwrap_inexact(a))));
}

static wf_value with_rule(wf_fn *function, wf_fn *rule, int count, const wf_value *arguments) {
    wf_value result = NO_VALUE;
    wf_custom_jvp(function, rule, NULL, count, arguments, 1, &result);
    return result;
}

/* A matrix and its right-hand sides, as matrices of one working type. */
typedef struct {
    wf_value a, b;
    wf_dtype dtype;
    bool is_vector;
} linear_system;

static linear_system system_of(wf_value a, wf_value b) {
    wf_dtype dtype = settled_dtype(promote_inexact(WF_VALUES(a, b)));
    ir_value *matrix = require_rank(unwrap_as(a, dtype), 2);
    ir_value *sides = require_rank(unwrap_as(b, dtype), 1);
    linear_system system = {to_working(wrap(matrix)), to_working(wrap(sides)), dtype,
                            sides->type.rank < matrix->type.rank};
    if (system.is_vector) system.b = as_column(system.b);
    if (wf_dim(system.a, -2) != wf_dim(system.b, -2))
        error_raise(WF_ERROR_TYPE, "%s and %s do not fit: %lld equations have %lld right sides",
                    TYPE_TEXT(matrix), TYPE_TEXT(sides), (long long)wf_dim(system.a, -2),
                    (long long)wf_dim(system.b, -2));
    return system;
}

static wf_value as_solution(linear_system system, wf_value x) {
    return from_working(system.is_vector ? wf_squeeze(x, -1) : x, system.dtype);
}

static wf_value lu_solution(wf_value factors, wf_value order, wf_value b) {
    b = wf_solve_triangular(factors, rows_in_order(b, order), WF_LOWER | WF_UNIT_DIAGONAL);
    return wf_solve_triangular(factors, b, WF_UPPER);
}

enum { SOLVE_A, SOLVE_B, SOLVE_FACTORS, SOLVE_ORDER, SOLVE_ARGUMENTS };

static void solve_function(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = lu_solution(in[SOLVE_FACTORS], in[SOLVE_ORDER], in[SOLVE_B]);
}

/* a dx = db - da x */
static void solve_rule(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    const wf_value x = in[SOLVE_ARGUMENTS], *tangents = in + SOLVE_ARGUMENTS + 1;
    wf_value sides = wf_sub(tangents[SOLVE_B], wf_matmul(tangents[SOLVE_A], x));
    out[0] = lu_solution(in[SOLVE_FACTORS], in[SOLVE_ORDER], sides);
}

static wf_value solution(wf_value a, wf_value b) {
    ir_values lu = factored(IR_LU, a);
    return with_rule(solve_function, solve_rule, WF_VALUES(a, b, wrap(lu.at[0]), wrap(lu.at[2])));
}

wf_value wf_solve(wf_value a, wf_value b) {
    BEGIN_OP(NO_VALUE);
    require_square(unwrap(a));
    linear_system system = system_of(a, b);
    return as_solution(system, solution(system.a, system.b));
}

wf_value wf_inv(wf_value a) {
    BEGIN_OP(NO_VALUE);
    wf_value wide = working_squares(a);
    return from_working(solution(wide, identity_like(wide)), wf_dtype_of(a));
}

/* 1 for an even number of swaps, and -1 for an odd one. */
static wf_value parity(wf_value pivots, wf_dtype dtype) {
    wf_value stays = wf_equal(pivots, wf_arange(WF_I32, wf_dim(pivots, -1)));
    return wf_cast(wf_prod(wf_where(stays, wf_int(1), wf_int(-1)), -1), dtype);
}

static wf_value lu_determinant(wf_value factors, wf_value pivots) {
    return wf_mul(parity(pivots, wf_dtype_of(factors)), wf_prod(main_diagonal(factors), -1));
}

enum { DET_A, DET_FACTORS, DET_PIVOTS, DET_ORDER, DET_ARGUMENTS };

static void det_function(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = lu_determinant(in[DET_FACTORS], in[DET_PIVOTS]);
}

/* The derivative is the matrix of cofactors. They are polynomials, so a rounding error in place of
 * a zero pivot barely moves them, and then they are the determinant times the inverse. */
static void det_rule(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value factors = in[DET_FACTORS], tangent = in[DET_ARGUMENTS + 1 + DET_A];
    wf_value epsilon = wf_float(epsilon_of(wf_dtype_of(factors)));
    wf_value largest = wf_max(wf_abs(wf_triu(factors, 0)), wf_keep(WF_AXES(-2, -1)));
    largest = wf_stop_gradient(wf_where(wf_equal(largest, wf_int(0)), epsilon, largest));
    wf_value is_zero_pivot = wf_and(on_diagonal(factors), wf_equal(factors, wf_int(0)));
    factors = wf_add(factors, wf_where(is_zero_pivot, wf_mul(largest, epsilon), wf_int(0)));

    wf_value inverse = lu_solution(factors, in[DET_ORDER], identity_like(factors));
    wf_value determinant = as_row(as_column(lu_determinant(factors, in[DET_PIVOTS])));
    wf_value cofactors = wf_mul(determinant, transposed(inverse));
    out[0] = wf_sum(wf_mul(cofactors, tangent), WF_AXES(-2, -1));
}

wf_value wf_det(wf_value a) {
    BEGIN_OP(NO_VALUE);
    wf_value wide = working_squares(a);
    ir_values lu = factored(IR_LU, wide);
    wf_value arguments[] = {wide, wrap(lu.at[0]), wrap(lu.at[1]), wrap(lu.at[2])};
    wf_value determinant = NO_VALUE;
    if (wf_dim(wide, -1))
        determinant = with_rule(det_function, det_rule, DET_ARGUMENTS, arguments);
    else
        det_function(arguments, &determinant, NULL);
    return from_working(determinant, wf_dtype_of(a));
}

wf_value wf_slogdet(wf_value a, wf_value *sign) {
    give(sign, NO_VALUE);
    BEGIN_OP(NO_VALUE);
    ir_values lu = factored(IR_LU, working_squares(a));
    wf_value diagonal = main_diagonal(wrap(lu.at[0])), sizes = wf_abs(diagonal);
    wf_value signs = wf_div(diagonal, wf_where(wf_equal(sizes, wf_int(0)), wf_int(1), sizes));
    signs = wf_mul(parity(wrap(lu.at[1]), wf_dtype_of(signs)), wf_prod(signs, -1));
    /* A zero has no sign to keep. */
    signs = wf_where(wf_equal(signs, wf_int(0)), wf_int(0), signs);
    give(sign, from_working(signs, wf_dtype_of(a)));
    return from_working(wf_sum(wf_log(sizes), -1), wf_dtype_of(a));
}

wf_value wf_lu(wf_value a, wf_value *l, wf_value *u) {
    give(l, NO_VALUE);
    give(u, NO_VALUE);
    BEGIN_OP(NO_VALUE);
    ir_values lu = factored(IR_LU, working_matrices(a));
    wf_value factors = wrap(lu.at[0]), left = wf_slice(factors, -1, 0, shorter_side(a));
    give(l, from_working(wf_add(wf_tril(left, -1), identity_like(left)), wf_dtype_of(a)));
    give(u, from_working(wf_triu(wf_slice(factors, -2, 0, shorter_side(a)), 0), wf_dtype_of(a)));
    return wrap(lu.at[2]);
}

/* q, with that many columns, and r. */
static void factor_qr(wf_value a, int64_t count, wf_value out[2]) {
    ir_values qr = factored(IR_QR, a);
    out[0] = reflectors_product(wrap(qr.at[0]), wrap(qr.at[1]), count);
    out[1] = wf_triu(wf_slice(wrap(qr.at[0]), -2, 0, count), 0);
}

static void thin_qr_function(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    factor_qr(in[0], shorter_side(in[0]), out);
}

/* Reflectors have no derivative at a column that is already clear, but q and r do. */
static void thin_qr_rule(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    thin_qr_tangents(in[1], in[2], in[3], &out[0], &out[1]);
}

static void thin_qr(wf_value a, wf_value out[2]) {
    wf_custom_jvp(thin_qr_function, thin_qr_rule, NULL, 1, &a, 2, out);
}

static wf_value r_and_q(wf_value a, bool is_full, wf_value *q) {
    wf_value wide = working_matrices(a), factors[2] = {NO_VALUE, NO_VALUE};
    if (is_full && wf_dim(a, -2) > wf_dim(a, -1))
        factor_qr(wide, wf_dim(a, -2), factors);
    else
        thin_qr(wide, factors);
    give(q, from_working(factors[0], wf_dtype_of(a)));
    return from_working(factors[1], wf_dtype_of(a));
}

wf_value wf_qr(wf_value a, wf_value *q) {
    give(q, NO_VALUE);
    BEGIN_OP(NO_VALUE);
    return r_and_q(a, false, q);
}

wf_value wf_qr_full(wf_value a, wf_value *q) {
    give(q, NO_VALUE);
    BEGIN_OP(NO_VALUE);
    return r_and_q(a, true, q);
}

/* Through QR, which leaves the SVD a square of the shorter side. */
static wf_value oblong_svd(wf_value a, wf_value *u, wf_value *v) {
    if (wf_dim(a, -2) < wf_dim(a, -1)) return oblong_svd(adjoint(a), v, u);
    bool is_tall = wf_dim(a, -2) > wf_dim(a, -1);
    wf_value qr[2] = {NO_VALUE, a}, vh;
    if (is_tall) thin_qr(a, qr);
    wf_value values = wf_svd(qr[1], u, &vh);
    if (is_tall) *u = wf_matmul(qr[0], *u);
    *v = adjoint(vh);
    return values;
}

/* The pseudo-inverse is v diag(inverses) u*. */
enum { FIT_A, FIT_B, FIT_U, FIT_INVERSES, FIT_V, FIT_ARGUMENTS };

static wf_value times_inverse(const wf_value *in, wf_value x) {
    return wf_matmul(in[FIT_V], wf_mul(in[FIT_INVERSES], wf_matmul(adjoint(in[FIT_U]), x)));
}

static wf_value times_inverse_adjoint(const wf_value *in, wf_value x) {
    return wf_matmul(in[FIT_U], wf_mul(in[FIT_INVERSES], wf_matmul(adjoint(in[FIT_V]), x)));
}

static void fit_function(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = times_inverse(in, in[FIT_B]);
}

/* With p the pseudo-inverse and the rank held fixed,
 * dx = p (db - da x) + p p* da* (b - a x) + (1 - p a) da* p* x. */
static void fit_rule(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    const wf_value a = in[FIT_A], x = in[FIT_ARGUMENTS], *tangents = in + FIT_ARGUMENTS + 1;
    wf_value residual = wf_sub(in[FIT_B], wf_matmul(a, x)), turned = adjoint(tangents[FIT_A]);
    wf_value drift = wf_matmul(turned, times_inverse_adjoint(in, x));
    wf_value sides = wf_sub(tangents[FIT_B], wf_matmul(tangents[FIT_A], x));
    sides = wf_add(sides, times_inverse_adjoint(in, wf_matmul(turned, residual)));
    out[0] = wf_add(drift, times_inverse(in, wf_sub(sides, wf_matmul(a, drift))));
}

wf_value wf_lstsq(wf_value a, wf_value b, double cutoff, wf_value *rank) {
    give(rank, NO_VALUE);
    BEGIN_OP(NO_VALUE);
    if (isnan(cutoff)) error_raise(WF_ERROR_ARGUMENT, "the cutoff is NaN");
    linear_system system = system_of(a, b);
    if (cutoff < 0)
        cutoff = epsilon_of(wf_dtype_of(system.a)) * (double)max_i64(wf_dim(a, -2), wf_dim(a, -1));
    wf_value u, v, values = oblong_svd(system.a, &u, &v);
    wf_value is_dropped =
        wf_less_equal(values, wf_mul(wf_slice(values, -1, 0, 1), wf_float(cutoff)));
    wf_value inverses = wf_div(wf_int(1), wf_where(is_dropped, wf_int(1), values));
    inverses = as_column(wf_where(is_dropped, wf_int(0), inverses));
    give(rank, wf_sum(wf_not(is_dropped), -1));
    return as_solution(
        system, with_rule(fit_function, fit_rule, WF_VALUES(system.a, system.b, u, inverses, v)));
}

wf_value wf_solve_tridiagonal(wf_value lower, wf_value diagonal, wf_value upper, wf_value b) {
    BEGIN_OP(NO_VALUE);
    wf_dtype dtype = settled_dtype(promote_inexact(WF_VALUES(lower, diagonal, upper, b)));
    ir_values bands = broadcast_together(unwrap_all_as(WF_VALUES(lower, diagonal, upper), dtype));
    ir_value *sides = require_rank(unwrap_as(b, dtype), 1);
    bool is_vector = sides->type.rank <= bands.at[0]->type.rank;
    if (is_vector) sides = unwrap(as_column(wrap(sides)));
    ir_ints shape = ints_part(shape_of(sides), 0, sides->type.rank - 1);
    shape = common_shape(shape_of(bands.at[0]), shape, bands.at[0]->type, unwrap(b)->type);

    ir_value *operands[4];
    EACH (i, bands) operands[i] = broadcast_to(bands.at[i], shape);
    operands[3] = broadcast_to(sides, ints_join(shape, IR_INTS(wf_dim(wrap(sides), -1))));
    ir_request request = {IR_TRIDIAGONAL_SOLVE, {4, operands}, .attrs = &IR_INTS(false)};
    wf_value x = wrap(ir_build(builder(), &request)->results.at[3]);
    return is_vector ? wf_squeeze(x, -1) : x;
}
