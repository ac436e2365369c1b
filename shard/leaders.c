/* The factor rules tie dimensions into classes that run through a program, loops and all: its
 * batch, or its model's width. In fully sharded training the annotations cut both by the same
 * digits, and a value that has both can keep only one. The pins that cut one class are a set of
 * leaders, and the classes that most work depends on are tried. */
#include "shard/leaders.h"

enum { NO_CLASS = -1 };

/* One for each dimension of each value. All but `parent` hold only for the root of a class. */
typedef struct {
    int parent;
    digit_set pinned;
    double work;
} dimension;

typedef struct {
    const shard_graph *graph;
    int *first_dimension; /* by a value's id */
    LIST(dimension) dimensions;
} class_finder;

static int root_of(const class_finder *finder, int index) {
    dimension *all = finder->dimensions.at;
    while (all[index].parent != index) index = all[index].parent = all[all[index].parent].parent;
    return index;
}

static void number_dimensions(arena *memory, class_finder *finder, const op_rule *rule) {
    for (int t = rule->input_count; t < rule->terms.count; t++) {
        finder->first_dimension[rule->terms.at[t].value->id] = finder->dimensions.count;
        for (int d = 0; d < rule_type(rule, t).rank; d++) {
            dimension alone = {.parent = finder->dimensions.count};
            PUSH(memory, finder->dimensions, alone);
        }
    }
}

/* Joins the dimensions that share a factor, and gives each factor's class. A dimension of several
 * factors goes with its major one, which is cut first. */
static void join_factors(const class_finder *finder, const shard_site *site, int *classes) {
    const op_rule *rule = &site->rule;
    EACH (f, rule->factors) classes[f] = NO_CLASS;
    EACH (t, rule->terms) {
        const op_term *term = &rule->terms.at[t];
        if (graph_value(finder->graph, term->value)->maker->remade) continue;
        EACH (i, term->links) {
            op_link link = term->links.at[i];
            if (i && term->links.at[i - 1].dim == link.dim) continue;
            int own = root_of(finder, finder->first_dimension[term->value->id] + link.dim);
            if (classes[link.factor] == NO_CLASS) classes[link.factor] = own;
            finder->dimensions.at[own].parent = root_of(finder, classes[link.factor]);
        }
    }
}

static void weigh_classes(const class_finder *finder, const shard_site *site) {
    int classes[MAX_FACTORS];
    join_factors(finder, site, classes);
    EACH (f, site->rule.factors) {
        if (classes[f] == NO_CLASS) continue;
        dimension *root = &finder->dimensions.at[classes[f]];
        root->work += site->rule.work * site->scope->repeats;
        if (site->pin) root->pinned |= digits_as_set(split_digits(&site->choice, f));
    }
}

/* The digits that annotations give to more than one class. */
static digit_set contested_digits(const class_finder *finder) {
    digit_set once = 0, twice = 0;
    EACH (i, finder->dimensions) {
        twice |= once & finder->dimensions.at[i].pinned;
        once |= finder->dimensions.at[i].pinned;
    }
    return twice;
}

static int heaviest_class(const class_finder *finder, digit_set contested) {
    int heaviest = NO_CLASS;
    double most = 0;
    EACH (i, finder->dimensions) {
        const dimension *root = &finder->dimensions.at[i];
        if (!(root->pinned & contested) || root->work <= most) continue;
        heaviest = i;
        most = root->work;
    }
    return heaviest;
}

static const bool *pins_that_cut(arena *memory, const class_finder *finder, int wanted) {
    bool *leads = NEW_ARRAY(memory, bool, finder->graph->sites.count);
    EACH (s, finder->graph->sites) {
        const shard_site *site = finder->graph->sites.at[s];
        if (!site->pin) continue;
        int classes[MAX_FACTORS];
        join_factors(finder, site, classes);
        EACH (i, site->choice) leads[s] |= classes[site->choice.at[i].dim] == wanted;
    }
    return leads;
}

leader_sets find_leaders(arena *memory, const shard_graph *graph) {
    class_finder finder = {graph, NEW_ARRAY(memory, int, graph->value_count), {0}};
    int classes[MAX_FACTORS];
    EACH (s, graph->sites) number_dimensions(memory, &finder, &graph->sites.at[s]->rule);
    EACH (s, graph->sites) join_factors(&finder, graph->sites.at[s], classes);
    EACH (s, graph->sites) weigh_classes(&finder, graph->sites.at[s]);
    digit_set contested = contested_digits(&finder);
    leader_sets sets = {0};
    while (sets.count < MOST_LEADER_SETS) {
        int next = heaviest_class(&finder, contested);
        if (next == NO_CLASS) break;
        sets.at[sets.count++] = pins_that_cut(memory, &finder, next);
        finder.dimensions.at[next].pinned = 0;
    }
    return sets;
}
