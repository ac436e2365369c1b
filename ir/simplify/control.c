/* Loops and branches: inlining those whose course is known, and dropping what they carry in vain.
 */
#include "ir/simplify/simplifier.h"

enum { MAX_UNROLLED_TRIPS = 8, MAX_UNROLLED_NODES = 2048 };

static void copy_results(ir_value **results, ir_values values) {
    EACH (i, values) results[i] = values.at[i];
}

static ir_values select_kept(simplifier *pass, ir_values values, const bool *kept) {
    LIST(ir_value *) chosen = {0};
    EACH (i, values)
        if (kept[i]) PUSH(pass->scratch, chosen, bring_inside(pass, values.at[i]));
    return (ir_values){chosen.count, chosen.at};
}

/* Builds the node with only the kept results, and puts those in their old places. */
static void build_kept(simplifier *pass, const ir_request *request, const bool *kept, int count,
                       ir_value **results) {
    const ir_node *built = ir_build(pass->builder, request);
    for (int i = 0, next = 0; i < count; i++)
        if (kept[i]) results[i] = built->results.at[next++];
}

static void begin_control_region(simplifier *pass, bool is_loop) {
    ir_begin_region(pass->builder);
    const ir_region *region = pass->builder->region;
    pass->controls[region->depth] = (control_region){region, is_loop};
    pass->saw_control = true;
}

static bool is_used(const simplifier *pass, const ir_value *old) {
    return pass->uses[old->id] && !is_empty(old);
}

static bool region_has_effect(const ir_region *region) {
    EACH (i, region->nodes)
        if (ir_has_effect(region->nodes.at[i])) return true;
    return false;
}

static bool should_unroll(const simplifier *pass, const ir_node *loop, int64_t trips) {
    if (trips < 0 || trips > MAX_UNROLLED_TRIPS || region_has_effect(loop->regions[0]))
        return false;
    if (trips <= 1) return true;
    const ir_region *body = loop->regions[1];
    if (trips * body->nodes.count > MAX_UNROLLED_NODES ||
        pass->builder->module->node_count > IR_MAX_NODES / 4)
        return false;
    EACH (i, body->nodes)
        if (!ir_class_is_per_element(ir_class_of(body->nodes.at[i]))) return false;
    return true;
}

/* State that the body gives back as it came, or sets to what it started as. */
static bool is_unchanging(const simplifier *pass, const ir_node *loop, int index) {
    const ir_value *before = loop->regions[1]->parameters.at[index];
    const ir_value *after = loop->regions[1]->results.at[index];
    if (is_empty(before)) return true;
    if (is_pinned(pass, before) || is_pinned(pass, loop->results.at[index])) return false;
    return after == before || after == loop->operands.at[index];
}

typedef LIST(const ir_value *) worklist;

static void push_inputs(simplifier *pass, worklist *needed, const ir_node *node) {
    ir_values captures = ir_captures(pass->scratch, node);
    EACH (i, node->operands) PUSH(pass->scratch, *needed, node->operands.at[i]);
    EACH (i, captures) PUSH(pass->scratch, *needed, captures.at[i]);
}

/* The state that changes, and that the condition, an effect or a used result depends on. */
static bool *find_live_state(simplifier *pass, const ir_node *loop) {
    const ir_region *body = loop->regions[1];
    worklist needed = {0};
    PUSH(pass->scratch, needed, loop->regions[0]->results.at[0]);
    EACH (i, loop->results)
        if (is_used(pass, loop->results.at[i])) PUSH(pass->scratch, needed, body->parameters.at[i]);
    for (int r = 0; r < loop->region_count; r++)
        EACH (i, loop->regions[r]->nodes)
            if (ir_has_effect(loop->regions[r]->nodes.at[i]))
                push_inputs(pass, &needed, loop->regions[r]->nodes.at[i]);

    bool *live = NEW_ARRAY(pass->scratch, bool, loop->results.count);
    int mark = ++pass->last_mark;
    while (needed.count) {
        const ir_value *value = needed.at[--needed.count];
        if (value->node) value = value->node->results.at[0]; /* which stands for its node */
        if (value->region->depth < body->depth || pass->marks[value->id] == mark) continue;
        pass->marks[value->id] = mark;
        if (value->node) {
            push_inputs(pass, &needed, value->node);
        } else if (!is_unchanging(pass, loop, value->index)) {
            live[value->index] = true;
            PUSH(pass->scratch, needed, body->results.at[value->index]);
        }
    }
    return live;
}

/* Opens a region, and returns its results. State that is not kept becomes its initial value, which
 * is either right or read only by dead nodes. */
static ir_values begin_loop_region(simplifier *pass, const ir_region *old, ir_values initial,
                                   const bool *kept) {
    begin_control_region(pass, true);
    ir_value **state = COPY_ARRAY(pass->scratch, ir_value *, initial.at, initial.count);
    EACH (i, initial) {
        if (!kept[i]) continue;
        state[i] = ir_parameter(pass->builder, initial.at[i]->type);
        state[i]->sharding = old->parameters.at[i]->sharding;
    }
    return ir_rewrite_inline(&pass->rewriter, old, (ir_values){initial.count, state});
}

void simplify_while(simplifier *pass, const ir_node *loop, ir_values operands, ir_value **results) {
    int64_t trips = ir_trip_count(loop);
    if (should_unroll(pass, loop, trips)) {
        while (trips--) operands = ir_rewrite_inline(&pass->rewriter, loop->regions[1], operands);
        copy_results(results, operands);
        return;
    }
    const bool *kept = find_live_state(pass, loop);
    ir_values initial = select_kept(pass, operands, kept);
    ir_region *regions[2];
    ir_values answer = begin_loop_region(pass, loop->regions[0], operands, kept);
    regions[0] = ir_end_region(pass->builder, select_kept(pass, answer, &(bool){true}));
    ir_values next = begin_loop_region(pass, loop->regions[1], operands, kept);
    regions[1] = ir_end_region(pass->builder, select_kept(pass, next, kept));
    copy_results(results, operands);
    ir_request request = {IR_WHILE, initial, .region_count = 2, .regions = regions};
    build_kept(pass, &request, kept, operands.count, results);
}

void simplify_case(simplifier *pass, const ir_node *node, ir_values operands, ir_value **results) {
    int64_t index = 0, count = node->region_count;
    if (count == 1 || ir_splat_int(operands.at[0], &index)) {
        const ir_region *taken = node->regions[0 <= index && index < count ? index : count - 1];
        copy_results(results, ir_rewrite_inline(&pass->rewriter, taken, (ir_values){0}));
        return;
    }
    bool *kept = NEW_ARRAY(pass->scratch, bool, node->results.count);
    EACH (i, node->results) kept[i] = is_used(pass, node->results.at[i]);
    ir_region **regions = NEW_ARRAY(pass->scratch, ir_region *, count);
    for (int i = 0; i < count; i++) {
        begin_control_region(pass, false);
        ir_values given = ir_rewrite_inline(&pass->rewriter, node->regions[i], (ir_values){0});
        regions[i] = ir_end_region(pass->builder, select_kept(pass, given, kept));
    }
    ir_request request = {IR_CASE, operands, .region_count = (int)count, .regions = regions};
    build_kept(pass, &request, kept, node->results.count, results);
}

void simplify_manual(simplifier *pass, const ir_node *node, ir_values operands,
                     ir_value **results) {
    arena *memory = pass->builder->module->memory;
    bool *kept = NEW_ARRAY(pass->scratch, bool, node->results.count);
    LIST(const ir_sharding *) shardings = {0};
    EACH (i, node->results) {
        kept[i] = is_used(pass, node->results.at[i]);
        if (kept[i]) PUSH(memory, shardings, node->spmd->result_shardings[i]);
    }
    ir_spmd *spmd = COPY_ARRAY(memory, ir_spmd, node->spmd, 1);
    spmd->result_shardings = shardings.at;
    ir_value **near = NEW_ARRAY(pass->scratch, ir_value *, operands.count);
    EACH (i, operands) near[i] = bring_inside(pass, operands.at[i]);
    ir_region *body = ir_rewrite_region(&pass->rewriter, node->regions[0]);
    LIST(ir_value *) given = {0};
    EACH (i, body->results)
        if (kept[i]) PUSH(memory, given, body->results.at[i]);
    body->results = (ir_values){given.count, given.at};
    pass->saw_control |= shardings.count < node->results.count;
    ir_request request = {
        IR_MANUAL, {operands.count, near}, .region_count = 1, .regions = &body, .spmd = spmd};
    build_kept(pass, &request, kept, node->results.count, results);
}

void simplify_barrier(simplifier *pass, ir_values operands, ir_value **results) {
    bool *kept = NEW_ARRAY(pass->scratch, bool, operands.count);
    EACH (i, operands) kept[i] = !is_empty(operands.at[i]);
    ir_request request = {.op = IR_BARRIER, .operands = select_kept(pass, operands, kept)};
    build_kept(pass, &request, kept, operands.count, results);
}
