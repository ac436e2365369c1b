/* The inside of executables, and how one is built. */
#ifndef WEFT_RUNTIME_JIT_EXECUTABLE_H
#define WEFT_RUNTIME_JIT_EXECUTABLE_H

#include "runtime/jit/jit.h"

typedef enum {
    EXECUTABLE_TRACING,
    EXECUTABLE_COMPILING,
    EXECUTABLE_READY,
    EXECUTABLE_FAILED
} executable_state;

struct wf_executable {
    /* Only the cache and the build may follow its `jit`, which a ready executable can outlive. */
    signature key;

    /* Its own copy of the jit's set-up. */
    wf_context *context;
    const char *name;
    int argument_count, result_count;
    group_list argument_groups;
    const bool *donated;    /* for each argument; NULL if none is */
    ir_ints consumed, kept; /* with that: the positions where it is true, and false */
    bool has_constants;     /* among its arguments */

    const program *compiled;         /* NULL if it is interpreted */
    loaded_program *loaded;          /* NULL if it is sharded */
    struct sharded_program *sharded; /* NULL unless it is partitioned */
    struct kept_values *kept_values; /* NULL if it has none */
    /* If its calls are passed on: the padded executable, and what that takes after the call's own
     * arguments. It then has no program. */
    wf_executable *padded;
    wf_array **extra_arguments;
    wf_array **arguments, **results; /* placeholders, of the types that one device sees */
    const int32_t *aliases;          /* the program's result_aliases, or NULL */
    _Atomic uint32_t state;          /* an executable_state */

    spin_lock *lock; /* the cache's, and over the next three */
    int users;       /* the cache is one */
    uint64_t used_at;
    wf_executable *next;

    arena *memory;
    /* In a child of `memory`, and borrowing from the jit. After the build it is kept only to be
     * interpreted. */
    ir_module *module;
    pthread_t tracer;
    uint32_t generation; /* of forks, when its build began */
    double compile_seconds;
};

/* The steps of its life. Tracing runs the user's function, so it is for the thread that asked;
 * building may be left to another. */
wf_executable *executable_create(const signature *key);
wf_status executable_trace(wf_executable *executable);
wf_status executable_build(wf_executable *executable, bool uses_caches);
void executable_destroy(wf_executable *executable);

/* Gives it the module to build, which may take more arguments than its jit. Raises. */
void executable_adopt(wf_executable *executable, ir_module *module);

/* bounded.c. After the tracing of a bounded call, sets `padded` if the program can be padded. */
wf_status executable_share_padded(wf_executable *executable);

static inline bool executable_donates(const wf_executable *executable, int argument) {
    return executable->donated && executable->donated[argument];
}

/* The argument in whose buffer a result is left, or -1. */
static inline int executable_alias(const wf_executable *executable, int result) {
    return executable->aliases ? executable->aliases[result] : -1;
}

#endif
