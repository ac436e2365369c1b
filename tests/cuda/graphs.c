/* Loops and branches as graphs, and the host's way where the driver will not have them. */
#include "tests/cuda/fixture.h"
#include "tests/cuda/graph_cases.h"

static const graph_case *const open_loop = &graph_cases[1], *const branch = &graph_cases[3];

static long conditions_read(const graph_case *which) {
    wf_context *context = GPUS("cuda_persistent=off");
    long before = standin_calls("cuMemcpyDtoHAsync_v2");
    cr_assert(!graph_case_check(which, context), "%s: %s", which->name, wf_last_error());
    wf_context_release(context);
    return standin_calls("cuMemcpyDtoHAsync_v2") - before - GRAPH_CASE_CALLS;
}

Test(graphs, decide_conditions_with_no_wait_by_the_host) {
    for (const graph_case *which = graph_cases; which->name; which++) {
        long launches = standin_calls("cuGraphLaunch");
        cr_expect_eq(conditions_read(which), 0, "%s", which->name);
        cr_expect_gt(standin_calls("cuGraphLaunch"), launches, "%s", which->name);
    }
    cr_assert_eq(standin_calls("cuGraphCreate"), standin_calls("cuGraphInstantiateWithFlags"));
    cr_assert_eq(standin_calls("cuGraphCreate"), standin_calls("cuGraphExecDestroy"));
}

Test(graphs, leave_conditions_to_the_host_on_an_older_driver) {
    setenv("STANDIN_DRIVER", "12060", 1);
    cr_assert_eq(conditions_read(open_loop), 1 + 2 + 3 + 4 + 5);
    cr_assert_eq(conditions_read(branch), GRAPH_CASE_CALLS);
    cr_assert_eq(standin_calls("cuGraphConditionalHandleCreate"), 0);
}

Test(graphs, leave_them_to_it_whatever_the_driver_refuses) {
    static const struct {
        const char *entry;
        int nth;
    } refusals[] = {{"cuModuleLoadDataEx", 2},
                    {"cuGraphConditionalHandleCreate", 1},
                    {"cuGraphAddNode_v2", 2},
                    {"cuGraphInstantiateWithFlags", 1},
                    {"cuGraphLaunch", 2}};
    for (size_t i = 0; i < COUNT(refusals); i++) {
        standin_fail(refusals[i].entry, refusals[i].nth, CUDA_ERROR_NOT_SUPPORTED);
        cr_expect_gt(conditions_read(open_loop), 0, "%s", refusals[i].entry);
    }
    cr_assert_eq(standin_calls("cuGraphCreate"), standin_calls("cuGraphDestroy"));
}
