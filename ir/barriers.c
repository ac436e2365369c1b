/* A region's barriers are numbered from 1, and a node's phase is that of the last one that it
 * depends on. A node that depends on none waits for the phase of its first user. */
#include "ir/barriers.h"

#include "ir/builder.h"
#include "ir/query.h"

#include <stdlib.h>

enum { NOT_USED = -1 };

typedef struct {
    ir_node *node;
    ir_values inputs;
    int position, phase;
    int first_use; /* the earliest phase among its users */
} phased_node;

typedef struct {
    arena *scratch;
    phased_node **makers; /* by a value's id */
} barrier_order;

static phased_node *maker_in(const barrier_order *order, const ir_region *region,
                             const ir_value *value) {
    return value->region == region ? order->makers[value->id] : NULL;
}

static void find_phases(const barrier_order *order, const ir_region *region, phased_node *nodes) {
    int barriers = 0, last_effect = 0;
    EACH (n, region->nodes) {
        ir_node *node = region->nodes.at[n];
        ir_values inputs =
            ir_join_values(order->scratch, node->operands, ir_captures(order->scratch, node));
        bool has_effect = ir_has_effect(node);
        int phase = has_effect ? last_effect : 0;
        EACH (i, inputs) {
            const phased_node *maker = maker_in(order, region, inputs.at[i]);
            if (maker && maker->phase > phase) phase = maker->phase;
        }
        if (node->op == IR_BARRIER) phase = ++barriers;
        if (has_effect) last_effect = phase;
        nodes[n] = (phased_node){node, inputs, n, phase, has_effect ? phase : NOT_USED};
        EACH (i, node->results) order->makers[node->results.at[i]->id] = &nodes[n];
    }
}

static void delay_until_used(const barrier_order *order, const ir_region *region,
                             phased_node *nodes) {
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        phased_node *user = &nodes[n];
        if (!user->phase && user->first_use != NOT_USED) user->phase = user->first_use;
        EACH (i, user->inputs) {
            phased_node *maker = maker_in(order, region, user->inputs.at[i]);
            if (maker && (maker->first_use == NOT_USED || user->phase < maker->first_use))
                maker->first_use = user->phase;
        }
    }
}

static int earlier_first(const void *a, const void *b) {
    const phased_node *first = a, *second = b;
    if (first->phase != second->phase) return first->phase - second->phase;
    return first->position - second->position;
}

static void order_region(const barrier_order *order, ir_region *region) {
    int barriers = 0;
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        barriers += node->op == IR_BARRIER;
        for (int r = 0; r < node->region_count; r++) order_region(order, node->regions[r]);
    }
    if (barriers < 2) return;
    phased_node *nodes = NEW_ARRAY(order->scratch, phased_node, region->nodes.count);
    find_phases(order, region, nodes);
    delay_until_used(order, region, nodes);
    qsort(nodes, (size_t)region->nodes.count, sizeof *nodes, earlier_first);
    EACH (n, region->nodes) region->nodes.at[n] = nodes[n].node;
}

void order_by_barriers(arena *scratch, ir_module *module) {
    barrier_order order = {scratch, NEW_ARRAY(scratch, phased_node *, module->value_count)};
    order_region(&order, module->main);
}
