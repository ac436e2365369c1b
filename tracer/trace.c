/* Starting and ending a trace, and inlining a jit's function. */
#include "tracer/trace.h"

#include "support/stack.h"
#include "tracer/function.h"
#include "tracer/lower.h"

typedef struct {
    arena *memory;
    const trace_function *function;
    const ir_type *types;
    ir_module *module;
} trace_job;

static callee callee_of_jit(const trace_function *function) {
    check_pointer(function->function, "the function");
    scope settings = *tracing->scope;
    settings.sees_outer_groups = false;
    settings.inputs.groups = function->input_groups;
    settings.outputs.groups = function->output_groups;
    settings.static_size = function->static_size;
    settings.static_data = arena_copy(scratch(), function->static_data, function->static_size, 1);
    return (callee){function->function, function->user, function->input_count,
                    function->output_count, settings};
}

static void lower_module(void *data) {
    ir_module **module = data;
    *module = lower_traced_ops(*module);
}

static void run_trace(void *data) {
    trace_job *job = data;
    tracing->scratch = arena_child(job->memory);
    tracing->builder = ir_begin_module(job->memory);
    tracing->varying = flow_create(FLOW_VARYING);
    callee target = callee_of_jit(job->function);
    ir_values results = call_settled(&target, new_parameters(target.n_in, job->types));
    ir_module *module = ir_end_module(builder(), results);
    for (int i = 0; i < target.n_in; i++)
        module->arguments[i].name = groups_name_of(job->memory, job->function->input_groups, i);
    for (int i = 0; i < target.n_out; i++)
        module->results[i].name = groups_name_of(job->memory, job->function->output_groups, i);
    stack_call(STACK_FOR_PASSES, lower_module, (void *)&module);
    job->module = module;
}

ir_module *trace_to_module(arena *memory, const trace_function *function, const ir_type *types,
                           const ir_mesh *mesh) {
    scope root = {0};
    tracer state = {.scope = &root, .mesh = mesh}, *outer = tracing;
    trace_job job = {memory, function, types, NULL};
    tracing = &state;
    error_try(run_trace, &job);
    tracing = outer;
    arena_release(state.scratch);
    if (state.status) error_set(state.status, "%s", state.message);
    return job.module;
}

void trace_inline_function(const trace_function *function, const wf_value *in, wf_value *out) {
    BEGIN_OP();
    check_list(function->input_count, in, "arguments");
    check_list(function->output_count, out, "results");
    callee target = callee_of_jit(function);
    traced *arguments = NEW_ARRAY(scratch(), traced, target.n_in);
    for (int i = 0; i < target.n_in; i++) arguments[i] = unwrap_weak(in[i]);
    const traced *results = call_function(&target, arguments);
    for (int i = 0; i < target.n_out; i++) out[i] = wrap_weak(results[i]);
}

wf_value trace_constant(ir_type type, trace_reader *read, const void *source) {
    BEGIN_OP(NO_VALUE);
    size_t size = (size_t)ir_bytes(type);
    void *data = arena_allocate(module_memory(), size, 1);
    if (read(source, data, size)) error_raise_last();
    ir_request request = {
        .op = IR_CONSTANT, .type_count = 1, .types = &type, .data = data, .data_size = size};
    return wrap(ir_build(builder(), &request)->results.at[0]);
}

void trace_fail_with_last_error(void) {
    if (!tracing) return;
    BEGIN_OP();
    error_raise_last();
}
