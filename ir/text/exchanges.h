/* Reads the ops that move data between devices and that the IR lacks: send, recv,
 * collective_broadcast and @ragged_all_to_all. */
#ifndef WEFT_IR_TEXT_EXCHANGES_H
#define WEFT_IR_TEXT_EXCHANGES_H

#include "ir/text/syntax.h"

/* The sends and receives that wait for their other halves. Starts as zeros. */
typedef LIST(struct transfer_half *) open_transfers;

static inline bool is_exchange(int kind) {
    return kind >= SYNTAX_SEND && kind <= SYNTAX_RAGGED_ALL_TO_ALL;
}

/* `mesh` is the one in force, or NULL. */
ir_values build_exchange(syntax_module *source, ir_builder *builder, open_transfers *open,
                         const syntax_op *op, const ir_mesh *mesh, ir_values operands);

/* Notes a refusal for each. */
void refuse_open_transfers(scanner *in, const open_transfers *open);

#endif
