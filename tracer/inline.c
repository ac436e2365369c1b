/* Inlining a program that was read from text. Its arena may end before the trace's, so whatever a
 * node points to is copied. */
#include "tracer/function.h"
#include "tracer/mesh.h"
#include "tracer/trace.h"
#include "tracer/walk.h"

static ir_axes own_axes(ir_axes axes) {
    return (ir_axes){axes.count, COPY_ARRAY(module_memory(), ir_axis, axes.at, axes.count)};
}

static const ir_sharding *own_sharding(const ir_sharding *old) {
    if (!old) return NULL;
    ir_dim_sharding *dims = COPY_ARRAY(module_memory(), ir_dim_sharding, old->dims, old->rank);
    for (int i = 0; i < old->rank; i++) dims[i].axes = own_axes(dims[i].axes);
    ir_sharding sharding = {
        module_mesh(old->mesh),   old->rank,     dims, own_axes(old->replicated),
        own_axes(old->unreduced), old->reduction};
    return COPY_ARRAY(module_memory(), ir_sharding, &sharding, 1);
}

static const ir_spmd *own_spmd(const ir_node *node) {
    const ir_spmd *old = node->spmd;
    int operand_count = old->operand_shardings ? node->operands.count : 0;
    int result_count = old->result_shardings ? node->results.count : 0;
    spmd_draft draft = draft_spmd(old, operand_count, result_count);
    draft.spmd->mesh = old->mesh ? module_mesh(old->mesh) : NULL;
    draft.spmd->axes = own_axes(old->axes);
    draft.spmd->groups.at = COPY_ARRAY(module_memory(), int64_t, old->groups.at, old->groups.count);
    draft.spmd->reason = NULL;
    for (int i = 0; i < operand_count; i++)
        draft.operands[i] = own_sharding(old->operand_shardings[i]);
    for (int i = 0; i < result_count; i++)
        draft.results[i] = own_sharding(old->result_shardings[i]);
    return draft.spmd;
}

static ir_value *annotated(ir_value *value, const ir_sharding *sharding) {
    return sharding ? constrained(value, own_sharding(sharding)) : value;
}

static ir_value *as_port(ir_value *value, const ir_port *port) {
    value = annotated(value, port->sharding);
    if (port->memory == IR_ANY_MEMORY) return value;
    return ir_unary(builder(), port->memory == IR_HOST_MEMORY ? IR_TO_HOST : IR_TO_DEVICE, value);
}

static ir_values copy_node(walk *replay, const ir_node *node, ir_values operands) {
    builder()->location.file = lasting_file_name(node->location.file);
    ir_request request = walk_request(replay, node, operands);
    if (node->data) request.data = arena_copy(module_memory(), node->data, node->data_size, 1);
    if (node->spmd) request.spmd = own_spmd(node);
    ir_values results = ir_build(builder(), &request)->results;
    EACH (i, results)
        if (node->results.at[i]->sharding && !node->spmd)
            results =
                values_replace(results, i, annotated(results.at[i], node->results.at[i]->sharding));
    return results;
}

void trace_inline_module(const ir_module *module, const wf_value *in, wf_value *out) {
    BEGIN_OP();
    ir_values expected = ir_parameters(module->main);
    check_list(expected.count, in, "arguments");
    check_list(module->main->results.count, out, "results");
    if (module->partitions)
        error_raise(WF_ERROR_UNSUPPORTED, "a partitioned program cannot be called inside a trace");
    value_list arguments = {0};
    EACH (i, expected) {
        ir_type type = expected.at[i]->type;
        ir_value *value = weak_as(unwrap_weak(in[i]), type.dtype);
        check_same_type(value, type,
                        position_name((group_list){0}, "the inlined jit's argument", i));
        values_push(&arguments, as_port(value, &module->arguments[i]));
    }
    walk replay = walk_create(copy_node);
    ir_values results = walk_inline(&replay, module->main, VALUES_OF(arguments));
    EACH (i, results) out[i] = wrap(as_port(results.at[i], &module->results[i]));
}
