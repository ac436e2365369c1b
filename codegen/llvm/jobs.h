/* Shares a program's kernels among objects, which LLVM compiles on several threads. */
#ifndef WEFT_CODEGEN_LLVM_JOBS_H
#define WEFT_CODEGEN_LLVM_JOBS_H

#include "codegen/codegen.h"
#include "codegen/llvm/object.h"

/* One object's worth of kernels. */
typedef struct {
    llvm_unit unit;
    int64_t size; /* kernel values */
    text code;
    wf_status status;
    char message[256];
} job;

typedef LIST(job) job_list;

/* Also tells each of the program's functions its object. */
job_list share_out(arena *memory, program *planned, kernel_list kernels,
                   const codegen_options *options);

/* Fills the program's `objects` and `code`. Raises on failure. */
void compile_objects(arena *memory, program *planned, job_list jobs,
                     const codegen_options *options);

#endif
