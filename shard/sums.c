/* Putting off the reduction of partial sums.
 *
 * A sum tree is a site that adds, or a loop's state, with the linear sites that feed it and nothing
 * else. No one of them gains by holding terms, so they all change together: the terms of a gradient
 * then ride through the loop that accumulates it, and are reduced once, after it. */
#include "shard/plan.h"

enum { NO_USER = -1 };

typedef struct {
    shard_site *site;
    int user, term; /* the member that reads it, and as which input */
    int result;     /* its own term for that value */
    bool is_source; /* it makes terms, under `choice`. Otherwise it passes them on. */
    bool has_terms; /* some reach it */
    split choice, before;
    bool was_wide;
} tree_member;

typedef struct {
    const planner *plan;
    LIST(tree_member) members; /* the root is first, and each other follows its user */
    int *tree_of;              /* by the id of a site's first result: the last tree that held it */
    int number;
    bool is_loop;
} sum_tree;

static int *tree_mark(const sum_tree *tree, const shard_site *site) {
    return &tree->tree_of[site->rule.terms.at[site->rule.input_count].value->id];
}

/* Outside loops little is saved, so roundings and infinities stay as they are there. */
static bool can_hold_terms(const sum_tree *tree, const shard_site *site) {
    const op_rule *rule = &site->rule;
    if (site->pin || site->dead || site->remade) return false;
    if (rule->node && !rule->linear && !rule->carries_terms) return false;
    if (rule->may_lose_infinity && !tree->is_loop) return false;
    wf_dtype dtype = rule_type(rule, rule->input_count).dtype;
    if (dtype_is_short_float(dtype)) return tree->is_loop && dtype_size(dtype) == 2;
    return dtype != WF_BOOL;
}

static digit_set terms_made(const shard_site *site, const split *choice) {
    return site_split(site, site->rule.input_count, choice).partial & ~choice->partial;
}

/* Finds a choice under which the site makes terms of a sum: its own, or else the one that its
 * inputs' hints suggest, which the search may have left because of what reducing them cost. */
static bool find_source_choice(const sum_tree *tree, const shard_site *site, split *choice) {
    const op_rule *rule = &site->rule;
    if (!is_ours_to_cut(site) || rule->combiner != IR_ADD) return false;
    if (rule->widens && !tree->is_loop) return false;
    *choice = site->choice;
    if (terms_made(site, choice)) return true;
    split hinted = {0};
    for (int t = 0; t < rule->input_count; t++) {
        const shard_value *value = graph_term(tree->plan->graph, site, t);
        split more = site_project(site, t, &value->hint);
        if (!value->maker->remade) split_extend(&hinted, &more, 0, 0);
    }
    *choice = rule_legalize(rule, &hinted);
    return terms_made(site, choice);
}

static void add_member(sum_tree *tree, tree_member member) {
    member.before = member.site->choice;
    member.was_wide = member.site->is_wide;
    *tree_mark(tree, member.site) = tree->number;
    PUSH(tree->plan->graph->memory, tree->members, member);
}

static void follow_input(sum_tree *tree, int user, int term) {
    const ir_value *input = tree->members.at[user].site->rule.terms.at[term].value;
    const shard_value *value = graph_value(tree->plan->graph, input);
    shard_site *maker = value->maker;
    if (*tree_mark(tree, maker) == tree->number) {
        tree->members.at[user].has_terms |= maker->is_loop_state;
        return;
    }
    tree_member member = {maker, user, term, .result = maker->rule.input_count};
    /* A parameter is the state of a loop around the tree, which is not the tree's to change. */
    if (maker->rule.terms.at[member.result].value != input || !input->node) return;
    member.is_source = member.has_terms = find_source_choice(tree, maker, &member.choice);
    if (member.is_source || (value->uses == 1 && can_hold_terms(tree, maker)))
        add_member(tree, member);
}

static void grow_tree(sum_tree *tree, shard_site *root) {
    tree->number++;
    tree->members.count = 0;
    add_member(tree, (tree_member){root, NO_USER, .result = root->rule.input_count});
    EACH (m, tree->members) {
        const shard_site *site = tree->members.at[m].site;
        if (tree->members.at[m].is_source) continue;
        for (int t = 0; t < site->rule.input_count; t++)
            if (!site_takes_whole_value(site, t)) follow_input(tree, m, t);
    }
    for (int m = tree->members.count - 1; m > 0; m--)
        tree->members.at[tree->members.at[m].user].has_terms |= tree->members.at[m].has_terms;
}

/* The source whose terms are the dearest to reduce, or NULL. */
static const tree_member *heaviest_source(const sum_tree *tree) {
    const tree_member *heaviest = NULL;
    double most = 0;
    EACH (m, tree->members) {
        const tree_member *member = &tree->members.at[m];
        const shard_site *site = member->site;
        double bytes =
            (double)ir_bytes(rule_type(&site->rule, member->result)) * site->scope->repeats;
        if (!member->is_source || bytes <= most) continue;
        heaviest = member;
        most = bytes;
    }
    return heaviest;
}

/* The choice under which a term of the site is cut as given, and in the same terms. */
static split passing_on(const shard_site *site, int term, const split *cuts) {
    split choice = site_project(site, term, cuts);
    choice = rule_legalize(&site->rule, &choice);
    choice.grid = cuts->grid;
    choice.partial = cuts->partial;
    return choice;
}

/* The source's split goes up to the root, and from there down to all the others. */
static void spread_terms(sum_tree *tree, const tree_member *source) {
    tree_member *members = tree->members.at;
    for (const tree_member *from = source; from->user != NO_USER; from = &members[from->user]) {
        split made = site_split(from->site, from->result, &from->choice);
        members[from->user].choice = passing_on(members[from->user].site, from->term, &made);
    }
    for (int m = 1; m < tree->members.count; m++) {
        if (members[m].is_source) continue;
        const tree_member *user = &members[members[m].user];
        split needed = site_split(user->site, members[m].term, &user->choice);
        members[m].choice = passing_on(members[m].site, members[m].result, &needed);
    }
}

static void try_tree(sum_tree *tree, shard_site *root) {
    grow_tree(tree, root);
    const tree_member *source = heaviest_source(tree);
    if (!source) return;
    spread_terms(tree, source);
    double cost = 0;
    EACH (m, tree->members) {
        tree_member *member = &tree->members.at[m];
        shard_site *site = member->site;
        if (!member->has_terms) continue;
        /* It must save bytes: the same bytes in fewer collectives could not overlap the work. */
        if (member->is_source) cost += 2 * MOVE_COST * site->scope->repeats;
        site->is_wide = tree->is_loop && !member->is_source;
        cost += choose_and_price(tree->plan, site, &member->choice);
    }
    if (cost < 0) return;
    EACH (m, tree->members) {
        const tree_member *member = &tree->members.at[m];
        member->site->is_wide = member->was_wide;
        choose_cut(tree->plan, member->site, &member->before);
    }
}

static bool adds_up(const shard_site *site) {
    const ir_node *node = site->rule.node;
    if (node && node->op == IR_REDUCE) return !terms_made(site, &site->choice);
    return node && (node->op == IR_ADD || node->op == IR_SUBTRACT);
}

void carry_sums(const planner *plan) {
    shard_graph *graph = plan->graph;
    sum_tree tree = {plan, .tree_of = NEW_ARRAY(graph->memory, int, graph->value_count)};
    for (int s = graph->sites.count - 1; s >= 0; s--) {
        shard_site *site = graph->sites.at[s];
        if (adds_up(site) && !*tree_mark(&tree, site) && can_hold_terms(&tree, site))
            try_tree(&tree, site);
    }
    /* An outer loop's state comes first, and takes those of the loops inside along. */
    tree.is_loop = true;
    EACH (s, graph->sites) {
        shard_site *site = graph->sites.at[s];
        if (site->is_loop_state && !site->choice.partial && can_hold_terms(&tree, site))
            try_tree(&tree, site);
    }
}

static bool is_asked_for_terms(const planner *plan, const shard_site *site) {
    if (!site->rule.carries_terms) return false;
    const shard_value *value = graph_term(plan->graph, site, site->rule.input_count);
    EACH (n, value->needs)
        if (value->needs.at[n].cuts.partial && value->needs.at[n].pinned_users) return true;
    return false;
}

void postpone_sum(const planner *plan, shard_site *site) {
    const op_rule *rule = &site->rule;
    if (site->dead || site->remade || site->choice.partial) return;
    if (!rule->linear && !is_asked_for_terms(plan, site)) return;
    int leading = site_takes_whole_value(site, 0);
    const split *first = &graph_term(plan->graph, site, leading)->made;
    if (!first->partial) return;
    split choice = passing_on(site, leading, first), before = site->choice;
    for (int t = 0; t < rule->input_count; t++) {
        const shard_value *value = graph_term(plan->graph, site, t);
        const op_rule *maker = &value->maker->rule;
        split needed = site_split(site, t, &choice);
        if (site_takes_whole_value(site, t)) continue;
        bool may_be_summed_anyway = value->uses > 1 && !value->maker->pin;
        if (may_be_summed_anyway || maker->combiner != IR_ADD || site_widens(value->maker) ||
            !split_equal(&needed, &value->made) || value->scope != site->scope)
            return;
    }
    double traffic = traffic_around(plan, site) + 2 * BROKEN_FUSION_COST * site->scope->repeats;
    choose_cut(plan, site, &choice);
    if (traffic_around(plan, site) > traffic) choose_cut(plan, site, &before);
}
