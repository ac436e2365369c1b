/* The collectives that StableHLO has and the IR lacks, built from those that it has. */
#ifndef WEFT_IR_EXPAND_EXCHANGES_H
#define WEFT_IR_EXPAND_EXCHANGES_H

#include "ir/builder.h"

/* Each row of `size` partitions gets its first one's x. Those that are in no row get zeros. */
ir_value *build_collective_broadcast(ir_builder *builder, ir_value *x, const ir_mesh *mesh,
                                     ir_ints rows, int64_t size);

/* From the operands of @ragged_all_to_all: the input, the output as it starts, and for each slice
 * its input offset, its size to send, its output offset and its size to receive. */
ir_value *build_ragged_all_to_all(ir_builder *builder, ir_values operands, const ir_spmd *group);

/* Gives x to a permute of the open region that was built before x, and moves the permute and what
 * depends on it to the region's end. Returns false, and does nothing, if x depends on it. */
bool feed_earlier_permute(ir_builder *builder, ir_node *permute, ir_value *x);

#endif
