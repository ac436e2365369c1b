/* A call of a program that was compiled for its bounds: arguments are copied into arrays of that
 * size, and results are cut back. */
#include "runtime/calls/padded.h"

#include "ir/padding/padding.h"
#include "runtime/calls/call.h"

#include <limits.h>
#include <string.h>

/* Only a CPU's launches leave out rows of padding. */
static bool skips_padding(const signature *key) {
    const backend *kind = key->device->backend;
    if (key->mesh || !kind->on_host || kind->interprets) return false;
    for (int i = 0; i < key->jit->function.input_count; i++)
        if (key->in[i]->shards) return false;
    return true;
}

void signature_use_bounds(signature *key) {
    if (key->jit->bounds.count && skips_padding(key)) key->purpose = FOR_BOUNDED_CALL;
}

static ir_type without_first_axis(ir_type type) {
    return (ir_type){type.dtype, type.rank - 1, type.dims + 1};
}

/* Then the smaller array is the start of the larger. */
static bool differ_only_in_first_axis(ir_type a, ir_type b) {
    return !a.rank || ir_type_equal(without_first_axis(a), without_first_axis(b));
}

/* Padding is left as it is found, except where some bytes are no value of the type. */
static wf_array *padded_copy(wf_array *array, ir_type type, wf_device *device) {
    wf_array *near = array->device->backend->on_host ? array : array_copy(array, device);
    wf_array *padded = near ? array_create(device, type) : NULL;
    if (padded) {
        if (type.dtype == WF_BOOL || dtype_bits(type.dtype) < CHAR_BIT)
            memset(padded->buffer.data, 0, (size_t)ir_bytes(type));
        ir_copy_corner(padded->buffer.data, type, near->buffer.data, near->type);
    }
    if (near != array) wf_array_release(near);
    return padded;
}

/* Takes over the padded result. One that starts with its corner keeps its memory. */
static wf_array *cut_back(wf_array *padded, ir_type type) {
    if (ir_type_equal(padded->type, type)) return padded;
    bool keeps_memory = differ_only_in_first_axis(padded->type, type);
    wf_array *array = array_take(padded->device, type, keeps_memory ? 0 : ir_bytes(type));
    if (array) array->committed = padded->committed;
    if (array && keeps_memory) {
        array->buffer = padded->buffer;
        padded->buffer = (array_buffer){0};
    } else if (array) {
        ir_copy_corner(array->buffer.data, type, padded->buffer.data, padded->type);
    }
    wf_array_release(padded);
    return array;
}

static wf_status cut_results(const wf_executable *executable, wf_array **results) {
    for (int i = 0; i < executable->result_count; i++) {
        results[i] = cut_back(results[i], executable->results[i]->type);
        if (results[i]) continue;
        arrays_release(results, executable->result_count);
        return wf_last_status();
    }
    return WF_OK;
}

static wf_status pad_arguments(const wf_executable *executable, wf_array *const *in,
                               wf_array **arguments) {
    const wf_executable *padded = executable->padded;
    int own = executable->argument_count;
    for (int i = 0; i < padded->argument_count; i++)
        arguments[i] = i < own ? in[i] : executable->extra_arguments[i - own];
    for (int i = 0; i < own; i++) {
        ir_type type = padded->arguments[i]->type;
        if (ir_type_equal(in[i]->type, type)) continue;
        arguments[i] = padded_copy(in[i], type, padded->key.device);
        if (!arguments[i]) return wf_last_status();
    }
    return WF_OK;
}

wf_status executable_call_padded(const wf_executable *executable, wf_array *const *in,
                                 wf_array **out, bool commits, step_timing *timings) {
    const wf_executable *padded = executable->padded;
    call_room room;
    int64_t ports = padded->argument_count + padded->result_count;
    wf_array **arguments =
        (wf_array **)room_take(&room, executable->context->host, ports * (int64_t)sizeof(void *));
    if (!arguments) return wf_last_status();
    wf_array **results = arguments + padded->argument_count;
    wf_status status = pad_arguments(executable, in, arguments);
    if (!status) status = executable_call(padded, arguments, results, commits, timings);
    for (int i = 0; i < executable->argument_count; i++)
        if (arguments[i] != in[i]) wf_array_release(arguments[i]);
    if (!status) status = cut_results(executable, results);
    for (int i = 0; !status && i < executable->result_count; i++) out[i] = results[i];
    room_give(&room);
    return status;
}
