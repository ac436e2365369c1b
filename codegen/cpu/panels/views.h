/* What the panels' kernels are written in: matrices in memory, and their rows in registers. */
#ifndef WEFT_CODEGEN_CPU_PANELS_VIEWS_H
#define WEFT_CODEGEN_CPU_PANELS_VIEWS_H

#include "codegen/kernel/number.h"

/* A matrix in memory, or one for each lane. Steps are in elements. An *element* is one number of
 * each matrix, and a *cell* is a whole vector of a row: several columns, or else one element. */
typedef struct {
    k_value *start;
    wf_dtype dtype;
    int64_t row_step, column_step, part_step; /* the last is 0 for real numbers */
    int element_lanes, cell_lanes;
    int cells; /* in a row */
    bool is_conjugate;
} view;

enum { MOST_CELLS = 32, MOST_TILE_ROWS = 8 };

static inline int view_width(view x) {
    return x.cells * x.cell_lanes / x.element_lanes;
}

/* The part from that row, or that row and column, on. */
view view_at_row(view x, k_value *row);
view view_at(view x, k_value *row, k_value *column);
/* Of these two only elements can be read. */
view view_adjoint(view x);
view view_reversed(view x, int64_t size); /* both ways, of a square */
view view_rows_reversed(view x, int64_t rows);
/* Room for that many rows like x's. */
view view_in_scratch(view x, int64_t rows);

number view_zero(view x);
number read_element(view x, int64_t row, int64_t column);
void write_element(view x, int64_t row, int64_t column, number value);
number load_cell(view x, int64_t row, int cell);
void store_cell(view x, int64_t row, int cell, number value);

/* A row in registers, or in variables. */
typedef struct {
    int count;
    number at[MOST_CELLS];
} cells;

cells load_row(view x, int64_t row);
void store_row(view x, int64_t row, const cells *values);
cells zero_row(view x);
void subtract_multiple(cells *row, number factor, const cells *other);
cells cells_variables(view x, cells initial);
cells cells_get(const cells *variables);
void cells_set(const cells *variables, const cells *values);

/* Whether each lane of a cell is in a column that compares so with `column`. */
k_value *cell_columns_are(view x, int cell, ir_direction direction, k_value *column);

#endif
