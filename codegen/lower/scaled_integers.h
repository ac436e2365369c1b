/* Products whose two operands are both bytes times scales, as quantised arrays are. */
#ifndef WEFT_CODEGEN_LOWER_SCALED_INTEGERS_H
#define WEFT_CODEGEN_LOWER_SCALED_INTEGERS_H

#include "codegen/lower/operand.h"

enum { MOST_INTEGER_DOT_ROWS = 4 }; /* by counting instructions, with 32-byte vectors */

/* If they are, and the target multiplies bytes more quickly than floats, replaces each side by its
 * integers, with `scales` set. */
void take_out_scales(ir_builder *b, contraction_operand sides[2], const codegen_target *target);

#endif
