/* Runs an x86 program. With one thread it makes no allocation, takes no lock and makes no system
 * call. Part of libweft_rt.a. */
#ifndef WEFT_RT_LAUNCH_H
#define WEFT_RT_LAUNCH_H

#include "rt/pool.h"
#include "rt/schedule.h"

/* A run's workspace holds the program's own, then the buffers' addresses, then a seat for each
 * thread: its scratch, and the list of buffers for its current call. */
typedef struct {
    int64_t addresses_at, seats_at, list_at, seat_bytes; /* `list_at` is within a seat */
    int64_t most_threads;                                /* that any launch can use */
} cpu_layout;

/* Whether this processor has the instructions. */
wf_status cpu_check_target(const program *compiled);

cpu_layout cpu_layout_of(const program *compiled);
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
} cpu_call;

wf_status cpu_run(const cpu_call *call);

#endif
