/* Small operations on batches of matrices. */
#include "tracer/matrices.h"

#include "ir/expand/linalg/matrices.h"

ir_value *require_square(ir_value *a) {
    int rank = require_rank(a, 2)->type.rank;
    if (a->type.dims[rank - 1] != a->type.dims[rank - 2])
        error_raise(WF_ERROR_TYPE, "%s is not square", TYPE_TEXT(a));
    return a;
}

static ir_ints batch_shape(const ir_value *matrices) {
    return ints_part(shape_of(matrices), 0, matrices->type.rank - 2);
}

void broadcast_batches(ir_value *pair[2]) {
    ir_ints batch =
        common_shape(batch_shape(pair[0]), batch_shape(pair[1]), pair[0]->type, pair[1]->type);
    for (int i = 0; i < 2; i++) {
        int rank = pair[i]->type.rank;
        pair[i] =
            broadcast_to(pair[i], ints_join(batch, ints_part(shape_of(pair[i]), rank - 2, rank)));
    }
}

wf_value transposed(wf_value matrices) {
    return wf_swapaxes(matrices, -1, -2);
}

wf_value adjoint(wf_value matrices) {
    return wf_conj(transposed(matrices));
}

wf_value on_diagonal(wf_value matrices) {
    ir_type type = ir_tensor(WF_I32, shape_of(unwrap(matrices)));
    ir_value *row = ir_iota(builder(), type, type.rank - 2);
    return wrap(ir_compare(builder(), IR_EQ, row, ir_iota(builder(), type, type.rank - 1)));
}

wf_value identity_like(wf_value matrices) {
    return wf_cast(on_diagonal(matrices), wf_dtype_of(matrices));
}

wf_value main_diagonal(wf_value matrices) {
    return wrap(diagonal_of(builder(), unwrap(matrices)));
}

wf_value as_row(wf_value vectors) {
    return wf_expand_dims(vectors, -2);
}

wf_value as_column(wf_value vectors) {
    return wf_expand_dims(vectors, -1);
}

wf_value rows_in_order(wf_value matrices, wf_value order) {
    ir_value *pair[2] = {unwrap(matrices), unwrap(as_column(order))};
    broadcast_batches(pair);
    int rows = pair[0]->type.rank - 2;
    if (!ir_elements(pair[0]->type)) return wrap(pair[0]);
    ir_ints batch = ints_range(0, rows);
    ir_ints attrs[GATHER_ATTRS] = {
        [INDEXING_WINDOW_DIMS] = IR_INTS(rows + 1),
        [INDEXING_COLLAPSED_DIMS] = IR_INTS(rows),
        [INDEXING_OPERAND_BATCH] = batch,
        [INDEXING_INDICES_BATCH] = batch,
        [INDEXING_INDEX_MAP] = IR_INTS(rows),
        [INDEXING_VECTOR_DIM] = IR_INTS(rows + 1),
        [GATHER_SLICE_SIZES] = ints_join(ints_fill(rows + 1, 1), IR_INTS(wf_dim(matrices, -1)))};
    return wrap(build_value(IR_GATHER, (ir_values){2, pair}, attrs));
}

wf_value solve_from_right(wf_value upper, wf_value b) {
    return transposed(wf_solve_triangular(upper, transposed(b), WF_UPPER | WF_TRANSPOSED));
}

wf_value reflectors_product(wf_value factors, wf_value scales, int64_t columns) {
    ir_value *vectors = unwrap(factors);
    ir_ints shape = ints_replace(shape_of(vectors), vectors->type.rank - 1, columns);
    wf_value identity = identity_like(wrap(zeros(ir_tensor(vectors->type.dtype, shape))));
    ir_ints attrs[REFLECT_ATTRS] = {
        [REFLECT_ADJOINT] = IR_INTS(false), [REFLECT_TRIANGULAR] = IR_INTS(true)};
    return wrap(
        build_value(IR_REFLECT, IR_VALUES(vectors, unwrap(scales), unwrap(identity)), attrs));
}

/* q* da r^-1 = q* dq + dr r^-1, where the first term is skew and the second is upper triangular
 * with a real diagonal. Of a wide matrix that holds for the first columns, and r = q* a gives the
 * rest. */
void thin_qr_tangents(wf_value q, wf_value r, wf_value da, wf_value *dq, wf_value *dr) {
    int64_t count = wf_dim(r, -2);
    wf_value moved = solve_from_right(wf_slice(r, -1, 0, count), wf_slice(da, -1, 0, count));
    wf_value inside = wf_matmul(adjoint(q), moved), below = wf_tril(inside, -1);
    wf_value skew = wf_where(on_diagonal(inside), wf_sub(inside, wf_real(inside)),
                             wf_sub(below, adjoint(below)));
    *dq = wf_add(moved, wf_matmul(q, wf_sub(skew, inside)));
    *dr = wf_triu(wf_sub(wf_matmul(adjoint(q), da), wf_matmul(skew, r)), 0);
}
