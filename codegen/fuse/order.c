/* Moves forward the stages that shrink what has just been made, such as a weight's gradient. Left
 * where the program's results put them, they would keep every layer's arrays alive to the end, and
 * read each from memory. */
#include "codegen/fuse/passes.h"

enum { DEEPEST_HELPERS = 2 };

typedef struct {
    fusion *fused;
    const ir_region *region;
    stage_list *readers; /* by a stage's position */
    bool *is_placed;
    stage_list ordered;
} stage_order;

static stage *maker_of(const stage_order *o, const ir_value *value) {
    return value->region == o->region ? o->fused->facts[value->id].producer : NULL;
}

static bool can_move(const stage_order *o, const stage *s) {
    return s->analysis && !updates_in_place(s, 0) && !reads_host_memory(o->fused, s);
}

/* Whether all that it lacks are helpers, such as packing, that no other stage reads. */
static bool is_nearly_ready(const stage_order *o, const stage *s, int depth) {
    EACH (i, s->inputs) {
        const stage *maker = maker_of(o, s->inputs.at[i]);
        if (!maker || o->is_placed[maker->position]) continue;
        if (!depth || !stage_is_light(maker) || !can_move(o, maker) ||
            o->readers[maker->position].count > 1 || !is_nearly_ready(o, maker, depth - 1))
            return false;
    }
    return true;
}

static void place(stage_order *o, stage *s) {
    if (o->is_placed[s->position]) return;
    EACH (i, s->inputs)
        if (maker_of(o, s->inputs.at[i])) place(o, maker_of(o, s->inputs.at[i]));
    o->is_placed[s->position] = true;
    PUSH(o->fused->memory, o->ordered, s);
}

/* A reader that only helps one other stage is judged by that one. */
static void place_shrinking_readers(stage_order *o, const stage *made) {
    EACH (i, o->readers[made->position]) {
        stage *reader = o->readers[made->position].at[i];
        stage_list next = o->readers[reader->position];
        if (next.count == 1 && stage_output_bytes(reader) >= stage_output_bytes(made))
            reader = next.at[0];
        if (can_move(o, reader) && 2 * stage_output_bytes(reader) <= stage_output_bytes(made) &&
            is_nearly_ready(o, reader, DEEPEST_HELPERS))
            place(o, reader);
    }
}

stage_list order_stages(fusion *fused, stage_list stages, const ir_region *region) {
    stage_order o = {fused, region, NEW_ARRAY(fused->memory, stage_list, stages.count),
                     .is_placed = NEW_ARRAY(fused->memory, bool, stages.count)};
    EACH (i, stages) stages.at[i]->position = i;
    EACH (i, stages)
        EACH (j, stages.at[i]->inputs) {
            const stage *maker = maker_of(&o, stages.at[i]->inputs.at[j]);
            stage_list *readers = maker ? &o.readers[maker->position] : NULL;
            if (readers && (!readers->count || readers->at[readers->count - 1] != stages.at[i]))
                PUSH(fused->memory, *readers, stages.at[i]);
        }
    int visited = 0;
    EACH (i, stages) {
        place(&o, stages.at[i]);
        while (visited < o.ordered.count) place_shrinking_readers(&o, o.ordered.at[visited++]);
    }
    return o.ordered;
}
