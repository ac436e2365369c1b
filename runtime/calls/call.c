/* Calling a jit. Once warm this allocates nothing, and takes four short locks for one result. */
#include "runtime/calls/call.h"

#include "runtime/calls/donation.h"
#include "runtime/calls/padded.h"
#include "runtime/jit/kept.h"
#include "runtime/sharded/program.h"

void *room_take(call_room *room, wf_device *device, int64_t bytes) {
    room->borrowed = NULL;
    if (bytes <= (device->backend->on_host ? CALL_ROOM_BYTES : 0)) return room->inside;
    room->borrowed = heap_take(device, bytes);
    return room->borrowed ? room->borrowed->buffer.data : NULL;
}

void room_give(call_room *room) {
    if (room->borrowed) heap_give(room->borrowed);
}

static wf_status bring_arguments(device_call *call, int count, void **addresses) {
    for (int i = 0; i < count; i++) {
        wf_array *array = call->given[i];
        bool is_offloaded = call->executable->arguments[i]->is_offloaded;
        if (array->device != call->run.device || array->is_offloaded != is_offloaded) {
            array = array_copy(array, device_memory_for(call->run.device, is_offloaded));
            if (!array) return wf_last_status();
        }
        call->arguments[call->argument_count++] = array;
        addresses[i] = array->buffer.data;
    }
    return WF_OK;
}

static wf_status make_results(device_call *call, int count, void **addresses) {
    for (int i = 0; i < count; i++) {
        const wf_array *like = call->executable->results[i];
        int64_t bytes = executable_alias(call->executable, i) < 0 ? ir_bytes(like->type) : 0;
        wf_array *array =
            array_take(device_memory_for(call->run.device, like->is_offloaded), like->type, bytes);
        if (!array) return wf_last_status();
        call->results[call->result_count++] = array;
        addresses[i] = array->buffer.data;
    }
    return WF_OK;
}

wf_status device_call_prepare(device_call *call, const wf_executable *executable, wf_device *device,
                              loaded_program *loaded, wf_array *const *in) {
    int n_in = executable->argument_count, n_out = executable->result_count, ports = n_in + n_out;
    call->executable = executable;
    call->given = in;
    call->argument_count = call->result_count = 0;
    call->workspace.borrowed = NULL;
    call->host_workspace = NULL;
    call->holds_kept_values = false;
    void **addresses =
        room_take(&call->lists, device->context->host, 2 * (int64_t)sizeof(void *) * ports);
    if (!addresses) return wf_last_status();
    call->arguments = (wf_array **)(addresses + ports);
    call->results = call->arguments + n_in;
    call->run = (device_run){
        .device = device, .loaded = loaded, .arguments = addresses, .results = addresses + n_in};
    if (bring_arguments(call, n_in, addresses)) return wf_last_status();
    bool may_harm_another = executable->donated && donation_may_be_seen(call);
    if (may_harm_another && donation_separate(call, addresses)) return wf_last_status();
    if (make_results(call, n_out, addresses + n_in)) return wf_last_status();
    if (loaded->host_workspace_bytes) {
        call->host_workspace = heap_take(device->host_memory, loaded->host_workspace_bytes);
        if (!call->host_workspace) return wf_last_status();
        call->run.host_workspace = call->host_workspace->buffer.data;
    }
    call->run.workspace = room_take(&call->workspace, device, loaded->workspace_bytes);
    if (!call->run.workspace) return wf_last_status();
    if (executable->kept_values && kept_hold(executable, in, &call->run)) return wf_last_status();
    call->holds_kept_values = executable->kept_values != NULL;
    return WF_OK;
}

/* Forgets the arguments that were given, since `out` may be their list, and releases copies. */
static void drop_arguments(device_call *call) {
    while (call->argument_count) {
        int i = --call->argument_count;
        if (call->arguments[i] != call->given[i]) wf_array_release(call->arguments[i]);
    }
}

void device_call_take_results(device_call *call, wf_array **out, bool committed) {
    for (int i = 0; i < call->result_count; i++) {
        wf_array *result = call->results[i];
        result->committed = committed;
        int alias = executable_alias(call->executable, i);
        if (alias < 0) continue;
        result->buffer = call->arguments[alias]->buffer;
        call->arguments[alias]->buffer = (array_buffer){0};
    }
    drop_arguments(call);
    for (int i = 0; i < call->result_count; i++) out[i] = call->results[i];
    call->result_count = 0;
}

void device_call_end(device_call *call) {
    if (call->holds_kept_values) kept_let_go(call->executable, &call->run);
    room_give(&call->workspace);
    if (call->host_workspace) heap_give(call->host_workspace);
    if (call->result_count) arrays_release(call->results, call->result_count);
    drop_arguments(call);
    room_give(&call->lists);
}

wf_status executable_call(const wf_executable *executable, wf_array *const *in, wf_array **out,
                          bool commits, step_timing *timings) {
    if (executable->padded) return executable_call_padded(executable, in, out, commits, timings);
    if (executable->sharded) return sharded_call(executable, in, out, timings);
    wf_device *device = executable->key.device;
    device_call call;
    wf_status status = device_call_prepare(&call, executable, device, executable->loaded, in);
    call.run.timings = timings;
    if (!status && executable->donated) status = donation_mark(executable, in);
    if (!status) {
        status = device->backend->run(&call.run);
        bool only_read_them = !executable->compiled;
        if (!status)
            device_call_take_results(&call, out, commits);
        else if (executable->donated && only_read_them)
            donation_undo(executable, in);
    }
    device_call_end(&call);
    return status;
}

static wf_status place_and_call(wf_jit *jit, wf_array *const *in, wf_array **out,
                                const void *statics, size_t size) {
    signature key;
    if (signature_make(&key, jit, in, statics, size, true))
        return sharded_refuse_call(jit->pinned ? NULL : jit->mesh);
    if (jit->bounds.count) signature_use_bounds(&key);
    wf_executable *executable = cache_acquire(&key);
    if (!executable) return sharded_refuse_call(key.mesh);
    wf_status status = executable_call(executable, in, out, key.commits, NULL);
    cache_release(executable);
    return status;
}

wf_status wf_jit_call_static(wf_jit *jit, wf_array *const *in, wf_array **out, const void *statics,
                             size_t size) {
    if (!jit) return NULL_ERROR("jit");
    int n_out = jit->function.output_count;
    if (!out && n_out)
        return error_set(WF_ERROR_ARGUMENT, "%s: the list for the results is NULL", jit->name);
    wf_status status = place_and_call(jit, in, out, statics, size);
    for (int i = 0; status && i < n_out; i++) out[i] = NULL;
    return status;
}

wf_status wf_jit_call(wf_jit *jit, wf_array *const *in, wf_array **out) {
    return jit ? wf_jit_call_static(jit, in, out, NULL, 0) : NULL_ERROR("jit");
}
