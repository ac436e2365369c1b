/* How a CPU's contraction is tiled, and what its two kernels share. */
#ifndef WEFT_CODEGEN_CPU_PRODUCTS_TILING_H
#define WEFT_CODEGEN_CPU_PRODUCTS_TILING_H

#include "codegen/cpu/cpu.h"

enum { MOST_ACCUMULATORS = 32 }; /* registers */

/* The items of its CONTRACT_TILING. */
enum {
    TILING_INSTRUCTION, /* its row in the target's table */
    TILING_ROWS,        /* of the register tile, whose columns are a panel */
    TILING_DOT_COLUMNS, /* of a tile of dot products, whose panels are single columns; or 0 */
    TILING_BY_PANEL,    /* whether the stage's rows are its panels, and not those of the result */
    TILING_PACKS_ROWS,  /* whether the left side lies along m, and is copied a block at a time */
    /* Dot products read both sides in vectors along the depth. Other tiles do so to copy their
     * rows, unless the lanes are 0. A step of that loop takes a period of elements. */
    TILING_READ_LANES,
    TILING_PERIOD,
    TILING_UNPACKS_LEFT, /* whether the ops that make that side are part of the kernel */
    TILING_UNPACKS_RIGHT,
    TILING_BLOCK, /* elements of the depth whose integer sum is scaled and added to floats; or 0 */
    TILING_BIAS,  /* added to each byte of the left side, or of dots' right, to change its sign */
    TILING_SKIPS, /* a skipped_terms */
    TILING_IN_UNIT, /* whether the instruction is a matrix unit's */
    TILING_ITEMS,
};

/* The operands that may follow its two sides. */
enum {
    OPERAND_BAND = 2, /* and the next: the start and the end of the depth, for each tile */
    /* With blocks: as [batch, m, block], and as panels of blocks, or for dots [batch, n, block]. */
    OPERAND_ROW_SCALES = 2,
    OPERAND_COLUMN_SCALES,
    OPERAND_STARTS, /* of the integer sums, if they are not zero */
    MOST_CONTRACT_OPERANDS,
};

typedef enum {
    SKIPS_NOTHING,
    SKIPS_UPPER_TILES, /* which lie wholly above the diagonal, and are left zero */
    SKIPS_BY_ROWS,     /* all outside a band, which each tile of rows has, or each panel */
    SKIPS_BY_PANEL,
} skipped_terms;

static inline const int64_t *tiling_of(const ir_node *node) {
    return node->attrs[CONTRACT_TILING].at;
}

static inline const matrix_instruction *instruction_of(const codegen_target *target,
                                                       const ir_node *node) {
    return &target->matrix_instructions[tiling_of(node)[TILING_INSTRUCTION]];
}

static inline bool is_contraction(const stage *s) {
    return s->kernel_op == &cpu_contraction;
}

static inline bool rows_are_panels(const stage *s) {
    return is_contraction(s) && tiling_of(s->node)[TILING_BY_PANEL];
}

typedef struct {
    k_value *first, *end;
} span;

/* Opens the loop over the batches that the call's rows touch, if there are several, and gives the
 * rows that it has of each. A batch has that many. */
span open_batches(evaluator *e, int64_t rows, affine *batch);

/* The index, below `size`, of an item in a tile of `count`. Past the end of the range the last is
 * repeated, and its results are dropped. The end is NULL where all tiles are whole. */
affine item_of_tile(index_space *space, span range, int64_t item, int64_t count, int64_t size);

/* Adds the two sums of i16 in each word to `start`. */
k_value *add_halves(k_value *halves, k_value *start);

stage_emitter emit_dots;

#endif
