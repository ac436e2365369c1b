/* Spectral decompositions of hard matrices, which every back end must get right. */
#ifndef WEFT_TESTS_RUNTIME_SPECTRAL_CASES_H
#define WEFT_TESTS_RUNTIME_SPECTRAL_CASES_H

#include "tests/runtime/matrices.h"

/* With a mesh, whose one axis is x, the batch is split over it, and no bytes may move. */
void assert_eigh(wf_context *context, wf_mesh *mesh, batch_type type);
void assert_svd(wf_context *context, wf_mesh *mesh, batch_type type, bool is_full);

/* eig, Schur, Hessenberg, tridiagonal reduction and pivoted QR, as JAX calls them. */
void assert_lapack_decompositions(wf_context *context, wf_mesh *mesh, wf_dtype dtype);

/* Whatever then needs LAPACK fails, unless this process has loaded it already. */
void hide_lapack(void);
/* Skips the test on a machine that has none. */
void require_lapack(void);

enum { MOST_RESULTS = 6 };

/* A custom call of one operand, with column-major layouts. `results` has a word for each: its
 * element type, r for real, c for complex, t for the operand's or i for i32, and then a digit for
 * each dimension after the batch. */
wf_jit *library_call(wf_context *context, batch_type type, const char *target, const char *config,
                     const char *results);

/* Consumes the jit, and fills `out`, which ends with NULL. */
void call_and_release(wf_jit *jit, wf_mesh *mesh, wf_array *a, wf_array *out[MOST_RESULTS + 1]);
void release_results(wf_array **out);

#endif
