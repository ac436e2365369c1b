/* From IR to a program, and from its objects to functions that can be called. */
#ifndef WEFT_CODEGEN_CODEGEN_H
#define WEFT_CODEGEN_CODEGEN_H

#include "codegen/target.h"
#include "ir/ir.h"
#include "program/program.h"
#include "support/text.h"

typedef enum { DUMP_FUSED = 1, DUMP_KERNELS = 2, DUMP_LLVM = 4, DUMP_ASSEMBLY = 8 } codegen_dump;

/* Lets a compile use what earlier ones made, such as the code of equal kernels. Programs do not
 * refer to it. Any thread may use it, and it keeps about `most_bytes` of code. NULL with the error
 * set on failure. */
typedef struct codegen_cache codegen_cache;

codegen_cache *codegen_cache_create(int64_t most_bytes);
void codegen_cache_release(codegen_cache *cache); /* accepts NULL */

/* For hiding collectives behind other work. Every field has 8 bytes, so that it can be hashed. */
typedef struct {
    int64_t is_wanted;
    int64_t least_flops; /* of other work, without which a collective is waited for at once */
    int64_t limit_bytes; /* nothing is hidden if a run would then take more; 0 is none */
} overlap_options;

typedef struct {
    codegen_target target;
    const codegen_target *host; /* for the parts that are pinned there; NULL refuses them */
    codegen_cache *cache;       /* may be NULL */
    /* Runs task(data, i) for every i below `count`, on up to `threads` threads, and returns when
     * all have ended. NULL means on the calling thread. */
    void (*run_tasks)(void *pool, int count, void (*task)(void *data, int index), void *data);
    void *pool;
    int threads;
    overlap_options overlap;
    /* `dump` is called on the calling thread, once for each stage in `dumps`. */
    unsigned dumps;
    void (*dump)(void *user, codegen_dump stage, const char *text);
    void *user;
    /* If set, the code is one object for a linker. Its only global symbol has this name, and is the
     * wf_exported of rt/exported.c. */
    const char *export_symbol;
    const program *export_tables; /* with that: has the object's `sizing` and `size_values` */
    bool is_lowered;              /* the module is from codegen_set_aside */
} codegen_options;

/* Computes values that are kept between calls. Its parameters are the `arguments` or else the
 * `literals`. With no module, the one value is the one literal. */
typedef struct {
    const ir_module *module;
    LIST(int64_t) arguments;
    LIST(const ir_node *) literals;
} kept_recipe;

typedef LIST(kept_recipe) kept_recipes;

/* Whether the module has constant arguments, or large literals. */
bool codegen_has_constants(const ir_module *module);

/* Lowers a simplified, unsharded module for a CPU, and moves to recipes what is worth keeping of
 * its constants. The new module takes their results, in order, after its own arguments. */
ir_module *codegen_set_aside(const ir_module *module, const codegen_target *target,
                             kept_recipes *recipes);

/* Adds the target's matrix unit, where the module has products that might use it. This changes the
 * target's hash. */
void codegen_extend_target(codegen_target *target, const ir_module *module);

/* Compiles a simplified module that is unsharded or partitioned. The program lives in `memory` and
 * refers to nothing in the module's arena, which holds the temporaries. Raises on failure. */
program *codegen_compile(arena *memory, const ir_module *module, const codegen_options *options);

/* The same without the code: the steps and the buffers, in the module's arena. */
const program *codegen_plan(const ir_module *module, const codegen_options *options);

/* The version of LLVM in use, for cache keys. */
void codegen_llvm_version(unsigned *major, unsigned *minor, unsigned *patch);

/* Loads a CPU's objects into this process. Any thread may use a loader. NULL with the error set on
 * failure; release every image before its loader. */
typedef struct codegen_loader codegen_loader;
typedef struct codegen_image codegen_image;

codegen_loader *codegen_loader_create(void);
void codegen_loader_release(codegen_loader *loader);

/* Fills `entries` with an address for each of the program's functions. */
codegen_image *codegen_load(codegen_loader *loader, const program *compiled,
                            program_entry **entries);
void codegen_unload(codegen_image *image);

/* Appends the loaded functions to /tmp/perf-PID.map, if that can be written. */
void codegen_write_perf_map(const program *compiled, program_entry *const *entries);

#endif
