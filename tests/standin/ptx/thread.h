/* A thread is its slots and its place in the code, so it can stop anywhere and go on later. A set
 * of a warp's threads is `lanes`, which points at the first of the warp, and a bit for each. */
#ifndef STANDIN_PTX_THREAD_H
#define STANDIN_PTX_THREAD_H

#include "ptx/instruction.h"

enum { WIDEST_ACCESS = 16 }; /* bytes */

typedef enum {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_ATOMIC,
    ACCESS_COPY_FROM, /* the two ends of a cp.async, as it is issued */
    ACCESS_COPY_TO,
} ptx_access_kind;

typedef struct {
    ptx_access_kind kind;
    ptx_space space;
    uint64_t address;
    size_t bytes, alignment;
    const uint8_t *stored; /* what a store is about to write */
    uint8_t *data;         /* where the host keeps them */
} ptx_access;

/* A cp.async that has been issued, and that no wait has covered yet. */
typedef struct {
    ptx_access from, to;
    uint8_t bytes[WIDEST_ACCESS];
    uint64_t group;
} ptx_copy;

typedef struct {
    const ptx_launch *launch;
    uint64_t *slots; /* PTX_WARP apart, since the warp's other lanes lie between */
    uint8_t *shared, *local;
    uint32_t index;            /* in its block */
    const ptx_instruction *at; /* the next to run, or the one that it waits at */
    bool is_waiting;           /* for ever, at an exit */
    ARRAY(ptx_copy) copies;    /* the oldest first */
    uint64_t groups_committed;
} ptx_thread;

static inline uint64_t *slot_of(const ptx_thread *thread, uint32_t slot) {
    return &thread->slots[(size_t)slot * PTX_WARP];
}

static inline uint64_t *operand_of(const ptx_thread *thread, int position) {
    return slot_of(thread, thread->at->slots[position]);
}

/* What a vote or a barrier is given. */
static inline uint64_t contribution(const ptx_thread *thread, int position) {
    return *operand_of(thread, position) ^ ((thread->at->flags & FLAG_NEGATED) != 0);
}

static inline void thread_resume(ptx_thread *thread) {
    thread->at++;
    thread->is_waiting = false;
}

static inline void coordinates_of(uint64_t index, const uint32_t sizes[3], uint64_t found[3]) {
    bool is_line = index < sizes[0];
    found[0] = is_line ? index : index % sizes[0];
    found[1] = is_line ? 0 : index / sizes[0] % sizes[1];
    found[2] = is_line ? 0 : index / sizes[0] / sizes[1];
}

/* thread.c */

/* Runs the first `count` lanes until each has exited or waits for others. */
CUresult threads_run(ptx_thread *lanes, int count);
/* Explains a fault at the thread's instruction, and returns `code`. */
CUresult thread_fault(const ptx_thread *thread, CUresult code, const char *what);

/* access.c */

/* Checks the address, fills in `data`, and turns a generic address into one of its space. */
CUresult thread_locate(ptx_thread *thread, ptx_access *access);
/* Every access of the instruction `thread->at` comes here before it is made: to be located, counted
 * and checked for races. */
CUresult thread_access(ptx_thread *thread, ptx_access *access);
CUresult thread_load(ptx_thread *thread);
CUresult thread_store(ptx_thread *thread);
CUresult thread_update(ptx_thread *thread);
CUresult thread_start_copy(ptx_thread *thread);
/* Lands the copies of all the committed groups but the newest `left`. */
void thread_land_copies(ptx_thread *thread, uint64_t left);

/* races.c */

/* Fails if the access races with an earlier one of this launch, and remembers it. */
CUresult races_check(const ptx_thread *thread, const ptx_access *access);
/* One end of a copy is no longer in flight. */
void races_land(const ptx_thread *thread, const ptx_access *access);

/* matrices.c: each takes a whole warp that waits at the instruction. */
CUresult warp_load_matrices(ptx_thread *lanes);
void warp_multiply_matrices(ptx_thread *lanes);

/* warp.c: runs a warp of `count` threads until each has exited or reached a barrier. */
CUresult warp_run(ptx_thread *lanes, int count);

#endif
