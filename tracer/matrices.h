/* What the ops and the derivatives of linear algebra share. Matrices are the last two axes. */
#ifndef WEFT_TRACER_MATRICES_H
#define WEFT_TRACER_MATRICES_H

#include "tracer/arrays.h"

ir_value *require_square(ir_value *a);

/* Gives two arrays of matrices the same leading axes. */
void broadcast_batches(ir_value *pair[2]);

wf_value transposed(wf_value matrices);
wf_value adjoint(wf_value matrices);
wf_value on_diagonal(wf_value matrices);   /* bools of the same shape */
wf_value identity_like(wf_value matrices); /* square or not */
wf_value main_diagonal(wf_value matrices);
wf_value as_row(wf_value vectors);
wf_value as_column(wf_value vectors);

/* Row i of each result is row order[i] of that matrix. The batches broadcast. */
wf_value rows_in_order(wf_value matrices, wf_value order);

/* The x with x upper = b. */
wf_value solve_from_right(wf_value upper, wf_value b);

/* The columns of Q, as many as asked for, from what IR_QR gives. */
wf_value reflectors_product(wf_value factors, wf_value scales, int64_t columns);

/* Of a = q r, where q has as many columns as a's shorter side. */
void thin_qr_tangents(wf_value q, wf_value r, wf_value da, wf_value *dq, wf_value *dr);

#endif
