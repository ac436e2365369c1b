/* What the kernel IR has only on a GPU. Grids and blocks have one dimension. */
#ifndef WEFT_CODEGEN_GPU_INSTRUCTIONS_H
#define WEFT_CODEGEN_GPU_INSTRUCTIONS_H

#include "codegen/kernel/kernel.h"

enum { WARP = 32 }; /* threads */

/* What a launch must ask for: the block's shared memory, if a kernel cannot declare that much. */
static inline int64_t dynamic_shared_bytes(int64_t scratch_bytes) {
    enum { MOST_STATIC_BYTES = 48 << 10 };
    return scratch_bytes > MOST_STATIC_BYTES ? scratch_bytes : 0;
}

typedef enum {
#define INSTRUCTION(id, kind) GPU_##id,
#include "codegen/gpu/instructions.def"
#undef INSTRUCTION
    GPU_INSTRUCTION_COUNT
} gpu_instruction;

typedef enum {
    PURE,      /* it may be moved, and shared with an equal one */
    BY_WARP,   /* every thread of the warp must reach it */
    ON_MEMORY, /* it keeps its place among loads and stores */
} instruction_kind;

instruction_kind kind_of_instruction(gpu_instruction row);

/* A row of instructions.def, on operands of which the last may be NULL. An address is a buffer from
 * k_advance. k_instruction goes if its result is unused. k_command has none, and stays. */
typedef struct {
    k_value *at[K_MAX_OPERANDS];
} k_operands;
k_value *k_instruction(gpu_instruction row, wf_dtype dtype, int lanes, k_operands operands);
void k_command(kernel *k, gpu_instruction row, k_operands operands);

/* Both are i32. */
k_value *k_thread_index(kernel *k);
k_value *k_block_index(kernel *k);

/* Every thread of the block must reach it. */
void k_barrier(kernel *k);
/* The same, for a warp whose threads share memory with no others. */
void k_warp_barrier(kernel *k);

/* Starts a copy of a run of 4, 8 or 16 bytes, aligned to its size, from global to shared memory.
 * Where `from` has a mask, a scalar, and it is false, nothing is read and the run becomes zeros.
 * Without HAS_ASYNC_COPIES this is a load and a store, and the next two are nothing. */
void k_copy_async(wf_dtype dtype, k_address to, k_address from);
/* Makes a group of the copies that this thread has started since the last, if only of none. */
void k_commit_copies(kernel *k);
/* Waits for all this thread's groups but the latest `pending`. Others see them after a barrier. */
void k_await_copies(kernel *k, int pending);

/* A warp's load of 1, 2 or 4 matrices of 8 rows of 16 bytes from shared memory, as a u32 for each.
 * Thread 8 i + r gives the address of row r of matrix i. Thread 4 r + c gets word c of row r; or if
 * `transposed`, the 2-byte element r of rows 2 c and 2 c + 1. */
k_value *k_load_matrices(k_value *row, int count, bool transposed);

/* The same bytes as lanes of another size, the first lane lowest: 8 of bf16 as 4 of u32. */
k_value *k_regroup(k_value *x, wf_dtype dtype);
/* One vector of `count` equal scalars or vectors, a power of two. */
k_value *k_join(k_value *const *parts, int count);

/* Lane by lane, of f32. A factor for the tf32 matrix instruction, as u32; ties round outwards. */
k_value *k_round_to_tf32(k_value *x);
/* 2^x within 2 ulp, but 0 for a subnormal result. */
k_value *k_fast_exp2(k_value *x);

/* The x of the warp's thread `source`, an i32. Every thread of the warp must reach it. */
k_value *k_from_thread(k_value *x, k_value *source);

/* A u32 whose bit i is the condition of the warp's thread i. Likewise. */
k_value *k_ballot(k_value *condition);

/* Each gives what was there, of 4 or 8 bytes, and orders no other access. `op` is K_ADD, or for
 * integers K_MIN, K_MAX, K_AND, K_OR or K_XOR. Only integers are compared and swapped. */
k_value *k_atomic(k_op op, k_address address, k_value *x);
k_value *k_atomic_load(wf_dtype dtype, k_address address);
k_value *k_compare_and_swap(k_address address, k_value *expected, k_value *x);

/* A matrix instruction on a warp's fragments: this thread's sums, plus a times b. Those are u32
 * vectors of its share of the factors. */
k_value *k_matrix_multiply(const matrix_instruction *instruction, k_value *a, k_value *b,
                           k_value *sums);

#endif
