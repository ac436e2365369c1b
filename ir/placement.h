/* What a program asks of a device that is not the host: nodes whose location is `on_host`, moves
 * between the two memories, and the memories of its ports. None of it changes a value. */
#ifndef WEFT_IR_PLACEMENT_H
#define WEFT_IR_PLACEMENT_H

#include "ir/ir.h"

/* Pins the region's nodes from `first` on, and all that they hold. */
void ir_pin_to_host(const ir_region *region, int first);

/* Whether anything is pinned, is moved, or is a port in the host's memory. */
bool ir_has_placements(const ir_module *module);

/* The module for the host itself, where they all hold already. It may be the one given. */
ir_module *ir_drop_placements(ir_module *module);

#endif
