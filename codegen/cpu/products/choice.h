/* A way to compute a contraction. */
#ifndef WEFT_CODEGEN_CPU_PRODUCTS_CHOICE_H
#define WEFT_CODEGEN_CPU_PRODUCTS_CHOICE_H

#include "codegen/cpu/products/tiling.h"
#include "codegen/cpu/products/unit.h"

typedef struct {
    const contraction_operand *broadcast, *vector;
    const matrix_instruction *instruction;
    int64_t rows, width; /* of the register tile */
    bool is_of_dots;
    bool packs;      /* the vector side, into panels */
    bool packs_rows; /* the broadcast side, which lies along its free dimension */
    bool by_panel;
    bool swaps; /* the broadcast side is the right one */
    skipped_terms skips;
    double cycles;
} tiling;

static inline bool takes_words(const tiling *t) {
    return t->instruction->packing > 1;
}

static inline bool unpacks_along_depth(const contraction_operand *side) {
    return side->unpacking.lanes && side->unpacking.is_along_depth;
}

static inline bool unpacks_across(const contraction_operand *side) {
    return side->unpacking.lanes && !side->unpacking.is_along_depth;
}

enum { SHORTEST_READ_RUN = 8 }; /* elements */

/* Whether it can be read in vectors along the depth. */
static inline bool lies_along_depth(const contraction_operand *side) {
    if (side->unpacking.lanes) return side->unpacking.is_along_depth;
    return (side->is_direct || side->is_widened) && side->depth_stride == 1 &&
           side->depth_run >= SHORTEST_READ_RUN;
}

/* Whether packing would gather each vector. The operand is then stored in order first. */
static inline bool is_scattered(const tiling *t) {
    return t->vector->free_run % t->width && t->vector->free_run != t->vector->free;
}

/* The lanes in which dot products read their operands. */
static inline int64_t dot_lanes(const contraction_operand *many,
                                const matrix_instruction *instruction) {
    if (many->unpacking.lanes) return many->unpacking.lanes;
    return instruction->n;
}

/* Whether the kernel scales the sum of each block, and does not leave that to its maps. */
static inline bool scales_blocks(const tiling *t) {
    return t->vector->scales && t->vector->scales->type.dims[2] > 1;
}

/* The quickest by the target's costs. It points to the sides. */
tiling choose_tiling(const contraction_operand sides[2], const codegen_target *target,
                     bool transposed_next);

#endif
