/* The thread pool.
 *
 * The threads of a job are its workers, and the caller is worker 0. It deals every worker a
 * contiguous run of blocks, the same one each time, so that a loop's data stays in one core's
 * cache. A thread takes its own blocks from the front and then steals others' from the back. An
 * offer that a worker has not taken up by the end is withdrawn, so nobody waits for a sleeper. */
#include "rt/pool.h"

#include "rt/lock.h"
#include "support/integer.h"

#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { WORKER_STACK_BYTES = 8 << 20 }; /* workers run LLVM too */

/* The caller moves a worker from IDLE to OFFERED and back, and from WORKING to AWAITED before it
 * sleeps. The worker moves it from OFFERED to WORKING, and then to IDLE. */
enum { WORKER_IDLE, WORKER_OFFERED, WORKER_WORKING, WORKER_AWAITED, WORKER_STOPPING };

typedef struct {
    pool_task *task;
    void *data;
    int64_t first; /* the block that runs count from */
    int worker_count;
} job;

/* All of a hand-off is in the first cache line. */
typedef struct {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t run; /* the next block, and above it the end */
    _Atomic uint32_t state;
    job offer;
    _Alignas(CACHE_LINE) _Atomic uint32_t asleep;
    pool *owner;
    pthread_t thread;
} worker;

struct pool {
    /* The fork generation of the one caller who may use the rest, or 0. A caller of an earlier
     * generation is gone, and so is its claim. */
    _Atomic uint32_t taken_in;
    uint32_t started_in; /* the generation whose threads the workers are */
    int threads, started;
    worker workers[];
};

static bool take_first(worker *own, uint32_t *block) {
    uint64_t run = atomic_fetch_add_explicit(&own->run, 1, memory_order_relaxed);
    *block = (uint32_t)run;
    return *block < run >> 32;
}

static bool take_last(worker *other, uint32_t *block) {
    uint64_t run = atomic_load_explicit(&other->run, memory_order_relaxed);
    while ((uint32_t)run < run >> 32) {
        *block = (uint32_t)(run >> 32) - 1;
        if (atomic_compare_exchange_weak(&other->run, &run, run - (UINT64_C(1) << 32))) return true;
    }
    return false;
}

static void work(pool *self, job shared, int own) {
    uint32_t block;
    while (take_first(&self->workers[own], &block))
        shared.task(shared.data, shared.first + block, own);
    for (int step = 1, other = own; step < shared.worker_count; step++) {
        if (++other == shared.worker_count) other = 0;
        while (take_last(&self->workers[other], &block))
            shared.task(shared.data, shared.first + block, own);
    }
}

static void sleep_until_woken(worker *own) {
    atomic_store(&own->asleep, 1);
    while (atomic_load(&own->state) == WORKER_IDLE && atomic_load(&own->asleep))
        futex_wait(&own->asleep, 1);
    atomic_store(&own->asleep, 0);
}

static void wake(worker *other) {
    if (atomic_load(&other->asleep) && atomic_exchange(&other->asleep, 0))
        futex_wake_all(&other->asleep);
}

static void *serve(void *data) {
    worker *own = data;
    pool *self = own->owner;
    int index = (int)(own - self->workers);
    fesetenv(FE_DFL_ENV);
    pthread_setname_np(pthread_self(), "weft worker");
    for (;;) {
        if (!spin_while_equal(&own->state, WORKER_IDLE)) sleep_until_woken(own);
        uint32_t state = WORKER_OFFERED;
        if (atomic_compare_exchange_strong(&own->state, &state, WORKER_WORKING)) {
            work(self, own->offer, index);
            if (atomic_exchange(&own->state, WORKER_IDLE) == WORKER_AWAITED)
                futex_wake_all(&own->state);
        }
        if (state == WORKER_STOPPING) return NULL;
    }
}

bool thread_start(pthread_t *thread, void *(*body)(void *data), void *data) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    sigset_t blocked, before;
    sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF};
    for (int i = 0; i < COUNT_OF(faults); i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = !pthread_create(thread, &attributes, body, data);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

/* How many workers can be had, up to `wanted`. If the system refuses a thread, the pool shrinks. */
static int start_workers(pool *self, int64_t wanted) {
    while (self->started < min_i64(wanted, self->threads)) {
        worker *next = &self->workers[self->started];
        next->owner = self;
        if (thread_start(&next->thread, serve, next))
            self->started++;
        else
            self->threads = self->started;
    }
    return (int)min_i64(wanted, self->started);
}

static void withdraw_or_await(worker *other) {
    uint32_t state = atomic_load_explicit(&other->state, memory_order_acquire);
    if (state == WORKER_OFFERED &&
        atomic_compare_exchange_strong(&other->state, &state, WORKER_IDLE))
        return;
    if (state == WORKER_IDLE || spin_while_equal(&other->state, WORKER_WORKING)) return;
    atomic_compare_exchange_strong(&other->state, &state, WORKER_AWAITED);
    while (atomic_load(&other->state) == WORKER_AWAITED) futex_wait(&other->state, WORKER_AWAITED);
}

static uint64_t run_of_worker(int64_t blocks, int workers, int index) {
    return (uint64_t)ceil_divide(blocks * (index + 1), workers) << 32 |
           (uint64_t)ceil_divide(blocks * index, workers);
}

static void share(pool *self, job shared, int64_t blocks) {
    for (int i = 1; i < shared.worker_count; i++) {
        worker *other = &self->workers[i];
        uint64_t run = run_of_worker(blocks, shared.worker_count, i);
        other->offer = shared;
        atomic_store_explicit(&other->run, run, memory_order_relaxed);
        atomic_store_explicit(&other->state, WORKER_OFFERED, memory_order_release);
    }
    atomic_store_explicit(&self->workers[0].run, run_of_worker(blocks, shared.worker_count, 0),
                          memory_order_relaxed);
    /* Puts all the offers before the looks at who is asleep. */
    atomic_thread_fence(memory_order_seq_cst);
    for (int i = 1; i < shared.worker_count; i++) wake(&self->workers[i]);
    work(self, shared, 0);
    for (int i = 1; i < shared.worker_count; i++) withdraw_or_await(&self->workers[i]);
}

static void forget_parents_threads(pool *self) {
    if (self->started_in == fork_generation()) return;
    memset(self->workers, 0, (size_t)self->threads * sizeof(worker));
    self->started = 1;
    self->started_in = fork_generation();
}

static bool try_to_take(pool *self) {
    uint32_t now = fork_generation();
    uint32_t taken_in = atomic_load_explicit(&self->taken_in, memory_order_relaxed);
    if (taken_in == now || !atomic_compare_exchange_strong(&self->taken_in, &taken_in, now))
        return false;
    forget_parents_threads(self);
    return true;
}

void pool_run(pool *self, int threads, int64_t blocks, pool_task *task, void *data) {
    for (int64_t first = 0; first < blocks;) {
        int64_t count = min_i64(blocks - first, INT32_MAX);
        if (count < 2 || threads < 2 || !try_to_take(self)) {
            task(data, first++, 0);
            continue;
        }
        share(self, (job){task, data, first, start_workers(self, min_i64(threads, count))}, count);
        atomic_store_explicit(&self->taken_in, 0, memory_order_release);
        first += count;
    }
}

pool *pool_create(int threads) {
    size_t bytes = sizeof(pool) + (size_t)threads * sizeof(worker);
    pool *self = aligned_alloc(_Alignof(pool), bytes);
    if (!self) return NULL;
    memset(self, 0, bytes);
    self->threads = threads;
    self->started = 1;
    self->started_in = fork_generation();
    return self;
}

void pool_release(pool *self) {
    if (!self) return;
    forget_parents_threads(self);
    for (int i = 1; i < self->started; i++) {
        atomic_store(&self->workers[i].state, WORKER_STOPPING);
        wake(&self->workers[i]);
    }
    for (int i = 1; i < self->started; i++) pthread_join(self->workers[i].thread, NULL);
    free(self);
}
