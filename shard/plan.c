/* Choosing how each site is cut.
 *
 * The cost of a plan is the bytes that a device receives. Propagation's hints give a first plan.
 * Then each site next to some traffic tries the splits of its neighbours, until none gains. */
#include "shard/graph.h"

#include "shard/halo.h"
#include "shard/route.h"

#include <math.h>

enum { MOST_NEIGHBOURS = 6, MOST_CANDIDATES = 64, MOST_SWEEPS = 4, MOST_FOLLOWERS = 48 };

/* All in bytes. Parallelism that the hints give is given up only where the work is cheaper than the
 * traffic. More than that is welcome, but never bought. */
static const double LOST_WORK_COST = 0.5, WORK_COST = 1e-9, REFUSED_COST = 1e30;

/* These break ties: towards fewer collectives, and towards moving a value where it is in memory
 * anyway, and not in the middle of ops that would fuse. */
static const double MOVE_COST = 0.25, BROKEN_FUSION_COST = 0.0625;

typedef struct {
    shard_graph *graph;
    bool strict;
} planner;

bool need_is_unasked_gather(const shard_value *value, const shard_need *need) {
    if (need->cuts.count || need->cuts.partial || need->pinned_users || !need->users) return false;
    return value->made.count > 0;
}

static bool fuses(const shard_site *site) {
    const ir_node *node = site->rule.node;
    return node && (ir_class_of(node) == CLASS_ELEMENTWISE || ir_class_of(node) == CLASS_LAYOUT);
}

/* Counts a user of a need, where NULL stands for the hint. The list has the largest blocks first.
 */
static void count_need(arena *memory, shard_value *value, const split *cuts, const shard_site *user,
                       int change) {
    int place = 0;
    while (place < value->needs.count && !split_equal(&value->needs.at[place].cuts, cuts)) place++;
    if (place == value->needs.count) {
        shard_need need = {.cuts = *cuts};
        PUSH(memory, value->needs, need);
        int64_t shards = split_total_shards(cuts);
        for (; place && split_total_shards(&value->needs.at[place - 1].cuts) > shards; place--)
            value->needs.at[place] = value->needs.at[place - 1];
        value->needs.at[place] = need;
    }
    value->needs.at[place].pinned_users += !user || user->pin ? change : 0;
    value->needs.at[place].fusing_users += user && fuses(user) ? change : 0;
    if ((value->needs.at[place].users += change)) return;
    for (value->needs.count--; place < value->needs.count; place++)
        value->needs.at[place] = value->needs.at[place + 1];
}

static double reshard_cost(ir_type type, const split *from, const split *to) {
    if (split_equal(from, to)) return 0;
    route way;
    route_find(&way, type, from, to);
    EACH (i, way)
        if (way.at[i].op != IR_SLICE) way.bytes += MOVE_COST;
    return way.bytes;
}

/* Meets each need from the value as it is made or from an earlier need, whichever is cheaper. */
static double value_cost(const planner *plan, const ir_value *of) {
    shard_value *value = graph_value(plan->graph, of);
    ir_type made_type = of->type;
    if (value->made.partial && value->maker->rule.widens) made_type.dtype = WF_F32;
    double total = 0;
    EACH (n, value->needs) {
        shard_need *need = &value->needs.at[n];
        double least = reshard_cost(made_type, &value->made, &need->cuts);
        need->parent = NO_PARENT;
        for (int earlier = 0; earlier < n && least > 0; earlier++) {
            if (value->needs.at[earlier].cuts.partial) continue;
            double cost = reshard_cost(of->type, &value->needs.at[earlier].cuts, &need->cuts);
            if (cost >= least) continue;
            least = cost;
            need->parent = earlier;
        }
        if (least > 0)
            least += BROKEN_FUSION_COST * (fuses(value->maker) + (need->fusing_users > 0));
        total += plan->strict && need_is_unasked_gather(value, need) ? REFUSED_COST : least;
    }
    return total * value->scope->repeats;
}

static void count_inputs(const planner *plan, const shard_site *site, int change) {
    for (int t = 0; t < site->rule.input_count; t++) {
        shard_value *value = graph_term(plan->graph, site, t);
        if (value->maker->remade) continue;
        split cuts = site_split(site, t, &site->choice);
        count_need(plan->graph->memory, value, &cuts, site, change);
    }
}

static void enter(const planner *plan, shard_site *site) {
    count_inputs(plan, site, 1);
    for (int t = site->rule.input_count; t < site->rule.terms.count; t++)
        graph_term(plan->graph, site, t)->made = site_split(site, t, &site->choice);
}

static void choose(const planner *plan, shard_site *site, const split *choice) {
    if (split_equal(&site->choice, choice)) return;
    count_inputs(plan, site, -1);
    site->choice = *choice;
    enter(plan, site);
}

/* Of the op's own halos and gathers. */
static double own_traffic(const planner *plan, const shard_site *site) {
    const op_rule *rule = &site->rule;
    const split *choice = &site->choice;
    double bytes = 0;
    EACH (t, rule->terms)
        EACH (i, rule->terms.at[t].links) {
            op_link link = rule->terms.at[t].links.at[i];
            bool scans = t == 0 && rule->factors.at[link.factor].role == FACTOR_SCAN;
            int64_t shards = link.window || scans ? split_shards(choice, link.factor) : 1;
            if (shards == 1) continue;
            split cuts = rule_apply(rule, t, choice);
            ir_type type = rule_type(rule, t);
            double rows = scans ? (double)(shards - 1)
                                : halo_find(plan->graph, rule, t, link, shards)->rows_received;
            bytes += rows * split_local_bytes(&cuts, type) /
                     ceil((double)type.dims[link.dim] / (double)shards);
        }
    int64_t merged = digits_size(choice->grid, rule_digits_with_role(rule, choice, FACTOR_MERGE));
    for (int t = rule->input_count; merged > 1 && t < rule->terms.count; t++) {
        split cuts = rule_apply(rule, t, choice);
        bytes += route_bytes(IR_ALL_GATHER, split_local_bytes(&cuts, rule_type(rule, t)), merged);
    }
    return bytes * site->scope->repeats;
}

/* All the traffic that depends on this site's choice. */
static double traffic_around(const planner *plan, const shard_site *site) {
    enum { COMPARED = 4 }; /* a value given twice is found among this many terms before it */
    double bytes = own_traffic(plan, site);
    EACH (t, site->rule.terms) {
        const ir_value *value = site->rule.terms.at[t].value;
        bool repeated = false;
        for (int other = t - 1; other >= 0 && other >= t - COMPARED; other--)
            repeated |= site->rule.terms.at[other].value == value;
        if (!repeated) bytes += value_cost(plan, value);
    }
    return bytes;
}

/* The shards that the hints give a site: its results', and those of any factor that all its inputs
 * agree to reduce over. */
static double hinted_shards(const planner *plan, const shard_site *site) {
    const op_rule *rule = &site->rule;
    if (rule->terms.count == rule->input_count) return 1;
    int result = rule->input_count;
    split hinted = site_project(site, result, &graph_term(plan->graph, site, result)->hint);
    split agreed = {0};
    uint64_t closed = 0;
    for (int t = 0; t < rule->input_count; t++) {
        split own = site_project(site, t, &graph_term(plan->graph, site, t)->hint);
        split_extend(&agreed, &own, 0, 0);
        EACH (i, rule->terms.at[t].links) {
            int factor = rule->terms.at[t].links.at[i].factor;
            if (rule->factors.at[factor].role != FACTOR_REDUCE || split_shards(&own, factor) == 1)
                closed |= 1ull << factor;
        }
    }
    split_extend(&hinted, &agreed, closed, 0);
    return (double)split_total_shards(&hinted);
}

static double work_cost(const shard_site *site, double hinted) {
    double work = site->rule.work * site->scope->repeats;
    double each = work / (double)split_total_shards(&site->choice);
    return WORK_COST * each + LOST_WORK_COST * fmax(0, each - work / hinted);
}

typedef struct {
    int count, limit;
    split at[MOST_CANDIDATES];
} split_list;

static void add_distinct(split_list *list, const split *cuts) {
    EACH (i, *list)
        if (split_equal(&list->at[i], cuts)) return;
    if (list->count < list->limit) list->at[list->count++] = *cuts;
}

typedef struct {
    split_list choices; /* the splits of the values around a site, in terms of its factors */
    split digits;       /* every digit that they use, in dimension 0 */
} neighbourhood;

static void add_neighbour(neighbourhood *around, const shard_site *site, int term,
                          const split *cuts) {
    if (!cuts->count) return;
    split choice = site_project(site, term, cuts);
    if (choice.count) add_distinct(&around->choices, &choice);
    if (!around->digits.count)
        around->digits.grid = site->scope->grid ? site->scope->grid : cuts->grid;
    digit_set known = split_used(&around->digits) | site->scope->manual;
    EACH (i, *cuts)
        if (cuts->grid == around->digits.grid && !(known >> cuts->at[i].digit & 1))
            split_append(&around->digits, 0, cuts->at[i].digit);
}

static void look_around(neighbourhood *around, const planner *plan, const shard_site *site) {
    around->choices.count = around->digits.count = 0;
    around->choices.limit = MOST_NEIGHBOURS;
    for (int t = site->rule.terms.count - 1; t >= 0; t--) {
        const shard_value *value = graph_term(plan->graph, site, t);
        if (value->maker->remade) continue;
        add_neighbour(around, site, t, t < site->rule.input_count ? &value->made : &value->hint);
        EACH (n, value->needs) add_neighbour(around, site, t, &value->needs.at[n].cuts);
    }
}

/* Digits that have no place in a choice may cut another factor, so that an all-to-all does in place
 * of an all-gather. */
static void add_with_spare_digits(split_list *candidates, const op_rule *rule, const split *choice,
                                  const split *digits) {
    if (choice->count && choice->grid != digits->grid) return;
    digit_set used = split_used(choice);
    if (!(split_used(digits) & ~used)) return;
    EACH (f, rule->factors) {
        split fuller = *choice;
        fuller.grid = digits->grid;
        int64_t shards = split_shards(choice, f);
        EACH (i, *digits) {
            int digit = digits->at[i].digit;
            int64_t more = shards * fuller.grid->sizes[digit];
            if (used >> digit & 1 || rule->factors.at[f].size % more ||
                !rule_accepts(rule, f, more))
                continue;
            split_append(&fuller, f, digit);
            shards = more;
        }
        fuller = rule_legalize(rule, &fuller);
        add_distinct(candidates, &fuller);
    }
}

/* Wide halos may cost more than moving the cut to another dimension and back. */
static split without_halos(const op_rule *rule, const split *choice) {
    uint64_t windowed = 0;
    for (int t = 0; t < rule->input_count; t++)
        EACH (i, rule->terms.at[t].links)
            if (rule->terms.at[t].links.at[i].window)
                windowed |= 1ull << rule->terms.at[t].links.at[i].factor;
    split rest = {0};
    split_extend(&rest, choice, windowed, 0);
    return rest;
}

/* The neighbours merged, with two chosen to go first. */
static split merged(const op_rule *rule, const split_list *choices, int first, int second) {
    split choice = {0};
    if (!choices->count) return choice;
    split_extend(&choice, &choices->at[first], 0, 0);
    split_extend(&choice, &choices->at[second], 0, 0);
    EACH (i, *choices) split_extend(&choice, &choices->at[i], 0, 0);
    return rule_legalize(rule, &choice);
}

static void list_candidates(split_list *candidates, const op_rule *rule,
                            const neighbourhood *around) {
    const split_list *choices = &around->choices;
    candidates->count = 0;
    candidates->limit = MOST_CANDIDATES;
    add_distinct(candidates, &(split){0});
    EACH (first, *choices)
        EACH (second, *choices) {
            split choice = merged(rule, choices, first, second);
            add_distinct(candidates, &choice);
        }
    /* The whole op is among the merged ones only if nothing else is. */
    for (int i = candidates->count > 1, end = candidates->count; i < end; i++) {
        split choice = candidates->at[i];
        add_with_spare_digits(candidates, rule, &choice, &around->digits);
        choice = without_halos(rule, &choice);
        add_with_spare_digits(candidates, rule, &choice, &around->digits);
    }
    EACH (i, *choices) {
        split choice = rule_legalize(rule, &choices->at[i]);
        add_distinct(candidates, &choice);
    }
}

static bool is_ours_to_cut(const shard_site *site) {
    return !site->pin && !site->dead && !site->remade && site->rule.factors.count;
}

/* Returns whether it found a cheaper choice. */
static bool improve(const planner *plan, shard_site *site) {
    if (!is_ours_to_cut(site)) return false;
    double traffic = traffic_around(plan, site);
    if (traffic == 0) return false;
    neighbourhood around;
    split_list candidates;
    look_around(&around, plan, site);
    list_candidates(&candidates, &site->rule, &around);
    double hinted = hinted_shards(plan, site), least = traffic + work_cost(site, hinted);
    split before = site->choice, best = before;
    EACH (i, candidates) {
        if (split_equal(&candidates.at[i], &before)) continue;
        choose(plan, site, &candidates.at[i]);
        double cost = work_cost(site, hinted);
        if (cost < least) cost += traffic_around(plan, site);
        if (cost >= least) continue;
        least = cost;
        best = candidates.at[i];
    }
    choose(plan, site, &best);
    return !split_equal(&best, &before);
}

/* Changes made in a row, each to a user of an earlier one. */
typedef struct {
    int count, best_count;
    double cost, best_cost; /* relative to the start */
    struct {
        shard_site *site;
        split before;
    } at[MOST_FOLLOWERS];
} change_chain;

static void extend_chain(const planner *plan, change_chain *chain, shard_site *site,
                         const split *choice) {
    if (chain->count == MOST_FOLLOWERS || split_equal(choice, &site->choice)) return;
    double hinted = hinted_shards(plan, site);
    chain->at[chain->count].site = site;
    chain->at[chain->count++].before = site->choice;
    chain->cost -= traffic_around(plan, site) + work_cost(site, hinted);
    choose(plan, site, choice);
    chain->cost += traffic_around(plan, site) + work_cost(site, hinted);
    if (!(chain->cost < chain->best_cost)) return;
    chain->best_cost = chain->cost;
    chain->best_count = chain->count;
}

static void let_users_follow(const planner *plan, change_chain *chain, const ir_value *of) {
    const shard_value *value = graph_value(plan->graph, of);
    for (int s = 0; s < value->sites.count && s < MOST_FOLLOWERS; s++) {
        shard_site *user = plan->graph->sites.at[value->sites.at[s]];
        for (int t = 0; is_ours_to_cut(user) && t < user->rule.input_count; t++) {
            if (user->rule.terms.at[t].value != of) continue;
            split choice = site_project(user, t, &value->made);
            split_extend(&choice, &user->choice, 0, 0);
            choice = rule_legalize(&user->rule, &choice);
            extend_chain(plan, chain, user, &choice);
        }
    }
}

/* A site that gathers a dimension which it cannot have cut might move the cut to another. That pays
 * only if its users keep the new cut, so this tries them too, and keeps the best part of the chain.
 */
static void try_keeping_cut(const planner *plan, shard_site *site) {
    if (!is_ours_to_cut(site) || !site->rule.input_count) return;
    const split *made = &graph_term(plan->graph, site, 0)->made;
    split usable = site_project(site, 0, made);
    if (site->scope->grid ||
        !(split_used(made) & ~split_used(&usable) & ~split_used(&site->choice)))
        return;
    split_list candidates = {.limit = MOST_CANDIDATES};
    add_with_spare_digits(&candidates, &site->rule, &site->choice, made);
    EACH (c, candidates) {
        change_chain chain = {.best_cost = -MOVE_COST};
        extend_chain(plan, &chain, site, &candidates.at[c]);
        EACH (i, chain) {
            const op_rule *rule = &chain.at[i].site->rule;
            for (int t = rule->input_count; t < rule->terms.count; t++)
                let_users_follow(plan, &chain, rule->terms.at[t].value);
        }
        while (chain.count-- > chain.best_count)
            choose(plan, chain.at[chain.count].site, &chain.at[chain.count].before);
    }
}

/* Until its users are placed, a value is taken to be needed as it is hinted. */
static void count_hints(const planner *plan, const shard_site *site, int change) {
    for (int t = site->rule.input_count; t < site->rule.terms.count; t++) {
        shard_value *value = graph_term(plan->graph, site, t);
        count_need(plan->graph->memory, value, &value->hint, NULL, change);
    }
}

static void place(const planner *plan, shard_site *site) {
    if (site->dead) return;
    if (!site->pin && !site->remade) {
        split hinted = {0};
        for (int t = site->rule.terms.count - 1; t >= 0; t--) {
            const shard_value *value = graph_term(plan->graph, site, t);
            split more = site_project(site, t, &value->hint);
            if (!value->maker->remade) split_extend(&hinted, &more, 0, 0);
        }
        site->choice = rule_legalize(&site->rule, &hinted);
    }
    enter(plan, site);
    count_hints(plan, site, 1);
    improve(plan, site);
    count_hints(plan, site, -1);
}

/* These are linear too, up to rounding, but pass terms on only where the program asks for that. */
static bool is_asked_for_terms(const planner *plan, const shard_site *site) {
    const ir_node *node = site->rule.node;
    if (!node || node->results.count != 1) return false;
    const ir_value *result = node->results.at[0];
    bool rounds = node->op == IR_CONVERT && dtype_is(result->type.dtype, KIND_INEXACT) &&
                  dtype_is(node->operands.at[0]->type.dtype, KIND_INEXACT);
    if (!rounds && node->op != IR_DYNAMIC_SLICE && node->op != IR_DYNAMIC_UPDATE_SLICE)
        return false;
    const shard_value *value = graph_value(plan->graph, result);
    EACH (n, value->needs)
        if (value->needs.at[n].cuts.partial && value->needs.at[n].pinned_users) return true;
    return false;
}

/* Lets partial sums pass through a linear op that is their only user, so that several are reduced
 * as one, or after they have shrunk. */
static void postpone_sum(const planner *plan, shard_site *site) {
    const op_rule *rule = &site->rule;
    if (site->dead || site->remade || !(rule->linear || is_asked_for_terms(plan, site))) return;
    const split *first = &graph_term(plan->graph, site, 0)->made;
    if (!first->partial) return;
    split choice = site_project(site, 0, first), before = site->choice;
    choice = rule_legalize(rule, &choice);
    choice.grid = first->grid;
    choice.partial = first->partial;
    for (int t = 0; t < rule->input_count; t++) {
        const shard_value *value = graph_term(plan->graph, site, t);
        const op_rule *maker = &value->maker->rule;
        split needed = site_split(site, t, &choice);
        if (site_takes_whole_value(site, t)) continue;
        bool may_be_summed_anyway = value->uses > 1 && !value->maker->pin;
        if (may_be_summed_anyway || maker->combiner != IR_ADD || maker->widens ||
            !split_equal(&needed, &value->made) || value->scope != site->scope)
            return;
    }
    double traffic = traffic_around(plan, site) + 2 * BROKEN_FUSION_COST * site->scope->repeats;
    choose(plan, site, &choice);
    if (traffic_around(plan, site) > traffic) choose(plan, site, &before);
}

void graph_plan(shard_graph *graph, bool strict) {
    planner plan = {graph, strict};
    int count = graph->sites.count;
    for (int id = 0; id < graph->value_count; id++) graph->values[id].made = graph->values[id].hint;
    EACH (s, graph->sites) place(&plan, graph->sites.at[s]);
    EACH (s, graph->sites) try_keeping_cut(&plan, graph->sites.at[s]);
    bool changed = true;
    for (int sweep = 0; changed && sweep < MOST_SWEEPS; sweep++) {
        changed = false;
        EACH (s, graph->sites)
            changed |= improve(&plan, graph->sites.at[sweep % 2 ? s : count - 1 - s]);
    }
    EACH (s, graph->sites) postpone_sum(&plan, graph->sites.at[s]);
    /* Trying choices has left the needs' parents as they were for the last one tried. */
    EACH (s, graph->sites) {
        const op_rule *rule = &graph->sites.at[s]->rule;
        for (int t = rule->input_count; t < rule->terms.count; t++)
            value_cost(&plan, rule->terms.at[t].value);
    }
}
