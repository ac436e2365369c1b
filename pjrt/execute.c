/* Running an executable on the client's buffers. On a CPU it has ended when this returns. */
#include "pjrt/buffer.h"
#include "pjrt/executable.h"

#include <stdlib.h>

enum { POINTERS_ON_STACK = 128 };

/* Each list has the arrays of this process's first device, then those of the second, and so on. */
typedef struct {
    const LoadedExecutable_Execute_args *args;
    const pjrt_executable *executable;
    size_t argument_count, result_count; /* of one device */
    wf_array **arguments, **results;
    wf_array ***argument_lists, ***result_lists; /* where each partition's start */
    size_t held;                                 /* how many arguments so far */
} execution;

static pjrt_buffer *buffer_at(const execution *call, size_t index) {
    return call->args->argument_lists[index / call->argument_count][index % call->argument_count];
}

static pjrt_error *check_call(const LoadedExecutable_Execute_args *args) {
    const pjrt_executable *executable = args->executable;
    if (executable->is_deleted)
        return error_create(CODE_INVALID_ARGUMENT, "the executable has been deleted");
    if (args->num_devices != executable->local_count ||
        args->num_args != executable->arguments.count)
        return error_create(CODE_INVALID_ARGUMENT,
                            "the program takes %zu arguments on each of %zu devices, but is given "
                            "%zu on %zu",
                            executable->arguments.count, executable->local_count, args->num_args,
                            args->num_devices);
    if (args->execute_device && args->execute_device != executable->local_devices[0])
        return error_create(CODE_UNIMPLEMENTED, "the program was compiled for %s, not for %s",
                            executable->devices[0]->name, args->execute_device->name);
    return NULL;
}

static pjrt_error *hold_arguments(execution *call) {
    for (; call->held < call->executable->local_count * call->argument_count; call->held++) {
        pjrt_error *error = buffer_hold(buffer_at(call, call->held), &call->arguments[call->held]);
        if (error) return error;
    }
    return NULL;
}

static bool must_be_kept(const pjrt_execute_options *options, size_t argument) {
    for (size_t i = 0; options && i < options->num_non_donatable_input_indices; i++)
        if (options->non_donatable_input_indices[i] == (int64_t)argument) return true;
    return false;
}

static pjrt_error *refuse_if_given_twice(const execution *call, size_t index) {
    for (size_t other = 0; other < call->held; other++)
        if (other != index && buffer_at(call, other) == buffer_at(call, index))
            return error_create(CODE_INVALID_ARGUMENT,
                                "argument %zu is donated, and is also argument %zu; pass a copy",
                                index % call->argument_count, other % call->argument_count);
    return NULL;
}

/* Where something else still reads a donated buffer, such as a NumPy view or another thread's call,
 * the program consumes a copy. */
static pjrt_error *claim_donated(execution *call) {
    for (size_t i = 0; i < call->held; i++) {
        size_t argument = i % call->argument_count;
        if (!call->executable->donates[argument]) continue;
        pjrt_buffer *buffer = buffer_at(call, i);
        if (!must_be_kept(call->args->options, argument)) {
            if (buffer_claim(buffer)) continue;
            pjrt_error *error = refuse_if_given_twice(call, i);
            if (error) return error;
        }
        wf_array *copy = wf_array_put(call->arguments[i], buffer->memory->place);
        if (!copy) return error_from_weft();
        call->arguments[i] = copy;
    }
    return NULL;
}

static void drop_arguments(const execution *call) {
    for (size_t i = 0; i < call->held; i++) {
        pjrt_buffer *buffer = buffer_at(call, i);
        if (call->arguments[i] != buffer->array) wf_array_release(call->arguments[i]);
        buffer_drop(buffer);
    }
}

/* Takes the array. A program that names the result's memory has left it there. */
static wf_array *moved_to(wf_array *array, const pjrt_memory *memory) {
    if (memory->place == wf_array_device(array)) return array;
    wf_array *moved = wf_array_put(array, memory->place);
    wf_array_release(array);
    return moved;
}

/* After a failure nothing is left of any result. */
static pjrt_error *give_results(const execution *call, pjrt_event *done) {
    const pjrt_executable *executable = call->executable;
    pjrt_buffer **const *lists = call->args->output_lists;
    size_t count = call->result_count, total = executable->local_count * count, given = 0;
    pjrt_error *error = NULL;
    for (; !error && given < total; given++) {
        size_t device = given / count, result = given % count;
        lists[device][result] = NULL;
        pjrt_memory *memory =
            &executable->local_devices[device]->memories[executable->memories.kinds[result]];
        error = buffer_create(moved_to(call->results[given], memory), memory, done,
                              &lists[device][result]);
    }
    if (!error) return NULL;
    for (size_t i = 0; i < given; i++) buffer_destroy(lists[i / count][i % count]);
    for (size_t i = given; i < total; i++) wf_array_release(call->results[i]);
    return error;
}

static pjrt_error *run(const execution *call) {
    wf_event *work;
    if (wf_executable_call_shards(call->executable->compiled,
                                  (wf_array *const *const *)call->argument_lists,
                                  call->result_lists, &work))
        return error_from_weft();
    pjrt_event *done = event_follow(work), **events = call->args->device_complete_events;
    pjrt_error *error = give_results(call, done);
    for (size_t i = 0; !error && events && i < call->executable->local_count; i++)
        events[i] = event_retain(done);
    event_release(done);
    return error;
}

static void lay_out_lists(execution *call, void **room) {
    const pjrt_executable *executable = call->executable;
    call->argument_lists = (wf_array ***)room;
    call->result_lists = call->argument_lists + executable->device_count;
    call->arguments = (wf_array **)(call->result_lists + executable->device_count);
    call->results = call->arguments + executable->local_count * call->argument_count;
    for (size_t i = 0; i < executable->local_count; i++) {
        int partition = executable->logical_ids[i].partition;
        call->argument_lists[partition] = call->arguments + i * call->argument_count;
        call->result_lists[partition] = call->results + i * call->result_count;
    }
}

pjrt_error *pjrt_LoadedExecutable_Execute(LoadedExecutable_Execute_args *args) {
    pjrt_error *error = check_call(args);
    const pjrt_executable *executable = args->executable;
    if (error || !executable->local_count) return error;
    execution call = {args, executable, executable->arguments.count, executable->results.count};
    size_t pointers = 2 * executable->device_count +
                      executable->local_count * (call.argument_count + call.result_count);
    void *on_stack[POINTERS_ON_STACK], **room = on_stack;
    if (pointers > POINTERS_ON_STACK) room = (void **)malloc(pointers * sizeof *room);
    if (!room) return error_out_of_memory();
    lay_out_lists(&call, room);
    error = hold_arguments(&call);
    if (!error) error = claim_donated(&call);
    if (!error) error = run(&call);
    drop_arguments(&call);
    if (room != on_stack) free((void *)room);
    return error;
}
