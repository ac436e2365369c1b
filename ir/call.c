/* Builds calls, and describes their buffers. */
#include "ir/call.h"

#include "support/text.h"

static void check_order(const ir_builder *builder, const char *name, ir_ints order, ir_type type) {
    bool is_permutation = order.count == type.rank;
    for (int d = 0; is_permutation && d < type.rank; d++)
        is_permutation = ir_ints_find(order, d) >= 0;
    if (!is_permutation)
        ir_raise(builder->location, WF_ERROR_TYPE,
                 "@%s: a layout of %s must name each of its dimensions once", name,
                 ir_type_name(type).text);
}

static ir_type type_in_order(arena *memory, ir_type type, ir_ints order) {
    int64_t *dims = NEW_ARRAY(memory, int64_t, type.rank);
    EACH (d, order) dims[d] = type.dims[order.at[d]];
    return (ir_type){type.dtype, type.rank, dims};
}

static ir_value *undo_order(ir_builder *builder, ir_value *x, ir_ints order) {
    ir_dims inverse = {0};
    EACH (d, order) ir_dims_push(&inverse, ir_ints_find(order, d));
    return ir_transpose(builder, x, ir_dims_view(&inverse));
}

ir_values ir_build_call(ir_builder *builder, const ir_call *call, ir_values operands,
                        int result_count, const ir_type *types) {
    arena *memory = builder->module->memory;
    ir_value **given = COPY_ARRAY(memory, ir_value *, operands.at, operands.count);
    for (int i = 0; call->operand_orders && i < operands.count; i++) {
        check_order(builder, call->name, call->operand_orders[i], given[i]->type);
        given[i] = ir_transpose(builder, given[i], call->operand_orders[i]);
    }
    ir_type *made = COPY_ARRAY(memory, ir_type, types, result_count);
    for (int i = 0; call->result_orders && i < result_count; i++) {
        check_order(builder, call->name, call->result_orders[i], types[i]);
        made[i] = type_in_order(memory, types[i], call->result_orders[i]);
    }

    text data = {.memory = memory};
    text_append(&data, call->name, strlen(call->name) + 1);
    if (call->attribute_size) text_append(&data, call->attribute, call->attribute_size);
    text_append(&data, "", 1);
    ir_request request = {.op = call->is_ordered ? IR_ORDERED_CALL : IR_CALL,
                          .operands = {operands.count, given},
                          .attrs = &IR_NO_INTS,
                          .type_count = result_count,
                          .types = made,
                          .data = data.data,
                          .data_size = data.size};
    ir_values built = ir_build(builder, &request)->results;
    if (!call->result_orders) return built;
    ir_value **results = NEW_ARRAY(memory, ir_value *, result_count);
    EACH (i, built) results[i] = undo_order(builder, built.at[i], call->result_orders[i]);
    return (ir_values){result_count, results};
}

ir_ints ir_call_signature(arena *memory, const ir_node *node) {
    if (node->attrs[CALL_SIGNATURE].count) return node->attrs[CALL_SIGNATURE];
    return ir_signature_of(memory, ir_join_values(memory, node->operands, node->results));
}

ir_ints ir_signature_of(arena *memory, ir_values values) {
    LIST(int64_t) numbers = {0};
    EACH (i, values) {
        ir_type type = values.at[i]->type;
        PUSH(memory, numbers, type.dtype);
        PUSH(memory, numbers, type.rank);
        for (int d = 0; d < type.rank; d++) PUSH(memory, numbers, type.dims[d]);
    }
    return (ir_ints){numbers.count, numbers.at};
}
