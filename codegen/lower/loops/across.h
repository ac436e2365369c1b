/* An op of a loop's body, done for many trips at once. Such a value has one more dimension, the
 * last, along which the trips lie; so vectors go across trips however small the op is. */
#ifndef WEFT_CODEGEN_LOWER_LOOPS_ACROSS_H
#define WEFT_CODEGEN_LOWER_LOOPS_ACROSS_H

#include "ir/builder.h"

/* Whether the op can be, if its operand at that position differs between trips. */
bool can_vary_across_trips(const ir_node *node, int position);

/* Operands that are the same in every trip may come without the added dimension. */
ir_value *build_across_trips(ir_builder *b, const ir_node *node, ir_values operands, int64_t trips);

/* What is the same in every trip. */
ir_value *spread_across_trips(ir_builder *b, ir_value *x, int64_t trips);

ir_type type_across_trips(ir_builder *b, ir_type type, int64_t trips);
ir_value *read_trip(ir_builder *b, ir_value *all, ir_value *trip);
ir_value *write_trip(ir_builder *b, ir_value *all, ir_value *trip, ir_value *x);

#endif
