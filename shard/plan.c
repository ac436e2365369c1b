/* Choosing how each site is cut.
 *
 * Propagation's hints give a first plan. Then each site next to some traffic tries the splits of
 * its neighbours, until none gains. */
#include "shard/plan.h"

enum { MOST_NEIGHBOURS = 6, MOST_CANDIDATES = 64, MOST_SWEEPS = 4, MOST_FOLLOWERS = 48 };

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

/* Returns whether it found a cheaper choice. */
static bool improve(const planner *plan, shard_site *site) {
    if (!is_ours_to_cut(site)) return false;
    double traffic = traffic_around(plan, site);
    if (traffic == 0) return false;
    neighbourhood around;
    split_list candidates;
    look_around(&around, plan, site);
    list_candidates(&candidates, &site->rule, &around);
    double hinted = hinted_shards(plan, site), least = traffic + work_cost(plan, site, hinted);
    split before = site->choice, best = before;
    EACH (i, candidates) {
        if (split_equal(&candidates.at[i], &before)) continue;
        choose_cut(plan, site, &candidates.at[i]);
        double cost = work_cost(plan, site, hinted);
        if (cost < least) cost += traffic_around(plan, site);
        if (cost >= least) continue;
        least = cost;
        best = candidates.at[i];
    }
    choose_cut(plan, site, &best);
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
    chain->at[chain->count].site = site;
    chain->at[chain->count++].before = site->choice;
    chain->cost += choose_and_price(plan, site, choice);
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
            choose_cut(plan, chain.at[chain.count].site, &chain.at[chain.count].before);
    }
}

/* Until its users are placed, a value is taken to be needed as it is hinted. */
static void count_hints(const planner *plan, const shard_site *site, int change) {
    for (int t = site->rule.input_count; t < site->rule.terms.count; t++) {
        shard_value *value = graph_term(plan->graph, site, t);
        count_need(plan->graph->memory, value, &value->hint, NULL, change);
    }
}

/* Where the terms' hints disagree, the largest term has its way, and then the results. */
static void enter_as_hinted(const planner *plan, shard_site *site) {
    if (!site->pin && !site->remade) {
        split hinted = {0};
        int64_t most = 0;
        for (int t = site->rule.terms.count - 1; t >= 0; t--) {
            const shard_value *value = graph_term(plan->graph, site, t);
            int64_t elements = ir_elements(rule_type(&site->rule, t));
            if (value->maker->remade || elements <= most) continue;
            hinted = site_project(site, t, &value->hint);
            most = elements;
        }
        for (int t = site->rule.terms.count - 1; t >= 0; t--) {
            const shard_value *value = graph_term(plan->graph, site, t);
            split more = site_project(site, t, &value->hint);
            if (!value->maker->remade) split_extend(&hinted, &more, 0, 0);
        }
        site->choice = rule_legalize(&site->rule, &hinted);
    }
    enter_site(plan, site);
}

static void place(const planner *plan, shard_site *site) {
    if (site->dead) return;
    enter_as_hinted(plan, site);
    count_hints(plan, site, 1);
    improve(plan, site);
    count_hints(plan, site, -1);
}

static planner begin_plan(shard_graph *graph, bool strict) {
    for (int id = 0; id < graph->value_count; id++) {
        graph->values[id].made = graph->values[id].hint;
        graph->values[id].needs.count = 0;
    }
    return (planner){graph, strict};
}

double graph_estimate(shard_graph *graph) {
    planner plan = begin_plan(graph, false);
    EACH (s, graph->sites)
        if (!graph->sites.at[s]->dead) enter_as_hinted(&plan, graph->sites.at[s]);
    carry_sums(&plan);
    return settle_needs(&plan);
}

double graph_plan(shard_graph *graph, bool strict) {
    planner plan = begin_plan(graph, strict);
    int count = graph->sites.count;
    EACH (s, graph->sites) place(&plan, graph->sites.at[s]);
    carry_sums(&plan);
    EACH (s, graph->sites) try_keeping_cut(&plan, graph->sites.at[s]);
    bool changed = true;
    for (int sweep = 0; changed && sweep < MOST_SWEEPS; sweep++) {
        changed = false;
        EACH (s, graph->sites)
            changed |= improve(&plan, graph->sites.at[sweep % 2 ? s : count - 1 - s]);
    }
    EACH (s, graph->sites) postpone_sum(&plan, graph->sites.at[s]);
    return settle_needs(&plan);
}
