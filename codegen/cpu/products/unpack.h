/* Reading a contraction's operand in vectors along its depth. */
#ifndef WEFT_CODEGEN_CPU_PRODUCTS_UNPACK_H
#define WEFT_CODEGEN_CPU_PRODUCTS_UNPACK_H

#include "codegen/element/evaluate.h"

/* The same bits as `evaluate` gives, by a table where that is quicker. */
k_value *evaluate_unpacked(evaluator *e, const ir_value *value, const affine *index);

/* A loop of `steps` steps that reads `rows` neighbouring rows side by side. */
typedef struct {
    affine first_row, step; /* each is one atom, or a constant */
    int64_t rows, steps;
    int64_t rows_ahead; /* the least distance at which to fetch */
} row_walk;

/* Fetches from later rows, one step's share of the large arrays that the first row has read since
 * the evaluator's access `first_access`. */
void fetch_later_rows(evaluator *e, int first_access, row_walk walk);

#endif
