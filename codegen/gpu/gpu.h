/* The schedule for GPUs. A launch is one kernel, started on a grid of blocks of threads. The folder
 * of an architecture adds what its instructions can do, and their LLVM IR. */
#ifndef WEFT_CODEGEN_GPU_GPU_H
#define WEFT_CODEGEN_GPU_GPU_H

#include "codegen/kernel_op.h"
#include "codegen/schedule.h"
#include "program/matmul.h"

/* Gives a target all that GPUs have in common. */
void gpu_complete_target(codegen_target *target);

extern const kernel_op gpu_contraction, gpu_scan, gpu_scatter, gpu_sort, gpu_sort_keys;
extern const kernel_op gpu_eigh, gpu_svd, gpu_fourier, gpu_factors;
extern const kernel_op gpu_attention;
extern const kernel_op gpu_merge_splits, gpu_merge, gpu_count_digits, gpu_move_by_digit;
extern const kernel_op gpu_join_columns;
ir_rule gpu_prepare_scatter;

/* The schedule's functions. */
ir_value *gpu_multiply(ir_rewriter *rewriter, const contraction_operand sides[2], wf_dtype result,
                       bool transposed_next, bool allows_tf32);
int64_t gpu_reduction_block(const codegen_target *target, ir_type operand, ir_ints dimensions,
                            int64_t cost);
bool gpu_can_chain(const stage *s);
bool gpu_fits(const codegen_target *target, const launch *l, const stage *s, int64_t rows,
              int64_t passed_bytes);
void gpu_plan_launch(struct planner *p, const launch *l);
void gpu_revise_steps(struct planner *p);

/* Whether the stage is one plain matrix product, worth a library's call. If so, `buffers` are its
 * two factors and its result. */
bool gpu_plain_matmul(arena *memory, const fusion *fused, const stage *s, program_matmul *matmul,
                      const ir_value **buffers);

#endif
