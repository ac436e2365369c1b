/* The state of the kernel of register tiles, as it is written. */
#ifndef WEFT_CODEGEN_CPU_PRODUCTS_TILE_WRITER_H
#define WEFT_CODEGEN_CPU_PRODUCTS_TILE_WRITER_H

#include "codegen/cpu/products/tiling.h"
#include "codegen/cpu/products/unpack.h"

typedef struct {
    evaluator *e;
    kernel *k;
    const ir_value *lhs, *rhs, *result;
    const int64_t *tiling;
    const matrix_instruction *instruction;
    int64_t m, n, outer_depth, inner_depth, panels;
    int64_t rows, width; /* of a tile, which is as wide as a panel */
    int lanes, vectors;  /* that make up that width */
    int64_t chunk; /* of the outer depth, or of the inner where there is no outer; 0 for none */
    int64_t group_panels; /* that are used together while they stay in L2 */
    affine batch, panel;
    span block_rows, block_panels, depth;
    k_value *first_row;   /* of the tile */
    k_value *packed_rows; /* scratch, as [tile, depth, row]; NULL if rows are read where they lie */
    int packed_lanes;
    k_value *copied_rows;    /* scratch for one tile, as [row, depth]; or NULL */
    k_value *row_scales;     /* likewise, as [row, block] */
    row_streams copied_from; /* each starts at the first row and the first period */
    bool streams_columns;
    const ir_value *panel_source; /* from which the next panel is fetched, or NULL */
    int64_t source_row_elements; /* from one step of the depth to the next; 0 if a panel is a run */
    bool skips_rows;             /* of padding, so that m is only their bound */
    bool has_short_tile;         /* the last of a range of rows may be one */
} contraction;

static inline span whole(const contraction *c, int64_t size) {
    return (span){k_index(c->k, 0), k_index(c->k, size)};
}

static inline affine index_below(const contraction *c, k_value *value, int64_t size) {
    return affine_of(&c->e->space, value, (interval){0, size - 1});
}

/* The length of the loop that `depth` is a span of: the outer depth, unless there is none. */
static inline int64_t depth_steps(const contraction *c) {
    return c->outer_depth > 1 ? c->outer_depth : c->inner_depth;
}

static inline affine tile_row(contraction *c, int64_t row) {
    span left = {c->first_row, c->has_short_tile ? c->block_rows.end : NULL};
    return item_of_tile(&c->e->space, left, row, c->rows, c->m);
}

/* Steps of the depth whose sum is scaled together, or 0. */
static inline int64_t block_steps(const contraction *c) {
    return c->tiling[TILING_BLOCK] / c->instruction->packing;
}

/* Of a lane of the sums, before any scaling. */
static inline wf_dtype word_dtype(const contraction *c) {
    return block_steps(c) ? WF_I32 : c->instruction->out;
}

static inline bool is_signed(const ir_value *side) {
    return dtype_is(side->type.dtype, KIND_SIGNED);
}

/* Opens a loop over the blocks of the current depth. */
affine open_scaled_blocks(contraction *c);

/* Fetches what an access will touch after `steps` more of a counter, and `more` elements on. */
void fetch_from(contraction *c, memory_access access, affine lane, affine counter, int64_t steps,
                int64_t more);

/* The two ways to put the current depth of the left side in scratch: of a block of that many rows,
 * which lie along m; and of the tile, whose rows lie along the depth. */
void pack_block_rows(contraction *c, int64_t rows);
void copy_tile_rows(contraction *c);

/* Fetches this panel's share of what the next copy will read, for those rows of its tile. */
void fetch_next_copy(contraction *c, span rows);

/* The words from one copied row to the next, and where the first row has the current depth. */
int64_t copied_stride(const contraction *c);
k_value *copied_start(contraction *c);

/* by_panel.c. Where the kernel skips padding, it opens a loop over the runs of rows that are
 * needed, and narrows the block to one. */
bool skips_padding(const stage *s);
void open_needed_rows(contraction *c);

/* After that, sets the `panel_source`; and with one, fetches at a step of the depth. */
void plan_panel_fetches(contraction *c);
void fetch_next_panel(contraction *c, affine depth);

/* Of a row of the tile, from wherever it is. */
k_value *row_element(contraction *c, int row, affine outer, affine inner);
k_value *row_scale(contraction *c, int row, affine block);

/* A kernel for a matrix unit is opened and closed. Between those, this multiplies the copied rows
 * by the panel over that part of the depth, and gives scratch with the sums as [row, column]. */
void open_unit(contraction *c);
k_value *multiply_in_unit(contraction *c, span depth);
void close_unit(contraction *c);

#endif
