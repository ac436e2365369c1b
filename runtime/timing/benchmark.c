/* Timing compiles and calls. */
#include "runtime/timing/benchmark.h"

#include "runtime/calls/call.h"
#include "runtime/calls/padded.h"
#include "runtime/cluster/cluster.h"
#include "runtime/sharded/program.h"

#include <math.h>
#include <stdlib.h>

enum { LEAST_CALLS = 3, MOST_CALLS = 1 << 20 };

static const double WARM_UP_SHARE = 0.1;

static wf_array *place_argument(const wf_executable *executable, int index, wf_array *given) {
    if (executable->sharded) return sharded_place(executable, index, given);
    bool is_offloaded = executable_that_runs(executable)->arguments[index]->is_offloaded;
    wf_device *holder = device_memory_for(executable->key.device, is_offloaded);
    return given->home == holder ? wf_array_retain(given) : wf_array_put(given, holder);
}

static wf_status place_arguments(wf_benchmark *benchmark, const signature *key) {
    for (int i = 0; i < benchmark->executable->argument_count; i++) {
        benchmark->placed[i] = place_argument(benchmark->executable, i, key->in[i]);
        if (!benchmark->placed[i]) return wf_last_status();
    }
    return WF_OK;
}

static wf_array *copy_alike(const wf_array *array) {
    if (array->shards) return sharded_copy(array, array->shards->laid_out);
    return wf_array_put(array, array->home);
}

static wf_status fill_arguments(wf_benchmark *benchmark) {
    for (int i = 0; i < benchmark->executable->argument_count; i++) {
        wf_array *placed = benchmark->placed[i];
        bool is_consumed = executable_donates(benchmark->executable, i);
        benchmark->in[i] = is_consumed ? copy_alike(placed) : wf_array_retain(placed);
        if (!benchmark->in[i] || wf_array_wait(benchmark->in[i])) return wf_last_status();
    }
    return WF_OK;
}

static wf_status call_and_wait(wf_benchmark *benchmark, step_timing *timings) {
    signature key = benchmark->executable->key;
    key.in = benchmark->in;
    wf_status status =
        timings ? executable_call(benchmark->executable, key.in, benchmark->out, true, timings)
                : wf_jit_call_static(key.jit, key.in, benchmark->out, key.statics, key.static_size);
    for (int i = 0; !status && i < key.jit->function.output_count; i++)
        status = wf_array_wait(benchmark->out[i]);
    arrays_release(benchmark->out, key.jit->function.output_count);
    return status;
}

wf_status benchmark_call(wf_benchmark *benchmark, step_timing *timings, double *seconds) {
    wf_status status = fill_arguments(benchmark);
    int64_t start = clock_nanoseconds();
    if (!status) status = call_and_wait(benchmark, timings);
    *seconds = 1e-9 * (double)(clock_nanoseconds() - start);
    arrays_release(benchmark->in, benchmark->executable->key.jit->function.input_count);
    return status;
}

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

typedef LIST(double) time_list;

/* Processes must all make as many calls, so the first one's clock decides. */
static bool goes_on(const wf_benchmark *benchmark, bool has_time, bool *votes) {
    const sharded_program *sharded = benchmark->executable->sharded;
    if (!sharded || sharded->mesh->processes.count < 2) return has_time;
    if (cluster_share(sharded->mesh->context->cluster, sharded->mesh->processes, &has_time,
                      sizeof has_time, votes, "the benchmark"))
        error_raise_last();
    return votes[0];
}

static time_list call_for(arena *memory, wf_benchmark *benchmark, double seconds, int least) {
    time_list times = {0};
    double end = 1e-9 * (double)clock_nanoseconds() + seconds;
    const cluster *link = benchmark->executable->key.jit->context->cluster;
    bool *votes = NEW_ARRAY(memory, bool, link ? link->job.size : 1);
    while (times.count < least ||
           (times.count < MOST_CALLS &&
            goes_on(benchmark, 1e-9 * (double)clock_nanoseconds() < end, votes))) {
        double taken;
        if (benchmark_call(benchmark, NULL, &taken)) error_raise_last();
        PUSH(memory, times, taken);
    }
    return times;
}

static void measure(arena *memory, void *data) {
    wf_benchmark *benchmark = data;
    call_for(memory, benchmark, benchmark->seconds * WARM_UP_SHARE, 1);
    time_list times = call_for(memory, benchmark, benchmark->seconds, LEAST_CALLS);
    int count = times.count;
    qsort(times.at, (size_t)count, sizeof *times.at, ascending);
    double *figures = benchmark->figures;
    figures[WF_COMPILE_MS] = 1e3 * executable_that_runs(benchmark->executable)->compile_seconds;
    figures[WF_MINIMUM_US] = 1e6 * times.at[0];
    figures[WF_MEDIAN_US] = 1e6 * (times.at[(count - 1) / 2] + times.at[count / 2]) / 2;
    figures[WF_SPREAD_US] = 1e6 * (times.at[3 * count / 4] - times.at[count / 4]);
    figures[WF_CALLS] = count;
}

wf_benchmark *wf_jit_benchmark(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                               double seconds) {
    if (!jit) return FAIL_NULL(NULL_ERROR("jit"));
    if (!(seconds >= 0 && isfinite(seconds)))
        return FAIL_NULL(error_set(WF_ERROR_ARGUMENT, "cannot benchmark for %g seconds", seconds));
    signature key;
    if (signature_make(&key, jit, in, statics, size, true)) return NULL;
    signature_use_bounds(&key);
    size_t n_in = (size_t)jit->function.input_count, n_out = (size_t)jit->function.output_count;
    wf_benchmark *benchmark =
        allocate_zeroed(sizeof *benchmark + (2 * n_in + n_out) * sizeof(wf_array *));
    if (!benchmark) return NULL;
    benchmark->seconds = seconds;
    benchmark->placed = benchmark->lists;
    benchmark->in = benchmark->placed + n_in;
    benchmark->out = benchmark->in + n_in;
    benchmark->executable = cache_replace(&key);
    if (benchmark->executable) jit->references++;
    if (benchmark->executable && !place_arguments(benchmark, &key) &&
        !with_arena(measure, benchmark))
        return benchmark;
    wf_benchmark_release(benchmark);
    return NULL;
}

void wf_benchmark_release(wf_benchmark *benchmark) {
    if (!benchmark) return;
    arrays_release(benchmark->placed, (int)(benchmark->in - benchmark->placed));
    wf_jit *jit = benchmark->executable ? benchmark->executable->key.jit : NULL;
    cache_release(benchmark->executable);
    wf_jit_release(jit);
    free(benchmark);
}

double wf_benchmark_get(const wf_benchmark *benchmark, wf_benchmark_figure figure) {
    if (!benchmark) return NULL_ERROR("benchmark"), NAN;
    if ((unsigned)figure <= WF_CALLS) return benchmark->figures[figure];
    return error_set(WF_ERROR_ARGUMENT, "%d is not a wf_benchmark_figure", (int)figure), NAN;
}
