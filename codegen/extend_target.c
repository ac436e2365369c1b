/* Whether a module is worth asking the operating system for a matrix unit. */
#include "codegen/codegen.h"

typedef struct {
    bool has_product, has_narrow_value;
} findings;

static void note_values(ir_values values, findings *found) {
    EACH (i, values) {
        wf_dtype dtype = values.at[i]->type.dtype;
        found->has_narrow_value |= dtype == WF_I8 || dtype == WF_U8 || dtype == WF_BF16;
    }
}

static void survey(const ir_region *region, findings *found) {
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        found->has_product |= node->op == IR_DOT || node->op == IR_CONVOLUTION;
        note_values(node->operands, found);
        for (int r = 0; r < node->region_count; r++) survey(node->regions[r], found);
    }
}

void codegen_extend_target(codegen_target *target, const ir_module *module) {
    if (!target->add_matrix_unit) return;
    findings found = {0};
    survey(module->main, &found);
    if (found.has_product && found.has_narrow_value) target->add_matrix_unit(target);
    target->add_matrix_unit = NULL;
}
