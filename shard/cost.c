/* What a plan costs, kept up to date as the sites' choices change. */
#include "shard/plan.h"

#include "shard/halo.h"
#include "shard/route.h"

#include <math.h>

/* All in bytes. Parallelism that the hints give is given up only where the work is cheaper than the
 * traffic. More than that is welcome, but never bought. */
static const double LOST_WORK_COST = 0.5, WORK_COST = 1e-9, REFUSED_COST = 1e30;

/* For each byte that a site which saves memory holds past its hint: more than any gather of it. */
static const double HOARDING_COST = 1000;

bool need_is_unasked_gather(const shard_value *value, const shard_need *need) {
    if (need->cuts.count || need->cuts.partial || need->pinned_users || !need->users) return false;
    return value->made.count > 0;
}

static bool fuses(const shard_site *site) {
    const ir_node *node = site->rule.node;
    return node && (ir_class_of(node) == CLASS_ELEMENTWISE || ir_class_of(node) == CLASS_LAYOUT);
}

/* The list has the largest blocks first. */
void count_need(arena *memory, shard_value *value, const split *cuts, const shard_site *user,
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
    if (value->made.partial && site_widens(value->maker)) made_type.dtype = WF_F32;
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

void enter_site(const planner *plan, shard_site *site) {
    count_inputs(plan, site, 1);
    for (int t = site->rule.input_count; t < site->rule.terms.count; t++)
        graph_term(plan->graph, site, t)->made = site_split(site, t, &site->choice);
}

void choose_cut(const planner *plan, shard_site *site, const split *choice) {
    if (split_equal(&site->choice, choice)) return;
    count_inputs(plan, site, -1);
    site->choice = *choice;
    enter_site(plan, site);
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

double traffic_around(const planner *plan, const shard_site *site) {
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

/* Its results', and those of any factor that all its inputs agree to reduce over. */
double hinted_shards(const planner *plan, const shard_site *site) {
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

/* Where the rows themselves are dealt out, taking each from its holder moves far more than a copy.
 */
static bool copies_its_stack(const planner *plan, const shard_site *site) {
    const split *hint = &graph_term(plan->graph, site, 0)->hint;
    if (!site->takes_large_rows || !hint->count || split_shards(hint, 0) > 1) return false;
    split cuts = rule_apply(&site->rule, 0, &site->choice);
    return !split_equal(&cuts, hint);
}

double work_cost(const planner *plan, const shard_site *site, double hinted) {
    double work = site->rule.work * site->scope->repeats;
    double each = work / (double)split_total_shards(&site->choice);
    double cost = WORK_COST * each + LOST_WORK_COST * fmax(0, each - work / hinted);
    if (!site->saves_memory) return cost;
    double bytes = (double)ir_bytes(rule_type(&site->rule, 0)) * site->scope->repeats;
    double held = bytes / (double)split_total_shards(&site->choice);
    if (copies_its_stack(plan, site)) return cost + HOARDING_COST * held;
    return cost + HOARDING_COST * fmax(0, held - bytes / hinted);
}

double choose_and_price(const planner *plan, shard_site *site, const split *choice) {
    double hinted = hinted_shards(plan, site);
    double before = traffic_around(plan, site) + work_cost(plan, site, hinted);
    choose_cut(plan, site, choice);
    return traffic_around(plan, site) + work_cost(plan, site, hinted) - before;
}

double settle_needs(const planner *plan) {
    double total = 0;
    EACH (s, plan->graph->sites) {
        const shard_site *site = plan->graph->sites.at[s];
        for (int t = site->rule.input_count; t < site->rule.terms.count; t++)
            total += value_cost(plan, site->rule.terms.at[t].value);
        if (is_ours_to_cut(site)) total += own_traffic(plan, site);
    }
    return total;
}
