/* The parts of a weft.attention, and what reports say of it. */
#include "codegen/attention/attention.h"

#include "support/integer.h"

attention attention_of(arena *memory, const ir_node *node) {
    const int64_t *domain = node->attrs[ATTENTION_DOMAIN].at;
    const ir_region *region = node->regions[0];
    attention op = {.batch = domain[0],
                    .rows = domain[1],
                    .columns = domain[2],
                    .dtype = region->parameters.at[0]->type.dtype,
                    .region = region};
    ir_value *const *operand = node->operands.at;
    int parameter = 0;
    for (; parameter < ir_attr(node, ATTENTION_SOURCES); parameter++, operand += 2)
        PUSH(memory, op.sources,
             (attention_source){operand[0], operand[1], region->parameters.at[parameter]});
    EACH (i, node->results) {
        attention_sink sink = {.kind = (sink_kind)node->attrs[ATTENTION_SINKS].at[i],
                               .term = region->results.at[i],
                               .result = node->results.at[i]};
        if (sink_reduces(sink.kind)) sink.total = region->parameters.at[parameter++];
        PUSH(memory, op.sinks, sink);
    }
    for (; parameter < region->parameters.count; parameter++)
        PUSH(memory, op.inputs, (attention_input){*operand++, region->parameters.at[parameter]});
    EACH (i, op.sinks)
        if (!sink_reduces(op.sinks.at[i].kind)) op.sinks.at[i].factor = *operand++;
    if (!attention_is_masked(node)) return op;
    ir_value *const *given = region->results.at + op.sinks.count;
    op.first = *given++;
    op.end = *given++;
    op.is_exact = *given++;
    op.clear_first = *given++;
    op.clear_end = *given++;
    for (; given < region->results.at + region->results.count; given += 2)
        PUSH(memory, op.masks, (attention_mask){given[0], given[1]});
    return op;
}

static ir_region *end_region(ir_builder *b, const attention *op) {
    arena *memory = b->module->memory;
    value_list given = {0};
    EACH (i, op->sinks) PUSH(memory, given, op->sinks.at[i].term);
    const ir_value *range[] = {op->first, op->end, op->is_exact, op->clear_first, op->clear_end};
    for (int i = 0; op->first && i < COUNT_OF(range); i++) PUSH(memory, given, range[i]);
    EACH (i, op->masks) {
        PUSH(memory, given, op->masks.at[i].comparison);
        PUSH(memory, given, op->masks.at[i].when_clear);
    }
    return ir_end_region(b, (ir_values){given.count, (ir_value *const *)given.at});
}

ir_node *build_attention(ir_builder *b, const attention *op, const ir_type *types) {
    arena *memory = b->module->memory;
    ir_region *region = end_region(b, op);
    LIST(ir_value *) operands = {0};
    EACH (i, op->sources) {
        PUSH(memory, operands, op->sources.at[i].rows);
        PUSH(memory, operands, op->sources.at[i].columns);
    }
    EACH (i, op->inputs) PUSH(memory, operands, op->inputs.at[i].array);
    ir_dims kinds = {0};
    EACH (i, op->sinks) {
        ir_dims_push(&kinds, op->sinks.at[i].kind);
        if (op->sinks.at[i].factor) PUSH(memory, operands, op->sinks.at[i].factor);
    }
    ir_ints attrs[] = {[ATTENTION_DOMAIN] = IR_INTS(op->batch, op->rows, op->columns),
                       [ATTENTION_SOURCES] = IR_INTS(op->sources.count),
                       [ATTENTION_SINKS] = ir_dims_view(&kinds)};
    ir_request request = {.op = IR_ATTENTION,
                          .operands = {operands.count, operands.at},
                          .attrs = attrs,
                          .region_count = 1,
                          .regions = &region,
                          .type_count = op->sinks.count,
                          .types = types};
    return ir_build(b, &request);
}

double attention_depth(const ir_node *node) {
    int64_t depth = 0;
    for (int64_t i = 0; i < ir_attr(node, ATTENTION_SOURCES); i++)
        depth += node->operands.at[2 * i]->type.dims[2];
    EACH (i, node->results) {
        ir_type type = node->results.at[i]->type;
        if (!sink_reduces((sink_kind)node->attrs[ATTENTION_SINKS].at[i]))
            depth += type.dims[type.rank - 1];
    }
    return (double)depth;
}

void attention_describe(stage *s) {
    s->domain = s->node->attrs[ATTENTION_DOMAIN];
}

/* The ranges of columns are known only at run time. A mask is counted as hiding half. */
double attention_flops(const ir_node *node) {
    return (attention_is_masked(node) ? 1 : 2) * attention_depth(node);
}

void attention_print(text *out, const ir_node *node) {
    if (attention_is_masked(node)) text_format(out, " masked");
}
