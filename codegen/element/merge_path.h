/* Cutting a round of merges by its result. Each row is sorted in runs, which are merged in pairs;
 * whoever makes a piece of the result finds by bisection where in the two runs its items start. */
#ifndef WEFT_CODEGEN_ELEMENT_MERGE_PATH_H
#define WEFT_CODEGEN_ELEMENT_MERGE_PATH_H

#include "codegen/kernel/kernel.h"

typedef struct {
    k_value *first, *end; /* offsets in the whole array */
} sorted_run;

typedef struct {
    sorted_run left, right; /* the last pair of a row may be short */
    k_value *before;        /* how many items of their merge come before the piece */
} merge_piece;

/* The piece that starts at that offset, in rows of that length. `run` is a power of two. */
merge_piece merge_piece_at(k_value *start, int64_t length, k_value *run);

/* Whether the item at one offset must come before the one at another. */
typedef k_value *item_order(const void *user, k_value *first, k_value *second);

/* How many of the items before the piece come from the left run. */
k_value *taken_from_left(merge_piece piece, item_order *precedes, const void *user);

#endif
