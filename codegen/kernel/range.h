/* Folding by the ranges of integers. For the builder's own files. */
#ifndef WEFT_CODEGEN_KERNEL_RANGE_H
#define WEFT_CODEGEN_KERNEL_RANGE_H

#include "codegen/kernel/kernel.h"

/* The result of a K_MIN, a K_MAX or a K_COMPARE if its operands' ranges decide it, or NULL. */
k_value *k_fold_by_ranges(k_op op, k_value *x, k_value *y, ir_direction direction);

#endif
