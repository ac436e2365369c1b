/* Calls whose sizes are within bounds. Each new size is traced, and compared with two traces that
 * the cache keeps, as ir/padding/padding.h says. Sizes that give the same padded module share the
 * executable that is compiled from it. */
#include "ir/padding/padding.h"
#include "ir/passes.h"
#include "runtime/calls/padded.h"
#include "runtime/jit/executable.h"
#include "shard/shard.h"
#include "support/integer.h"
#include "support/stack.h"

typedef struct {
    wf_executable *call;
    arena *memory;   /* the call's module's */
    bool keeps_ones; /* sizes of 1 do not vary */
    wf_array **in[TRACE_COUNT];
    wf_executable *traced[TRACE_COUNT]; /* but for the exact one; to be released */
    padded_module made;
    signature key; /* of the padded executable */
    wf_executable *claimed;
} padding_job;

static int64_t own_length(const signature *key, ir_free_size bound) {
    return key->in[bound.argument]->dims[signature_bounded_axis(key, bound)];
}

/* The call's arguments with each bounded axis at its bound, less `below`. */
static wf_array **arguments_at_bounds(const padding_job *job, int64_t below) {
    const signature *key = &job->call->key;
    int64_t *lengths = NEW_ARRAY(job->memory, int64_t, key->jit->bounds.count);
    EACH (i, key->jit->bounds) {
        ir_free_size bound = key->jit->bounds.at[i];
        bool is_kept = job->keeps_ones && own_length(key, bound) == 1;
        lengths[i] = is_kept ? 1 : max_i64(bound.bound - below, 1);
    }
    return signature_resized_arguments(job->memory, key, lengths);
}

static signature signature_for(const padding_job *job, trace_kind trace,
                               signature_purpose purpose) {
    const signature *own = &job->call->key;
    signature key = *own;
    key.in = job->in[trace];
    key.purpose = purpose;
    key.hash = own->static_size ? hash_bytes(own->statics, own->static_size).low : 0;
    for (int i = 0; i < own->jit->function.input_count; i++)
        key.hash = hash_mix(key.hash, key.in[i]->hash);
    return key;
}

static void list_arguments(void *data) {
    padding_job *job = data;
    job->in[TRACE_AT_BOUND] = arguments_at_bounds(job, 0);
    job->in[TRACE_NEAR_BOUND] = arguments_at_bounds(job, 1);
}

/* A program's constraints may rule out the size just below its bound. */
static wf_status trace_for_comparison(padding_job *job) {
    for (trace_kind trace = TRACE_AT_BOUND; trace < TRACE_COUNT; trace++) {
        signature key = signature_for(job, trace, FOR_COMPARISON);
        cache_release(job->traced[trace]);
        job->traced[trace] = cache_acquire(&key);
        if (job->traced[trace]) continue;
        if (trace == TRACE_AT_BOUND || wf_last_status() == WF_ERROR_MEMORY) return wf_last_status();
    }
    return WF_OK;
}

static void pad(void *data) {
    padding_job *job = data;
    const ir_module *traces[TRACE_COUNT] = {ir_canonicalize(job->call->module)};
    for (int t = TRACE_AT_BOUND; t < TRACE_COUNT; t++)
        traces[t] = job->traced[t] ? job->traced[t]->module : traces[TRACE_AT_BOUND];
    job->made = ir_pad_to_bounds(traces);
    job->key = signature_for(job, TRACE_AT_BOUND, FOR_PADDED_SIZES);
    job->key.padded = ir_hash(job->made.module);
}

static void adopt(void *data) {
    padding_job *job = data;
    ir_module *module = COPY_ARRAY(job->memory, ir_module, job->made.module, 1);
    module->memory = module->graph = arena_child(job->memory); /* which the build releases */
    executable_adopt(job->claimed, module);
}

static wf_status build_padded(wf_executable *executable, void *data) {
    padding_job *job = data;
    job->claimed = executable;
    wf_status status = error_try(adopt, job);
    return status ? status : executable_build(executable, true);
}

/* An array that lives as long as the call's executable, and that nothing releases. */
static wf_array *extra_argument(const wf_executable *call, ir_type type, padding_argument given) {
    wf_array *array = array_signature(call->memory, call->context, type);
    array->state = ARRAY_READY;
    array->device = call->key.device;
    array->buffer.data = arena_allocate(call->memory, (size_t)ir_bytes(type), 1);
    ir_copy_corner(array->buffer.data, type, given.elements, given.type);
    return array;
}

static void describe_call(void *data) {
    const padding_job *job = data;
    wf_executable *call = job->call;
    call->extra_arguments = NEW_ARRAY(call->memory, wf_array *, job->made.extra.count);
    EACH (i, job->made.extra)
        call->extra_arguments[i] = extra_argument(
            call, call->padded->arguments[call->argument_count + i]->type, job->made.extra.at[i]);
    call->results = NEW_ARRAY(call->memory, wf_array *, call->result_count);
    EACH (i, call->module->main->results)
        call->results[i] =
            array_signature(call->memory, call->context, call->module->main->results.at[i]->type);
}

static double bytes_of(ir_values values) {
    double bytes = 0;
    EACH (i, values) bytes += (double)ir_bytes(values.at[i]->type);
    return bytes;
}

static double port_bytes(const ir_module *module) {
    return bytes_of(ir_parameters(module->main)) + bytes_of(module->main->results);
}

/* A bound may be only a limit that no call comes near. */
static wf_status check_waste(const padding_job *job) {
    const double much_bytes = 1 << 30, most_growth = 16;
    double padded = port_bytes(job->made.module);
    if (padded <= much_bytes || padded <= most_growth * port_bytes(job->call->module)) return WF_OK;
    return error_set(WF_ERROR_LIMIT, "its arguments and results take %.0f bytes at its bounds",
                     padded);
}

static wf_status compare_traces(padding_job *job) {
    wf_status status = error_try(list_arguments, job);
    if (!status) status = trace_for_comparison(job);
    return status ? status : stack_try(STACK_FOR_PASSES, pad, job);
}

/* A function often has other ops for a batch of 1, whose lengths can still share a program. */
static bool has_ones_among_other_sizes(const signature *key) {
    int ones = 0;
    EACH (i, key->jit->bounds) ones += own_length(key, key->jit->bounds.at[i]) == 1;
    return ones && ones < key->jit->bounds.count;
}

/* Whatever goes wrong at the bounds, the exact sizes may still do. */
static wf_executable *find_padded(padding_job *job) {
    saved_error earlier;
    error_save(&earlier);
    wf_status status = compare_traces(job);
    job->keeps_ones = has_ones_among_other_sizes(&job->call->key);
    if (status == WF_ERROR_UNSUPPORTED && job->keeps_ones) status = compare_traces(job);
    if (!status) status = check_waste(job);
    wf_executable *padded = status ? NULL : cache_acquire_with(&job->key, build_padded, job);
    if (!padded)
        context_log(job->call->context, LOG_COMPILE, "%s: compiled for its exact sizes: %s",
                    job->call->name, wf_last_error());
    error_restore(&earlier);
    return padded;
}

wf_status executable_share_padded(wf_executable *executable) {
    if (!shard_why_not(executable->module)) return WF_OK;
    padding_job job = {executable, .memory = executable->module->memory};
    wf_status status = WF_OK;
    executable->padded = find_padded(&job);
    if (executable->padded) {
        status = error_try(describe_call, &job);
        arena_release(job.memory);
        executable->module = NULL;
    }
    for (int t = 0; t < TRACE_COUNT; t++) cache_release(job.traced[t]);
    return status;
}
