/* Finds the kernels that run too briefly to be worth LLVM's full effort. */
#ifndef WEFT_CODEGEN_LLVM_EFFORT_H
#define WEFT_CODEGEN_LLVM_EFFORT_H

#include "codegen/llvm/object.h"

/* Estimates of LLVM's time for an object, and for each kernel in it: of LLVM 19 on a Zen 5, fitted
 * to a thousand kernels of real programs. */
enum { FULL_OBJECT_MICROSECONDS = 2000, QUICK_OBJECT_MICROSECONDS = 1000 };
int64_t kernel_microseconds(const kernel *body, bool is_quick);

/* Sets `is_brief` of the kernels, which are the functions of a host's program. Effort can change
 * which NaN a kernel gives, so this depends on the program alone: not on threads, nor on any cache.
 */
void mark_brief_kernels(arena *memory, const program *planned, kernel_list kernels);

#endif
