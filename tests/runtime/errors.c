/* The thread's last error: what keeps it, and what clears it. */
#include "tests/runtime/helpers.h"

Test(errors, a_null_carries_its_cause_past_a_success_until_it_is_cleared) {
    wf_context *context = CONTEXT("cpu_devices=1");
    wf_array *missing = wf_array_load(context, scratch_path("optional.npy"));
    wf_array *x = ramp(context, 4, 0);
    ASSERT_REFUSED(!wf_array_binary(wf_add, missing, x), WF_ERROR_IO, "optional.npy");
    wf_clear_error();
    cr_assert_eq(wf_last_status(), WF_OK);
    cr_assert_str_empty(wf_last_error());
    ASSERT_REFUSED(wf_jit_call(NULL, &x, &missing), WF_ERROR_ARGUMENT, "was given a NULL jit");
    wf_array_release(x);
    wf_context_release(context);
}

Test(errors, a_move_to_a_mesh_with_other_axes_leaves_none_behind) {
    wf_context *context = CONTEXT("cpu_devices=2");
    wf_array *whole = ramp(context, 4, 0);
    wf_array *x = wf_array_shard(whole, wf_mesh_get(context, "a=2", 0, NULL), "a");
    wf_jit *jit = wf_jit_create(context, add_two, 2, 1, NULL);
    ASSERT_OK(wf_jit_set_mesh(jit, wf_mesh_get(context, "b=2", 0, NULL)));
    wf_array_release(call_one(jit, x, x));
    cr_assert_eq(wf_last_status(), WF_OK, "%s", wf_last_error());
    wf_array_release(x);
    wf_array_release(whole);
    wf_jit_release(jit);
    wf_context_release(context);
}
