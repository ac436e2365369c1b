/* Regions of scalars, applied to whole arrays. */
#include "codegen/lower/lower.h"

#include "support/hash.h"

typedef struct {
    ir_rewriter *rewriter;
    const ir_region *region;
    ir_values arguments;
    table made; /* by an old value's id */
} application;

static ir_value *array_of(application *a, const ir_value *value) {
    ir_builder *b = a->rewriter->builder;
    ir_type type = ir_tensor(value->type.dtype, ir_shape(a->arguments.at[0]->type));
    const ir_node *node = value->node;
    if (ir_is(value, IR_CONSTANT)) return ir_fill(b, type, node->data);
    if (value->region != a->region)
        return ir_broadcast(b, a->rewriter->map[value->id], ir_shape(type), IR_NO_INTS);
    if (!node) return a->arguments.at[value->index];
    if (ir_class_of(node) == CLASS_LAYOUT) return array_of(a, node->operands.at[0]);
    ir_value *made = table_find(&a->made, &value->id, sizeof value->id);
    if (made) return made;
    ir_value *inputs[3];
    EACH (i, node->operands) inputs[i] = array_of(a, node->operands.at[i]);
    made = build_lowered(b, node->op, (ir_values){node->operands.count, inputs}, node->attrs, type);
    *table_slot(&a->made, &value->id, sizeof value->id) = made;
    return made;
}

ir_value *apply_to_arrays(ir_rewriter *rewriter, const ir_region *region, const ir_value *value,
                          ir_values arguments) {
    application a = {rewriter, region, arguments, {.memory = rewriter->builder->module->memory}};
    return array_of(&a, value);
}
