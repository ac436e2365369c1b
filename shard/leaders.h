/* Which annotations are worth a head start in propagation. */
#ifndef WEFT_SHARD_LEADERS_H
#define WEFT_SHARD_LEADERS_H

#include "shard/graph.h"

/* A fixed number, which keeps the time linear: a batch, a model's width, and one more. */
enum { MOST_LEADER_SETS = 3 };

typedef struct {
    int count;
    const bool *at[MOST_LEADER_SETS]; /* each by site, the most promising first */
} leader_sets;

/* Of a graph that has not been propagated. There are none unless annotations compete for a digit.
 */
leader_sets find_leaders(arena *memory, const shard_graph *graph);

#endif
