/* A block's threads as teams. */
#include "codegen/gpu/team.h"

#include "support/integer.h"

enum { SLOT_ALIGNMENT = 16 }; /* bytes */

/* From one member's thread to the next one's. */
static int64_t pitch_of(team_shape shape) {
    return shape.are_together ? 1 : shape.count;
}

int64_t part_size(team_shape shape) {
    return clamp_i64(WARP / pitch_of(shape), 1, shape.size);
}

static int64_t slot_bytes(team_shape shape, int lanes, const ir_value *value) {
    int64_t parts = shape.count * shape.size / part_size(shape);
    return round_up(parts * lanes * dtype_size(value->type.dtype), SLOT_ALIGNMENT);
}

int64_t exchanged_bytes(const stage *s, team_shape shape, int lanes) {
    if (part_size(shape) == shape.size) return 0;
    int64_t bytes = 0;
    if (s->node)
        EACH (i, s->node->results) bytes += slot_bytes(shape, lanes, s->node->results.at[i]);
    EACH (i, s->reductions)
        EACH (j, s->reductions.at[i]->results)
            bytes += slot_bytes(shape, lanes, s->reductions.at[i]->results.at[j]);
    return bytes;
}

team_shape with_small_exchange(const stage *s, team_shape shape, int lanes) {
    enum { MOST_BYTES = 16 << 10 };
    while (exchanged_bytes(s, shape, lanes) > MOST_BYTES) {
        shape.size /= 2;
        shape.count *= 2;
    }
    return shape;
}

team team_of(const grid *g, team_shape shape, int lanes, k_value *exchange) {
    team t = {g, shape, .running = running_values_of(g->e), .lanes = lanes, .exchange = exchange};
    if (shape.are_together)
        t.index = affine_divide(g->space, g->thread, shape.size, &t.member);
    else
        t.member = affine_divide(g->space, g->thread, shape.count, &t.index);
    t.part = affine_divide(g->space, t.member, part_size(shape), &t.within_part);
    return t;
}

k_value **team_list(const team *t) {
    return NEW_ARRAY(t->g->k->memory, k_value *, t->running.values.count);
}

k_value **team_variables(const team *t, k_value *const *initial, int lanes) {
    k_value **variables = team_list(t);
    EACH (i, t->running.values) variables[i] = k_variable(initial[i], lanes);
    return variables;
}

k_value **team_get(const team *t, k_value *const *variables) {
    k_value **values = team_list(t);
    EACH (i, t->running.values) values[i] = k_get(variables[i]);
    return values;
}

void team_set(const team *t, k_value *const *variables, k_value *const *values) {
    EACH (i, t->running.values) k_set(variables[i], values[i]);
}

k_value **team_lane(const team *t, k_value *const *values, int lane) {
    k_value **own = team_list(t);
    EACH (i, t->running.values) own[i] = k_extract(values[i], lane);
    return own;
}

k_value **team_select(const team *t, k_value *condition, k_value *const *yes, k_value *const *no) {
    k_value **chosen = team_list(t);
    EACH (i, t->running.values) chosen[i] = k_select(condition, yes[i], no[i]);
    return chosen;
}

k_value **team_combine(const team *t, k_value *const *earlier, k_value *const *later) {
    k_value **both = team_list(t);
    EACH (i, t->running.values) both[i] = earlier[i];
    running_combine(t->g->e, t->running, both, later);
    return both;
}

k_value **team_from_member(const team *t, k_value *const *values, affine distance) {
    const grid *g = t->g;
    affine thread = grid_offset(g, distance, pitch_of(t->shape), g->thread);
    k_value *source = k_and(affine_emit(g->space, thread, WF_I32), k_int(g->k, WF_I32, WARP - 1));
    k_value **theirs = team_list(t);
    EACH (i, t->running.values) theirs[i] = k_from_thread(values[i], source);
    return theirs;
}

static k_address slot_of(const team *t, int position, affine part) {
    const grid *g = t->g;
    int64_t before = 0;
    for (int i = 0; i < position; i++)
        before += slot_bytes(t->shape, t->lanes, t->running.values.at[i]);
    affine slot = grid_offset(g, part, t->shape.count, t->index);
    return affine_address(g->space, k_advance(WF_U8, t->exchange, k_index(g->k, before)),
                          t->running.values.at[position]->type.dtype,
                          grid_offset(g, slot, t->lanes, affine_lane(g->space, t->lanes)));
}

void team_publish(const team *t, k_value *const *values, int64_t within_part) {
    const grid *g = t->g;
    k_value *is_chosen = affine_within(g->space, t->within_part, within_part, within_part + 1);
    if (is_chosen) k_if(is_chosen, false);
    EACH (i, t->running.values) k_store(slot_of(t, i, t->part), values[i]);
    if (is_chosen) k_end(g->k);
    k_barrier(g->k);
}

k_value **team_published(const team *t, affine part) {
    k_value **values = team_list(t);
    EACH (i, t->running.values)
        values[i] = k_load(t->running.values.at[i]->type.dtype, slot_of(t, i, part));
    return values;
}
