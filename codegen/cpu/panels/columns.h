/* The work within one panel, a column at a time. */
#ifndef WEFT_CODEGEN_CPU_PANELS_COLUMNS_H
#define WEFT_CODEGEN_CPU_PANELS_COLUMNS_H

#include "codegen/cpu/panels/views.h"

/* A panel from its diagonal down, of which `count` columns are to be factored. */
typedef struct {
    view a;
    k_value *rows, *count;
} panel_part;

void cholesky_columns(panel_part panel);

/* `pivots` has a row for each column, and they are numbered as if the panel's first row were
 * `first_row`. */
void lu_columns(panel_part panel, view pivots, k_value *first_row);

/* Fills in the notes' scales, and perhaps their products. */
void qr_columns(panel_part panel, view notes, bool notes_products);

/* Multiplies x by I - scale v v*, where v is the first column of `vector`. */
void reflect_once(view x, view vector, number scale, k_value *rows);

/* Of one matrix. */
void swap_rows(view a, k_value *first, k_value *second);

#endif
