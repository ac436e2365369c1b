/* Plans loops and branches. A loop's state stays where it is if it can, trades places with its
 * successor if it is large, and is otherwise copied. */
#include "codegen/plan/planner.h"

#include "ir/query.h"

typedef struct {
    int count, start; /* the time at which the loop began */
    storage **state, **next;
} loop_state;

static bool is_local(const storage *s, int start) {
    return s->buffer.kind == BUFFER_WORKSPACE && s->first > start;
}

static int count_of(const storage *wanted, storage *const *list, int count) {
    int found = 0;
    for (int i = 0; i < count; i++) found += storage_find(list[i]) == wanted;
    return found;
}

/* A large state can trade places with its successor if nothing else needs that where it is: it was
 * made in the body, or is another state that is being replaced as well. */
static bool can_swap(const loop_state *loop, int i) {
    enum { MOST_COPIED_BYTES = 256 };
    const storage *state = loop->state[i];
    const storage *next = loop->next[i];
    return next != state && state->buffer.kind == BUFFER_WORKSPACE &&
           next->buffer.kind == BUFFER_WORKSPACE && state->buffer.bytes > MOST_COPIED_BYTES &&
           (is_local(next, loop->start) || count_of(next, loop->state, loop->count)) &&
           count_of(next, loop->next, loop->count) == 1;
}

static void swap_state(planner *p, const loop_state *loop, int i) {
    storage *state = loop->state[i];
    storage *next = loop->next[i];
    storage_pair(state, next);
    add_step(p, STEP_SWAP, 2, (storage *[]){state, next});
    for (int j = 0; j < loop->count; j++)
        if (loop->next[j] == state) loop->next[j] = next;
    loop->next[i] = state;
}

/* Makes the body's results the state, as if all at once. */
static void advance_state(planner *p, const loop_state *loop) {
    for (int i = 0; i < loop->count; i++) {
        storage *next = storage_find(loop->next[i]);
        if (is_local(next, loop->start) && can_follow(p, loop->state[i], next))
            storage_merge(next, loop->state[i]);
    }
    bool *swaps = NEW_ARRAY(p->memory, bool, loop->count);
    for (int i = 0; i < loop->count; i++) loop->next[i] = storage_find(loop->next[i]);
    for (int i = 0; i < loop->count; i++) swaps[i] = can_swap(loop, i);
    for (int i = 0; i < loop->count; i++) {
        storage *next = loop->next[i];
        if (swaps[i] || next == loop->state[i] || !count_of(next, loop->state, loop->count))
            continue;
        loop->next[i] = new_storage(p, next->buffer.bytes, NULL);
        add_copy(p, next, loop->next[i]);
    }
    for (int i = 0; i < loop->count; i++)
        if (swaps[i] && loop->next[i] != loop->state[i]) swap_state(p, loop, i);
    for (int i = 0; i < loop->count; i++)
        if (loop->next[i] != loop->state[i]) add_copy(p, loop->next[i], loop->state[i]);
}

static void plan_loop_region(planner *p, const stage *s, int which, const loop_state *loop) {
    const ir_region *region = s->node->regions[which];
    EACH (i, region->parameters) p->values[region->parameters.at[i]->id].storage = loop->state[i];
    plan_region(p, region, s->bodies[which], which == 0);
}

/* An argument cannot trade places, so a large one is worth taking only to update it in place. */
static bool may_take(planner *p, const ir_node *node, int index) {
    const ir_value *operand = stored_origin(node->operands.at[index]);
    const ir_value *next = stored_origin(node->regions[1]->results.at[index]);
    if (p->values[operand->id].is_captured) return false;
    if (ir_is(operand, IR_UNDEFINED) || storage_of(p, operand)->buffer.kind == BUFFER_WORKSPACE)
        return true;
    return ir_is(next, IR_DYNAMIC_UPDATE_SLICE) || ir_is(next, IR_SCATTER) || ir_is(next, IR_WHILE);
}

/* What a region reads from outside must last until its last run. */
static void keep_captures(planner *p, const stage *s) {
    EACH (i, s->inputs) {
        const planned_value *input = &p->values[s->inputs.at[i]->id];
        if (input->is_captured && input->storage) touch(p, input->storage);
    }
}

/* Such as a print, for which a condition must run even when its outcome is known. */
static bool runs_steps(launch_list launches) {
    EACH (i, launches)
        if (launches.at[i]->stages.at[0]->kind == STAGE_STEP) return true;
    return false;
}

void plan_while(planner *p, const stage *s) {
    const ir_node *node = s->node;
    int count = node->operands.count;
    loop_state loop = {count, p->time, NEW_ARRAY(p->memory, storage *, count),
                       NEW_ARRAY(p->memory, storage *, count)};
    for (int i = 0; i < count; i++)
        loop.state[i] = writable_copy(p, s, node->operands.at[i], may_take(p, node, i));

    int64_t trips = runs_steps(s->bodies[0]) ? -1 : ir_trip_count(node);
    int step = add_step(p, trips < 0 ? STEP_WHILE : STEP_REPEAT, 0, NULL);
    if (trips > 0) p->out->steps.at[step].trips = trips;
    if (trips < 0) {
        int test = add_step(p, STEP_BLOCK, 0, NULL);
        plan_loop_region(p, s, 0, &loop);
        program_span flag =
            add_buffers(p, 1, (storage *[]){storage_of(p, node->regions[0]->results.at[0])});
        p->out->steps.at[step].buffers = flag;
        end_step(p, test);
    }
    int body = add_step(p, STEP_BLOCK, 0, NULL);
    plan_loop_region(p, s, 1, &loop);
    for (int i = 0; i < count; i++) loop.next[i] = storage_of(p, node->regions[1]->results.at[i]);
    advance_state(p, &loop);
    end_step(p, body);
    end_step(p, step);

    keep_captures(p, s);
    for (int i = 0; i < count; i++)
        p->values[node->results.at[i]->id].storage = touch(p, loop.state[i]);
}

void plan_case(planner *p, const stage *s) {
    const ir_node *node = s->node;
    int start = p->time;
    int step = add_step(p, STEP_CASE, 1, (storage *[]){storage_of(p, node->operands.at[0])});
    EACH (i, node->results)
        p->values[node->results.at[i]->id].storage =
            new_storage(p, ir_bytes(node->results.at[i]->type), NULL);
    for (int r = 0; r < node->region_count; r++) {
        int branch = add_step(p, STEP_BLOCK, 0, NULL);
        plan_region(p, node->regions[r], s->bodies[r], true);
        EACH (i, node->results) {
            storage *given = storage_of(p, node->regions[r]->results.at[i]);
            storage *result = storage_of(p, node->results.at[i]);
            if (is_local(given, start))
                storage_merge(given, result);
            else
                add_copy(p, given, result);
        }
        end_step(p, branch);
    }
    end_step(p, step);
}
