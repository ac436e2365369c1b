/* Devices, contexts, memory, streams and graphs: what is allowed, and what is refused. */
#include "tests/harness.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static CUfunction load_increment(void) {
    CUfunction kernel;
    MUST(load("red.global.add.u32 [%data], 1;", &kernel));
    return kernel;
}

static CUdeviceptr new_counter(void) {
    return new_buffer(&(uint32_t){0}, 4);
}

/* The last byte of a UUID is the device's number in the machine. */
static void check_visible(const char *list, CUresult outcome, const char *expected) {
    setenv("STANDIN_DEVICES", "4", 1);
    setenv("CUDA_VISIBLE_DEVICES", list, 1);
    cr_assert_eq(cuInit(0), outcome);
    char found[5] = "";
    CUuuid uuid;
    for (int i = 0; !cuDeviceGetUuid_v2(&uuid, i); i++) found[i] = (char)('0' + uuid.bytes[15]);
    cr_assert_str_eq(found, expected);
}

Test(devices, visible_ones_are_renumbered_up_to_the_first_invalid_entry) {
    check_visible("3,GPU-00000001,7,0", CUDA_SUCCESS, "31");
}

Test(devices, an_empty_list_hides_all) {
    check_visible("", CUDA_ERROR_NO_DEVICE, "");
}

Test(devices, a_bad_switch_is_refused) {
    explanations();
    setenv("STANDIN_ORDER", "sideways", 1);
    REFUSED(cuInit(0), CUDA_ERROR_INVALID_VALUE, "STANDIN_ORDER=sideways");
}

Test(contexts, calls_need_the_driver_started_and_a_live_context) {
    CUdeviceptr buffer;
    cr_assert_eq(cuMemAlloc_v2(&buffer, 4), CUDA_ERROR_NOT_INITIALIZED);
    CUcontext context = start(0), popped;
    CUstream stream = new_stream();
    MUST(cuCtxPopCurrent_v2(&popped));
    cr_assert_eq(popped, context);
    REFUSED(cuMemAlloc_v2(&buffer, 4), CUDA_ERROR_INVALID_CONTEXT, "needs a current context");
    MUST(cuCtxPushCurrent_v2(context));
    MUST(cuDevicePrimaryCtxRelease_v2(0));
    REFUSED(cuMemAlloc_v2(&buffer, 4), CUDA_ERROR_CONTEXT_IS_DESTROYED, "was released");
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE, "not alive");
}

Test(contexts, code_streams_and_events_belong_to_one_device) {
    setenv("STANDIN_DEVICES", "2", 1);
    start(0);
    CUfunction foreign_kernel = load_increment();
    CUstream foreign_stream = new_stream();
    start(1);
    CUdeviceptr counter = new_counter();
    CUevent event;
    MUST(cuEventCreate(&event, 0));
    REFUSED(launch(foreign_kernel, 1, 1, counter, NULL), CUDA_ERROR_INVALID_HANDLE,
            "code of device 0");
    REFUSED(launch(load_increment(), 1, 1, counter, foreign_stream), CUDA_ERROR_INVALID_HANDLE,
            "stream of device 0");
    REFUSED(cuEventRecord(event, foreign_stream), CUDA_ERROR_INVALID_HANDLE, "stream of device 0");
}

Test(memory, a_kernel_needs_peer_access_and_a_copy_does_not) {
    setenv("STANDIN_DEVICES", "2", 1);
    CUcontext far = start(1), near;
    CUdeviceptr remote = new_counter();
    start(0);
    MUST(launch(load_increment(), 1, 1, remote, NULL));
    REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds");
    restart();
    MUST(cuCtxGetCurrent(&near));
    CUdeviceptr local = new_buffer(NULL, 4);
    REFUSED(cuMemcpyPeerAsync(local, far, remote, near, 4, NULL), CUDA_ERROR_INVALID_VALUE,
            "another device");
    MUST(cuMemcpyPeerAsync(local, near, remote, far, 4, NULL));
    cr_assert_eq(fetch_word(local, NULL), 0);
    MUST(cuCtxEnablePeerAccess(far, 0));
    MUST(launch(load_increment(), 2, 3, remote, NULL));
    cr_assert_eq(fetch_word(remote, NULL), 6);
}

Test(memory, it_starts_as_nans_and_runs_out) {
    setenv("STANDIN_MEMORY", "1000", 1);
    start(0);
    CUdeviceptr first = new_buffer(NULL, 600), second;
    cr_assert_eq(fetch_word(first + 596, NULL), 0xffffffff);
    cr_assert_eq(cuMemAlloc_v2(&second, 600), CUDA_ERROR_OUT_OF_MEMORY);
    MUST(cuMemFree_v2(first));
    MUST(cuMemAlloc_v2(&second, 600));
    REFUSED(cuMemFree_v2(first), CUDA_ERROR_INVALID_VALUE, "no allocation");
    REFUSED(cuMemFree_v2(second + 4), CUDA_ERROR_INVALID_VALUE, "no allocation");
}

Test(memory, copies_are_checked) {
    start(0);
    CUdeviceptr buffer = new_buffer(NULL, 16);
    char host[32] = "";
    REFUSED(cuMemcpyHtoDAsync_v2(buffer, host, 17, NULL), CUDA_ERROR_INVALID_VALUE,
            "one allocation");
    REFUSED(cuMemsetD8Async((uintptr_t)host, 0, 1, NULL), CUDA_ERROR_INVALID_VALUE,
            "one allocation");
    REFUSED(cuMemcpyDtoHAsync_v2((void *)buffer, buffer, 4, NULL), CUDA_ERROR_INVALID_VALUE,
            "not host");
    REFUSED(cuMemcpyDtoDAsync_v2(buffer + 4, buffer, 8, NULL), CUDA_ERROR_INVALID_VALUE,
            "overlaps");
}

Test(memory, the_host_cannot_read_a_device_pointer) {
    start(0);
    CUdeviceptr buffer = new_buffer(&(char){0}, 1);
    pid_t child = fork();
    if (!child) {
        signal(SIGSEGV, _exit);
        _exit(*(volatile char *)buffer);
    }
    int status;
    waitpid(child, &status, 0);
    cr_assert_eq(WEXITSTATUS(status), SIGSEGV);
}

Test(launches, the_hardwares_limits_hold) {
    static const unsigned shapes[][7] = {{0, 1, 1, 1, 1, 1},     {1u << 31, 1, 1, 1, 1, 1},
                                         {1, 65536, 1, 1, 1, 1}, {1, 1, 1, 64, 17, 1},
                                         {1, 1, 1, 1, 1, 65},    {1, 1, 1, 1, 1, 1, 49153}};
    start(0);
    CUfunction kernel = load_increment();
    CUdeviceptr counter = new_counter();
    void *parameters[] = {&counter};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        const unsigned *s = shapes[i];
        REFUSED(cuLaunchKernel(kernel, s[0], s[1], s[2], s[3], s[4], s[5], s[6], NULL, parameters,
                               NULL),
                CUDA_ERROR_INVALID_VALUE, "cannot have");
    }
    MUST(cuLaunchKernel(kernel, 2, 3, 1, 16, 1, 64, 0, NULL, parameters, NULL));
    cr_assert_eq(fetch_word(counter, NULL), 6 * 1024);
}

Test(launches, a_fault_comes_late_and_sticks) {
    setenv("STANDIN_FAIL", "kernel:2:700", 1);
    start(0);
    CUfunction kernel = load_increment();
    CUdeviceptr counter = new_counter();
    for (int i = 0; i < 3; i++) MUST(launch(kernel, 1, 1, counter, NULL));
    cr_assert_eq(cuStreamSynchronize(NULL), CUDA_ERROR_ILLEGAL_ADDRESS);
    cr_assert_eq(standin_calls("kernel"), 2);
    cr_assert_eq(cuMemAlloc_v2(&counter, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
}

Test(launches, an_injected_refusal_happens_once) {
    start(0);
    CUfunction kernel = load_increment();
    CUdeviceptr counter = new_counter();
    standin_fail("cuLaunchKernel", 2, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    for (int i = 0; i < 3; i++) cr_assert_eq(launch(kernel, 1, 1, counter, NULL), i == 1 ? 701 : 0);
    cr_assert_eq(fetch_word(counter, NULL), 2);
    const char *name;
    MUST(cuGetErrorName(701, &name));
    cr_assert_str_eq(name, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES");
}

Test(streams, nothing_runs_before_it_must) {
    start(0);
    CUdeviceptr buffer = new_buffer(NULL, 4);
    CUstream stream = new_stream();
    uint32_t source = 5, result = 0;
    MUST(cuMemcpyHtoDAsync_v2(buffer, &source, 4, stream));
    MUST(cuMemcpyDtoHAsync_v2(&result, buffer, 4, stream));
    source = 6;
    cr_assert_eq(result, 0);
    cr_assert_eq(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    MUST(cuStreamQuery(stream));
    cr_assert_eq(result, 5);
}

Test(streams, only_events_order_them) {
    start(0);
    CUfunction kernel = load_increment();
    CUdeviceptr counter = new_counter();
    CUstream writer = new_stream(), reader = new_stream();
    CUevent written;
    MUST(cuEventCreate(&written, 0));
    MUST(launch(kernel, 1, 1, counter, writer));
    MUST(cuEventRecord(written, writer));
    MUST(launch(kernel, 1, 1, counter, writer));
    cr_assert_eq(fetch_word(counter, reader), 0);
    cr_assert_eq(cuEventElapsedTime(&(float){0}, written, written), CUDA_ERROR_NOT_READY);
    MUST(cuStreamWaitEvent(reader, written, 0));
    MUST(cuEventDestroy_v2(written));
    MUST(cuStreamDestroy_v2(writer));
    cr_assert_eq(fetch_word(counter, reader), 1);
    MUST(cuCtxSynchronize());
    cr_assert_eq(fetch_word(counter, reader), 2);
}

Test(graphs, a_chain_runs_only_when_launched_and_as_often) {
    start(0);
    CUdeviceptr counter = new_counter();
    CUDA_KERNEL_NODE_PARAMS_v1 node = {
        load_increment(), {1, 1, 1}, {1, 1, 1}, 0, (void *[]){&counter}};
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphNode last;
    CUgraphExec executable;
    MUST(cuGraphCreate(&graph, 0));
    MUST(cuGraphAddKernelNode(&last, graph, NULL, 0, &node));
    REFUSED(cuGraphAddKernelNode(&last, graph, NULL, 0, &node), CUDA_ERROR_INVALID_VALUE,
            "does not follow");
    MUST(cuGraphAddKernelNode(&last, graph, &last, 1, &node));
    MUST(cuGraphInstantiateWithFlags(&executable, graph, 0));
    REFUSED(cuGraphLaunch((CUgraphExec)graph, stream), CUDA_ERROR_INVALID_VALUE, "another kind");
    MUST(cuGraphDestroy(graph));
    cr_assert_eq(fetch_word(counter, stream), 0);
    for (int i = 0; i < 3; i++) MUST(cuGraphLaunch(executable, stream));
    MUST(cuGraphExecDestroy(executable));
    cr_assert_eq(fetch_word(counter, stream), 6);
}

Test(graphs, a_condition_has_one_node_and_must_be_set) {
    CUgraphNodeParams loop = {CU_GRAPH_NODE_TYPE_CONDITIONAL, .kind = CU_GRAPH_COND_TYPE_WHILE,
                              .size = 1, .context = start(0)};
    CUgraph graph;
    CUgraphNode last;
    CUgraphExec executable;
    MUST(cuGraphCreate(&graph, 0));
    MUST(cuGraphConditionalHandleCreate(&loop.handle, graph, loop.context, 0, 0));
    REFUSED(cuGraphInstantiateWithFlags(&executable, graph, 0), CUDA_ERROR_INVALID_VALUE,
            "has no node");
    MUST(cuGraphAddNode_v2(&last, graph, NULL, NULL, 0, &loop));
    REFUSED(cuGraphAddNode_v2(&last, graph, &last, NULL, 1, &loop), CUDA_ERROR_INVALID_VALUE,
            "for one node");
    MUST(cuGraphInstantiateWithFlags(&executable, graph, 0));
    MUST(cuGraphLaunch(executable, NULL));
    REFUSED(cuStreamSynchronize(NULL), CUDA_ERROR_LAUNCH_FAILED, "unset condition");
}
