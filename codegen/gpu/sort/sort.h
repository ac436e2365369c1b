/* Sorting on a GPU. Lowering leaves these ops, all on [rows, length]. An item is one unsigned key,
 * or an element of each of several arrays under a comparator, the last of which is its position.
 *
 *   weft.sort_keys, sort   sort rows that fit a tile, in shared memory
 *   weft.merge_splits      (items, round) gives, for each tile of that round's result, how many
 *                          items before it in its row come from left runs
 *   weft.merge             (items, splits, round) merges pairs of runs, a tile to a block
 *   weft.count_digits      (keys, shift) gives [rows, tiles, digits], how often each digit occurs
 *   weft.move_by_digit     (keys, those counts summed along the tiles, shift) sorts by that digit
 *
 * A last array of all ones marks the items that pad a row, which go last. */
#ifndef WEFT_CODEGEN_GPU_SORT_SORT_H
#define WEFT_CODEGEN_GPU_SORT_SORT_H

#include "codegen/gpu/grid.h"

enum {
    KEY_TILE = 4096, /* 16 keys for each thread, in 32 KiB at most */
    ITEM_TILE = 2048,
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
};

ir_rule gpu_prepare_sort, gpu_prepare_sort_keys;

/* The most items of those arrays that a block sorts, a power of two. */
int64_t longest_tile(const codegen_target *target, ir_values arrays);

#endif
