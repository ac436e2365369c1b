/* Combining an element into memory that other threads combine theirs into. */
#ifndef WEFT_CODEGEN_GPU_ATOMICS_H
#define WEFT_CODEGEN_GPU_ATOMICS_H

#include "codegen/kernel/kernel.h"

/* For any op that ir_combiner_op gives, and any type. The address is a scalar's, in a buffer that
 * starts at a multiple of 4 bytes. */
void combine_atomically(ir_op op, k_address address, k_value *x);

#endif
