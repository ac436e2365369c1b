/* The host inside a program for a target that has a memory of its own. Its kernels reach pinned
 * host memory too, so a move is a kernel that stores there or loads from there, and only the
 * planner knows of two memories. docs/host.md has the rules. */
#ifndef WEFT_CODEGEN_HOST_HOST_H
#define WEFT_CODEGEN_HOST_HOST_H

#include "codegen/codegen.h"

/* parts.c. Before lowering: compiles the nodes that are pinned to the host, and calls them by
 * HOST_PART_CALL. Every result's port then names its memory. */
const ir_module *outline_host_parts(const ir_module *module, const codegen_options *options);

/* offloaded.c. By a value's id, whether it is in the host's memory. */
bool *find_offloaded(const ir_module *module);
bool is_host_part(const ir_node *node);

/* moves.c. After lowering: turns the moves that are needed into stores. `on_host` is given, by a
 * new value's id, whether it is to be stored in the host's memory. */
const ir_module *lower_moves(const ir_module *module, bool **on_host);

/* order.c. In place: a value leaves for the host as soon as it can, and comes back as late. */
void order_moves(const ir_module *module, const int *uses);

#endif
