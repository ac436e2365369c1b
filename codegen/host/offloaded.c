/* Finds the values that are in the host's memory: those that are put there, what only rearranges or
 * updates one, and the state of a loop or the result of a branch that is ever one. */
#include "codegen/host/host.h"

#include "ir/call.h"

typedef struct {
    bool *is_offloaded;
    bool has_new_state; /* so that regions which were visited before must be again */
} offload_search;

bool is_host_part(const ir_node *node) {
    return ir_is_call(node) && !strcmp(ir_call_of(node).name, HOST_PART_CALL);
}

static bool follows_from_operands(const bool *is_offloaded, const ir_node *node, int index) {
    ir_value *const *operands = node->operands.at;
    switch (node->op) {
    case IR_TO_HOST: return true;
    case IR_BARRIER:
    case IR_SCATTER: return is_offloaded[operands[index]->id];
    case IR_DYNAMIC_UPDATE_SLICE:
        return is_offloaded[operands[0]->id] || is_offloaded[operands[1]->id];
    case IR_WHILE:
        return is_offloaded[operands[index]->id] ||
               is_offloaded[node->regions[1]->results.at[index]->id];
    case IR_CASE:
        for (int r = 0; r < node->region_count; r++)
            if (is_offloaded[node->regions[r]->results.at[index]->id]) return true;
        return false;
    default:
        if (ir_class_of(node) == CLASS_LAYOUT) return is_offloaded[operands[0]->id];
        return is_host_part(node);
    }
}

static void search_region(offload_search *search, const ir_region *region) {
    bool *is_offloaded = search->is_offloaded;
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++) search_region(search, node->regions[r]);
        EACH (i, node->results) {
            int id = node->results.at[i]->id;
            if (is_offloaded[id] || !follows_from_operands(is_offloaded, node, i)) continue;
            is_offloaded[id] = true;
            if (node->op != IR_WHILE) continue;
            for (int r = 0; r < node->region_count; r++)
                is_offloaded[node->regions[r]->parameters.at[i]->id] = true;
            search->has_new_state = true;
        }
    }
}

bool *find_offloaded(const ir_module *module) {
    offload_search search = {NEW_ARRAY(module->memory, bool, module->value_count), true};
    EACH (i, module->main->parameters)
        search.is_offloaded[module->main->parameters.at[i]->id] =
            module->arguments[i].memory == IR_HOST_MEMORY;
    while (search.has_new_state) {
        search.has_new_state = false;
        search_region(&search, module->main);
    }
    return search.is_offloaded;
}
