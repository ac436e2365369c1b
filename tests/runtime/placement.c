/* Where calls run. */
#include "runtime/objects/array.h"
#include "tests/runtime/helpers.h"

static wf_context *context;
static wf_device *devices[3];
static wf_jit *jit;
static wf_array *loose, *on_one, *on_two;

static void set_up(void) {
    context = CONTEXT("cpu_devices=3");
    for (int i = 0; i < 3; i++) devices[i] = wf_device_at(context, i);
    jit = wf_jit_create(context, add_two, 2, 1, NULL);
    loose = ramp(context, 4, 1);
    on_one = must_exist(wf_array_put(loose, devices[1]));
    on_two = must_exist(wf_array_put(loose, devices[2]));
}

static void tear_down(void) {
    arrays_release((wf_array *[]){loose, on_one, on_two}, 3);
    for (int i = 0; i < 3; i++) cr_assert_eq(wf_device_memory(devices[i], WF_MEMORY_IN_USE), 0);
    wf_jit_release(jit);
    wf_context_release(context);
}

TestSuite(placement, .init = set_up, .fini = tear_down);

/* Releases the sum. An array is committed if it cannot be added to one on another device. */
static void assert_placed(wf_array *sum, int device, bool committed) {
    assert_ramp(sum, 2, 2);
    cr_assert_eq(wf_array_device(sum), devices[device]);
    wf_array *mixed = wf_array_binary(wf_add, sum, device == 1 ? on_two : on_one);
    cr_assert_eq(mixed == NULL, committed);
    wf_array_release(mixed);
    wf_array_release(sum);
}

Test(placement, with_nothing_committed_a_call_runs_on_the_default_device) {
    assert_placed(call_one(jit, loose, loose), 0, false);
}

Test(placement, a_call_follows_its_committed_argument) {
    assert_placed(call_one(jit, loose, on_two), 2, true);
    assert_placed(wf_array_binary(wf_add, on_one, loose), 1, true);
}

Test(placement, arguments_committed_apart_are_named) {
    wf_array *sum;
    ASSERT_REFUSED(wf_jit_call(jit, (wf_array *[]){on_one, on_two}, &sum), WF_ERROR_DEVICE,
                   "argument 0 is committed to cpu:1, but argument 1 to cpu:2");
}

Test(placement, a_pinned_jit_brings_its_arguments_and_stays_pinned_after_a_bad_name) {
    ASSERT_OK(wf_jit_set_device(jit, devices[0]));
    ASSERT_REFUSED(wf_jit_set_device(jit, wf_device_find(context, "cpu:9")), WF_ERROR_DEVICE,
                   "cpu:9");
    assert_placed(call_one(jit, on_one, on_two), 0, true);
    cr_assert_eq(wf_array_device(on_one), devices[1]);
}

static void *read_default(void *data) {
    (void)data;
    return wf_device_default(context);
}

Test(placement, a_threads_default_is_its_own_and_can_be_restored) {
    wf_device *before = wf_device_default(context);
    ASSERT_OK(wf_device_set_default(context, devices[2]));
    assert_placed(call_one(jit, loose, loose), 2, false);
    assert_placed(call_one(jit, loose, on_one), 1, true);
    pthread_t thread;
    void *others_default;
    cr_assert(!pthread_create(&thread, NULL, read_default, NULL));
    pthread_join(thread, &others_default);
    cr_assert_eq(others_default, devices[0]);
    ASSERT_OK(wf_device_set_default(context, before));
    assert_placed(call_one(jit, loose, loose), 0, false);
}
