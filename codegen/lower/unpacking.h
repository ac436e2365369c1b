/* Operands that are unpacked from narrower arrays, as quantised weights are. */
#ifndef WEFT_CODEGEN_LOWER_UNPACKING_H
#define WEFT_CODEGEN_LOWER_UNPACKING_H

#include "codegen/lower/operand.h"

/* Sets the `unpacking` of an operand that is computed, if it has one. */
void find_unpacking(contraction_operand *operand, const ir_builder *builder,
                    const codegen_target *target);

/* Reorders the last dimension so that each run of `how.lanes` elements is one vector of the
 * unpacking. A contraction is unchanged if both its operands are reordered so. */
ir_value *in_unpacked_order(ir_builder *b, ir_value *x, unpacking how);

#endif
