/* The usual order makes a value just before its first user, which for a move to the host would keep
 * the operand on the device all the while. A departure is such a move, with the cheap nodes that
 * serve it alone. It goes right after the last of the other nodes that it reads. */
#include "codegen/host/host.h"

#include <stdlib.h>

typedef struct {
    ir_node *node;
    int position;
    int after; /* the position that it is to follow: its own, unless it departs */
    bool departs;
} ordered_node;

typedef struct {
    arena *memory;
    const int *uses;
    ordered_node **makers; /* by a value's id */
} departure_order;

static ordered_node *maker_in(const departure_order *order, const ir_region *region,
                              const ir_value *value) {
    return value->region == region ? order->makers[value->id] : NULL;
}

static void find_departing(const departure_order *order, const ir_region *region,
                           ordered_node *nodes) {
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        nodes[n].departs |= nodes[n].node->op == IR_TO_HOST;
        if (!nodes[n].departs) continue;
        EACH (i, nodes[n].node->operands) {
            const ir_value *operand = nodes[n].node->operands.at[i];
            ordered_node *maker = maker_in(order, region, operand);
            if (maker && ir_class_is_per_element(ir_class_of(maker->node)))
                maker->departs = order->uses[operand->id] == 1;
        }
    }
}

static int earlier_first(const void *a, const void *b) {
    const ordered_node *first = a, *second = b;
    if (first->after != second->after) return first->after - second->after;
    return first->position - second->position;
}

static void order_region(const departure_order *order, ir_region *region) {
    ordered_node *nodes = NEW_ARRAY(order->memory, ordered_node, region->nodes.count);
    EACH (n, region->nodes) {
        ir_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++) order_region(order, node->regions[r]);
        nodes[n] = (ordered_node){node, n, n};
        EACH (i, node->results) order->makers[node->results.at[i]->id] = &nodes[n];
    }
    find_departing(order, region, nodes);
    EACH (n, region->nodes) {
        if (!nodes[n].departs) continue;
        nodes[n].after = -1;
        EACH (i, nodes[n].node->operands) {
            const ordered_node *maker = maker_in(order, region, nodes[n].node->operands.at[i]);
            if (maker && maker->after > nodes[n].after) nodes[n].after = maker->after;
        }
    }
    if (!region->nodes.count) return;
    qsort(nodes, (size_t)region->nodes.count, sizeof *nodes, earlier_first);
    EACH (n, region->nodes) region->nodes.at[n] = nodes[n].node;
}

void hasten_departures(const ir_module *module, const int *uses) {
    departure_order order = {module->memory, uses,
                             NEW_ARRAY(module->memory, ordered_node *, module->value_count)};
    order_region(&order, module->main);
}
