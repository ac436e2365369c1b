/* Lays storages out by a sweep over time, with a list of the holes that dead ones leave. */
#include "codegen/plan/storage.h"

#include "support/integer.h"

#include <stdlib.h>
#include <string.h>

storage *storage_find(storage *s) {
    while (s->merged) s = s->merged;
    return s;
}

static storage *first_partner(storage *s) {
    while (s->partner) s = s->partner;
    return s;
}

static void cover(storage *s, const storage *other) {
    if (other->first < s->first) s->first = other->first;
    if (other->last > s->last) s->last = other->last;
}

void storage_pair(storage *a, storage *b) {
    a->is_swapped = b->is_swapped = true;
    if (first_partner(a) != first_partner(b)) first_partner(b)->partner = first_partner(a);
}

void storage_merge(storage *from, storage *into) {
    if (from->is_swapped) storage_pair(into, from);
    cover(into, from);
    from->merged = into;
}

typedef struct {
    int64_t position, bytes;
} hole;

/* In order of position, and never touching. The last one has no end. */
typedef LIST(hole) hole_list;

/* Large buffers are staggered, so that equal offsets in them do not share a cache set. With an odd
 * number of lines, like buffers in a row go through all the sets. */
static int64_t footprint(const storage *s) {
    enum { PAGE = 4096, STAGGER = 5 * PROGRAM_ALIGNMENT };
    int64_t bytes = round_up(s->buffer.bytes, PROGRAM_ALIGNMENT);
    return bytes < PAGE ? bytes : (bytes + STAGGER) | PROGRAM_ALIGNMENT;
}

static void remove_hole(hole_list *holes, int at) {
    memmove(&holes->at[at], &holes->at[at + 1], (size_t)(--holes->count - at) * sizeof(hole));
}

static int64_t take(hole_list *holes, int64_t bytes) {
    int best = holes->count - 1;
    EACH (i, *holes)
        if (holes->at[i].bytes >= bytes && holes->at[i].bytes < holes->at[best].bytes) best = i;
    hole *found = &holes->at[best];
    if (found->bytes <= bytes && best == holes->count - 1)
        error_raise(WF_ERROR_LIMIT, "the program's workspace is past the limit of 2^63 bytes");
    int64_t position = found->position;
    found->position += bytes;
    found->bytes -= bytes;
    if (!found->bytes) remove_hole(holes, best);
    return position;
}

static void give_back(arena *memory, hole_list *holes, hole freed) {
    int at = 0;
    while (holes->at[at].position < freed.position) at++;
    PUSH(memory, *holes, freed);
    memmove(&holes->at[at + 1], &holes->at[at], (size_t)(holes->count - 1 - at) * sizeof(hole));
    holes->at[at] = freed;
    for (int i = at; i >= 0 && i >= at - 1; i--) {
        if (holes->at[i].position + holes->at[i].bytes != holes->at[i + 1].position) continue;
        holes->at[i].bytes += holes->at[i + 1].bytes;
        remove_hole(holes, i + 1);
    }
}

typedef struct {
    int time, order;
    storage *subject;
} event;

/* At one time, every beginning comes before every end. */
static int by_time(const void *a, const void *b) {
    const event *x = a;
    const event *y = b;
    return x->time != y->time ? x->time - y->time : x->order - y->order;
}

int64_t storage_lay_out(arena *memory, storage_list list, int64_t start) {
    EACH (i, list) cover(first_partner(list.at[i]), list.at[i]);
    event *events = NEW_ARRAY(memory, event, 2 * list.count);
    EACH (i, list) {
        const storage *span = first_partner(list.at[i]);
        events[i] = (event){span->first, i, list.at[i]};
        events[list.count + i] = (event){span->last, list.count + i, list.at[i]};
    }
    qsort(events, 2 * (size_t)list.count, sizeof *events, by_time);
    hole_list holes = {0};
    PUSH(memory, holes, (hole){start, INT64_MAX - start});
    int64_t end = start;
    for (int i = 0; i < 2 * list.count; i++) {
        storage *s = events[i].subject;
        if (!footprint(s)) continue;
        if (events[i].order < list.count) {
            s->buffer.position = take(&holes, footprint(s));
            end = max_i64(end, s->buffer.position + footprint(s));
        } else {
            give_back(memory, &holes, (hole){s->buffer.position, footprint(s)});
        }
    }
    return end;
}
