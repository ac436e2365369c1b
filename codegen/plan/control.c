/* Plans loops and branches. Both have a state, which a region's results replace: a branch's is the
 * arrays that it is the last to read. State stays where it is if it can, trades places with its
 * successor if it is large, and is otherwise copied. */
#include "codegen/plan/planner.h"

#include "codegen/fuse/overwrites.h"
#include "ir/query.h"

typedef struct {
    int count, start; /* the time at which the loop or branch began */
    storage **state, **next;
} carried_state;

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
static bool can_swap(const carried_state *carried, int i) {
    enum { MOST_COPIED_BYTES = 256 };
    const storage *state = carried->state[i];
    const storage *next = carried->next[i];
    return next != state && next->on_host == state->on_host &&
           state->buffer.kind == BUFFER_WORKSPACE && next->buffer.kind == BUFFER_WORKSPACE &&
           state->buffer.bytes > MOST_COPIED_BYTES &&
           (is_local(next, carried->start) || count_of(next, carried->state, carried->count)) &&
           count_of(next, carried->next, carried->count) == 1;
}

static void swap_state(planner *p, const carried_state *carried, int i) {
    storage *state = carried->state[i];
    storage *next = carried->next[i];
    storage_pair(state, next);
    add_step(p, STEP_SWAP, 2, (storage *[]){state, next});
    for (int j = 0; j < carried->count; j++)
        if (carried->next[j] == state) carried->next[j] = next;
    carried->next[i] = state;
}

static bool is_replaced(const carried_state *carried, const storage *s) {
    for (int i = 0; i < carried->count; i++)
        if (carried->state[i] == s) return carried->next[i] != s;
    return false;
}

/* Makes the region's results the state, as if all at once. */
static void advance_state(planner *p, const ir_region *region, const carried_state *carried) {
    for (int i = 0; i < carried->count; i++)
        carried->next[i] = storage_of(p, region->results.at[i]);
    for (int i = 0; i < carried->count; i++) {
        storage *next = storage_find(carried->next[i]);
        if (is_local(next, carried->start) && can_follow(p, carried->state[i], next))
            storage_merge(next, carried->state[i]);
    }
    bool *swaps = NEW_ARRAY(p->memory, bool, carried->count);
    for (int i = 0; i < carried->count; i++) carried->next[i] = storage_find(carried->next[i]);
    for (int i = 0; i < carried->count; i++) swaps[i] = can_swap(carried, i);
    for (int i = 0; i < carried->count; i++) {
        storage *next = carried->next[i];
        if (swaps[i] || next == carried->state[i] || !is_replaced(carried, next)) continue;
        carried->next[i] = new_storage(p, next->buffer.bytes, NULL);
        carried->next[i]->on_host = next->on_host;
        add_copy(p, next, carried->next[i]);
    }
    for (int i = 0; i < carried->count; i++)
        if (swaps[i] && carried->next[i] != carried->state[i]) swap_state(p, carried, i);
    for (int i = 0; i < carried->count; i++)
        if (carried->next[i] != carried->state[i]) add_copy(p, carried->next[i], carried->state[i]);
}

static void plan_loop_region(planner *p, const stage *s, int which, const carried_state *loop) {
    const ir_region *region = s->node->regions[which];
    EACH (i, region->parameters) p->values[region->parameters.at[i]->id].storage = loop->state[i];
    plan_region(p, region, s->bodies[which], which == 0);
}

static void note_capture(planner *p, const stage *loop, const ir_value *value, value_list *found) {
    planned_value *planned = &p->values[value->id];
    if (value->region->depth >= loop->node->regions[0]->depth || planned->captured_by == loop)
        return;
    planned->captured_by = loop;
    PUSH(p->memory, *found, value);
}

/* The stored values from outside that a loop's regions read. */
static value_list find_captures(planner *p, const stage *loop) {
    value_list found = {0};
    for (int r = 0; r < loop->node->region_count; r++) {
        ir_values results = loop->node->regions[r]->results;
        EACH (i, results) note_capture(p, loop, stored_origin(results.at[i]), &found);
        EACH (i, loop->bodies[r])
            EACH (j, loop->bodies[r].at[i]->stages) {
                value_list inputs = loop->bodies[r].at[i]->stages.at[j]->inputs;
                EACH (k, inputs) note_capture(p, loop, inputs.at[k], &found);
            }
    }
    return found;
}

/* An argument cannot trade places, so a large one is worth taking only to update it in place. */
static bool may_take(planner *p, const stage *loop, int index) {
    const ir_value *operand = stored_origin(loop->node->operands.at[index]);
    if (p->values[operand->id].captured_by == loop) return false;
    if (ir_is(operand, IR_UNDEFINED) || storage_of(p, operand)->buffer.kind == BUFFER_WORKSPACE)
        return true;
    const ir_region *body = loop->node->regions[1];
    return region_result_source(p->fused, body, index) == body->parameters.at[index];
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
    carried_state loop = {count, p->time, NEW_ARRAY(p->memory, storage *, count),
                          NEW_ARRAY(p->memory, storage *, count)};
    value_list captures = find_captures(p, s);
    for (int i = 0; i < count; i++)
        loop.state[i] =
            writable_copy(p, s, node->operands.at[i], node->results.at[i], may_take(p, s, i));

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
    advance_state(p, node->regions[1], &loop);
    end_step(p, body);
    end_step(p, step);

    EACH (i, captures) /* they must last until the last trip */
        if (p->values[captures.at[i]->id].storage) storage_of(p, captures.at[i]);
    for (int i = 0; i < count; i++)
        p->values[node->results.at[i]->id].storage = touch(p, loop.state[i]);
}

/* A result lives in an array that some branch updates or passes through, if that is free to take.
 */
static storage *result_storage(planner *p, const stage *s, int index) {
    for (int r = 0; r < s->node->region_count; r++) {
        const ir_value *source = region_result_source(p->fused, s->node->regions[r], index);
        if (source && is_last_reader(p, s, source) && storage_of(p, source)->is_writable)
            return writable_copy(p, s, source, s->node->results.at[index], true);
    }
    return new_storage_like(p, s->node->results.at[index]);
}

void plan_case(planner *p, const stage *s) {
    const ir_node *node = s->node;
    int count = node->results.count;
    carried_state results = {count, p->time, NEW_ARRAY(p->memory, storage *, count),
                             NEW_ARRAY(p->memory, storage *, count)};
    value_list inherited = {0};
    EACH (i, s->inputs)
        if (is_last_reader(p, s, s->inputs.at[i])) PUSH(p->memory, inherited, s->inputs.at[i]);
    for (int i = 0; i < count; i++) results.state[i] = result_storage(p, s, i);

    int step = add_step(p, STEP_CASE, 1, (storage *[]){storage_of(p, node->operands.at[0])});
    for (int r = 0; r < node->region_count; r++) {
        int branch = add_step(p, STEP_BLOCK, 0, NULL);
        EACH (i, inherited) p->values[inherited.at[i]->id].heir = node->regions[r];
        plan_region(p, node->regions[r], s->bodies[r], false);
        advance_state(p, node->regions[r], &results);
        end_step(p, branch);
    }
    end_step(p, step);
    for (int i = 0; i < count; i++)
        p->values[node->results.at[i]->id].storage = touch(p, results.state[i]);
}
