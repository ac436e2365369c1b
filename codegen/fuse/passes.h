/* The steps of fusion, in order. */
#ifndef WEFT_CODEGEN_FUSE_PASSES_H
#define WEFT_CODEGEN_FUSE_PASSES_H

#include "codegen/fuse/fusion.h"
#include "codegen/kernel_op.h"

typedef LIST(stage *) stage_list;

/* A stage holds no more than this many instructions for one point, which bounds LLVM's time. */
enum { MOST_STAGE_COST = 600 };

/* Whether a stage would need too many large temporaries in memory at once. Splitting it costs one
 * more pass over an array, and lets the first of them go before the last are made. */
static inline bool holds_too_much(int temporaries, int64_t bytes_of_each) {
    enum { MOST_TEMPORARIES = 6, LEAST_LARGE_BYTES = 1 << 20 };
    return temporaries > MOST_TEMPORARIES && bytes_of_each >= LEAST_LARGE_BYTES;
}

/* Sets each value's `stored`. */
void choose_stored(fusion *fused);

/* Whether the node can be computed by its users, an element at a time. */
bool can_fold(const ir_node *node);

/* Roughly the vector instructions that one element of a node's result takes. */
int node_cost(const ir_node *node);

/* Whether a while loop is small enough to be one function with its state in registers. */
bool is_scalar_while(const ir_node *node, const fusion *fused);

/* Gives a stage for each stored value of the region, merged where they can share their loops. */
stage_list form_stages(fusion *fused, const ir_region *region);

/* Reorders stages that have not been merged yet, and sets their `comes_after`. */
stage_list put_readers_first(fusion *fused, stage_list stages, const ir_region *region);

void analyze_stage(fusion *fused, stage *s);

stage_list order_stages(fusion *fused, stage_list stages, const ir_region *region);

launch_list form_launches(fusion *fused, stage_list stages, const ir_region *region);

/* form_stages, order_stages, then form_launches. */
launch_list fuse_region(fusion *fused, const ir_region *region);

#endif
