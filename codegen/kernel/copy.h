/* Copies of finished kernels, with changes. */
#ifndef WEFT_CODEGEN_KERNEL_COPY_H
#define WEFT_CODEGEN_KERNEL_COPY_H

#include "codegen/kernel/kernel.h"

/* Gives the copy's value for one of the original's, or NULL to have it copied. It may change the
 * `operands` that the copy will have. */
typedef k_value *k_changer(kernel *copy, const k_value *original, k_value **operands, void *data);

/* Offsets are folded again, and loops that then run once or never are gone. The copy is not
 * finished, and needs nothing of the original. */
kernel *k_copy(arena *memory, const kernel *original, k_changer *change, void *data);

/* The same code, at the current place in another kernel. `change` must give all that is the
 * original's own: its buffers, its scratch and its parameters. */
void k_copy_into(kernel *k, const kernel *original, k_changer *change, void *data);

#endif
