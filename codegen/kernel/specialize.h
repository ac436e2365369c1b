/* A kernel for one range of rows. */
#ifndef WEFT_CODEGEN_KERNEL_SPECIALIZE_H
#define WEFT_CODEGEN_KERNEL_SPECIALIZE_H

#include "codegen/kernel/kernel.h"

/* A copy of a finished kernel that computes the rows from 0 to `rows`, whatever it is given. Loops
 * that then run once or never are gone. The copy is not finished. */
kernel *k_specialize(const kernel *general, int64_t rows);

#endif
