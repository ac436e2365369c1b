/* Spreading the given shardings through the factor rules, both ways, to a fixed point.
 *
 * A value's split only ever gains digits, so this ends. Where two terms of a site disagree the
 * larger wins, since it is the dearer to move. That is a guess, and much depends on which sharding
 * gets there first; so where some compete, each gets a head start in turn, and the one whose plan
 * costs least is kept. */
#include "shard/shard.h"

#include "shard/graph.h"
#include "shard/leaders.h"
#include "shard/prepare.h"

#include <limits.h>
#include <math.h>

/* Surer evidence goes first. */
typedef enum {
    STAGE_PINS,      /* annotations reach the values that they stand on */
    STAGE_SAME_SIZE, /* through ops that keep every element */
    STAGE_NO_GROWTH, /* through all ops, but not from a small operand to its broadcast */
    STAGE_ALL,
} propagation_stage;

typedef struct {
    uint64_t closed; /* dimensions */
    digit_set forbidden;
    const device_grid *grid; /* the only one allowed, or NULL */
} value_state;

typedef struct {
    shard_graph *graph;
    value_state *values;
    propagation_stage stage;
    int priority;
    const bool *leads; /* by site: the pins with a head start. NULL if none has one. */
    bool only_leaders;
    int *queue, head, waiting; /* a ring of sites */
    bool *queued;
} propagator;

static void enqueue(propagator *spread, int site) {
    if (spread->queued[site]) return;
    spread->queued[site] = true;
    spread->queue[(spread->head + spread->waiting++) % spread->graph->sites.count] = site;
}

static void extend_value(propagator *spread, const ir_value *value, const split *more, bool own) {
    value_state *state = &spread->values[value->id];
    if (!more->count || (state->grid && state->grid != more->grid)) return;
    shard_value *known = graph_value(spread->graph, value);
    if (!split_extend(&known->hint, more, own ? 0 : state->closed, own ? 0 : state->forbidden))
        return;
    EACH (i, known->sites) enqueue(spread, known->sites.at[i]);
}

/* What a term says of the factors. A remade value has no say. */
static split evidence(const propagator *spread, const shard_site *site, int term) {
    const shard_value *value = graph_term(spread->graph, site, term);
    if (!value->hint.count || (value->maker->remade && value->maker != site)) return (split){0};
    return site_project(site, term, &value->hint);
}

static void visit_pinned(propagator *spread, shard_site *site) {
    const op_rule *rule = &site->rule;
    if (site->pin->priority > spread->priority) return;
    EACH (t, rule->terms) {
        split more = evidence(spread, site, t);
        split_extend(&site->choice, &more, site->pin->closed, site->pin->forbidden);
    }
    EACH (t, rule->terms) {
        split cuts = rule_apply(rule, t, &site->choice);
        extend_value(spread, rule->terms.at[t].value, &cuts, t >= rule->input_count);
    }
}

static bool keeps_size(const op_rule *rule) {
    EACH (f, rule->factors)
        if (rule->factors.at[f].role != FACTOR_PASS) return false;
    EACH (t, rule->terms)
        if (ir_elements(rule_type(rule, t)) != ir_elements(rule_type(rule, 0))) return false;
    return true;
}

enum { MOST_SOURCES = 8 };

typedef struct {
    int count;
    struct {
        split choice;
        int64_t bytes;
    } at[MOST_SOURCES];
} source_list;

/* Keeps the list distinct, and the largest first. */
static void add_source(source_list *sources, const split *choice, int64_t bytes) {
    int place = 0;
    while (place < sources->count && !split_equal(&sources->at[place].choice, choice)) place++;
    if (place == MOST_SOURCES || (place < sources->count && sources->at[place].bytes >= bytes))
        return;
    if (place == sources->count) sources->count++;
    for (; place && sources->at[place - 1].bytes < bytes; place--)
        sources->at[place] = sources->at[place - 1];
    sources->at[place].choice = *choice;
    sources->at[place].bytes = bytes;
}

static void visit_free(propagator *spread, const shard_site *site) {
    const op_rule *rule = &site->rule;
    if (spread->stage == STAGE_PINS || (spread->stage == STAGE_SAME_SIZE && !keeps_size(rule)))
        return;
    bool grows = rule->input_count == 1 && rule->terms.count == 2 &&
                 ir_elements(rule_type(rule, 0)) < ir_elements(rule_type(rule, 1));
    source_list sources = {0};
    for (int t = grows && spread->stage < STAGE_ALL; t < rule->terms.count; t++) {
        split choice = evidence(spread, site, t);
        if (choice.count) add_source(&sources, &choice, ir_bytes(rule_type(rule, t)));
    }
    EACH (t, rule->terms) {
        if (t < rule->input_count ? site->stops_backward : site->stops_forward) continue;
        /* Leaders must not give a gradient's stack another split than its weights have. */
        bool is_stack =
            site->has_pinned_stack && ir_type_equal(rule_type(rule, t), rule_type(rule, 0));
        if (is_stack && spread->only_leaders) continue;
        EACH (s, sources) {
            split cuts = rule_apply(rule, t, &sources.at[s].choice);
            extend_value(spread, rule->terms.at[t].value, &cuts, false);
        }
    }
}

static void run_stage(propagator *spread, propagation_stage stage) {
    const shard_graph *graph = spread->graph;
    spread->stage = stage;
    EACH (s, graph->sites) enqueue(spread, s);
    while (spread->waiting) {
        int next = spread->queue[spread->head];
        spread->head = (spread->head + 1) % graph->sites.count;
        spread->waiting--;
        shard_site *site = graph->sites.at[next];
        if (!site->pin)
            visit_free(spread, site);
        else if (!spread->only_leaders || spread->leads[next])
            visit_pinned(spread, site);
        spread->queued[next] = false;
    }
}

/* An annotation's own value may gain from elsewhere only what the annotation leaves open. */
static void restrict_value(value_state *state, const shard_value *value, const op_term *term,
                           bool follows) {
    const shard_site *site = value->maker;
    state->grid = value->scope->grid;
    state->forbidden = value->scope->manual;
    if (!site->pin) return;
    state->forbidden |= site->pin->forbidden | split_used(&site->choice);
    if (site->choice.count) state->grid = site->choice.grid;
    EACH (i, term->links) {
        op_link link = term->links.at[i];
        bool is_late = follows || site->pin->priority;
        bool reserved = is_late && split_shards(&site->choice, link.factor) > 1;
        bool last = i + 1 == term->links.count || term->links.at[i + 1].dim != link.dim;
        if (reserved || (last && site->pin->closed >> link.factor & 1))
            state->closed |= 1ull << link.dim;
    }
}

static propagator begin(shard_graph *graph, const bool *leads) {
    arena *memory = graph->memory;
    propagator spread = {graph, NEW_ARRAY(memory, value_state, graph->value_count), .leads = leads,
                         .queue = NEW_ARRAY(memory, int, graph->sites.count),
                         .queued = NEW_ARRAY(memory, bool, graph->sites.count)};
    EACH (s, graph->sites) {
        const shard_site *site = graph->sites.at[s];
        for (int t = site->rule.input_count; t < site->rule.terms.count; t++) {
            const op_term *term = &site->rule.terms.at[t];
            restrict_value(&spread.values[term->value->id], graph_term(graph, site, t), term,
                           leads && !leads[s]);
        }
    }
    return spread;
}

static int next_priority(const shard_graph *graph, int after) {
    int next = INT_MAX;
    EACH (s, graph->sites) {
        const shard_pin *pin = graph->sites.at[s]->pin;
        if (pin && pin->priority > after && pin->priority < next) next = pin->priority;
    }
    return next;
}

static const ir_sharding *sharding_of(ir_module *module, const shard_graph *graph,
                                      const split *cuts, int rank) {
    const ir_mesh *mesh = cuts->count ? split_mesh(graph->memory, cuts) : graph->grids.mesh;
    return split_to_sharding(module->memory, cuts, mesh, rank);
}

static bool is_settled(const shard_graph *graph, const ir_sharding *sharding) {
    if (!sharding || sharding->mesh->size != graph->grids.mesh->size) return false;
    for (int d = 0; d < sharding->rank && !sharding->unreduced.count; d++)
        if (sharding->dims[d].open) return false;
    return true;
}

/* Keeps each dimension's first axes, as far as they are whole and divide it. */
static const ir_sharding *even_part(arena *memory, const ir_sharding *sharding, ir_type type) {
    ir_dim_sharding *dims = COPY_ARRAY(memory, ir_dim_sharding, sharding->dims, type.rank);
    for (int d = 0; d < type.rank; d++) {
        ir_axes kept = {0, dims[d].axes.at};
        for (; kept.count < dims[d].axes.count; kept.count++) {
            ir_axis next = kept.at[kept.count];
            bool is_whole = next.size == sharding->mesh->axis_sizes[next.axis];
            if (!is_whole || type.dims[d] % (ir_axes_size(kept) * next.size)) break;
        }
        dims[d].axes = kept;
    }
    ir_sharding even = {sharding->mesh, type.rank, dims};
    return COPY_ARRAY(memory, ir_sharding, &even, 1);
}

static void close_pin(ir_module *module, const shard_graph *graph, const shard_site *site) {
    const shard_pin *pin = site->pin;
    if (is_settled(graph, *pin->written) || (pin->manual && !site->choice.count)) return;
    split cuts = rule_apply(&site->rule, pin->term, &site->choice);
    int rank = rule_type(&site->rule, pin->term).rank;
    *pin->written = pin->manual
                        ? split_to_sharding(module->memory, &cuts, (*pin->written)->mesh, rank)
                        : sharding_of(module, graph, &cuts, rank);
    if (pin->is_even)
        *pin->written = even_part(module->memory, *pin->written, rule_type(&site->rule, pin->term));
}

static void write_back(ir_module *module, const shard_graph *graph) {
    EACH (s, graph->sites) {
        const shard_site *site = graph->sites.at[s];
        if (site->pin) close_pin(module, graph, site);
        for (int t = site->rule.input_count; t < site->rule.terms.count; t++) {
            ir_value *value = site->rule.terms.at[t].value;
            if (value->type.rank)
                value->sharding =
                    sharding_of(module, graph, &graph_term(graph, site, t)->hint, value->type.rank);
        }
    }
}

static void note_pinned_stacks(const shard_graph *graph) {
    EACH (s, graph->sites) {
        shard_site *site = graph->sites.at[s];
        site->has_pinned_stack = site->takes_large_rows && graph_term(graph, site, 0)->hint.count;
    }
}

static void run_stages(propagator *spread, bool only_leaders) {
    spread->only_leaders = only_leaders;
    for (propagation_stage stage = STAGE_PINS; stage <= STAGE_ALL; stage++) {
        run_stage(spread, stage);
        if (stage == STAGE_SAME_SIZE && !spread->leads && !spread->priority)
            note_pinned_stacks(spread->graph);
    }
}

static void spread_hints(shard_graph *graph, const bool *leads) {
    for (int id = 0; id < graph->value_count; id++) graph->values[id].hint = (split){0};
    propagator spread = begin(graph, leads);
    for (; spread.priority < INT_MAX; spread.priority = next_priority(graph, spread.priority)) {
        if (leads) run_stages(&spread, true);
        run_stages(&spread, false);
    }
}

/* Of two graphs of one module, each of which has grids of its own. */
static bool have_same_hints(const shard_graph *a, const shard_graph *b) {
    for (int id = 0; id < a->value_count; id++) {
        split other = b->values[id].hint;
        EACH (g, b->grids.grids)
            if (b->values[id].hint.grid == b->grids.grids.at[g]) other.grid = a->grids.grids.at[g];
        if (!split_equal(&a->values[id].hint, &other)) return false;
    }
    return true;
}

/* Graphs with different hints. The first is that in which nothing has a head start. */
typedef struct {
    int count;
    shard_graph *at[1 + MOST_LEADER_SETS];
} rival_list;

static rival_list list_rivals(const ir_module *module) {
    rival_list rivals = {1, {graph_build(module)}};
    arena *memory = arena_child(module->memory);
    leader_sets leaders = find_leaders(memory, rivals.at[0]);
    spread_hints(rivals.at[0], NULL);
    EACH (i, leaders) {
        shard_graph *graph = graph_build(module);
        EACH (s, graph->sites)
            graph->sites.at[s]->has_pinned_stack = rivals.at[0]->sites.at[s]->has_pinned_stack;
        spread_hints(graph, leaders.at[i]);
        bool is_new = true;
        EACH (r, rivals) is_new = is_new && !have_same_hints(rivals.at[r], graph);
        if (is_new)
            rivals.at[rivals.count++] = graph;
        else
            arena_release(graph->memory);
    }
    arena_release(memory);
    return rivals;
}

/* Keeps, in their order, those that cost at most `slack` times the least. */
static void keep_cheapest(rival_list *rivals, const double *costs, double slack) {
    double least = INFINITY;
    EACH (r, *rivals) least = fmin(least, costs[r]);
    int kept = 0;
    EACH (r, *rivals) {
        if (costs[r] <= slack * least)
            rivals->at[kept++] = rivals->at[r];
        else
            arena_release(rivals->at[r]->memory);
    }
    rivals->count = kept;
}

static shard_graph *cheapest_hints(const ir_module *module, bool strict) {
    /* Hints that are far dearer than others are the slowest to plan. On 92 training steps, of MLPs
     * and transformers on 8 devices, no plan was worse for leaving out those past the first ratio.
     * Within the second, costs differ only in what breaks ties. */
    static const double WORTH_PLANNING = 2, AS_GOOD = 1.001;
    rival_list rivals = list_rivals(module);
    double costs[1 + MOST_LEADER_SETS];
    /* Only a whole plan shows whether strict sharding can be met. */
    if (rivals.count > 1 && !strict) {
        EACH (r, rivals) costs[r] = graph_estimate(rivals.at[r]);
        keep_cheapest(&rivals, costs, WORTH_PLANNING);
    }
    if (rivals.count > 1) {
        EACH (r, rivals) costs[r] = graph_plan(rivals.at[r], strict);
        keep_cheapest(&rivals, costs, AS_GOOD);
    }
    while (rivals.count > 1) arena_release(rivals.at[--rivals.count]->memory);
    return rivals.at[0];
}

ir_module *shard_propagate(const ir_module *source, bool strict) {
    ir_module *module = prepare_for_sharding(source);
    shard_graph *graph = cheapest_hints(module, strict);
    write_back(module, graph);
    arena_release(graph->memory);
    return module;
}
