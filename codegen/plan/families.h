/* Kernels that differ only in a few constants, as the steps of an unrolled loop do. */
#ifndef WEFT_CODEGEN_PLAN_FAMILIES_H
#define WEFT_CODEGEN_PLAN_FAMILIES_H

#include "codegen/llvm/object.h"

/* Replaces each large family by one kernel, which loads those constants from another buffer. The
 * program's launches are changed to suit. */
void merge_families(arena *memory, program *planned, kernel_list *kernels);

#endif
