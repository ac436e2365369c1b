/* Contractions on a GPU: what their files share. A weft.contract here multiplies [batch, m, 1, k]
 * by [batch, 1, k, n]. An operand's m or n may be padded past the result's, and a result of f16 or
 * bf16 is summed in f32. */
#ifndef WEFT_CODEGEN_GPU_PRODUCTS_PRODUCTS_H
#define WEFT_CODEGEN_GPU_PRODUCTS_PRODUCTS_H

#include "codegen/gpu/products/shared_tile.h"

/* The items of its CONTRACT_TILING. Those that come in pairs are indexed by factor_side. */
enum {
    TILING_ALONG_DEPTH,                      /* how each side lies in memory */
    TILING_UNPACKS = TILING_ALONG_DEPTH + 2, /* whether it is computed on its way in */
    TILING_ALLOWS_TF32 = TILING_UNPACKS + 2,
    TILING_FOR_LIBRARY, /* it is worth a library's call, and a second kernel for its maps */
    TILING_ITEMS,
};

static inline int64_t tiling_item(const ir_node *node, int item) {
    return node->attrs[CONTRACT_TILING].at[item];
}

/* All that the choice of tiles depends on. */
typedef struct {
    int64_t size; /* m or n */
    bool along_depth;
    int lanes; /* these three as in a tile_source */
    bool is_copied, is_linear;
} factor_facts;

typedef struct {
    int64_t batch, depth;
    factor_facts factors[2];
    wf_dtype factor, sum, result;
    const matrix_instruction *instruction; /* of the tensor cores, or NULL to do without them */
    bool is_in_loop;                       /* or in a branch */
} product_facts;

static inline double multiply_adds(const product_facts *product) {
    return (double)product->batch * (double)product->depth * (double)product->factors[0].size *
           (double)product->factors[1].size;
}

/* Without tensor cores, a warp's threads stand in this many rows and columns. */
static const int64_t threads_along[2] = {4, 8};

/* A block computes a tile of the result, and each of its warps a part. The pairs are m and n. */
typedef struct {
    int64_t warps[2], warp_sides[2];
    int64_t slab;   /* the depth that is multiplied between two barriers */
    int64_t stages; /* how many slabs shared memory holds */
    double clocks;  /* an estimate for the whole product */
} product_tiling;

static inline int64_t tile_side(const product_tiling *tiling, factor_side side) {
    return tiling->warps[side] * tiling->warp_sides[side];
}

product_tiling choose_product_tiling(const codegen_target *target, const product_facts *product);

/* How long each part of the depth should be, if the parts are multiplied side by side and summed by
 * a second kernel; or the whole depth. */
int64_t choose_part_depth(const codegen_target *target, const product_facts *product);

/* A kernel as it is being written. */
typedef struct {
    grid g;
    product_facts facts;
    product_tiling tiling;
    affine batch, corner[2]; /* of the block's tile, in the result */
    affine warp_corner[2];   /* of the warp's part, in the tile */
    tile_source sources[2];
    shared_tile slabs[2]; /* each factor's first stage */
    pending_stores pending;
    k_value **sums; /* variables */
} product_writer;

/* The pipeline, in pipeline.c. A stage is an i64 below the tiling's `stages`. */
typedef struct {
    affine slab;                    /* the number of the one that this trip multiplies */
    k_value *current, *next, *free; /* its stage, the next one's, and that of the one before */
    bool refills;
} pipeline_trip;

void pipeline_fill(product_writer *w); /* all stages but one; on return the first can be read */
pipeline_trip pipeline_begin_trips(product_writer *w);
void pipeline_refill(product_writer *w, const pipeline_trip *trip, factor_side side);
/* After this the next stage can be read, and the current one must not be. */
void pipeline_turn(product_writer *w, const pipeline_trip *trip);
void pipeline_end_trips(product_writer *w); /* after which shared memory is free */

/* Each multiplies all slabs, and leaves the block's results in that tile. */
void multiply_on_tensor_cores(product_writer *w, shared_tile results);
void multiply_by_threads(product_writer *w, shared_tile results);

/* Whether a library may take such a product, by its types and sizes. */
bool suits_library(const codegen_target *target, const product_facts *product);
product_facts facts_of_product(const codegen_target *target, const ir_node *node);

#endif
