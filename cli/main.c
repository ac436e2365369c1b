/* The `weft` command: its subcommands, their options, and what they all start from. */
#include "cli.h"

#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

#define HAS(option) (1U << OPTION_##option)

typedef struct {
    const char *name, *usage, *summary;
    bool (*run)(invocation *call);
    enum { TAKES_NOTHING, TAKES_PROGRAM, TAKES_PROGRAM_AND_INPUTS } takes;
    unsigned allowed, required;
} command;

static const command commands[] = {
    {"run", "PROGRAM.mlir [IN.npy...] [-o DIR] [--constant 0:N]",
     "runs it, and writes DIR/out0.npy, ... or prints a summary", command_run,
     TAKES_PROGRAM_AND_INPUTS, HAS(OUTPUT) | HAS(CONSTANT), 0},
    {"bench", "PROGRAM.mlir [IN.npy...] [--seconds S] [--json] [--profile] [--constant 0:N]",
     "times compiling and calling it, on random inputs if none are given", command_bench,
     TAKES_PROGRAM_AND_INPUTS, HAS(SECONDS) | HAS(JSON) | HAS(PROFILE) | HAS(CONSTANT), 0},
    {"lower", "PROGRAM.mlir --stage STAGE [--arch sm_90] [--constant 0:N] [--call NAME]...",
     "prints it at a stage: simplified, propagated, spmd, fused, kernels, llvm, asm or ptx",
     command_lower, TAKES_PROGRAM, HAS(STAGE) | HAS(ARCH) | HAS(CONSTANT) | HAS(CALL), HAS(STAGE)},
    {"explain", "PROGRAM.mlir [--json] [--dot] [--call NAME]...",
     "shows its shardings, its collectives and why they are there, and a device's memory",
     command_explain, TAKES_PROGRAM, HAS(JSON) | HAS(DOT) | HAS(CALL), 0},
    {"compile", "PROGRAM.mlir -o NAME [--call NAME]...",
     "writes NAME.o and NAME.h, to link with libweft_rt.a", command_compile, TAKES_PROGRAM,
     HAS(OUTPUT) | HAS(CALL), HAS(OUTPUT)},
    {"devices", "[--json]", "lists every device, its process and its memory", command_devices,
     TAKES_NOTHING, HAS(JSON), 0},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static const struct option options[OPTION_COUNT + 1] = {
    [OPTION_OUTPUT] = {"output", required_argument, NULL, 'o'},
    [OPTION_SECONDS] = {"seconds", required_argument, NULL, OPTION_SECONDS},
    [OPTION_STAGE] = {"stage", required_argument, NULL, OPTION_STAGE},
    [OPTION_ARCH] = {"arch", required_argument, NULL, OPTION_ARCH},
    [OPTION_JSON] = {"json", no_argument, NULL, OPTION_JSON},
    [OPTION_PROFILE] = {"profile", no_argument, NULL, OPTION_PROFILE},
    [OPTION_DOT] = {"dot", no_argument, NULL, OPTION_DOT},
    [OPTION_CALL] = {"call", required_argument, NULL, OPTION_CALL},
    [OPTION_CONSTANT] = {"constant", required_argument, NULL, OPTION_CONSTANT},
    [OPTION_HELP] = {"help", no_argument, NULL, 'h'},
};

bool fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("weft: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
}

/* A message that starts with file:line stays as it is, for editors to follow. */
bool fail_in_library(void) {
    const char *message = wf_last_error(), *end = strstr(message, ": "), *digits = end;
    while (digits && digits > message && strchr("0123456789", digits[-1])) digits--;
    if (digits == end || digits == message || digits[-1] != ':') return fail("%s", message);
    fprintf(stderr, "%s\n", message);
    return false;
}

static void print_help(FILE *out, const command *only) {
    if (!only) fprintf(out, "Weft compiles and runs StableHLO programs, such as JAX prints.\n\n");
    for (const command *each = commands; each < commands + COMMAND_COUNT; each++)
        if (!only || each == only)
            fprintf(out, "  weft %s %s\n      %s\n", each->name, each->usage, each->summary);
    if (!only)
        fprintf(out,
                "  weft --help | --version\n\n"
                "Settings come from the environment:\n"
                "  WEFT_BACKEND, WEFT_CPU_DEVICES, WEFT_THREADS, WEFT_CPU_TARGET,\n"
                "  WEFT_CUDA_DEVICES, WEFT_CUDA_LIBRARIES, WEFT_CACHE, WEFT_CACHE_LIMIT,\n"
                "  WEFT_MEMORY_LIMIT, WEFT_COLLECTIVE_TIMEOUT, WEFT_DUMP, WEFT_LOG, WEFT_LAPACK,\n"
                "  WEFT_COORDINATOR, WEFT_PROCESSES, WEFT_PROCESS, WEFT_SECRET, WEFT_OVERLAP,\n"
                "  WEFT_CHECK_BOUNDS, WEFT_CHECK_REPLICAS, WEFT_CUDA_PERSISTENT, WEFT_NAME\n\n"
                "The exit status is 0, 1 for a failure, or 2 for wrong usage.\n");
}

static bool parse_options(const command *chosen, int count, char **words, invocation *call) {
    opterr = 0;
    for (int found; (found = getopt_long(count, words, ":o:h", options, NULL)) != -1;) {
        if (found == ':') return fail("%s needs a value", words[optind - 1]);
        if (found == '?' && optopt > OPTION_COUNT) return fail("unknown option -%c", optopt);
        if (found == '?') return fail("unknown option %s", words[optind - 1]);
        int id = found == 'o' ? OPTION_OUTPUT : found == 'h' ? OPTION_HELP : found;
        if (!((chosen->allowed | HAS(HELP)) >> id & 1))
            return fail("%s does not take --%s", chosen->name, options[id].name);
        if (optarg && !*optarg) return fail("--%s needs a value", options[id].name);
        if (id == OPTION_CALL && wf_register_call(optarg, NULL, NULL)) return fail_in_library();
        call->options[id] = optarg ? optarg : "";
    }
    return true;
}

static bool check_stage(const char *stage) {
    static const char *const stages[] = {"simplified", "propagated", "spmd", "fused",
                                         "kernels",    "llvm",       "asm",  "ptx"};
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++)
        if (!strcmp(stage, stages[i])) return true;
    return fail("unknown stage '%s'", stage);
}

static bool check_options(const command *chosen, invocation *call) {
    for (int id = 0; id < OPTION_COUNT; id++)
        if (chosen->required >> id & 1 && !call->options[id])
            return fail("%s needs --%s", chosen->name, options[id].name);
    if (call->options[OPTION_JSON] && call->options[OPTION_DOT])
        return fail("choose one of --json and --dot");
    if (call->options[OPTION_STAGE] && !check_stage(call->options[OPTION_STAGE])) return false;
    const char *seconds = call->options[OPTION_SECONDS];
    char *end = NULL;
    call->seconds = seconds ? strtod(seconds, &end) : 1;
    if ((end && *end) || !isfinite(call->seconds) || call->seconds < 0)
        return fail("--seconds takes a number that is not negative, not '%s'", seconds);
    return true;
}

static bool take_files(const command *chosen, int count, char **words, invocation *call) {
    if (chosen->takes != TAKES_NOTHING) {
        if (!count--) return fail("%s needs a program", chosen->name);
        call->program = *words++;
    }
    if (count && chosen->takes != TAKES_PROGRAM_AND_INPUTS)
        return fail("%s does not take '%s'", chosen->name, *words);
    call->input_paths = words;
    call->input_count = count;
    return true;
}

/* A command that takes a program and runs nothing needs no device, whatever WEFT_BACKEND says. */
static bool start(const command *chosen, invocation *call) {
    static const char *const no_device[] = {"backend=cpu", NULL};
    call->context =
        chosen->takes == TAKES_PROGRAM ? wf_context_create(no_device) : wf_cluster_join(NULL, NULL);
    if (!call->context) return fail_in_library();
    return !call->program || read_program(call);
}

static void release_arrays(wf_array **arrays, int count) {
    for (int i = 0; arrays && i < count; i++) wf_array_release(arrays[i]);
    free((void *)arrays);
}

static void release(invocation *call) {
    if (call->jit) {
        release_arrays(call->arguments, wf_jit_argument_count(call->jit));
        release_arrays(call->results, wf_jit_result_count(call->jit));
    }
    wf_jit_release(call->jit);
    wf_context_release(call->context);
}

static int run_command(const command *chosen, int count, char **words) {
    invocation call = {0};
    bool understood = parse_options(chosen, count, words, &call);
    if (understood && call.options[OPTION_HELP]) {
        print_help(stdout, chosen);
        return EXIT_SUCCESS;
    }
    if (!understood || !take_files(chosen, count - optind, words + optind, &call) ||
        !check_options(chosen, &call)) {
        print_help(stderr, chosen);
        return EXIT_USAGE;
    }
    bool succeeded = start(chosen, &call) && chosen->run(&call) &&
                     (!wf_cluster_sync(call.context) || fail_in_library());
    if (!succeeded) wf_cluster_abort(call.context, EXIT_FAILURE); /* another rank may be stuck */
    release(&call);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int dispatch(int count, char **words) {
    const char *first = count ? words[0] : "";
    for (const command *each = commands; each < commands + COMMAND_COUNT; each++)
        if (!strcmp(first, each->name)) return run_command(each, count, words);
    if (!strcmp(first, "--version")) {
        printf("weft %s\n", wf_version());
        return EXIT_SUCCESS;
    }
    bool asked = !strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help");
    if (count && !asked) fail("unknown command '%s'", first);
    print_help(asked ? stdout : stderr, NULL);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
}

int main(int argc, char **argv) {
    setvbuf(stderr, NULL, _IOLBF, 0); /* so that the lines of several ranks do not mix */
    int status = dispatch(argc - 1, argv + 1);
    if (!fflush(stdout) && !ferror(stdout)) return status;
    fail("cannot write to standard output");
    return EXIT_FAILURE;
}
