/* The parts of a reduction's lowering that windows and scans use too. Operands are always the
 * inputs and then their inits. */
#ifndef WEFT_CODEGEN_LOWER_REDUCTION_H
#define WEFT_CODEGEN_LOWER_REDUCTION_H

#include "codegen/lower/lower.h"

/* How elements are combined: by a known op, or else by a region of the old module. */
typedef struct {
    ir_rewriter *rewriter;
    ir_op op;
    const ir_region *region;
} combiner;

combiner combiner_for(ir_rewriter *rewriter, const ir_node *node);

/* A list that may be changed. */
ir_value **copy_values(const combiner *how, ir_values values);

/* `op` is IR_REDUCE or IR_CUMULATIVE. */
ir_values build_combining(const combiner *how, ir_op op, ir_values operands, const ir_ints *attrs);

/* A reduce, done a block at a time if it is long, and commutes or the schedule keeps its order. */
ir_values reduce_in_blocks(const combiner *how, ir_values operands, ir_ints dimensions,
                           bool commutes);

/* A length near `wanted` that divides `size`, or failing that one that leaves little padding. */
int64_t block_length(int64_t size, int64_t wanted);

/* Cuts dimension `along` into blocks, by making it two. */
ir_value *cut_into_blocks(ir_builder *b, ir_value *x, ir_value *padding, int along, int64_t length);

/* f16 and bf16 are accumulated in f32. give_narrowed gives the node's results their own types. */
ir_values widen_for_combining(const combiner *how, ir_values operands);
bool give_narrowed(ir_builder *b, const ir_node *node, ir_values wide, ir_value **results);

#endif
