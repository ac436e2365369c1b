/* What the parts of the `weft` command share. A function that returns false has said why. */
#ifndef WEFT_CLI_CLI_H
#define WEFT_CLI_CLI_H

#include <stdbool.h>
#include <weft/weft.h>

typedef enum {
    OPTION_OUTPUT,
    OPTION_SECONDS,
    OPTION_STAGE,
    OPTION_ARCH,
    OPTION_JSON,
    OPTION_PROFILE,
    OPTION_DOT,
    OPTION_CALL,
    OPTION_CONSTANT,
    OPTION_HELP,
    OPTION_COUNT
} option_id;

/* The command line, and what has been made from it. main releases all of it. */
typedef struct {
    const char *options[OPTION_COUNT]; /* NULL if not given; "" for a flag */
    double seconds;
    const char *program;
    char **input_paths;
    int input_count;
    wf_context *context;
    wf_jit *jit;
    wf_array **arguments, **results; /* as many as the jit has */
} invocation;

bool command_run(invocation *call);
bool command_bench(invocation *call);
bool command_lower(invocation *call);
bool command_explain(invocation *call);
bool command_compile(invocation *call);
bool command_devices(invocation *call);

bool read_program(invocation *call);
bool load_arguments(invocation *call);
bool random_arguments(invocation *call);

/* These write to standard error and return false. */
bool fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool fail_in_library(void);

/* Prints a string that the library made and releases it, or fails if it is NULL. */
bool print_report(char *report);

void print_json_string(const char *string);

typedef struct {
    char text[24 + 21 * WF_MAX_RANK];
} type_name;

type_name name_type(const wf_array *array); /* f32[8,4] */

/* One line: the type, the first elements, and their range. */
bool print_summary(const wf_array *array, int index);

#endif
