/* The two backends whose devices are the host: one runs compiled code, and one interprets. */
#include "codegen/codegen.h"
#include "ir/interpreter/interpreter.h"
#include "rt/float_mode.h"
#include "rt/launch.h"
#include "rt/processor.h"
#include "runtime/cpu/bind.h"
#include "runtime/cpu/memory.h"
#include "runtime/objects/context.h"
#include "support/integer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    loaded_program base;
    const program *compiled;
    cpu_layout layout;
    codegen_image *image;
    call_binding *bindings; /* they follow the entries */
    program_entry *entries[];
} cpu_loaded;

typedef struct {
    loaded_program base;
    const ir_module *module;
} interpreter_loaded;

static wf_status add_devices(wf_context *context, const backend *owner, const char *prefix) {
    char description[sizeof context->host->description];
    int used = snprintf(description, sizeof description, "%s", prefix);
    processor_describe(description + used, sizeof description - (size_t)used);
    int64_t physical_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    for (int i = 0; i < context->settings.cpu_devices; i++) {
        wf_device *device = context_add_device(context, owner, "cpu", i);
        if (!device) return wf_last_status();
        if (i == 0) context->host = device;
        memcpy(device->description, description, sizeof description);
        device->target = context->settings.cpu_target;
        device->physical_bytes = physical_bytes;
        device->state = pool_create(context->settings.threads); /* for sharded calls */
        if (!device->state) return error_no_memory();
    }
    return WF_OK;
}

static wf_status start_cpu(wf_context *context) {
    context->loader = codegen_loader_create();
    return context->loader ? add_devices(context, &cpu_backend, "") : wf_last_status();
}

static wf_status start_interpreter(wf_context *context) {
    return add_devices(context, &interpreter_backend, "interpreter on ");
}

static void stop(wf_device *device) {
    pool_release(device->state);
}

static wf_status copy(wf_device *to_device, void *to, wf_device *from_device, const void *from,
                      size_t bytes) {
    (void)to_device, (void)from_device;
    if (from)
        memcpy(to, from, bytes);
    else
        memset(to, 0, bytes);
    return WF_OK;
}

static wf_status wait_for_nothing(wf_device *device) {
    (void)device;
    return WF_OK;
}

static wf_status bind_calls(const program *compiled, call_binding *bindings) {
    EACH (i, compiled->calls)
        if (bind_host_call(compiled->strings.at + compiled->calls.at[i].name, &bindings[i]))
            return wf_last_status();
    return WF_OK;
}

static loaded_program *load_code(wf_device *device, const program *compiled,
                                 const ir_module *module) {
    (void)module;
    if (processor_check(compiled->isa)) return NULL;
    size_t entry_bytes = (size_t)compiled->functions.count * sizeof(program_entry *);
    size_t binding_bytes = (size_t)compiled->calls.count * sizeof(call_binding);
    cpu_loaded *loaded = allocate_zeroed(sizeof *loaded + entry_bytes + binding_bytes);
    if (!loaded) return NULL;
    loaded->compiled = compiled;
    loaded->bindings = (call_binding *)&loaded->entries[compiled->functions.count];
    program_sizes sizes = program_measure(compiled);
    loaded->layout = cpu_layout_of(&sizes);
    loaded->base.workspace_bytes =
        cpu_workspace_bytes(&loaded->layout, device->context->settings.threads);
    if (!bind_calls(compiled, loaded->bindings))
        loaded->image = codegen_load(device->context->loader, compiled, loaded->entries);
    if (loaded->image && device->context->settings.log & 1U << LOG_PERF)
        codegen_write_perf_map(compiled, loaded->entries);
    if (loaded->image) return &loaded->base;
    free(loaded);
    return NULL;
}

static void unload_code(wf_device *device, loaded_program *loaded) {
    (void)device;
    codegen_unload(((cpu_loaded *)loaded)->image);
    free(loaded);
}

/* The devices of a sharded call divide the threads, and each has workers of its own. */
static wf_status run_code(const device_run *run) {
    const cpu_loaded *loaded = (const cpu_loaded *)run->loaded;
    const wf_context *context = run->device->context;
    int threads = context->settings.threads;
    bool shares = run->local_peers > 1;
    return cpu_run(&(cpu_request){
        .compiled = loaded->compiled,
        .entries = loaded->entries,
        .layout = &loaded->layout,
        .arguments = run->arguments,
        .results = run->results,
        .workspace = run->workspace,
        .workers = shares ? run->device->state : context->workers,
        .threads = shares ? (int)max_i64(threads / run->local_peers, 1) : threads,
        .peers = run->peers,
        .timings = run->timings,
        .bindings = loaded->bindings,
    });
}

static loaded_program *load_module(wf_device *device, const program *compiled,
                                   const ir_module *module) {
    (void)device, (void)compiled;
    interpreter_loaded *loaded = allocate_zeroed(sizeof *loaded);
    if (!loaded) return NULL;
    loaded->module = module;
    return &loaded->base;
}

static void unload_module(wf_device *device, loaded_program *loaded) {
    (void)device;
    free(loaded);
}

static wf_status run_module(const device_run *run) {
    unsigned mode = float_mode_enter();
    wf_status status = ir_interpret(((const interpreter_loaded *)run->loaded)->module,
                                    (const void *const *)run->arguments, run->results,
                                    (ir_print_sink){print_line, NULL, call_on_host});
    float_mode_leave(mode);
    return status;
}

#define HOST_BACKEND                                                                           \
    .on_host = true, .stop = stop, .allocate = host_allocate, .free = host_free, .copy = copy, \
    .wait = wait_for_nothing

const backend cpu_backend = {
    HOST_BACKEND,      .name = "cpu",         .start = start_cpu,
    .load = load_code, .unload = unload_code, .run = run_code,
};

const backend interpreter_backend = {
    HOST_BACKEND,        .name = "interpreter",   .interprets = true, .start = start_interpreter,
    .load = load_module, .unload = unload_module, .run = run_module,
};
