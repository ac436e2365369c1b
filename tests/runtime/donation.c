/* Donated arguments, and groups of state that a call replaces. */
#include "runtime/files/dlpack.h"
#include "runtime/objects/array.h"
#include "tests/runtime/helpers.h"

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

static void add_reversed(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(in[0], wf_flip(in[1], 0));
}

static wf_array *wrap(const void *data) {
    return wf_array_wrap(wf_device_default(context), WF_F32, WF_DIMS(1000), (void *)data, NULL,
                         NULL);
}

/* Both are ramps, which are released. Returns whether the result took the first one's memory. */
static bool adds_in_place(const char *donated, wf_array *first, wf_array *second, float total) {
    wf_jit *adder = wf_jit_create(context, add_reversed, 2, 1, NULL);
    ASSERT_OK(wf_jit_donate(adder, donated));
    const void *memory = wf_array_data(first);
    wf_array *sum = call_one(adder, first, second);
    assert_ramp(sum, total, 0);
    bool in_place = wf_array_data(sum) == memory;
    arrays_release((wf_array *[]){sum, first, second}, 3);
    wf_jit_release(adder);
    return in_place;
}

Test(donation, memory_that_another_argument_covers_is_left_alone) {
    float data[2000];
    for (int i = 0; i < 2000; i++) data[i] = (float)i;
    cr_assert_not(adds_in_place("0", wrap(data), wrap(data), 999));
    cr_assert_not(adds_in_place("0", wrap(data), wrap(data + 999), 1998));
    cr_assert_not(adds_in_place("0", wrap(data + 999), wrap(data), 1998));
    cr_assert(adds_in_place("0", wrap(data), wrap(data + 1000), 1999));
    adds_in_place("0,1", wrap(data + 1000), wrap(data + 1000), 2999);

    wf_array *imported = wf_array_from_dlpack(context, wf_array_to_dlpack(x));
    cr_assert_not(adds_in_place("0", imported, wf_array_retain(x), 999));
    cr_assert_not(adds_in_place("0", wf_array_retain(x), wrap(wf_array_data(x)), 999));
}

Test(donation, a_tensor_that_is_read_only_is_left_alone) {
    struct DLManagedTensorVersioned *tensor = must_exist(wf_array_to_dlpack_versioned(x));
    cr_assert(tensor->version.major == 1 && tensor->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
    wf_array *imported = must_exist(wf_array_from_dlpack_versioned(context, tensor));
    cr_assert_eq(wf_array_data(imported), wf_array_data(x));
    cr_assert_not(adds_in_place("0", imported, wf_array_retain(y), 1004));
    assert_ramp(x, 0, 1);

    tensor = must_exist(wf_array_to_dlpack_versioned(x));
    tensor->version.major = 2;
    ASSERT_REFUSED(!wf_array_from_dlpack_versioned(context, tensor), WF_ERROR_UNSUPPORTED,
                   "DLPack 2.1");
    tensor->version.major = 1;
    tensor->flags = 0;
    imported = must_exist(wf_array_from_dlpack_versioned(context, tensor));
    cr_assert(adds_in_place("0", imported, wf_array_retain(y), 1004));
}

enum { MANY = 300 }; /* more than are sorted at a time */

static void negate_each(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    for (int i = 0; i < MANY; i++) out[i] = i ? in[i] : wf_neg(in[i]);
}

Test(donation, a_run_on_buffers_refuses_an_overlap_among_many) {
    wf_jit *negater = wf_jit_create(context, negate_each, MANY, MANY, NULL);
    ASSERT_OK(wf_jit_donate(negater, "0:290"));
    wf_array *type = wf_array_placeholder(context, WF_F32, WF_DIMS(2)), *types[MANY];
    float given[MANY][2] = {0}, made[MANY][2];
    void *arguments[MANY], *results[MANY];
    for (int i = 0; i < MANY; i++) {
        types[i] = type;
        arguments[i] = given[i * 7 % MANY];
        results[i] = made[i];
    }
    wf_executable *executable = must_exist(wf_jit_compile(negater, types, NULL, 0));
    ASSERT_OK(wf_executable_run(executable, arguments, results, NULL));
    arguments[299] = arguments[298];
    ASSERT_OK(wf_executable_run(executable, arguments, results, NULL));
    arguments[299] = arguments[200];
    ASSERT_REFUSED(wf_executable_run(executable, arguments, results, NULL), WF_ERROR_ARGUMENT,
                   "argument 200 is donated, and its memory overlaps that of argument 299");
    wf_executable_release(executable);
    wf_array_release(type);
    wf_jit_release(negater);
}
