/* Which unit of an SM an instruction occupies. */
#ifndef STANDIN_COUNTS_UNITS_H
#define STANDIN_COUNTS_UNITS_H

#include "counts/counts.h"
#include "ptx/instruction.h"

/* Counts it for one warp, but for its accesses, and gives its kind. */
count_kind count_instruction(const ptx_instruction *i, kernel_counts *counts);

bool accesses_memory(const ptx_instruction *i);

#endif
