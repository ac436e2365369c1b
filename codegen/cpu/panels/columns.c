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

/* Stores a cell of a's first row. With the last, the row has `element` in that column. Where that
 * is less than a cell it goes in with the rest, since a narrow store would stall the next load. */
static void store_cell_but(view a, int cell, number value, k_value *column, number element) {
    bool is_narrow = a.element_lanes < a.cell_lanes;
    if (is_narrow) value = number_select(cell_columns_are(a, cell, IR_EQ, column), element, value);
    store_cell(a, 0, cell, value);
    if (!is_narrow && cell == a.cells - 1)
        write_element(view_at(a, k_index(column->owner, 0), column), 0, 0, element);
}

/* The multiple takes the place of the element that it clears. */
static void eliminate(view a, k_value *row, k_value *column, number multiple, const cells *top) {
    a = view_at_row(a, row);
    EACH (i, *top) {
        number rest = number_multiply_add(number_negated(multiple), top->at[i], load_cell(a, 0, i));
        store_cell_but(a, i, rest, column, multiple);
    }
}

/* Variables, for the first of the largest in a column from the diagonal down. NaN counts as zero.
 * The search of each column rides on the pass that clears the one before. */
typedef struct {
    k_value *largest, *row; /* the second is an i32 */
} search;

static void search_at(search found, view a, k_value *row, k_value *column) {
    k_value *size = number_size(element_of(a, row, column)), *before = k_get(found.largest);
    k_set(found.largest, k_max(size, before));
    if (!found.row) return;
    k_value *is_larger = k_compare(IR_GT, size, before);
    k_set(found.row, k_select(is_larger, k_convert(row, WF_I32), k_get(found.row)));
}

static search search_first_column(panel_part panel, bool finds_row) {
    kernel *k = panel.rows->owner;
    search found = {k_variable(real_constant(panel.a, 0), panel.a.element_lanes), NULL};
    if (finds_row) found.row = k_variable(k_int(k, WF_I32, 0), panel.a.element_lanes);
    search_at(found, panel.a, k_for(k_index(k, 0), panel.rows, 1), k_index(k, 0));
    k_end(k);
    return found;
}

/* Returns the column to search, which after the last is the last again. */
static k_value *restart_search(search found, view a, k_value *column) {
    k_set(found.largest, real_constant(a, 0));
    if (found.row) k_set(found.row, k_convert(next(column), WF_I32));
    return k_min(next(column), k_index(column->owner, view_width(a) - 1));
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
    row = k_for(next(column), panel.rows, 1);
    eliminate(a, row, column, number_over(element_of(a, row, column), root), &top);
    k_end(k);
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
    EACH (i, moving) {
        number own = load_cell(view_at_row(panel.a, row), 0, i), held = number_get(moving.at[i]);
        number_set(moving.at[i], number_select(is_chosen, own, held));
        store_cell(view_at_row(panel.a, row), 0, i, number_select(is_chosen, held, own));
    }
    k_end(row->owner);
    moving = cells_get(&moving);
    store_row(top, 0, &moving);
}

void lu_columns(panel_part panel, view pivots, k_value *first_row) {
    view a = panel.a;
    kernel *k = a.start->owner;
    search found = search_first_column(panel, true);
    k_value *column = k_for(k_index(k, 0), panel.count, 1), *chosen = k_get(found.row);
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
    denominator divisor = denominator_of(pivot);
    k_value *searched = restart_search(found, a, column), *row = k_for(next(column), panel.rows, 1);
    eliminate(a, row, column, number_over(element_of(a, row, column), divisor), &top);
    search_at(found, a, row, searched);
    k_end(k);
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
    EACH (i, sums) {
        number own = load_cell(view_at_row(x, row), 0, i);
        number_set(sums.at[i],
                   number_multiply_add(number_conjugate(v), own, number_get(sums.at[i])));
    }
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

static reflector reflector_of(panel_part panel, k_value *column, k_value *largest) {
    view a = panel.a;
    k_value *zero = real_constant(a, 0), *one = real_constant(a, 1);
    number lead = element_of(a, column, column);
    reflector h = {.root = scaling_root(a, largest)};
    view vector = view_at(a, k_index(column->owner, 0), column);
    column_sums sums = sum_down(a, vector, h.root, next(column), panel.rows);

    number gap = scaled_twice(lead, h.root);
    k_value *squares = add_square(gap, sums.squares);
    k_value *rest = sums.squares;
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
    search found = search_first_column(panel, false);
    k_value *zero = k_index(k, 0), *column = k_for(zero, panel.count, 1);
    reflector h = reflector_of(panel, column, k_get(found.largest));
    write_element(view_at(notes, zero, column), 0, 0, h.scale);
    number scale = number_conjugate(h.scale);
    /* The finished columns hold the earlier vectors. */
    for (int i = 0; notes_products && i < a.cells; i++)
        store_cell_but(view_at_row(notes, next(column)), i, h.products.at[i], column, scale);

    cells along = h.products;
    EACH (i, along) along.at[i] = number_product(scale, along.at[i]);
    along = after_column(a, along, column);
    view top = view_at_row(a, column);
    EACH (i, along) {
        number rest = number_sum(load_cell(top, 0, i), number_negated(along.at[i]));
        store_cell_but(top, i, rest, column, h.image);
    }

    k_value *searched = restart_search(found, a, column), *row = k_for(next(column), panel.rows, 1);
    number v = number_product(h.inverse_gap, scaled_twice(element_of(a, row, column), h.root));
    eliminate(a, row, column, v, &along);
    search_at(found, a, row, searched);
    k_end(k);
    k_end(k);
}
