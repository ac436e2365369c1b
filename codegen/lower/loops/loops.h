/* Rewrites of loops of small steps. Each pass takes a canonical module and gives one. */
#ifndef WEFT_CODEGEN_LOWER_LOOPS_LOOPS_H
#define WEFT_CODEGEN_LOWER_LOOPS_LOOPS_H

#include "codegen/target.h"
#include "ir/ir.h"

/* Products and factorisations of small matrices become ops that a scalar while can hold. */
const ir_module *spell_out_small_algebra(const ir_module *module, const codegen_target *target);

/* An array of which a loop writes every row, and reads none, starts as undefined. If the
 * rows are all one value from outside, it is a broadcast of that. */
const ir_module *skip_overwritten_fills(const ir_module *module);

/* Costly ops on a few elements that do not need the loop's state, such as those that draw random
 * numbers, are done for many trips at once, before those trips. */
const ir_module *work_ahead(const ir_module *module);

/* Where the program often takes apart the items of a batch of small arrays, the batch becomes their
 * last dimension. The module has been lowered. */
ir_module *put_batches_last(ir_module *module, const codegen_target *target);

#endif
