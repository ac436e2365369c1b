/* Factorisations and solves on a CPU. Ordinary layout ops cut the matrices into panels of columns,
 * weft.panels works on those in place, and layout ops put them together again.
 *
 * An array of panels is [group, panel, row, part, column, matrix]. The parts are a complex number's
 * two. A vector's lanes run either along the columns, with one matrix in a group, or across a group
 * of small matrices. Each kernel is written once for both. */
#ifndef WEFT_CODEGEN_CPU_PANELS_PANELS_H
#define WEFT_CODEGEN_CPU_PANELS_PANELS_H

#include "codegen/kernel_op.h"

enum { GROUP_DIM, PANEL_DIM, ROW_DIM, PART_DIM, COLUMN_DIM, MATRIX_DIM, PANELS_RANK };

/* With each, the operands. The results are those before the semicolon. */
typedef enum {
    JOB_CHOLESKY,   /* panels; step */
    JOB_LU,         /* panels, pivots; step */
    JOB_QR,         /* panels, notes; step */
    JOB_LATE_SWAPS, /* panels; pivots. Gives each panel the swaps of those after it */
    JOB_CORNERS,    /* panels; notes. Puts R's corners back */
    JOB_SOLVE,      /* panels; the triangle, as one panel */
    JOB_REFLECT,    /* panels; vectors, notes */
} panels_job;

/* The node's attribute. Pivots are [group, row, matrix] of i32.
 *
 * Notes are an array of panels like those of the reflectors. Row 0 has the scales. Where a panel
 * is applied whole a square follows, of each vector's products with the others, and on its diagonal
 * the scale to apply. QR adds another, with the top of the panel, whose place the vectors' own top
 * takes. */
typedef struct {
    int64_t job;
    int64_t rows, diagonal; /* of the matrix that is factored or applied, without padding */
    int64_t tile_rows;      /* of a product in registers. They divide a square's side */
    int64_t step_panels;    /* that a step of a factorisation finishes */
    int64_t is_backward;    /* the last row, or the last reflector, comes first */
    int64_t is_transposed, has_unit_diagonal; /* of a solve's triangle */
    int64_t is_triangular;                    /* of what is reflected */
} panels_plan;

enum { NOTED_SCALES, NOTED_PRODUCTS };

stage_emitter emit_panels;

#endif
