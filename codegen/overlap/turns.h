/* What the order of collectives and the schedule that follows it share. */
#ifndef WEFT_CODEGEN_OVERLAP_TURNS_H
#define WEFT_CODEGEN_OVERLAP_TURNS_H

#include "codegen/overlap/overlap.h"

int turn_of(const table *turns, const ir_node *transfer);

/* How much larger its result is than its operand, and how much of that may be made before it is
 * needed: enough for the largest in the region and one more. */
int64_t growth_bytes(const ir_node *transfer);
int64_t early_bytes_budget(const ir_region *region);

#endif
