/* Kernels through LLVM to one object. */
#ifndef WEFT_CODEGEN_LLVM_OBJECT_H
#define WEFT_CODEGEN_LLVM_OBJECT_H

#include "codegen/kernel/kernel.h"
#include "program/program.h"

typedef struct {
    const kernel *body; /* finished */
    const char *name;
    hash128 hash;   /* from k_finish */
    bool is_brief;  /* poor code will do */
    bool is_cached; /* its object comes from an earlier compile, and so does its name */
    int object;     /* which of the program's */
} named_kernel;

typedef LIST(named_kernel) kernel_list;
typedef LIST(program_bytes) object_list;

typedef enum { OUTPUT_OBJECT, OUTPUT_LLVM, OUTPUT_ASSEMBLY } llvm_output;

typedef struct {
    const codegen_target *target;
    kernel_list kernels;
    bool is_quick;               /* LLVM makes the least effort */
    struct codegen_cache *cache; /* NULL, or where to find a machine and leave it */
    const char *export_symbol;   /* NULL, or as in codegen_options */
    const program *exported;     /* with that symbol: the program, and its image */
    text image;
} llvm_unit;

/* Appends the output to `out`. Raises on failure. Units may compile on several threads at once. */
void llvm_compile(const llvm_unit *unit, llvm_output output, text *out);

/* Registers LLVM's targets, the first time. */
void llvm_start(void);

#endif
