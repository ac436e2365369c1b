/* Chooses which runs of steps become persistent kernels. Regions are weighed from the inside out,
 * so that a loop is compared with the best that can be made of its parts. */
#include "codegen/gpu/persistent/persistent.h"

#include <limits.h>
#include <math.h>

/* Outside loops, fewer launches than this take about as long as the host does to make a call. */
enum { MANY_STEPS = 24 };

typedef struct {
    task_list all;
    const program_step *steps;
    double *cycles_apart; /* by step: the least that it takes without its neighbours */
    int *run_end;         /* by step: of the run that starts there, or 0 */
    bool *has_one_block;  /* likewise */
    /* Overlap moves launches about, and must not change the order of any sum. */
    bool joins_neighbours;
    run trial;
} run_finder;

/* The steps of one region that no run has taken yet, and a run among them. */
typedef struct {
    const int *steps; /* and then the region's end */
    int first_free, count;
    int first, end; /* among those */
    int region_end_time;
    double gain;
} candidate;

static double cycles_together(run_finder *f, int first_step, int end_step, int region_end_time) {
    f->trial.first_step = first_step;
    f->trial.end_step = end_step;
    f->trial.region_end_time = region_end_time;
    return shape_run(&f->trial);
}

static bool try_bounds(run_finder *f, candidate *c, int first, int end) {
    double gain = -cycles_together(f, c->steps[first], c->steps[end], c->region_end_time);
    for (int i = first; i < end; i++) gain += f->cycles_apart[c->steps[i]];
    if (gain <= c->gain) return false;
    c->first = first;
    c->end = end;
    c->gain = gain;
    return true;
}

/* By leaps that double while they gain. One step alone may lose, as a swap does, where a few gain.
 */
static void extend(run_finder *f, candidate *c, bool is_forwards) {
    enum { FARTHEST_LOOK = 4 };
    for (int leap = 1, gained_by = 0;;) {
        int room = is_forwards ? c->count - c->end : c->first - c->first_free;
        if (!room) return;
        int taken = leap < room ? leap : room;
        int first = is_forwards ? c->first : c->first - taken;
        if (try_bounds(f, c, first, is_forwards ? c->end + taken : c->end)) {
            gained_by = leap;
            leap *= 2;
        } else if (gained_by) {
            gained_by = 0;
            leap = 1;
        } else if (leap < FARTHEST_LOOK && taken < room) {
            leap *= 2;
        } else {
            return;
        }
    }
}

static double weigh_region(run_finder *f, int first, int end, int end_time, bool is_in_loop);

/* Notes a loop or a branch as a run by itself, if that is best. */
static double weigh_step(run_finder *f, int step, int region_end_time, bool is_in_loop) {
    const program_step *own = &f->steps[step];
    double cycles = launched_cycles(&f->all, step);
    if (own->end == step + 1) return cycles;
    is_in_loop |= own->kind != STEP_CASE;
    for (int block = step + 1; block < own->end; block = f->steps[block].end)
        cycles += weigh_region(f, block + 1, f->steps[block].end,
                               f->all.p->origins.at[block].last_time, is_in_loop);
    double together = cycles_together(f, step, own->end, region_end_time);
    if (together >= cycles) return cycles;
    f->run_end[step] = own->end;
    return together;
}

static double weigh_region(run_finder *f, int first, int end, int end_time, bool is_in_loop) {
    LIST(int) steps = {0};
    double cycles = 0;
    for (int step = first; step < end; step = f->steps[step].end) {
        PUSH(f->all.memory, steps, step);
        cycles += f->cycles_apart[step] = weigh_step(f, step, end_time, is_in_loop);
    }
    PUSH(f->all.memory, steps, end);
    candidate c = {steps.at, 0, steps.count - 1, .region_end_time = end_time};
    for (int i = 0; f->joins_neighbours && i < c.count; i = c.end) {
        c.first = i;
        c.end = i + 1;
        c.gain = 0;
        bool is_run = f->run_end[steps.at[i]];
        if (!is_run && !is_in_loop && c.count < MANY_STEPS) continue;
        /* A large launch that runs once is left to its own kernel, which suits it better. */
        f->trial.has_one_block = !is_run && !is_in_loop;
        extend(f, &c, true);
        if (is_run) extend(f, &c, false);
        bool has_one_block = f->trial.has_one_block;
        f->trial.has_one_block = false;
        if (!is_run && c.gain == 0) continue;
        f->has_one_block[steps.at[c.first]] = has_one_block;
        f->run_end[steps.at[c.first]] = steps.at[c.end];
        c.first_free = c.end;
        cycles -= c.gain;
    }
    return cycles;
}

static void replace_runs(run_finder *f, step_editor *editor, int first, int end, int end_time) {
    for (int step = first; step < end;) {
        int next = f->run_end[step] ? f->run_end[step] : f->steps[step].end;
        if (f->run_end[step]) {
            f->trial.has_one_block = f->has_one_block[step];
            double cycles = cycles_together(f, step, next, end_time);
            ENSURE(isfinite(cycles));
            add_run_steps(&f->trial);
            replace_steps(editor, step, next);
        } else {
            for (int block = step + 1; block < next; block = f->steps[block].end)
                replace_runs(f, editor, block + 1, f->steps[block].end,
                             f->all.p->origins.at[block].last_time);
        }
        step = next;
    }
}

static bool has_step(const program *planned, program_step_kind kind) {
    EACH (i, planned->steps)
        if (planned->steps.at[i].kind == (int32_t)kind) return true;
    return false;
}

void make_persistent_kernels(planner *p) {
    bool is_wanted = p->fused->target->costs.persistent.launch_cycles > 0;
    if (!is_wanted || (!has_step(p->out, STEP_BLOCK) && p->out->steps.count < MANY_STEPS)) return;
    arena *memory = arena_child(p->memory);
    int count = p->out->steps.count;
    run_finder f = {list_tasks(memory, p),
                    COPY_ARRAY(memory, program_step, p->out->steps.at, count),
                    NEW_ARRAY(memory, double, count), NEW_ARRAY(memory, int, count),
                    NEW_ARRAY(memory, bool, count)};
    f.trial.all = &f.all;
    f.joins_neighbours = !has_step(p->out, STEP_COLLECTIVE) && !has_step(p->out, STEP_START);
    weigh_region(&f, 0, count, INT_MAX, false);
    step_editor editor = begin_edits(p);
    replace_runs(&f, &editor, 0, count, INT_MAX);
    end_edits(&editor);
    arena_release(memory);
}
