/* The cheapest way to turn one split of an array into another. */
#ifndef WEFT_SHARD_ROUTE_H
#define WEFT_SHARD_ROUTE_H

#include "ir/ops.h"
#include "shard/split.h"

enum { NO_DIM = -1 };

/* Digits leave `from_dim`, or join `to_dim`, or both. The op is a collective, or IR_SLICE for
 * keeping a part of what the device has already. */
typedef struct {
    ir_op op;
    const device_grid *grid;
    digit_list digits;
    int from_dim, to_dim;
    int64_t extent;  /* what `to_dim` is first padded to, or 0 if it is cut already */
    bool ends_whole; /* `from_dim` loses its last digits, and so its padding */
} route_move;

typedef struct {
    double bytes; /* that a device receives */
    int count;
    route_move at[2 * MAX_DIGITS + 2];
    split before_permute, after_permute;
} route;

/* Terms that are partial in both stay as they are. It takes no move to make others partial. */
void route_find(route *best, ir_type type, const split *from, const split *to);

/* What a device receives in a collective on a ring of `group`, given its operand's bytes. */
double route_bytes(ir_op op, double operand_bytes, int64_t group);

#endif
