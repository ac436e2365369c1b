/* Lays a collective node out as program/collective.h reads it. */
#ifndef WEFT_CODEGEN_COLLECTIVE_H
#define WEFT_CODEGEN_COLLECTIVE_H

#include "ir/ir.h"
#include "program/collective.h"

extern const ir_op reduction_ops[REDUCTION_COUNT];

/* Raises for a reduction that collective_reduction does not list. */
ir_ints collective_encode(arena *memory, const ir_node *node);

#endif
