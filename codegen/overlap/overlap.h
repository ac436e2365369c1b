/* Hiding collectives behind other work, for devices that wait on a network. */
#ifndef WEFT_CODEGEN_OVERLAP_OVERLAP_H
#define WEFT_CODEGEN_OVERLAP_OVERLAP_H

#include "codegen/fuse/fusion.h"
#include "support/hash.h"

/* Has each trip of a counted loop make the gathers of the next one, and the sums of the last. */
const ir_module *stagger_loops(const ir_module *module);

/* Chooses the order in which collectives start. Processes must agree on it whatever their targets,
 * so it is chosen before lowering. `turns` gets an int for each of the new module's collectives, by
 * the address of its `spmd`, which later passes keep. */
const ir_module *order_collectives(const ir_module *module, table *turns);

/* Reorders launches, and splits a collective into a start and a wait where more work than that fits
 * between. */
void overlap_collectives(fusion *fused, const table *turns, int64_t least_flops);

static inline bool is_transfer(const ir_node *node) {
    return ir_class_of(node) == CLASS_COLLECTIVE && node->operands.count;
}

/* Whether the node takes about one pass over its result, or less. */
static inline bool is_quick(const ir_node *node) {
    ir_class op_class = ir_class_of(node);
    return op_class == CLASS_SOURCE || op_class == CLASS_ELEMENTWISE || op_class == CLASS_LAYOUT ||
           op_class == CLASS_COLLECTIVE || node->op == IR_DYNAMIC_UPDATE_SLICE ||
           node->op == IR_BARRIER;
}

/* Its operands, and what its regions capture. */
ir_values node_inputs(arena *memory, const ir_node *node);

#endif
