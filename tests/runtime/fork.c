/* What a child of fork can do with what it inherits. */
#include "tests/runtime/fork.h"

#include "runtime/objects/context.h"
#include "tests/runtime/helpers.h"
#include "tests/runtime/sharded/counting.h"

#include <semaphore.h>

static wf_context *context;
static wf_jit *jit;
static wf_array *x;
static sem_t inside, may_leave;
static pid_t stalls_in; /* the process in which tracing stops half way */

static void double_by_gathering(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    if (stalls_in == getpid()) {
        sem_post(&inside);
        sem_wait(&may_leave);
    }
    out[0] = wf_constrain(wf_add(in[0], in[0]), NULL, "_");
}

static void set_up(void) {
    context = CONTEXT("cpu_devices=4", "threads=8", "collective_timeout=5");
    jit = wf_jit_create(context, double_by_gathering, 1, 1, NULL);
    x = moved(counting(context, WF_DIMS(1 << 20)), wf_mesh_get(context, "d=4", 0, NULL), "d");
    sem_init(&inside, 0, 0);
    sem_init(&may_leave, 0, 0);
}

static bool releases(void) {
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
    return true;
}

static void tear_down(void) {
    releases();
}

TestSuite(fork, .init = set_up, .fini = tear_down);

static bool calls(void) {
    wf_array *y;
    bool right = !wf_jit_call(jit, &x, &y) && counts_by(y, 2);
    wf_array_release(y);
    return right;
}

static bool calls_and_releases(void) {
    return calls() && releases();
}

Test(fork, after_a_sharded_call_the_child_can_call_and_release) {
    cr_assert(calls());
    cr_assert(holds_in_a_child(releases));
    cr_assert(holds_in_a_child(calls_and_releases));
    cr_assert(calls());
}

static void *call_on_thread(void *right) {
    *(bool *)right = calls();
    return NULL;
}

Test(fork, what_another_thread_was_tracing_is_traced_again) {
    stalls_in = getpid();
    pthread_t thread;
    bool right;
    pthread_create(&thread, NULL, call_on_thread, &right);
    sem_wait(&inside);
    bool right_in_child = holds_in_a_child(calls_and_releases);
    sem_post(&may_leave);
    pthread_join(thread, NULL);
    cr_assert(right && right_in_child);
}

Test(fork, what_was_to_be_compiled_in_the_background_is_compiled_in_the_child) {
    const char *const axes[] = {"d=2", "d=3", "d=4"};
    for (int i = 0; i < 3; i++)
        ASSERT_OK(wf_jit_prepare(jit, wf_mesh_get(context, axes[i], 0, NULL), &x, NULL, 0));
    cr_assert(holds_in_a_child(calls_and_releases));
}

static void *hold_a_heap(void *device) {
    spin_lock *lock = &((wf_device *)device)->memory.lock;
    lock_take(lock);
    sem_post(&inside);
    usleep(20000);
    lock_drop(lock);
    return NULL;
}

Test(fork, a_lock_that_another_thread_held_is_free_in_the_child) {
    pthread_t thread;
    pthread_create(&thread, NULL, hold_a_heap, wf_device_at(context, 1));
    sem_wait(&inside);
    cr_assert(holds_in_a_child(releases));
    pthread_join(thread, NULL);
}
