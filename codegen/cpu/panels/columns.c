/* Unblocked factorisations. Each step subtracts multiples of one row from whole rows below it. That
 * row is zero in the finished columns, so no loop depends on the column. */
#include "codegen/cpu/panels/columns.h"

static k_value *next(k_value *index) {
    return k_add(index, k_index(index->owner, 1));
}

static number element_of(view a, k_value *row, k_value *column) {
    return read_element(view_at(a, row, column), 0, 0);
}

static k_value *real_constant(view a, double value) {
    return k_float(a.start->owner, a.dtype, value);
}

static number with_real_part(view a, k_value *real) {
    return (number){real, view_zero(a).imaginary};
}

static cells after_column(view a, cells row, k_value *column) {
    EACH (i, row)
        row.at[i] = number_select(cell_columns_are(a, i, IR_GT, column), row.at[i], view_zero(a));
    return row;
}

/* Stores a's first row, with another element in one column. A narrow store would stall the next
 * load of its cell. */
static void store_row_but(view a, cells row, k_value *column, number element) {
    bool is_narrow = a.element_lanes < a.cell_lanes;
    for (int i = 0; is_narrow && i < row.count; i++)
        row.at[i] = number_select(cell_columns_are(a, i, IR_EQ, column), element, row.at[i]);
    store_row(a, 0, &row);
    if (!is_narrow) write_element(view_at(a, k_index(column->owner, 0), column), 0, 0, element);
}

/* The multiple takes the place of the element that it clears. */
static void eliminate(view a, k_value *row, k_value *column, number multiple, const cells *top) {
    a = view_at_row(a, row);
    cells own = load_row(a, 0);
    subtract_multiple(&own, multiple, top);
    store_row_but(a, own, column, multiple);
}

static void eliminate_below(panel_part panel, k_value *column, denominator pivot,
                            const cells *top) {
    k_value *row = k_for(next(column), panel.rows, 1);
    eliminate(panel.a, row, column, number_over(element_of(panel.a, row, column), pivot), top);
    k_end(row->owner);
}

void cholesky_columns(panel_part panel) {
    view a = panel.a;
    kernel *k = a.start->owner;
    k_value *zero = k_index(k, 0);
    /* With the upper triangle filled in, a row serves for the column's adjoint. */
    k_value *row = k_for(k_index(k, 1), panel.count, 1);
    k_value *column = k_for(zero, row, 1);
    write_element(view_at(a, column, row), 0, 0, number_conjugate(element_of(a, row, column)));
    k_end(k);
    k_end(k);

    column = k_for(zero, panel.count, 1);
    denominator root = {.size = k_unary(K_SQRT, element_of(a, column, column).real)};
    cells top = load_row(view_at_row(a, column), 0);
    EACH (i, top) top.at[i] = number_over(top.at[i], root);
    top = after_column(a, top, column);
    write_element(view_at(a, column, column), 0, 0, with_real_part(a, root.size));
    eliminate_below(panel, column, root, &top);
    k_end(k);
}

void swap_rows(view a, k_value *first, k_value *second) {
    view one = view_at_row(a, first), other = view_at_row(a, second);
    cells rows[2] = {load_row(one, 0), load_row(other, 0)};
    store_row(one, 0, &rows[1]);
    store_row(other, 0, &rows[0]);
}

/* Each matrix has its own `chosen`, so every row is visited. */
static void swap_rows_by_lane(panel_part panel, k_value *first, k_value *chosen) {
    view top = view_at_row(panel.a, first);
    cells moving = cells_variables(top, load_row(top, 0));
    k_value *row = k_for(next(first), panel.rows, 1);
    k_value *is_chosen = k_compare(IR_EQ, chosen, k_convert(row, chosen->dtype));
    cells own = load_row(view_at_row(panel.a, row), 0), held = cells_get(&moving);
    EACH (i, own) {
        number_set(moving.at[i], number_select(is_chosen, own.at[i], held.at[i]));
        own.at[i] = number_select(is_chosen, held.at[i], own.at[i]);
    }
    store_row(view_at_row(panel.a, row), 0, &own);
    k_end(row->owner);
    moving = cells_get(&moving);
    store_row(top, 0, &moving);
}

/* The first of the largest from the diagonal down, as an i32. NaN counts as zero. */
static k_value *pivot_row(panel_part panel, k_value *column) {
    k_value *largest = k_variable(real_constant(panel.a, 0), panel.a.element_lanes);
    k_value *chosen = k_variable(k_convert(column, WF_I32), panel.a.element_lanes);
    k_value *row = k_for(column, panel.rows, 1);
    k_value *size = number_size(element_of(panel.a, row, column)), *before = k_get(largest);
    k_set(chosen, k_select(k_compare(IR_GT, size, before), k_convert(row, WF_I32), k_get(chosen)));
    k_set(largest, k_max(size, before));
    k_end(row->owner);
    return k_get(chosen);
}

void lu_columns(panel_part panel, view pivots, k_value *first_row) {
    view a = panel.a;
    kernel *k = a.start->owner;
    k_value *column = k_for(k_index(k, 0), panel.count, 1);
    k_value *chosen = pivot_row(panel, column);
    write_element(view_at_row(pivots, column), 0, 0,
                  (number){k_add(chosen, k_convert(first_row, WF_I32)), NULL});
    if (a.element_lanes > 1)
        swap_rows_by_lane(panel, column, chosen);
    else
        swap_rows(a, column, k_convert(chosen, WF_I64));

    /* Below a pivot of zero there is nothing to clear. */
    number pivot = element_of(a, column, column);
    k_value *is_zero = k_compare(IR_EQ, number_size(pivot), real_constant(a, 0));
    pivot.real = k_select(is_zero, real_constant(a, 1), pivot.real);
    cells top = after_column(a, load_row(view_at_row(a, column), 0), column);
    eliminate_below(panel, column, denominator_of(pivot), &top);
    k_end(k);
}

static number scaled_twice(number x, k_value *root) {
    return number_scaled(number_scaled(x, root), root);
}

typedef struct {
    cells products;   /* of the vector's adjoint with each column */
    k_value *squares; /* with itself */
} column_sums;

/* The vector is the first column of `vector`, scaled twice by `root` unless that is NULL. Long sums
 * are made of shorter ones, to keep their error down. */
static column_sums sum_down(view x, view vector, k_value *root, k_value *first, k_value *end) {
    enum { RUN_ROWS = 128 };
    kernel *k = first->owner;
    cells totals = cells_variables(x, zero_row(x));
    k_value *total_squares = k_variable(real_constant(x, 0), x.element_lanes);
    k_value *start = k_for(first, end, RUN_ROWS);
    cells sums = cells_variables(x, zero_row(x));
    k_value *squares = k_variable(real_constant(x, 0), x.element_lanes);

    k_value *row = k_for(start, k_min(k_add(start, k_index(k, RUN_ROWS)), end), 1);
    number v = read_element(view_at_row(vector, row), 0, 0);
    if (root) v = scaled_twice(v, root);
    cells own = load_row(view_at_row(x, row), 0), sum = cells_get(&sums);
    subtract_multiple(&sum, number_negated(number_conjugate(v)), &own);
    cells_set(&sums, &sum);
    k_set(squares, add_square(v, k_get(squares)));
    k_end(k);

    EACH (i, totals)
        number_set(totals.at[i], number_sum(number_get(totals.at[i]), number_get(sums.at[i])));
    k_set(total_squares, k_add(k_get(total_squares), k_get(squares)));
    k_end(k);
    return (column_sums){cells_get(&totals), k_get(total_squares)};
}

void reflect_once(view x, view vector, number scale, k_value *rows) {
    kernel *k = rows->owner;
    cells along = sum_down(x, vector, NULL, k_index(k, 0), rows).products;
    EACH (i, along) along.at[i] = number_product(scale, along.at[i]);
    k_value *row = k_for(k_index(k, 0), rows, 1);
    cells own = load_row(view_at_row(x, row), 0);
    subtract_multiple(&own, read_element(view_at_row(vector, row), 0, 0), &along);
    store_row(view_at_row(x, row), 0, &own);
    k_end(k);
}

static k_value *largest_below(panel_part panel, k_value *column) {
    k_value *largest = k_variable(real_constant(panel.a, 0), panel.a.element_lanes);
    k_value *row = k_for(next(column), panel.rows, 1);
    k_set(largest, k_max(number_size(element_of(panel.a, row, column)), k_get(largest)));
    k_end(row->owner);
    return k_get(largest);
}

/* Applied twice, it brings numbers of that size to 1, so that their squares neither overflow nor
 * vanish. No one float could do that for a subnormal size. */
static k_value *scaling_root(view a, k_value *size) {
    k_value *one = real_constant(a, 1);
    size = k_select(k_compare(IR_EQ, size, real_constant(a, 0)), one, size);
    return k_div(one, k_unary(K_SQRT, size));
}

typedef struct {
    number scale, image; /* the image is what is left of the column, on the diagonal */
    /* Below its leading one, the vector is the scaled column times the inverse gap. */
    k_value *root;
    number inverse_gap;
    cells products; /* of its adjoint with each column */
} reflector;

static reflector reflector_of(panel_part panel, k_value *column) {
    view a = panel.a;
    k_value *zero = real_constant(a, 0), *one = real_constant(a, 1);
    number lead = element_of(a, column, column);
    k_value *largest = largest_below(panel, column);
    reflector h = {.root = scaling_root(a, k_max(number_size(lead), largest))};
    view vector = view_at(a, k_index(column->owner, 0), column);
    column_sums sums = sum_down(a, vector, h.root, next(column), panel.rows);

    number gap = scaled_twice(lead, h.root);
    k_value *squares = add_square(gap, sums.squares);
    k_value *rest = k_add(largest, sums.squares); /* the second term shows NaN */
    if (lead.imaginary) rest = k_add(rest, k_unary(K_ABS, lead.imaginary));
    wf_dtype bits = dtype_of(KIND_SIGNED, dtype_size(a.dtype));
    k_value *is_negative = k_compare(IR_LT, k_bitcast(lead.real, bits), k_bitcast(zero, bits));
    k_value *length = k_unary(K_SQRT, squares);
    length = k_select(is_negative, k_unary(K_NEGATE, length), length);
    gap.real = k_add(gap.real, length);

    k_value *is_done = k_compare(IR_EQ, rest, zero);
    k_value *image = k_div(k_div(k_unary(K_NEGATE, length), h.root), h.root);
    h.image = number_select(is_done, lead, with_real_part(a, image));
    h.scale = number_select(is_done, view_zero(a), number_divided(gap, length));
    h.inverse_gap = number_select(is_done, view_zero(a),
                                  number_over(with_real_part(a, one), denominator_of(gap)));
    h.products = load_row(view_at_row(a, column), 0);
    subtract_multiple(&h.products, number_negated(number_conjugate(h.inverse_gap)), &sums.products);
    return h;
}

void qr_columns(panel_part panel, view notes, bool notes_products) {
    view a = panel.a;
    kernel *k = a.start->owner;
    k_value *zero = k_index(k, 0), *column = k_for(zero, panel.count, 1);
    reflector h = reflector_of(panel, column);
    write_element(view_at(notes, zero, column), 0, 0, h.scale);
    /* The finished columns hold the earlier vectors. */
    if (notes_products)
        store_row_but(view_at_row(notes, next(column)), h.products, column,
                      number_conjugate(h.scale));

    cells along = h.products, top = load_row(view_at_row(a, column), 0);
    EACH (i, along) along.at[i] = number_product(number_conjugate(h.scale), along.at[i]);
    along = after_column(a, along, column);
    EACH (i, top) top.at[i] = number_sum(top.at[i], number_negated(along.at[i]));
    store_row_but(view_at_row(a, column), top, column, h.image);

    k_value *row = k_for(next(column), panel.rows, 1);
    number v = number_product(h.inverse_gap, scaled_twice(element_of(a, row, column), h.root));
    eliminate(a, row, column, v, &along);
    k_end(k);
    k_end(k);
}
