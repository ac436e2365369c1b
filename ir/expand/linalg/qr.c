/* Householder QR, and products with its reflectors, in simpler ops. Reflector k is I - t v v*, with
 * scale t and vector v, and Q is their product from first to last. */
#include "ir/expand/linalg/factor.h"

#include "support/integer.h"

static ir_value *is_zero(ir_builder *b, ir_value *x) {
    return ir_compare(b, IR_EQ, x, filled_like(b, x, 0));
}

/* The length of a column, with the sign opposite to that of `lead`. */
static ir_value *opposed_length(ir_builder *b, ir_value *column, ir_value *lead) {
    ir_value *squares = real_part_of(b, ir_binary(b, IR_MULTIPLY, column, conjugate_of(b, column)));
    ir_value *length = ir_unary(b, IR_SQRT, reduced_along(b, IR_ADD, squares, ROWS));
    ir_value *bits = ir_bitcast(b, lead, dtype_of(KIND_SIGNED, dtype_size(lead->type.dtype)));
    ir_value *is_negative = ir_compare(b, IR_LT, bits, filled_like(b, bits, 0));
    return ir_select(b, is_negative, length, ir_unary(b, IR_NEGATE, length));
}

typedef struct {
    ir_value *vector, *scale;
    ir_value *image; /* what is left of the column, at row k */
} reflector;

/* The one that clears a column below row k, and leaves a real number there. */
static reflector reflector_of(ir_builder *b, ir_value *column, ir_value *k) {
    ir_value *lead = line_at(b, column, ROWS, k), *real_lead = real_part_of(b, lead);
    ir_value *below = zero_unless(b, places(b, column, ROWS, IR_GT, k), column);
    ir_value *is_done = reduced_along(b, IR_AND, is_zero(b, below), ROWS);
    if (is_complex(column))
        is_done = ir_binary(b, IR_AND, is_done, is_zero(b, ir_unary(b, IR_IMAG, lead)));

    /* Brought near 1, so that the squares neither overflow nor vanish. */
    ir_value *from_k = zero_unless(b, places(b, column, ROWS, IR_GE, k), column);
    ir_value *largest = reduced_along(b, IR_MAXIMUM, pivot_size(b, from_k), ROWS);
    largest = ir_select(b, is_done, filled_like(b, largest, 1), largest);
    ir_value *length = opposed_length(b, divided_by_real(b, from_k, largest), real_lead);
    ir_value *gap = ir_binary(b, IR_SUBTRACT, divided_by_real(b, lead, largest),
                              ir_convert(b, length, column->type.dtype));

    ir_value *one = filled_like(b, lead, 1);
    ir_value *image = ir_convert(b, ir_binary(b, IR_MULTIPLY, length, largest), column->type.dtype);
    ir_value *scale = divided_by_real(b, ir_unary(b, IR_NEGATE, gap), length);
    ir_value *vector = spread_binary(b, IR_DIVIDE, divided_by_real(b, below, largest),
                                     ir_select(b, is_done, one, gap));
    return (reflector){spread_select(b, places(b, column, ROWS, IR_EQ, k), one, vector),
                       ir_select(b, is_done, filled_like(b, scale, 0), scale),
                       ir_select(b, is_done, lead, image)};
}

static qr_factors factor_panel(ir_builder *b, ir_value *panel) {
    int64_t width = column_count(panel);
    ir_type scales = ir_tensor(panel->type.dtype, IR_INTS(panel->type.dims[BATCH], width, 1));
    counted_loop loop = begin_counting(b, width, IR_VALUES(panel, ir_fill_int(b, scales, 0)));
    ir_value *a = loop.state[0], *k = loop.index, *column = line_at(b, a, COLUMNS, k);
    reflector h = reflector_of(b, column, k);
    ir_value *along = matrix_product(b, matrix_adjoint(b, h.vector), a);
    along = spread_binary(b, IR_MULTIPLY, conjugate_of(b, h.scale), along);
    column = before_at_after(b, ROWS, k, column, h.image, h.vector);
    a = before_at_after(b, COLUMNS, k, a, column, less_outer_product(b, a, h.vector, along));
    ir_values last =
        end_counting(b, &loop, IR_VALUES(a, with_line(b, loop.state[1], ROWS, k, h.scale)));
    return (qr_factors){last.at[0], last.at[1]};
}

/* The result is x - V y. Row k of y is scale k times the product of vector k with x as the earlier
 * reflectors left it, and that is a triangular system in the vectors' products with each other. */
static ir_value *reflect_by_panel(ir_rewriter *rewriter, ir_value *vectors, ir_value *scales,
                                  ir_value *x, bool is_adjoint) {
    ir_builder *b = rewriter->builder;
    if (is_adjoint) scales = conjugate_of(b, scales);
    ir_value *rows = matrix_adjoint(b, vectors);
    ir_value *system = spread_binary(b, IR_MULTIPLY, scales, matrix_product(b, rows, vectors));
    ir_value *sides = spread_binary(b, IR_MULTIPLY, scales, matrix_product(b, rows, x));
    triangle_form form = {.is_upper = !is_adjoint, .has_unit_diagonal = true};
    ir_value *y = solve_in_panels(rewriter, system, sides, form);
    return ir_binary(b, IR_SUBTRACT, x, matrix_product(b, vectors, y));
}

static qr_factors factor_from_left(ir_rewriter *rewriter, ir_value *a, int64_t width) {
    ir_builder *b = rewriter->builder;
    width = min_i64(width, min_i64(row_count(a), column_count(a)));
    qr_factors left = factor_panel(b, first_lines(b, a, COLUMNS, width));
    if (width == column_count(a)) return left;
    ir_value *right = reflect_by_panel(rewriter, reflector_vectors(b, left.factors, width),
                                       left.scales, lines_from(b, a, COLUMNS, width), true);
    if (width < row_count(a)) {
        qr_factors rest = factor_from_left(rewriter, lines_from(b, right, ROWS, width), width);
        right = joined(b, ROWS, first_lines(b, right, ROWS, width), rest.factors);
        left.scales = joined(b, ROWS, left.scales, rest.scales);
    }
    return (qr_factors){joined(b, COLUMNS, left.factors, right), left.scales};
}

qr_factors qr_in_panels(ir_rewriter *rewriter, ir_value *a) {
    return factor_from_left(rewriter, a, panel_width(min_i64(row_count(a), column_count(a))));
}

ir_value *reflect_in_panels(ir_rewriter *rewriter, ir_value *vectors, ir_value *scales, ir_value *x,
                            reflection_form form) {
    ir_builder *b = rewriter->builder;
    int64_t count = column_count(vectors), width = panel_width(count);
    int64_t panels = ceil_divide(count, width);
    for (int64_t step = 0; step < panels; step++) {
        int64_t start = width * (form.is_adjoint ? step : panels - 1 - step);
        int64_t end = min_i64(start + width, count), first_column = form.is_triangular ? start : 0;
        if (first_column >= column_count(x)) continue;
        ir_value *own = ir_slice_along(b, lines_from(b, vectors, ROWS, start), COLUMNS, start, end);
        ir_value *part = lines_from(b, lines_from(b, x, ROWS, start), COLUMNS, first_column);
        part = reflect_by_panel(rewriter, own, ir_slice_along(b, scales, ROWS, start, end), part,
                                form.is_adjoint);
        ir_value *corner[] = {index_constant(b, 0), index_constant(b, start),
                              index_constant(b, first_column)};
        x = ir_dynamic_update_slice(b, x, part, (ir_values){3, corner});
    }
    return x;
}
