/* What a scatter's lowering and its kernel share. */
#ifndef WEFT_CODEGEN_CPU_SCATTER_H
#define WEFT_CODEGEN_CPU_SCATTER_H

#include "ir/rewrite.h"

/* Zen 5, on sparse products and histograms. */
enum {
    LARGE_SCATTER_ELEMENTS = 8192, /* of updates; fewer are worth neither a list nor threads */
    OWNED_BYTES = 256,             /* the least that keeps two cores off each other's cache lines */
};

/* How many threads are worth each reading all the indices, to own a range of the operand. */
int64_t scatter_owners(const ir_node *node);

ir_rule cpu_prepare_scatter;

#endif
