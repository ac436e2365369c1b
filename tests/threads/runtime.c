/* Eight threads call, compile and release at once. It is a plain program, so that it can run under
 * ThreadSanitizer, which Criterion cannot. */
#include "runtime/jit/jit.h"
#include "weft/weft.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    THREADS = 8,
    ROUNDS = 12,
    SHAPES = 4,
    LARGE = 1 << 18,
    SHAPES_A_THREAD = CACHE_CAPACITY / 4
};

static wf_context *compiling, *interpreting;
static wf_jit *shared, *overflowing, *keeping;
static wf_array *constant;
static _Atomic int traces;
static _Atomic(wf_array *) handed_over;
static pthread_barrier_t start;

#define CHECK(condition) check(condition, #condition)

static void check(bool holds, const char *condition) {
    if (holds) return;
    fprintf(stderr, "%s is false; the last error is: %s\n", condition, wf_last_error());
    abort();
}

static void add_one(const wf_value *in, wf_value *out, void *counter) {
    if (counter) ++*(_Atomic int *)counter;
    out[0] = wf_add(in[0], wf_int(1));
}

/* The result goes to whichever thread comes next, which reads and releases it. */
static void call(wf_context *context, wf_jit *jit, int64_t count) {
    wf_array *zeros = wf_array_create(wf_device_default(context), WF_I32, 1, &count, NULL), *ones;
    CHECK(wf_jit_call(jit, &zeros, &ones) == WF_OK);
    wf_array_release(zeros);
    wf_array *others = atomic_exchange(&handed_over, wf_array_retain(ones));
    wf_array_release(ones);
    if (!others) return;
    const int32_t *elements = wf_array_data(others);
    CHECK(elements[0] == 1 && elements[wf_array_dims(others)[0] - 1] == 1);
    wf_array_release(others);
}

static void add_total(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(in[0], wf_sum(wf_mul(in[1], in[2]), WF_ALL));
}

/* Each thread's factor displaces what the others have kept on the constant. */
static void call_keeping(int32_t index) {
    wf_array *own = wf_array_from_host(compiling, WF_I32, 0, NULL, &index), *sum;
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(wf_jit_call(keeping, (wf_array *[]){own, constant, own}, &sum) == WF_OK);
        CHECK(*(const int32_t *)wf_array_data(sum) == 7 * index);
        wf_array_release(sum);
    }
    wf_array_release(own);
}

static void *work(void *data) {
    int index = (int)(intptr_t)data;
    CHECK(wf_device_set_default(compiling, wf_device_at(compiling, index % 2)) == WF_OK);
    pthread_barrier_wait(&start);
    call_keeping(index);
    for (int round = 0; round < ROUNDS; round++) {
        call(compiling, shared, LARGE >> 4 * (round % SHAPES));
        if (round % 4 != index % 4) continue;
        wf_jit *own = wf_jit_create(compiling, add_one, 1, 1, NULL);
        CHECK(wf_jit_donate(own, "0") == WF_OK);
        call(compiling, own, LARGE + index);
        wf_jit_release(own);
    }
    for (int i = 0; i < 2 * SHAPES_A_THREAD; i++)
        call(interpreting, overflowing, 1 + (index * SHAPES_A_THREAD + i) % (2 * CACHE_CAPACITY));
    return NULL;
}

int main(void) {
    compiling = wf_context_create(
        (const char *[]){"backend=cpu", "cache=off", "threads=3", "cpu_devices=2", NULL});
    interpreting = wf_context_create((const char *[]){"backend=interpreter", NULL});
    shared = wf_jit_create(compiling, add_one, 1, 1, (void *)&traces);
    overflowing = wf_jit_create(interpreting, add_one, 1, 1, NULL);
    keeping = wf_jit_create(compiling, add_total, 3, 1, NULL);
    constant = wf_array_from_host(compiling, WF_I32, WF_DIMS(3), (int32_t[]){1, 2, 3});
    CHECK(shared && overflowing && constant && wf_jit_set_constant(keeping, "1:3") == WF_OK);
    pthread_barrier_init(&start, NULL, THREADS);
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    CHECK(traces == 2 * SHAPES && wf_jit_compile_count(shared) == 2 * SHAPES);
    wf_array_release(handed_over);
    wf_array_release(constant);
    for (int i = 0; i < 2; i++)
        CHECK(wf_device_memory(wf_device_at(compiling, i), WF_MEMORY_IN_USE) == 0);
    wf_jit_release(shared);
    wf_jit_release(keeping);
    wf_jit_release(overflowing);
    wf_context_release(compiling);
    wf_context_release(interpreting);
    return 0;
}
