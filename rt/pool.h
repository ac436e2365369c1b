/* Threads that share the blocks of a job with its caller. */
#ifndef WEFT_RT_POOL_H
#define WEFT_RT_POOL_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { POOL_MAX_THREADS = 1024 };

typedef struct pool pool;

/* `worker` is below the job's threads, and no two tasks of a job that run at once share one. */
typedef void pool_task(void *data, int64_t block, int worker);

/* The cores that the affinity mask and the cgroup's quota allow. */
int pool_allowed_cores(void);

/* The least CPU quota, in whole cores, of the cgroups listed in `membership` and mounted under
 * `root`, and of their parents. POOL_MAX_THREADS if there is none. */
int cgroup_cores(const char *membership, const char *root);

/* Starts a thread with a stack fit for compiling, to which none of the host's signals is sent. */
bool thread_start(pthread_t *thread, void *(*body)(void *data), void *data);

/* `threads` counts the caller. Workers start on first need, and again in a child of fork. NULL if
 * memory has run out. */
pool *pool_create(int threads);
void pool_release(pool *self); /* accepts NULL */

/* Runs every block below `blocks` on at most `threads` threads, and returns when all have ended.
 * Any number of threads may call at once: one has the workers, and the others work alone until
 * those are free. */
void pool_run(pool *self, int threads, int64_t blocks, pool_task *task, void *data);

#endif
