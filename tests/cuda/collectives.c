/* Sharded programs over several GPUs. */
#include "tests/cuda/fixture.h"
#include "tests/runtime/sharded/collective_cases.h"
#include "tests/runtime/sharded/group_cases.h"
#include "tests/runtime/sharded/overlap_cases.h"

#include <pthread.h>

enum { NCCL_SYSTEM_ERROR = 2 };

static void assert_collectives(wf_context *context) {
    const wf_dtype types[] = {WF_F32, WF_I16};
    for (size_t i = 0; i < COUNT(types); i++) {
        const char *wrong = check_collectives(context, 2, 2, types[i], 3);
        cr_assert_null(wrong, "%s", wrong);
    }
    wf_context_release(context);
}

Test(collectives, go_through_nccl_where_it_loads) {
    assert_collectives(GPUS(NULL));
    cr_assert(standin_calls("ncclAllReduce") && standin_calls("ncclReduceScatter") &&
              standin_calls("ncclSend"));
    /* Each GPU is in a group along x, along y, and along both in either order. */
    cr_assert_eq(standin_calls("ncclCommInitRankConfig"), 4 * 4);
    cr_assert_eq(standin_calls("ncclCommDestroy"), 4 * 4);
    cr_assert_eq(standin_calls("hang"), 0);
}

Test(collectives, go_through_peer_copies_without_it) {
    assert_collectives(GPUS("cuda_libraries=none"));
    cr_assert_eq(standin_calls("ncclGetUniqueId"), 0);
    cr_assert_gt(standin_calls("cuMemcpyPeerAsync"), 100);
}

Test(collectives, run_on_one_gpu_and_in_unequal_groups) {
    assert_group_cases(GPUS(NULL));
    assert_group_cases(GPUS("cuda_libraries=none"));
}

Test(collectives, run_on_a_second_stream_with_the_same_bits) {
    assert_overlap_changes_no_bit(GPUS("overlap=on"), GPUS("overlap=off"));
    cr_assert_gt(standin_calls("ncclReduceScatter"), 0);
    assert_overlap_changes_no_bit(GPUS("overlap=on", "cuda_libraries=none"), GPUS("overlap=off"));
}

static void centre(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_sub(in[0], wf_mean(in[0], 0));
}

/* The result of a call over all four GPUs, or NULL. */
static wf_array *centred_ramp(wf_context *context, wf_jit *jit) {
    wf_array *whole = ramp(context, 8, 0);
    wf_array *x = must_exist(wf_array_shard(whole, wf_mesh_get(context, "x=4", 0, NULL), "x"));
    wf_array *y = NULL;
    wf_jit_call(jit, &x, &y);
    wf_array_release(whole);
    wf_array_release(x);
    return y;
}

static void *serve_tenant(void *context) {
    wf_jit *jit = wf_jit_create(context, centre, 1, 1, NULL);
    for (int i = 0; i < 10; i++) finish_ramp(context, centred_ramp(context, jit), -3.5F, 1);
    wf_jit_release(jit);
    wf_context_release(context);
    return NULL;
}

Test(collectives, two_tenants_share_the_same_gpus) {
    wf_context *contexts[] = {GPUS(NULL), GPUS(NULL)};
    pthread_t thread;
    pthread_create(&thread, NULL, serve_tenant, contexts[0]);
    serve_tenant(contexts[1]);
    pthread_join(thread, NULL);
}

Test(collectives, a_group_for_which_nccl_does_not_start_goes_without) {
    standin_fail("ncclGetUniqueId", 1, NCCL_SYSTEM_ERROR);
    serve_tenant(GPUS(NULL));
    standin_fail("ncclCommInitRankConfig", 2, NCCL_SYSTEM_ERROR);
    serve_tenant(GPUS(NULL));
    cr_assert_eq(standin_calls("ncclAllReduce"), 0);
    cr_assert_eq(standin_calls("hang"), 0);
}

Test(collectives, an_nccl_whose_calls_all_block_is_used) {
    setenv("STANDIN_NCCL", "21003", 1);
    serve_tenant(GPUS(NULL));
    cr_assert_eq(standin_calls("ncclCommInitRank"), 4);
    cr_assert_gt(standin_calls("ncclAllReduce"), 0);
}

static void centre_both_ways(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value x = wf_sub(in[0], wf_mean(in[0], 0));
    out[0] = wf_sum(wf_mul(x, x), 1);
}

/* Whichever sum fails, the group's other member is left waiting: to connect in the first call, and
 * in a kernel in the second. Its GPU has a second communicator, whose abort waits for that. */
Test(collectives, a_failure_ends_every_communicator_that_it_touches) {
    for (int nth = 1; nth <= 16; nth += 3) {
        wf_context *context = GPUS(NULL);
        wf_jit *jit = wf_jit_create(context, centre_both_ways, 1, 1, NULL);
        wf_array *whole = wf_array_create(wf_device_default(context), WF_F32, WF_DIMS(4, 4), NULL);
        wf_array *x = wf_array_shard(whole, wf_mesh_get(context, "x=2,y=2", 0, NULL), "x,y"), *y;
        standin_fail("ncclAllReduce", nth, NCCL_SYSTEM_ERROR);
        for (int call = 0; call < 2 && !wf_jit_call(jit, &x, &y); call++) wf_array_release(y);
        ASSERT_CONTAINS(wf_last_error(), "NCCL failed: unhandled system error");
        wf_array_release(whole);
        wf_array_release(x);
        wf_jit_release(jit);
        wf_context_release(context);
        cr_assert_eq(standin_calls("hang"), 0);
    }
}

Test(collectives, a_failure_on_one_gpu_ends_the_call_on_all) {
    wf_context *context = GPUS(NULL);
    wf_jit *jit = wf_jit_create(context, centre, 1, 1, NULL);
    finish_ramp(context, centred_ramp(context, jit), -3.5F, 1);
    standin_fail("cuLaunchKernel", 2, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    ASSERT_REFUSED(!centred_ramp(context, jit), WF_ERROR_DEVICE,
                   "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES");
    finish_ramp(context, centred_ramp(context, jit), -3.5F, 1);

    standin_fail("ncclAllReduce", 3, NCCL_SYSTEM_ERROR);
    ASSERT_REFUSED(!centred_ramp(context, jit), WF_ERROR_DEVICE, "NCCL failed");
    ASSERT_REFUSED(!wf_array_from_host(context, WF_F32, 0, NULL, &(float){0}), WF_ERROR_CLUSTER,
                   "can no longer use the GPU");
    wf_jit_release(jit);
    wf_context_release(context);
}
