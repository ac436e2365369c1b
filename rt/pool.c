/* The thread pool.
 *
 * Each thread of a job has a seat, and the caller's is seat 0. The caller deals every seat a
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
#include <unistd.h>

enum { WORKER_STACK_BYTES = 8 << 20 }; /* workers run LLVM too */

/* The caller moves a seat from IDLE to OFFERED and back, and from WORKING to AWAITED before it
 * sleeps. The worker moves it from OFFERED to WORKING, and then to IDLE. */
enum { SEAT_IDLE, SEAT_OFFERED, SEAT_WORKING, SEAT_AWAITED, SEAT_STOPPING };

typedef struct {
    pool_task *task;
    void *data;
    int64_t first; /* the block that runs count from */
    int seats;
} job;

/* All of a hand-off is in the first cache line. */
typedef struct {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t run; /* the next block, and above it the end */
    _Atomic uint32_t state;
    job offer;
    _Alignas(CACHE_LINE) _Atomic uint32_t asleep;
    pool *team;
    pthread_t thread;
} seat;

struct pool {
    atomic_bool taken; /* by one caller, who alone may use the rest */
    int threads, started;
    pid_t process;
    seat seats[];
};

static bool take_first(seat *own, uint32_t *block) {
    uint64_t run = atomic_fetch_add_explicit(&own->run, 1, memory_order_relaxed);
    *block = (uint32_t)run;
    return *block < run >> 32;
}

static bool take_last(seat *other, uint32_t *block) {
    uint64_t run = atomic_load_explicit(&other->run, memory_order_relaxed);
    while ((uint32_t)run < run >> 32) {
        *block = (uint32_t)(run >> 32) - 1;
        if (atomic_compare_exchange_weak(&other->run, &run, run - (UINT64_C(1) << 32))) return true;
    }
    return false;
}

static void work(pool *team, job shared, int own) {
    uint32_t block;
    while (take_first(&team->seats[own], &block))
        shared.task(shared.data, shared.first + block, own);
    for (int other = own + 1; other < own + shared.seats; other++)
        while (take_last(&team->seats[other < shared.seats ? other : other - shared.seats], &block))
            shared.task(shared.data, shared.first + block, own);
}

static void sleep_until_woken(seat *own) {
    atomic_store(&own->asleep, 1);
    while (atomic_load(&own->state) == SEAT_IDLE && atomic_load(&own->asleep))
        futex_wait(&own->asleep, 1);
    atomic_store(&own->asleep, 0);
}

static void wake(seat *other) {
    if (atomic_load(&other->asleep) && atomic_exchange(&other->asleep, 0))
        futex_wake_all(&other->asleep);
}

static void *serve(void *data) {
    seat *own = data;
    pool *team = own->team;
    int index = (int)(own - team->seats);
    fesetenv(FE_DFL_ENV);
    pthread_setname_np(pthread_self(), "weft worker");
    for (;;) {
        if (!spin_while_equal(&own->state, SEAT_IDLE)) sleep_until_woken(own);
        uint32_t state = SEAT_OFFERED;
        if (atomic_compare_exchange_strong(&own->state, &state, SEAT_WORKING)) {
            work(team, own->offer, index);
            if (atomic_exchange(&own->state, SEAT_IDLE) == SEAT_AWAITED)
                futex_wake_all(&own->state);
        }
        if (state == SEAT_STOPPING) return NULL;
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

/* How many seats can be had, up to `wanted`. If the system refuses a thread, the pool shrinks. */
static int fill_seats(pool *team, int64_t wanted) {
    while (team->started < min_i64(wanted, team->threads)) {
        seat *next = &team->seats[team->started];
        next->team = team;
        if (thread_start(&next->thread, serve, next))
            team->started++;
        else
            team->threads = team->started;
    }
    return (int)min_i64(wanted, team->started);
}

static void withdraw_or_await(seat *other) {
    uint32_t state = atomic_load_explicit(&other->state, memory_order_acquire);
    if (state == SEAT_OFFERED && atomic_compare_exchange_strong(&other->state, &state, SEAT_IDLE))
        return;
    if (state == SEAT_IDLE || spin_while_equal(&other->state, SEAT_WORKING)) return;
    atomic_compare_exchange_strong(&other->state, &state, SEAT_AWAITED);
    while (atomic_load(&other->state) == SEAT_AWAITED) futex_wait(&other->state, SEAT_AWAITED);
}

static uint64_t run_of_seat(int64_t blocks, int seats, int index) {
    return (uint64_t)ceil_divide(blocks * (index + 1), seats) << 32 |
           (uint64_t)ceil_divide(blocks * index, seats);
}

static void share(pool *team, job shared, int64_t blocks) {
    for (int i = 1; i < shared.seats; i++) {
        seat *other = &team->seats[i];
        uint64_t run = run_of_seat(blocks, shared.seats, i);
        other->offer = shared;
        atomic_store_explicit(&other->run, run, memory_order_relaxed);
        atomic_store_explicit(&other->state, SEAT_OFFERED, memory_order_release);
    }
    /* On x86 this store also puts all the offers before the looks at who is asleep. */
    atomic_store(&team->seats[0].run, run_of_seat(blocks, shared.seats, 0));
    for (int i = 1; i < shared.seats; i++) wake(&team->seats[i]);
    work(team, shared, 0);
    for (int i = 1; i < shared.seats; i++) withdraw_or_await(&team->seats[i]);
}

static bool try_to_take(pool *team) {
    return !atomic_load_explicit(&team->taken, memory_order_relaxed) &&
           !atomic_exchange_explicit(&team->taken, true, memory_order_acquire);
}

void pool_run(pool *team, int threads, int64_t blocks, pool_task *task, void *data) {
    for (int64_t first = 0; first < blocks;) {
        int64_t count = min_i64(blocks - first, INT32_MAX);
        if (count < 2 || threads < 2 || !try_to_take(team)) {
            task(data, first++, 0);
            continue;
        }
        share(team, (job){task, data, first, fill_seats(team, min_i64(threads, count))}, count);
        atomic_store_explicit(&team->taken, false, memory_order_release);
        first += count;
    }
}

pool *pool_create(int threads) {
    size_t bytes = sizeof(pool) + (size_t)threads * sizeof(seat);
    pool *team = aligned_alloc(_Alignof(pool), bytes);
    if (!team) return NULL;
    memset(team, 0, bytes);
    team->threads = threads;
    team->started = 1;
    team->process = getpid();
    return team;
}

void pool_release(pool *team) {
    if (!team) return;
    int started = team->process == getpid() ? team->started : 1; /* a fork has no workers */
    for (int i = 1; i < started; i++) {
        atomic_store(&team->seats[i].state, SEAT_STOPPING);
        wake(&team->seats[i]);
    }
    for (int i = 1; i < started; i++) pthread_join(team->seats[i].thread, NULL);
    free(team);
}
