/* The kernel of a sort with a comparator. Threads share its rows. */
#include "codegen/cpu/cpu.h"
#include "codegen/element/merge_sort.h"

static stage_kernel emit_sort(arena *memory, const fusion *fused, const stage *s) {
    evaluator *e = evaluator_create(memory, fused, s);
    ir_type type = s->node->operands.at[0]->type;
    int64_t length = type.dims[ir_attr(s->node, SORT_DIMENSION)], rows = ir_elements(type) / length;
    k_value *row = k_for_about(k_parameter(e->k, 0), k_parameter(e->k, 1), 1, rows);
    emit_merge_sort(e, row, k_scratch(e->k, 2 * length * dtype_size(WF_I64)));
    k_end(e->k);
    return cpu_finish(e, rows, 1);
}

const kernel_op cpu_sort = {.op = IR_SORT, .emit = emit_sort};
