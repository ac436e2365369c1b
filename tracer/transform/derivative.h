/* The derivatives of ops without control flow.
 *
 * Each op has one rule, which gives its tangents. Ops that are linear in an operand also have a
 * transpose, and reverse mode gets every other op's by transposing what its rule emits. Complex
 * transposes do not conjugate, as in JAX. NULL is a zero tangent throughout. */
#ifndef WEFT_TRACER_TRANSFORM_DERIVATIVE_H
#define WEFT_TRACER_TRANSFORM_DERIVATIVE_H

#include "tracer/walk.h"

/* An old node, with the new values of its operands and results. */
typedef struct {
    walk *replay;
    const ir_node *node;
    ir_values in, out;
} site;

/* The same op on other operands of the same types. */
static inline ir_value *repeat_op(site at, ir_values operands) {
    return walk_copy(at.replay, at.node, operands).at[0];
}

static inline ir_value *or_zeros(ir_value *tangent, const ir_value *like) {
    return tangent ? tangent : zeros(like->type);
}

/* The site with its 16-bit floats in f32, for a rule of several steps. NULL stays NULL. */
ir_values working_values(ir_values values);
site working_site(site at);

_Noreturn void raise_not_differentiable(const ir_node *node);

/* Raises if a function with a custom derivative uses an outer value that has a derivative. */
void check_custom_captures(const flow *active, const ir_node *node);

/* Whether the node is linear in all its float operands together. */
bool is_linear(const ir_node *node);

/* The combiner of a node with one scalar region: SCATTER_REPLACES, IR_SUBTRACT, or as
 * ir_combiner_op has it. */
ir_op combiner_of(const ir_node *node);

/* Whether elementwise_term multiplies by a factor, which makes it its own transpose. */
bool is_scaling(const ir_node *node);

/* What one operand's tangent adds to the result's. */
ir_value *elementwise_term(site at, int operand, ir_value *tangent);

ir_values result_tangents(site at, ir_values tangents);
ir_values factor_tangents(site at, ir_values tangents);  /* of a factorisation or a solve */
ir_values spectrum_tangents(site at, ir_value *tangent); /* of eigh or an SVD */

/* Whether operand_cotangent serves the node when the operands that have marks are differentiated.
 */
bool has_transpose(const ir_node *node, const flow *active);
ir_value *operand_cotangent(site at, int operand, ir_values cotangents);

ir_value *convolution_cotangent(site at, int operand, ir_value *cotangent);
ir_value *tridiagonal_cotangent(site at, ir_value *cotangent);
ir_value *window_sum_cotangent(site at, ir_value *cotangent);

/* Of a reduce or a reduce_window with any combiner, and any number of operands. */
ir_values combiner_tangents(site at, ir_values tangents);

/* How many places a window has; past a limit, it raises. Then an array padded as its windows need,
 * and the element at one row-major place in each of them. */
int64_t window_places(const ir_ints *attrs);
ir_value *padded_for_windows(ir_value *x, ir_value *padding, const ir_ints *attrs);
ir_value *at_place(ir_value *padded, int64_t place, const ir_ints *attrs, ir_ints shape);

/* For a select_and_scatter that adds: IR_MAXIMUM or IR_MINIMUM if it selects the first of those,
 * and otherwise IR_OP_COUNT. */
ir_op selected_extremum(const ir_node *node);

/* For each window of x, the element of `payload` at its first maximum or minimum. */
ir_value *pick_in_windows(ir_op op, ir_value *x, ir_value *payload, const ir_ints *attrs,
                          ir_ints shape);

/* The indices of a gather or a scatter, moved so that every slice of these sizes fits. */
ir_value *clamped_indices(const ir_ints *attrs, ir_value *indices, ir_ints shape, ir_ints sizes);

/* The elements of `x` that each of a scatter's updates lands on, and zeros for those it drops. */
ir_value *gather_under_updates(site at, ir_value *x);

#endif
