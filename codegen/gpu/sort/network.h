/* A block's tile of items in shared memory, and the bitonic network that sorts it. Whatever a
 * comparator answers, the items are only permuted. */
#ifndef WEFT_CODEGEN_GPU_SORT_NETWORK_H
#define WEFT_CODEGEN_GPU_SORT_NETWORK_H

#include "codegen/gpu/sort/sort.h"

/* An item is a list of kernel values, one for each of the node's results. */
typedef struct {
    grid g;
    ir_values arrays;
    k_value **columns;
    int64_t size;
    int thread_bits; /* a thread holds 2^thread_bits items at a time */
} item_tile;

/* Starts the stage's kernel, with tiles of at least `least` of that many items in all. */
item_tile tile_begin(arena *memory, const fusion *fused, const stage *s, int64_t least,
                     int64_t items);

/* Opens a loop in which the threads share the positions below `count`. */
affine tile_open_items(const item_tile *t, int64_t count);
k_value **tile_load(const item_tile *t, affine position);
void tile_store(const item_tile *t, affine position, k_value *const *item);

/* Under the comparator of the stage's node, unless an item is one key. */
k_value *item_precedes(evaluator *e, int count, k_value *const *first, k_value *const *second);

/* Sorts each run of `length`, a power of two, as far as its first `keep`. These two wait for all
 * threads before and after. */
void tile_sort(const item_tile *t, int64_t length, int64_t keep);
/* Sorts a tile that rises and then falls. */
void tile_merge(const item_tile *t);

#endif
