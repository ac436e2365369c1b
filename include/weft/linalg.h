/* Solves, determinants and factorisations, with NumPy's names. A matrix is the last two axes, real
 * or complex, and the axes before them are a batch. Integers become floats. A right-hand side is a
 * matrix, or a vector if it has fewer axes than `a`; the two batches broadcast. A singular matrix
 * gives infinities or NaN, and no error. Any pointer may be NULL.
 *
 * Products, Cholesky factors, triangular solves, eigh and the SVD are in ops.h. */
#ifndef WEFT_LINALG_H
#define WEFT_LINALG_H

#include "weft/trace.h"

/* The x with a x = b, by LU. */
WF_API wf_value wf_solve(wf_value a, wf_value b);
WF_API wf_value wf_inv(wf_value a);

WF_API wf_value wf_det(wf_value a);
/* log |det a|, which does not overflow. The sign is det a over its size, or 0. */
WF_API wf_value wf_slogdet(wf_value a, wf_value *sign);

/* The shortest x that minimises |a x - b|, for `a` of any shape and rank. Singular values of up to
 * `cutoff` times the largest count as zero; a negative cutoff asks for the type's epsilon times the
 * longer side. The rank is an i32. If both sides are large, it needs LAPACK as wf_svd does. */
WF_API wf_value wf_lstsq(wf_value a, wf_value b, double cutoff, wf_value *rank);

/* Gives the i32 order of a's rows in which they equal l u. l has ones on its diagonal, and as many
 * columns as a's shorter side. */
WF_API wf_value wf_lu(wf_value a, wf_value *l, wf_value *u);

/* The upper triangular r with a = q r. q's columns are orthonormal: there are as many as a's
 * shorter side, or in the full factorisation q is square. r's diagonal is real, of either sign. */
WF_API wf_value wf_qr(wf_value a, wf_value *q);
WF_API wf_value wf_qr_full(wf_value a, wf_value *q);

/* The x with lower[i] x[i - 1] + diagonal[i] x[i] + upper[i] x[i + 1] = b[i], with pivoting. The
 * three broadcast together, and lower[0] and the last of upper are not read. b is a matrix if it
 * has more axes than they do. */
WF_API wf_value wf_solve_tridiagonal(wf_value lower, wf_value diagonal, wf_value upper, wf_value b);

#endif
