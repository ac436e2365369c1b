/* Finds LAPACK's routines. The library is loaded when it is first needed, and never unloaded. */
#include "rt/lapack/lapack.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The system's choice, and then OpenBLAS where it is not installed under that name. */
static const char *const usual_names[] = {"liblapack.so.3", "libopenblas.so.0"};

static lapack_finder *_Atomic provided;
static void *_Atomic library;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

void lapack_provide(lapack_finder *find) {
    provided = find;
}

static const char *setting(const char *variable) {
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

/* The environment, and after it our defaults for OpenBLAS; the first of a name counts. It is never
 * freed, as another thread may be reading it. NULL if memory has run out. */
static char **environment_with_defaults(void) {
    enum { MOST_DEFAULTS = 2 };
    static void *latest; /* each starts with the one before, so that none is a leak */
    size_t count = 0;
    while (environ && environ[count]) count++;
    char **extended = (char **)calloc(1 + count + MOST_DEFAULTS + 1, sizeof *extended);
    if (!extended) return NULL;
    extended[0] = latest;
    latest = (void *)extended++;
    for (size_t i = 0; i < count; i++) extended[i] = environ[i];

    /* Its idle threads spin for 2^20 cycles, where by default they would hold the cores that ours
     * need for 2^28. */
    extended[count++] = "OPENBLAS_THREAD_TIMEOUT=20";
    extended[count] = (char *)openblas_kernels();
    return extended;
}

/* OpenBLAS takes settings only from the environment, as it loads. Another array stands in for the
 * environment meanwhile, since setenv would outlast the load, and is not safe beside getenv. */
static void *open_library(const char *name) {
    char **original = environ, **extended = environment_with_defaults();
    if (extended) environ = extended;
    void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (environ == extended) environ = original;
    return handle;
}

static void *open_chosen_library(void) {
    const char *named = setting("WEFT_LAPACK");
    if (named) return open_library(named);
    void *handle = NULL;
    for (size_t i = 0; !handle && i < sizeof usual_names / sizeof *usual_names; i++)
        handle = open_library(usual_names[i]);
    return handle;
}

static void *find_in(void *handle, const char *routine, const wf_call_frame *frame) {
    char symbol[24];
    snprintf(symbol, sizeof symbol, "%s_", routine);
    void *function = dlsym(handle, symbol);
    if (!function)
        snprintf(frame->message, frame->message_capacity,
                 "the library loaded as LAPACK has no %s; give the path of one with 32-bit "
                 "integers in WEFT_LAPACK",
                 symbol);
    return function;
}

/* A library is kept only once it has served, so that the user can mend a failure and call again. */
static void *load_and_find(const char *routine, const wf_call_frame *frame) {
    void *handle = library ? library : open_chosen_library();
    if (!handle) {
        snprintf(frame->message, frame->message_capacity,
                 "the program needs LAPACK, for %s; install one (on Debian, libopenblas0-pthread), "
                 "or give its path in WEFT_LAPACK: %s",
                 routine, dlerror());
        return NULL;
    }
    void *function = find_in(handle, routine, frame);
    if (function && !library) {
        lapack_control_threads(handle);
        library = handle;
    }
    return function;
}

void *lapack_find(const char *routine, const wf_call_frame *frame) {
    lapack_finder *find = provided;
    void *function = find && !setting("WEFT_LAPACK") ? find(routine) : NULL;
    if (function) return function;
    if (library) return find_in(library, routine, frame);
    pthread_mutex_lock(&loading);
    function = load_and_find(routine, frame);
    pthread_mutex_unlock(&loading);
    return function;
}
