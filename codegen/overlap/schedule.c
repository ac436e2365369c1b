/* Starts each collective as soon as its turn and its operands have come, and puts off whatever
 * waits for it while there is other work. Collectives end in the order in which they started. */
#include "codegen/overlap/turns.h"

#include "codegen/fuse/overwrites.h"
#include "codegen/kernel_op.h"
#include "ir/query.h"
#include "program/program.h"
#include "support/integer.h"

#include <stdlib.h>

enum {
    LOOK_AHEAD = 32, /* launches among which other work is sought */
    MOST_PULLED = 4, /* launches that are brought forward so that a collective can start */
};

typedef enum { TASK_WAITING, TASK_RUNNING, TASK_DONE } task_state;

typedef struct task {
    launch *launch;
    const ir_node *transfer; /* NULL unless it is a collective */
    LIST(struct task *) after;
    task_state state;
    bool is_listed;
    /* Of a collective. */
    int segment, turn;
    int64_t early_bytes;
    double flops_at_start;
    bool is_hidden;
} task;

typedef LIST(task *) task_list;

typedef struct {
    fusion *fused;
    const ir_region *region;
    task *tasks;         /* by a launch's position */
    task_list transfers; /* in the order of their turns */
    int started, ended;  /* of those */
    int64_t early_bytes, budget;
    double least_flops; /* that are worth splitting a collective for */
    double flops;       /* of all that is placed */
    task_list order;    /* a collective is there twice */
} scheduler;

static double launch_flops(const launch *l) {
    double flops = 0;
    EACH (i, l->stages) {
        const stage *s = l->stages.at[i];
        double each = s->cost;
        if (s->kernel_op && s->kernel_op->flops) each += s->kernel_op->flops(s->node);
        flops += each * (double)stage_points(s);
        int64_t trips = s->node && s->node->op == IR_WHILE ? ir_trip_count(s->node) : 1;
        for (int r = 0; s->bodies && r < s->node->region_count; r++)
            EACH (j, s->bodies[r])
                flops += (double)max_i64(trips, 1) * launch_flops(s->bodies[r].at[j]);
    }
    return flops;
}

static void add_dependency(const scheduler *c, task *later, task *earlier) {
    if (earlier && earlier != later) PUSH(c->fused->memory, later->after, earlier);
}

/* Whatever overwrites an array stays after those that read it, or it would need a copy. */
static void follow_data(const scheduler *c, task *own, const stage *s, table *readers) {
    arena *memory = c->fused->memory;
    value_list overwritten = s->node ? overwritten_values(c->fused, s->node) : (value_list){0};
    EACH (i, overwritten) {
        const task_list *earlier = table_find(readers, &overwritten.at[i]->id, sizeof(int));
        for (int j = 0; earlier && j < earlier->count; j++) add_dependency(c, own, earlier->at[j]);
    }
    EACH (i, s->inputs) {
        const ir_value *input = s->inputs.at[i];
        const stage *producer = c->fused->facts[input->id].producer;
        if (producer && input->region == c->region)
            add_dependency(c, own, &c->tasks[producer->launch->position]);
        /* A collective may have a later turn than one that needs the new array. */
        if (own->transfer) continue;
        void **slot = table_slot(readers, &input->id, sizeof input->id);
        if (!*slot) *slot = NEW(memory, task_list);
        PUSH(memory, *(task_list *)*slot, own);
    }
}

static int by_turn(const void *a, const void *b) {
    const task *x = *(task *const *)a, *y = *(task *const *)b;
    if (x->segment != y->segment) return x->segment - y->segment;
    if (x->turn != y->turn) return x->turn < y->turn ? -1 : 1;
    return x->launch->position - y->launch->position;
}

static bool is_given_to_next_trip(const scheduler *c, const ir_node *transfer) {
    return c->region->parent && c->fused->facts[transfer->results.at[0]->id].is_result;
}

/* Effects keep their order. No collective passes a loop or a branch that has some of its own. */
static void make_tasks(scheduler *c, launch_list launches, const table *turns) {
    table readers = {.memory = c->fused->memory};
    task *last_effect = NULL, *last_fence = NULL;
    int segment = 0, fenced = 0;
    EACH (i, launches) launches.at[i]->position = i;
    EACH (i, launches) {
        task *own = &c->tasks[i];
        own->launch = launches.at[i];
        const ir_node *node = own->launch->stages.at[0]->node;
        if (node && is_transfer(node)) {
            *own = (task){own->launch, node, .segment = segment, .turn = turn_of(turns, node)};
            if (!is_given_to_next_trip(c, node)) own->early_bytes = max_i64(growth_bytes(node), 0);
            add_dependency(c, own, last_fence);
            PUSH(c->fused->memory, c->transfers, own);
        } else if (node && node->region_count && ir_holds_class(node, CLASS_COLLECTIVE)) {
            while (fenced < c->transfers.count) add_dependency(c, own, c->transfers.at[fenced++]);
            add_dependency(c, own, last_fence);
            last_fence = own;
            segment++;
        }
        if (node && ir_has_effect(node)) {
            add_dependency(c, own, last_effect);
            last_effect = own;
        }
        EACH (j, own->launch->stages) follow_data(c, own, own->launch->stages.at[j], &readers);
    }
}

static void list_after_inputs(scheduler *c, task *own) {
    if (own->is_listed) return;
    own->is_listed = true;
    EACH (i, own->after) list_after_inputs(c, own->after.at[i]);
    if (own->transfer) PUSH(c->fused->memory, c->transfers, own);
}

/* Fusion may have joined what one needs with what waits for another, which then goes first. */
static void sort_transfers(scheduler *c) {
    task_list wanted = c->transfers;
    qsort((void *)wanted.at, (size_t)wanted.count, sizeof(task *), by_turn);
    c->transfers = (task_list){0};
    EACH (i, wanted) list_after_inputs(c, wanted.at[i]);
}

static void end_oldest(scheduler *c) {
    task *oldest = c->transfers.at[c->ended++];
    oldest->state = TASK_DONE;
    oldest->is_hidden = c->flops - oldest->flops_at_start > c->least_flops;
    c->early_bytes -= oldest->early_bytes;
    PUSH(c->fused->memory, c->order, oldest);
}

/* With all that it depends on. A collective is only started. */
static void place(scheduler *c, task *own) {
    while (own->transfer && own->state == TASK_WAITING && c->transfers.at[c->started] != own)
        place(c, c->transfers.at[c->started]);
    if (own->state != TASK_WAITING) return;
    EACH (i, own->after) place(c, own->after.at[i]);
    EACH (i, own->after)
        while (own->after.at[i]->state == TASK_RUNNING) end_oldest(c);
    if (own->transfer) {
        if (c->started - c->ended == MOST_STARTED_COLLECTIVES) end_oldest(c);
        c->started++;
        c->early_bytes += own->early_bytes;
        own->flops_at_start = c->flops;
    } else {
        c->flops += launch_flops(own->launch);
    }
    own->state = own->transfer ? TASK_RUNNING : TASK_DONE;
    PUSH(c->fused->memory, c->order, own);
}

/* Whether it can be placed after no more than `pulls` other launches, with no wait. */
static bool is_within_reach(const task *own, int *pulls) {
    EACH (i, own->after) {
        const task *earlier = own->after.at[i];
        if (earlier->state == TASK_DONE) continue;
        if (earlier->transfer || --*pulls < 0 || !is_within_reach(earlier, pulls)) return false;
    }
    return true;
}

static void start_what_is_ready(scheduler *c) {
    while (c->started < c->transfers.count && c->started - c->ended < MOST_STARTED_COLLECTIVES) {
        task *next = c->transfers.at[c->started];
        bool fits = !next->early_bytes || c->early_bytes + next->early_bytes <= c->budget;
        if (!fits || !is_within_reach(next, &(int){MOST_PULLED})) return;
        place(c, next);
    }
}

static task *find_ready_work(const scheduler *c, int first, int count) {
    for (int i = first; i < count && i < first + LOOK_AHEAD; i++) {
        task *own = &c->tasks[i];
        if (own->state == TASK_WAITING && !own->transfer && is_within_reach(own, &(int){0}))
            return own;
    }
    return NULL;
}

static bool waits_for_running(const task *own) {
    EACH (i, own->after)
        if (own->after.at[i]->state == TASK_RUNNING) return true;
    return false;
}

static void place_all(scheduler *c, int count) {
    for (int first = 0; first < count;) {
        start_what_is_ready(c);
        task *next = &c->tasks[first];
        if (next->state != TASK_WAITING) {
            first++;
            continue;
        }
        if (waits_for_running(next)) next = find_ready_work(c, first, count);
        if (next)
            place(c, next);
        else
            end_oldest(c);
    }
    while (c->ended < c->started) end_oldest(c);
}

/* A collective with little to hide behind is done whole where it would have started. */
static launch_list list_launches(const scheduler *c) {
    arena *memory = c->fused->memory;
    launch_list launches = {0};
    int running = 0;
    EACH (i, c->order) {
        task *own = c->order.at[i];
        launch *l = own->launch;
        bool is_second = own->state == TASK_WAITING;
        own->state = TASK_WAITING;
        if (is_second && !own->is_hidden) continue;
        if (is_second) {
            l = COPY_ARRAY(memory, launch, l, 1);
            l->part = LAUNCH_WAIT;
            l->left_running = --running;
        } else if (own->is_hidden) {
            l->part = LAUNCH_START;
            running++;
        }
        PUSH(memory, launches, l);
    }
    return launches;
}

static launch_list overlap_in_region(fusion *fused, const ir_region *region, launch_list launches,
                                     const table *turns, int64_t least_flops) {
    EACH (i, launches) {
        const stage *s = launches.at[i]->stages.at[0];
        for (int r = 0; s->bodies && r < s->node->region_count; r++)
            s->bodies[r] =
                overlap_in_region(fused, s->node->regions[r], s->bodies[r], turns, least_flops);
    }
    scheduler c = {fused, region, NEW_ARRAY(fused->memory, task, launches.count),
                   .budget = early_bytes_budget(region), .least_flops = (double)least_flops};
    make_tasks(&c, launches, turns);
    if (!c.transfers.count) return launches;
    sort_transfers(&c);
    place_all(&c, launches.count);
    return list_launches(&c);
}

void overlap_collectives(fusion *fused, const table *turns, int64_t least_flops) {
    fused->main = overlap_in_region(fused, fused->module->main, fused->main, turns, least_flops);
}
