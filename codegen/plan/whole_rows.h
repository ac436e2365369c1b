/* Kernels that are only ever given all their rows at once, as most small ones are. */
#ifndef WEFT_CODEGEN_PLAN_WHOLE_ROWS_H
#define WEFT_CODEGEN_PLAN_WHOLE_ROWS_H

#include "codegen/llvm/object.h"

/* Replaces each of those by one for just these rows, and releases its arena. LLVM spends as long on
 * a loop of unknown bounds as on dozens of other values. */
void specialize_for_whole_rows(arena *memory, const program *planned, kernel_list kernels);

#endif
