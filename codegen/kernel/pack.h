/* Vectors made of scalars. */
#ifndef WEFT_CODEGEN_KERNEL_PACK_H
#define WEFT_CODEGEN_KERNEL_PACK_H

#include "codegen/kernel/kernel.h"

/* Its first lanes are the scalars, which have one type. Each other lane repeats one of them or is a
 * neighbour of one in its vector, so that it sends no function down a slow path by itself. */
k_value *k_pack(k_value *const *scalars, int count);

/* How many lanes that has, unless it comes as a scalar. */
int k_packed_lanes(int count);

/* Roughly how many instructions it takes inside a loop. */
int k_pack_cost(k_value *const *scalars, int count);

#endif
