/* Questions that any target answers from its data. */
#include "codegen/target.h"

#include "rt/processor.h"
#include "support/dtype.h"
#include "support/error.h"

#include <stddef.h>

const matrix_instruction *target_matrix_instruction(const codegen_target *target, wf_dtype in,
                                                    wf_dtype out, bool may_cut) {
    for (const matrix_instruction *row = target->matrix_instructions; row->m; row++)
        if (row->in == in && row->out == out && (may_cut || !row->kept_mantissa_bits)) return row;
    return NULL;
}

static bool takes(const matrix_instruction *row, wf_dtype dtype) {
    if (row->in == dtype) return true;
    if (!dtype_is(row->in, KIND_INTEGER)) return false;
    return dtype == WF_I8 || (dtype == WF_U8 && (row->mixes_signs || dtype_size(row->in) > 1));
}

static const matrix_instruction *find_narrow(const codegen_target *target, wf_dtype left,
                                             wf_dtype right, wf_dtype out, int least_rows) {
    for (const matrix_instruction *row = target->matrix_instructions; row->m; row++)
        if (row->m >= least_rows && row->packing > 1 && row->out == out && takes(row, left) &&
            takes(row, right))
            return row;
    return NULL;
}

const matrix_instruction *target_narrow_instruction(const codegen_target *target, wf_dtype left,
                                                    wf_dtype right, wf_dtype out) {
    return find_narrow(target, left, right, out, 1);
}

const matrix_instruction *target_unit_instruction(const codegen_target *target, wf_dtype left,
                                                  wf_dtype right, wf_dtype out) {
    return find_narrow(target, left, right, out, 2);
}

void target_add_matrix_instruction(codegen_target *target, matrix_instruction instruction) {
    int count = 0;
    while (target->matrix_instructions[count].m) count++;
    ENSURE(count + 1 < MOST_MATRIX_INSTRUCTIONS);
    target->matrix_instructions[count] = instruction;
}

hash128 target_hash(const codegen_target *target) {
    return hash_bytes(target, offsetof(codegen_target, schedule));
}

bool target_runs_here(const codegen_target *target) {
    program_isa here = processor_isa();
    return target->isa.architecture == here.architecture &&
           !(target->isa.features & ~here.features);
}
