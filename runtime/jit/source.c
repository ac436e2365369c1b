/* The module that the pipeline starts from: a trace of the jit's function, or its text. Jits
 * that the function calls are inlined in it. */
#include "ir/bytecode/bytecode.h"
#include "ir/passes.h"
#include "runtime/jit/pipeline.h"
#include "runtime/sharded/jit.h"
#include "support/stack.h"

#include <string.h>

typedef struct {
    wf_device *device; /* with a mesh, one of its devices */
    wf_mesh *mesh;
} place;

/* Where the code that this thread is tracing will run. */
static _Thread_local place traced_place;

static ir_module *specialise(arena *memory, const wf_jit *jit, const ir_type *types) {
    ir_source source = *jit->symbolic;
    source.argument_types = types;
    return ir_read_any(memory, &source);
}

typedef struct {
    const wf_jit *jit;
    const wf_value *in;
    wf_value *out;
} inline_job;

/* What the program does not leave free is taken from it, for the tracer to check. */
static void inline_symbolic(arena *memory, void *data) {
    const inline_job *job = data;
    const wf_jit *jit = job->jit;
    ir_type *types = NEW_ARRAY(memory, ir_type, jit->function.input_count);
    for (int i = 0; i < jit->function.input_count; i++) {
        types[i] = jit->declared[i]->type;
        int64_t *dims = COPY_ARRAY(memory, int64_t, types[i].dims, types[i].rank);
        bool has_rank = job->in && wf_rank(job->in[i]) == types[i].rank;
        for (int d = 0; d < types[i].rank; d++)
            if (dims[d] == SYMBOLIC_SIZE) dims[d] = has_rank ? wf_dim(job->in[i], d) : 1;
        types[i].dims = dims;
    }
    trace_inline_module(specialise(memory, jit, types), job->in, job->out);
}

static void inline_unpinned(const wf_value *in, wf_value *out, void *user) {
    const wf_jit *jit = user;
    if (jit->symbolic) {
        if (with_arena(inline_symbolic, &(inline_job){jit, in, out})) trace_fail_with_last_error();
    } else if (jit->module) {
        trace_inline_module(jit->module, in, out);
    } else {
        trace_inline_function(&jit->function, in, out);
    }
}

/* With no device if the jit is not pinned. */
static place pin_of(const wf_jit *jit) {
    wf_device *device = jit->pinned;
    wf_mesh *mesh = jit->mesh;
    if (device || !mesh) return (place){device, NULL};
    signature moved = {0};
    signature_move(&moved, mesh);
    return (place){moved.device, mesh};
}

static bool has_same_devices(place a, place b) {
    int64_t count = a.mesh ? a.mesh->shape->size : 1;
    if (count != (b.mesh ? b.mesh->shape->size : 1)) return false;
    if (count == 1) return a.device == b.device;
    return !memcmp(a.mesh->devices, b.mesh->devices, (size_t)count * sizeof(wf_device *));
}

static const char *place_name(place where) {
    return where.mesh ? where.mesh->axes : where.device->name;
}

void wf_jit_inline(const wf_value *in, wf_value *out, void *user) {
    wf_jit *jit = user;
    if (!jit) {
        NULL_ERROR("jit");
        trace_fail_with_last_error();
        return;
    }
    jit->in_use = true;
    place pin = pin_of(jit), outer = traced_place;
    if (pin.device && pin.device->backend->on_host) {
        traced_place = pin;
        trace_on_host(inline_unpinned, jit, in, out);
        traced_place = outer;
    } else if (!pin.device || !outer.device || has_same_devices(pin, outer)) {
        inline_unpinned(in, out, jit);
    } else {
        error_set(WF_ERROR_DEVICE,
                  "%s is pinned to %s, but is called from code that runs on %s; only a CPU can "
                  "take a part of another device's program, so use wf_jit_unpin",
                  jit->name, place_name(pin), place_name(outer));
        trace_fail_with_last_error();
    }
}

static const ir_type *argument_types(arena *memory, const signature *key) {
    ir_type *types = NEW_ARRAY(memory, ir_type, key->jit->function.input_count);
    for (int i = 0; i < key->jit->function.input_count; i++) types[i] = key->in[i]->type;
    return types;
}

static ir_module *copy_text_module(arena *memory, const signature *key) {
    const wf_jit *jit = key->jit;
    const trace_function *function = &jit->function;
    ir_module *module = jit->symbolic ? specialise(memory, jit, argument_types(memory, key))
                                      : COPY_ARRAY(memory, ir_module, jit->module, 1);
    /* Passes build here, and only read what the jit holds. */
    module->memory = module->graph = memory;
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
    const ir_type *types = argument_types(memory, key);
    place outer = traced_place;
    traced_place = (place){key->device, key->mesh};
    ir_module *module =
        trace_to_module(memory, &function, types, key->mesh ? key->mesh->shape : NULL);
    traced_place = outer;
    if (!module) error_raise_last();
    return module;
}

static void add_checks(void *data) {
    ir_module **module = data;
    *module = ir_check_bounds(*module);
}

ir_module *pipeline_source(arena *memory, const signature *key) {
    wf_jit *jit = key->jit;
    jit->in_use = true;
    ir_module *module = jit->module ? copy_text_module(memory, key) : trace_jit(memory, key);
    module->name = jit->name;
    for (int i = 0; i < jit->function.input_count; i++) {
        ir_port *port = &module->arguments[i];
        port->donated = jit->donated[i];
        port->is_constant = jit->constant[i];
        if (port->memory == IR_ANY_MEMORY && key->in[i]->is_offloaded)
            port->memory = IR_HOST_MEMORY;
    }
    sharded_annotate(module, key);
    if (jit->context->settings.check_bounds)
        stack_call(STACK_FOR_PASSES, add_checks, (void *)&module);
    return module;
}
