/* JAX's gradient of a scan keeps a stack of what each step made of its weights, such as their
 * transposes. Reading the weights again in its place lets one gather serve both. */
#ifndef WEFT_SHARD_COPIED_ROWS_H
#define WEFT_SHARD_COPIED_ROWS_H

#include "ir/rewrite.h"

/* If the dynamic slice takes a row of such a stack, the same row made from the weights; else NULL.
 */
ir_value *reread_copied_row(ir_rewriter *rewriter, const ir_node *slice, ir_values operands);

#endif
