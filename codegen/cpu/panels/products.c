/* Tiles of multiply-adds, and the two loops over them. */
#include "codegen/cpu/panels/products.h"

#include "support/integer.h"

#include <stdlib.h>

typedef struct {
    int rows;
    view factors[MOST_TILE_ROWS]; /* each row's, from its first column */
    cells sums[MOST_TILE_ROWS];
} tile;

/* Factors that lie down the columns of a large matrix take a new cache line at every step. */
static void fetch_factors(const tile *t, k_value *step) {
    enum { STEPS_AHEAD = 12, FAR_BYTES = 1024 };
    view a = t->factors[0];
    if (llabs(a.column_step) * dtype_size(a.dtype) < FAR_BYTES) return;
    kernel *k = step->owner;
    k_value *ahead = k_mul(k_add(step, k_index(k, STEPS_AHEAD)), k_index(k, a.column_step));
    k_prefetch(1, a.dtype, t->factors[t->rows - 1].start, ahead);
}

/* The sums start at zero, so that each product is rounded against its like and not against x. */
static void multiply(tile *t, view y, k_value *depth, bool rows_are_even) {
    kernel *k = depth->owner;
    k_value *zero = k_index(k, 0);
    k_free_registers(k);
    for (int r = 0; r < t->rows; r++) t->sums[r] = cells_variables(y, zero_row(y));
    k_value *step = k_for(zero, depth, 1);
    fetch_factors(t, step);
    cells row = load_row(view_at_row(y, step), 0);
    for (int r = 0; r < t->rows; r++) {
        int base = rows_are_even ? 0 : r;
        number factor = read_element(view_at(t->factors[base], zero, step), r - base, 0);
        cells sum = cells_get(&t->sums[r]);
        subtract_multiple(&sum, factor, &row);
        cells_set(&t->sums[r], &sum);
    }
    k_end(k);
    for (int r = 0; r < t->rows; r++) t->sums[r] = cells_get(&t->sums[r]);
}

static cells plus_row(cells sums, view x, int row) {
    cells given = load_row(x, row);
    EACH (i, sums) sums.at[i] = number_sum(given.at[i], sums.at[i]);
    return sums;
}

void subtract_product(view x, view a, view y, k_value *first, k_value *end, k_value *depth,
                      int tile_rows) {
    kernel *k = first->owner;
    k_value *row = k_for(first, end, tile_rows);
    tile t = {.rows = tile_rows};
    for (int r = 0; r < t.rows; r++) t.factors[r] = view_at_row(view_at_row(a, row), k_index(k, r));
    multiply(&t, y, depth, true);
    for (int r = 0; r < t.rows; r++) {
        cells result = plus_row(t.sums[r], view_at_row(x, row), r);
        store_row(view_at_row(x, row), r, &result);
    }
    k_end(k);
}

static void use_diagonal(cells *row, number element, diagonal_use diagonal) {
    if (diagonal == DIAGONAL_MULTIPLIES)
        EACH (i, *row) row->at[i] = number_product(element, row->at[i]);
    if (diagonal != DIAGONAL_DIVIDES) return;
    denominator pivot = denominator_of(element);
    EACH (i, *row) row->at[i] = number_over(row->at[i], pivot);
}

void substitute(view x, view a, int64_t size, diagonal_use diagonal, int tile_rows) {
    kernel *k = x.start->owner;
    k_value *zero = k_index(k, 0), *first = zero;
    const k_block *outside = k->current;
    bool is_one_tile = size <= tile_rows, is_even = is_one_tile || size % tile_rows == 0;
    if (!is_one_tile) first = k_for(zero, k_index(k, size), tile_rows);

    /* Rows past the end repeat the last, and go to x's padding. */
    tile t = {.rows = (int)min_i64(size, tile_rows)};
    k_value *places[MOST_TILE_ROWS];
    for (int r = 0; r < t.rows; r++) {
        places[r] = k_add(first, k_index(k, r));
        if (!is_even) places[r] = k_min(places[r], k_index(k, size - 1));
        t.factors[r] = view_at_row(a, places[r]);
    }
    if (!is_one_tile) multiply(&t, x, first, is_even);

    view own = view_at_row(x, first), corner = view_at(a, first, first);
    for (int r = 0; r < t.rows; r++) {
        t.sums[r] = is_one_tile ? load_row(own, r) : plus_row(t.sums[r], own, r);
        for (int j = 0; j <= r - (diagonal == DIAGONAL_IS_ONE); j++) {
            number element = is_even ? read_element(corner, r, j)
                                     : read_element(view_at(t.factors[r], zero, places[j]), 0, 0);
            if (j < r)
                subtract_multiple(&t.sums[r], element, &t.sums[j]);
            else
                use_diagonal(&t.sums[r], element, diagonal);
        }
        store_row(own, r, &t.sums[r]);
    }
    k_end_to(k, outside);
}
