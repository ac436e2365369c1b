/* Takes out of a loop the costly ops that need only its counters, its inputs and its keys, and does
 * them across trips. The loop then reads their results from tables.
 *
 * A key is an integer state whose next value also needs only those, as when a random key is split
 * in each trip. A loop of its own lists the keys first. If the tables would be large, the trips are
 * taken in rounds, each with its own tables. */
#include "codegen/lower/loops/loops.h"

#include "codegen/lower/loops/across.h"
#include "codegen/lower/lower.h"
#include "codegen/math/elementwise.h"
#include "ir/counter.h"
#include "ir/expand/linalg/matrices.h"
#include "ir/passes.h"
#include "ir/query.h"
#include "support/integer.h"

enum {
    MOST_ELEMENTS = 16, /* of a value; larger ones fill their vectors as it is */
    LEAST_TRIPS = 64,
    MOST_TABLE_BYTES = 1 << 20, /* of one round, so that they stay in cache */
    MOST_KEY_SEARCHES = 4,
    /* In instructions for a trip. Less than the second hides behind the waits for the state. */
    COST_WORTH_A_TABLE = 20,
    COST_WORTH_TAKING_OUT = 64,
};

/* Each is what an op gives whose operands are of that kind or of an earlier one. */
typedef enum { FIXED, KNOWN_AHEAD, NEEDS_STATE } dependence;

typedef struct {
    dependence dependence;
    int cost;        /* of making it in the loop, up to COST_WORTH_A_TABLE */
    bool is_wanted;  /* by what stays in the loop */
    bool is_needed;  /* for a table */
    bool feeds_keys; /* so that it is computed a trip at a time in any case */
    bool has_table;
    int64_t round;    /* of a loop's first result: the trips in a round, or 0 to leave the loop */
    ir_value *across; /* in the new module */
    ir_value *trip;   /* likewise: where in `across` the loop being built is */
} ahead_facts;

typedef struct {
    arena *memory;
    ahead_facts *facts; /* by id */
    const ir_node *loop;
    const ir_region *body;
} loop_study;

static dependence dependence_of(const loop_study *s, const ir_value *value) {
    return value->region == s->body ? s->facts[value->id].dependence : FIXED;
}

static bool is_small(const ir_value *value) {
    int64_t elements = ir_elements(value->type);
    return elements && elements <= MOST_ELEMENTS && value->type.rank < WF_MAX_RANK;
}

static int own_cost(const ir_node *node) {
    return ir_class_of(node) == CLASS_ELEMENTWISE ? elementwise_cost(node) : 0;
}

static void classify_node(loop_study *s, const ir_node *node) {
    ahead_facts found = {ir_class_is_per_element(ir_class_of(node)) ? FIXED : NEEDS_STATE};
    EACH (i, node->operands) {
        dependence own = dependence_of(s, node->operands.at[i]);
        if (own == FIXED || found.dependence == NEEDS_STATE) continue;
        bool can_vary = can_vary_across_trips(node, i) && is_small(node->results.at[0]);
        found.dependence = can_vary ? own : NEEDS_STATE;
        found.cost += s->facts[node->operands.at[i]->id].cost;
    }
    if (found.dependence == KNOWN_AHEAD)
        found.cost = (int)min_i64(found.cost + own_cost(node), COST_WORTH_A_TABLE);
    EACH (i, node->results) {
        found.round = s->facts[node->results.at[i]->id].round;
        s->facts[node->results.at[i]->id] = found;
    }
}

static bool is_key(const loop_study *s, int index) {
    return dependence_of(s, s->body->parameters.at[index]) == KNOWN_AHEAD &&
           !ir_find_counter(s->loop, index, &(ir_counter){0});
}

/* Takes every small integer state for a key, until it is seen to need one that is not. */
static void classify(loop_study *s) {
    EACH (i, s->body->parameters) {
        const ir_value *state = s->body->parameters.at[i];
        bool may_be_key = dtype_is(state->type.dtype, KIND_INTEGER) && is_small(state);
        s->facts[state->id].dependence = may_be_key ? KNOWN_AHEAD : NEEDS_STATE;
    }
    for (int searches = 1, lost = 1; lost; searches++) {
        EACH (n, s->body->nodes) classify_node(s, s->body->nodes.at[n]);
        lost = 0;
        EACH (i, s->body->parameters) {
            if (dependence_of(s, s->body->parameters.at[i]) == NEEDS_STATE) continue;
            bool gives_up = searches >= MOST_KEY_SEARCHES && is_key(s, i);
            if (dependence_of(s, s->body->results.at[i]) != NEEDS_STATE && !gives_up) continue;
            s->facts[s->body->parameters.at[i]->id].dependence = NEEDS_STATE;
            lost++;
        }
    }
}

static void want_all(loop_study *s, ir_values values) {
    EACH (i, values)
        if (dependence_of(s, values.at[i]) == KNOWN_AHEAD)
            s->facts[values.at[i]->id].is_wanted = true;
}

/* Gives a table to each costly value that is wanted. Returns the bytes of a trip's tables, or 0 if
 * they would save too little. */
static int64_t choose_tables(loop_study *s) {
    int64_t bytes = 0, saved = 0;
    want_all(s, s->body->results);
    EACH (i, s->body->results)
        if (is_key(s, i) && dependence_of(s, s->body->results.at[i]) == KNOWN_AHEAD)
            s->facts[s->body->results.at[i]->id].feeds_keys = true;
    for (int n = s->body->nodes.count - 1; n >= 0; n--) {
        const ir_node *node = s->body->nodes.at[n];
        if (!node->results.count || dependence_of(s, node->results.at[0]) != KNOWN_AHEAD) {
            want_all(s, node->operands);
            want_all(s, ir_captures(s->memory, node));
            continue;
        }
        ahead_facts *own = &s->facts[node->results.at[0]->id];
        bool adds_nothing = node->op == IR_BROADCAST || node->op == IR_PAD;
        own->has_table = own->is_wanted && own->cost >= COST_WORTH_A_TABLE && !adds_nothing;
        own->is_needed |= own->has_table;
        if (own->has_table) bytes += ir_bytes(node->results.at[0]->type);
        if (own->is_wanted && !own->has_table) want_all(s, node->operands);
        if (own->is_needed && !own->feeds_keys) saved += own_cost(node);
        EACH (i, node->operands) {
            if (dependence_of(s, node->operands.at[i]) != KNOWN_AHEAD) continue;
            s->facts[node->operands.at[i]->id].is_needed |= own->is_needed;
            s->facts[node->operands.at[i]->id].feeds_keys |= own->feeds_keys;
        }
    }
    return saved >= COST_WORTH_TAKING_OUT ? bytes : 0;
}

/* The trips in a round: the most that divide the loop's and whose tables fit; or 0. */
static int64_t choose_round(loop_study *s) {
    int64_t trips = ir_trip_count(s->loop);
    if (trips < LEAST_TRIPS) return 0;
    EACH (n, s->loop->regions[0]->nodes)
        if (!ir_class_is_per_element(ir_class_of(s->loop->regions[0]->nodes.at[n]))) return 0;
    classify(s);
    int64_t bytes = choose_tables(s);
    if (!bytes) return 0;
    for (int64_t round = min_i64(trips, MOST_TABLE_BYTES / bytes); round >= LEAST_TRIPS; round--)
        if (trips % round == 0) return trips / round <= INT32_MAX ? round : 0;
    return 0;
}

/* Returns whether any loop has work to take out. Rounds nest a loop one deeper, so nothing is taken
 * out if any region is near the limit: `deepest` tells. */
static bool study_loops(arena *memory, ahead_facts *facts, const ir_region *region, int *deepest) {
    bool has_any = false;
    *deepest = (int)max_i64(*deepest, region->depth);
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++)
            has_any |= study_loops(memory, facts, node->regions[r], deepest);
        if (node->op != IR_WHILE || !node->results.count) continue;
        loop_study s = {memory, facts, node, node->regions[1]};
        facts[node->results.at[0]->id].round = choose_round(&s);
        has_any |= facts[node->results.at[0]->id].round > 0;
    }
    return has_any;
}

/* Rewrites the body's nodes that depend on no more than that. */
static void rewrite_up_to(ir_rewriter *rewriter, const loop_study *s, dependence most) {
    EACH (n, s->body->nodes) {
        const ir_node *node = s->body->nodes.at[n];
        if (node->results.count && dependence_of(s, node->results.at[0]) <= most)
            ir_rewrite_step(rewriter, node);
    }
}

/* Runs the counters and the keys through a round, and notes each trip's keys. */
static void list_keys(ir_rewriter *rewriter, const loop_study *s, ir_value *const *state,
                      int64_t round) {
    ir_builder *b = rewriter->builder;
    LIST(int) known = {0};
    LIST(ir_value *) carried = {0}; /* each of those states, and then its list */
    EACH (i, s->body->parameters) {
        if (dependence_of(s, s->body->parameters.at[i]) != KNOWN_AHEAD) continue;
        ir_type list = type_across_trips(b, state[i]->type, round);
        PUSH(s->memory, known, i);
        PUSH(s->memory, carried, state[i]);
        PUSH(s->memory, carried, build_lowered(b, IR_UNDEFINED, (ir_values){0}, NULL, list));
    }
    counted_loop loop = begin_counting(b, round, (ir_values){carried.count, carried.at});
    EACH (i, known) rewriter->map[s->body->parameters.at[known.at[i]]->id] = loop.state[2 * i];
    rewrite_up_to(rewriter, s, KNOWN_AHEAD);
    ir_value **next = NEW_ARRAY(s->memory, ir_value *, carried.count);
    EACH (i, known) {
        next[2 * i] = rewriter->map[s->body->results.at[known.at[i]]->id];
        next[2 * i + 1] = write_trip(b, loop.state[2 * i + 1], loop.index, loop.state[2 * i]);
    }
    ir_values last = end_counting(b, &loop, (ir_values){carried.count, next});
    EACH (i, known) s->facts[s->body->parameters.at[known.at[i]]->id].across = last.at[2 * i + 1];
}

static void list_counters(ir_builder *b, const loop_study *s, ir_value *const *state,
                          int64_t round) {
    EACH (i, s->body->parameters) {
        ir_counter counter;
        if (!ir_find_counter(s->loop, i, &counter)) continue;
        ir_value *first = spread_across_trips(b, state[i], round);
        ir_value *steps = ir_binary(b, IR_MULTIPLY, ir_iota(b, first->type, 0),
                                    ir_fill_int(b, first->type, counter.step));
        s->facts[s->body->parameters.at[i]->id].across = ir_binary(b, IR_ADD, first, steps);
    }
}

static void build_tables(ir_rewriter *rewriter, const loop_study *s, int64_t round) {
    ir_builder *b = rewriter->builder;
    rewrite_up_to(rewriter, s, FIXED);
    EACH (n, s->body->nodes) {
        const ir_node *node = s->body->nodes.at[n];
        if (!node->results.count || !s->facts[node->results.at[0]->id].is_needed) continue;
        ir_value **operands = NEW_ARRAY(s->memory, ir_value *, node->operands.count);
        EACH (i, node->operands) {
            const ir_value *old = node->operands.at[i];
            operands[i] =
                dependence_of(s, old) == FIXED ? rewriter->map[old->id] : s->facts[old->id].across;
        }
        ahead_facts *own = &s->facts[node->results.at[0]->id];
        b->location = node->location;
        own->across =
            build_across_trips(b, node, (ir_values){node->operands.count, operands}, round);
        if (own->has_table) own->across = build_store(b, own->across);
    }
    b->location = s->loop->location;
}

static ir_values build_round(ir_rewriter *rewriter, const loop_study *s, ir_values state,
                             int64_t round) {
    ir_builder *b = rewriter->builder;
    list_keys(rewriter, s, state.at, round);
    list_counters(b, s, state.at, round);
    build_tables(rewriter, s, round);
    counted_loop loop = begin_counting(b, round, state);
    EACH (n, s->body->nodes) {
        ir_values results = s->body->nodes.at[n]->results;
        if (results.count && s->facts[results.at[0]->id].has_table)
            s->facts[results.at[0]->id].trip = loop.index;
    }
    ir_values next = ir_rewrite_inline(rewriter, s->body, (ir_values){state.count, loop.state});
    return end_counting(b, &loop, next);
}

static bool take_work_out(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                          ir_value **results) {
    ahead_facts *facts = rewriter->user;
    ir_builder *b = rewriter->builder;
    if (!node->results.count) return false;
    const ahead_facts *own = &facts[node->results.at[0]->id];
    if (own->trip) {
        results[0] = read_trip(b, own->across, own->trip);
        return true;
    }
    if (!own->round) return false;
    loop_study s = {b->module->memory, facts, node, node->regions[1]};
    int64_t round_count = ir_trip_count(node) / own->round;
    ir_values last;
    if (round_count == 1) {
        last = build_round(rewriter, &s, operands, own->round);
    } else {
        counted_loop rounds = begin_counting(b, round_count, operands);
        ir_values state = {operands.count, rounds.state};
        last = end_counting(b, &rounds, build_round(rewriter, &s, state, own->round));
    }
    EACH (i, last) results[i] = last.at[i];
    return true;
}

const ir_module *work_ahead(const ir_module *module) {
    ahead_facts *facts = NEW_ARRAY(module->memory, ahead_facts, module->value_count);
    int deepest = 0;
    if (!study_loops(module->memory, facts, module->main, &deepest) || deepest >= IR_MAX_DEPTH / 2)
        return module;
    return ir_simplify(ir_rewrite(module, take_work_out, facts));
}
