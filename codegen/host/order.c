/* Orders moves so that a value spends the least time on the device. The usual order, depth first,
 * would keep what is to leave until its first reader on the host, and might fetch every layer's
 * weights before the first layer runs. A move takes along the cheap nodes that go with it. */
#include "codegen/host/host.h"

#include "ir/builder.h"
#include "ir/query.h"

#include <stdlib.h>

typedef struct {
    ir_node *node;
    int position;
    int anchor; /* the position that it is to be next to: its own, unless it travels */
    bool travels;
} ordered_node;

typedef struct {
    arena *memory;
    const int *uses;
    ordered_node **makers; /* by a value's id */
    const ir_region *region;
} move_order;

static ordered_node *maker_of(const move_order *order, const ir_value *value) {
    return value->region == order->region ? order->makers[value->id] : NULL;
}

static bool is_cheap(const ir_node *node) {
    return ir_class_is_per_element(ir_class_of(node));
}

/* A move to the device, or a cheap node whose only arrays come from such moves. */
static bool arrives(const move_order *order, const ir_node *node) {
    if (!is_cheap(node)) return node->op == IR_TO_DEVICE;
    bool reads_arrival = false;
    EACH (i, node->operands) {
        const ir_value *operand = node->operands.at[i];
        const ordered_node *maker = maker_of(order, operand);
        if (maker && maker->travels)
            reads_arrival = true;
        else if (maker && operand->type.rank && !ir_splat_element(operand))
            return false;
    }
    return reads_arrival;
}

/* Each goes right before its first reader. */
static void delay_arrivals(const move_order *order, ordered_node *nodes, int count) {
    for (int n = 0; n < count; n++) {
        nodes[n].travels = arrives(order, nodes[n].node);
        if (nodes[n].travels) nodes[n].anchor = count;
    }
    for (int n = count - 1; n >= 0; n--) {
        const ir_node *node = nodes[n].node;
        ir_values inputs =
            ir_join_values(order->memory, node->operands, ir_captures(order->memory, node));
        EACH (i, inputs) {
            ordered_node *maker = maker_of(order, inputs.at[i]);
            if (maker && maker->travels && nodes[n].anchor < maker->anchor)
                maker->anchor = nodes[n].anchor;
        }
    }
}

/* A move to the host, and the cheap nodes that serve it alone, go right after what they read. */
static void hasten_departures(const move_order *order, ordered_node *nodes, int count) {
    for (int n = count - 1; n >= 0; n--) {
        const ir_node *node = nodes[n].node;
        nodes[n].travels |= node->op == IR_TO_HOST;
        for (int i = 0; nodes[n].travels && i < node->operands.count; i++) {
            ordered_node *maker = maker_of(order, node->operands.at[i]);
            if (maker && is_cheap(maker->node))
                maker->travels = order->uses[node->operands.at[i]->id] == 1;
        }
    }
    for (int n = 0; n < count; n++) {
        if (!nodes[n].travels) continue;
        nodes[n].anchor = -1;
        EACH (i, nodes[n].node->operands) {
            const ordered_node *maker = maker_of(order, nodes[n].node->operands.at[i]);
            if (maker && maker->anchor > nodes[n].anchor) nodes[n].anchor = maker->anchor;
        }
    }
}

static int earlier_first(const void *a, const void *b) {
    const ordered_node *first = a, *second = b;
    if (first->anchor != second->anchor) return first->anchor - second->anchor;
    return first->position - second->position;
}

typedef void anchor_rule(const move_order *order, ordered_node *nodes, int count);

static void reorder(move_order *order, ir_region *region, anchor_rule *choose_anchors) {
    if (!region->nodes.count) return;
    ordered_node *nodes = NEW_ARRAY(order->memory, ordered_node, region->nodes.count);
    EACH (n, region->nodes) {
        ir_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++)
            reorder(order, node->regions[r], choose_anchors);
        nodes[n] = (ordered_node){node, n, n};
        EACH (i, node->results) order->makers[node->results.at[i]->id] = &nodes[n];
    }
    order->region = region;
    choose_anchors(order, nodes, region->nodes.count);
    qsort(nodes, (size_t)region->nodes.count, sizeof *nodes, earlier_first);
    EACH (n, region->nodes) region->nodes.at[n] = nodes[n].node;
}

void order_moves(const ir_module *module, const int *uses) {
    move_order order = {module->memory, uses,
                        NEW_ARRAY(module->memory, ordered_node *, module->value_count)};
    reorder(&order, module->main, delay_arrivals);
    reorder(&order, module->main, hasten_departures);
}
