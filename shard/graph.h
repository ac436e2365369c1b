/* A module as sites joined by values. A site is a factor rule in its place: an op, or whatever else
 * ties shardings together, such as a port, a loop's state or the edge of a manual region. */
#ifndef WEFT_SHARD_GRAPH_H
#define WEFT_SHARD_GRAPH_H

#include "shard/rule.h"
#include "support/hash.h"

/* What a region imposes on the sites inside it. */
typedef struct {
    const device_grid *grid; /* inside a manual region, the only one */
    digit_set manual;
    double repeats; /* how often it runs, or a guess */
} shard_scope;

/* A sharding that the program gives. */
typedef struct {
    const ir_sharding **written; /* where it stands in the module; it may be NULL there */
    int term;                    /* the term that it describes */
    uint64_t closed;             /* factors that propagation may not cut further */
    digit_set forbidden;
    int priority;
    bool manual;         /* it is on a manual region's edge, and must stay on that region's mesh */
    digit_set own_terms; /* there: along these, what is a term outside is a value inside */
    bool is_even;        /* as its port is */
} shard_pin;

typedef struct {
    op_rule rule;
    const shard_scope *scope;
    const shard_pin *pin; /* NULL if the split is ours to choose */
    split choice;         /* of the factors. `partial` has the digits that the inputs bring. */
    const char *name;     /* for reasons and errors */
    ir_location location;
    /* Nothing uses it; or it is so cheap that it is made again for each split that is needed. */
    bool dead, remade;
    bool is_loop_state;
    bool stops_forward, stops_backward; /* propagation: to its results, and to its inputs */
    bool saves_memory; /* its first input stays in as many shards as it is hinted */
    /* It reads or writes large rows of that input, a stack, which is not worth a copy in another
     * split: it stays just as it is hinted, and each row is resharded in its turn. */
    bool takes_large_rows;
    bool has_pinned_stack; /* annotations reach the stack without passing through its rows */
    bool is_wide;          /* while it passes terms on, it has 16-bit floats in f32 */
} shard_site;

/* A split in which some sites read a value. */
typedef struct {
    split cuts;
    int users, pinned_users, fusing_users;
    int parent; /* the need that it is resharded from, or NO_PARENT for the value as it is made */
} shard_need;

enum { NO_PARENT = -1 };

typedef struct {
    shard_site *maker;
    const shard_scope *scope;
    int uses;   /* as an input of sites that are not dead */
    int depth;  /* of a remade value: the longest chain of such that it ends */
    split hint; /* from propagation */
    split made; /* by the plan */
    LIST(shard_need) needs;
    LIST(int) sites; /* all that have it as a term */
} shard_value;

typedef struct {
    arena *memory;
    grid_set grids;
    LIST(shard_site *) sites; /* in program order */
    shard_value *values;      /* by id */
    int value_count;
    shard_site **result_sites;
    table halos; /* the exchanges worked out so far */
} shard_graph;

/* The graph lives in a child of the module's arena, which the caller releases. */
shard_graph *graph_build(const ir_module *module);

shard_scope scope_inside(const shard_graph *graph, shard_scope scope, const ir_node *manual);

static inline shard_value *graph_value(const shard_graph *graph, const ir_value *value) {
    return &graph->values[value->id];
}

static inline shard_value *graph_term(const shard_graph *graph, const shard_site *site, int term) {
    return graph_value(graph, site->rule.terms.at[term].value);
}

/* Whether that input is never partial, though the others are: a seed, or where a slice starts. */
bool site_takes_whole_value(const shard_site *site, int term);

/* Whether the terms that it gives are in f32, though the value is of a shorter type. */
bool site_widens(const shard_site *site);

/* The split that a site reads an input in or makes a result in, under a choice. */
split site_split(const shard_site *site, int term, const split *choice);

/* Without what the site's region forbids. */
split site_project(const shard_site *site, int term, const split *cuts);

/* Chooses how every site is cut, starting from the values' hints, and fills in their needs. Returns
 * about the bytes that a device receives. */
double graph_plan(shard_graph *graph, bool strict);

/* The same for following the hints as they are, which is much quicker to find. */
double graph_estimate(shard_graph *graph);

/* Whether the need makes a sharded value whole everywhere though no annotation asks for that. */
bool need_is_unasked_gather(const shard_value *value, const shard_need *need);

#endif
