/* Chains stages into launches. Where a stage reads only the rows of its input that match its own,
 * the two can run a block of rows at a time, and what passes between them stays in cache. That one
 * rule gives row-resident softmax, packing a panel at a time, and layers that follow each other. */
#include "codegen/fuse/passes.h"

#include "codegen/fuse/extents.h"
#include "codegen/schedule.h"
#include "support/integer.h"

#include <stdlib.h>

enum { MOST_STAGES = 32, FAR_SMALLER = 8 /* points for each byte */ };

typedef struct {
    fusion *fused;
    const ir_region *region;
    launch_list launches;
    int clock; /* the last `position` */
} launch_builder;

/* Positions are even, which leaves room before each for launches that move up. */
static int next_position(launch_builder *c) {
    return c->clock += 2;
}

static launch *launch_of(const launch_builder *c, const ir_value *value) {
    const stage *producer = c->fused->facts[value->id].producer;
    return producer && value->region == c->region ? producer->launch : NULL;
}

static bool can_chain(const launch_builder *c, const stage *s) {
    return c->fused->target->schedule->can_chain(s);
}

static bool shares_rows(const launch_builder *c, const launch *l, const stage *s, int64_t rows) {
    EACH (i, s->inputs) {
        const ir_value *input = s->inputs.at[i];
        if (launch_of(c, input) != l) continue;
        if (!accesses_own_rows(s, input, rows) ||
            !accesses_own_rows(c->fused->facts[input->id].producer, input, rows))
            return false;
    }
    return true;
}

static int64_t launch_rows(const launch *l) {
    return l->rows ? l->rows : stage_rows(l->stages.at[0]);
}

/* The most rows that the launch and the stage can share, or 0. */
static int64_t common_rows(const launch_builder *c, const launch *l, const stage *s) {
    int64_t own = stage_rows(s);
    for (int d = s->analysis->row_rank - 1; d >= 0; own /= s->analysis->row_sizes[d--]) {
        int64_t rows = gcd_i64(launch_rows(l), own);
        if (rows > 1 && shares_rows(c, l, s, rows)) return rows;
    }
    return 0;
}

/* Launches that have moved up may share a position, and then run in any order. */
static bool may_run_after(const launch *source, const launch *l) {
    return source && source != l && source->position >= l->position;
}

static bool is_after_inputs(const launch_builder *c, const launch *l, const stage *s) {
    EACH (i, s->inputs)
        if (may_run_after(launch_of(c, s->inputs.at[i]), l)) return false;
    return true;
}

/* Whether a later launch could run just before `l`: it reads nothing as late, and overwrites
 * nothing. */
static bool can_go_before(const launch_builder *c, const launch *later, const launch *l) {
    EACH (i, later->stages) {
        const stage *s = later->stages.at[i];
        if (s->kind != STAGE_LOOPS || s->node || s->comes_after.count) return false;
        EACH (j, s->inputs) {
            const launch *source = launch_of(c, s->inputs.at[j]);
            if (source && source != later && source->position >= l->position - 1) return false;
        }
    }
    return true;
}

/* Whether the stage's other inputs could be made before a launch that cannot move. Only small ones
 * are worth having early. */
static bool can_be_after_inputs(const launch_builder *c, const launch *l, const stage *s) {
    EACH (i, s->inputs) {
        const launch *source = launch_of(c, s->inputs.at[i]);
        if (!may_run_after(source, l)) continue;
        if (!can_go_before(c, source, l)) return false;
        EACH (j, source->stages)
            if (stage_output_bytes(source->stages.at[j]) > stage_points(s) / FAR_SMALLER)
                return false;
    }
    return true;
}

static void put_after_inputs(launch_builder *c, launch *l, const stage *s) {
    if (is_after_inputs(c, l, s)) return;
    if (!l->is_read) {
        l->position = next_position(c);
        return;
    }
    EACH (i, s->inputs) {
        launch *source = launch_of(c, s->inputs.at[i]);
        if (may_run_after(source, l)) source->position = l->position - 1;
    }
}

static int64_t passed_bytes(const launch_builder *c, const launch *l, const stage *s) {
    int64_t bytes = 0;
    EACH (i, s->inputs)
        if (launch_of(c, s->inputs.at[i]) == l) bytes += ir_bytes(s->inputs.at[i]->type);
    return bytes;
}

/* Joins the launch that passes it the most, of those that it can. */
static launch *join(launch_builder *c, const stage *s) {
    const codegen_target *target = c->fused->target;
    launch *best = NULL;
    int64_t best_bytes = 0;
    int64_t best_rows = 0;
    EACH (i, s->inputs) {
        launch *l = launch_of(c, s->inputs.at[i]);
        if (!l || !can_chain(c, l->stages.at[0]) || l->stages.count == MOST_STAGES) continue;
        if (differ_in_extents(c->fused, l, s)) continue;
        if (l->is_read && !can_be_after_inputs(c, l, s)) continue;
        int64_t bytes = passed_bytes(c, l, s);
        int64_t rows = bytes > best_bytes ? common_rows(c, l, s) : 0;
        if (!rows || !target->schedule->fits(target, l, s, rows, bytes)) continue;
        best = l;
        best_bytes = bytes;
        best_rows = rows;
    }
    if (!best) return NULL;
    put_after_inputs(c, best, s);
    best->rows = best_rows;
    return best;
}

static void place(launch_builder *c, stage *s) {
    arena *memory = c->fused->memory;
    EACH (i, s->comes_after) {
        launch *reader = launch_of(c, s->comes_after.at[i]);
        if (reader) reader->is_read = true;
    }
    launch *l = can_chain(c, s) && !reads_host_memory(c->fused, s) ? join(c, s) : NULL;
    if (!l) {
        l = NEW(memory, launch);
        l->position = next_position(c);
        PUSH(memory, c->launches, l);
    }
    PUSH(memory, l->stages, s);
    s->launch = l;
    l->is_read |= s->frees_many; /* either way, it must not move later */
    EACH (i, s->outputs) c->fused->facts[s->outputs.at[i]->id].in_block = true;
    EACH (i, s->inputs) {
        launch *source = launch_of(c, s->inputs.at[i]);
        if (!source || source == l) continue;
        source->is_read = true;
        c->fused->facts[s->inputs.at[i]->id].in_block = false;
    }
}

static int by_position(const void *a, const void *b) {
    return (*(launch *const *)a)->position - (*(launch *const *)b)->position;
}

launch_list form_launches(fusion *fused, stage_list stages, const ir_region *region) {
    launch_builder c = {.fused = fused, .region = region};
    EACH (i, stages) place(&c, stages.at[i]);
    EACH (i, region->results)
        fused->facts[stored_origin(region->results.at[i])->id].in_block = false;
    EACH (i, stages)
        EACH (j, stages.at[i]->outputs) {
            const stage *s = stages.at[i];
            bool *in_block = &fused->facts[s->outputs.at[j]->id].in_block;
            *in_block = *in_block && s->launch->rows &&
                        accesses_own_rows(s, s->outputs.at[j], s->launch->rows);
        }
    if (c.launches.count)
        qsort((void *)c.launches.at, (size_t)c.launches.count, sizeof(launch *), by_position);
    return c.launches;
}
