/* Finds the rows that each function is given, from the launches that call it. */
#include "codegen/plan/whole_rows.h"

#include "codegen/kernel/copy.h"

enum { UNSEEN = 0, VARIOUS = -1 };

static k_value *fix_parameter(kernel *copy, const k_value *original, k_value **operands,
                              void *rows) {
    (void)operands;
    if (original->op != K_PARAMETER) return NULL;
    return k_index(copy, original->number ? *(int64_t *)rows : 0);
}

void specialize_for_whole_rows(arena *memory, const program *planned, kernel_list kernels) {
    int64_t *rows = NEW_ARRAY(memory, int64_t, kernels.count);
    EACH (i, planned->steps) {
        const program_step *step = &planned->steps.at[i];
        bool is_one_block = step->rows && !step->parallel && step->block_rows >= step->rows &&
                            !step->needed.argument;
        EACH (j, step->kernels) {
            const program_kernel *use = &planned->kernels.at[step->kernels.first + j];
            int64_t given = is_one_block ? step->rows * use->rows_per_row : VARIOUS;
            int64_t *known = &rows[use->function];
            *known = *known == UNSEEN || *known == given ? given : VARIOUS;
        }
    }
    EACH (i, kernels) {
        if (rows[i] <= 0) continue;
        kernel *special = k_copy(arena_child(memory), kernels.at[i].body, fix_parameter, &rows[i]);
        arena_release(kernels.at[i].body->memory);
        kernels.at[i].hash = k_finish(special);
        kernels.at[i].body = special;
    }
}
