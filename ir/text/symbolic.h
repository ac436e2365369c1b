/* Programs with symbolic sizes, as jax.export writes them. They are built for given arguments, so
 * that each size that was written as "?" becomes a number as its op is built. */
#ifndef WEFT_IR_TEXT_SYMBOLIC_H
#define WEFT_IR_TEXT_SYMBOLIC_H

#include "ir/text/syntax.h"

/* The symbolic sizes of the function's arguments, with the bounds that its assertions set. The list
 * is in the module's arena. */
ir_free_sizes find_free_sizes(scanner *in, const syntax_function *entry);

/* Gives a request, which has its operands, result types without symbolic sizes. Those that the op's
 * rule will infer are only hints. */
void resolve_result_types(scanner *in, ir_builder *builder, const syntax_op *op,
                          ir_request *request);

/* Whether a type is the written one, but for its symbolic sizes. */
bool fits_written_type(const scanner *in, ir_type type, ir_type written);

/* Raises the op's own message if its first operand is false. */
void check_shape_assertion(scanner *in, ir_builder *builder, const syntax_op *op,
                           ir_values operands);

#endif
