/* The schedule for CPUs. A stage is one function, which a thread calls for a range of rows. The
 * folder of an architecture adds what its instructions can do, and their LLVM IR. */
#ifndef WEFT_CODEGEN_CPU_CPU_H
#define WEFT_CODEGEN_CPU_CPU_H

#include "codegen/kernel_op.h"
#include "codegen/schedule.h"

/* Completes a target whose vector_bytes are set, for a core with those caches. The architecture
 * may then change any cost, add matrix instructions, and list other kernel ops. */
void cpu_complete_target(codegen_target *target, int64_t l1_bytes, int64_t l2_bytes);
target_costs cpu_costs(int64_t l1_bytes, int64_t l2_bytes);

extern const kernel_op cpu_contraction, cpu_panels, cpu_scan, cpu_scatter, cpu_sort, cpu_sort_keys;
extern const kernel_op cpu_eigh, cpu_svd, cpu_fourier, cpu_merge_keys, cpu_attention,
    cpu_join_columns;

/* Whether weft.sort_keys keeps so few of a long row that it selects them, and sorts no others. */
bool selects_keys(const codegen_target *target, ir_type keys, int64_t keep);
ir_rule cpu_prepare_sort_keys;

/* The schedule's functions. */
ir_value *cpu_tile(ir_builder *b, const contraction_operand sides[2], const codegen_target *target,
                   bool transposed_next, bool allows_tf32);
bool cpu_can_chain(const stage *s);
bool cpu_fits(const codegen_target *target, const launch *l, const stage *s, int64_t rows,
              int64_t passed_bytes);
void cpu_plan_launch(struct planner *p, const launch *l);

/* Maps and reductions, or an update or a scan. */
stage_emitter cpu_loops;

/* Ends a kernel that computes the rows from k_parameter 0 up to k_parameter 1. */
stage_kernel cpu_finish(evaluator *e, int64_t rows, int64_t granule);

#endif
