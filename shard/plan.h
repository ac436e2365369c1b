/* What the parts of the planner share. A cost is the bytes that a device receives in a call. */
#ifndef WEFT_SHARD_PLAN_H
#define WEFT_SHARD_PLAN_H

#include "shard/graph.h"

/* These break ties: towards fewer collectives, and towards moving a value where it is in memory
 * anyway, and not in the middle of ops that would fuse. */
static const double MOVE_COST = 0.25, BROKEN_FUSION_COST = 0.0625;

typedef struct {
    shard_graph *graph;
    bool strict;
} planner;

static inline bool is_ours_to_cut(const shard_site *site) {
    return !site->pin && !site->dead && !site->remade && site->rule.factors.count;
}

/* cost.c. Counts a user of a need, where NULL stands for the hint. */
void count_need(arena *memory, shard_value *value, const split *cuts, const shard_site *user,
                int change);

/* Adds a site to the plan with the choice that it has; and changes that choice. */
void enter_site(const planner *plan, shard_site *site);
void choose_cut(const planner *plan, shard_site *site, const split *choice);

/* The same, and returns what that added to the plan's cost. */
double choose_and_price(const planner *plan, shard_site *site, const split *choice);

/* All the traffic that depends on this site's choice. */
double traffic_around(const planner *plan, const shard_site *site);

/* The shards that the hints give a site, and what its choice costs besides traffic. */
double hinted_shards(const planner *plan, const shard_site *site);
double work_cost(const planner *plan, const shard_site *site, double hinted);

/* Gives each need its parent, which trying choices has left wrong. Returns all the traffic. */
double settle_needs(const planner *plan);

/* sums.c. Keeps partial sums apart through whole sums and loops, wherever that costs less. */
void carry_sums(const planner *plan);

/* Lets partial sums pass through a linear op that is their only user, so that several are reduced
 * as one, or after they have shrunk. */
void postpone_sum(const planner *plan, shard_site *site);

#endif
