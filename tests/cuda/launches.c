/* Queued calls, graphs, loops, cuBLAS and timing. */
#include "tests/cuda/cases.h"
#include "tests/cuda/fixture.h"
#include "tests/random/program.h"

#include <pthread.h>

enum { LENGTH = 100 };

/* Flipping keeps the state from being updated in place, so two buffers trade places. */
static void flip_and_count(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(wf_flip(in[0], 0), wf_float(1));
}

static void counted_loop(const wf_value *in, wf_value *out, void *trips) {
    wf_fori(wf_int(0), wf_int(*(int *)trips), flip_and_count, NULL, 1, in, out);
}

static void is_short_of_300(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_less(wf_min(in[0], WF_ALL), wf_float(300));
}

static void open_loop(const wf_value *in, wf_value *out, void *user) {
    wf_while(is_short_of_300, flip_and_count, user, 1, in, out);
}

static long waits(void) {
    return standin_calls("cuStreamSynchronize") + standin_calls("cuMemcpyDtoHAsync_v2");
}

Test(launches, a_counted_loop_is_queued_as_graphs_with_no_wait) {
    wf_context *context = GPUS("cuda_persistent=off");
    wf_jit *jit = wf_jit_create(context, counted_loop, 1, 1, &(int){501});
    wf_array *x = ramp(context, LENGTH, 0);
    long waits_before = waits();
    wf_array *y = call_one(jit, x, NULL);
    cr_assert_eq(waits(), waits_before);
    cr_assert_eq(standin_calls("kernel"), 0);
    cr_assert_lt(standin_calls("cuLaunchKernel"), 250);
    finish_ramp(context, y, 501 + LENGTH - 1, -1);
    cr_assert_geq(standin_calls("kernel"), 501);
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(launches, a_loop_of_unknown_trips_ends_when_its_data_say) {
    wf_context *context = GPUS("cuda_persistent=off");
    wf_jit *jit = wf_jit_create(context, open_loop, 1, 1, NULL);
    wf_array *x = ramp(context, LENGTH, 250);
    finish_ramp(context, call_one(jit, x, NULL), 300, 1);
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
}

typedef struct {
    wf_context *context;
    wf_jit *jit;
} caller;

/* Arguments and results keep changing places, as some are held and others released. */
static void *call_often(void *data) {
    const caller *self = data;
    wf_array *held[3] = {0};
    for (int i = 0; i < 40; i++) {
        wf_array_release(held[i % 3]);
        held[i % 3] = ramp(self->context, LENGTH, (float)i);
        finish_ramp(self->context, call_one(self->jit, held[i % 3], NULL), (float)i + 20, 1);
    }
    for (int i = 0; i < 3; i++) wf_array_release(held[i]);
    return NULL;
}

static void call_from_threads(int count) {
    caller self = {GPUS("cuda_persistent=off")};
    self.jit = wf_jit_create(self.context, counted_loop, 1, 1, &(int){20});
    pthread_t threads[4];
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, call_often, &self);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    wf_jit_release(self.jit);
    wf_context_release(self.context);
    cr_assert_eq(standin_calls("cuMemAlloc_v2"), standin_calls("cuMemFree_v2"));
}

Test(launches, repeated_calls_become_graphs_and_follow_their_addresses) {
    call_from_threads(1);
    cr_assert_geq(standin_calls("cuGraphLaunch"), 20);
    cr_assert_lt(standin_calls("cuMemAlloc_v2"), 10);
    cr_assert_eq(standin_calls("cuGraphInstantiateWithFlags"), standin_calls("cuGraphExecDestroy"));
}

Test(launches, threads_share_a_gpu_and_its_graphs) {
    call_from_threads(4);
}

Test(launches, a_graph_that_cannot_be_made_is_done_without) {
    standin_fail("cuGraphInstantiateWithFlags", 1, CUDA_ERROR_OUT_OF_MEMORY);
    standin_fail("cuGraphAddKernelNode", 2, CUDA_ERROR_INVALID_VALUE);
    call_from_threads(1);
    cr_assert_geq(standin_calls("cuGraphCreate"), 2);
}

static long products_by_cublas(const char *name) {
    show_four_gpus();
    setenv("WEFT_BACKEND", "cuda", 1);
    const gpu_case *which = checked_cases;
    while (strcmp(which->name, name) != 0) which++;
    long before = standin_calls("cublasGemmStridedBatchedEx");
    ASSERT_OK(case_check(which));
    release_subjects();
    return standin_calls("cublasGemmStridedBatchedEx") - before;
}

Test(cublas, takes_large_plain_products_and_no_others) {
    cr_assert_eq(products_by_cublas("plain product"), 1);
    cr_assert_eq(products_by_cublas("plain transposed product"), 1);
    cr_assert_eq(standin_calls("kernel"), 0);
    cr_assert_eq(products_by_cublas("ragged tiles"), 0);
}

Test(cublas, of_an_older_version_is_used_if_the_driver_is_too_old_for_the_newest) {
    setenv("STANDIN_DRIVER", "12040", 1);
    cr_assert_eq(products_by_cublas("plain transposed product"), 1);
}

Test(cublas, is_not_needed) {
    enum { NOT_INITIALIZED = 1, NOT_SUPPORTED = 15 };
    standin_fail("cublasGemmStridedBatchedEx", 1, NOT_SUPPORTED);
    cr_assert_eq(products_by_cublas("plain transposed product"), 1);
    standin_fail("cublasCreate_v2", 1, NOT_INITIALIZED);
    cr_assert_eq(products_by_cublas("plain transposed product"), 0);
    setenv("WEFT_CUDA_LIBRARIES", "none", 1);
    cr_assert_eq(products_by_cublas("plain transposed product"), 0);
}

Test(launches, a_profile_times_each_kernel_with_events) {
    wf_context *context =
        GPUS("cuda_persistent=off",
             "memory_limit=1MB"); /* no room to measure the ceilings, which is slow */
    wf_jit *jit = wf_jit_create(context, counted_loop, 1, 1, &(int){20});
    wf_array *x = ramp(context, LENGTH, 0);
    wf_benchmark *timed = must_exist(wf_jit_benchmark(jit, &x, NULL, 0, 0));
    char *report = must_exist(wf_benchmark_profile(timed, WF_FORMAT_JSON));
    ASSERT_CONTAINS(report, "\"runs\": 20.000");
    cr_assert_geq(standin_calls("cuEventElapsedTime"), 20);
    wf_string_release(report);
    wf_benchmark_release(timed);
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
}
