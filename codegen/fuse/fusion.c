/* Fusion's steps in order, and small questions about stages. */
#include "codegen/fuse/passes.h"

#include "codegen/fuse/extents.h"
#include "codegen/host/host.h"
#include "ir/placement.h"
#include "ir/query.h"

#include <string.h>

launch_list fuse_region(fusion *fused, const ir_region *region) {
    return form_launches(fused, order_stages(fused, form_stages(fused, region), region), region);
}

fusion *fuse(const ir_module *module, const codegen_target *target) {
    bool *on_host = NULL;
    if (target_has(target, HAS_OWN_MEMORY) && ir_has_placements(module))
        module = lower_moves(module, &on_host);
    fusion *fused = NEW(module->memory, fusion);
    *fused = (fusion){.memory = module->memory, .module = module, .target = target};
    fused->facts = NEW_ARRAY(module->memory, value_facts, module->value_count);
    const int *uses = ir_count_uses(module);
    for (int id = 0; id < module->value_count; id++) fused->facts[id].uses = uses[id];
    fused->analysis_space = NEW(module->memory, index_space);
    fused->analysis_space->k = k_create(module->memory, target);
    fused->extents = find_extents(module);
    choose_stored(fused);
    for (int id = 0; on_host && id < module->value_count; id++) {
        fused->facts[id].on_host = on_host[id];
        fused->facts[id].frees_many |= on_host[id];
    }
    fused->main = fuse_region(fused, module->main);
    return fused;
}

const ir_value *stored_origin(const ir_value *value) {
    while (ir_is(value, IR_RESHAPE) || ir_is(value, IR_BARRIER))
        value = value->node->operands.at[value->index];
    return value;
}

bool updates_in_place(const stage *s, int index) {
    if (s->kind == STAGE_SCALAR_WHILE) return is_state_in_memory(s->node, index);
    if (s->kernel_op) return s->kernel_op->updates_in_place;
    return s->node && s->node->op == IR_DYNAMIC_UPDATE_SLICE;
}

bool reads_host_memory(const fusion *fused, const stage *s) {
    EACH (i, s->inputs)
        if (fused->facts[s->inputs.at[i]->id].on_host) return true;
    return false;
}

int64_t stage_output_bytes(const stage *s) {
    int64_t bytes = 0;
    EACH (i, s->outputs) bytes += ir_bytes(s->outputs.at[i]->type);
    return bytes;
}

bool stage_is_light(const stage *s) {
    return s->kind == STAGE_LOOPS || (s->kernel_op && s->kernel_op->is_light);
}

int value_list_find(value_list list, const ir_value *value) {
    EACH (i, list)
        if (list.at[i] == value) return i;
    return -1;
}

const ir_node *stage_main_node(const stage *s) {
    if (s->node) return s->node;
    return s->reductions.count ? s->reductions.at[0] : s->maps.at[s->maps.count - 1]->node;
}

const char *stage_name(const stage *s) {
    return strchr(ir_ops[stage_main_node(s)->op].name, '.') + 1;
}
