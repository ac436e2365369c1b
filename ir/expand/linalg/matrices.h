/* What the expansions of linear algebra are written in. A matrix is [batch, rows, columns], a row
 * or a column keeps all three dimensions, and an index is an i32 scalar. */
#ifndef WEFT_IR_EXPAND_LINALG_MATRICES_H
#define WEFT_IR_EXPAND_LINALG_MATRICES_H

#include "ir/expand/expand.h"

enum { BATCH, ROWS, COLUMNS };

static inline int64_t row_count(const ir_value *x) {
    return x->type.dims[ROWS];
}

static inline int64_t column_count(const ir_value *x) {
    return x->type.dims[COLUMNS];
}

/* With one batch dimension, and at least the precision of f32. Vectors become columns. */
ir_value *as_matrices(ir_builder *b, ir_value *x);
ir_value *as_columns(ir_builder *b, ir_value *x);
/* Back, to the type of one of a node's results. */
ir_value *as_result(ir_builder *b, ir_value *x, const ir_node *node, int position);

/* A loop whose `index` counts up from 0. What is built between the two calls is its body. */
typedef struct {
    ir_value *index;
    ir_value *const *state;
    ir_values initial;
    ir_region *condition;
} counted_loop;

counted_loop begin_counting(ir_builder *b, int64_t trips, ir_values initial);
ir_values end_counting(ir_builder *b, const counted_loop *loop, ir_values next);

ir_value *index_constant(ir_builder *b, int64_t number);
ir_value *index_along(ir_builder *b, const ir_value *like, int dimension);
ir_value *filled_like(ir_builder *b, const ir_value *like, double number);

/* Repeats a scalar, or along the dimensions of size 1. */
ir_value *spread_like(ir_builder *b, ir_value *x, const ir_value *like);

/* These two spread their operands to one shape. */
ir_value *spread_binary(ir_builder *b, ir_op op, ir_value *x, ir_value *y);
ir_value *spread_select(ir_builder *b, ir_value *condition, ir_value *yes, ir_value *no);

/* Whether each place along a dimension of `like` compares so with `index`, which is spread. */
ir_value *places(ir_builder *b, const ir_value *like, int dimension, ir_direction direction,
                 ir_value *index);
/* Whether each element's row compares so with its column. */
ir_value *triangle(ir_builder *b, const ir_value *like, ir_direction direction);
ir_value *zero_unless(ir_builder *b, ir_value *condition, ir_value *x);
/* `before` has the result's shape. */
ir_value *before_at_after(ir_builder *b, int dimension, ir_value *index, ir_value *before,
                          ir_value *at, ir_value *after);

/* One row, column or matrix of the batch. These two take arrays of any rank. */
ir_value *line_at(ir_builder *b, ir_value *x, int dimension, ir_value *index);
ir_value *with_line(ir_builder *b, ir_value *x, int dimension, ir_value *index, ir_value *line);
/* The rows that a column of i32 names, in each matrix. */
ir_value *take_rows(ir_builder *b, ir_value *x, ir_value *rows);

ir_value *first_lines(ir_builder *b, ir_value *x, int dimension, int64_t count);
ir_value *lines_from(ir_builder *b, ir_value *x, int dimension, int64_t start);
ir_value *joined(ir_builder *b, int dimension, ir_value *first, ir_value *second);
ir_value *zero_padded(ir_builder *b, ir_value *x, int dimension, int64_t low, int64_t high);
/* Keeps the dimension, with a size of 1. */
ir_value *reduced_along(ir_builder *b, ir_op op, ir_value *x, int dimension);

/* These three take any number of batch dimensions, as `triangle` does. */
ir_value *diagonal_of(ir_builder *b, ir_value *x);
ir_value *matrix_transpose(ir_builder *b, ir_value *x);
ir_value *matrix_adjoint(ir_builder *b, ir_value *x);

ir_value *matrix_product(ir_builder *b, ir_value *x, ir_value *y);
/* x - column * row */
ir_value *less_outer_product(ir_builder *b, ir_value *x, ir_value *column, ir_value *row);

ir_value *conjugate_of(ir_builder *b, ir_value *x);
ir_value *real_part_of(ir_builder *b, ir_value *x);
ir_value *divided_by_real(ir_builder *b, ir_value *x, ir_value *divisor);
/* |real| + |imaginary|, by which LAPACK chooses pivots. */
ir_value *pivot_size(ir_builder *b, ir_value *x);

/* A factorisation goes through its columns in a bounded number of panels. Within one it takes a
 * column at a time, and between them it multiplies matrices. */
int64_t panel_width(int64_t columns);

#endif
