/* Collectives that run behind other work, on CPU devices. */
#include "tests/runtime/call_cases.h"
#include "tests/runtime/sharded/overlap_cases.h"

Test(overlap, changes_no_bit) {
    assert_overlap_changes_no_bit(CONTEXT("cpu_devices=2", "overlap=on"), CONTEXT("cpu_devices=2"));
}

static int hidden_with(const char *setting, const char *another) {
    wf_context *context = CONTEXT("cpu_devices=2", setting, another);
    int count = count_hidden(context, 12);
    wf_context_release(context);
    return count;
}

/* Forwards, the gathers of the first trip and of the loop. Backwards, those and the sums of the
 * loop and of the last trip. */
Test(overlap, hides_each_layers_gather_and_sum_in_a_scan) {
    cr_assert_geq(hidden_with("overlap=on", NULL), 6);
}

Test(overlap, is_left_out_in_one_process_and_where_memory_is_short) {
    cr_assert_eq(hidden_with("overlap=auto", NULL), 0);
    cr_assert_eq(hidden_with("overlap=on", "memory_limit=1kB"), 0);
}

Test(overlap, a_device_may_fail_while_collectives_run) {
    wf_context *context = CONTEXT("cpu_devices=4", "overlap=on");
    assert_sharded_calls_are_made(context);
    wf_context_release(context);
}
