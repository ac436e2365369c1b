/* Sorts instructions by the rows of the CUDA programming guide's table of throughputs. */
#include "counts/units.h"

#include <string.h>

static bool is_f64(const ptx_type *type) {
    return type && type->format == &format_f64;
}

static count_kind kind_of_computation(const ptx_instruction *i) {
    ptx_compute *does = i->compute;
    if (does == bits_move || does == address_to_generic || does == address_from_generic)
        return COUNT_FREE;
    if (does == float_absolute || does == float_negate) return COUNT_FREE; /* operands' flags */
    if (does == float_divide || does == float_reciprocal || does == float_root ||
        does == float_reciprocal_root || does == float_exp2 || does == float_log2)
        return COUNT_SPECIAL;
    bool is_arithmetic = does == float_add || does == float_subtract || does == float_multiply ||
                         does == float_fused;
    if (does != bits_select && (is_f64(i->type) || is_f64(i->source))) return COUNT_F64;
    if (!is_arithmetic) return COUNT_INTEGER;
    return i->type->format == &format_f32 ? COUNT_F32 : COUNT_OTHER;
}

static count_kind kind_of(const ptx_instruction *i) {
    switch (i->action) {
    case DO_COMPUTE: return kind_of_computation(i);
    case DO_PACK:
    case DO_UNPACK: return COUNT_FREE;
    case DO_LOAD: return i->space == SPACE_PARAMETER ? COUNT_FREE : COUNT_OTHER;
    case DO_BARRIER: return COUNT_BARRIERS;
    case DO_MULTIPLY_MATRICES: return COUNT_TENSOR;
    default: return COUNT_OTHER;
    }
}

static double half_work(const ptx_instruction *i) {
    enum { HALF_BITS = 16, F64_COST = 16 };
    char *shape = strstr(i->form->words, "col m") + strlen("col ");
    double flops = 2;
    for (int side = 0; side < 3; side++) flops *= (double)strtol(shape + 1, &shape, 10);
    return flops * (is_f64(i->source) ? F64_COST : (double)i->source->bits / HALF_BITS);
}

count_kind count_instruction(const ptx_instruction *i, kernel_counts *counts) {
    count_kind kind = kind_of(i);
    counts->totals[kind]++;
    if (kind == COUNT_TENSOR) counts->totals[COUNT_HALF_WORK] += half_work(i);
    if (i->action == DO_SHUFFLE) counts->totals[COUNT_L1_WAVEFRONTS]++;
    return kind;
}

bool accesses_memory(const ptx_instruction *i) {
    return i->action == DO_LOAD || i->action == DO_STORE || i->action == DO_ATOMIC ||
           i->action == DO_COPY || i->action == DO_LOAD_MATRICES;
}
