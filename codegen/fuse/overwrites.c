/* Follows results back through updates, loops and branches. */
#include "codegen/fuse/overwrites.h"

#include "codegen/fuse/passes.h"

/* Of the branches' sources the innermost, since one from outside a loop must outlast it. */
static const ir_value *branch_source(const fusion *fused, const ir_node *node, int index) {
    const ir_value *best = NULL;
    for (int r = 0; r < node->region_count; r++) {
        const ir_value *source = region_result_source(fused, node->regions[r], index);
        if (source && (!best || source->region->depth > best->region->depth)) best = source;
    }
    return best;
}

static const ir_value *overwritten_by(const fusion *fused, const ir_value *result) {
    const ir_node *node = result->node;
    switch (node->op) {
    case IR_CASE: return branch_source(fused, node, result->index);
    case IR_WHILE: {
        const ir_value *source = region_result_source(fused, node->regions[1], result->index);
        if (!source || source->region != node->regions[1]) return NULL;
        return stored_origin(node->operands.at[result->index]);
    }
    case IR_DYNAMIC_UPDATE_SLICE:
        return can_fold(node) ? NULL : stored_origin(node->operands.at[result->index]);
    default: {
        const kernel_op *entry = kernel_op_of(fused->target, node->op);
        if (!entry || !entry->updates_in_place) return NULL;
        return stored_origin(node->operands.at[result->index]);
    }
    }
}

const ir_value *region_result_source(const fusion *fused, const ir_region *region, int index) {
    const ir_value *value = stored_origin(region->results.at[index]);
    while (value && value->node && value->region == region) value = overwritten_by(fused, value);
    return value;
}

value_list overwritten_values(const fusion *fused, const ir_node *node) {
    value_list found = {0};
    EACH (i, node->results) {
        bool is_branch = node->op == IR_CASE;
        for (int r = 0; r < (is_branch ? node->region_count : 1); r++) {
            const ir_value *source = is_branch ? region_result_source(fused, node->regions[r], i)
                                               : overwritten_by(fused, node->results.at[i]);
            if (source) PUSH(fused->memory, found, source);
        }
    }
    return found;
}
