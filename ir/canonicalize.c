/* Orders nodes depth first from the effects and the results, operands in order. What is not reached
 * is dead. The search fills shallow copies of the regions, which the rewriter then renumbers. */
#include "ir/barriers.h"
#include "ir/passes.h"
#include "ir/query.h"
#include "ir/rewrite.h"

typedef struct {
    ir_node *node;
    const ir_region *region;
    bool is_ready; /* all that it needs has been placed */
} visit;

typedef struct {
    arena *scratch;
    table copies; /* by the address of a region */
    bool *seen;   /* by the id of a node's first result */
    LIST(visit) stack;
    int barriers;
} search;

static ir_region *copy_of(search *order, const ir_region *region) {
    void **copy = table_slot(&order->copies, &region, sizeof(ir_region *));
    if (!*copy) {
        ir_region blank = {.parameters = region->parameters, .results = region->results};
        *copy = COPY_ARRAY(order->scratch, ir_region, &blank, 1);
    }
    return *copy;
}

/* Everything is pushed in reverse, to be visited in order. */
static void push_values(search *order, ir_values values) {
    for (int i = values.count; i--;) {
        const ir_value *value = values.at[i];
        if (value->node)
            PUSH(order->scratch, order->stack, (visit){value->node, value->region, false});
    }
}

static void push_roots(search *order, const ir_region *region) {
    push_values(order, region->results);
    for (int n = region->nodes.count; n--;)
        if (ir_has_effect(region->nodes.at[n]))
            PUSH(order->scratch, order->stack, (visit){region->nodes.at[n], region, false});
}

static void push_needs(search *order, ir_node *node, const ir_region *region) {
    if (node->results.count) { /* a node without results is reached only once, as a root */
        bool *seen = &order->seen[node->results.at[0]->id];
        if (*seen) return;
        *seen = true;
    }
    PUSH(order->scratch, order->stack, (visit){node, region, true});
    for (int i = node->region_count; i--;) push_roots(order, node->regions[i]);
    push_values(order, node->operands);
}

static void place(search *order, ir_node *node, const ir_region *region) {
    if (node->region_count) {
        ir_region **regions = NEW_ARRAY(order->scratch, ir_region *, node->region_count);
        for (int i = 0; i < node->region_count; i++) regions[i] = copy_of(order, node->regions[i]);
        node = COPY_ARRAY(order->scratch, ir_node, node, 1);
        node->regions = regions;
    }
    order->barriers += node->op == IR_BARRIER;
    ir_region *copy = copy_of(order, region);
    PUSH(order->scratch, copy->nodes, node);
}

ir_module *ir_canonicalize(const ir_module *module) {
    arena *scratch = arena_child(module->memory);
    search order = {.scratch = scratch,
                    .copies = {.memory = scratch},
                    .seen = NEW_ARRAY(scratch, bool, module->value_count)};
    push_roots(&order, module->main);
    while (order.stack.count) {
        visit next = order.stack.at[--order.stack.count];
        (next.is_ready ? place : push_needs)(&order, next.node, next.region);
    }
    ir_module ordered = *module;
    ordered.main = copy_of(&order, module->main);
    ir_module *canonical = ir_rewrite(&ordered, NULL, NULL);
    if (order.barriers > 1) {
        order_by_barriers(scratch, canonical);
        canonical = ir_supersede(canonical, ir_rewrite(canonical, NULL, NULL));
    }
    arena_release(scratch);
    return canonical;
}
