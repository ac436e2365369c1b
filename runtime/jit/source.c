/* The module that the pipeline starts from: a trace of the jit's function, or its text. */
#include "runtime/jit/pipeline.h"
#include "runtime/sharded/jit.h"

static ir_module *copy_text_module(arena *memory, const wf_jit *jit) {
    const trace_function *function = &jit->function;
    ir_module *module = COPY_ARRAY(memory, ir_module, jit->module, 1);
    module->memory = memory; /* passes build here, and only read what the jit holds */
    module->arguments = COPY_ARRAY(memory, ir_port, module->arguments, function->input_count);
    module->results = COPY_ARRAY(memory, ir_port, module->results, function->output_count);
    for (int i = 0; function->input_groups.count && i < function->input_count; i++)
        module->arguments[i].name = groups_name_of(memory, function->input_groups, i);
    for (int i = 0; function->output_groups.count && i < function->output_count; i++)
        module->results[i].name = groups_name_of(memory, function->output_groups, i);
    return module;
}

static ir_module *trace_jit(arena *memory, const signature *key) {
    trace_function function = key->jit->function;
    function.static_data = key->statics;
    function.static_size = key->static_size;
    ir_type *types = NEW_ARRAY(memory, ir_type, function.input_count);
    for (int i = 0; i < function.input_count; i++) types[i] = key->in[i]->type;
    ir_module *module =
        trace_to_module(memory, &function, types, key->mesh ? key->mesh->shape : NULL);
    if (!module) error_raise_last();
    return module;
}

ir_module *pipeline_source(arena *memory, const signature *key) {
    wf_jit *jit = key->jit;
    jit->in_use = true;
    ir_module *module = jit->module ? copy_text_module(memory, jit) : trace_jit(memory, key);
    module->name = jit->name;
    for (int i = 0; i < jit->function.input_count; i++)
        module->arguments[i].donated = jit->donated[i];
    sharded_annotate(module, key);
    return module;
}
