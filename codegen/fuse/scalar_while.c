/* Which while loops become one function with their state in registers: those whose state is a few
 * elements, but for large arrays that they only write a few elements of, as a scan does. */
#include "codegen/fuse/passes.h"

enum { MOST_COST = 1500 };

static bool is_small(const ir_value *value) {
    return ir_elements(value->type) <= MOST_SCALAR_ELEMENTS;
}

const ir_node *scalar_while_update(const ir_node *node, int index) {
    return is_small(node->results.at[index]) ? NULL : node->regions[1]->results.at[index]->node;
}

static bool is_only_written(const ir_node *node, int index, const fusion *fused) {
    const ir_node *update = scalar_while_update(node, index);
    const ir_value *state = node->regions[1]->parameters.at[index];
    return update && update->op == IR_DYNAMIC_UPDATE_SLICE && update->operands.at[0] == state &&
           is_small(update->operands.at[1]) && fused->facts[state->id].uses == 1 &&
           fused->facts[update->results.at[0]->id].uses == 1 &&
           fused->facts[node->regions[0]->parameters.at[index]->id].uses == 0;
}

/* With every element written out; past MOST_COST for a node that cannot be. */
static int64_t unrolled_cost(const ir_node *node) {
    if (node->results.count != 1) return MOST_COST + 1;
    const ir_value *result = node->results.at[0];
    if (ir_class_of(node) == CLASS_LAYOUT || ir_class_of(node) == CLASS_SOURCE) return 1;
    if (node->op == IR_DYNAMIC_UPDATE_SLICE && !is_small(result))
        return node->operands.at[0]->node ? MOST_COST + 1 : ir_elements(node->operands.at[1]->type);
    bool unrolls = ir_class_of(node) == CLASS_ELEMENTWISE || node->op == IR_REDUCE ||
                   node->op == IR_DYNAMIC_UPDATE_SLICE || node->op == IR_STORE;
    int64_t elements =
        ir_elements(node->operands.count ? node->operands.at[0]->type : result->type);
    if (!unrolls || elements > (int64_t)4 * MOST_SCALAR_ELEMENTS) return MOST_COST + 1;
    return elements * (1 + node_cost(node));
}

bool is_scalar_while(const ir_node *node, const fusion *fused) {
    if (node->op != IR_WHILE) return false;
    EACH (i, node->results)
        if (!is_small(node->results.at[i]) && !is_only_written(node, i, fused)) return false;
    int64_t cost = 0;
    for (int r = 0; r < node->region_count; r++)
        EACH (i, node->regions[r]->nodes) cost += unrolled_cost(node->regions[r]->nodes.at[i]);
    return cost <= MOST_COST;
}
