/* The slow paths of locks and waits. */
#include "rt/lock.h"

#include "rt/processor.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SPINS_A_ROUND = 64,
    /* After this long, whoever is awaited may be waiting for our core. */
    YIELD_AFTER_NANOSECONDS = 30 * 1000,
    SPIN_NANOSECONDS = 200 * 1000,
};

static uint32_t generation = 1; /* written only in a new child, which has one thread */

static void count_fork(void) {
    generation++;
}

__attribute__((constructor)) static void count_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

uint32_t fork_generation(void) {
    return generation;
}

int64_t clock_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void lock_contended(spin_lock *lock) {
    for (;;) {
        for (int spin = 0; spin < 8 * SPINS_A_ROUND; spin++) {
            if (!atomic_load_explicit(&lock->held, memory_order_relaxed) &&
                !atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
                return;
            processor_pause();
        }
        /* The holder has lost its core. A yield would not give ours to a lower priority. */
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    }
}

bool spin_while_equal(const _Atomic uint32_t *word, uint32_t value) {
    for (int64_t start = 0;;) {
        for (int spin = 0; spin < SPINS_A_ROUND; spin++) {
            if (atomic_load_explicit(word, memory_order_acquire) != value) return true;
            processor_pause();
        }
        int64_t now = clock_nanoseconds();
        if (!start) start = now;
        if (now - start > SPIN_NANOSECONDS) return false;
        if (now - start > YIELD_AFTER_NANOSECONDS) sched_yield();
    }
}

void futex_wait(const _Atomic uint32_t *word, uint32_t value) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void futex_wait_for(const _Atomic uint32_t *word, uint32_t value, int64_t nanoseconds) {
    struct timespec longest = {nanoseconds / 1000000000, nanoseconds % 1000000000};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &longest, NULL, 0);
}

void futex_wake_all(const _Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
