/* LU factors with partial pivoting, in simpler ops. */
#include "ir/expand/linalg/factor.h"

#include "support/integer.h"

static ir_value *numbered_rows(ir_builder *b, int64_t batch, int64_t count) {
    return ir_iota(b, ir_tensor(WF_I32, IR_INTS(batch, count, 1)), ROWS);
}

/* Follows each final place back through the swaps, which needs no gather and no scatter. */
ir_value *permutation_of_pivots(ir_builder *b, ir_value *pivots, int64_t size) {
    ir_value *final = numbered_rows(b, pivots->type.dims[BATCH], size);
    if (!ir_elements(pivots->type)) return final;
    counted_loop loop = begin_counting(b, row_count(pivots), IR_VALUES(final));
    ir_value *place = loop.state[0];
    ir_value *k = ir_binary(b, IR_SUBTRACT, index_constant(b, row_count(pivots) - 1), loop.index);
    ir_value *own = spread_like(b, k, place);
    ir_value *other = spread_like(b, line_at(b, pivots, ROWS, k), place);
    ir_value *unless_own = ir_select(b, ir_compare(b, IR_EQ, place, other), own, place);
    place = ir_select(b, ir_compare(b, IR_EQ, place, own), other, unless_own);
    return end_counting(b, &loop, IR_VALUES(place)).at[0];
}

/* The first of the largest from row k on. NaN counts as zero. */
static ir_value *pivot_row(ir_builder *b, ir_value *column, ir_value *k) {
    ir_value *size = pivot_size(b, column), *is_left = places(b, column, ROWS, IR_GE, k);
    ir_value *is_positive = ir_compare(b, IR_GT, size, filled_like(b, size, 0));
    size = ir_select(b, is_left, zero_unless(b, is_positive, size), filled_like(b, size, -1));
    ir_value *largest = spread_like(b, reduced_along(b, IR_MAXIMUM, size, ROWS), size);
    ir_value *row = index_along(b, column, ROWS);
    row = spread_select(b, ir_compare(b, IR_EQ, size, largest), row, index_constant(b, INT32_MAX));
    return reduced_along(b, IR_MINIMUM, row, ROWS);
}

static ir_value *swapped_rows(ir_builder *b, ir_value *x, ir_value *k, ir_value *other) {
    ir_value *moved_down =
        spread_select(b, places(b, x, ROWS, IR_EQ, other), line_at(b, x, ROWS, k), x);
    return spread_select(b, places(b, x, ROWS, IR_EQ, k), take_rows(b, x, other), moved_down);
}

static lu_factors factor_panel(ir_builder *b, ir_value *panel) {
    int64_t batch = panel->type.dims[BATCH], width = column_count(panel);
    counted_loop loop = begin_counting(b, width,
                                       IR_VALUES(panel, numbered_rows(b, batch, width),
                                                 numbered_rows(b, batch, row_count(panel))));
    ir_value *k = loop.index;
    ir_value *chosen = pivot_row(b, line_at(b, loop.state[0], COLUMNS, k), k);
    ir_value *a = swapped_rows(b, loop.state[0], k, chosen);

    ir_value *row = line_at(b, a, ROWS, k), *pivot = line_at(b, row, COLUMNS, k);
    ir_value *is_zero = ir_compare(b, IR_EQ, pivot, filled_like(b, pivot, 0));
    pivot = ir_select(b, is_zero, filled_like(b, pivot, 1), pivot);
    ir_value *column = spread_binary(b, IR_DIVIDE, line_at(b, a, COLUMNS, k), pivot);
    ir_value *below =
        before_at_after(b, COLUMNS, k, a, column, less_outer_product(b, a, column, row));
    a = ir_select(b, places(b, a, ROWS, IR_GT, k), below, a);

    ir_value *pivots = with_line(b, loop.state[1], ROWS, k, chosen);
    ir_values last =
        end_counting(b, &loop, IR_VALUES(a, pivots, swapped_rows(b, loop.state[2], k, chosen)));
    return (lu_factors){last.at[0], last.at[1], last.at[2]};
}

/* Keeps the first `count` rows, and puts the others in that order. */
static ir_value *reordered_from(ir_builder *b, ir_value *x, int64_t count, ir_value *order) {
    ir_value *rest = take_rows(b, lines_from(b, x, ROWS, count), order);
    return joined(b, ROWS, first_lines(b, x, ROWS, count), rest);
}

static lu_factors factor_from_left(ir_rewriter *rewriter, ir_value *a, int64_t width) {
    ir_builder *b = rewriter->builder;
    width = min_i64(width, min_i64(row_count(a), column_count(a)));
    lu_factors left = factor_panel(b, first_lines(b, a, COLUMNS, width));
    if (width == column_count(a)) return left;

    ir_value *right = take_rows(b, lines_from(b, a, COLUMNS, width), left.permutation);
    ir_value *upper = solve_in_panels(rewriter, first_lines(b, left.factors, ROWS, width),
                                      first_lines(b, right, ROWS, width),
                                      (triangle_form){.has_unit_diagonal = true});
    if (width == row_count(a))
        return (lu_factors){joined(b, COLUMNS, left.factors, upper), left.pivots, left.permutation};

    ir_value *known = matrix_product(b, lines_from(b, left.factors, ROWS, width), upper);
    ir_value *trailing = ir_binary(b, IR_SUBTRACT, lines_from(b, right, ROWS, width), known);
    lu_factors rest = factor_from_left(rewriter, trailing, width);
    ir_value *lower = reordered_from(b, left.factors, width, rest.permutation);
    ir_value *later_pivots = spread_binary(b, IR_ADD, rest.pivots, index_constant(b, width));
    return (lu_factors){joined(b, COLUMNS, lower, joined(b, ROWS, upper, rest.factors)),
                        joined(b, ROWS, left.pivots, later_pivots),
                        reordered_from(b, left.permutation, width, rest.permutation)};
}

lu_factors lu_in_panels(ir_rewriter *rewriter, ir_value *a) {
    return factor_from_left(rewriter, a, panel_width(min_i64(row_count(a), column_count(a))));
}
