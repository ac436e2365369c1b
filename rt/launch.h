/* Runs a program on the CPU. With one thread it makes no allocation, takes no lock and makes no
 * system call. */
#ifndef WEFT_RT_LAUNCH_H
#define WEFT_RT_LAUNCH_H

#include "rt/calls.h"
#include "rt/pool.h"

/* A run's workspace holds the program's own, then the buffers' addresses, then the buffers of the
 * call under way, then an area for each thread: its scratch, and its kernel's list of buffers. */
typedef struct {
    int64_t addresses_at, call_buffers_at, threads_at;
    int64_t list_at; /* within a thread's area */
    int64_t thread_bytes;
    int64_t most_threads; /* that any launch can use */
} cpu_layout;

cpu_layout cpu_layout_of(const program_sizes *sizes);
int64_t cpu_workspace_bytes(const cpu_layout *layout, int threads);

typedef struct {
    const program *compiled;
    program_entry *const *entries;
    const cpu_layout *layout;
    void *const *arguments, *const *results;
    void *workspace; /* with room for `threads` */
    pool *workers;   /* may be NULL for one thread */
    int threads;
    communicator *peers;
    step_timing *timings;
    const call_binding *bindings; /* one for each of the program's calls */
} cpu_request;

wf_status cpu_run(const cpu_request *request);

/* What threads take of a parallel launch at a time: some rows, or one of `cuts` even ranges of
 * those rows' slices. */
typedef struct {
    int64_t count, rows, cuts;
} launch_tasks;

launch_tasks cpu_launch_tasks(const program_step *step, int threads);

#endif
