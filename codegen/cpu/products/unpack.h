/* Reading a contraction's operand in vectors along its depth. */
#ifndef WEFT_CODEGEN_CPU_PRODUCTS_UNPACK_H
#define WEFT_CODEGEN_CPU_PRODUCTS_UNPACK_H

#include "codegen/element/evaluate.h"

/* The same bits as `evaluate` gives, by a table where that is quicker. */
k_value *evaluate_unpacked(evaluator *e, const ir_value *value, const affine *index);

typedef struct {
    k_value *integers; /* as floats */
    k_value *scale;    /* a scalar */
} scaled_integers;

/* The factors of that vector. Both are NULL if it has no such factors, or a table is quicker. */
scaled_integers evaluate_scaled(evaluator *e, const ir_value *value, const affine *index);

/* A float in that many lanes. */
k_value *spread_scale(k_value *scale, int lanes);

/* An array that a loop over rows, and one over steps inside it, read in order. */
typedef struct {
    const ir_value *array;
    affine start;               /* where the first lane reads */
    int64_t row_stride, stride; /* elements */
} row_stream;

typedef LIST(row_stream) row_streams;

/* Those among the evaluator's accesses from `first_access` on that may have to come from memory.
 * The row and the step are each one atom, or a constant. */
row_streams find_row_streams(evaluator *e, int first_access, affine row, affine step);

#endif
