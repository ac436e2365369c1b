/* Checks the GPUs of the machine that it runs on against the interpreter, and then times them. */
#include "runtime/cuda/gpu.h"
#include "runtime/objects/api.h"
#include "support/integer.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/graph_cases.h"
#include "tests/cuda/product_cases.h"
#include "tests/random/program.h"
#include "tests/runtime/sharded/collective_cases.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int placement_example(void);

static wf_context *context;
static int gpus;
static bool is_quick; /* few programs, and small ones to time */

static int failed(const char *what, const char *why) {
    printf("FAILED %s: %s\n", what, why);
    return 1;
}

static int check_kernels(void) {
    int failures = 0;
    for (const gpu_case *which = checked_cases; which->name; which++)
        if (case_check(which)) failures += failed(which->name, wf_last_error());
    return failures;
}

static wf_context *without_libraries(void) {
    return wf_context_create((const char *[]){"cuda_libraries=none", NULL});
}

static const gpu *first_gpu(wf_context *of) {
    return wf_device_default(of)->state;
}

static bool has_product(const gpu_case *which) {
    char *lowered = case_lower(which, "simplified", NULL);
    bool has_one = !lowered || strstr(lowered, "dot_general");
    wf_string_release(lowered);
    return has_one;
}

/* Where cuBLAS loads it takes the largest products, so `kernels` has not seen ours do those. The
 * cases' context reads the environment. */
static int check_own_products(void) {
    const char *given = getenv("WEFT_CUDA_LIBRARIES");
    char before[128];
    snprintf(before, sizeof before, "%s", given ? given : "cublas,nccl");
    release_subjects();
    setenv("WEFT_CUDA_LIBRARIES", "none", 1);
    int failures = 0, checked = 0;
    for (const gpu_case *which = checked_cases; which->name && !(is_quick && checked); which++) {
        if (!has_product(which)) continue;
        checked++;
        if (case_check(which)) failures += failed(which->name, wf_last_error());
    }
    for (const product_case *which = product_cases; which->program.name; which++)
        if (product_case_check(which)) failures += failed(which->program.name, wf_last_error());
    release_subjects();
    setenv("WEFT_CUDA_LIBRARIES", before, 1);
    return failures;
}

/* A refused graph costs only speed, but its path would then have gone unchecked in silence. */
static int check_graphs_in(wf_context *launching) {
    int failures = 0;
    for (const graph_case *which = graph_cases; which->name; which++)
        if (graph_case_check(which, launching)) failures += failed(which->name, wf_last_error());
    if (first_gpu(launching)->control.refusals)
        return failures + failed("graphs", "the driver refused some; WEFT_LOG=compile says why");
    puts(first_gpu(launching)->control.module
             ? "the GPU decided loops and branches"
             : "the host decided loops and branches; WEFT_LOG=compile says why");
    return failures;
}

/* The cases are small enough to be persistent kernels, which need no graph. */
static int check_graphs(void) {
    wf_context *launching =
        wf_context_create((const char *[]){"backend=cuda", "cuda_persistent=off", NULL});
    if (!launching) return failed("graphs", wf_last_error());
    int failures = check_graphs_in(launching);
    wf_context_release(launching);
    return failures;
}

typedef struct {
    const subject *tested;
    uint64_t seed;
    int checked;
} sweep;

static void check_seed(arena *memory, void *data) {
    sweep *run = data;
    random_program made = generate_program(memory, run->seed, false);
    if (run->tested->prepare &&
        run->tested->prepare(made.module, run->seed)->meshes.at[0]->size > gpus)
        return;
    run->checked++;
    check_program(run->tested, &made);
}

static int check_random(const char *subject_name, int count) {
    enum { MOST_FAILURES = 5 };
    sweep run = {subjects, .seed = 1};
    while (strcmp(run.tested->name, subject_name) != 0) run.tested++;
    int failures = 0;
    for (; run.checked < count && failures < MOST_FAILURES; run.seed++) {
        char what[64];
        snprintf(what, sizeof what, "random_programs %s --seed %" PRIu64, subject_name, run.seed);
        if (with_arena(check_seed, &run)) failures += failed(what, wf_last_error());
    }
    printf("%d programs\n", run.checked);
    return failures;
}

static int check_unsharded(void) {
    return check_random("backend", is_quick ? 5 : 500);
}

static int check_placement(void) {
    return placement_example() ? failed("placement", "a model's device or result is wrong") : 0;
}

static int check_collectives_of(wf_context *tested, const char *what) {
    const char *wrong = check_collectives(tested, 2, gpus < 4 ? 1 : 2, WF_F32, is_quick ? 1 : 1000);
    return wrong ? failed(what, wrong) : 0;
}

static int check_sharded(void) {
    if (gpus < 2) return puts("skipped, as it needs two GPUs"), 0;
    int failures = check_collectives_of(context, "collectives");
    if (!is_quick) {
        wf_context *plain = without_libraries();
        failures += check_collectives_of(plain, "collectives by peer copies");
        wf_context_release(plain);
    }
    return failures ? failures : check_random("sharded", is_quick ? 3 : 200);
}

typedef struct {
    double microseconds, compile_milliseconds;
    bool used_cublas;
} timing;

/* It releases the context, which is the case's own so that cuBLAS starts only if the case calls it.
 */
static wf_status time_in(wf_context *own, const gpu_case *which, timing *found) {
    if (!own) return wf_last_status();
    wf_array *in[MOST_CASE_ARGUMENTS];
    wf_jit *jit = case_open(which, own, wf_device_default(own), in);
    wf_benchmark *timed = wf_jit_benchmark(jit, *in ? in : NULL, NULL, 0, is_quick ? 0 : 0.5);
    wf_status status = timed ? WF_OK : wf_last_status();
    if (timed)
        *found = (timing){wf_benchmark_get(timed, WF_MEDIAN_US),
                          wf_benchmark_get(timed, WF_COMPILE_MS), first_gpu(own)->blas != NULL};
    wf_benchmark_release(timed);
    case_close(jit, in);
    wf_context_release(own);
    return status;
}

static int time_case(const gpu_case *which) {
    timing ours = {0}, theirs = {0};
    if (time_in(without_libraries(), which, &ours) ||
        (has_product(which) && time_in(wf_context_create(NULL), which, &theirs)))
        return failed(which->name, wf_last_error());
    char with_cublas[32] = "-";
    if (theirs.used_cublas) snprintf(with_cublas, sizeof with_cublas, "%.1f", theirs.microseconds);
    printf("%-28s %10.1f %12s %11.0f  %s\n", which->name, ours.microseconds, with_cublas,
           ours.compile_milliseconds, which->function ? which->types : "");
    return 0;
}

static int time_cases(void) {
    printf("%-28s %10s %12s %11s\n", "", "ours, us", "cuBLAS, us", "compile, ms");
    /* This keeps the driver's context alive between those of the cases. */
    wf_array_release(wf_array_create(wf_device_default(context), WF_F32, 0, NULL, NULL));
    if (is_quick) return time_case(checked_cases);
    int failures = 0;
    for (const gpu_case *which = timed_cases; which->name; which++) failures += time_case(which);
    return failures;
}

static const struct {
    const char *name;
    int (*count_failures)(void);
} parts[] = {{"kernels", check_kernels},     {"products", check_own_products},
             {"graphs", check_graphs},       {"random", check_unsharded},
             {"placement", check_placement}, {"sharded", check_sharded},
             {"timings", time_cases}};

/* A bit for each part, or 0 for wrong usage. */
static unsigned read_options(char **options) {
    unsigned chosen = 0;
    for (; *options; options++) {
        int part = 0;
        while (part < COUNT_OF(parts) && strcmp(*options, parts[part].name) != 0) part++;
        if (part < COUNT_OF(parts))
            chosen |= 1U << part;
        else if (!strcmp(*options, "--quick"))
            is_quick = true;
        else
            return 0;
    }
    return chosen ? chosen : ~0U;
}

int main(int argc, char **argv) {
    unsigned chosen = read_options(argv + (argc > 0));
    if (!chosen) {
        fputs("usage: gpu_check [--quick]", stderr);
        for (int i = 0; i < COUNT_OF(parts); i++) fprintf(stderr, " [%s]", parts[i].name);
        fputc('\n', stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    setenv("WEFT_BACKEND", "cuda", 1);
    setenv("WEFT_CACHE", "off", 1);
    if (!(context = wf_context_create(NULL))) return failed("to start", wf_last_error());
    for (wf_device *device;
         (device = wf_device_at(context, gpus)) != wf_device_find(context, "cpu:0"); gpus++)
        printf("%s: %s\n", wf_device_name(device), wf_device_description(device));
    int failures = 0;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (!(chosen >> i & 1)) continue;
        printf("== %s\n", parts[i].name);
        failures += parts[i].count_failures();
    }
    release_subjects();
    wf_context_release(context);
    printf("%d failures\n", failures);
    return failures > 0;
}
