/* The tangents of eigh and the SVD, by first-order perturbation. Those of the vectors divide by the
 * gaps between values, and so are not finite where two are equal. */
#include "tracer/transform/derivative.h"

#include "tracer/matrices.h"

static wf_value real_diagonal(wf_value matrices) {
    return wf_sum(wf_where(on_diagonal(matrices), wf_real(matrices), wf_int(0)), -1);
}

/* 1 / x, but 0 where `is_skipped`, with no division by what is there. */
static wf_value reciprocal_unless(wf_value is_skipped, wf_value x) {
    return wf_where(is_skipped, wf_int(0), wf_div(wf_int(1), wf_where(is_skipped, wf_int(1), x)));
}

/* At [i, j], 1 / (values[j] - values[i]); 0 on the diagonal. */
static wf_value inverse_gaps(wf_value values) {
    wf_value gaps = wf_sub(as_row(values), transposed(as_row(values)));
    return reciprocal_unless(on_diagonal(gaps), gaps);
}

static ir_values eigh_tangents(ir_values out, wf_value da) {
    wf_value values = wrap(out.at[0]), vectors = wrap(out.at[1]);
    wf_value below = wf_tril(da, -1);
    da = wf_where(on_diagonal(da), wf_real(da), wf_add(below, adjoint(below)));
    wf_value change = wf_matmul(adjoint(vectors), wf_matmul(da, vectors));
    wf_value turn = wf_matmul(vectors, wf_mul(inverse_gaps(values), change));
    return values_join(IR_VALUES(unwrap(real_diagonal(change)), unwrap(turn)), NO_VALUES);
}

/* What the vectors of the longer side gain outside their own span. */
static wf_value with_outside_part(wf_value tangent, wf_value vectors, wf_value moved, wf_value s) {
    wf_value outside = wf_sub(moved, wf_matmul(vectors, wf_matmul(adjoint(vectors), moved)));
    return wf_add(tangent, wf_div(outside, as_row(s)));
}

/* With P = U* dA V, U turns by the sum, and V by the difference, of P's Hermitian part over the
 * gaps and its skew part over the sums of the values. No value is squared, so none overflows. The
 * skew part's diagonal is a change of phase, which the two share. */
static ir_values svd_tangents(ir_values out, wf_value da) {
    wf_value s = wrap(out.at[0]), u = wrap(out.at[1]), v = adjoint(wrap(out.at[2]));
    wf_value moved = wf_matmul(da, v), change = wf_matmul(adjoint(u), moved);
    wf_value half = wf_mul(change, wf_float(0.5));
    wf_value sums = wf_add(as_row(s), transposed(as_row(s)));
    wf_value common = wf_mul(wf_add(half, adjoint(half)), inverse_gaps(s));
    wf_value opposed =
        wf_mul(wf_sub(half, adjoint(half)), reciprocal_unless(wf_equal(sums, wf_int(0)), sums));
    wf_value du = wf_matmul(u, wf_add(common, opposed)), dv = wf_matmul(v, wf_sub(common, opposed));
    if (wf_dim(da, -2) > wf_dim(da, -1)) du = with_outside_part(du, u, moved, s);
    if (wf_dim(da, -2) < wf_dim(da, -1))
        dv = with_outside_part(dv, v, wf_matmul(adjoint(da), u), s);
    ir_value *ds = unwrap(real_diagonal(change));
    return values_join(IR_VALUES(ds, unwrap(du), unwrap(adjoint(dv))), NO_VALUES);
}

ir_values spectrum_tangents(site at, ir_value *tangent) {
    wf_value da = wrap(tangent);
    int64_t vectors = ir_attr(at.node, SPECTRUM_VECTORS);
    if (vectors == VECTORS_FULL && wf_dim(da, -2) != wf_dim(da, -1))
        error_raise(WF_ERROR_UNSUPPORTED,
                    "the full SVD of a matrix that is not square has no derivative, as its extra "
                    "vectors are arbitrary; take the reduced one");
    ir_values out = at.out;
    if (vectors == VECTORS_NONE) {
        ir_request request = {at.node->op, at.in, &IR_INTS(VECTORS_THIN), .spmd = NULL};
        out = ir_build(builder(), &request)->results;
    }
    ir_values tangents = at.node->op == IR_EIGH ? eigh_tangents(out, da) : svd_tangents(out, da);
    return values_part(tangents, 0, at.out.count);
}
