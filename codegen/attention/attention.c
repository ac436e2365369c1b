/* The parts of a weft.attention. */
#include "codegen/attention/attention.h"

attention attention_of(arena *memory, const ir_node *node) {
    const int64_t *domain = node->attrs[ATTENTION_DOMAIN].at;
    const ir_region *region = node->regions[0];
    attention op = {.batch = domain[0],
                    .rows = domain[1],
                    .columns = domain[2],
                    .dtype = node->results.at[0]->type.dtype,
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
    if (attention_is_masked(node)) {
        op.first = region->results.at[op.sinks.count];
        op.end = region->results.at[op.sinks.count + 1];
        op.is_exact = region->results.at[op.sinks.count + 2];
    }
    return op;
}
