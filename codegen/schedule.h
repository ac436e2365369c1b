/* How a kind of processor goes through a program's loops. Targets of one kind share a schedule:
 * cpu/ has one, and gpu/ another. */
#ifndef WEFT_CODEGEN_SCHEDULE_H
#define WEFT_CODEGEN_SCHEDULE_H

#include "codegen/lower/operand.h"
#include "codegen/stage_kernel.h"
#include "ir/rewrite.h"

struct planner;

struct target_schedule {
    /* Builds a weft.contract in the form that its kernel takes, and gives [batch, m, n].
     * `transposed_next` says that this is wanted as [batch, n, m]. */
    ir_value *(*tile)(ir_builder *b, const contraction_operand sides[2],
                      const codegen_target *target, bool transposed_next, bool allows_tf32);
    /* In place of `tile`, for a schedule that decides for itself whether to cut the depth. It may
     * round to `result`. */
    ir_value *(*multiply)(ir_rewriter *rewriter, const contraction_operand sides[2],
                          wf_dtype result, bool transposed_next, bool allows_tf32);

    /* How many elements one block of a long reduction or scan should combine for each of its
     * results, where an element has that cost. It is given by a schedule that shares any reducer
     * among threads, in order. */
    int64_t (*reduction_block)(const codegen_target *target, ir_type operand, ir_ints dimensions,
                               int64_t cost);

    /* Whether the stage can share a launch with others. If so it has an access analysis. */
    bool (*can_chain)(const stage *s);

    /* Whether the launch should take in the stage, with which it has `rows` in common and to which
     * it passes that many bytes. */
    bool (*fits)(const codegen_target *target, const launch *l, const stage *s, int64_t rows,
                 int64_t passed_bytes);

    /* The kernel of a STAGE_LOOPS or a STAGE_SCALAR_WHILE. */
    stage_emitter *emit;

    /* Adds the launch's step and kernels to the program, with the help of plan/planner.h. */
    void (*plan_launch)(struct planner *p, const launch *l);

    /* May change the steps with plan/edits.h, once all are planned. NULL to leave them. */
    void (*revise_steps)(struct planner *p);
};

#endif
