/* The work that takes the time: products and substitution, a tile of registers at a time. */
#ifndef WEFT_CODEGEN_CPU_PANELS_PRODUCTS_H
#define WEFT_CODEGEN_CPU_PANELS_PRODUCTS_H

#include "codegen/cpu/panels/views.h"

/* x -= a y, for the rows of x and a from `first` up to `end`, which are whole tiles. */
void subtract_product(view x, view a, view y, k_value *first, k_value *end, k_value *depth,
                      int tile_rows);

typedef enum { DIAGONAL_IS_ONE, DIAGONAL_DIVIDES, DIAGONAL_MULTIPLIES } diagonal_use;

/* Solves with a's lower triangle, in place. x has room for whole tiles. */
void substitute(view x, view a, int64_t size, diagonal_use diagonal, int tile_rows);

#endif
