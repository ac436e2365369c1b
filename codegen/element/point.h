/* What a stage does at one point of its domain, on every target. */
#ifndef WEFT_CODEGEN_ELEMENT_POINT_H
#define WEFT_CODEGEN_ELEMENT_POINT_H

#include "codegen/element/evaluate.h"

/* Computes the stage's maps, and stores those that are outputs. All that the stage reads at this
 * point must have been evaluated first, since an output may share an input's memory. */
void emit_maps(evaluator *e, const affine *point);

/* Writes one element of a dynamic_update_slice's window. */
void emit_update(evaluator *e, const ir_node *node, const affine *point);

/* Applies one update of a scatter, if its window fits; or at an offset of the operand that is known
 * to be right. Lanes must lie along the window. */
void emit_scatter(evaluator *e, const affine *point);
void emit_scatter_at(evaluator *e, const affine *point, affine offset);

/* A stage's running values are the results of its reductions, in order, or of its cumulative op. */
typedef struct {
    const ir_node *node;
    int first; /* its first running value */
} running_node;

typedef struct {
    LIST(running_node) nodes;
    value_list values;
} running_values;

running_values running_values_of(evaluator *e);

/* Each of these fills or updates one kernel value for each running value. */
void running_init(evaluator *e, running_values running, k_value **values);
void running_step(evaluator *e, running_values running, const affine *point, k_value **values);
void running_combine(evaluator *e, running_values running, k_value **values, k_value *const *later);

/* Whether partial results may be kept apart, in lanes or threads, and combined in any order. They
 * start from running_neutral, and end with running_add_init. */
bool running_commutes(const stage *s);
void running_neutral(evaluator *e, running_values running, k_value **values);
void running_fold_lanes(evaluator *e, running_values running, k_value **values, int lanes,
                        int left);
void running_add_init(evaluator *e, running_values running, k_value **values);

/* Where a reduction's result for this point lies. */
affine reduced_offset(evaluator *e, const affine *point);

#endif
