/* Compiles one hand-built kernel and makes it callable. */
#ifndef WEFT_TESTS_CODEGEN_HARNESS_H
#define WEFT_TESTS_CODEGEN_HARNESS_H

#include "codegen/codegen.h"
#include "codegen/llvm/object.h"
#include "codegen/registry.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    void (*build)(kernel *k, void *user);
    void *user;
    arena *memory;
    codegen_target target;
    codegen_loader *loader;
    codegen_image *image;
    program_entry *entry;
    int64_t scratch_bytes;
} loaded_kernel;

static inline void build_and_load(void *data) {
    loaded_kernel *loaded = data;
    kernel *k = k_create(loaded->memory, &loaded->target);
    loaded->build(k, loaded->user);
    k_finish(k);
    loaded->scratch_bytes = k->scratch_bytes;
    llvm_unit unit = {.target = &loaded->target};
    PUSH(loaded->memory, unit.kernels, (named_kernel){.body = k, .name = "test"});
    text code = {.memory = loaded->memory};
    llvm_compile(&unit, OUTPUT_OBJECT, &code);
    program compiled = {.strings = {(char[]){"test"}, 5}, .code = {code.data, (int64_t)code.size}};
    PUSH(loaded->memory, compiled.objects, (program_object){0, (int64_t)code.size});
    PUSH(loaded->memory, compiled.functions, (program_function){0, 0});
    loaded->loader = codegen_loader_create();
    if (loaded->loader) loaded->image = codegen_load(loaded->loader, &compiled, &loaded->entry);
    if (!loaded->image) error_raise_last();
}

/* For a target that this machine runs. Aborts on failure. */
static inline loaded_kernel load_kernel(const char *target, void (*build)(kernel *k, void *user),
                                        void *user) {
    loaded_kernel loaded = {.build = build, .user = user, .memory = arena_create()};
    if (target_for_cpu(target, &loaded.target) || error_try(build_and_load, &loaded)) {
        fprintf(stderr, "%s\n", wf_last_error());
        abort();
    }
    return loaded;
}

static inline void unload_kernel(loaded_kernel *loaded) {
    codegen_unload(loaded->image);
    codegen_loader_release(loaded->loader);
    arena_release(loaded->memory);
}

#endif
