/* What the kernel IR has only on a GPU. Grids and blocks have one dimension. */
#ifndef WEFT_CODEGEN_GPU_INSTRUCTIONS_H
#define WEFT_CODEGEN_GPU_INSTRUCTIONS_H

#include "codegen/kernel/kernel.h"

enum { WARP = 32 }; /* threads */

/* Both are i32. */
k_value *k_thread_index(kernel *k);
k_value *k_block_index(kernel *k);

/* Every thread of the block must reach it. */
void k_barrier(kernel *k);

/* The scalar x of the warp's thread `source`, an i32. Every thread of the warp must reach it. */
k_value *k_from_thread(k_value *x, k_value *source);

/* `op` is K_ADD, or for integers K_MIN, K_MAX, K_AND, K_OR or K_XOR. x has 4 or 8 bytes. */
void k_atomic(k_op op, k_address address, k_value *x);

/* A matrix instruction on a warp's fragments: this thread's sums, plus a times b. Those are u32
 * vectors of its share of the factors. */
k_value *k_matrix_multiply(const matrix_instruction *instruction, k_value *a, k_value *b,
                           k_value *sums);

#endif
