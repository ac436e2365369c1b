/* Shares a program's kernels among objects, which LLVM compiles on several threads. */
#ifndef WEFT_CODEGEN_LLVM_JOBS_H
#define WEFT_CODEGEN_LLVM_JOBS_H

#include "codegen/codegen.h"
#include "codegen/llvm/object.h"

/* One object's worth of kernels. */
typedef struct {
    llvm_unit unit;
    int64_t end; /* an estimate of when, in microseconds */
    text code;
    wf_status status;
    char message[256];
} job;

typedef LIST(job) job_list;

/* As an export and some targets need. Its kernels are all compiled afresh, and with full effort. */
bool makes_one_object(const codegen_options *options);

/* Jobs for the kernels that are not cached. Tells each of those its object, which
 * is `first_object` for the first job. */
job_list share_out(arena *memory, kernel_list kernels, int first_object,
                   const codegen_options *options);

/* Appends an object for each job. Raises on failure. */
void compile_objects(arena *memory, job_list jobs, const codegen_options *options,
                     object_list *objects);

#endif
