/* Launches, copies and calls on the CPU. */
#include "rt/launch.h"

#include "rt/float_mode.h"
#include "rt/lock.h"
#include "rt/processor.h"
#include "support/integer.h"

#include <string.h>

enum { COPY_BLOCK_BYTES = 128 << 10, TASKS_FOR_A_THREAD = 48, FEW_BLOCKS_FOR_A_THREAD = 8 };

/* Workers read this at every block, so it shares no cache line with the caller's other locals. */
typedef struct {
    _Alignas(CACHE_LINE) walker walk;
    const cpu_request *request;
    program_entry *const *entries;
    const program_step *step; /* the launch under way */
    launch_tasks tasks;
    int64_t needed_rows; /* in each of its periods, if it leaves some out */
    int64_t needed_periods;
    char *thread_areas;
    int64_t thread_bytes, list_at;
} cpu_walker;

static int64_t aligned_bytes(int64_t count, size_t size) {
    return (count * (int64_t)size + PROGRAM_ALIGNMENT - 1) & -PROGRAM_ALIGNMENT;
}

cpu_layout cpu_layout_of(const program_sizes *sizes) {
    cpu_layout layout = {.most_threads = sizes->most_blocks};
    layout.addresses_at = aligned_bytes(sizes->workspace_bytes, 1);
    layout.call_buffers_at =
        layout.addresses_at + aligned_bytes(sizes->buffer_count, sizeof(void *));
    layout.threads_at =
        layout.call_buffers_at + aligned_bytes(sizes->most_call_buffers, sizeof(wf_buffer));
    layout.list_at = aligned_bytes(sizes->scratch_bytes, 1);
    /* A spare line keeps a core's prefetcher off the next thread's area. */
    layout.thread_bytes =
        layout.list_at + aligned_bytes(sizes->most_kernel_buffers, sizeof(void *)) + CACHE_LINE;
    return layout;
}

int64_t cpu_workspace_bytes(const cpu_layout *layout, int threads) {
    return layout->threads_at + min_i64(threads, layout->most_threads) * layout->thread_bytes;
}

/* A buffer with no address is a block, or is empty and so may have any. */
static void list_buffers(const walker *walk, program_span span, int64_t begin, char *scratch,
                         void **restrict list) {
    const int64_t *ids = &walk->compiled->numbers.at[span.first];
    EACH (i, span) {
        list[i] = walk->addresses[ids[i]];
        if (list[i]) continue;
        const program_buffer *block = &walk->compiled->buffers.at[ids[i]];
        list[i] = address_plus(scratch, block->position - begin * block->row_bytes);
    }
}

static inline void run_rows(const cpu_walker *run, const program_step *step, int64_t begin,
                            int64_t end, const int64_t *slices, int worker) {
    char *scratch = run->thread_areas + worker * run->thread_bytes;
    void **list = (void **)(scratch + run->list_at);
    const program_kernel *kernel = &run->walk.compiled->kernels.at[step->kernels.first];
    for (const program_kernel *last = kernel + step->kernels.count; kernel < last; kernel++) {
        list_buffers(&run->walk, kernel->buffers, begin, scratch, list);
        if (step->slices && kernel + 1 == last) memcpy(scratch, slices, 2 * sizeof *slices);
        run->entries[kernel->function](list, begin * kernel->rows_per_row,
                                       end * kernel->rows_per_row, scratch);
    }
}

static void run_blocks(const cpu_walker *run, const program_step *step, int64_t begin, int64_t end,
                       const int64_t *slices, int worker) {
    for (int64_t row = begin; row < end; row += step->block_rows)
        run_rows(run, step, row, min_i64(row + step->block_rows, end), slices, worker);
    if (step->streams) processor_fence_streamed_stores();
}

/* Blocks that are few for the threads are cut smaller, so that each thread has as many tasks. Those
 * that are many are dealt several at a time, since taking a task waits for the core's stores. */
static int64_t task_rows(const program_step *step, int threads) {
    int64_t blocks_each = ceil_divide(ceil_divide(step->rows, step->block_rows), threads);
    if (blocks_each > FEW_BLOCKS_FOR_A_THREAD)
        return round_up(ceil_divide(step->rows, (int64_t)TASKS_FOR_A_THREAD * threads),
                        step->block_rows);
    int64_t share = round_up(ceil_divide(step->rows, blocks_each * threads), step->least_rows);
    return min_i64(share, step->block_rows);
}

/* Rows are sliced only for threads that would be idle, since each slice repeats some work. */
launch_tasks cpu_launch_tasks(const program_step *step, int threads) {
    launch_tasks tasks = {.rows = task_rows(step, threads), .cuts = 1};
    tasks.count = ceil_divide(step->rows, tasks.rows);
    if (step->slices) tasks.cuts = clamp_i64(threads / tasks.count, 1, step->slices);
    tasks.count *= tasks.cuts;
    return tasks;
}

/* A period's rows begin with the granule that its first row is in. */
static int64_t period_start(const program_step *step, int64_t period) {
    int64_t row = period * step->needed.period;
    return row < step->rows ? row - row % step->needed.granule : step->rows;
}

static void run_task(void *data, int64_t task, int worker) {
    const cpu_walker *run = data;
    const program_step *step = run->step;
    int64_t slices[2] = {0, step->slices};
    int64_t cuts = run->tasks.cuts;
    if (cuts > 1) {
        slices[0] = step->slices * (task % cuts) / cuts;
        slices[1] = step->slices * (task % cuts + 1) / cuts;
        task /= cuts;
    }
    int64_t rows = run->tasks.rows, first = 0, end = step->rows;
    if (step->needed.argument) {
        int64_t tasks_each = ceil_divide(run->needed_rows, rows), period = task / tasks_each;
        task %= tasks_each;
        first = period_start(step, period);
        if (period + 1 < run->needed_periods) end = period_start(step, period + 1);
        end = min_i64(end, first + run->needed_rows);
    }
    run_blocks(run, step, first + task * rows, min_i64(first + (task + 1) * rows, end), slices,
               worker);
}

static int64_t size_in(const cpu_walker *run, int64_t argument) {
    int32_t size;
    memcpy(&size, run->request->arguments[argument - 1], sizeof size);
    return size;
}

/* Tasks are cut as if the launch had only the rows that are needed. */
static void launch_needed_rows(cpu_walker *run, const program_step *step) {
    int64_t size = size_in(run, step->needed.argument);
    int64_t period = step->needed.period, granule = step->needed.granule;
    int64_t rows = min_i64(ceil_divide(size * step->needed.rows, step->needed.units), period);
    int64_t periods = step->rows / period;
    if (step->needed.outer_argument)
        periods = min_i64(periods,
                          size_in(run, step->needed.outer_argument) * step->needed.outer_periods);
    if (rows <= 0 || periods <= 0) return;
    run->needed_periods = periods;
    bool starts_early = periods > 1 && period % granule;
    run->needed_rows = round_up(rows, granule) + (starts_early ? granule : 0);

    int threads = step->parallel ? run->request->threads : 1;
    program_step shorter = *step;
    shorter.rows = min_i64(periods * run->needed_rows, step->rows);
    run->step = step;
    run->tasks = cpu_launch_tasks(&shorter, threads);
    run->tasks.rows = step->parallel ? round_up(run->tasks.rows, granule) : run->needed_rows;
    run->tasks.count = periods * ceil_divide(run->needed_rows, run->tasks.rows) * run->tasks.cuts;
    pool_run(run->request->workers, (int)min_i64(threads, run->request->layout->most_threads),
             run->tasks.count, run_task, run);
}

static wf_status launch(walker *walk, const program_step *step) {
    cpu_walker *run = (cpu_walker *)walk;
    if (step->needed.argument) {
        launch_needed_rows(run, step);
        return WF_OK;
    }
    if (step->parallel) {
        run->step = step;
        run->tasks = cpu_launch_tasks(step, run->request->threads);
        pool_run(run->request->workers, run->request->threads, run->tasks.count, run_task, run);
        return WF_OK;
    }
    run_blocks(run, step, 0, step->rows, (int64_t[]){0, step->slices}, 0);
    return WF_OK;
}

static wf_status call_out(walker *walk, const program_step *step) {
    const cpu_request *request = ((cpu_walker *)walk)->request;
    wf_buffer *buffers = address_plus(request->workspace, request->layout->call_buffers_at);
    wf_call_frame frame = call_frame_of(walk, step, buffers);
    frame.user = &(call_threads){pool_run, request->workers, request->threads};
    const char *source = walk->compiled->strings.at + step->source;
    return call_invoke(request->bindings[step->call], source, &frame);
}

static wf_status time_step(walker *walk, const program_step *step) {
    step_timing *timing = &((cpu_walker *)walk)->request->timings[step - walk->compiled->steps.at];
    int64_t start = clock_nanoseconds();
    wf_status status = step->kind == STEP_CALL ? call_out(walk, step) : launch(walk, step);
    timing->seconds += 1e-9 * (double)(clock_nanoseconds() - start);
    timing->runs++;
    return status;
}

typedef struct {
    char *to;
    const char *from;
    int64_t bytes;
} copy_job;

static void copy_block(void *data, int64_t block, int worker) {
    (void)worker;
    const copy_job *job = data;
    int64_t at = block * COPY_BLOCK_BYTES;
    memcpy(job->to + at, job->from + at, (size_t)min_i64(COPY_BLOCK_BYTES, job->bytes - at));
}

static wf_status copy(walker *walk, const program_step *step) {
    const cpu_request *request = ((cpu_walker *)walk)->request;
    copy_job job = {walker_address(walk, step->buffers, 1), walker_address(walk, step->buffers, 0),
                    step->copied_bytes};
    if (job.bytes <= COPY_BLOCK_BYTES || request->threads == 1)
        memcpy(job.to, job.from, (size_t)job.bytes);
    else
        pool_run(request->workers, request->threads, ceil_divide(job.bytes, COPY_BLOCK_BYTES),
                 copy_block, &job);
    return WF_OK;
}

wf_status cpu_run(const cpu_request *request) {
    static const walker_ops plain = {.launch = launch, .copy = copy, .call = call_out};
    static const walker_ops timed = {.launch = time_step, .copy = copy, .call = time_step};
    const cpu_layout *layout = request->layout;
    char *workspace = request->workspace;
    cpu_walker run = {
        .walk = {request->compiled, request->timings ? &timed : &plain,
                 (void **)(workspace + layout->addresses_at), request->peers},
        .request = request,
        .entries = request->entries,
        .thread_areas = workspace + layout->threads_at,
        .thread_bytes = layout->thread_bytes,
        .list_at = layout->list_at,
    };
    walker_bind(&run.walk, request->arguments, request->results, request->compiled->constants.at,
                workspace);
    unsigned mode = float_mode_enter();
    wf_status status = walker_run(&run.walk, 0, request->compiled->steps.count);
    float_mode_leave(mode);
    return status;
}
