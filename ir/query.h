/* Questions that passes ask of the IR. */
#ifndef WEFT_IR_QUERY_H
#define WEFT_IR_QUERY_H

#include "ir/ir.h"

/* How often each value is an operand or a region's result, by id. */
int *ir_count_uses(const ir_module *module);

/* The values from outside that a node's regions use, each once, in order of first use. */
ir_values ir_captures(arena *memory, const ir_node *node);

/* Whether the node, or one inside it, is an effect. */
bool ir_has_effect(const ir_node *node);
bool ir_holds_class(const ir_node *node, ir_class op_class); /* the same for any class */

/* The one element that fills a constant or a broadcast of one, or NULL. */
const void *ir_splat_element(const ir_value *value);

/* Whether an integer or bool value is such a splat, and of what. */
bool ir_splat_int(const ir_value *value, int64_t *number);

/* Whether a reducer, a comparator or a scatter's region may hold the node. */
bool ir_is_scalar_op(const ir_node *node);

/* The op of a region that is (a, b) -> a op b, in either order, for an op that ir_identity takes.
 * IR_OP_COUNT for any other region. */
ir_op ir_combiner_op(const ir_region *region);

/* Whether a collective gives zeros where there is one device, and not its operands. */
static inline bool ir_alone_gives_zeros(const ir_node *node) {
    if (node->op == IR_PERMUTE) return !node->attrs[PERMUTE_PAIRS].count;
    return node->op == IR_PARTITION_ID;
}

static inline bool ir_is_propagation_barrier(const ir_node *node) {
    return node->op == IR_CONSTRAINT && (node->spmd->stops_forward || node->spmd->stops_backward);
}

/* How often a while loop's body runs, or -1 if that is not evident from a counter. */
int64_t ir_trip_count(const ir_node *loop);

/* Whether a reduce_window is a running reduction along one dimension, as JAX writes cumsum. */
bool ir_is_cumulative(const ir_node *node, int *dimension, bool *reverse);

#endif
