/* How a CPU's contraction is tiled. */
#ifndef WEFT_CODEGEN_CPU_TILING_H
#define WEFT_CODEGEN_CPU_TILING_H

#include "codegen/cpu/cpu.h"

/* The items of its CONTRACT_TILING. */
enum {
    TILING_ROWS,       /* of the register tile, whose columns are a panel */
    TILING_BY_PANEL,   /* whether the stage's rows are its panels, and not those of the result */
    TILING_PACKS_ROWS, /* whether the left side lies along m, and is copied a block at a time */
};

static inline bool is_contraction(const stage *s) {
    return s->kernel_op == &cpu_contraction;
}

static inline bool rows_are_panels(const stage *s) {
    return is_contraction(s) && s->node->attrs[CONTRACT_TILING].at[TILING_BY_PANEL];
}

/* The instruction that adds an element times a vector of that type to a vector of sums. */
static inline const matrix_instruction *tile_instruction(const codegen_target *target,
                                                         wf_dtype dtype) {
    const matrix_instruction *found = target_matrix_instruction(target, dtype, dtype, false);
    ENSURE(found && found->m == 1 && found->k == 1);
    return found;
}

#endif
