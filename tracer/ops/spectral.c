/* Eigenvalues and singular values, with their vectors. */
#include "tracer/arrays.h"

/* The node always has vectors, which its derivative needs. They are dropped if nothing uses them.
 * Each of `wanted` is NULL, or where the next of them goes. */
static wf_value decompose(ir_op op, ir_vectors vectors, wf_value matrices, wf_dtype dtype,
                          wf_value *const *wanted) {
    ir_request request = {op, IR_VALUES(unwrap(matrices)), &IR_INTS(vectors), .spmd = NULL};
    ir_values results = ir_build(builder(), &request)->results;
    for (int i = 1; i < results.count; i++)
        if (wanted[i - 1]) *wanted[i - 1] = from_working(wrap(results.at[i]), dtype);
    return from_working(wrap(results.at[0]), dtype);
}

wf_value wf_eigh(wf_value a, wf_value *vectors) {
    if (vectors) *vectors = NO_VALUE;
    BEGIN_OP(NO_VALUE);
    ir_value *given = require_rank(unwrap_inexact(a), 2);
    if (wf_dim(a, -1) != wf_dim(a, -2))
        error_raise(WF_ERROR_TYPE, "%s is not square", TYPE_TEXT(given));
    wf_value wide = to_working(wrap(given));
    wf_value hermitian = wf_div(wf_add(wide, wf_conj(wf_swapaxes(wide, -1, -2))), wf_int(2));
    return decompose(IR_EIGH, VECTORS_THIN, hermitian, given->type.dtype,
                     (wf_value *[]){vectors, NULL});
}

static wf_value singular(wf_value a, ir_vectors vectors, wf_value *u, wf_value *vh) {
    ir_value *given = require_rank(unwrap_inexact(a), 2);
    return decompose(IR_SVD, vectors, to_working(wrap(given)), given->type.dtype,
                     (wf_value *[]){u, vh});
}

wf_value wf_svd(wf_value a, wf_value *u, wf_value *vh) {
    if (u) *u = NO_VALUE;
    if (vh) *vh = NO_VALUE;
    BEGIN_OP(NO_VALUE);
    return singular(a, VECTORS_THIN, u, vh);
}

wf_value wf_svd_full(wf_value a, wf_value *u, wf_value *vh) {
    if (u) *u = NO_VALUE;
    if (vh) *vh = NO_VALUE;
    BEGIN_OP(NO_VALUE);
    return singular(a, VECTORS_FULL, u, vh);
}
