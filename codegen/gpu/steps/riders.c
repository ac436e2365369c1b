/* In a loop, a launch of a few scalars, such as a counter's, rides in a neighbouring kernel that
 * does not depend on it. If that one still reads what the rider replaces, the rider writes a second
 * buffer, and the two trade addresses where it stood. */
#include "codegen/gpu/steps/steps.h"

#include "codegen/gpu/instructions.h"
#include "codegen/kernel/copy.h"

/* A rider holds up one warp of its host, for less than a launch would take. */
enum { MOST_RIDER_INSTRUCTIONS = 400, MOST_RIDER_SCRATCH_BYTES = 512, MOST_COPIED_BYTES = 256 };
enum { FARTHEST_HOST = 8 }; /* in steps */

typedef struct {
    storage_list reads, writes;
} footprint;

typedef struct {
    planner *p;
    step_editor editor;
    step_origin outermost; /* of the loops and branches round the present step */
    bool *has_left;        /* by step: it rides in another */
    bool *is_gone;         /* and no swap stands in its place */
} rider_search;

static bool holds(storage_list list, const storage *s) {
    EACH (i, list)
        if (list.at[i] == s) return true;
    return false;
}

static bool meet(storage_list a, storage_list b) {
    EACH (i, a)
        if (holds(b, a.at[i])) return true;
    return false;
}

static footprint footprint_of(planner *p, int index) {
    const program_step *step = &p->out->steps.at[index];
    footprint found = {0};
    EACH (i, step->buffers) {
        bool is_source = step->kind == STEP_COPY && i == 0;
        storage_list *list = is_source ? &found.reads : &found.writes;
        PUSH(p->memory, *list, storage_in(p, step->buffers, i));
    }
    if (!step->kernels.count) return found;
    grid_launch own = launch_in_step(p, index);
    const bool *is_written = written_buffers(p->memory, own.body);
    EACH (i, own.buffers) {
        storage_list *list = is_written[i] ? &found.writes : &found.reads;
        PUSH(p->memory, *list, own.buffers.at[i]);
    }
    return found;
}

static bool has_loop(const k_block *block) {
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        if (value->body && (value->op != K_IF || has_loop(value->body))) return true;
    }
    return false;
}

static grid_launch copying(planner *p, const program_step *step) {
    int size = step->copied_bytes % 4 ? 1 : 4;
    wf_dtype dtype = dtype_of(KIND_UNSIGNED, size);
    grid_launch copy = {.blocks = 1, .threads = step->copied_bytes / size};
    kernel *k = k_create(p->memory, p->fused->target);
    k_value *word = k_convert(k_thread_index(k), WF_I64);
    k_store(k_run(k_buffer(k, 1, false), word, 1),
            k_load(dtype, k_run(k_buffer(k, 0, true), word, 1)));
    k_finish(k);
    copy.body = k;
    EACH (i, step->buffers) PUSH(p->memory, copy.buffers, storage_in(p, step->buffers, i));
    return copy;
}

/* With no body if the step is not fit to ride. */
static grid_launch as_rider(planner *p, int index) {
    const program_step *step = &p->out->steps.at[index];
    if (step->kind == STEP_COPY && step->copied_bytes <= MOST_COPIED_BYTES) return copying(p, step);
    if (step->kind != STEP_LAUNCH) return (grid_launch){0};
    grid_launch own = launch_in_step(p, index);
    bool is_brief = own.body->value_count <= MOST_RIDER_INSTRUCTIONS && !has_loop(own.body->top);
    bool fits = own.blocks == 1 && own.body->scratch_bytes <= MOST_RIDER_SCRATCH_BYTES &&
                (own.threads == WARP || !has_barrier(own.body));
    return is_brief && fits ? own : (grid_launch){0};
}

static bool can_host(const planner *p, int index, const grid_launch *rider) {
    if (p->out->steps.at[index].kind != STEP_LAUNCH) return false;
    grid_launch host = launch_in_step(p, index);
    return host.threads >= rider->threads &&
           host.body->scratch_bytes + rider->body->scratch_bytes <=
               p->fused->target->costs.grid.block_shared_bytes;
}

static bool can_be_passed(const program_step *step) {
    return step->kind == STEP_LAUNCH || step->kind == STEP_COPY || step->kind == STEP_SWAP ||
           (step->kind == STEP_CALL && step->kernels.count);
}

static bool can_be_doubled(const planner *p, int rider, storage_list written) {
    EACH (i, written)
        if (written.at[i]->buffer.kind != BUFFER_WORKSPACE) return false;
    return !p->origins.at[rider].updates;
}

/* The nearest in that direction that can take the rider, or -1. `steps` are its region's. */
static int find_host(const rider_search *s, ir_ints steps, int place, int direction,
                     const grid_launch *rider, bool may_double) {
    planner *p = s->p;
    footprint own = footprint_of(p, (int)steps.at[place]);
    for (int passed = 0; passed < FARTHEST_HOST;) {
        place += direction;
        if (place < 0 || place >= steps.count) return -1;
        int index = (int)steps.at[place];
        if (s->is_gone[index]) continue;
        if (!can_be_passed(&p->out->steps.at[index])) return -1;
        footprint other = footprint_of(p, index);
        bool is_in_use = meet(own.writes, other.reads) || meet(own.writes, other.writes);
        if (meet(own.reads, other.writes) || (is_in_use && !may_double)) return -1;
        if (!s->has_left[index] && can_host(p, index, rider)) return index;
        passed++;
    }
    return -1;
}

/* A graph may put swapped buffers back in their places as late as the end of any loop round them.
 */
static void write_second_buffers(const rider_search *s, grid_launch *rider) {
    planner *p = s->p;
    const bool *is_written = written_buffers(p->memory, rider->body);
    EACH (i, rider->buffers) {
        if (!is_written[i]) continue;
        storage *first = rider->buffers.at[i];
        storage *second = rider->buffers.at[i] = new_storage(p, first->buffer.bytes, NULL);
        second->on_host = first->on_host;
        keep_between(second, s->outermost.first_time, s->outermost.last_time);
        storage_pair(first, second);
        add_step(p, STEP_SWAP, 2, (storage *[]){first, second});
    }
}

static k_value *keep_value(kernel *copy, const k_value *original, k_value **operands, void *data) {
    (void)copy, (void)original, (void)operands, (void)data;
    return NULL;
}

/* The last block takes it, as that one is the likeliest to have less to do. */
static void board(planner *p, int index, const grid_launch *rider) {
    grid_launch host = launch_in_step(p, index);
    kernel *k = k_create(arena_child(p->memory), p->fused->target);
    k->scratch_bytes = host.body->scratch_bytes;
    k->resident_blocks = host.body->resident_blocks;
    const bool *is_written = written_buffers(p->memory, rider->body);
    k_value **buffers = NEW_ARRAY(k->memory, k_value *, rider->buffers.count);
    step_origin *origin = &p->origins.at[index];
    EACH (i, rider->buffers) {
        buffers[i] = k_buffer(k, host.buffers.count, !is_written[i]);
        PUSH(p->memory, host.buffers, rider->buffers.at[i]);
        keep_between(rider->buffers.at[i], origin->first_time, origin->last_time);
    }
    k_value *is_last = k_compare(IR_EQ, k_block_index(k), k_int(k, WF_I32, host.blocks - 1));
    k_if(k_and(is_last, k_compare(IR_LT, k_thread_index(k), k_int(k, WF_I32, rider->threads))),
         false);
    inline_kernel(k, rider, k_thread_index(k), buffers);
    k_end(k);
    k_copy_into(k, host.body, keep_value, NULL);
    give_launch(p, index, k, &host, "with_rider");
}

static void try_riding(rider_search *s, ir_ints steps, int place) {
    planner *p = s->p;
    int index = (int)steps.at[place];
    grid_launch rider = as_rider(p, index);
    if (!rider.body) return;
    int host = find_host(s, steps, place, -1, &rider, false);
    if (host < 0) host = find_host(s, steps, place, 1, &rider, false);
    bool doubles = host < 0 && can_be_doubled(p, index, footprint_of(p, index).writes);
    if (doubles) host = find_host(s, steps, place, -1, &rider, true);
    if (host < 0) return;
    p->time = p->origins.at[index].last_time;
    if (doubles) write_second_buffers(s, &rider);
    p->origins.at[host].updates |= p->origins.at[index].updates;
    board(p, host, &rider);
    s->has_left[index] = true;
    s->is_gone[index] = !doubles;
    replace_steps(&s->editor, index, index + 1);
}

static void visit_region(rider_search *s, int first, int end, bool is_in_loop) {
    planner *p = s->p;
    LIST(int64_t) steps = {0};
    for (int step = first; step < end; step = p->out->steps.at[step].end)
        PUSH(p->memory, steps, step);
    EACH (place, steps) {
        int step = (int)steps.at[place];
        program_step own = p->out->steps.at[step];
        if (!first) s->outermost = p->origins.at[step];
        for (int block = step + 1; block < own.end; block = p->out->steps.at[block].end)
            visit_region(s, block + 1, p->out->steps.at[block].end,
                         is_in_loop || own.kind != STEP_CASE);
        if (is_in_loop) try_riding(s, (ir_ints){steps.count, steps.at}, place);
    }
}

void seat_riders(planner *p) {
    int count = p->out->steps.count;
    rider_search s = {p, begin_edits(p), .has_left = NEW_ARRAY(p->memory, bool, count),
                      .is_gone = NEW_ARRAY(p->memory, bool, count)};
    visit_region(&s, 0, count, false);
    end_edits(&s.editor);
}
