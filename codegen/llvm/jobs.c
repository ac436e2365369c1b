/* The sharing of LLVM's work among threads. */
#include "codegen/llvm/jobs.h"

#include "codegen/llvm/cache.h"
#include "codegen/llvm/effort.h"
#include "support/integer.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* A huge object takes much memory, and one that is less work than this is not worth a thread. */
enum { LONGEST_JOB_MICROSECONDS = 500000, SHORTEST_JOB_MICROSECONDS = 1500 };

typedef LIST(named_kernel *) kernel_choice;

static int64_t microseconds_for(kernel_choice chosen) {
    int64_t total = 0;
    EACH (i, chosen) total += kernel_microseconds(chosen.at[i]->body, chosen.at[i]->is_brief);
    return total;
}

static int largest_first(const void *a, const void *b) {
    const named_kernel *first = *(named_kernel *const *)a, *second = *(named_kernel *const *)b;
    if (first->body->value_count != second->body->value_count)
        return second->body->value_count - first->body->value_count;
    return (first > second) - (first < second);
}

/* Gives each kernel to the job that would end first, among those from `first` on. */
static void deal(kernel_choice chosen, job_list jobs, int first) {
    if (!chosen.count) return;
    qsort((void *)chosen.at, (size_t)chosen.count, sizeof(named_kernel *), largest_first);
    EACH (i, chosen) {
        bool is_first_round = first + i < jobs.count; /* which leaves no job empty */
        int earliest = is_first_round ? first + i : first;
        for (int j = first; j < jobs.count && !is_first_round; j++)
            if (jobs.at[j].end < jobs.at[earliest].end) earliest = j;
        jobs.at[earliest].end += kernel_microseconds(chosen.at[i]->body, chosen.at[i]->is_brief);
        chosen.at[i]->object = earliest;
    }
}

static int64_t jobs_for(int64_t microseconds, kernel_choice chosen, int64_t threads) {
    int64_t count = clamp_i64(microseconds / SHORTEST_JOB_MICROSECONDS, 1, threads);
    if (microseconds > threads * LONGEST_JOB_MICROSECONDS)
        count = round_up(ceil_divide(microseconds, LONGEST_JOB_MICROSECONDS), threads);
    return min_i64(count, chosen.count);
}

static void add_jobs(arena *memory, job_list *jobs, int64_t count, bool is_quick,
                     const codegen_options *options) {
    llvm_unit unit = {.target = &options->target, .is_quick = is_quick, .cache = options->cache};
    for (int i = 0; i < count; i++)
        PUSH(memory, *jobs, (job){.unit = unit, .code = {.memory = arena_child(memory)}});
}

/* Quick jobs come first, on as few threads as will end in time. Those threads then take the last of
 * the other jobs, which are made that much shorter. */
static job_list deal_among_threads(arena *memory, kernel_choice full, kernel_choice brief,
                                   const codegen_options *options) {
    int64_t threads = options->run_tasks ? max_i64(options->threads, 1) : 1;
    int64_t full_time = microseconds_for(full);
    int64_t quick_time = microseconds_for(brief);
    job_list jobs = {0};
    if (brief.count) {
        int64_t quick_threads = ceil_divide(threads * quick_time, full_time + quick_time);
        add_jobs(memory, &jobs, jobs_for(quick_time, brief, quick_threads), true, options);
        deal(brief, jobs, 0);
    }
    int first = jobs.count;
    int64_t free_threads = max_i64(threads - first, 0);
    int64_t count = jobs_for(full_time, full, threads);
    /* A thread that has done a quick job takes another only if the others are still far from done.
     */
    if (first && free_threads &&
        full_time <
            free_threads * (jobs.at[0].end + QUICK_OBJECT_MICROSECONDS + FULL_OBJECT_MICROSECONDS))
        count = min_i64(count, free_threads);
    add_jobs(memory, &jobs, count, false, options);
    for (int i = 0; i < first && free_threads + i < count; i++)
        jobs.at[first + free_threads + i].end = QUICK_OBJECT_MICROSECONDS + jobs.at[i].end;
    deal(full, jobs, first);
    return jobs;
}

static job_list choose_jobs(arena *memory, kernel_list kernels, const codegen_options *options) {
    kernel_choice full = {0}, brief = {0};
    EACH (i, kernels) {
        if (kernels.at[i].is_cached) continue;
        kernel_choice *kind = kernels.at[i].is_brief ? &brief : &full;
        PUSH(memory, *kind, &kernels.at[i]);
    }
    return deal_among_threads(memory, full, brief, options);
}

bool makes_one_object(const codegen_options *options) {
    return options->export_symbol || !target_has(&options->target, HAS_MANY_OBJECTS);
}

job_list share_out(arena *memory, kernel_list kernels, int first_object,
                   const codegen_options *options) {
    job_list jobs = {0};
    if (!makes_one_object(options))
        jobs = choose_jobs(memory, kernels, options);
    else if (options->export_symbol || kernels.count)
        add_jobs(memory, &jobs, 1, false, options);
    EACH (i, kernels) {
        named_kernel *next = &kernels.at[i];
        if (next->is_cached) continue;
        PUSH(memory, jobs.at[next->object].unit.kernels, *next);
        next->object += first_object;
    }
    return jobs;
}

static void compile_job(void *data) {
    job *own = data;
    llvm_compile(&own->unit, OUTPUT_OBJECT, &own->code);
}

typedef struct {
    job_list jobs;
    atomic_int next;
} job_queue;

static void run_jobs(void *data, int thread) {
    (void)thread;
    job_queue *queue = data;
    for (int next; (next = atomic_fetch_add(&queue->next, 1)) < queue->jobs.count;) {
        job *own = &queue->jobs.at[next];
        own->status = error_try(compile_job, own);
        if (own->status) snprintf(own->message, sizeof own->message, "%s", wf_last_error());
    }
}

void compile_objects(arena *memory, job_list jobs, const codegen_options *options,
                     object_list *objects) {
    job_queue queue = {.jobs = jobs};
    int threads = (int)min_i64(options->threads, jobs.count);
    if (options->run_tasks && threads > 1)
        options->run_tasks(options->pool, threads, run_jobs, &queue);
    else
        run_jobs(&queue, 0);
    EACH (i, jobs) {
        const job *done = &jobs.at[i];
        if (done->status) error_raise(done->status, "%s", done->message);
        program_bytes code = {done->code.data, (int64_t)done->code.size};
        PUSH(memory, *objects, code);
        if (options->cache && !makes_one_object(options))
            llvm_keep_object(options->cache, memory, &done->unit, code);
    }
}
