/* What a GPU's scatter kernel can do, for the rewriting that comes before it. */
#ifndef WEFT_CODEGEN_GPU_SCATTER_H
#define WEFT_CODEGEN_GPU_SCATTER_H

#include "ir/ir.h"

/* How many updates may land on one element, for all that the shapes and the promises say. */
int64_t most_collisions(const ir_node *scatter);

/* Whether two windows are either the same or apart. */
bool has_whole_windows(const ir_node *scatter);

/* Where sorted indices put all the updates of a window next to each other, the dimension of the
 * updates along which they do. Or else -1. */
int dimension_of_runs(const ir_node *scatter);

#endif
