/* Where a call's time goes, beside what the device can do at best. */
#include "runtime/timing/benchmark.h"
#include "support/text.h"
#include "weft/ops.h"

#include <math.h>
#include <stdlib.h>

enum {
    TRIAD_ELEMENTS = 16 << 20,       /* three such arrays overflow the caches */
    FMA_ELEMENTS_A_THREAD = 1 << 15, /* these stay in its cache */
    /* Chains are emitted one after another. At this depth a processor has enough of them in sight
     * to hide an FMA's latency, and the chain that joins them is not the bottleneck. */
    FMA_DEPTH = 9,
    FMA_CHAINS = 24,
};

static const double CEILING_SECONDS = 0.1;

static void triad(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(in[0], wf_mul(in[1], wf_float(3)));
}

static void multiply_add(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = in[1];
    for (int i = 0; i < FMA_CHAINS; i++) {
        wf_value chain = wf_float(i + 3);
        for (int depth = 0; depth < FMA_DEPTH; depth++) chain = wf_add(wf_mul(chain, in[0]), in[1]);
        out[0] = wf_add(wf_mul(out[0], in[0]), chain);
    }
}

/* Billions of elements a second at best, or 0 if the device has no room to find out. */
static double best_rate(wf_device *device, wf_fn *function, wf_dtype dtype, int64_t elements) {
    wf_jit *jit = wf_jit_create(device->context, function, 2, 1, NULL);
    wf_jit_set_name(jit, "ceiling");
    wf_array *in[2];
    for (int i = 0; i < 2; i++) in[i] = wf_array_create(device, dtype, 1, &elements, NULL);
    wf_benchmark *timed = wf_jit_benchmark(jit, in, NULL, 0, CEILING_SECONDS);
    double rate = timed ? 1e-3 * (double)elements / timed->figures[WF_MINIMUM_US] : 0;
    wf_benchmark_release(timed);
    arrays_release(in, 2);
    wf_jit_release(jit);
    return rate;
}

static double best_gflops(wf_device *device, wf_dtype dtype) {
    int64_t threads = device->context->settings.threads;
    int64_t elements = device->backend->on_host ? threads * FMA_ELEMENTS_A_THREAD : TRIAD_ELEMENTS;
    return 2 * FMA_CHAINS * (FMA_DEPTH + 1) * best_rate(device, multiply_add, dtype, elements);
}

typedef struct {
    const char *name, *source;
    double runs, microseconds; /* in one call */
    double gbps, gflops;
    double of_ceiling; /* the nearer of the two */
} kernel_row;

typedef struct {
    wf_benchmark *benchmark;
    wf_format format;
    double gbps, gflops[2]; /* the ceilings; f32, then f64 */
    double microseconds;    /* in all the kernels of one call */
    LIST(kernel_row) rows;
    char *result;
} profile;

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static int slowest_first(const void *a, const void *b) {
    double first = ((const kernel_row *)a)->microseconds;
    double second = ((const kernel_row *)b)->microseconds;
    return (first < second) - (first > second);
}

static kernel_row make_row(const profile *report, const program_step *step, step_timing timing,
                           double calls) {
    const char *strings = report->benchmark->executable->compiled->strings.at;
    double runs = (double)timing.runs;
    kernel_row row = {.name = strings + step->name,
                      .source = strings + step->source,
                      .runs = runs / calls,
                      .microseconds = 1e6 * timing.seconds / calls,
                      .gbps = ratio(1e-9 * runs * (double)step->bytes, timing.seconds),
                      .gflops = ratio(1e-9 * runs * (double)step->flops, timing.seconds)};
    row.of_ceiling = fmax(ratio(row.gbps, report->gbps),
                          ratio(row.gflops, report->gflops[step->dtype == WF_F64]));
    return row;
}

static void measure(arena *memory, profile *report) {
    const wf_executable *executable = report->benchmark->executable;
    const program *compiled = executable->compiled;
    step_timing *timings = NEW_ARRAY(memory, step_timing, compiled->steps.count);
    double calls = 0, spent = 0, seconds;
    for (; calls == 0 || spent < report->benchmark->seconds; calls++, spent += seconds)
        if (benchmark_call(report->benchmark, timings, &seconds)) error_raise_last();
    wf_device *device = executable->key.device;
    saved_error earlier;
    error_save(&earlier);
    report->gbps = 3 * sizeof(float) * best_rate(device, triad, WF_F32, TRIAD_ELEMENTS);
    report->gflops[0] = best_gflops(device, WF_F32);
    report->gflops[1] = best_gflops(device, WF_F64);
    error_restore(&earlier);
    EACH (i, compiled->steps)
        if (timings[i].runs)
            PUSH(memory, report->rows, make_row(report, &compiled->steps.at[i], timings[i], calls));
    EACH (i, report->rows) report->microseconds += report->rows.at[i].microseconds;
    if (report->rows.count)
        qsort(report->rows.at, (size_t)report->rows.count, sizeof(kernel_row), slowest_first);
}

static void write_table(text *out, const profile *report) {
    text_format(out, "ceilings: %.1f GB/s from memory, %.1f GFLOP/s in f32, %.1f in f64\n",
                report->gbps, report->gflops[0], report->gflops[1]);
    text_format(out, "%6s %11s %8s %8s %8s %8s  %s\n", "share", "us a call", "runs", "GB/s",
                "GFLOP/s", "ceiling", "kernel and source");
    EACH (i, report->rows) {
        const kernel_row *row = &report->rows.at[i];
        text_format(out, "%5.1f%% %11.2f %8.6g %8.1f %8.1f %7.0f%%  %s  %s\n",
                    100 * ratio(row->microseconds, report->microseconds), row->microseconds,
                    row->runs, row->gbps, row->gflops, 100 * row->of_ceiling, row->name,
                    row->source);
    }
}

/* With three decimals, and a point whatever the locale. */
static void json_number(text *out, const char *before, double number) {
    long long thousandths = llround(1000 * number);
    text_format(out, "%s%lld.%03lld", before, thousandths / 1000, thousandths % 1000);
}

static void write_json(text *out, const profile *report) {
    json_number(out, "{\"ceilings\": {\"gb_per_s\": ", report->gbps);
    json_number(out, ", \"f32_gflop_per_s\": ", report->gflops[0]);
    json_number(out, ", \"f64_gflop_per_s\": ", report->gflops[1]);
    text_format(out, "}, \"kernels\": [");
    EACH (i, report->rows) {
        const kernel_row *row = &report->rows.at[i];
        text_format(out, "%s{\"name\": ", i ? ", " : "");
        text_quoted(out, row->name);
        text_format(out, ", \"source\": ");
        text_quoted(out, row->source);
        json_number(out, ", \"runs\": ", row->runs);
        json_number(out, ", \"us\": ", row->microseconds);
        json_number(out, ", \"gb_per_s\": ", row->gbps);
        json_number(out, ", \"gflop_per_s\": ", row->gflops);
        json_number(out, ", \"of_ceiling\": ", row->of_ceiling);
        text_format(out, "}");
    }
    text_format(out, "]}");
}

static void make_profile(arena *memory, void *data) {
    profile *report = data;
    measure(memory, report);
    text out = {.memory = memory};
    (report->format == WF_FORMAT_JSON ? write_json : write_table)(&out, report);
    report->result = string_for_user(text_string(&out));
}

char *wf_benchmark_profile(wf_benchmark *benchmark, wf_format format) {
    if (!benchmark) return FAIL_NULL(NULL_ERROR("benchmark"));
    if (format != WF_FORMAT_TEXT && format != WF_FORMAT_JSON)
        return FAIL_NULL(error_set(WF_ERROR_ARGUMENT, "a profile is written as text or as JSON"));
    if (!benchmark->executable->compiled)
        return FAIL_NULL(error_set(WF_ERROR_UNSUPPORTED, "the interpreter has no kernels to time"));
    profile report = {.benchmark = benchmark, .format = format};
    with_arena(make_profile, &report);
    return report.result;
}
