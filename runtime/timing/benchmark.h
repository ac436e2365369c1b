/* The inside of a benchmark, which the profile shares. */
#ifndef WEFT_RUNTIME_TIMING_BENCHMARK_H
#define WEFT_RUNTIME_TIMING_BENCHMARK_H

#include "runtime/jit/executable.h"
#include "weft/benchmark.h"

struct wf_benchmark {
    wf_executable *executable; /* the benchmark holds its jit too */
    double seconds;
    double figures[WF_CALLS + 1];
    /* The arguments where they are needed, the same with copies of the donated ones, and results.
     */
    wf_array **placed, **in, **out;
    wf_array *lists[];
};

/* Times one whole call. With `timings`, which has one for each step, it skips the cache. */
wf_status benchmark_call(wf_benchmark *benchmark, step_timing *timings, double *seconds);

static inline const wf_executable *executable_that_runs(const wf_executable *executable) {
    return executable->padded ? executable->padded : executable;
}

#endif
