/* Which arrays a node would overwrite, if nothing needs them afterwards. An update writes into its
 * operand, a loop into its initial state, and a branch into what it updates or passes through. */
#ifndef WEFT_CODEGEN_FUSE_OVERWRITES_H
#define WEFT_CODEGEN_FUSE_OVERWRITES_H

#include "codegen/fuse/fusion.h"

/* The value from outside a region, or the parameter of it, from which result `index` comes by
 * updates in place alone; or NULL. */
const ir_value *region_result_source(const fusion *fused, const ir_region *region, int index);

/* All that the node's results come from in that way. A value may be listed twice. */
value_list overwritten_values(const fusion *fused, const ir_node *node);

#endif
