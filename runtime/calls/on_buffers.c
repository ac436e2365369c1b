/* Running an executable on the caller's own buffers. */
#include "runtime/calls/donation.h"
#include "runtime/jit/kept.h"
#include "runtime/sharded/program.h"

static wf_status check_buffers(const wf_device *device, wf_array *const *types, int count,
                               void *const *buffers, const char *what) {
    if (count && !buffers) return error_set(WF_ERROR_ARGUMENT, "the list of %ss is NULL", what);
    for (int i = 0; i < count; i++) {
        if (types[i]->is_offloaded)
            return error_set(WF_ERROR_UNSUPPORTED,
                             "%s %d is in host memory, so the program runs only on arrays", what,
                             i);
        if (buffer_check(device, types[i]->type, buffers[i], what, i)) return wf_last_status();
    }
    return WF_OK;
}

static wf_status run_and_wait(const wf_executable *executable, const device_run *run) {
    wf_device *device = run->device;
    wf_status status = device->backend->run(run);
    for (int i = 0; !status && i < executable->result_count; i++) {
        int alias = executable_alias(executable, i);
        if (alias >= 0 && run->arguments[alias] != run->results[i])
            status = device_copy(device, run->results[i], device, run->arguments[alias],
                                 (size_t)ir_bytes(executable->results[i]->type));
    }
    return status ? status : device->backend->wait(device);
}

/* The caller cannot know in which donated argument, if any, the program leaves a result. Where the
 * guess was wrong, all results are made elsewhere and copied once the arguments are done with. */
static wf_status run_with_staged_results(const wf_executable *executable, device_run run) {
    int count = executable->result_count, made = 0;
    wf_device *device = run.device;
    call_room room;
    void **staged =
        room_take(&room, executable->context->host, 2 * (int64_t)sizeof(void *) * count);
    if (!staged) return wf_last_status();
    wf_array **arrays = (wf_array **)(staged + count);
    for (; made < count; made++) {
        arrays[made] = array_create(device, executable->results[made]->type);
        if (!arrays[made]) break;
        staged[made] = arrays[made]->buffer.data;
    }
    void *const *results = run.results;
    run.results = staged;
    wf_status status = made < count ? wf_last_status() : run_and_wait(executable, &run);
    for (int i = 0; !status && i < count; i++)
        status =
            device_copy(device, results[i], device, staged[i], (size_t)ir_bytes(arrays[i]->type));
    if (!status) status = device->backend->wait(device);
    arrays_release(arrays, made);
    room_give(&room);
    return status;
}

static wf_status run_in_workspace(const wf_executable *executable, const device_run *run) {
    if (!executable->donated) return run_and_wait(executable, run);
    if (donation_refuse_overlap(executable, run->arguments)) return wf_last_status();
    if (donation_is_in_the_way(executable, run->arguments, run->results))
        return run_with_staged_results(executable, *run);
    return run_and_wait(executable, run);
}

static wf_status run_with_host_workspace(const wf_executable *executable, device_run *run) {
    if (executable->kept_values && kept_hold(executable, NULL, run)) return wf_last_status();
    if (!run->loaded->host_workspace_bytes) return run_in_workspace(executable, run);
    wf_array *borrowed = heap_take(run->device->host_memory, run->loaded->host_workspace_bytes);
    if (!borrowed) return wf_last_status();
    run->host_workspace = borrowed->buffer.data;
    wf_status status = run_in_workspace(executable, run);
    heap_give(borrowed);
    return status;
}

/* A mesh of one device has no collectives, so its program runs like any other. */
static wf_status choose_device(const wf_executable *executable, device_run *run) {
    const sharded_program *sharded = executable->sharded;
    if (!sharded) {
        run->device = executable->key.device;
        run->loaded = executable->loaded;
        return WF_OK;
    }
    if (sharded->mesh->shape->size > 1)
        return error_set(WF_ERROR_SHARDING,
                         "%s is sharded, so it runs only through its jit, wf_executable_call or "
                         "wf_executable_call_shards",
                         executable->name);
    run->device = sharded->mesh->devices[0];
    run->loaded = sharded->loaded[0];
    return device_check(run->device, executable->context);
}

wf_status wf_executable_run(wf_executable *executable, void *const *arguments, void *const *results,
                            void *workspace) {
    if (!executable) return NULL_ERROR("executable");
    if (executable->has_constants)
        return error_set(WF_ERROR_UNSUPPORTED,
                         "%s has constant arguments, so it runs only on arrays", executable->name);
    device_run run = {.arguments = arguments, .results = results, .workspace = workspace};
    if (choose_device(executable, &run) ||
        check_buffers(run.device, executable->arguments, executable->argument_count, arguments,
                      "argument") ||
        check_buffers(run.device, executable->results, executable->result_count, results, "result"))
        return wf_last_status();
    if ((uintptr_t)workspace % WF_WORKSPACE_ALIGNMENT)
        return error_set(WF_ERROR_ARGUMENT, "the workspace is not aligned to %d bytes",
                         WF_WORKSPACE_ALIGNMENT);
    if (workspace) return run_with_host_workspace(executable, &run);
    wf_array *borrowed = heap_take(run.device, run.loaded->workspace_bytes);
    if (!borrowed) return wf_last_status();
    run.workspace = borrowed->buffer.data;
    wf_status status = run_with_host_workspace(executable, &run);
    heap_give(borrowed);
    return status;
}
