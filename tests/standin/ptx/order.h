/* Which accesses of a launch happen before which, by the ISA's memory model. A clock ticks at each
 * synchronisation, and a thread knows of what others did before certain times. */
#ifndef STANDIN_PTX_ORDER_H
#define STANDIN_PTX_ORDER_H

#include "ptx/shadow.h"
#include "ptx/thread.h"

/* The time of a copy that has not landed. It is before nothing, even in its own thread. */
#define IN_FLIGHT UINT32_MAX

typedef struct {
    uint32_t now;
    uint32_t block_start, barrier; /* when this block began, and last passed a barrier */
} launch_clock;

extern launch_clock order_clock;

void order_start_launch(void);
/* Of `count` threads. */
void order_start_block(uint64_t index, int count);
void order_barrier(void);
void order_sync_warp(const ptx_thread *lanes, uint32_t members);

/* Between blocks, a release and then a strong write come before a strong read and then an acquire.
 * A fence is both a release and an acquire. */
void order_release(const ptx_thread *thread);
void order_strong_write(const ptx_thread *thread);
void order_strong_read(const ptx_thread *thread);
void order_acquire(const ptx_thread *thread);

/* Whether a warp's synchronisation or a fence puts the visit before what the thread does next. */
bool order_is_synchronised(visit earlier, const ptx_thread *thread);

/* Whether anything does. Each block has new shared memory. */
static inline bool order_is_before(visit earlier, const ptx_thread *thread, ptx_space space) {
    if (earlier.time < order_clock.block_start)
        return !earlier.time || space == SPACE_SHARED || order_is_synchronised(earlier, thread);
    if (earlier.time < order_clock.barrier) return true;
    if (earlier.time == IN_FLIGHT) return false;
    return visit_thread(earlier) == thread->index || order_is_synchronised(earlier, thread);
}

/* The index of the block that was running at that time. */
uint64_t order_block_at(uint32_t time);

#endif
