/* Donated arguments, and groups of state that a call replaces. */
#include "runtime/objects/array.h"
#include "tests/runtime/helpers.h"

#include <dlpack/dlpack.h>

static wf_context *context;
static wf_jit *jit;
static wf_array *x, *y;

static void set_up(void) {
    context = CONTEXT("cpu_devices=2");
    jit = wf_jit_create(context, add_two, 2, 1, NULL);
    ASSERT_OK(wf_jit_set_groups(jit, "total,term", "total"));
    ASSERT_OK(wf_jit_donate(jit, "total"));
    x = ramp(context, 1000, 0);
    y = ramp(context, 1000, 5);
}

static void tear_down(void) {
    arrays_release((wf_array *[]){x, y}, 2);
    for (int i = 0; i < 2; i++)
        cr_assert_eq(wf_device_memory(wf_device_at(context, i), WF_MEMORY_IN_USE), 0);
    wf_jit_release(jit);
    wf_context_release(context);
}

TestSuite(donation, .init = set_up, .fini = tear_down);

Test(donation, the_result_takes_the_memory_and_the_argument_is_spent) {
    const void *memory = wf_array_data(x);
    wf_array *sum = call_one(jit, x, y), *again;
    cr_assert_eq(wf_array_data(sum), memory);
    assert_ramp(sum, 5, 2);
    ASSERT_REFUSED(wf_array_wait(x), WF_ERROR_ARGUMENT, "was donated");
    ASSERT_REFUSED(wf_jit_call(jit, (wf_array *[]){sum, x}, &again), WF_ERROR_ARGUMENT,
                   "argument 1 (term) (f32[1000]) was donated");
    assert_ramp(sum, 5, 2);
    wf_array_release(sum);
}

Test(donation, a_refused_call_consumes_nothing) {
    wf_array *shorter = ramp(context, 3, 0), *sum;
    ASSERT_REFUSED(wf_jit_call(jit, (wf_array *[]){x, shorter}, &sum), WF_ERROR_TYPE, "f32[3]");
    ASSERT_REFUSED(wf_jit_call(jit, (wf_array *[]){x, x}, &sum), WF_ERROR_ARGUMENT,
                   "are one array");
    DLManagedTensor *tensor = must_exist(wf_array_to_dlpack(x));
    ASSERT_REFUSED(wf_jit_call(jit, (wf_array *[]){x, y}, &sum), WF_ERROR_ARGUMENT, "DLPack");
    tensor->deleter(tensor);
    assert_ramp(x, 0, 1);
    wf_array_release(call_one(jit, x, y));
    wf_array_release(shorter);
}

Test(donation, an_argument_that_had_to_move_is_spent_too) {
    ASSERT_OK(wf_jit_set_device(jit, wf_device_at(context, 1)));
    wf_array *sum = call_one(jit, x, y);
    assert_ramp(sum, 5, 2);
    ASSERT_REFUSED(wf_array_wait(x), WF_ERROR_ARGUMENT, "was donated");
    wf_array_release(sum);
}

static void mark_done(void *done) {
    *(bool *)done = true;
}

Test(donation, the_callers_memory_is_held_until_the_result_goes) {
    float data[1000] = {0};
    bool done = false;
    wf_array *total =
        wf_array_wrap(wf_device_default(context), WF_F32, WF_DIMS(1000), data, mark_done, &done);
    ASSERT_OK(wf_jit_update(jit, (wf_array * *[]){&total, &y}, NULL));
    cr_assert(!done && data[999] == 1004);
    wf_array_release(total);
    cr_assert(done);
}

/* The state (a, b) becomes (b, a + step), and the first result is the old a. */
static void rotate(const wf_value *in, wf_value *out, void *user) {
    (void)in, (void)out, (void)user;
    const wf_value *state = wf_inputs("state");
    wf_outputs("old")[0] = state[0];
    wf_outputs("state")[0] = state[1];
    wf_outputs("state")[1] = wf_add(state[0], wf_inputs("step")[0]);
}

Test(donation, update_replaces_the_state_and_hands_out_the_rest) {
    wf_jit *stepper = wf_jit_create(context, rotate, 3, 3, NULL);
    wf_array *state[2] = {ramp(context, 1000, 10), ramp(context, 1000, 20)}, *old[3];
    ASSERT_REFUSED(wf_jit_update(stepper, (wf_array * *[]){&x, state}, old), WF_ERROR_ARGUMENT,
                   "wf_jit_set_groups");
    ASSERT_OK(wf_jit_set_groups(stepper, "step,state=2", "old,state=2"));
    ASSERT_OK(wf_jit_donate(stepper, "state"));
    for (int i = 0; i < 3; i++)
        ASSERT_OK(wf_jit_update(stepper, (wf_array * *[]){&y, state}, old + i));
    assert_ramp(old[0], 10, 1);
    assert_ramp(old[1], 20, 1);
    assert_ramp(old[2], 15, 2);
    arrays_release(old, 3);
    wf_array *wrong = ramp(context, 7, 0);
    ASSERT_REFUSED(wf_jit_update(stepper, (wf_array * *[]){&wrong, state}, old), WF_ERROR_TYPE,
                   "[7]");
    assert_ramp(state[0], 25, 2);
    assert_ramp(state[1], 20, 3);
    arrays_release((wf_array *[]){state[0], state[1], wrong}, 3);
    wf_jit_release(stepper);
}
