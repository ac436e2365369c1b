/* Triangular solves and Cholesky factors in simpler ops. */
#include "ir/expand/linalg/factor.h"

#include "support/integer.h"

/* Reads only a's lower triangle. */
static ir_value *substitute(ir_builder *b, ir_value *a, ir_value *sides, bool has_unit_diagonal) {
    counted_loop loop = begin_counting(b, row_count(a), IR_VALUES(sides));
    ir_value *x = loop.state[0], *k = loop.index;
    ir_value *column = line_at(b, a, COLUMNS, k), *solved = line_at(b, x, ROWS, k);
    if (!has_unit_diagonal)
        solved = spread_binary(b, IR_DIVIDE, solved, line_at(b, column, ROWS, k));
    x = before_at_after(b, ROWS, k, x, solved, less_outer_product(b, x, column, solved));
    return end_counting(b, &loop, IR_VALUES(x)).at[0];
}

/* An upper triangle is a lower one with its order reversed. */
ir_value *solve_in_panels(ir_rewriter *rewriter, ir_value *a, ir_value *sides, triangle_form form) {
    ir_builder *b = rewriter->builder;
    if (form.is_transposed) a = matrix_transpose(b, a);
    if (form.is_upper) {
        a = ir_reverse(b, a, IR_INTS(ROWS, COLUMNS));
        sides = ir_reverse(b, sides, IR_INTS(ROWS));
    }
    int64_t size = row_count(a), width = panel_width(size);
    LIST(ir_value *) parts = {0};
    for (int64_t start = 0; start < size; start += width) {
        int64_t count = min_i64(width, size - start);
        ir_value *panel =
            ir_slice_along(b, lines_from(b, a, ROWS, start), COLUMNS, start, start + count);
        ir_value *solved = substitute(b, first_lines(b, panel, ROWS, count),
                                      first_lines(b, sides, ROWS, count), form.has_unit_diagonal);
        PUSH(b->module->memory, parts, solved);
        ir_value *known = matrix_product(b, lines_from(b, panel, ROWS, count), solved);
        sides = ir_binary(b, IR_SUBTRACT, lines_from(b, sides, ROWS, count), known);
    }
    ir_value *x = ir_concatenate(b, (ir_values){parts.count, parts.at}, ROWS);
    return form.is_upper ? ir_reverse(b, x, IR_INTS(ROWS)) : x;
}

/* The diagonal starts at the panel's top. A root of zero or less spoils all later ones. */
static ir_value *factor_panel(ir_builder *b, ir_value *panel) {
    int64_t width = column_count(panel);
    counted_loop loop = begin_counting(b, width, IR_VALUES(panel));
    ir_value *a = loop.state[0], *k = loop.index;
    ir_value *column = line_at(b, a, COLUMNS, k);
    ir_value *root = ir_unary(b, IR_SQRT, real_part_of(b, line_at(b, column, ROWS, k)));
    column = before_at_after(b, ROWS, k, filled_like(b, column, 0),
                             ir_convert(b, root, a->type.dtype), divided_by_real(b, column, root));
    ir_value *row = matrix_adjoint(b, first_lines(b, column, ROWS, width));
    a = before_at_after(b, COLUMNS, k, a, column, less_outer_product(b, a, column, row));
    return end_counting(b, &loop, IR_VALUES(a)).at[0];
}

/* Each panel is brought up to date just before it is factored, from its diagonal down. */
ir_value *cholesky_in_panels(ir_rewriter *rewriter, ir_value *a) {
    ir_builder *b = rewriter->builder;
    int64_t size = row_count(a), width = panel_width(size);
    ir_value *factor = filled_like(b, a, 0);
    for (int64_t start = 0; start < size; start += width) {
        int64_t count = min_i64(width, size - start);
        ir_value *panel =
            ir_slice_along(b, lines_from(b, a, ROWS, start), COLUMNS, start, start + count);
        if (start) {
            ir_value *done = first_lines(b, lines_from(b, factor, ROWS, start), COLUMNS, start);
            ir_value *beside = matrix_adjoint(b, first_lines(b, done, ROWS, count));
            panel = ir_binary(b, IR_SUBTRACT, panel, matrix_product(b, done, beside));
        }
        ir_value *corner = index_constant(b, start);
        factor = ir_dynamic_update_slice(b, factor, factor_panel(b, panel),
                                         IR_VALUES(index_constant(b, 0), corner, corner));
    }
    return factor;
}
