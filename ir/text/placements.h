/* How JAX writes placements: memory kinds on ports and on @annotate_device_placement, and a compute
 * type on any op. */
#ifndef WEFT_IR_TEXT_PLACEMENTS_H
#define WEFT_IR_TEXT_PLACEMENTS_H

#include "ir/text/syntax.h"

ir_memory read_port_memory(scanner *in, const syntax_port *port);

/* Sets the op's kind to a move, if it names a memory. */
void read_move(scanner *in, syntax_op *op);

bool is_pinned_to_host(scanner *in, const syntax_op *op);

#endif
