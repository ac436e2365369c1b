/* Finds, makes and removes placements. */
#include "ir/placement.h"

#include "ir/rewrite.h"

void ir_pin_to_host(const ir_region *region, int first) {
    for (int n = first; n < region->nodes.count; n++) {
        ir_node *node = region->nodes.at[n];
        node->location.on_host = true;
        for (int r = 0; r < node->region_count; r++) ir_pin_to_host(node->regions[r], 0);
    }
}

static bool places_a_node(const ir_region *region) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        if (node->location.on_host || ir_class_of(node) == CLASS_MOVE) return true;
        for (int r = 0; r < node->region_count; r++)
            if (places_a_node(node->regions[r])) return true;
    }
    return false;
}

bool ir_has_placements(const ir_module *module) {
    EACH (i, module->main->parameters)
        if (module->arguments[i].memory == IR_HOST_MEMORY) return true;
    EACH (i, module->main->results)
        if (module->results[i].memory == IR_HOST_MEMORY) return true;
    return places_a_node(module->main);
}

static bool drop_placement(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                           ir_value **results) {
    rewriter->builder->location.on_host = false;
    if (ir_class_of(node) != CLASS_MOVE) return false;
    results[0] = operands.at[0];
    return true;
}

ir_module *ir_drop_placements(ir_module *module) {
    if (!ir_has_placements(module)) return module;
    module = ir_rewrite(module, drop_placement, NULL);
    EACH (i, module->main->parameters) module->arguments[i].memory = IR_ANY_MEMORY;
    EACH (i, module->main->results) module->results[i].memory = IR_ANY_MEMORY;
    return module;
}
