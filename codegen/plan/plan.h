/* Plans a fused module's buffers and steps, and has its target write a kernel for each stage. */
#ifndef WEFT_CODEGEN_PLAN_PLAN_H
#define WEFT_CODEGEN_PLAN_PLAN_H

#include "codegen/fuse/fusion.h"
#include "codegen/llvm/object.h"
#include "program/program.h"

/* The program lives in the fusion's arena, and has no objects yet. Its functions are the kernels,
 * which are all distinct. */
program *plan(const fusion *fused, kernel_list *kernels);

#endif
