/* A thread is its slots and its place in the code, so it can stop anywhere and go on later. */
#ifndef STANDIN_PTX_THREAD_H
#define STANDIN_PTX_THREAD_H

#include "ptx/instruction.h"

enum { MOST_COPY_BYTES = 16 };

/* A cp.async that has been issued, and that no wait has covered yet. */
typedef struct {
    const ptx_instruction *instruction;
    uint8_t *to;
    uint8_t bytes[MOST_COPY_BYTES];
    uint64_t group;
} ptx_copy;

typedef struct {
    const ptx_launch *launch;
    uint64_t *slots;
    uint8_t *shared, *local;
    const ptx_instruction *at; /* the next to run, or the one that it waits at */
    bool is_waiting;           /* for ever, at an exit */
    ARRAY(ptx_copy) copies;    /* the oldest first */
    uint64_t groups_committed;
} ptx_thread;

/* Runs until the thread exits, waits for others or faults. */
CUresult thread_run(ptx_thread *thread);

/* Explains a fault at the thread's instruction, and returns `code`. */
CUresult thread_fault(const ptx_thread *thread, CUresult code, const char *what);

static inline void thread_resume(ptx_thread *thread) {
    thread->at++;
    thread->is_waiting = false;
}

static inline uint64_t *operand_of(const ptx_thread *thread, int position) {
    return &thread->slots[thread->at->slots[position]];
}

/* What a vote or a barrier is given. */
static inline uint64_t contribution(const ptx_thread *thread, int position) {
    return *operand_of(thread, position) ^ ((thread->at->flags & FLAG_NEGATED) != 0);
}

/* access.c */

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
    uint8_t *data; /* where the host keeps them */
} ptx_access;

/* Every access of the instruction `thread->at` comes here, before it is made. Checks it, fills in
 * `data`, and turns a generic address into one of its space. */
CUresult thread_access(ptx_thread *thread, ptx_access *access);
/* A load, a store or an atomic. */
CUresult thread_move(ptx_thread *thread);
CUresult thread_start_copy(ptx_thread *thread);
/* Lands the copies of all the committed groups but the newest `left`. */
CUresult thread_land_copies(ptx_thread *thread, uint64_t left);

/* matrices.c: each takes a whole warp that waits at the instruction. */
CUresult warp_load_matrices(ptx_thread *lanes);
void warp_multiply_matrices(ptx_thread *lanes);

/* Runs a warp of `count` threads until each has exited or reached a barrier. */
CUresult warp_run(ptx_thread *lanes, int count);

#endif
