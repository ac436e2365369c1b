/* Integer arrays whose elements rise or fall evenly along each dimension, as those made from
 * `arange` do. */
#ifndef WEFT_CODEGEN_LOWER_PROGRESSION_H
#define WEFT_CODEGEN_LOWER_PROGRESSION_H

#include "codegen/lower/lower.h"

/* The element at an index is first + the sum of steps[d] * index[d]. Along a dimension of size 1
 * the step is 0. */
typedef struct {
    int64_t first;
    int64_t steps[WF_MAX_RANK];
} progression;

/* Whether the value is seen to be one. Then nothing wraps while it is computed. */
bool as_progression(const ir_value *x, progression *found);

integer_range range_of_progression(const progression *x, ir_type type);

#endif
