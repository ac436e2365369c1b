/* Launches and copies on the CPU. */
#include "rt/launch.h"

#include "rt/float_mode.h"
#include "rt/lock.h"
#include "support/integer.h"

#include <string.h>
#include <xmmintrin.h>

enum { COPY_BLOCK_BYTES = 128 << 10, TASKS_FOR_A_THREAD = 48 };

/* Workers read this at every block, so it shares no cache line with the caller's other locals. */
typedef struct {
    _Alignas(CACHE_LINE) schedule walk;
    const cpu_call *call;
    program_entry *const *entries;
    const program_step *step; /* the launch under way */
    int64_t task_rows;
    char *seats;
    int64_t seat_bytes, list_at;
} cpu_schedule;

wf_status cpu_check_target(const program *compiled) {
    if (target_runs_here(&compiled->target)) return WF_OK;
    return error_set(
        WF_ERROR_DEVICE,
        "the program is for x86-64-v%d, which this processor lacks; choose another cpu_target",
        compiled->target.level);
}

cpu_layout cpu_layout_of(const program *compiled) {
    int64_t longest_list = 0, most_blocks = 1, pointer = sizeof(void *);
    EACH (i, compiled->calls)
        longest_list = max_i64(longest_list, compiled->calls.at[i].buffers.count);
    EACH (i, compiled->steps) {
        const program_step *step = &compiled->steps.at[i];
        if (step->kind == STEP_LAUNCH && step->parallel && step->rows)
            most_blocks = max_i64(
                most_blocks, ceil_divide(step->rows, min_i64(step->block_rows, step->least_rows)));
    }
    cpu_layout layout = {.most_threads = most_blocks};
    layout.addresses_at = round_up(compiled->workspace_bytes, PROGRAM_ALIGNMENT);
    layout.seats_at =
        round_up(layout.addresses_at + compiled->buffers.count * pointer, PROGRAM_ALIGNMENT);
    layout.list_at = round_up(compiled->scratch_bytes, PROGRAM_ALIGNMENT);
    /* A spare line keeps a core's prefetcher off the next seat. */
    layout.seat_bytes =
        round_up(layout.list_at + longest_list * pointer, PROGRAM_ALIGNMENT) + CACHE_LINE;
    return layout;
}

int64_t cpu_workspace_bytes(const cpu_layout *layout, int threads) {
    return layout->seats_at + min_i64(threads, layout->most_threads) * layout->seat_bytes;
}

/* A buffer with no address is a block, or is empty and so may have any. */
static void list_buffers(const schedule *walk, program_span span, int64_t begin, char *scratch,
                         void **restrict list) {
    const int64_t *ids = &walk->compiled->numbers.at[span.first];
    EACH (i, span) {
        list[i] = walk->addresses[ids[i]];
        if (list[i]) continue;
        const program_buffer *block = &walk->compiled->buffers.at[ids[i]];
        list[i] = address_plus(scratch, block->position - begin * block->row_bytes);
    }
}

static inline void run_rows(const cpu_schedule *run, const program_step *step, int64_t begin,
                            int64_t end, int seat) {
    char *scratch = run->seats + seat * run->seat_bytes;
    void **list = (void **)(scratch + run->list_at);
    const program_call *call = &run->walk.compiled->calls.at[step->calls.first];
    for (const program_call *last = call + step->calls.count; call < last; call++) {
        list_buffers(&run->walk, call->buffers, begin, scratch, list);
        run->entries[call->function](list, begin * call->rows_per_row, end * call->rows_per_row,
                                     scratch);
    }
}

static void run_blocks(const cpu_schedule *run, const program_step *step, int64_t begin,
                       int64_t end, int seat) {
    for (int64_t row = begin; row < end; row += step->block_rows)
        run_rows(run, step, row, min_i64(row + step->block_rows, end), seat);
    if (step->streams) _mm_sfence();
}

/* Blocks that are too few for the threads are cut smaller. Those that are many are dealt several
 * at a time, since taking a task waits for the core's stores. */
static int64_t task_rows(const cpu_schedule *run, const program_step *step) {
    int64_t share = round_up(ceil_divide(step->rows, run->call->threads), step->least_rows);
    if (share < step->block_rows) return share;
    int64_t most_tasks = (int64_t)TASKS_FOR_A_THREAD * run->call->threads;
    return round_up(ceil_divide(step->rows, most_tasks), step->block_rows);
}

static void run_task(void *data, int64_t task, int seat) {
    const cpu_schedule *run = data;
    int64_t rows = run->task_rows;
    run_blocks(run, run->step, task * rows, min_i64((task + 1) * rows, run->step->rows), seat);
}

static wf_status launch(schedule *walk, const program_step *step) {
    cpu_schedule *run = (cpu_schedule *)walk;
    if (step->parallel) {
        run->step = step;
        run->task_rows = task_rows(run, step);
        pool_run(run->call->workers, run->call->threads, ceil_divide(step->rows, run->task_rows),
                 run_task, run);
        return WF_OK;
    }
    run_blocks(run, step, 0, step->rows, 0);
    return WF_OK;
}

static wf_status launch_timed(schedule *walk, const program_step *step) {
    step_timing *timing = &((cpu_schedule *)walk)->call->timings[step - walk->compiled->steps.at];
    int64_t start = clock_nanoseconds();
    wf_status status = launch(walk, step);
    timing->seconds += 1e-9 * (double)(clock_nanoseconds() - start);
    timing->runs++;
    return status;
}

typedef struct {
    char *to;
    const char *from;
    int64_t bytes;
} copy_job;

static void copy_block(void *data, int64_t block, int seat) {
    (void)seat;
    const copy_job *job = data;
    int64_t at = block * COPY_BLOCK_BYTES;
    memcpy(job->to + at, job->from + at, (size_t)min_i64(COPY_BLOCK_BYTES, job->bytes - at));
}

static wf_status copy(schedule *walk, const program_step *step) {
    const cpu_call *call = ((cpu_schedule *)walk)->call;
    copy_job job = {schedule_address(walk, step->buffers, 1),
                    schedule_address(walk, step->buffers, 0), step->count};
    if (job.bytes <= COPY_BLOCK_BYTES || call->threads == 1)
        memcpy(job.to, job.from, (size_t)job.bytes);
    else
        pool_run(call->workers, call->threads, ceil_divide(job.bytes, COPY_BLOCK_BYTES), copy_block,
                 &job);
    return WF_OK;
}

wf_status cpu_run(const cpu_call *call) {
    static const schedule_ops plain = {.launch = launch, .copy = copy};
    static const schedule_ops timed = {.launch = launch_timed, .copy = copy};
    const cpu_layout *layout = call->layout;
    char *workspace = call->workspace;
    cpu_schedule run = {
        .walk = {call->compiled, call->timings ? &timed : &plain,
                 (void **)(workspace + layout->addresses_at), call->peers},
        .call = call,
        .entries = call->entries,
        .seats = workspace + layout->seats_at,
        .seat_bytes = layout->seat_bytes,
        .list_at = layout->list_at,
    };
    schedule_bind(&run.walk, call->arguments, call->results, call->compiled->constants.at,
                  workspace);
    unsigned mode = float_mode_enter();
    wf_status status = schedule_walk(&run.walk, 0, call->compiled->steps.count);
    float_mode_leave(mode);
    return status;
}
