/* Donated arguments. */
#include "runtime/calls/donation.h"

#include "rt/overlap.h"

typedef struct {
    const wf_executable *executable;
    void *const *addresses;
    void *const *results; /* only for memory_of_result */
} argument_buffers;

static argument_memory memory_of_any(const void *source, int index) {
    const argument_buffers *given = source;
    ir_type type = given->executable->arguments[index]->type;
    return (argument_memory){index, given->addresses[index], ir_bytes(type)};
}

static argument_memory memory_of_donated(const void *source, int index) {
    const argument_buffers *given = source;
    if (!given->executable->donated[index]) return (argument_memory){0};
    return memory_of_any(source, index);
}

static memory_list list_any(const argument_buffers *given) {
    return (memory_list){given->executable->argument_count, memory_of_any, given};
}

static memory_list list_donated(const argument_buffers *given) {
    return (memory_list){given->executable->argument_count, memory_of_donated, given};
}

wf_status donation_refuse_overlap(const wf_executable *executable, void *const *addresses) {
    argument_buffers given = {executable, addresses};
    return overlap_refuse(list_donated(&given), list_any(&given));
}

/* One that is where the program leaves it is left out. */
static argument_memory memory_of_result(const void *source, int index) {
    const argument_buffers *given = source;
    int alias = executable_alias(given->executable, index);
    if (alias >= 0 && given->results[index] == given->addresses[alias]) return (argument_memory){0};
    ir_type type = given->executable->results[index]->type;
    return (argument_memory){-1, given->results[index], ir_bytes(type)};
}

bool donation_is_in_the_way(const wf_executable *executable, void *const *arguments,
                            void *const *results) {
    argument_buffers given = {executable, arguments, results};
    memory_list of_results = {executable->result_count, memory_of_result, &given};
    return overlap_find(list_donated(&given), of_results, &(overlap){0});
}

/* An argument that was brought from another device is a copy already, and so never comes here. */
static wf_status replace_with_copy(device_call *call, int index, void **addresses) {
    wf_array *copy = array_copy(call->arguments[index], call->arguments[index]->home);
    if (!copy) return wf_last_status();
    call->arguments[index] = copy;
    addresses[index] = copy->buffer.data;
    return WF_OK;
}

wf_status donation_separate(device_call *call, void **addresses) {
    const wf_executable *executable = call->executable;
    for (int i = 0; i < executable->argument_count; i++) {
        bool is_seen = executable->donated[i] && array_is_shared(call->arguments[i]);
        if (is_seen && replace_with_copy(call, i, addresses)) return wf_last_status();
    }
    argument_buffers given = {executable, addresses};
    overlap found;
    while (overlap_find(list_donated(&given), list_any(&given), &found))
        if (replace_with_copy(call, found.donated, addresses)) return wf_last_status();
    return WF_OK;
}

static void unmark(wf_array *const *in, ir_ints positions) {
    EACH (i, positions) in[positions.at[i]]->state = ARRAY_READY;
}

void donation_undo(const wf_executable *executable, wf_array *const *in) {
    unmark(in, executable->consumed);
}

static wf_status refuse(const wf_executable *executable, wf_array *const *in, int index) {
    group_list groups = executable->argument_groups;
    argument_text name = argument_name(groups, index);
    for (int i = 0; i < executable->argument_count; i++)
        if (i != index && in[i] == in[index])
            return error_set(WF_ERROR_ARGUMENT,
                             "%s: %s and %s are one array, which is donated; pass a copy",
                             executable->name, argument_name(groups, i).text, name.text);
    if (in[index]->exports)
        return error_set(WF_ERROR_ARGUMENT,
                         "%s: %s cannot be donated while a DLPack tensor uses it", executable->name,
                         name.text);
    return error_set(WF_ERROR_ARGUMENT, "%s: %s is also donated for another device; pass a copy",
                     executable->name, name.text);
}

wf_status donation_mark(const wf_executable *executable, wf_array *const *in) {
    ir_ints consumed = executable->consumed, kept = executable->kept;
    EACH (i, consumed) {
        wf_array *array = in[consumed.at[i]];
        if (array->state != ARRAY_READY || array->exports) {
            unmark(in, (ir_ints){i, consumed.at});
            return refuse(executable, in, (int)consumed.at[i]);
        }
        array->state = ARRAY_DONATED;
    }
    EACH (i, kept) {
        if (in[kept.at[i]]->state == ARRAY_READY) continue;
        unmark(in, consumed);
        return refuse(executable, in, (int)kept.at[i]);
    }
    return WF_OK;
}
