/* Chooses a run's rows, blocks and threads, and which arrays are in shared memory, by an estimate
 * of its time. The same estimate, of launches, says whether the run is worth a kernel at all. */
#include "codegen/gpu/persistent/persistent.h"

#include "support/integer.h"

#include <math.h>
#include <stdlib.h>

/* A block of the first size leaves a thread 128 registers. Where blocks must share a
 * multiprocessor they have the second at most, and about the third fit it. */
enum { MOST_THREADS = 512, MOST_SHARING_THREADS = 256, RESIDENT_THREADS = 1024 };
enum { MOST_RESIDENT_BLOCKS = 16, MOST_BLOCK_ROWS = 1024 };

/* A longer kernel that is copied in, such as a scalar while, may need all 255. */
enum { FEW_REGISTERS_INSTRUCTIONS = 200 };

/* Many small tasks can run side by side, a warp each. */
enum { MANY_TASKS = 16, THREADS_FOR_MANY_TASKS = 128 };

/* A lone block takes no more shared memory than the first, so that L1 still holds the second. */
enum { MOST_SHARED_BYTES = 96 << 10, CACHED_BYTES = 96 << 10 };

/* LLVM and the driver take more than linear time for a function, and most of all for its jumps. A
 * task for several threads has a few of those, and so has each array that is moved in or out. */
enum { MOST_INSTRUCTIONS = 20000, JUMP_INSTRUCTIONS = 16 };

enum {
    FEW_POINTS = 256,         /* of a run's largest stage, which other blocks would not speed up */
    TERMS_A_THREAD = 4,       /* at least, before more warps share a result */
    PRODUCT_INSTRUCTIONS = 5, /* for a term */
    COPY_INSTRUCTIONS = 8,    /* for a vector */
    TINY_BYTES = 64,          /* of an array that is always worth a place in shared memory */
    VECTOR_BYTES = 16,
};

static const codegen_target *target_in(const task_list *all) {
    return all->p->fused->target;
}

static int64_t bytes_of(const run_array *a) {
    return a->storage->buffer.bytes;
}

static int64_t block_share(const run *r, const task *t, int64_t count) {
    return t->row_dimension == UNDIVIDED ? count : count / r->rows * r->block_rows;
}

/* Threads that go down a matrix's columns take a vector of them each. */
static int lanes_of_terms(const task *t, int64_t results) {
    const stage *s = t->stage;
    int last = s->domain.count - 1;
    if (t->terms_are_neighbours || t->serial >> last & 1 || t->row_dimension == last) return 1;
    int lanes = (int)min_i64(widest_lanes(s->outputs.at[0]->type.dtype, s->domain.at[last]), 4);
    return results / lanes >= WARP ? lanes : 1;
}

static int64_t running_bytes(const stage *s) {
    int64_t bytes = is_product(s) ? dtype_size(sum_dtype(s)) : 0;
    EACH (i, s->reductions) bytes += s->reductions.at[i]->results.count * (int64_t)sizeof(double);
    return bytes;
}

term_sharing share_terms(const run *r, const task *t) {
    int64_t results = block_share(r, t, t->results);
    term_sharing how = {1, results, 1, 1};
    if (!t->terms_commute || t->terms <= FEW_TERMS || !t->stage->outputs.count) return how;
    how.lanes = lanes_of_terms(t, results);
    how.vectors = results / how.lanes;
    int64_t room = t->terms_are_neighbours ? r->threads : WARP;
    while (how.in_warp < WARP && 2 * how.in_warp <= t->terms) {
        bool has_long_rows =
            t->terms_are_neighbours && 2 * how.in_warp * TERMS_A_THREAD <= t->terms;
        if (2 * how.in_warp * how.vectors > room && !has_long_rows) break;
        how.in_warp *= 2;
    }
    int64_t group = min_i64(round_up(how.vectors * how.in_warp, WARP), r->threads);
    how.slots = group / how.in_warp;
    how.apart = min_i64(r->threads / group, t->terms / (how.in_warp * TERMS_A_THREAD));
    how.apart =
        min_i64(how.apart, PARTIAL_BYTES / (how.slots * how.lanes * running_bytes(t->stage)));
    how.apart = max_i64(how.apart, 1);
    return how;
}

/* Estimates. */

/* By that share of the task's points. */
static double touched_bytes(const task *t, const array_use *use, double share) {
    double all = (double)bytes_of(use->array);
    if (t->kind != TASK_STAGE) return all;
    if (!use->is_accessed) return 0;
    return fmin(all,
                share * (double)t->results * (double)t->terms * dtype_size(use->value->type.dtype));
}

static double launched_task_cycles(const codegen_target *target, const task *t) {
    const persistent_costs *costs = &target->costs.persistent;
    if (t->kind != TASK_STAGE && t->kind != TASK_COPY) return 0;
    double bytes = 0, instructions = 0, chain = 0;
    EACH (i, t->uses) bytes += touched_bytes(t, &t->uses.at[i], 1);
    if (t->kind == TASK_STAGE) {
        double each = is_product(t->stage) ? 1 : t->stage->cost + 2;
        instructions = (double)t->results * (double)t->terms * each;
        chain = (double)t->instructions * costs->serial_instruction_cycles;
        if (!t->terms_commute) chain *= (double)min_i64(t->terms, WARP);
    }
    double work = fmax(instructions / costs->instructions_a_cycle, bytes / costs->bytes_a_cycle);
    return fmax(chain, work / (double)target->costs.grid.multiprocessors);
}

double launched_cycles(const task_list *all, int step) {
    const codegen_target *target = target_in(all);
    int32_t kind = all->p->out->steps.at[step].kind;
    double cycles = 0;
    if (kind != STEP_SWAP && kind != STEP_REPEAT && kind != STEP_BLOCK)
        cycles = target->costs.persistent.launch_cycles;
    for (int i = all->first_task[step]; i < all->first_task[step + 1]; i++)
        cycles += launched_task_cycles(target, &all->tasks.at[i]);
    /* A loop's condition is tested at every trip. */
    return cycles * all->tasks.at[all->first_task[step + (kind == STEP_WHILE)]].repeats;
}

/* What one block does for a task. */
typedef struct {
    double steps, instructions; /* of a thread, and of each of those */
    int64_t threads;
    double far_bytes;
    int barriers;
} block_work;

static block_work work_of_copy(const run *r, int64_t bytes) {
    int64_t vectors = ceil_divide(bytes, VECTOR_BYTES);
    return (block_work){(double)ceil_divide(vectors, r->threads), COPY_INSTRUCTIONS,
                        min_i64(vectors, r->threads), .barriers = 1};
}

static block_work work_of_stage(const run *r, const task *t) {
    term_sharing how = share_terms(r, t);
    int64_t sharers = how.in_warp * how.apart;
    int64_t rounds = ceil_divide(how.vectors, sharers > 1 ? how.slots : r->threads);
    double terms = (double)ceil_divide(t->terms, sharers);
    double each = is_product(t->stage) ? PRODUCT_INSTRUCTIONS : t->stage->cost + 2;
    each =
        each + (how.lanes - 1) * each / 2 + (is_product(t->stage) ? 0 : t->analysis.accesses.count);
    double once = (double)t->instructions + 4 * log2((double)how.in_warp) + 2 * (double)how.apart;
    return (block_work){(double)rounds * terms, (once + (terms - 1) * each) / terms,
                        min_i64(how.vectors * sharers, r->threads),
                        .barriers = 1 + (how.apart > 1)};
}

static block_work work_of_task(const run *r, const task *t) {
    if (t->kind == TASK_CONTROL || t->kind == TASK_KERNEL)
        return (block_work){.barriers = t->uses.count > 0};
    block_work work = t->kind == TASK_STAGE
                          ? work_of_stage(r, t)
                          : work_of_copy(r, block_share(r, t, bytes_of(t->uses.at[0].array)));
    double share = t->row_dimension == UNDIVIDED ? 1 : (double)r->block_rows / (double)r->rows;
    EACH (i, t->uses) {
        const array_use *use = &t->uses.at[i];
        const run_array *a = use->array;
        bool is_cached = !a->is_written && bytes_of(a) <= CACHED_BYTES;
        if (a->shared_offset >= 0 || is_cached) continue;
        bool is_common = t->row_dimension != UNDIVIDED && !use->stride; /* as weights are */
        work.far_bytes +=
            is_common ? touched_bytes(t, use, share) : touched_bytes(t, use, 1) * share;
    }
    return work;
}

static int64_t waves_of(const run *r) {
    const grid_costs *costs = &target_in(r->all)->costs.grid;
    int64_t resident = min_i64(RESIDENT_THREADS / r->threads, MOST_RESIDENT_BLOCKS);
    resident = clamp_i64(costs->block_shared_bytes / max_i64(r->array_bytes, 1), 1, resident);
    return ceil_divide(r->blocks, resident * costs->multiprocessors);
}

/* Blocks that share a multiprocessor hide each other's waits, but not their work. */
static double cycles_of_work(const run *r, block_work work) {
    enum { LOADS_UNDER_WAY = 4 }; /* of a thread, as the driver unrolls its loops */
    const codegen_target *target = target_in(r->all);
    const persistent_costs *costs = &target->costs.persistent;
    double processors = (double)target->costs.grid.multiprocessors;
    double turns = ceil((double)r->blocks / processors);
    double chain = work.steps * work.instructions * costs->serial_instruction_cycles +
                   work.barriers * costs->barrier_cycles;
    if (work.far_bytes > 0)
        chain += ceil(work.steps / (double)LOADS_UNDER_WAY) * costs->far_load_cycles;
    double issued = work.steps * work.instructions * (double)round_up(work.threads, WARP);
    double busy =
        fmax(issued / costs->instructions_a_cycle, work.far_bytes / costs->lone_bytes_a_cycle);
    double traffic = work.far_bytes * (double)r->blocks / (processors * costs->bytes_a_cycle);
    return fmax(fmax(chain * (double)waves_of(r), busy * turns), traffic);
}

static int64_t block_bytes(const run *r, const run_array *a) {
    return a->stride ? a->stride * r->block_rows : bytes_of(a);
}

static double run_cycles(const run *r) {
    double launch_cycles = target_in(r->all)->costs.persistent.launch_cycles;
    double once = launch_cycles, cycles = 0;
    int64_t moved = 0;
    EACH (i, r->arrays) {
        const run_array *a = r->arrays.at[i];
        if (a->shared_offset >= 0) moved += (a->comes_in + a->goes_out) * block_bytes(r, a);
        if (needs_spare(r, a)) once += launch_cycles;
    }
    block_work moving = work_of_copy(r, moved);
    moving.far_bytes = (double)moved;
    once += cycles_of_work(r, moving);
    for (const task *t = r->tasks; t < r->tasks + r->task_count; t++) {
        /* Nothing says how long such a kernel takes, so it must not run twice over. */
        if (t->kind == TASK_KERNEL && waves_of(r) > 1) return INFINITY;
        cycles += t->repeats * cycles_of_work(r, work_of_task(r, t));
    }
    return cycles + once * r->tasks->repeats;
}

/* Shapes. */

/* Fails if kernels with barriers need different numbers. */
static bool choose_threads(run *r) {
    bool is_alone = r->blocks <= target_in(r->all)->costs.grid.multiprocessors;
    int64_t wanted = r->task_count > MANY_TASKS && is_alone ? THREADS_FOR_MANY_TASKS : WARP;
    int64_t least = WARP, exactly = 0;
    bool wants_registers = false;
    for (const task *t = r->tasks; t < r->tasks + r->task_count; t++) {
        if (t->kind == TASK_STAGE) {
            int64_t sharers = t->terms_commute ? max_i64(t->terms / FEW_TERMS, 1) : 1;
            wanted = max_i64(wanted, block_share(r, t, t->results) * sharers);
        }
        if (t->kind != TASK_KERNEL) continue;
        least = max_i64(least, round_up(t->kernel.threads, WARP));
        wants_registers |= t->instructions > FEW_REGISTERS_INSTRUCTIONS;
        if (!t->needs_whole_block) continue;
        if ((exactly && exactly != t->kernel.threads) || t->kernel.threads % WARP) return false;
        exactly = t->kernel.threads;
    }
    int64_t most = is_alone && !wants_registers ? MOST_THREADS : MOST_SHARING_THREADS;
    r->threads = exactly ? exactly : clamp_i64(round_up(wanted, WARP), least, max_i64(most, least));
    return r->threads >= least;
}

static bool must_be_shared(const run *r, const run_array *a) {
    return r->blocks > 1 && a->is_written && !a->stride;
}

static bool is_worth_sharing(const run *r, const run_array *a) {
    bool is_in_one_piece = !a->stride || a->stride * r->rows == bytes_of(a);
    if (!a->is_written || a->needs_global_memory || !is_in_one_piece) return false;
    bool is_own = !a->comes_in && !a->goes_out;
    return is_own || bytes_of(a) <= TINY_BYTES || (a->is_read && a->is_used_in_loop);
}

/* The smallest first, as far as there is room. */
static bool place_arrays(run *r) {
    const grid_costs *costs = &target_in(r->all)->costs.grid;
    int64_t room = costs->shared_bytes;
    if (r->blocks <= costs->multiprocessors)
        room = min_i64(costs->block_shared_bytes, MOST_SHARED_BYTES) - PARTIAL_BYTES;
    for (const task *t = r->tasks; t < r->tasks + r->task_count; t++)
        if (t->kind == TASK_KERNEL) room -= t->kernel.body->scratch_bytes;
    r->array_bytes = 0;
    for (int is_optional = 0; is_optional < 2; is_optional++)
        EACH (i, r->arrays) {
            run_array *a = r->arrays.at[i];
            if (must_be_shared(r, a) == is_optional) continue;
            int64_t bytes = round_up(block_bytes(r, a), VECTOR_BYTES);
            bool is_shared = r->array_bytes + bytes <= room &&
                             (is_optional ? is_worth_sharing(r, a) : !a->needs_global_memory);
            if (!is_shared && !is_optional) return false;
            a->shared_offset = is_shared ? r->array_bytes : -1;
            if (is_shared) r->array_bytes += bytes;
        }
    return r->array_bytes <= room;
}

static double try_block_rows(run *r, int64_t block_rows) {
    r->block_rows = block_rows;
    r->blocks = ceil_divide(r->rows, block_rows);
    bool is_possible = r->blocks <= INT32_MAX && choose_threads(r) && place_arrays(r);
    return is_possible ? run_cycles(r) : INFINITY;
}

static void note_use(run *r, const task *t, const array_use *use) {
    run_array *a = use->array;
    if (a->seen_in != r->all->run_count) {
        *a = (run_array){a->storage,   a->number,       a->first_step,
                         a->last_step, a->is_unplanned, .seen_in = r->all->run_count};
        PUSH(r->all->memory, r->arrays, a);
    }
    a->is_read |= use->reads;
    a->is_written |= use->writes;
    a->is_used_in_loop |= t->repeats > r->tasks->repeats;
    a->needs_global_memory |= t->needs_global_memory;
}

static int by_size(const void *first, const void *second) {
    const run_array *a = *(run_array *const *)first, *b = *(run_array *const *)second;
    if (bytes_of(a) != bytes_of(b)) return bytes_of(a) < bytes_of(b) ? -1 : 1;
    return a->number - b->number;
}

/* Fails if no kernel can hold the run. */
static bool survey_run(run *r) {
    task_list *all = r->all;
    r->tasks = &all->tasks.at[all->first_task[r->first_step]];
    r->task_count = all->first_task[r->end_step] - all->first_task[r->first_step];
    r->arrays.count = 0;
    all->run_count++;
    int64_t instructions = 0;
    r->first_time = all->p->origins.at[r->first_step].first_time;
    r->last_time = 0;
    for (const task *t = r->tasks; t < r->tasks + r->task_count; t++) {
        instructions += t->instructions;
        if (t->kind == TASK_REFUSED || instructions > MOST_INSTRUCTIONS) return false;
        EACH (i, t->uses) note_use(r, t, &t->uses.at[i]);
        if (!is_for_one_thread(t)) instructions += JUMP_INSTRUCTIONS;
        r->last_time = (int)max_i64(r->last_time, all->p->origins.at[t->step].last_time);
    }
    EACH (i, r->arrays) {
        run_array *a = r->arrays.at[i];
        const storage *s = a->storage;
        a->comes_in = s->first < r->first_time || a->first_step < r->first_step ||
                      s->buffer.kind == BUFFER_ARGUMENT;
        /* A region's state is in use as it ends. */
        a->goes_out = s->last > r->last_time || s->last >= r->region_end_time ||
                      a->last_step >= r->end_step || s->buffer.kind != BUFFER_WORKSPACE;
        if (a->is_written)
            instructions += (a->comes_in + a->goes_out) * (is_one_word(a) ? 2 : JUMP_INSTRUCTIONS);
    }
    if (instructions > MOST_INSTRUCTIONS) return false;
    if (r->arrays.count)
        qsort((void *)r->arrays.at, (size_t)r->arrays.count, sizeof(run_array *), by_size);
    return true;
}

/* The stage that has the most to gain from other blocks, or NULL. */
static task *heaviest_stage(const run *r) {
    task *heaviest = NULL;
    double most = 0;
    for (task *t = r->tasks; t < r->tasks + r->task_count; t++) {
        double points = (double)t->results * (double)t->terms;
        if (t->kind != TASK_STAGE || points <= (double)FEW_POINTS || points * t->repeats <= most)
            continue;
        heaviest = t;
        most = points * t->repeats;
    }
    return heaviest;
}

double shape_run(run *r) {
    if (!survey_run(r)) return INFINITY;
    divide_run(r, NULL, 0);
    double least = try_block_rows(r, 1);
    task *seed = r->has_one_block ? NULL : heaviest_stage(r);
    int best_dimension = UNDIVIDED;
    int64_t best_rows = 1;
    for (int d = 0; seed && d < seed->stage->domain.count; d++) {
        if (seed->stage->domain.at[d] == 1 || !divide_run(r, seed, d)) continue;
        for (int64_t rows = 1; rows < r->rows && rows <= MOST_BLOCK_ROWS; rows *= 2) {
            double cycles = try_block_rows(r, rows);
            if (cycles >= least) continue;
            least = cycles;
            best_dimension = d;
            best_rows = rows;
        }
    }
    if (!seed) return least;
    divide_run(r, best_dimension == UNDIVIDED ? NULL : seed, best_dimension);
    return try_block_rows(r, best_rows);
}
