/* The functions of the cases that are about loops and small matrices. */
#ifndef WEFT_TESTS_CUDA_LOOP_CASES_H
#define WEFT_TESTS_CUDA_LOOP_CASES_H

#include "weft/weft.h"

/* Steps [trips, batch, width], and weights [2 width, 2 width]. */
wf_fn recurrent_cell;
/* A matrix, until its sum is small. */
wf_fn halving;
/* A matrix, and an index for each of its rows. */
wf_fn mixed_trips;
/* [batch, length], and a scalar state that comes from a kernel and goes to another. */
wf_fn diffusion;
/* Queries so few that one warp has them, and keys, which another stage gives to several warps. */
wf_fn repeated_attention;
/* A matrix too large for a block, with a counter that its kernel reads. */
wf_fn counted_turns;
/* [batch, side, side] and [batch, side, sides]. The first is given a heavy diagonal. */
wf_fn batched_solve, batched_cholesky, batched_qr, repeated_solve;
wf_fn batched_eigenvalues, batched_singular_values;

#endif
