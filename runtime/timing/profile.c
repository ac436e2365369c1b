/* Where a call's time goes, beside what the device can do at best. */
#include "runtime/sharded/program.h"
#include "runtime/timing/ceilings.h"
#include "support/hash.h"
#include "support/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SOURCES_SHOWN = 3 }; /* in a line of the table */

/* The steps that run the same code on the same shapes, as those of a model's layers do. */
typedef struct {
    const program_step *first;
    LIST(const char *) sources; /* each once */
    double runs, microseconds;  /* in one call */
    double gbps, gflops;
    const char *ceiling; /* the one that it comes nearest to */
    double of_ceiling;
} kernel_row;

typedef struct {
    wf_benchmark *benchmark;
    const program *compiled;
    wf_format format;
    device_ceilings ceilings;
    double microseconds; /* in all the kernels of one call */
    LIST(kernel_row *) rows;
    table rows_by_work;
    char *result;
} profile;

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static int slowest_first(const void *a, const void *b) {
    double first = (*(kernel_row *const *)a)->microseconds;
    double second = (*(kernel_row *const *)b)->microseconds;
    return (first < second) - (first > second);
}

static const char *name_of(const profile *report, const program_step *step) {
    return report->compiled->strings.at + step->name;
}

static kernel_row *row_for(arena *memory, profile *report, const program_step *step) {
    text work = {.memory = memory};
    text_format(&work, "%s %lld %lld", name_of(report, step), (long long)step->bytes,
                (long long)step->flops);
    EACH (i, step->kernels)
        text_format(&work, " %d", report->compiled->kernels.at[step->kernels.first + i].function);
    void **row = table_slot(&report->rows_by_work, text_string(&work), work.size);
    if (*row) return *row;
    *row = COPY_ARRAY(memory, kernel_row, &(kernel_row){.first = step}, 1);
    PUSH(memory, report->rows, *row);
    return *row;
}

static void add_source(arena *memory, kernel_row *row, const char *source) {
    EACH (i, row->sources)
        if (!strcmp(row->sources.at[i], source)) return;
    PUSH(memory, row->sources, source);
}

/* A kernel's bytes and operations are estimates, and the ceilings are measurements, so a kernel may
 * seem to pass even the best that could apply to it. It is then at that ceiling. */
static void compare_with_ceilings(device_ceilings *ceilings, int sharers, kernel_row *row) {
    double nanoseconds = 1e3 * row->microseconds;
    row->gbps = ratio(row->runs * (double)row->first->bytes, nanoseconds);
    row->gflops = ratio(row->runs * (double)row->first->flops, nanoseconds);
    const storage_level *level =
        level_that_explains(ceilings, sharers * row->gbps, sharers * row->first->bytes);
    bool is_f64 = row->first->dtype == WF_F64;
    double of_storage = ratio(sharers * row->gbps, level->gbps);
    double of_arithmetic = ratio(sharers * row->gflops, ceilings->gflops[is_f64]);
    row->ceiling = level->name;
    if (of_arithmetic > of_storage) row->ceiling = is_f64 ? "f64" : "f32";
    row->of_ceiling = fmin(fmax(of_storage, of_arithmetic), 1);
}

/* CPU devices share the cores and the memory, and all run the kernel that the first is timed in. */
static int count_sharers(const wf_executable *executable) {
    bool shares = executable->sharded && executable->key.device->backend->on_host;
    return shares ? executable->sharded->mesh->local.count : 1;
}

static void measure(arena *memory, profile *report) {
    const program *compiled = report->compiled;
    step_timing *timings = NEW_ARRAY(memory, step_timing, compiled->steps.count);
    double calls = 0, spent = 0, seconds;
    for (; calls == 0 || spent < report->benchmark->seconds; calls++, spent += seconds)
        if (benchmark_call(report->benchmark, timings, &seconds)) error_raise_last();
    report->rows_by_work = (table){.memory = memory};
    EACH (i, compiled->steps) {
        if (!timings[i].runs) continue;
        kernel_row *row = row_for(memory, report, &compiled->steps.at[i]);
        add_source(memory, row, compiled->strings.at + compiled->steps.at[i].source);
        row->runs += (double)timings[i].runs / calls;
        row->microseconds += 1e6 * timings[i].seconds / calls;
    }
    report->ceilings = measure_ceilings(report->benchmark->executable->key.device);
    EACH (i, report->rows) {
        compare_with_ceilings(&report->ceilings, count_sharers(report->benchmark->executable),
                              report->rows.at[i]);
        report->microseconds += report->rows.at[i]->microseconds;
    }
    if (report->rows.count)
        qsort((void *)report->rows.at, (size_t)report->rows.count, sizeof(kernel_row *),
              slowest_first);
}

/* How many of a CPU's threads the step could keep busy; 0 for a call, or on a GPU. */
static long long most_threads(const profile *report, const program_step *step) {
    if (step->kind != STEP_LAUNCH || !report->ceilings.device->backend->on_host) return 0;
    return step_most_threads(step);
}

static void write_row(text *out, const profile *report, const kernel_row *row) {
    text_format(out, "%5.1f%% %11.2f %8.6g %8.1f %8.1f %4.0f%% %-6s %7lld  %s ",
                100 * ratio(row->microseconds, report->microseconds), row->microseconds, row->runs,
                row->gbps, row->gflops, 100 * row->of_ceiling, row->ceiling,
                most_threads(report, row->first), name_of(report, row->first));
    for (int i = 0; i < row->sources.count && i < MOST_SOURCES_SHOWN; i++)
        text_format(out, " %s", row->sources.at[i]);
    if (row->sources.count > MOST_SOURCES_SHOWN)
        text_format(out, " and %d more", row->sources.count - MOST_SOURCES_SHOWN);
    text_format(out, "\n");
}

static void write_table(text *out, const profile *report) {
    const device_ceilings *ceilings = &report->ceilings;
    text_format(out, "ceilings: %.1f GB/s from memory", ceilings->levels[MEMORY_LEVEL].gbps);
    for (int i = MEMORY_LEVEL - 1; i >= 0; i--)
        if (ceilings->levels[i].is_measured)
            text_format(out, ", %.1f from %s", ceilings->levels[i].gbps, ceilings->levels[i].name);
    text_format(out, ", %.1f GFLOP/s in f32, %.1f in f64\n", ceilings->gflops[0],
                ceilings->gflops[1]);
    text_format(out, "%6s %11s %8s %8s %8s %-12s %7s  %s\n", "share", "us a call", "runs", "GB/s",
                "GFLOP/s", "  of ceiling", "threads", "kernel and source");
    EACH (i, report->rows) write_row(out, report, report->rows.at[i]);
}

/* With three decimals, and a point whatever the locale. */
static void json_number(text *out, const char *before, double number) {
    long long thousandths = llround(1000 * number);
    text_format(out, "%s%lld.%03lld", before, thousandths / 1000, thousandths % 1000);
}

static void write_json_row(text *out, const profile *report, const kernel_row *row) {
    text_format(out, "{\"name\": ");
    text_quoted(out, name_of(report, row->first));
    text_format(out, ", \"source\": ");
    text_quoted(out, row->sources.at[0]);
    json_number(out, ", \"runs\": ", row->runs);
    json_number(out, ", \"us\": ", row->microseconds);
    json_number(out, ", \"gb_per_s\": ", row->gbps);
    json_number(out, ", \"gflop_per_s\": ", row->gflops);
    json_number(out, ", \"of_ceiling\": ", row->of_ceiling);
    text_format(out, ", \"ceiling\": \"%s\", \"most_threads\": %lld, \"sources\": [", row->ceiling,
                most_threads(report, row->first));
    EACH (i, row->sources) {
        if (i) text_format(out, ", ");
        text_quoted(out, row->sources.at[i]);
    }
    text_format(out, "]}");
}

static void write_json(text *out, const profile *report) {
    const device_ceilings *ceilings = &report->ceilings;
    json_number(out, "{\"ceilings\": {\"gb_per_s\": ", ceilings->levels[MEMORY_LEVEL].gbps);
    json_number(out, ", \"f32_gflop_per_s\": ", ceilings->gflops[0]);
    json_number(out, ", \"f64_gflop_per_s\": ", ceilings->gflops[1]);
    for (int i = 0; i < MEMORY_LEVEL; i++) {
        if (!ceilings->levels[i].is_measured) continue;
        text_format(out, ", \"l%d_gb_per_s\": ", i + 1);
        json_number(out, "", ceilings->levels[i].gbps);
    }
    text_format(out, "}, \"kernels\": [");
    EACH (i, report->rows) {
        if (i) text_format(out, ", ");
        write_json_row(out, report, report->rows.at[i]);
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
    const program *compiled = executable_that_runs(benchmark->executable)->compiled;
    if (!compiled)
        return FAIL_NULL(error_set(WF_ERROR_UNSUPPORTED, "the interpreter has no kernels to time"));
    profile report = {benchmark, compiled, format};
    with_arena(make_profile, &report);
    return report.result;
}
