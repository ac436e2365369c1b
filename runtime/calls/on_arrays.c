/* Calling an executable on whole arrays, or on each device's own. */
#include "runtime/calls/call.h"
#include "runtime/objects/event.h"
#include "runtime/sharded/program.h"

static wf_status check_argument(const wf_executable *executable, int index, const wf_array *given,
                                ir_type expected) {
    bool is_ours = given && array_context(given) == executable->context;
    if (is_ours && given->state == ARRAY_READY && ir_type_equal(given->type, expected))
        return WF_OK;
    argument_text name = argument_name(executable->argument_groups, index);
    if (!is_ours || given->state != ARRAY_READY)
        return array_refuse_argument(given, executable->context, executable->name, name.text);
    return error_set(WF_ERROR_TYPE, "%s: %s is %s, but the program expects %s", executable->name,
                     name.text, ir_type_name(given->type).text, ir_type_name(expected).text);
}

static wf_status check_lists(const wf_executable *executable, wf_array *const *types,
                             wf_array *const *in, wf_array *const *out) {
    if (!in && executable->argument_count)
        return error_set(WF_ERROR_ARGUMENT, "%s: the arguments are NULL", executable->name);
    if (!out && executable->result_count)
        return error_set(WF_ERROR_ARGUMENT, "%s: the list for the results is NULL",
                         executable->name);
    for (int i = 0; i < executable->argument_count; i++)
        if (check_argument(executable, i, in[i], types[i]->type)) return wf_last_status();
    return WF_OK;
}

/* For what the executable's devices have been given so far. Nothing if `done` is NULL. */
static wf_status give_event(const wf_executable *executable, wf_event **done) {
    if (!done) return WF_OK;
    const sharded_program *sharded = executable->sharded;
    if (sharded)
        *done = event_create(sharded->mesh->devices, sharded->mesh->local);
    else
        *done = event_create(&executable->key.device, IR_INTS(0));
    return *done ? WF_OK : wf_last_status();
}

static void clear(wf_array **list, int count) {
    for (int i = 0; list && i < count; i++) list[i] = NULL;
}

wf_status wf_executable_call(wf_executable *executable, wf_array *const *in, wf_array **out,
                             wf_event **done) {
    if (done) *done = NULL;
    if (!executable) return NULL_ERROR("executable");
    const sharded_program *sharded = executable->sharded;
    wf_array *const *types = sharded ? sharded->arguments.wholes : executable->arguments;
    wf_status status = check_lists(executable, types, in, out);
    if (status)
        status = sharded_refuse_call(wf_executable_mesh(executable));
    else
        status = executable_call(executable, in, out, true, NULL);
    if (status) {
        clear(out, executable->result_count);
        return status;
    }
    status = give_event(executable, done);
    if (status) arrays_release(out, executable->result_count);
    return status;
}

static wf_status check_position(const wf_executable *executable, int64_t position,
                                wf_array *const *in, wf_array *const *out) {
    if (check_lists(executable, executable->arguments, in, out)) return wf_last_status();
    for (int i = 0; i < executable->argument_count; i++)
        if (in[i]->shards)
            return error_set(WF_ERROR_SHARDING, "%s: %s of position %lld is itself sharded",
                             executable->name, argument_name(executable->argument_groups, i).text,
                             (long long)position);
    return WF_OK;
}

static wf_status check_and_call_shards(const wf_executable *executable, wf_array *const *const *in,
                                       wf_array **const *out) {
    const wf_mesh *mesh = executable->sharded->mesh;
    if (!in || !out) {
        error_set(WF_ERROR_ARGUMENT, "%s: the list of positions is NULL", executable->name);
        return sharded_refuse_call(mesh);
    }
    EACH (slot, mesh->local) {
        int64_t position = mesh->local.at[slot];
        if (check_position(executable, position, in[position], out[position]))
            return sharded_refuse_call(mesh);
    }
    return sharded_call_shards(executable, in, out);
}

wf_status wf_executable_call_shards(wf_executable *executable, wf_array *const *const *in,
                                    wf_array **const *out, wf_event **done) {
    if (done) *done = NULL;
    if (!executable) return NULL_ERROR("executable");
    if (!executable->sharded)
        return wf_executable_call(executable, in ? in[0] : NULL, out ? out[0] : NULL, done);
    ir_ints positions = executable->sharded->mesh->local;
    wf_status status = check_and_call_shards(executable, in, out);
    if (status) {
        for (int slot = 0; out && slot < positions.count; slot++)
            clear(out[positions.at[slot]], executable->result_count);
        return status;
    }
    status = give_event(executable, done);
    for (int slot = 0; status && slot < positions.count; slot++)
        arrays_release(out[positions.at[slot]], executable->result_count);
    return status;
}
