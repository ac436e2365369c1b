/* The order that optimization barriers ask for. */
#ifndef WEFT_IR_BARRIERS_H
#define WEFT_IR_BARRIERS_H

#include "ir/ir.h"

/* Reorders each region's nodes in place, so that all the work that one barrier lets start is done
 * before the next. Rematerialisation puts one before each layer's backward pass; in depth-first
 * order the weights' gradients would come last, and keep every layer's arrays alive until then. */
void order_by_barriers(arena *scratch, ir_module *module);

#endif
