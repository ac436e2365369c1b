/* Building an executable: tracing, compiling and loading. */
#include "runtime/jit/executable.h"

#include "ir/passes.h"
#include "rt/float_mode.h"
#include "runtime/jit/kept.h"
#include "runtime/objects/fork.h"
#include "runtime/sharded/jit.h"
#include "runtime/sharded/program.h"
#include "support/stack.h"

#include <malloc.h>
#include <stdlib.h>

/* A program of this many nodes takes megabytes to compile, which malloc would keep. */
enum { LARGE_PROGRAM_NODES = 1024 };

static group_list copy_groups(arena *memory, group_list groups) {
    group_list copy = {0};
    EACH (i, groups) {
        named_group group = groups.at[i];
        group.name = arena_format(memory, "%s", group.name);
        PUSH(memory, copy, group);
    }
    return copy;
}

static ir_ints positions_of(arena *memory, const bool *flags, int count, bool value) {
    LIST(int64_t) positions = {0};
    for (int i = 0; i < count; i++)
        if (flags[i] == value) PUSH(memory, positions, i);
    return (ir_ints){positions.count, positions.at};
}

/* `count` may be more than the jit has, and those arguments are not donated. */
static void copy_donation(wf_executable *executable, int count) {
    arena *memory = executable->memory;
    const wf_jit *jit = executable->key.jit;
    executable->argument_count = count;
    if (!jit->donates) return;
    bool *donated = NEW_ARRAY(memory, bool, count);
    for (int i = 0; i < jit->function.input_count; i++) donated[i] = jit->donated[i];
    executable->donated = donated;
    executable->consumed = positions_of(memory, donated, count, true);
    executable->kept = positions_of(memory, donated, count, false);
}

static void copy_from_jit(void *data) {
    wf_executable *executable = data;
    arena *memory = executable->memory;
    wf_jit *jit = executable->key.jit;
    jit->in_use = true;
    executable->key = signature_copy(memory, &executable->key);
    executable->context = jit->context;
    executable->lock = jit->cache.lock;
    executable->name = arena_format(memory, "%s", jit->name);
    executable->result_count = jit->function.output_count;
    executable->argument_groups = copy_groups(memory, jit->function.input_groups);
    copy_donation(executable, jit->function.input_count);
    for (int i = 0; i < jit->function.input_count; i++)
        executable->has_constants |= jit->constant[i];
}

void executable_adopt(wf_executable *executable, ir_module *module) {
    copy_donation(executable, module->main->parameters.count);
    executable->module = module;
    executable->state = EXECUTABLE_COMPILING;
}

wf_executable *executable_create(const signature *key) {
    if (signature_check_declared(key)) return NULL;
    wf_executable *executable = allocate_zeroed(sizeof *executable);
    if (!executable) return NULL;
    executable->key = *key;
    executable->tracer = pthread_self();
    executable->generation = fork_generation();
    executable->memory = arena_create();
    if (executable->memory && !error_try(copy_from_jit, executable)) return executable;
    executable_destroy(executable);
    return NULL;
}

void executable_destroy(wf_executable *executable) {
    wf_device *device = executable->key.device;
    fork_hold_off();
    if (executable->loaded) device->backend->unload(device, executable->loaded);
    if (executable->kept_values) kept_unload(executable);
    if (executable->sharded) sharded_unload(executable);
    fork_allow();
    cache_release(executable->padded);
    arena_release(executable->memory);
    free(executable);
}

/* Constants are folded at these steps, so they too run in the default mode. */
static wf_status try_in_default_mode(void (*body)(void *data), void *data) {
    unsigned mode = float_mode_enter();
    wf_status status = error_try(body, data);
    float_mode_leave(mode);
    return status;
}

static void make_canonical(void *data) {
    wf_executable *executable = data;
    executable->module = ir_canonicalize(executable->module);
}

static void trace(void *data) {
    wf_executable *executable = data;
    ir_module *source = pipeline_source(arena_child(executable->memory), &executable->key);
    executable->module = sharded_or_alone(source, &executable->key);
    if (executable->key.purpose == FOR_COMPARISON)
        stack_call(STACK_FOR_PASSES, make_canonical, executable);
    executable->state = EXECUTABLE_COMPILING;
}

wf_status executable_trace(wf_executable *executable) {
    return try_in_default_mode(trace, executable);
}

static wf_array **placeholders_for(wf_executable *executable, ir_values values) {
    wf_array **placeholders = NEW_ARRAY(executable->memory, wf_array *, values.count);
    EACH (i, values)
        placeholders[i] =
            array_signature(executable->memory, executable->context, values.at[i]->type);
    return placeholders;
}

static void mark_offloaded_ports(wf_executable *executable) {
    for (int i = 0; i < executable->argument_count; i++)
        executable->arguments[i]->is_offloaded =
            executable->module->arguments[i].memory == IR_HOST_MEMORY;
    for (int i = 0; i < executable->result_count; i++) {
        int alias = executable_alias(executable, i);
        executable->results[i]->is_offloaded =
            alias >= 0 && executable->arguments[alias]->is_offloaded;
    }
    EACH (i, executable->compiled->buffers) {
        program_buffer buffer = executable->compiled->buffers.at[i];
        if (buffer.kind == BUFFER_HOST_RESULT)
            executable->results[buffer.position]->is_offloaded = true;
    }
}

static void load(wf_executable *executable) {
    wf_device *device = executable->key.device;
    const ir_region *main = executable->module->main;
    executable->arguments = placeholders_for(executable, ir_parameters(main));
    executable->results = placeholders_for(executable, main->results);
    const program *compiled = executable->compiled;
    if (compiled && compiled->result_aliases.count)
        executable->aliases = compiled->result_aliases.at;
    if (device->host_memory) mark_offloaded_ports(executable);
    if (executable->module->partitions) {
        sharded_load(executable);
        return;
    }
    executable->loaded = device->backend->load(device, executable->compiled, executable->module);
    if (!executable->loaded) error_raise_last();
}

typedef struct {
    wf_executable *executable;
    bool uses_caches;
} build_job;

static void build(void *data) {
    const build_job *job = data;
    wf_executable *executable = job->executable;
    int64_t start = clock_nanoseconds();
    bool interprets = executable->key.device->backend->interprets;
    pipeline line = pipeline_begin(&executable->key, executable->module);
    pipeline_dump_if_asked(&line);
    line.keep = executable->memory;
    line.uses_disk = job->uses_caches && !interprets && !line.dump_folder;
    if (line.uses_disk) line.options.cache = executable->context->kernels;
    pipeline_run(&line, interprets ? PHASE_SPMD : PHASE_LAST);
    executable->module = line.module;
    executable->compiled = line.compiled;
    load(executable);
    kept_load(executable, &line);
    executable->compile_seconds = 1e-9 * (double)(clock_nanoseconds() - start);
    const char *place = executable->key.device->name;
    if (executable->sharded) place = executable->sharded->mesh->axes;
    context_log(executable->context, LOG_COMPILE, "%s: ready for %s in %.1f ms", executable->name,
                place, 1e3 * executable->compile_seconds);
    if (!executable->compiled) return;
    bool is_large = line.module->node_count >= LARGE_PROGRAM_NODES;
    arena_release(line.memory);
    executable->module = NULL;
    if (is_large) malloc_trim(0);
}

static void build_with_stack(void *job) {
    stack_call(STACK_FOR_PASSES, build, job);
}

wf_status executable_build(wf_executable *executable, bool uses_caches) {
    fork_hold_off();
    wf_status status = try_in_default_mode(build_with_stack, &(build_job){executable, uses_caches});
    fork_allow();
    return status;
}
