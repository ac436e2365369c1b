/* The larger of the expansions behind import_op. Each has had its operands and results counted. */
#ifndef WEFT_IR_EXPAND_IMPORTED_H
#define WEFT_IR_EXPAND_IMPORTED_H

#include "ir/expand/import.h"

/* batch_norm.c */
ir_values import_batch_norm(ir_builder *builder, int kind, const ir_request *request);

/* dynamic_shapes.c */
ir_value *import_dynamic_op(ir_builder *builder, int kind, const char *name, ir_request request);
ir_values import_dynamic_reduce_window(ir_builder *builder, const char *name, ir_request request);
ir_values import_dynamic_top_k(ir_builder *builder, const char *name, ir_request request);

/* rng.c */
ir_value *import_rng(ir_builder *builder, const ir_request *request);

/* ragged_dot.c */
ir_value *import_ragged_dot(ir_builder *builder, const ir_request *request);

/* regions.c */
ir_values import_scan(ir_builder *builder, const ir_request *request);
/* In the form in which JAX writes cumsum, which targets and the partitioner know. */
ir_value *running_reduction(ir_builder *builder, ir_op op, ir_value *x, int dimension,
                            bool is_reversed);
/* The same function with selects for its branches, and its short counted loops unrolled. */
ir_region *without_control_flow(ir_builder *builder, ir_region *region);
/* A reduce whose reducer still holds more than scalar ops becomes a loop over its elements. */
bool needs_reducing_in_turn(const ir_request *request);
ir_values reduce_in_turn(ir_builder *builder, const ir_request *request);

#endif
