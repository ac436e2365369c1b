/* Host functions, called from a GPU's program on copies of its arrays. */
#include "tests/cuda/fixture.h"
#include "tests/runtime/call_cases.h"

Test(calls, are_made_on_the_host) {
    wf_context *context = GPUS(NULL);
    assert_calls_are_made(context);
    cr_assert_gt(standin_calls("kernel"), 0);
    wf_context_release(context);
}

Test(calls, are_made_from_several_gpus) {
    wf_context *context = GPUS(NULL);
    assert_sharded_calls_are_made(context);
    wf_context_release(context);
}
