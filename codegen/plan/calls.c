/* Plans calls out of the program. */
#include "codegen/plan/planner.h"

#include "codegen/host/host.h"
#include "ir/call.h"

static program_span add_attribute(planner *p, const void *bytes, size_t size) {
    if (p->strings.size + size >= INT32_MAX)
        error_raise(WF_ERROR_LIMIT, "the attributes of calls are past the limit of 2 GiB");
    program_span span = {(int32_t)p->strings.size, (int32_t)size};
    if (size) text_append(&p->strings, bytes, size);
    text_append(&p->strings, "", 1);
    return span;
}

int add_call_step(planner *p, const call_request *request) {
    storage **buffers = NEW_ARRAY(p->memory, storage *, request->buffers.count);
    EACH (i, request->buffers) buffers[i] = storage_of(p, request->buffers.at[i]);
    int step = add_step(p, STEP_CALL, request->buffers.count, buffers);
    ir_ints signature = request->signature;
    if (!signature.count) signature = ir_signature_of(p->memory, request->buffers);
    program_call call = {.name = add_string(p, request->name),
                         .operand_count = request->operand_count,
                         .types = add_numbers(p, signature)};
    call.attribute = add_attribute(p, request->attribute, request->attribute_size);
    p->out->steps.at[step].call = p->out->calls.count;
    PUSH(p->memory, p->out->calls, call);
    return step;
}

void plan_call(planner *p, const stage *s) {
    const ir_node *node = s->node;
    EACH (i, node->results)
        p->values[node->results.at[i]->id].storage = new_storage_like(p, node->results.at[i]);
    ir_call call = {BUILTIN_PREFIX "print", node->data, node->data_size};
    if (ir_is_call(node)) call = ir_call_of(node);
    call_request request = {.name = call.name,
                            .buffers = ir_join_values(p->memory, node->operands, node->results),
                            .operand_count = node->operands.count,
                            .attribute = call.attribute,
                            .attribute_size = call.attribute_size};
    if (ir_is_call(node)) request.signature = ir_call_signature(p->memory, node);
    for (int i = 0; is_host_part(node) && i < node->operands.count; i++) {
        const storage *operand = storage_of(p, node->operands.at[i]);
        ENSURE(operand->on_host || !operand->buffer.bytes);
    }
    int step = add_call_step(p, &request);
    describe_step(p, step, s->launch);
    p->out->steps.at[step].name = p->out->calls.at[p->out->steps.at[step].call].name;
}
