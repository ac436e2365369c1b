/* Checks the GPUs of the machine that it runs on against the interpreter, and then times them. */
#include "runtime/objects/api.h"
#include "support/integer.h"
#include "tests/cuda/cases.h"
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

typedef struct {
    const subject *tested;
    uint64_t seed;
    int checked;
} sweep;

static void check_seed(arena *memory, void *data) {
    sweep *run = data;
    random_program program = generate_program(memory, run->seed, false);
    if (run->tested->prepare &&
        run->tested->prepare(program.module, run->seed)->meshes.at[0]->size > gpus)
        return;
    run->checked++;
    check_program(run->tested, &program);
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

static int check_sharded(void) {
    if (gpus < 2) return puts("skipped, as it needs two GPUs"), 0;
    const char *wrong =
        check_collectives(context, 2, gpus < 4 ? 1 : 2, WF_F32, is_quick ? 1 : 1000);
    return wrong ? failed("collectives", wrong) : check_random("sharded", is_quick ? 3 : 200);
}

static int time_case(const gpu_case *which) {
    wf_array *in[MOST_CASE_ARGUMENTS];
    wf_jit *jit = case_open(which, context, wf_device_default(context), in);
    wf_benchmark *timed = wf_jit_benchmark(jit, in, NULL, 0, is_quick ? 0 : 0.5);
    int failures = timed ? 0 : failed(which->name, wf_last_error());
    if (timed)
        printf("%-18s %10.1f us, compiled in %5.0f ms: %s\n", which->name,
               wf_benchmark_get(timed, WF_MEDIAN_US), wf_benchmark_get(timed, WF_COMPILE_MS),
               which->types);
    wf_benchmark_release(timed);
    case_close(jit, in);
    return failures;
}

static int time_cases(void) {
    if (is_quick) return time_case(checked_cases);
    int failures = 0;
    for (const gpu_case *which = timed_cases; which->name; which++) failures += time_case(which);
    return failures;
}

static const struct {
    const char *name;
    int (*count_failures)(void);
} parts[] = {{"kernels", check_kernels},
             {"random", check_unsharded},
             {"placement", check_placement},
             {"sharded", check_sharded},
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
        fputs("usage: gpu_check [--quick] [kernels] [random] [placement] [sharded] [timings]\n",
              stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    setenv("WEFT_BACKEND", "cuda", 1);
    setenv("WEFT_CACHE", "off", 1);
    if (!(context = wf_context_create(NULL))) return failed("to start", wf_last_error());
    for (wf_device *gpu; (gpu = wf_device_at(context, gpus)) != wf_device_find(context, "cpu:0");
         gpus++)
        printf("%s: %s\n", wf_device_name(gpu), wf_device_description(gpu));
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
