/* Spectral decompositions: eigh and the SVD, and those that only LAPACK computes. */
#ifndef WEFT_IR_EXPAND_SPECTRAL_H
#define WEFT_IR_EXPAND_SPECTRAL_H

#include "ir/call.h"
#include "ir/expand/expand.h"

/* Its operands and results all start with the batch dimensions of the first operand. */
#define LAPACK_CALL "weft.lapack"

static inline bool is_lapack_call(const ir_node *node) {
    return node->op == IR_CALL && !strcmp(ir_call_of(node).name, LAPACK_CALL);
}

/* `routine` is as rt/lapack/call.c has it. The results are the matrix as the routine leaves it,
 * those of `types`, and `info`. */
ir_values build_lapack_call(ir_builder *builder, const char *routine, ir_values operands,
                            int type_count, const ir_type *types);

/* The batch dimensions of `matrices`, and then `shape`. */
ir_type batch_of(ir_builder *builder, const ir_value *matrices, wf_dtype dtype, ir_ints shape);

ir_value *transpose_matrices(ir_builder *builder, ir_value *matrices);

/* Has each eigh and SVD whose vectors nothing uses give none. */
const ir_module *drop_unused_vectors(const ir_module *module);

#endif
