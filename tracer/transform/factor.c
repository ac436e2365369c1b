/* The tangents of factorisations and solves. */
#include "tracer/transform/derivative.h"

#include "support/integer.h"
#include "tracer/matrices.h"

static wf_value one_triangle(wf_value a, bool lower, bool strict) {
    return lower ? wf_tril(a, -strict) : wf_triu(a, strict);
}

/* From a x = b follows a dx = db - da x. */
static ir_value *solve_tangent(site at, ir_values tangents) {
    ir_value *right_side = tangents.at[1];
    if (tangents.at[0]) {
        wf_value da = one_triangle(wrap(tangents.at[0]), ir_attr(at.node, SOLVE_LOWER),
                                   ir_attr(at.node, SOLVE_UNIT_DIAGONAL));
        if (ir_attr(at.node, SOLVE_TRANSPOSE) != SOLVE_PLAIN) da = transposed(da);
        if (ir_attr(at.node, SOLVE_TRANSPOSE) == SOLVE_ADJOINT) da = wf_conj(da);
        wf_value x = wrap(at.out.at[0]);
        wf_value change = ir_attr(at.node, SOLVE_LEFT_SIDE) ? wf_matmul(da, x) : wf_matmul(x, da);
        right_side = sum_of(right_side, unwrap(wf_neg(change)));
    }
    return repeat_op(at, IR_VALUES(at.in.at[0], right_side));
}

/* dL = L P(L^-1 dA L^-H), where P keeps the lower triangle and halves the diagonal. */
static ir_value *cholesky_tangent(site at, ir_value *tangent) {
    bool lower = ir_attr(at.node, CHOLESKY_LOWER);
    wf_value l = wrap(at.out.at[0]), da = wrap(tangent);
    l = wf_tril(lower ? l : adjoint(l), 0);
    da = lower ? da : adjoint(da);
    da = wf_add(wf_tril(da, 0), adjoint(wf_tril(da, -1)));
    wf_value inner =
        wf_solve_triangular(l, adjoint(wf_solve_triangular(l, da, WF_LOWER)), WF_LOWER);
    wf_value dl =
        wf_matmul(l, wf_mul(wf_add(wf_tril(inner, 0), wf_tril(inner, -1)), wf_float(0.5)));
    return unwrap(lower ? dl : adjoint(dl));
}

static wf_value unit_lower(wf_value factors, int64_t columns) {
    wf_value left = wf_slice(factors, -1, 0, columns);
    return wf_add(wf_tril(left, -1), identity_like(left));
}

/* Of both factors in one matrix, without pivoting. In the leading square, l^-1 da u^-1 is l^-1 dl
 * below the diagonal and du u^-1 from there up. What lies beside or below it follows from those. */
static wf_value lu_tangent(wf_value factors, wf_value da) {
    int64_t rows = wf_dim(da, -2), columns = wf_dim(da, -1), count = min_i64(rows, columns);
    wf_value top = wf_slice(factors, -2, 0, count), square = wf_slice(top, -1, 0, count);
    wf_value inner = wf_slice(wf_slice(da, -2, 0, count), -1, 0, count);
    inner = solve_from_right(square, wf_solve_triangular(square, inner, WF_UNIT_DIAGONAL));
    wf_value dl = wf_matmul(unit_lower(square, count), wf_tril(inner, -1));
    wf_value du = wf_matmul(wf_triu(inner, 0), wf_triu(square, 0));
    wf_value both = wf_add(wf_tril(dl, -1), wf_triu(du, 0));
    if (rows == columns) return both;

    int axis = rows > columns ? -2 : -1;
    wf_value rest = wf_slice(factors, axis, count, INT64_MAX);
    wf_value change = wf_slice(da, axis, count, INT64_MAX);
    if (rows > columns)
        change = solve_from_right(square, wf_sub(change, wf_matmul(rest, du)));
    else
        change = wf_solve_triangular(square, wf_sub(change, wf_matmul(dl, rest)), WF_UNIT_DIAGONAL);
    return wf_concatenate(WF_VALUES(both, change), axis);
}

/* With q the first columns of Q, 1 - q has the LU factors V and T V*, whose diagonal is the scales.
 * A column that was already clear has a scale of zero, and no derivative. */
static void qr_tangents(site at, wf_value da, ir_value **results) {
    wf_value factors = wrap(at.out.at[0]), scales = wrap(at.out.at[1]), dq, dr;
    int64_t rows = wf_dim(da, -2), count = wf_dim(scales, -1);
    wf_value q = reflectors_product(factors, scales, count), vectors = unit_lower(factors, count);
    thin_qr_tangents(q, wf_triu(wf_slice(factors, -2, 0, count), 0), da, &dq, &dr);

    wf_value top = wf_slice(wf_sub(identity_like(q), q), -2, 0, count);
    wf_value upper = wf_solve_triangular(wf_slice(vectors, -2, 0, count), top, WF_UNIT_DIAGONAL);
    /* The last row has nothing below it to clear, so its scale is always zero if it is real. */
    wf_value diagonal = scales;
    if (rows == count && count && !dtype_is(wf_dtype_of(da), KIND_COMPLEX))
        diagonal = wf_update(scales, wf_int(1), "..., -1");
    upper = wf_where(on_diagonal(upper), as_row(diagonal), wf_triu(upper, 1));
    upper = wf_pad(upper, -2, 0, rows - count, wf_int(0));
    wf_value both = lu_tangent(wf_add(wf_tril(vectors, -1), upper), wf_neg(dq));

    wf_value dv = wf_pad(wf_tril(both, -1), -1, 0, wf_dim(da, -1) - count, wf_int(0));
    results[0] = unwrap(wf_add(dv, wf_pad(dr, -2, 0, rows - count, wf_int(0))));
    results[1] = unwrap(main_diagonal(both));
}

static wf_value tangent_at(site at, ir_values tangents, int operand) {
    return wrap(or_zeros(tangents.at[operand], at.in.at[operand]));
}

/* The result is x - V y, where y = t (V* x - G y), t is the scales, and G is a strict triangle of
 * V* V. */
static wf_value reflect_tangent(site at, ir_values tangents) {
    bool is_adjoint = ir_attr(at.node, REFLECT_ADJOINT);
    wf_value t = as_column(wrap(at.in.at[1])), dt = as_column(tangent_at(at, tangents, 1));
    wf_value x = wrap(at.in.at[2]), dx = tangent_at(at, tangents, 2);
    if (is_adjoint) {
        t = wf_conj(t);
        dt = wf_conj(dt);
    }
    if (ir_attr(at.node, REFLECT_TRIANGULAR)) {
        x = wf_triu(x, 0);
        dx = wf_triu(dx, 0);
    }
    wf_value v = unit_lower(wrap(at.in.at[0]), wf_dim(t, -2));
    wf_value dv = wf_tril(wf_slice(tangent_at(at, tangents, 0), -1, 0, wf_dim(t, -2)), -1);
    wf_value g = one_triangle(wf_matmul(adjoint(v), v), is_adjoint, true);
    wf_value dg = wf_matmul(adjoint(dv), v);
    dg = one_triangle(wf_add(dg, adjoint(dg)), is_adjoint, true);

    int flags = WF_UNIT_DIAGONAL | (is_adjoint ? WF_LOWER : WF_UPPER);
    wf_value w = wf_matmul(adjoint(v), x), system = wf_mul(t, g);
    wf_value y = wf_solve_triangular(system, wf_mul(t, w), flags);
    wf_value dw = wf_add(wf_matmul(adjoint(dv), x), wf_matmul(adjoint(v), dx));
    wf_value sides =
        wf_add(wf_mul(dt, wf_sub(w, wf_matmul(g, y))), wf_mul(t, wf_sub(dw, wf_matmul(dg, y))));
    wf_value dy = wf_solve_triangular(system, sides, flags);
    return wf_sub(dx, wf_add(wf_matmul(dv, y), wf_matmul(v, dy)));
}

/* Place i gets what was at i + offset, or zero. */
static wf_value shifted(wf_value x, int axis, int64_t offset) {
    return wf_dim(x, axis) ? wf_pad(x, axis, -offset, offset, wf_int(0)) : x;
}

static ir_value *tridiagonal_solution(site at, ir_values operands) {
    return walk_copy(at.replay, at.node, operands).at[3];
}

/* Of the solution. The other results only serve to tell whether there is one. */
static ir_value *tridiagonal_tangent(site at, ir_values tangents) {
    ir_value *const *bands = at.in.at, *sides = tangents.at[3];
    for (int i = 0; i < 3; i++) {
        if (!tangents.at[i]) continue;
        wf_value x = shifted(wrap(at.out.at[3]), -2, i - 1);
        sides = sum_of(sides, unwrap(wf_neg(wf_mul(as_column(wrap(tangents.at[i])), x))));
    }
    return tridiagonal_solution(at, IR_VALUES(bands[0], bands[1], bands[2], sides));
}

ir_value *tridiagonal_cotangent(site at, ir_value *cotangent) {
    ir_value *lower = unwrap(shifted(wrap(at.in.at[2]), -1, -1));
    ir_value *upper = unwrap(shifted(wrap(at.in.at[0]), -1, 1));
    return tridiagonal_solution(at, IR_VALUES(lower, at.in.at[1], upper, cotangent));
}

ir_values factor_tangents(site at, ir_values tangents) {
    ir_value **results = NEW_ARRAY(scratch(), ir_value *, at.out.count);
    switch (at.node->op) {
    case IR_TRIANGULAR_SOLVE: results[0] = solve_tangent(at, tangents); break;
    case IR_CHOLESKY: results[0] = cholesky_tangent(at, tangents.at[0]); break;
    case IR_LU: {
        wf_value da = rows_in_order(wrap(tangents.at[0]), wrap(at.out.at[2]));
        results[0] = unwrap(lu_tangent(wrap(at.out.at[0]), da));
        break;
    }
    case IR_QR: qr_tangents(at, wrap(tangents.at[0]), results); break;
    case IR_REFLECT: results[0] = unwrap(reflect_tangent(at, tangents)); break;
    default: results[3] = tridiagonal_tangent(at, tangents); break;
    }
    return (ir_values){at.out.count, results};
}
