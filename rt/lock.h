/* Short locks, and waiting that spins before it sleeps. */
#ifndef WEFT_RT_LOCK_H
#define WEFT_RT_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { CACHE_LINE = 64 };

/* For a few dozen instructions that make no call: it costs one atomic, where a mutex costs two.
 * It starts as zero. */
typedef struct {
    atomic_bool held;
} spin_lock;

void lock_contended(spin_lock *lock);

static inline void lock_take(spin_lock *lock) {
    if (atomic_exchange_explicit(&lock->held, true, memory_order_acquire)) lock_contended(lock);
}

static inline void lock_drop(spin_lock *lock) {
    atomic_store_explicit(&lock->held, false, memory_order_release);
}

/* Spins for about as long as a sleep and a wake-up would cost, and says whether the word came to
 * differ from `value`. It is read with acquire order. */
bool spin_while_equal(const _Atomic uint32_t *word, uint32_t value);

/* Sleeps if the word has that value, until a wake; it may also return for no reason. */
void futex_wait(const _Atomic uint32_t *word, uint32_t value);
void futex_wait_for(const _Atomic uint32_t *word, uint32_t value, int64_t nanoseconds);
void futex_wake_all(const _Atomic uint32_t *word);

/* Never 0, and different in a child of fork from what any of its ancestors has been given. Whatever
 * owns threads notes it, to learn later that they stayed behind in the parent. */
uint32_t fork_generation(void);

/* Of a clock that never goes back. */
int64_t clock_nanoseconds(void);

#endif
