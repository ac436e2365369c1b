/* The kernel of a sort with a comparator. Threads share its rows. */
#include "codegen/cpu/cpu.h"
#include "codegen/element/merge_sort.h"

stage_kernel x86_sort(arena *memory, const fusion *fused, const stage *s) {
    if (s->node->op == IR_SORT_KEYS) return x86_sort_keys(memory, fused, s);
    evaluator *e = evaluator_create(memory, fused, s);
    ir_type type = s->node->operands.at[0]->type;
    int64_t length = type.dims[ir_attr(s->node, SORT_DIMENSION)], rows = ir_elements(type) / length;
    k_value *row = k_for(k_parameter(e->k, 0), k_parameter(e->k, 1), 1);
    e->k->current->trips = rows;
    emit_merge_sort(e, row, k_scratch(e->k, 2 * length * dtype_size(WF_I64)));
    k_end(e->k);
    return finish_stage_kernel(e, rows, 1);
}
