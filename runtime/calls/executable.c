/* Building an executable, and the API for using one directly. */
#include "rt/float_mode.h"
#include "runtime/calls/call.h"
#include "runtime/jit/disk_cache.h"
#include "runtime/objects/fork.h"
#include "runtime/sharded/jit.h"
#include "shard/shard.h"
#include "support/stack.h"

#include <stdlib.h>
#include <string.h>

static void copy_key(void *data) {
    wf_executable *executable = data;
    executable->key = signature_copy(executable->memory, &executable->key);
}

wf_executable *executable_create(const signature *key) {
    if (signature_check_declared(key)) return NULL;
    wf_executable *executable = allocate_zeroed(sizeof *executable);
    if (!executable) return NULL;
    executable->key = *key;
    executable->tracer = pthread_self();
    executable->generation = fork_generation();
    executable->memory = arena_create();
    if (executable->memory && !error_try(copy_key, executable)) return executable;
    executable_destroy(executable);
    return NULL;
}

void executable_destroy(wf_executable *executable) {
    wf_device *device = executable->key.device;
    fork_hold_off();
    if (executable->loaded) device->backend->unload(device, executable->loaded);
    if (executable->sharded) sharded_unload(executable);
    fork_allow();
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

static void trace(void *data) {
    wf_executable *executable = data;
    executable->module = pipeline_source(arena_child(executable->memory), &executable->key);
    executable->state = EXECUTABLE_COMPILING;
}

wf_status executable_trace(wf_executable *executable) {
    return try_in_default_mode(trace, executable);
}

/* A hit on disk spares an unsharded module every pass. A sharded one must still be partitioned,
 * for the call to know how its arrays are laid out. */
static void compile(wf_executable *executable, pipeline *line, bool use_disk) {
    bool interprets = executable->key.device->backend->interprets;
    bool prepared = interprets || !shard_why_not(executable->module);
    if (prepared) executable->module = pipeline_prepare(line, executable->module);
    if (interprets) return;
    disk_entry entry = {0};
    if (use_disk && !line->dump_folder) entry = disk_cache_entry(line, executable->module);
    executable->compiled = disk_cache_read(&entry, executable->memory);
    if (executable->compiled) return;
    if (!prepared) executable->module = pipeline_prepare(line, executable->module);
    executable->compiled = pipeline_generate(line, executable->memory, executable->module);
    disk_cache_write(&entry, executable->compiled);
}

static void load(wf_executable *executable) {
    wf_device *device = executable->key.device;
    ir_values results = executable->module->main->results;
    executable->results = NEW_ARRAY(executable->memory, wf_array *, results.count);
    EACH (i, results)
        executable->results[i] =
            array_signature(executable->memory, device->context, results.at[i]->type);
    if (executable->module->partitions) {
        sharded_load(executable);
        return;
    }
    executable->loaded = device->backend->load(device, executable->compiled, executable->module);
    if (!executable->loaded) error_raise_last();
}

typedef struct {
    wf_executable *executable;
    bool use_disk;
} build_job;

static void build(void *data) {
    const build_job *job = data;
    wf_executable *executable = job->executable;
    int64_t start = clock_nanoseconds();
    pipeline line = pipeline_begin(executable->module->memory, &executable->key);
    pipeline_dump_if_asked(&line);
    compile(executable, &line, job->use_disk);
    load(executable);
    executable->compile_seconds = 1e-9 * (double)(clock_nanoseconds() - start);
    context_log(executable->key.jit->context, LOG_COMPILE, "%s: ready for %s in %.1f ms",
                executable->key.jit->name,
                executable->sharded ? executable->sharded->mesh->axes
                                    : executable->key.device->name,
                1e3 * executable->compile_seconds);
    if (!executable->compiled) return;
    arena_release(line.memory);
    executable->module = NULL;
}

static void build_with_stack(void *job) {
    stack_call(STACK_FOR_PASSES, build, job);
}

wf_status executable_build(wf_executable *executable, bool use_disk) {
    fork_hold_off();
    wf_status status = try_in_default_mode(build_with_stack, &(build_job){executable, use_disk});
    fork_allow();
    return status;
}

wf_executable *wf_jit_compile(wf_jit *jit, wf_array *const *in, const void *statics, size_t size) {
    if (!jit) return FAIL_NULL(NULL_ERROR("jit"));
    signature key;
    if (signature_make(&key, jit, in, statics, size, false)) return NULL;
    wf_executable *executable = cache_acquire(&key);
    if (executable) jit->references++;
    return executable;
}

void wf_executable_release(wf_executable *executable) {
    if (!executable) return;
    wf_jit *jit = executable->key.jit;
    cache_release(executable);
    wf_jit_release(jit);
}

wf_array *wf_executable_argument(const wf_executable *executable, int index) {
    if (!executable) return FAIL_NULL(NULL_ERROR("executable"));
    return arrays_at(executable->sharded ? executable->sharded->arguments.wholes
                                         : executable->key.in,
                     executable->key.jit->function.input_count, index, "argument");
}

wf_array *wf_executable_result(const wf_executable *executable, int index) {
    if (!executable) return FAIL_NULL(NULL_ERROR("executable"));
    return arrays_at(executable->sharded ? executable->sharded->results.wholes
                                         : executable->results,
                     executable->key.jit->function.output_count, index, "result");
}

wf_device *wf_executable_device(const wf_executable *executable) {
    if (!executable) return FAIL_NULL(NULL_ERROR("executable"));
    return executable->sharded ? NULL : executable->key.device;
}

size_t wf_executable_workspace_bytes(const wf_executable *executable) {
    if (!executable) return NULL_ERROR("executable"), 0;
    const loaded_program *loaded =
        executable->sharded ? executable->sharded->loaded[0] : executable->loaded;
    return loaded ? (size_t)loaded->workspace_bytes : 0;
}

static wf_status check_buffers(const wf_device *device, wf_array *const *types, int count,
                               void *const *buffers, const char *what) {
    if (count && !buffers) return error_set(WF_ERROR_ARGUMENT, "the list of %ss is NULL", what);
    for (int i = 0; i < count; i++)
        if (buffer_check(device, types[i]->type, buffers[i], what, i)) return wf_last_status();
    return WF_OK;
}

static wf_status run_and_wait(const wf_executable *executable, const device_run *run) {
    wf_device *device = run->device;
    wf_status status = device->backend->run(run);
    for (int i = 0; !status && i < executable->key.jit->function.output_count; i++) {
        int alias = executable_alias(executable, i);
        if (alias >= 0 && run->arguments[alias] != run->results[i])
            status = device_copy(device, run->results[i], device, run->arguments[alias],
                                 (size_t)ir_bytes(executable->results[i]->type));
    }
    return status ? status : device->backend->wait(device);
}

wf_status wf_executable_run(wf_executable *executable, void *const *arguments, void *const *results,
                            void *workspace) {
    if (!executable) return NULL_ERROR("executable");
    if (executable->sharded)
        return error_set(WF_ERROR_SHARDING, "%s is sharded, so it runs only through its jit",
                         executable->key.jit->name);
    const trace_function *function = &executable->key.jit->function;
    if (check_buffers(executable->key.device, executable->key.in, function->input_count, arguments,
                      "argument") ||
        check_buffers(executable->key.device, executable->results, function->output_count, results,
                      "result"))
        return wf_last_status();
    if ((uintptr_t)workspace % WF_WORKSPACE_ALIGNMENT)
        return error_set(WF_ERROR_ARGUMENT, "the workspace is not aligned to %d bytes",
                         WF_WORKSPACE_ALIGNMENT);
    device_run run = {.device = executable->key.device,
                      .loaded = executable->loaded,
                      .arguments = arguments,
                      .results = results,
                      .workspace = workspace};
    if (workspace) return run_and_wait(executable, &run);
    wf_array *borrowed = heap_take(run.device, run.loaded->workspace_bytes);
    if (!borrowed) return wf_last_status();
    run.workspace = borrowed->buffer.data;
    wf_status status = run_and_wait(executable, &run);
    heap_give(borrowed);
    return status;
}
