/* Keeps LAPACK's own threads from competing with ours, and its callers within what it can serve.
 *
 * OpenBLAS has one count of threads for the process. While calls are under way it is the least that
 * any of them has asked for, and afterwards it is what it was. */
#include "rt/lapack/lapack.h"

#include <dlfcn.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_room = PTHREAD_COND_INITIALIZER;
static int callers, usual_count, current_count;
static int (*get_count)(void);
static void (*set_count)(int count);

void lapack_control_threads(void *library) {
    pthread_mutex_lock(&lock);
    get_count = (int (*)(void))dlsym(library, "openblas_get_num_threads");
    if (get_count) set_count = (void (*)(int))dlsym(library, "openblas_set_num_threads");
    pthread_mutex_unlock(&lock);
}

static void change_count(int count) {
    if (set_count && count != current_count) set_count(count);
    current_count = count;
}

void lapack_enter(int caller_count, int own_threads) {
    pthread_mutex_lock(&lock);
    while (callers + caller_count > LAPACK_MOST_CALLERS) pthread_cond_wait(&has_room, &lock);
    if (!callers && set_count) usual_count = current_count = get_count();
    callers += caller_count;
    if (own_threads < current_count) change_count(own_threads);
    pthread_mutex_unlock(&lock);
}

void lapack_leave(int caller_count) {
    pthread_mutex_lock(&lock);
    callers -= caller_count;
    if (!callers) change_count(usual_count);
    pthread_cond_broadcast(&has_room);
    pthread_mutex_unlock(&lock);
}
