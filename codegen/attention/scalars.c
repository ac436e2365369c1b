/* The scalars of a weft.attention's region. */
#include "codegen/attention/scalars.h"

scalar_table tabulate_scalars(arena *memory, const attention *op) {
    const ir_region *region = op->region;
    int last_id = region->parameters.at[region->parameters.count - 1]->id;
    if (region->nodes.count) {
        int id = region->nodes.at[region->nodes.count - 1]->results.at[0]->id;
        if (id > last_id) last_id = id;
    }
    scalar_table scalars = {.first_id = region->parameters.at[0]->id};
    scalars.count = last_id + 1 - scalars.first_id;
    scalars.origins = NEW_ARRAY(memory, scalar_origin, scalars.count);
    EACH (i, op->sources)
        *origin_of(&scalars, op->sources.at[i].score) =
            (scalar_origin){.scores = 1U << i, .varies = true};
    EACH (i, op->sinks)
        if (op->sinks.at[i].total) origin_of(&scalars, op->sinks.at[i].total)->totals = 1U << i;
    EACH (i, op->inputs) {
        ir_value *array = op->inputs.at[i].array;
        *origin_of(&scalars, op->inputs.at[i].element) =
            (scalar_origin){.varies = array->type.rank == 3, .array = array};
    }
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        scalar_origin *own = origin_of(&scalars, node->results.at[0]);
        own->is_constant = true;
        EACH (j, node->operands) {
            const scalar_origin *operand = origin_of(&scalars, node->operands.at[j]);
            own->scores |= operand->scores;
            own->totals |= operand->totals;
            own->varies |= operand->varies;
            own->is_constant &= operand->is_constant;
        }
    }
    return scalars;
}

scalar_copier begin_region_like(ir_builder *b, const attention *op, const scalar_table *scalars,
                                attention *into) {
    *into = (attention){op->batch, op->rows, op->columns, op->dtype};
    ir_begin_region(b);
    return (scalar_copier){b, scalars, into,
                           .made = NEW_ARRAY(b->module->memory, ir_value *, scalars->count)};
}

scalar_copier begin_arrays(ir_builder *b, const attention *op, const scalar_table *scalars) {
    arena *memory = b->module->memory;
    int64_t shape[] = {op->batch, op->rows};
    return (scalar_copier){b, scalars, .shape = {2, COPY_ARRAY(memory, int64_t, shape, 2)},
                           .made = NEW_ARRAY(memory, ir_value *, scalars->count)};
}

void set_copy(const scalar_copier *copier, const ir_value *value, ir_value *copy) {
    copier->made[scalar_number(copier->scalars, value)] = copy;
}

ir_value *add_copied_input(const scalar_copier *copier, ir_value *array) {
    ir_value *element = ir_parameter(copier->b, (ir_type){.dtype = array->type.dtype});
    PUSH(copier->b->module->memory, copier->into->inputs, (attention_input){array, element});
    return element;
}

ir_value *copy_scalar(const scalar_copier *copier, const ir_value *value) {
    ir_value **made = &copier->made[scalar_number(copier->scalars, value)];
    if (*made) return *made;
    const ir_node *node = value->node;
    if (!node) {
        ir_value *array = origin_of(copier->scalars, value)->array;
        ENSURE(array);
        return *made = copier->into ? add_copied_input(copier, array) : array;
    }
    ir_type type = ir_tensor(value->type.dtype, copier->shape);
    if (node->op == IR_CONSTANT) return *made = ir_fill(copier->b, type, node->data);
    ir_value *operands[3];
    EACH (i, node->operands) operands[i] = copy_scalar(copier, node->operands.at[i]);
    ir_request request = {
        node->op, {node->operands.count, operands}, node->attrs, .type_count = 1, .types = &type};
    return *made = ir_build(copier->b, &request)->results.at[0];
}

void copy_clear_range(const scalar_copier *copier, const attention *op) {
    copier->into->clear_first = copy_scalar(copier, op->clear_first);
    copier->into->clear_end = copy_scalar(copier, op->clear_end);
    EACH (i, op->masks) {
        ir_value *comparison = copy_scalar(copier, op->masks.at[i].comparison);
        attention_mask mask = {comparison, copy_scalar(copier, op->masks.at[i].when_clear)};
        PUSH(copier->b->module->memory, copier->into->masks, mask);
    }
}
