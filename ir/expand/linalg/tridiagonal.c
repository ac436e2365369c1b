/* Tridiagonal solves by elimination with partial pivoting, as two loops over the equations. Arrays
 * are [equation, batch, column] here, so that a step works on neighbours across the batch. */
#include "ir/expand/linalg/matrices.h"

#include <math.h>

enum { EQUATIONS = 0 };

/* An equation is three neighbouring coefficients, and its right-hand sides. */
enum { FIRST, SECOND, THIRD, SIDES, PARTS };

static ir_value *batch_swapped(ir_builder *b, ir_value *x) {
    return ir_transpose(b, x, IR_INTS(1, 0, 2));
}

static ir_value *less_multiple(ir_builder *b, ir_value *x, ir_value *factor, ir_value *y) {
    return ir_binary(b, IR_SUBTRACT, x, spread_binary(b, IR_MULTIPLY, factor, y));
}

/* Of two equations that start at one unknown, `kept` becomes the one with the larger first
 * coefficient, and `pending` the other, from the next unknown on. */
static void eliminate_one(ir_builder *b, ir_value **pending, ir_value *const *next,
                          ir_value **kept) {
    ir_value *swaps =
        ir_compare(b, IR_GT, pivot_size(b, next[FIRST]), pivot_size(b, pending[FIRST]));
    ir_value *other[PARTS];
    for (int i = 0; i < PARTS; i++) {
        kept[i] = spread_select(b, swaps, next[i], pending[i]);
        other[i] = spread_select(b, swaps, pending[i], next[i]);
    }
    ir_value *zero = filled_like(b, other[FIRST], 0);
    ir_value *factor = ir_select(b, ir_compare(b, IR_EQ, other[FIRST], zero), zero,
                                 ir_binary(b, IR_DIVIDE, other[FIRST], kept[FIRST]));
    pending[FIRST] = less_multiple(b, other[SECOND], factor, kept[SECOND]);
    pending[SECOND] = less_multiple(b, other[THIRD], factor, kept[THIRD]);
    pending[THIRD] = zero;
    pending[SIDES] = less_multiple(b, other[SIDES], factor, kept[SIDES]);
}

/* Gives the upper triangular system, whose FIRST coefficients are its diagonal. */
static ir_value *const *eliminate(ir_builder *b, ir_value *const *given) {
    int64_t size = given[FIRST]->type.dims[EQUATIONS];
    /* The state is the pending equation, and then the finished ones. */
    ir_value *state[2 * PARTS], *following[PARTS];
    for (int i = 0; i < PARTS; i++) {
        /* The first equation has no coefficient before its diagonal. */
        state[i] = first_lines(b, given[i < THIRD ? i + 1 : i], EQUATIONS, 1);
        state[PARTS + i] = filled_like(b, given[i], 0);
        following[i] = zero_padded(b, given[i], EQUATIONS, -1, 1);
    }
    state[THIRD] = filled_like(b, state[THIRD], 0);

    counted_loop loop = begin_counting(b, size, (ir_values){2 * PARTS, state});
    ir_value *next[PARTS], *kept[PARTS];
    for (int i = 0; i < PARTS; i++) {
        state[i] = loop.state[i];
        next[i] = line_at(b, following[i], EQUATIONS, loop.index);
    }
    eliminate_one(b, state, next, kept);
    for (int i = 0; i < PARTS; i++)
        state[PARTS + i] = with_line(b, loop.state[PARTS + i], EQUATIONS, loop.index, kept[i]);
    return end_counting(b, &loop, (ir_values){2 * PARTS, state}).at + PARTS;
}

/* No pivot stays smaller than a rounding error of the largest coefficient. */
static ir_value *perturbed_pivots(ir_builder *b, ir_value *const *upper, wf_dtype given) {
    ir_value *size = ir_unary(b, IR_ABS, upper[FIRST]), *largest = size;
    for (int i = SECOND; i <= THIRD; i++)
        largest = ir_binary(b, IR_MAXIMUM, largest, ir_unary(b, IR_ABS, upper[i]));
    largest = reduced_along(b, IR_MAXIMUM, largest, EQUATIONS);
    ir_value *is_all_zero = ir_compare(b, IR_EQ, largest, filled_like(b, largest, 0));
    largest = ir_select(b, is_all_zero, filled_like(b, largest, 1), largest);
    double epsilon = ldexp(1, -dtypes[dtype_part(given)].mantissa_bits);
    ir_value *least = spread_binary(b, IR_MULTIPLY, largest, filled_like(b, size, epsilon));

    ir_value *real = real_part_of(b, upper[FIRST]);
    ir_value *is_negative = ir_compare(b, IR_LT, real, filled_like(b, real, 0));
    ir_value *raised = ir_select(b, is_negative, ir_unary(b, IR_NEGATE, least), least);
    return ir_select(b, ir_compare(b, IR_LT, size, least),
                     ir_convert(b, raised, upper[FIRST]->type.dtype), upper[FIRST]);
}

static ir_value *substitute_back(ir_builder *b, ir_value *const *upper, ir_value *pivots) {
    int64_t size = pivots->type.dims[EQUATIONS];
    ir_value *none = filled_like(b, first_lines(b, upper[SIDES], EQUATIONS, 1), 0);
    counted_loop loop =
        begin_counting(b, size, IR_VALUES(none, none, filled_like(b, upper[SIDES], 0)));
    ir_value *k = ir_binary(b, IR_SUBTRACT, index_constant(b, size - 1), loop.index);
    ir_value *x = line_at(b, upper[SIDES], EQUATIONS, k);
    x = less_multiple(b, x, line_at(b, upper[THIRD], EQUATIONS, k), loop.state[1]);
    x = less_multiple(b, x, line_at(b, upper[SECOND], EQUATIONS, k), loop.state[0]);
    x = spread_binary(b, IR_DIVIDE, x, line_at(b, pivots, EQUATIONS, k));
    ir_value *all = with_line(b, loop.state[2], EQUATIONS, k, x);
    return end_counting(b, &loop, IR_VALUES(x, loop.state[0], all)).at[2];
}

void expand_tridiagonal_solve(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                              ir_value **results) {
    ir_builder *b = rewriter->builder;
    EACH (i, operands) results[i] = operands.at[i];
    if (!ir_elements(operands.at[0]->type)) return;
    ir_value *given[PARTS];
    for (int i = 0; i < SIDES; i++) given[i] = batch_swapped(b, as_columns(b, operands.at[i]));
    given[SIDES] = batch_swapped(b, as_matrices(b, operands.at[SIDES]));
    /* The last equation has no coefficient after its diagonal. */
    given[THIRD] = zero_padded(b, zero_padded(b, given[THIRD], EQUATIONS, 0, -1), EQUATIONS, 0, 1);

    ir_value *const *upper = eliminate(b, given), *pivots = upper[FIRST];
    if (ir_attr(node, TRIDIAGONAL_PERTURBS))
        pivots = perturbed_pivots(b, upper, operands.at[0]->type.dtype);
    ir_value *found[PARTS] = {upper[THIRD], upper[FIRST], upper[SECOND],
                              substitute_back(b, upper, pivots)};
    for (int i = 0; i < PARTS; i++) results[i] = as_result(b, batch_swapped(b, found[i]), node, i);
}
