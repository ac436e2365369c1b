/* Software pipelining of loops with collectives, such as a scan over the layers of a sharded model.
 *
 * A trip's work falls into three parts. The early one has the collectives that depend on the
 * counter alone, as the gather of a layer's weights does. The late one has those whose results no
 * later trip computes with, as the sum of a layer's gradient, and what follows from them. The rest
 * is the middle. The new loop does the early part of the next trip, the middle of this one and the
 * late part of the last, none of which waits for another. The first and last trips stand outside
 * it. */
#include "codegen/overlap/overlap.h"

#include "ir/passes.h"
#include "ir/query.h"

typedef enum {
    PART_ANY, /* it follows from the counter with no collective, so each part computes its own */
    PART_EARLY,
    PART_MIDDLE,
    PART_LATE,
    PART_COUNT
} trip_part;

typedef struct {
    trip_part part;
    bool is_urgent;         /* slow work of some trip depends on it */
    bool needs[PART_COUNT]; /* which parts use it */
} value_role;

/* An item of the new loop's state: one part leaves it, and the same or the next picks it up. */
typedef struct {
    trip_part writer, reader;
    const ir_value *written, *read_as;
    int old_index; /* in the old loop's state, or -1 */
} handover;

typedef struct {
    ir_rewriter *rewriter;
    arena *memory;
    const ir_region *body;
    value_role *roles; /* by value id; values from outside the body stay PART_ANY */
    LIST(handover) state;
} staggering;

ir_values node_inputs(arena *memory, const ir_node *node) {
    if (!node->region_count) return node->operands;
    return ir_join_values(memory, node->operands, ir_captures(memory, node));
}

static value_role *role_of(const staggering *s, const ir_value *value) {
    return &s->roles[value->id];
}

static bool is_inside(const staggering *s, const ir_value *value) {
    return value->region == s->body;
}

static trip_part latest_part(const staggering *s, ir_values values) {
    trip_part latest = PART_ANY;
    EACH (i, values)
        if (is_inside(s, values.at[i]) && role_of(s, values.at[i])->part > latest)
            latest = role_of(s, values.at[i])->part;
    return latest;
}

static bool mark_urgent(const staggering *s, ir_values values) {
    bool has_changed = false;
    EACH (i, values) {
        if (!is_inside(s, values.at[i])) continue;
        has_changed |= !role_of(s, values.at[i])->is_urgent;
        role_of(s, values.at[i])->is_urgent = true;
    }
    return has_changed;
}

static void find_urgent(const staggering *s) {
    for (bool has_changed = true; has_changed;) {
        for (int n = s->body->nodes.count - 1; n >= 0; n--) {
            const ir_node *node = s->body->nodes.at[n];
            bool is_urgent = !is_quick(node) || node->op == IR_BARRIER;
            EACH (i, node->results) is_urgent |= role_of(s, node->results.at[i])->is_urgent;
            if (!is_urgent) continue;
            mark_urgent(s, node->results);
            mark_urgent(s, node_inputs(s->memory, node));
        }
        has_changed = false;
        EACH (i, s->body->parameters)
            if (role_of(s, s->body->parameters.at[i])->is_urgent)
                has_changed |= mark_urgent(s, IR_VALUES(s->body->results.at[i]));
    }
}

static trip_part part_of_node(const staggering *s, const ir_node *node) {
    if (!is_quick(node)) return PART_MIDDLE;
    trip_part part = latest_part(s, node_inputs(s->memory, node));
    if (!is_transfer(node)) return part;
    if (part <= PART_EARLY) return PART_EARLY;
    return role_of(s, node->results.at[0])->is_urgent ? PART_MIDDLE : PART_LATE;
}

/* A barrier only keeps equal values apart, so what is known early passes it by. */
static bool passes_barrier(const staggering *s, const ir_value *value) {
    return ir_is(value, IR_BARRIER) &&
           latest_part(s, IR_VALUES(value->node->operands.at[value->index])) <= PART_EARLY;
}

static void assign_parts(const staggering *s) {
    for (bool has_changed = true; has_changed;) {
        EACH (n, s->body->nodes) {
            const ir_node *node = s->body->nodes.at[n];
            trip_part part = part_of_node(s, node);
            EACH (i, node->results) {
                const ir_value *result = node->results.at[i];
                role_of(s, result)->part = passes_barrier(s, result)
                                               ? latest_part(s, IR_VALUES(node->operands.at[i]))
                                               : part;
            }
        }
        has_changed = false;
        EACH (i, s->body->parameters) {
            const ir_value *parameter = s->body->parameters.at[i];
            trip_part part = latest_part(s, IR_VALUES(s->body->results.at[i]));
            if (part == PART_EARLY || (part == PART_ANY && parameter->type.rank))
                part = PART_MIDDLE;
            if (part <= role_of(s, parameter)->part) continue;
            role_of(s, parameter)->part = part;
            has_changed = true;
        }
    }
}

/* Whether the part computes the value, or else is handed it. What is quick to make from an early
 * collective's result is made where it is needed. */
static bool is_computed_in(const staggering *s, const ir_value *value, trip_part part) {
    trip_part own = role_of(s, value)->part;
    if (own == PART_EARLY && !is_transfer(value->node)) return true;
    return own == PART_ANY || own == part;
}

static void need(const staggering *s, ir_values values, trip_part part) {
    EACH (i, values)
        if (is_inside(s, values.at[i])) role_of(s, values.at[i])->needs[part] = true;
}

static bool is_built_in(const staggering *s, const ir_node *node, trip_part part) {
    bool is_built = part == PART_MIDDLE && ir_has_effect(node);
    EACH (i, node->results) {
        const ir_value *result = node->results.at[i];
        is_built |= role_of(s, result)->needs[part] && is_computed_in(s, result, part) &&
                    !passes_barrier(s, result);
    }
    return is_built;
}

static void hand_over_if_needed(staggering *s, ir_values values, trip_part part) {
    EACH (i, values) {
        const ir_value *value = values.at[i];
        if (!role_of(s, value)->needs[part] || is_computed_in(s, value, part)) continue;
        trip_part before = (trip_part)(part - 1);
        role_of(s, value)->needs[before] = true;
        PUSH(s->memory, s->state, (handover){before, part, value, value, -1});
    }
}

/* The parts after it have said what they need of it. */
static void find_needs(staggering *s, trip_part part) {
    EACH (i, s->body->parameters) {
        const ir_value *parameter = s->body->parameters.at[i];
        if (!is_computed_in(s, parameter, part)) continue;
        need(s, IR_VALUES(s->body->results.at[i]), part);
        PUSH(s->memory, s->state, (handover){part, part, s->body->results.at[i], parameter, i});
    }
    for (int n = s->body->nodes.count - 1; n >= 0; n--) {
        const ir_node *node = s->body->nodes.at[n];
        if (is_built_in(s, node, part)) need(s, node_inputs(s->memory, node), part);
        EACH (i, node->results)
            if (role_of(s, node->results.at[i])->needs[part] &&
                passes_barrier(s, node->results.at[i]))
                need(s, IR_VALUES(node->operands.at[i]), part);
        hand_over_if_needed(s, node->results, part);
    }
    hand_over_if_needed(s, ir_parameters(s->body), part);
}

static void build_part(const staggering *s, trip_part part, ir_value *const *before,
                       ir_value **after) {
    ir_value **map = s->rewriter->map;
    EACH (i, s->state)
        if (s->state.at[i].reader == part) map[s->state.at[i].read_as->id] = before[i];
    EACH (n, s->body->nodes) {
        const ir_node *node = s->body->nodes.at[n];
        if (is_built_in(s, node, part)) ir_rewrite_step(s->rewriter, node);
        EACH (i, node->results)
            if (passes_barrier(s, node->results.at[i]))
                map[node->results.at[i]->id] = map[node->operands.at[i]->id];
    }
    EACH (i, s->state)
        if (s->state.at[i].writer == part) after[i] = map[s->state.at[i].written->id];
}

/* The parts from `first` to `last`, each of a different trip. */
static ir_value **build_parts(const staggering *s, trip_part first, trip_part last,
                              ir_value *const *before) {
    ir_value **after = COPY_ARRAY(s->memory, ir_value *, before, s->state.count);
    for (trip_part part = first; part <= last; part++) build_part(s, part, before, after);
    return after;
}

/* Its counter follows the state. */
static ir_value *const *build_steady_loop(const staggering *s, ir_value **state, int64_t trips) {
    ir_builder *b = s->rewriter->builder;
    ir_location location = b->location;
    ir_type counter = {.dtype = WF_I64};
    int count = s->state.count;
    ir_values first =
        ir_join_values(s->memory, (ir_values){count, state}, IR_VALUES(ir_fill_int(b, counter, 0)));
    ir_region *regions[2];
    ir_begin_region(b);
    EACH (i, first) ir_parameter(b, first.at[i]->type);
    ir_value *more =
        ir_compare(b, IR_LT, b->region->parameters.at[count], ir_fill_int(b, counter, trips));
    regions[0] = ir_end_region(b, IR_VALUES(more));

    ir_begin_region(b);
    EACH (i, first) ir_parameter(b, first.at[i]->type);
    ir_values given = ir_parameters(b->region);
    ir_values next = {count, build_parts(s, PART_EARLY, PART_LATE, given.at)};
    b->location = location;
    ir_value *counted = ir_binary(b, IR_ADD, given.at[count], ir_fill_int(b, counter, 1));
    regions[1] = ir_end_region(b, ir_join_values(s->memory, next, IR_VALUES(counted)));
    return ir_build(b, &(ir_request){IR_WHILE, first, .region_count = 2, .regions = regions})
        ->results.at;
}

static void build_staggered(const staggering *s, ir_values operands, int64_t trips,
                            ir_value **results) {
    ir_value **first = NEW_ARRAY(s->memory, ir_value *, s->state.count);
    EACH (i, s->state)
        if (s->state.at[i].old_index >= 0) first[i] = operands.at[s->state.at[i].old_index];
    first = build_parts(s, PART_EARLY, PART_EARLY, first);
    first = build_parts(s, PART_EARLY, PART_MIDDLE, first);
    ir_value *const *last = build_steady_loop(s, first, trips - 2);
    last = build_parts(s, PART_MIDDLE, PART_LATE, last);
    last = build_parts(s, PART_LATE, PART_LATE, last);
    EACH (i, s->state)
        if (s->state.at[i].old_index >= 0) results[s->state.at[i].old_index] = last[i];
}

/* Only innermost loops are staggered, since each triples its body. */
static bool is_worth_staggering(const staggering *s) {
    bool has_slow_work = false, has_movable_transfer = false;
    EACH (n, s->body->nodes) {
        const ir_node *node = s->body->nodes.at[n];
        if (ir_class_of(node) == CLASS_CONTROL && ir_holds_class(node, CLASS_COLLECTIVE))
            return false;
        has_slow_work |= !is_quick(node);
        has_movable_transfer |=
            is_transfer(node) && role_of(s, node->results.at[0])->part != PART_MIDDLE;
    }
    return has_slow_work && has_movable_transfer;
}

static bool stagger_loop(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    if (node->op != IR_WHILE || !ir_holds_class(node, CLASS_COLLECTIVE)) return false;
    int64_t trips = ir_trip_count(node);
    if (trips < 2) return false;
    EACH (i, node->regions[0]->nodes)
        if (ir_has_effect(node->regions[0]->nodes.at[i])) return false;
    staggering s = {rewriter, rewriter->builder->module->memory, node->regions[1], rewriter->user};
    find_urgent(&s);
    assign_parts(&s);
    if (!is_worth_staggering(&s)) return false;
    for (trip_part part = PART_LATE; part >= PART_EARLY; part--) find_needs(&s, part);
    build_staggered(&s, operands, trips, results);
    return true;
}

const ir_module *stagger_loops(const ir_module *module) {
    value_role *roles = NEW_ARRAY(module->memory, value_role, module->value_count);
    return ir_simplify(ir_rewrite(module, stagger_loop, roles));
}
