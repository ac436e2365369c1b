/* Factorisations and solves of hard matrices, which every back end must get right. */
#ifndef WEFT_TESTS_RUNTIME_FACTOR_CASES_H
#define WEFT_TESTS_RUNTIME_FACTOR_CASES_H

#include "tests/runtime/spectral_cases.h"

/* With a mesh, whose one axis is x, the batch is split over it, and no bytes may move. */
void assert_lu(wf_context *context, wf_mesh *mesh, batch_type type);
void assert_qr(wf_context *context, wf_mesh *mesh, batch_type type, bool is_full);

/* These take squares of the type's rows. Its columns are the number of right-hand sides. */
void assert_cholesky(wf_context *context, wf_mesh *mesh, batch_type type);
void assert_solve(wf_context *context, wf_mesh *mesh, batch_type type);
void assert_triangular_solve(wf_context *context, wf_mesh *mesh, batch_type type, int flags);
void assert_tridiagonal_solve(wf_context *context, wf_mesh *mesh, batch_type type);

/* All of them, on a square. */
void assert_all_factors(wf_context *context, wf_mesh *mesh, wf_dtype dtype, int batch, int side);

#endif
