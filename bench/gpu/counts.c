/* Runs programs on the stand-in, and prints each kernel's counts and the bound that they set. */
#include "bench/gpu/bound.h"
#include "runtime/cuda/control_kernels.h"
#include "tests/cuda/cases.h"

#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_BUDGET = 2000000 };            /* instructions of threads: a twentieth of a second */
enum { PERCENT = 100, LISTED_PERCENT = 2 }; /* of its program's bound, for a kernel to be shown */

static const gpu_model *gpu;
static long budget = USUAL_BUDGET;
static bool lists_all;
static wf_context *context;

/* What the host did for one call. */
typedef struct {
    long submissions, waits;
} host_counts;

static host_counts count_host(void) {
    return (host_counts){standin_calls("cuLaunchKernel") + standin_calls("cuGraphLaunch"),
                         standin_calls("cuStreamSynchronize") +
                             standin_calls("cuEventSynchronize")};
}

static wf_status count_call(wf_jit *jit, wf_array *const *in, host_counts *host) {
    int count = wf_jit_result_count(jit);
    wf_array **out = allocate((size_t)count * sizeof *out);
    standin_start_counting(budget);
    host_counts before = count_host();
    wf_status status = wf_jit_call(jit, in, out);
    *host = count_host();
    host->submissions -= before.submissions;
    host->waits -= before.waits;
    for (int i = 0; i < count; i++) {
        if (!status) status = wf_array_wait(out[i]);
        wf_array_release(out[i]);
    }
    free(out);
    return status;
}

/* What ptxas says of the program's kernels, to be freed; or NULL. */
static char *assemble(const char *ptx) {
    char path[] = "/tmp/weft-counts-XXXXXX", command[PATH_MAX], *report = NULL;
    FILE *file = must_have(fdopen(mkstemp(path), "w"));
    fputs(ptx, file);
    fclose(file);
    snprintf(command, sizeof command, "'%s' -v -arch=sm_%d -o /dev/null %s 2>&1", WEFT_PTXAS,
             gpu->capability, path);
    FILE *pipe = must_have(popen(command, "r"));
    bool has_spoken = getdelim(&report, &(size_t){0}, 0, pipe) > 0;
    bool has_failed = pclose(pipe) != 0;
    unlink(path);
    if (!has_failed) return has_spoken ? report : (free(report), strdup(""));
    fprintf(stderr, "ptxas failed: %s\n", has_spoken ? report : "");
    free(report);
    return NULL;
}

/* With the kernels that a graph adds to the program's own. */
static char *assemble_all(const char *ptx) {
    char *own = *ptx ? assemble(ptx) : strdup(""), *added = assemble(control_kernels), *both = NULL;
    if (own && added && asprintf(&both, "%s%s", own, added) < 0) both = NULL;
    free(own);
    free(added);
    return both;
}

/* The number before `words` in what the report says of the kernel. */
static int reported(const char *report, const char *kernel, const char *words) {
    char heading[128];
    snprintf(heading, sizeof heading, "entry function '%s'", kernel);
    const char *at = strstr(must_have(strstr(report, heading)), words);
    do at--;
    while (at[-1] != ' ');
    return (int)strtol(at, NULL, 10);
}

static launch_bound bound_of(const kernel_counts *counts, const char *report) {
    return bound_launch(gpu, counts, reported(report, counts->name, " registers"));
}

static void print_kernel(const kernel_counts *counts, const char *report, double share) {
    const double *totals = counts->totals;
    launch_bound bound = bound_of(counts, report);
    double warps = (double)counts->blocks_counted * ceil((double)counts->threads / WARP);
    double used = 1, mean_conflict = 0;
    if (totals[COUNT_SECTORS] > 0)
        used = totals[COUNT_USED_BYTES] / (SECTOR_BYTES * totals[COUNT_SECTORS]);
    if (counts->worst_conflict)
        mean_conflict =
            totals[COUNT_WAVEFRONTS] / (totals[COUNT_WAVEFRONTS] - totals[COUNT_CONFLICTS]);
    printf("  %-24s %5ld %8ld %4ld %4d %5d %6ld %4.0f%%", counts->name, counts->launches,
           counts->blocks, counts->threads, reported(report, counts->name, " registers"),
           reported(report, counts->name, " bytes spill stores"), counts->shared_bytes,
           PERCENT * bound.occupancy);
    printf(" %4.0f%% %3d %4.1f %8.3g %8.3g %6.0f", PERCENT * used, counts->worst_conflict,
           mean_conflict, in_a_launch(counts, COUNT_TENSOR),
           issued_instructions(counts) - in_a_launch(counts, COUNT_TENSOR),
           totals[COUNT_BARRIERS] / warps);
    printf(" %9.1f %4.0f%% %-9s", 1e6 * bound.seconds, PERCENT * share, bound.limit);
    if (totals[COUNT_TENSOR] > 0) printf(" %3.0f%%", PERCENT * bound.tensor_share);
    putchar('\n');
}

static void print_program(const char *name, const char *report, host_counts host) {
    const kernel_counts *counts;
    double seconds = 0;
    long launches = 0;
    for (size_t i = 0; (counts = standin_kernel_counts(i)); i++) {
        seconds += (double)counts->launches * bound_of(counts, report).seconds;
        launches += counts->launches;
    }
    printf("%s: at least %.1f us; %ld launches, %ld submissions, %ld host waits\n", name,
           1e6 * seconds, launches, host.submissions, host.waits);
    for (size_t i = 0; (counts = standin_kernel_counts(i)); i++) {
        double share = (double)counts->launches * bound_of(counts, report).seconds / seconds;
        if (lists_all || PERCENT * share >= LISTED_PERCENT) print_kernel(counts, report, share);
    }
}

static bool failed(const char *name) {
    printf("%s: FAILED: %s\n", name, wf_last_error());
    return false;
}

static bool count_jit(const char *name, wf_jit *jit, wf_array *const *in) {
    char arch[16];
    snprintf(arch, sizeof arch, "sm_%d", gpu->capability);
    char *ptx = wf_jit_lower(jit, in, NULL, 0, "ptx", arch);
    if (!ptx) return failed(name);
    char *report = assemble_all(ptx);
    wf_string_release(ptx);
    host_counts host;
    bool is_counted = report && (!count_call(jit, in, &host) || failed(name));
    if (is_counted) print_program(name, report, host);
    free(report);
    return is_counted;
}

static bool count_case(const gpu_case *which) {
    wf_array *in[MOST_CASE_ARGUMENTS];
    wf_jit *jit = case_open(which, context, wf_device_default(context), in);
    bool is_counted = count_jit(which->name, jit, in);
    case_close(jit, in);
    return is_counted;
}

/* inN.npy beside the program, or else zeros. */
static wf_array *argument_of(const wf_jit *jit, const char *program, int index) {
    const wf_array *declared = wf_jit_argument(jit, index);
    char folder[PATH_MAX], path[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", program);
    snprintf(path, sizeof path, "%s/in%d.npy", dirname(folder), index);
    if (!access(path, F_OK)) return wf_array_load_as(context, path, wf_array_dtype(declared));
    return wf_array_create(wf_device_default(context), wf_array_dtype(declared),
                           wf_array_rank(declared), wf_array_dims(declared), NULL);
}

static bool count_file(const char *path, FILE *file) {
    char *source = NULL;
    ssize_t size = getdelim(&source, &(size_t){0}, 0, file);
    fclose(file);
    wf_jit *jit = wf_jit_from_text(context, source, size > 0 ? (size_t)size : 0, path);
    free(source);
    if (!jit) return failed(path);
    int count = wf_jit_argument_count(jit), made = 0;
    wf_array **in = allocate((size_t)count * sizeof *in);
    while (made < count && (in[made] = argument_of(jit, path, made))) made++;
    bool is_counted = made == count ? count_jit(path, jit, in) : failed(path);
    for (int i = 0; i < made; i++) wf_array_release(in[i]);
    free(in);
    wf_jit_release(jit);
    return is_counted;
}

static bool count_named(const char *name) {
    for (const gpu_case *which = timed_cases; which->name; which++)
        if (!strcmp(which->name, name)) return count_case(which);
    FILE *file = fopen(name, "r");
    if (file) return count_file(name, file);
    printf("%s: FAILED: it is neither a timed case nor a file\n", name);
    return false;
}

static bool read_options(int argc, char **argv) {
    static const struct option options[] = {{"gpu", required_argument, NULL, 'g'},
                                            {"whole", no_argument, NULL, 'w'},
                                            {"all", no_argument, NULL, 'a'},
                                            {0}};
    const char *name = "H100";
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?') return false;
        if (option == 'g') name = optarg;
        if (option == 'w') budget = 0;
        if (option == 'a') lists_all = true;
    }
    for (gpu = gpu_models; gpu->name; gpu++)
        if (!strcasecmp(gpu->name, name)) return true;
    return false;
}

int main(int argc, char **argv) {
    if (!read_options(argc, argv)) {
        fputs("usage: gpu_counts [--gpu A100|H100] [--whole] [--all] [CASE|PROGRAM.mlir]...\n",
              stderr);
        return 2;
    }
    char capability[16];
    snprintf(capability, sizeof capability, "%d", gpu->capability);
    setenv("STANDIN_CAPABILITY", capability, 1);
    setenv("STANDIN_MEMORY", "85899345920", 1);
    setvbuf(stdout, NULL, _IOLBF, 0);
    standin_start_counting(budget);
    context = wf_context_create((const char *[]){"backend=cuda", "cuda_libraries=none", NULL});
    if (!context) return !failed("to start");
    printf("Bounds from counts, not timings, for an %s of %d SMs.\n", gpu->name, gpu->sms);
    puts("  kernel                   times   blocks size regs spill shared occup  used way mean "
         "     mma    other  syncs  bound us share limit     peak");
    bool is_complete = true;
    for (int i = optind; i < argc; i++) is_complete &= count_named(argv[i]);
    for (const gpu_case *which = timed_cases; optind == argc && which->name; which++)
        is_complete &= count_case(which);
    wf_context_release(context);
    return !is_complete;
}
