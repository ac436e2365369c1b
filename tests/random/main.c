/* Runs random programs against the interpreter. They run in child processes, so that a crash or a
 * hang is one more failure to shrink and report. */
#include "ir/text/text.h"
#include "tests/random/program.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QUICK_COUNT = 150, LONG_COUNT = 20000, SECONDS_A_PROGRAM = 120 };

/* In memory that the children share with the parent. */
typedef struct {
    const subject *tested;
    uint64_t seed, end; /* the program being run, and the first not to be */
    int failures_allowed;
    bool shrinks, large;
    const char *file;   /* a program to run instead of generated ones, or NULL */
    const char *folder; /* where to write the programs instead of running them, or NULL */
    const random_program *candidate; /* the shrinker's */
    int64_t programs_with[IR_OP_COUNT];
    char failure[1024];
} session;

static void find_ops(const ir_region *region, bool *found) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        found[node->op] = true;
        for (int i = 0; i < node->region_count; i++) find_ops(node->regions[i], found);
    }
}

typedef struct {
    session *run;
    arena *memory;
} task;

static random_program current_program(const task *work) {
    const session *run = work->run;
    if (!run->file) return generate_program(work->memory, run->seed, run->large);
    FILE *in = fopen(run->file, "rb");
    if (!in) error_raise(WF_ERROR_IO, "%s: %s", run->file, strerror(errno));
    text source = {.memory = work->memory};
    char block[BUFSIZ];
    for (size_t size; (size = fread(block, 1, sizeof block, in));)
        text_append(&source, block, size);
    fclose(in);
    return with_random_arguments(
        ir_read(work->memory, run->file, text_string(&source), source.size), run->seed);
}

static void write_program(const char *folder, const random_program *program) {
    const char *path =
        arena_format(program->module->memory, "%s/%" PRIu64 ".mlir", folder, program->seed);
    FILE *out = fopen(path, "w");
    if (!out || fputs(ir_print(program->module), out) < 0 || fclose(out))
        error_raise(WF_ERROR_IO, "%s: %s", path, strerror(errno));
}

static void check_seed(void *data) {
    task *work = data;
    random_program program = current_program(work);
    bool found[IR_OP_COUNT] = {0};
    find_ops(program.module->main, found);
    for (int op = 0; op < IR_OP_COUNT; op++) work->run->programs_with[op] += found[op];
    if (work->run->folder)
        write_program(work->run->folder, &program);
    else
        check_program(work->run->tested, &program);
}

static wf_status with_arena(session *run, void (*body)(void *task)) {
    task work = {run, arena_create()};
    wf_status status = work.memory ? error_try(body, &work) : wf_last_status();
    arena_release(work.memory);
    return status;
}

static void check_remaining_seeds(void *data) {
    for (session *run = data; run->seed < run->end; run->seed++) {
        alarm(SECONDS_A_PROGRAM);
        if (with_arena(run, check_seed)) error_raise_last();
    }
}

/* Returns whether `body` succeeded, and leaves the reason in the session if not. */
static bool run_in_child(session *run, void (*body)(void *run)) {
    fflush(stdout);
    run->failure[0] = 0;
    pid_t child = fork();
    if (!child) {
        alarm(SECONDS_A_PROGRAM);
        wf_status status = error_try(body, run);
        if (status) snprintf(run->failure, sizeof run->failure, "%s", wf_last_error());
        release_subjects();
        exit(status != WF_OK);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        perror("random_programs");
        exit(1);
    }
    if (status && !run->failure[0])
        snprintf(run->failure, sizeof run->failure, "the process ended: %s",
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "see its output");
    return !status;
}

static void check_candidate(void *data) {
    session *run = data;
    check_program(run->tested, run->candidate);
}

static bool fails(const random_program *program, void *data) {
    session *run = data;
    run->candidate = program;
    return !run_in_child(run, check_candidate);
}

static void print_failure(void *data) {
    task *work = data;
    session *run = work->run;
    random_program program = current_program(work);
    if (run->shrinks) {
        program = shrink_program(&program, fails, run);
        printf("shrunk: %s\n", fails(&program, run) ? run->failure : "it passes when run alone");
    }
    const subject *tested = run->tested;
    puts(
        ir_print(tested->prepare ? tested->prepare(program.module, program.seed) : program.module));
}

/* The shrinker runs the interpreter itself, so it gets a process of its own too. */
static void report_failure(void *run) {
    alarm(0);
    if (with_arena(run, print_failure)) error_raise_last();
}

static void print_coverage(const session *run) {
    for (int covered = 1; covered >= 0; covered--) {
        printf(covered ? "programs with each op:" : "\nops in none:");
        for (int op = 0; op < IR_SCAN; op++) {
            if ((run->programs_with[op] > 0) != covered) continue;
            printf(" %s", strchr(ir_ops[op].name, '.') + 1);
            if (covered) printf("=%" PRId64, run->programs_with[op]);
        }
    }
    putchar('\n');
}

static _Noreturn void exit_with_usage(void) {
    fprintf(stderr, "usage: random_programs [SUBJECT] [--seed FIRST] [--count N | --long]\n"
                    "                       [--large] [--file PROGRAM.mlir] [--write FOLDER]\n"
                    "                       [--failures N] [--no-shrink] [--coverage]\n");
    for (int i = 0; i < subject_count; i++)
        fprintf(stderr, "  %-10s %s\n", subjects[i].name, subjects[i].description);
    exit(2);
}

static uint64_t parse_number(const char *digits) {
    char *end;
    uint64_t number = strtoull(digits, &end, 10);
    if (*digits < '0' || *digits > '9' || *end) exit_with_usage();
    return number;
}

static void parse_options(int argc, char **argv, session *run, bool *coverage) {
    static const struct option options[] = {
        {"seed", required_argument, NULL, 's'},  {"count", required_argument, NULL, 'c'},
        {"long", no_argument, NULL, 'l'},        {"failures", required_argument, NULL, 'f'},
        {"no-shrink", no_argument, NULL, 'n'},   {"coverage", no_argument, NULL, 'v'},
        {"large", no_argument, NULL, 'g'},       {"file", required_argument, NULL, 'p'},
        {"write", required_argument, NULL, 'w'}, {NULL, 0, NULL, 0}};
    uint64_t count = QUICK_COUNT;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 's': run->seed = parse_number(optarg); break;
        case 'c': count = parse_number(optarg); break;
        case 'l': count = LONG_COUNT; break;
        case 'f': run->failures_allowed = (int)parse_number(optarg); break;
        case 'n': run->shrinks = false; break;
        case 'g': run->large = true; break;
        case 'p': run->file = optarg; break;
        case 'w': run->folder = optarg; break;
        case 'v': *coverage = true; break;
        default: exit_with_usage();
        }
    }
    run->end = run->seed + count;
    const char *name = optind < argc ? argv[optind++] : subjects[0].name;
    for (int i = 0; i < subject_count; i++)
        if (!strcmp(name, subjects[i].name)) run->tested = &subjects[i];
    if (!run->tested || optind < argc || run->failures_allowed < 1) exit_with_usage();
}

int main(int argc, char **argv) {
    session *run =
        mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (run == MAP_FAILED) {
        perror("random_programs");
        return 1;
    }
    *run = (session){.seed = 1, .failures_allowed = 3, .shrinks = true};
    bool coverage = false;
    parse_options(argc, argv, run, &coverage);
    uint64_t first = run->seed;
    int failures = 0;
    while (failures < run->failures_allowed && !run_in_child(run, check_remaining_seeds)) {
        failures++;
        if (run->seed == run->end) { /* such as a leak, which shows at exit */
            printf("after the last program: %s\n", run->failure);
            break;
        }
        printf("seed %" PRIu64 ": %s\n", run->seed, run->failure);
        if (!run_in_child(run, report_failure)) printf("it cannot be shown: %s\n", run->failure);
        run->seed++;
    }
    if (coverage) print_coverage(run);
    printf("%s: %" PRIu64 " programs, %d failures\n", run->tested->name, run->seed - first,
           failures);
    return failures > 0;
}
