/* Loads and stores of matrices, and arithmetic on their rows. */
#include "codegen/cpu/panels/views.h"

static view advanced(view x, k_value *steps, int64_t step) {
    x.start = k_advance(x.dtype, x.start, k_mul(steps, k_index(steps->owner, step)));
    return x;
}

view view_at_row(view x, k_value *row) {
    return advanced(x, row, x.row_step);
}

view view_at(view x, k_value *row, k_value *column) {
    return advanced(view_at_row(x, row), column, x.column_step);
}

view view_adjoint(view x) {
    int64_t row_step = x.row_step;
    x.row_step = x.column_step;
    x.column_step = row_step;
    x.is_conjugate = !x.is_conjugate;
    return x;
}

view view_rows_reversed(view x, int64_t rows) {
    x = view_at_row(x, k_index(x.start->owner, rows - 1));
    x.row_step = -x.row_step;
    return x;
}

view view_reversed(view x, int64_t size) {
    return view_adjoint(view_rows_reversed(view_adjoint(view_rows_reversed(x, size)), size));
}

view view_in_scratch(view x, int64_t rows) {
    x.start = k_scratch(x.start->owner, rows * x.row_step * dtype_size(x.dtype));
    return x;
}

number view_zero(view x) {
    k_value *zero = k_bits(x.start->owner, x.dtype, 0);
    return (number){zero, x.part_step ? zero : NULL};
}

static k_address address_of(view x, int64_t offset, int lanes) {
    return (k_address){x.start, k_index(x.start->owner, offset), NULL, 1, lanes};
}

static number load(view x, int64_t offset, int lanes) {
    number value = {k_load(x.dtype, address_of(x, offset, lanes)), NULL};
    if (x.part_step) value.imaginary = k_load(x.dtype, address_of(x, offset + x.part_step, lanes));
    return x.is_conjugate ? number_conjugate(value) : value;
}

static void store(view x, int64_t offset, int lanes, number value) {
    k_store(address_of(x, offset, lanes), value.real);
    if (x.part_step) k_store(address_of(x, offset + x.part_step, lanes), value.imaginary);
}

number read_element(view x, int64_t row, int64_t column) {
    return load(x, row * x.row_step + column * x.column_step, x.element_lanes);
}

void write_element(view x, int64_t row, int64_t column, number value) {
    store(x, row * x.row_step + column * x.column_step, x.element_lanes, value);
}

number load_cell(view x, int64_t row, int cell) {
    return load(x, row * x.row_step + (int64_t)cell * x.cell_lanes, x.cell_lanes);
}

void store_cell(view x, int64_t row, int cell, number value) {
    store(x, row * x.row_step + (int64_t)cell * x.cell_lanes, x.cell_lanes, value);
}

cells load_row(view x, int64_t row) {
    cells values = {x.cells};
    EACH (i, values) values.at[i] = load_cell(x, row, i);
    return values;
}

void store_row(view x, int64_t row, const cells *values) {
    EACH (i, *values) store_cell(x, row, i, values->at[i]);
}

cells zero_row(view x) {
    cells values = {x.cells};
    EACH (i, values) values.at[i] = view_zero(x);
    return values;
}

void subtract_multiple(cells *row, number factor, const cells *other) {
    factor = number_negated(factor);
    EACH (i, *row) row->at[i] = number_multiply_add(factor, other->at[i], row->at[i]);
}

cells cells_variables(view x, cells initial) {
    EACH (i, initial) initial.at[i] = number_variable_from(initial.at[i], x.cell_lanes);
    return initial;
}

cells cells_get(const cells *variables) {
    cells values = *variables;
    EACH (i, values) values.at[i] = number_get(values.at[i]);
    return values;
}

void cells_set(const cells *variables, const cells *values) {
    EACH (i, *variables) number_set(variables->at[i], values->at[i]);
}

/* In floats, whose masks fit the cells' and which every instruction set compares. */
k_value *cell_columns_are(view x, int cell, ir_direction direction, k_value *column) {
    int64_t bits[K_MAX_LANES] = {0};
    for (int lane = 0; lane < x.cell_lanes; lane++) {
        int own = (cell * x.cell_lanes + lane) / x.element_lanes;
        dtype_store_float(x.dtype, &bits[lane], own);
    }
    k_value *columns = k_lane_constants(column->owner, x.dtype, x.cell_lanes, bits);
    return k_compare(direction, columns, k_convert(column, x.dtype));
}
