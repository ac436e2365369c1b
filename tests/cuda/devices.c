/* Finding GPUs, placing work on them, and their failures. */
#include "tests/cuda/fixture.h"
#include "tests/runtime/fork.h"

#include <dlpack/dlpack.h>

static wf_context *create_with(const char *setting) {
    return wf_context_create((const char *[]){"backend=cuda,cpu", setting, NULL});
}

Test(devices, gpus_come_first_and_cost_nothing_until_they_are_used) {
    wf_context *context = GPUS(NULL);
    cr_assert_eq(wf_device_count(context), 5);
    cr_assert_str_eq(wf_device_name(wf_device_default(context)), "cuda:0");
    ASSERT_CONTAINS(wf_device_description(wf_device_at(context, 3)), "sm_80");
    cr_assert_eq(standin_calls("cuDevicePrimaryCtxRetain"), 0);
    wf_array_release(ramp(context, 8, 0));
    cr_assert_eq(standin_calls("cuDevicePrimaryCtxRetain"), 1);
    wf_context_release(context);
    cr_assert_eq(standin_calls("cuDevicePrimaryCtxRelease_v2"), 1);
    cr_assert_eq(standin_calls("cuMemAlloc_v2"), 1);
    cr_assert_eq(standin_calls("cuMemFree_v2"), 1);
}

Test(devices, a_list_chooses_gpus_and_a_bad_one_is_an_error) {
    wf_context *context = GPUS("cuda_devices=3, 1");
    cr_assert_eq(wf_device_count(context), 3);
    cr_assert_str_eq(wf_device_name(wf_device_at(context, 0)), "cuda:3");
    cr_assert_str_eq(wf_device_name(wf_device_at(context, 1)), "cuda:1");
    wf_context_release(context);
    ASSERT_REFUSED(!create_with("cuda_devices=0,4"), WF_ERROR_ARGUMENT,
                   "lists GPU 4, but the driver sees 0 to 3");
    ASSERT_REFUSED(!create_with("cuda_devices=1,1"), WF_ERROR_ARGUMENT, "distinct ordinals");
    ASSERT_REFUSED(!create_with("cuda_devices=0,"), WF_ERROR_ARGUMENT, "distinct ordinals");
    ASSERT_REFUSED(!create_with("cuda_libraries=cudnn"), WF_ERROR_ARGUMENT, "cublas, nccl");
}

static void assert_falls_back(const char *reason) {
    wf_context *context = must_exist(create_with(NULL));
    cr_assert_str_eq(wf_device_name(wf_device_default(context)), "cpu:0");
    wf_context_release(context);
    ASSERT_REFUSED(!create_with("backend=cuda"), WF_ERROR_DEVICE, reason);
}

Test(devices, with_all_gpus_hidden_the_default_is_the_cpu_and_cuda_says_why) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    assert_falls_back("CUDA_VISIBLE_DEVICES is empty");
    setenv("CUDA_VISIBLE_DEVICES", "7", 1);
    assert_falls_back("(CUDA_ERROR_NO_DEVICE); CUDA_VISIBLE_DEVICES is 7");
}

Test(devices, a_gpu_that_is_too_old_is_left_out) {
    show_four_gpus();
    setenv("STANDIN_CAPABILITY", "70", 1);
    assert_falls_back("sm_70 is too old");
}

Test(devices, work_follows_data_between_gpus_and_contexts) {
    wf_context *context = GPUS(NULL);
    wf_context *other = GPUS(NULL);
    wf_jit *twice = wf_jit_create(context, double_one, 1, 1, NULL);
    wf_array *x = ramp(context, 100, 1);
    for (int i = 1; i < 4; i++) {
        wf_array *moved = must_exist(wf_array_put(x, wf_device_at(context, i)));
        wf_array_release(x);
        wf_array_release(wf_array_create(wf_device_at(context, i - 1), WF_F32, WF_DIMS(100), NULL));
        x = call_one(twice, moved, NULL);
        cr_assert_eq(wf_array_device(x), wf_device_at(context, i));
        wf_array_release(moved);
    }
    cr_assert_eq(standin_calls("cuMemcpyPeerAsync"), 3);
    finish_ramp(other, wf_array_put(x, wf_device_at(other, 3)), 8, 8);
    finish_ramp(context, x, 8, 8);
    wf_jit_release(twice);
    wf_context_release(context);
    wf_context_release(other);
}

Test(devices, the_callers_current_context_is_left_as_it_was) {
    wf_context *context = GPUS(NULL);
    CUcontext own;
    CUcontext current;
    cr_assert(!cuDevicePrimaryCtxRetain(&own, 2) && !cuCtxPushCurrent_v2(own));
    wf_array *x = ramp(context, 8, 1);
    finish_ramp(context, wf_array_binary(wf_add, x, x), 2, 2);
    finish_ramp(context, wf_array_put(x, wf_device_at(context, 1)), 1, 1);
    wf_array_release(x);
    wf_context_release(context);
    cr_assert(!cuCtxPopCurrent_v2(&current) && current == own);
    cr_assert(!cuCtxGetCurrent(&current) && !current);
}

Test(devices, the_callers_memory_is_used_in_place_if_it_is_aligned) {
    wf_context *context = GPUS(NULL);
    wf_array *x = ramp(context, 12, 0);
    DLManagedTensor *tensor = must_exist(wf_array_to_dlpack(x));
    cr_assert_eq(tensor->dl_tensor.device.device_type, kDLCUDA);
    char *data = tensor->dl_tensor.data;
    wf_device *gpu = wf_device_default(context);
    finish_ramp(context, wf_array_wrap(gpu, WF_F32, WF_DIMS(8), data + 16, NULL, NULL), 4, 1);
    ASSERT_REFUSED(!wf_array_wrap(gpu, WF_F32, WF_DIMS(8), data + 4, NULL, NULL), WF_ERROR_ARGUMENT,
                   "not aligned to 16 bytes");
    DLManagedTensor managed = {tensor->dl_tensor};
    managed.dl_tensor.device.device_type = kDLCUDAManaged;
    finish_ramp(context, must_exist(wf_array_from_dlpack(context, &managed)), 0, 1);
    finish_ramp(context, wf_array_from_dlpack(context, tensor), 0, 1);
    wf_array_release(x);
    wf_context_release(context);
}

Test(failures, running_out_of_memory_empties_the_pool_first_and_is_survived) {
    setenv("STANDIN_MEMORY", "4194304", 1);
    wf_context *context = GPUS(NULL);
    wf_device *gpu = wf_device_default(context);
    wf_array_release(must_exist(wf_array_create(gpu, WF_U8, WF_DIMS(1 << 20), NULL)));
    wf_array_release(must_exist(wf_array_create(gpu, WF_U8, WF_DIMS(7 << 19), NULL)));
    ASSERT_REFUSED(!wf_array_create(gpu, WF_U8, WF_DIMS(8 << 20), NULL), WF_ERROR_MEMORY,
                   "cuda:0: cannot allocate 8388608 bytes: cuMemAlloc_v2 failed: out of memory");
    finish_ramp(context, ramp(context, 8, 3), 3, 1);
    wf_context_release(context);
}

static wf_array *megabytes(wf_context *context, int count) {
    return must_exist(
        wf_array_create(wf_device_default(context), WF_U8, WF_DIMS(count << 20), NULL));
}

Test(devices, a_pool_may_fill_the_gpu_and_gives_way_to_whatever_needs_room) {
    setenv("STANDIN_MEMORY", "4194304", 1);
    wf_context *context = GPUS(NULL), *other = GPUS(NULL);
    for (int i = 0; i < 3; i++) wf_array_release(megabytes(context, 3));
    cr_assert_eq(standin_calls("cuMemAlloc_v2"), 1);
    cr_assert_eq(standin_calls("cuStreamSynchronize"), 0);

    wf_array_release(megabytes(other, 2));
    cr_assert_eq(wf_device_memory(wf_device_default(context), WF_MEMORY_POOLED), 0);

    /* Loading a program takes memory that the driver allocates by itself. */
    wf_array *x = ramp(context, 8, 0);
    wf_array_release(wf_array_create(wf_device_default(other), WF_U8, WF_DIMS(15 << 17), NULL));
    finish_ramp(context, wf_array_unary(wf_neg, x), 0, -1);
    cr_assert_eq(wf_device_memory(wf_device_default(other), WF_MEMORY_POOLED), 0);
    wf_array_release(x);
    wf_context_release(context);
    wf_context_release(other);
}

Test(failures, a_driver_too_old_for_the_ptx_is_named) {
    setenv("STANDIN_CAPABILITY", "90", 1);
    setenv("STANDIN_DRIVER", "11040", 1);
    wf_context *context = GPUS(NULL);
    wf_array *x = ramp(context, 8, 0);
    ASSERT_REFUSED(!wf_array_unary(wf_neg, x), WF_ERROR_DEVICE,
                   "the driver, for CUDA 11.4, is too old");
    ASSERT_CONTAINS(wf_last_error(), "CUDA_ERROR_UNSUPPORTED_PTX_VERSION");
    wf_array_release(x);
    wf_context_release(context);
}

Test(failures, a_failed_launch_names_the_kernel_and_the_next_call_works) {
    wf_context *context = GPUS(NULL);
    wf_array *x = ramp(context, 8, 1);
    standin_fail("cuLaunchKernel", 1, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    ASSERT_REFUSED(!wf_array_unary(wf_neg, x), WF_ERROR_DEVICE, "cuda:0: cannot launch negate");
    ASSERT_CONTAINS(wf_last_error(), "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES");
    finish_ramp(context, wf_array_unary(wf_neg, x), -1, -1);
    wf_array_release(x);
    wf_context_release(context);
}

Test(failures, a_kernels_fault_comes_from_the_wait_and_spares_other_gpus) {
    wf_context *context = GPUS(NULL);
    wf_array *x = ramp(context, 8, 1);
    standin_fail("kernel", 1, CUDA_ERROR_ILLEGAL_ADDRESS);
    wf_array *y = must_exist(wf_array_unary(wf_neg, x));
    float host[8];
    ASSERT_REFUSED(wf_array_wait(y), WF_ERROR_DEVICE, "CUDA_ERROR_ILLEGAL_ADDRESS");
    ASSERT_REFUSED(wf_array_to_host(y, host, sizeof host), WF_ERROR_DEVICE,
                   "CUDA_ERROR_ILLEGAL_ADDRESS");
    ASSERT_OK(wf_device_set_default(context, wf_device_at(context, 1)));
    finish_ramp(context, ramp(context, 8, 3), 3, 1);
    wf_array_release(x);
    wf_array_release(y);
    wf_context_release(context);
}

Test(failures, a_call_of_the_driver_that_fails_is_named_and_leaks_nothing) {
    static const char *const entries[] = {
        "cuMemcpyHtoDAsync_v2", "cuModuleLoadDataEx",   "cuModuleGetFunction",
        "cuEventCreate",        "cuEventRecord",        "cuStreamWaitEvent",
        "cuMemcpyPeerAsync",    "cuMemcpyDtoHAsync_v2", "cuStreamSynchronize"};
    for (size_t i = 0; i < COUNT(entries); i++) {
        wf_context *context = GPUS(NULL);
        float host[2] = {1, 2};
        standin_fail(entries[i], 1, CUDA_ERROR_INVALID_VALUE);
        wf_array *x = wf_array_from_host(context, WF_F32, WF_DIMS(2), host);
        wf_array *y = wf_array_unary(wf_neg, x);
        wf_array *z = wf_array_put(y, wf_device_at(context, 1));
        ASSERT_REFUSED(wf_array_to_host(z, host, sizeof host), WF_ERROR_DEVICE, entries[i]);
        wf_array_release(x);
        wf_array_release(y);
        wf_array_release(z);
        wf_context_release(context);
    }
    cr_assert_eq(standin_calls("cuMemAlloc_v2"), standin_calls("cuMemFree_v2"));
}

static wf_context *inherited_context;
static wf_array *inherited_array;

static bool is_refused_and_releases(void) {
    bool refused = !wf_array_unary(wf_neg, inherited_array) &&
                   strstr(wf_last_error(), "cuda:0 cannot be used in a child of fork") &&
                   wf_array_wait(inherited_array) == WF_ERROR_DEVICE;
    wf_array_release(inherited_array);
    wf_context_release(inherited_context);
    return refused;
}

Test(devices, a_child_of_fork_is_refused_its_parents_gpus_and_can_release_them) {
    inherited_context = GPUS(NULL);
    inherited_array = ramp(inherited_context, 8, 0);
    finish_ramp(inherited_context, wf_array_unary(wf_neg, inherited_array), 0, -1);
    cr_assert(holds_in_a_child(is_refused_and_releases));
    finish_ramp(inherited_context, inherited_array, 0, 1);
    wf_context_release(inherited_context);
}

Test(devices, an_event_waits_for_its_own_call_and_reports_a_late_fault) {
    wf_context *context = GPUS(NULL);
    wf_jit *jit = wf_jit_create(context, double_one, 1, 1, NULL);
    wf_array *whole = ramp(context, 8, 0), *first, *second;
    wf_array *x = wf_array_shard(whole, wf_mesh_get(context, "x=2", 0, NULL), "x");
    wf_executable *executable = must_exist(wf_jit_compile(jit, &x, NULL, 0));
    wf_event *first_done, *second_done;
    ASSERT_OK(wf_executable_call(executable, &x, &first, &first_done));
    ASSERT_OK(wf_executable_call(executable, &first, &second, &second_done));
    cr_assert_eq(standin_calls("cuEventSynchronize"), 0);
    ASSERT_OK(wf_event_wait(first_done));
    cr_assert_eq(standin_calls("cuEventSynchronize"), 2);
    cr_assert_eq(wf_event_is_ready(first_done), 1);
    standin_fail("kernel", 1, CUDA_ERROR_ILLEGAL_ADDRESS);
    ASSERT_REFUSED(wf_event_wait(second_done), WF_ERROR_DEVICE, "cuda:0");
    wf_event *computed = wf_array_event(whole);
    cr_assert(!computed || wf_event_wait(computed));
    wf_event_release(computed);
    wf_event_release(wf_event_retain(first_done));
    wf_event_release(first_done);
    wf_event_release(second_done);
    wf_array *arrays[] = {whole, x, first, second};
    for (size_t i = 0; i < COUNT(arrays); i++) wf_array_release(arrays[i]);
    wf_executable_release(executable);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(devices, a_gpus_last_tenant_is_what_no_context_accounts_for) {
    wf_context *context = GPUS(NULL), *other = GPUS("cuda_devices=0");
    wf_array *held = ramp(other, 1024, 0);
    wf_tenant before[3], after[3];
    cr_assert_eq(wf_device_tenants(wf_device_at(context, 0), before, 3), 3);
    cr_assert(before[1].in_use == 4096 && before[2].process == -1);
    CUcontext primary;
    CUdeviceptr foreign;
    cr_assert(!cuDevicePrimaryCtxRetain(&primary, 0) && !cuCtxPushCurrent_v2(primary));
    cr_assert(!cuMemAlloc_v2(&foreign, 1 << 20));
    cr_assert_eq(wf_device_tenants(wf_device_at(context, 0), after, 3), 3);
    cr_assert_eq(after[2].in_use - before[2].in_use, 1 << 20);
    cr_assert(!cuMemFree_v2(foreign) && !cuCtxPopCurrent_v2(&primary));
    cr_assert(!cuDevicePrimaryCtxRelease_v2(0));
    wf_array_release(held);
    wf_context_release(other);
    wf_context_release(context);
}
