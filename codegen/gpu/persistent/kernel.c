/* Writes a run's kernel: its loops and branches, the barriers between its tasks, and the copies
 * into shared memory and out of it. */
#include "codegen/gpu/persistent/persistent.h"

#include "support/integer.h"

#include <math.h>

/* Barriers. An access is noted with the epoch in which it was made. */

static void end_solo(run_writer *w) {
    if (w->solo.number) k_end(w->k);
    w->solo = (solo){0};
}

void run_barrier(run_writer *w) {
    end_solo(w);
    if (w->has_pending) (w->run->threads == WARP ? k_warp_barrier : k_barrier)(w->k);
    w->has_pending = false;
    w->next_thread = 0;
    w->epoch++;
}

static bool must_wait(const run_writer *w, const run_array *a, bool writes) {
    return a->write_epoch == w->epoch || (writes && a->read_epoch == w->epoch);
}

static void note_access(run_writer *w, run_array *a, bool writes) {
    bool is_pending = a->read_epoch == w->epoch || a->write_epoch == w->epoch;
    a->solo = !is_pending || a->solo == w->solo.number ? w->solo.number : 0;
    *(writes ? &a->write_epoch : &a->read_epoch) = w->epoch;
    w->has_pending = true;
}

void await_array(run_writer *w, run_array *a, bool writes) {
    if (must_wait(w, a, writes)) run_barrier(w);
    note_access(w, a, writes);
}

void note_accesses(run_writer *w, const task *t) {
    EACH (i, t->uses) note_access(w, t->uses.at[i].array, t->uses.at[i].writes);
}

/* What is worked out from a variable stays in its task, and holds no register outside it. */
static void read_block_index(run_writer *w) {
    w->block = affine_of(w->space, k_get(w->block_variable), (interval){0, w->run->blocks - 1});
}

/* Waits if it must, and notes the accesses. A task for one thread joins the solo that is under way,
 * unless that is long and another warp could do it meanwhile. */
static void begin_task(run_writer *w, const task *t, bool is_solo) {
    enum { LONG_SOLO_INSTRUCTIONS = 256 };
    bool follows_solo = false, follows_others = false;
    EACH (i, t->uses) {
        const run_array *a = t->uses.at[i].array;
        if (!must_wait(w, a, t->uses.at[i].writes)) continue;
        bool is_same_thread = is_solo && a->solo && a->solo == w->solo.number;
        follows_solo |= is_same_thread;
        follows_others |= !is_same_thread;
    }
    bool is_long = w->solo.instructions > LONG_SOLO_INSTRUCTIONS;
    if (follows_others) run_barrier(w);
    if (!is_solo || (is_long && !follows_solo)) end_solo(w);
    if (is_solo && !w->solo.number) {
        open_threads(w, take_threads(w, 1), 1);
        w->solo.number = ++w->solo_count;
    }
    if (w->solo.number) w->solo.instructions += t->instructions;
    note_accesses(w, t);
    read_block_index(w);
}

/* Arrays. */

static k_value *add_parameter(run_writer *w, storage *s, bool is_constant) {
    PUSH(w->run->all->p->memory, w->parameters, s);
    return k_buffer(w->k, w->parameters.count - 1, is_constant);
}

/* A block's rows in shared memory are indexed as if all were there. */
static k_value *buffer_of(run_writer *w, run_array *a) {
    if (a->shared_offset < 0) {
        if (!a->global) a->global = add_parameter(w, a->storage, !a->is_written);
        return a->global;
    }
    affine start =
        affine_scale(w->space, w->block, -a->stride * w->run->block_rows, a->shared_offset);
    return k_advance(WF_U8, w->shared, affine_emit(w->space, start, WF_I64));
}

/* The block's share of an array like `a`, in the widest words that fit its pieces. */
static void move_words(run_writer *w, const run_array *a, k_value *from, k_value *to, bool trades) {
    int64_t bytes = a->storage->buffer.bytes;
    if (!bytes) return;
    int64_t piece = a->stride ? a->stride : bytes, rows = a->stride ? w->run->rows : 1;
    int size = (int)gcd_i64(piece, w->k->target->vector_bytes);
    wf_dtype dtype = dtype_of(KIND_UNSIGNED, (int)min_i64(size, 4));
    int lanes = size / dtype_size(dtype);
    ir_ints shape = IR_INTS(bytes / (piece * rows), rows, piece / size);
    const k_block *outside = w->k->current;
    affine point[3];
    open_points(w, shape, a->stride ? 1 : UNDIVIDED, point);
    affine offset = affine_add_scaled(w->space, affine_lane(w->space, lanes),
                                      affine_flatten(w->space, shape, point), lanes);
    k_address source = affine_address(w->space, from, dtype, offset);
    k_address destination = affine_address(w->space, to, dtype, offset);
    k_value *x = k_load(dtype, source);
    if (trades) k_store(source, k_load(dtype, destination));
    k_store(destination, x);
    k_end_to(w->k, outside);
}

static void begin_moving(run_writer *w, run_array *a, bool writes) {
    array_use use = {a, .writes = writes};
    begin_task(w, &(task){.uses = {&use, 1}, .instructions = 1}, is_one_word(a));
}

static void bring_in(run_writer *w, run_array *a) {
    planner *p = w->run->all->p;
    storage *source = a->storage;
    if (needs_spare(w->run, a)) {
        source = new_storage(p, source->buffer.bytes, NULL);
        keep_between(source, w->run->first_time, w->run->last_time);
        int step = add_step(p, STEP_COPY, 2, (storage *[]){a->storage, source});
        p->out->steps.at[step].copied_bytes = source->buffer.bytes;
    }
    begin_moving(w, a, true);
    move_words(w, a, k_unchanging(add_parameter(w, source, true)), buffer_of(w, a), false);
}

static void take_out(run_writer *w, run_array *a) {
    begin_moving(w, a, false);
    const k_block *outside = w->k->current;
    k_value *is_first = a->stride ? NULL : affine_within(w->space, w->block, 0, 1);
    if (is_first) k_if(is_first, false);
    move_words(w, a, buffer_of(w, a), add_parameter(w, a->storage, false), false);
    k_end_to(w->k, outside);
}

/* Tasks. */

static void place_values(run_writer *w, const task *t) {
    evaluator *e = w->e;
    e->stage = t->stage;
    e->known = (table){.memory = w->k->memory};
    e->placed.count = 0;
    EACH (i, t->uses) {
        const array_use *use = &t->uses.at[i];
        k_value *buffer = buffer_of(w, use->array);
        PUSH(w->k->memory, e->placed,
             (held_element){use->value, use->writes ? buffer : k_unchanging(buffer)});
    }
}

static void write_inlined(run_writer *w, const task *t) {
    k_value **buffers = NEW_ARRAY(w->k->memory, k_value *, t->uses.count);
    EACH (i, t->uses) buffers[i] = buffer_of(w, t->uses.at[i].array);
    affine thread = open_threads(w, take_threads(w, t->kernel.threads), t->kernel.threads);
    inline_kernel(w->k, &t->kernel, affine_emit(w->space, thread, WF_I32), buffers);
}

static void write_task(run_writer *w, const task *t) {
    begin_task(w, t, is_for_one_thread(t));
    const k_block *outside = w->k->current;
    if (t->kind == TASK_STAGE) {
        place_values(w, t);
        write_stage(w, t);
        ENSURE(!w->e->buffers.count);
    } else if (t->kind == TASK_KERNEL) {
        write_inlined(w, t);
    } else {
        run_array *from = t->uses.at[0].array, *to = t->uses.at[1].array;
        k_value *source = buffer_of(w, from);
        move_words(w, to, source, buffer_of(w, to), t->kind == TASK_SWAP);
    }
    k_end_to(w->k, outside);
}

/* Control. Every thread reads the same condition, and each region ends with a barrier. */

static void write_steps(run_writer *w, int first, int end);

static const program_step *step_at(const run_writer *w, int step) {
    return &w->run->all->p->out->steps.at[step];
}

static void write_region(run_writer *w, int block) {
    write_steps(w, block + 1, step_at(w, block)->end);
    run_barrier(w);
}

static k_value *read_condition(run_writer *w, run_array *a, wf_dtype dtype) {
    read_block_index(w);
    note_access(w, a, false);
    return k_load(dtype, k_run(k_unchanging(buffer_of(w, a)), k_index(w->k, 0), 1));
}

static void write_while(run_writer *w, const task *t) {
    run_array *flag = t->uses.at[0].array;
    k_loop(w->k);
    write_region(w, t->step + 1);
    k_leave_unless(read_condition(w, flag, WF_BOOL));
    write_region(w, step_at(w, t->step + 1)->end);
    k_end(w->k);
    note_access(w, flag, false);
}

static void write_case(run_writer *w, const task *t) {
    k_value *index = read_condition(w, t->uses.at[0].array, WF_U32);
    int end = step_at(w, t->step)->end;
    for (int block = t->step + 1, branch = 0; block < end; block = step_at(w, block)->end) {
        ir_direction direction = step_at(w, block)->end == end ? IR_GE : IR_EQ;
        k_if(k_compare(direction, index, k_int(w->k, WF_U32, branch++)), false);
        note_access(w, t->uses.at[0].array, false);
        write_region(w, block);
        k_end(w->k);
    }
}

static void write_control(run_writer *w, const task *t) {
    const program_step *step = step_at(w, t->step);
    run_barrier(w);
    if (step->kind == STEP_WHILE) {
        write_while(w, t);
    } else if (step->kind == STEP_CASE) {
        write_case(w, t);
    } else {
        k_for(k_index(w->k, 0), k_index(w->k, step->trips), 1);
        write_region(w, t->step + 1);
        k_end(w->k);
    }
}

static void write_steps(run_writer *w, int first, int end) {
    const task_list *all = w->run->all;
    for (int step = first; step < end; step = step_at(w, step)->end)
        for (int i = all->first_task[step]; i < all->first_task[step + 1]; i++)
            (all->tasks.at[i].kind == TASK_CONTROL ? write_control : write_task)(w,
                                                                                 &all->tasks.at[i]);
}

/* The step. */

/* It is named for its costliest launch, and has the work of all. */
static void describe_run(const run *r, int added) {
    planner *p = r->all->p;
    double flops = 0, bytes = 0, most = -1;
    program_step costliest = {0};
    for (int step = r->first_step; step < r->end_step; step++) {
        const program_step *own = &p->out->steps.at[step];
        double repeats = r->all->tasks.at[r->all->first_task[step]].repeats;
        repeats /= fmax(r->tasks->repeats, 1);
        flops += repeats * (double)own->flops;
        if (!own->kernels.count || repeats * (double)own->flops <= most) continue;
        most = repeats * (double)own->flops;
        costliest = *own;
    }
    bool updates = false;
    EACH (i, r->arrays) {
        const run_array *a = r->arrays.at[i];
        if (a->shared_offset < 0 || a->comes_in || a->goes_out)
            bytes += (double)a->storage->buffer.bytes;
        updates |= a->is_written && a->shared_offset < 0;
    }
    const char *name = arena_format(p->memory, "persistent %s", p->strings.data + costliest.name);
    program_step *step = &p->out->steps.at[added];
    step->name = add_string(p, name);
    step->source = costliest.source;
    step->dtype = costliest.dtype;
    step->flops = (int64_t)fmin(flops, 0x1p62);
    step->bytes = (int64_t)fmin(bytes, 0x1p62);
    p->origins.at[added].updates = updates;
}

/* Blocks do not keep pace, so no two of the run's arrays may share a place in the workspace. */
static void settle_storage(const run *r, const run_array *a) {
    planner *p = r->all->p;
    if (a->shared_offset >= 0 && !a->comes_in && !a->goes_out) {
        a->storage->buffer.bytes = 0;
        return;
    }
    keep_between(a->storage, r->first_time, r->last_time);
    if (a->is_unplanned) PUSH(p->memory, p->storages, a->storage);
}

void add_run_steps(const run *r) {
    planner *p = r->all->p;
    p->time = r->first_time;
    evaluator *e = evaluator_create(arena_child(p->memory), p->fused, NULL);
    run_writer w = {r, e, e->k, &e->space, .epoch = 1};
    w.thread_variable = k_variable(k_thread_index(w.k), 1);
    w.block_variable = k_variable(k_block_index(w.k), 1);
    w.shared = k_scratch(w.k, r->array_bytes);
    if (r->blocks <= p->fused->target->costs.grid.multiprocessors) w.k->resident_blocks = 1;
    k_note(w.k, r->blocks > 1 ? "persistent, rows across blocks" : "persistent, one block");
    EACH (i, r->arrays)
        if (r->arrays.at[i]->shared_offset >= 0 && r->arrays.at[i]->comes_in)
            bring_in(&w, r->arrays.at[i]);
    write_steps(&w, r->first_step, r->end_step);
    EACH (i, r->arrays) {
        run_array *a = r->arrays.at[i];
        if (a->shared_offset >= 0 && a->goes_out) take_out(&w, a);
    }
    end_solo(&w);
    int step = add_step(p, STEP_LAUNCH, 0, NULL);
    describe_run(r, step);
    grid_launch shape = {NULL, r->blocks, r->threads, w.parameters};
    give_launch(p, step, w.k, &shape, "persistent");
    EACH (i, r->arrays) settle_storage(r, r->arrays.at[i]);
}
