/* Loading programs on a GPU and running them. A run returns when its work has been queued. It waits
 * only to call a host function or part, and to read a condition that no graph decides. */
#include "runtime/cuda/program.h"

#include "runtime/calls/call.h"
#include "runtime/cuda/batch.h"
#include "runtime/cuda/control.h"
#include "runtime/cuda/graph.h"
#include "runtime/cuda/host.h"
#include "support/integer.h"

#include <stdlib.h>
#include <string.h>

static wf_status load_module(gpu_program *loaded) {
    const program *compiled = loaded->compiled;
    char log[1024] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(sizeof log - 1)};
    CUmodule module;
    CUresult result = driver.cuModuleLoadDataEx(
        &module, compiled->code.at + compiled->objects.at[0].offset, 2, options, values);
    wf_status status = driver_check(result, "cuModuleLoadDataEx");
    int version = 0;
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION && !driver.cuDriverGetVersion(&version))
        error_set(status, "the driver, for CUDA %d.%d, is too old: %s", version / 1000,
                  version % 1000 / 10, wf_last_error());
    if (status) return error_set(status, "%s%s%s", wf_last_error(), *log ? ": " : "", log);
    loaded->module = module;
    EACH (i, compiled->functions)
        if (DRIVER(cuModuleGetFunction, &loaded->functions[i], module,
                   compiled->strings.at + compiled->functions.at[i].name))
            return wf_last_status();
    EACH (i, compiled->kernels) {
        const program_kernel *kernel = &compiled->kernels.at[i];
        if (kernel->shared_bytes &&
            DRIVER(cuFuncSetAttribute, loaded->functions[kernel->function],
                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel->shared_bytes))
            return wf_last_status();
    }
    return WF_OK;
}

static wf_status load_constants(gpu_program *loaded) {
    size_t bytes = (size_t)loaded->compiled->constants.count;
    if (!(loaded->constants = gpu_allocate(loaded->owner, bytes))) return wf_last_status();
    /* If the copy is still under way when the program goes, unloading waits for it. */
    return DRIVER(cuMemcpyHtoDAsync_v2, device_pointer(loaded->constants),
                  loaded->compiled->constants.at, bytes, loaded->owner->stream);
}

static wf_status bind_call(gpu_program *loaded, const program_call *call, gpu_binding *binding) {
    const char *strings = loaded->compiled->strings.at, *name = strings + call->name;
    if (strcmp(name, HOST_PART_CALL) != 0) return gpu_bind_call(loaded->owner, name, binding);
    binding->is_on_host = true;
    binding->part = host_part_load(loaded->owner->device->context, strings + call->attribute.first,
                                   (size_t)call->attribute.count);
    return binding->part ? WF_OK : wf_last_status();
}

static void measure_host_workspace(gpu_program *loaded) {
    const program *compiled = loaded->compiled;
    int64_t own_bytes = 0, part_bytes = 0;
    EACH (i, compiled->buffers) {
        program_buffer buffer = compiled->buffers.at[i];
        if (buffer.kind == BUFFER_HOST_WORKSPACE)
            own_bytes = max_i64(own_bytes, buffer.position + buffer.bytes);
    }
    EACH (i, compiled->calls)
        if (loaded->bindings[i].part)
            part_bytes = max_i64(part_bytes, host_part_workspace_bytes(loaded->bindings[i].part));
    loaded->part_workspace = round_up(own_bytes, PROGRAM_ALIGNMENT);
    loaded->base.host_workspace_bytes = loaded->part_workspace + part_bytes;
}

static wf_status load(gpu_program *loaded) {
    const program *compiled = loaded->compiled;
    gpu_make_room(loaded->owner);
    if (compiled->functions.count && load_module(loaded)) return wf_last_status();
    EACH (i, compiled->calls)
        if (bind_call(loaded, &compiled->calls.at[i], &loaded->bindings[i]))
            return wf_last_status();
    measure_host_workspace(loaded);
    if (control_plan_steps(loaded)) return wf_last_status();
    return compiled->constants.count ? load_constants(loaded) : WF_OK;
}

loaded_program *gpu_program_load(wf_device *device, const program *compiled,
                                 const ir_module *module) {
    (void)module;
    gpu *owner = device->state;
    size_t function_bytes = (size_t)compiled->functions.count * sizeof(CUfunction);
    size_t binding_bytes = (size_t)compiled->calls.count * sizeof(gpu_binding);
    gpu_program *loaded = allocate_zeroed(sizeof *loaded + function_bytes + binding_bytes);
    if (!loaded) return NULL;
    loaded->bindings = (gpu_binding *)&loaded->functions[compiled->functions.count];
    loaded->base.workspace_bytes =
        compiled->workspace_bytes ? compiled->workspace_bytes : PROGRAM_ALIGNMENT;
    loaded->compiled = compiled;
    loaded->owner = owner;
    if (gpu_enter(owner)) return free(loaded), NULL;
    if (!gpu_leave(owner, load(loaded))) return &loaded->base;
    gpu_program_unload(device, &loaded->base);
    return NULL;
}

void gpu_program_unload(wf_device *device, loaded_program *base) {
    gpu_program *loaded = (gpu_program *)base;
    if (!gpu_enter(device->state)) {
        gpu_drain(device->state);
        gpu_free(device->state, loaded->constants);
        graphs_forget(loaded);
        if (loaded->module) driver.cuModuleUnload(loaded->module);
        gpu_leave(device->state, WF_OK);
    }
    EACH (i, loaded->compiled->calls) host_part_unload(loaded->bindings[i].part);
    free(loaded->plans);
    free(loaded);
}

typedef struct {
    walker base;
    communicator relay; /* stands for the run's peers, so that a collective ends the batch */
    const device_run *given;
    gpu *owner;
    CUevent events[2]; /* around each launch, if it is timed */
    batch pending;
} gpu_run;

static wf_status time_launch(gpu_run *run, const program_step *step) {
    CUstream stream = run->owner->stream;
    float milliseconds;
    if (batch_submit(&run->pending) || batch_add(&run->pending, &run->base, step) ||
        DRIVER(cuEventRecord, run->events[0], stream) || batch_submit(&run->pending) ||
        DRIVER(cuEventRecord, run->events[1], stream) || gpu_finish(run->owner) ||
        DRIVER(cuEventElapsedTime, &milliseconds, run->events[0], run->events[1]))
        return wf_last_status();
    step_timing *timing = &run->given->timings[step - run->base.compiled->steps.at];
    timing->runs++;
    timing->seconds += 1e-3 * milliseconds;
    return WF_OK;
}

static wf_status launch(walker *base, const program_step *step) {
    gpu_run *run = (gpu_run *)base;
    return run->given->timings ? time_launch(run, step) : batch_add(&run->pending, base, step);
}

static wf_status copy(walker *base, const program_step *step) {
    return batch_add(&((gpu_run *)base)->pending, base, step);
}

static wf_status call_out(walker *base, const program_step *step) {
    gpu_run *run = (gpu_run *)base;
    const gpu_binding *binding = &run->pending.loaded->bindings[step->call];
    if (!binding->is_on_host) return launch(base, step);
    if (batch_submit(&run->pending)) return wf_last_status();
    if (!binding->part) return gpu_call_on_host(run->owner, binding->on_host, base, step);
    void *workspace = address_plus(run->given->host_workspace, run->pending.loaded->part_workspace);
    return host_part_run(run->owner, binding->part, base, step, workspace);
}

/* A profile times each launch, so it needs them one by one. */
static wf_status take_control(walker *base, const program_step *step, int64_t *taken) {
    gpu_run *run = (gpu_run *)base;
    return run->given->timings ? WF_OK : control_take(&run->pending, base, step, taken);
}

static wf_status read_back(walker *base, void *host, const void *from, size_t bytes) {
    gpu_run *run = (gpu_run *)base;
    if (batch_submit(&run->pending)) return wf_last_status();
    return bytes ? gpu_copy_with_host(run->owner, true, host, from, bytes) : WF_OK;
}

/* Of a few bytes, which are set rather than copied so that the host need not wait. */
static wf_status write_bytes(walker *base, void *to, const void *host, size_t bytes) {
    gpu_run *run = (gpu_run *)base;
    wf_status status = batch_submit(&run->pending);
    for (size_t i = 0; i < bytes && !status; i++)
        status = DRIVER(cuMemsetD8Async, device_pointer(to) + i, ((const unsigned char *)host)[i],
                        1, run->owner->stream);
    return status;
}

static wf_status relay_collective(communicator *relay, const walker *base,
                                  const program_step *step) {
    gpu_run *run = (gpu_run *)((char *)relay - offsetof(gpu_run, relay));
    if (batch_submit(&run->pending)) return wf_last_status();
    return run->given->peers->collective(run->given->peers, base, step);
}

static wf_status walk(gpu_run *run) {
    wf_status status = WF_OK;
    for (int i = 0; i < 2 && run->given->timings && !status; i++)
        status = DRIVER(cuEventCreate, &run->events[i], 0);
    if (!status) status = walker_run(&run->base, 0, run->base.compiled->steps.count);
    if (!status) status = batch_submit(&run->pending);
    for (int i = 0; i < 2; i++)
        if (run->events[i]) driver.cuEventDestroy_v2(run->events[i]);
    return status;
}

wf_status gpu_program_run(const device_run *given) {
    static const walker_ops ops = {launch, copy, call_out, read_back, write_bytes, take_control};
    gpu_program *loaded = (gpu_program *)given->loaded;
    call_room room;
    void **addresses = room_take(&room, given->device->context->host,
                                 loaded->compiled->buffers.count * (int64_t)sizeof(void *));
    if (!addresses) return wf_last_status();
    gpu_run run; /* the batch's words are many, and need no clearing */
    run.base = (walker){loaded->compiled, &ops, addresses, given->peers ? &run.relay : NULL};
    run.relay = (communicator){given->peers ? given->peers->partition : 0, relay_collective};
    run.given = given;
    run.owner = loaded->owner;
    run.events[0] = run.events[1] = NULL;
    run.pending.loaded = loaded;
    run.pending.commands = run.pending.used = 0;
    walker_bind(&run.base, given->arguments, given->results, loaded->constants, given->workspace);
    for (int i = 0; given->host_workspace && i < loaded->compiled->buffers.count; i++) {
        program_buffer buffer = loaded->compiled->buffers.at[i];
        if (buffer.kind == BUFFER_HOST_WORKSPACE)
            addresses[i] = address_plus(given->host_workspace, buffer.position);
    }
    wf_status status = gpu_enter(run.owner);
    if (!status) status = gpu_leave(run.owner, walk(&run));
    room_give(&room);
    return status;
}
