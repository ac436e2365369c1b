/* What a partitioned module moves and holds. */
#ifndef WEFT_SHARD_TRAFFIC_H
#define WEFT_SHARD_TRAFFIC_H

#include "ir/ir.h"

typedef struct {
    const ir_node *node;
    double bytes; /* that a device receives each time, if its group is a ring */
    double times; /* in one call, counting loops of unknown length and branches once */
    bool inexact; /* it is inside one of those */
} traffic_item;

typedef struct {
    LIST(traffic_item) collectives;
    double bytes;                         /* in one call */
    double arguments, results, constants; /* bytes on one device */
} traffic_summary;

traffic_summary traffic_measure(const ir_module *module);

/* What a device receives in the node, which is 0 unless it is a collective. */
double traffic_bytes(const ir_node *node);

#endif
