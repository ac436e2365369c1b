/* Puts the stages that read an array before the one that overwrites it, where they do not depend on
 * that one. Otherwise the array would have to be copied, to keep its old elements for them. */
#include "codegen/fuse/overwrites.h"
#include "codegen/fuse/passes.h"

#include "ir/query.h"

/* These bound the time, and the depth of the recursion. */
enum { MOST_SEARCHED_STAGES = 128, DEEPEST_MOVES = 4 };

typedef enum { STAGE_WAITING, STAGE_BEING_PLACED, STAGE_PLACED } placement;

typedef struct {
    fusion *fused;
    const ir_region *region;
    table readers;     /* a stage_list, by a value's id */
    placement *placed; /* by a stage's position */
    stage_list ordered;
} reordering;

static stage *producer_of(const reordering *r, const ir_value *value) {
    return value->region == r->region ? r->fused->facts[value->id].producer : NULL;
}

static bool keeps_its_place(const stage *s) {
    return s->node && (ir_has_effect(s->node) || ir_holds_class(s->node, CLASS_COLLECTIVE));
}

static bool can_go_next(const reordering *r, const stage *s, int *searched) {
    if (r->placed[s->position] != STAGE_WAITING) return r->placed[s->position] == STAGE_PLACED;
    if (++*searched > MOST_SEARCHED_STAGES || keeps_its_place(s)) return false;
    EACH (i, s->inputs) {
        const stage *producer = producer_of(r, s->inputs.at[i]);
        if (producer && !can_go_next(r, producer, searched)) return false;
    }
    return true;
}

static void place(reordering *r, stage *s, int moves);

static void place_readers(reordering *r, stage *writer, const ir_value *array, int moves) {
    const stage_list *readers = table_find(&r->readers, &array->id, sizeof array->id);
    for (int i = 0; readers && i < readers->count; i++) {
        stage *reader = readers->at[i];
        int searched = 0;
        if (moves < DEEPEST_MOVES && can_go_next(r, reader, &searched)) place(r, reader, moves + 1);
        if (r->placed[reader->position] == STAGE_PLACED && reader->analysis)
            PUSH(r->fused->memory, writer->comes_after, reader->outputs.at[0]);
    }
}

static void place(reordering *r, stage *s, int moves) {
    if (r->placed[s->position] != STAGE_WAITING) return;
    r->placed[s->position] = STAGE_BEING_PLACED;
    EACH (i, s->inputs)
        if (producer_of(r, s->inputs.at[i])) place(r, producer_of(r, s->inputs.at[i]), moves);
    value_list arrays = s->node ? overwritten_values(r->fused, s->node) : (value_list){0};
    EACH (i, arrays) place_readers(r, s, arrays.at[i], moves);
    r->placed[s->position] = STAGE_PLACED;
    PUSH(r->fused->memory, r->ordered, s);
}

stage_list put_readers_first(fusion *fused, stage_list stages, const ir_region *region) {
    arena *memory = fused->memory;
    reordering r = {fused, region, {.memory = memory}, NEW_ARRAY(memory, placement, stages.count)};
    EACH (i, stages) {
        stage *s = stages.at[i];
        s->position = i;
        EACH (j, s->inputs) {
            void **slot = table_slot(&r.readers, &s->inputs.at[j]->id, sizeof s->inputs.at[j]->id);
            if (!*slot) *slot = NEW(memory, stage_list);
            PUSH(memory, *(stage_list *)*slot, s);
        }
    }
    EACH (i, stages) place(&r, stages.at[i], 0);
    return r.ordered;
}
