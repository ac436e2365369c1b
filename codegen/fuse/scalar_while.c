/* Which while loops become one function with their state in registers: those whose state is a few
 * elements, but for large arrays of which a step reads and writes only a few.
 *
 * Such a step computes all its branches and selects among their results. It makes its writes last,
 * so a read of an updated array selects between the new elements and the old. */
#include "codegen/fuse/passes.h"

/* Costs are in instructions. A launch or a mispredicted branch takes some tens of cycles, which
 * bounds what is worth computing in vain. Each read of an updated array may repeat the update. */
enum { MOST_COST = 1500, MOST_BRANCH_COST = 150, MOST_READS_OF_UPDATES = 6 };
enum { TOO_COSTLY = MOST_COST + 1 };

static bool is_small(const ir_value *value) {
    return ir_elements(value->type) <= MOST_SCALAR_ELEMENTS;
}

bool is_state_in_memory(const ir_node *loop, int index) {
    return !is_small(loop->results.at[index]);
}

const ir_value *before_writes(const ir_value *value, const ir_region *region) {
    while (value && value->node && value->region == region) {
        const ir_node *node = value->node;
        if (node->op == IR_CASE) {
            int index = value->index;
            value = before_writes(node->regions[0]->results.at[index], node->regions[0]);
            for (int r = 1; r < node->region_count; r++)
                if (before_writes(node->regions[r]->results.at[index], node->regions[r]) != value)
                    return NULL;
        } else if (node->op == IR_RESHAPE ||
                   (node->op == IR_DYNAMIC_UPDATE_SLICE && is_small(node->operands.at[1]))) {
            value = node->operands.at[0];
        } else {
            return NULL;
        }
    }
    return value;
}

typedef struct {
    const fusion *fused;
    int reads_of_updates;
} costing;

static int64_t region_cost(costing *c, const ir_region *region);

static int64_t branches_cost(costing *c, const ir_node *node) {
    int64_t cost = 0;
    for (int r = 0; r < node->region_count && cost <= MOST_BRANCH_COST; r++)
        cost += node->results.count + region_cost(c, node->regions[r]);
    return cost <= MOST_BRANCH_COST ? cost : TOO_COSTLY;
}

/* With every element written out. */
static int64_t unrolled_cost(costing *c, const ir_node *node) {
    if (node->op == IR_CASE) return branches_cost(c, node);
    if (node->results.count != 1) return TOO_COSTLY;
    const ir_value *result = node->results.at[0];
    if (ir_class_of(node) == CLASS_LAYOUT || ir_class_of(node) == CLASS_SOURCE) return 1;
    if (node->op == IR_UNDEFINED && !is_small(result)) return 0;
    if (node->op == IR_DYNAMIC_UPDATE_SLICE && !is_small(result))
        return is_small(node->operands.at[1]) ? ir_elements(node->operands.at[1]->type)
                                              : TOO_COSTLY;
    bool unrolls = ir_class_of(node) == CLASS_ELEMENTWISE || node->op == IR_REDUCE ||
                   node->op == IR_DYNAMIC_UPDATE_SLICE || node->op == IR_STORE;
    int64_t elements =
        ir_elements(node->operands.count ? node->operands.at[0]->type : result->type);
    if (!unrolls || elements > (int64_t)4 * MOST_SCALAR_ELEMENTS) return TOO_COSTLY;
    return elements * (1 + node_cost(node));
}

/* An updated array that is not a region's result has one use that carries it on, or else is read.
 */
static int count_reads_of_updates(const costing *c, const ir_node *node) {
    if (node->op != IR_CASE && node->op != IR_DYNAMIC_UPDATE_SLICE) return 0;
    bool starts_undefined = ir_is(node->operands.at[0], IR_UNDEFINED);
    int reads = 0;
    EACH (i, node->results)
        if (!is_small(node->results.at[i]))
            reads += c->fused->facts[node->results.at[i]->id].uses - 1 + starts_undefined;
    return reads;
}

static int64_t region_cost(costing *c, const ir_region *region) {
    int64_t cost = 0;
    for (int i = 0; i < region->nodes.count && cost <= MOST_COST; i++) {
        cost += unrolled_cost(c, region->nodes.at[i]);
        c->reads_of_updates += count_reads_of_updates(c, region->nodes.at[i]);
    }
    return cost;
}

bool is_scalar_while(const ir_node *node, const fusion *fused) {
    if (node->op != IR_WHILE) return false;
    const ir_region *body = node->regions[1];
    costing c = {fused};
    int64_t cost = region_cost(&c, node->regions[0]) + region_cost(&c, body);
    if (c.reads_of_updates > MOST_READS_OF_UPDATES || cost * (1 + c.reads_of_updates) > MOST_COST)
        return false;
    EACH (i, node->results)
        if (is_state_in_memory(node, i) &&
            before_writes(body->results.at[i], body) != body->parameters.at[i])
            return false;
    return true;
}
