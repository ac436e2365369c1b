/* The inside of jits. A call makes a signature, finds its executable in the jit's
 * cache or builds one, and runs it. */
#ifndef WEFT_RUNTIME_JIT_JIT_H
#define WEFT_RUNTIME_JIT_JIT_H

#include "ir/text/text.h"
#include "runtime/objects/array.h"
#include "tracer/trace.h"
#include "weft/executable.h"
#include "weft/mesh.h"

enum { CACHE_CAPACITY = 256, CACHE_BUCKETS = 128 }; /* for each jit */
enum { SYMBOLIC_SIZE = -1 };                        /* in a declared argument */

typedef struct {
    spin_lock *lock; /* one of the context's */
    int count;
    uint64_t clock; /* counts look-ups */
    _Atomic int64_t misses;
    wf_executable *buckets[CACHE_BUCKETS];
} executable_cache;

struct wf_jit {
    _Atomic int references;
    wf_context *context;
    arena *memory;
    const char *name;
    trace_function function;   /* of a jit made from text, only the counts and the groups */
    const ir_module *module;   /* NULL unless made from text */
    wf_array **declared;       /* the module's arguments, as placeholders */
    const ir_source *symbolic; /* if the text has symbolic sizes; the module is then an outline */
    LIST(ir_free_size) bounds; /* an axis below 0 counts from the end */
    LIST(ir_free_size) free_sizes; /* a text's, with a bound or not */
    bool *donated, *constant;      /* for each argument */
    bool donates;
    _Atomic(wf_device *) pinned;
    _Atomic(wf_mesh *) mesh;                     /* counts only while it is not pinned */
    wf_mesh *text_mesh;                          /* the default devices for a sharded text */
    const char **argument_specs, **result_specs; /* the lists, or any spec, may be NULL */
    bool text_names_devices; /* by id, so an argument's order of devices would be applied twice */
    bool strict;
    bool is_by_shards; /* see wf_jit_set_by_shards */
    struct background_build *last_background_build;
    atomic_bool in_use; /* its set-up can no longer change */
    executable_cache cache;
};

/* A jit with bounds keeps all four kinds of executable in its cache: see bounded.c. */
typedef enum {
    FOR_EXACT_SIZES,
    FOR_BOUNDED_CALL, /* passes its calls to a padded one if it can, and else is for exact sizes */
    FOR_COMPARISON,   /* only traced */
    FOR_PADDED_SIZES,
} signature_purpose;

/* What selects an executable. It borrows from the call, or from the executable that holds it. */
typedef struct {
    wf_jit *jit;
    wf_array *const *in;
    const void *statics;
    size_t static_size;
    wf_device *device; /* with a mesh, this process's first device in it */
    wf_mesh *mesh;     /* NULL if neither the jit nor an argument has one */
    uint64_t hash;     /* of the types and the static argument */
    signature_purpose purpose;
    hash128 padded; /* of the module, if it is for padded sizes */
    bool brings;    /* the mesh is the jit's own, and not an argument's */
    bool commits;   /* the results will be committed; this selects nothing */
} signature;

/* jit.c. A jit from jit_create does not hold its context, so that a context can own one. */
wf_jit *jit_create(wf_context *context, wf_fn *function, int n_in, int n_out, void *user);
void jit_destroy(wf_jit *jit); /* accepts NULL */
wf_status jit_check_unused(const wf_jit *jit, const char *function);
wf_status array_ops_create(wf_context *context);

/* "argument 3", or "argument 3 (params[2])". */
typedef struct {
    char text[128];
} argument_text;
argument_text argument_name(group_list groups, int index);
argument_text jit_argument_name(const wf_jit *jit, int index);

/* background.c. Waits for the compiles that wf_jit_prepare has started. */
void jit_await_background(wf_jit *jit);

/* signature.c. Checks the arguments and places the call. Unless it is `to_run`, arguments may be
 * placeholders, and NULL stands for those that a text declares. */
wf_status signature_make(signature *key, wf_jit *jit, wf_array *const *in, const void *statics,
                         size_t size, bool to_run);
void signature_move(signature *key, wf_mesh *mesh); /* as if the jit had that mesh */
bool signature_equal(const signature *a, const signature *b);
wf_status signature_check_declared(const signature *key); /* against a text's types, and bounds */
int signature_bounded_axis(const signature *key, ir_free_size bound); /* -1 if there is none */
/* Placeholders for the arguments, with a length for each of the jit's bounds. Raises. */
wf_array **signature_resized_arguments(arena *memory, const signature *key, const int64_t *lengths);
signature signature_copy(arena *memory, const signature *key); /* raises */
const char *signature_difference(arena *memory, const signature *before, const signature *now);

/* cache.c. Gives a ready executable, to be passed to cache_release, or NULL with the error set. */
wf_executable *cache_acquire(const signature *key);
void cache_release(wf_executable *executable);
void cache_clear(wf_jit *jit);

/* The steps of cache_acquire. cache_claim gives the signature's executable in any state. If it
 * `is_new`, the caller traces and builds it, and then publishes how that went. */
wf_executable *cache_claim(const signature *key, bool *is_new);
void cache_publish(wf_executable *executable, wf_status status);

/* As cache_acquire, but a new executable is given to `build`, in place of tracing and building. */
typedef wf_status executable_maker(wf_executable *executable, void *data);
wf_executable *cache_acquire_with(const signature *key, executable_maker *build, void *data);

/* As cache_acquire, but compiles anew whatever either cache holds. */
wf_executable *cache_replace(const signature *key);

#endif
