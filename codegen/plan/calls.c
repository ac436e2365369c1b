/* Plans calls out of the program. */
#include "codegen/plan/planner.h"

static program_span add_types(planner *p, ir_values values) {
    LIST(int64_t) numbers = {0};
    EACH (i, values) {
        ir_type type = values.at[i]->type;
        PUSH(p->memory, numbers, type.dtype);
        PUSH(p->memory, numbers, type.rank);
        for (int d = 0; d < type.rank; d++) PUSH(p->memory, numbers, type.dims[d]);
    }
    return add_numbers(p, (ir_ints){numbers.count, numbers.at});
}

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
    program_call call = {.name = add_string(p, request->name),
                         .operand_count = request->operand_count,
                         .types = add_types(p, request->buffers)};
    call.attribute = add_attribute(p, request->attribute, request->attribute_size);
    p->out->steps.at[step].call = p->out->calls.count;
    PUSH(p->memory, p->out->calls, call);
    return step;
}

void plan_call(planner *p, const stage *s) {
    const ir_node *node = s->node;
    call_request request = {.name = BUILTIN_PREFIX "print",
                            .buffers = node->operands,
                            .operand_count = node->operands.count,
                            .attribute = node->data,
                            .attribute_size = node->data_size};
    describe_step(p, add_call_step(p, &request), s->launch);
}
