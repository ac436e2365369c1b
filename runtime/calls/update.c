/* A call that replaces groups of state arrays with its results. */
#include "runtime/calls/call.h"

#include <string.h>

/* The argument group that a result group replaces, or -1. */
static int replaced_group(const trace_function *function, named_group results) {
    const named_group *found = groups_find(function->input_groups, results.name);
    return found ? (int)(found - function->input_groups.at) : -1;
}

/* Also counts the results that replace nothing. */
static wf_status check_groups(const wf_jit *jit, wf_array **const *groups, int *others) {
    const trace_function *function = &jit->function;
    wf_status status = WF_OK;
    *others = function->output_count;
    EACH (i, function->output_groups) {
        named_group results = function->output_groups.at[i];
        int replaced = replaced_group(function, results);
        if (replaced < 0) continue;
        *others -= results.count;
        if (function->input_groups.at[replaced].count != results.count)
            status = error_set(WF_ERROR_ARGUMENT, "%s: \"%s\" has %d arguments but %d results",
                               jit->name, results.name, function->input_groups.at[replaced].count,
                               results.count);
    }
    if (!function->input_groups.count || !function->output_groups.count)
        return error_set(WF_ERROR_ARGUMENT,
                         "%s: wf_jit_update needs wf_jit_set_groups to have "
                         "named the arguments and the results",
                         jit->name);
    EACH (i, function->input_groups)
        if (!groups || (!groups[i] && function->input_groups.at[i].count))
            return error_set(WF_ERROR_ARGUMENT, "%s: the list for \"%s\" is NULL", jit->name,
                             function->input_groups.at[i].name);
    return status;
}

static void hand_out(const trace_function *function, wf_array **results, wf_array **const *groups,
                     wf_array **out) {
    EACH (i, function->output_groups) {
        named_group group = function->output_groups.at[i];
        int replaced = replaced_group(function, group);
        if (replaced >= 0) arrays_release(groups[replaced], group.count);
        EACH (j, group) *(replaced >= 0 ? &groups[replaced][j] : out++) = results[group.first + j];
    }
}

wf_status wf_jit_update(wf_jit *jit, wf_array **const *groups, wf_array **out) {
    if (!jit) return NULL_ERROR("jit");
    const trace_function *function = &jit->function;
    int others, ports = function->input_count + function->output_count;
    wf_status status = check_groups(jit, groups, &others);
    if (others && !out)
        return error_set(WF_ERROR_ARGUMENT, "%s: the list for the results is NULL", jit->name);
    for (int i = 0; i < others; i++) out[i] = NULL;
    if (status) return status;

    call_room room;
    wf_array **in = room_take(&room, jit->context->host, (int64_t)sizeof(wf_array *) * ports);
    if (!in) return wf_last_status();
    EACH (i, function->input_groups) {
        named_group group = function->input_groups.at[i];
        EACH (j, group) in[group.first + j] = groups[i][j];
    }
    wf_array **results = in + function->input_count;
    status = wf_jit_call(jit, in, results);
    if (!status) hand_out(function, results, groups, out);
    room_give(&room);
    return status;
}
