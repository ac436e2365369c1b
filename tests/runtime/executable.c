/* Executables on the caller's buffers, and benchmarks. */
#include "tests/runtime/helpers.h"

#include <stdlib.h>

Test(executable, compiles_from_types_and_shares_the_jits_cache) {
    wf_context *context = CONTEXT("threads=2");
    wf_jit *jit = wf_jit_create(context, add_two, 2, 1, NULL);
    wf_array *in[] = {wf_array_placeholder(context, WF_F32, WF_DIMS(3)),
                      wf_array_placeholder(context, WF_F32, WF_DIMS(1))};
    wf_executable *executable = must_exist(wf_jit_compile(jit, in, NULL, 0));
    cr_assert_eq(wf_array_bytes(wf_executable_argument(executable, 1)), 4);
    cr_assert_eq(wf_array_bytes(wf_executable_result(executable, 0)), 12);
    cr_assert_eq(wf_executable_device(executable), wf_device_default(context));

    float x[3] = {1, 2, 3}, y = 10, sum[3];
    ASSERT_OK(wf_executable_run(executable, (void *[]){x, &y}, (void *[]){sum}, NULL));
    cr_assert_arr_eq(sum, ((float[]){11, 12, 13}), sizeof sum);
    ASSERT_REFUSED(wf_executable_run(executable, (void *[]){x, NULL}, (void *[]){sum}, NULL),
                   WF_ERROR_ARGUMENT, "argument 1 (f32[1]) is NULL");
    ASSERT_REFUSED(wf_executable_run(executable, (void *[]){x, &y}, (void *[]){sum}, (void *)8),
                   WF_ERROR_ARGUMENT, "workspace is not aligned");

    for (int i = 0; i < 2; i++) wf_array_release(in[i]), in[i] = ramp(context, 3 - 2 * i, 0);
    wf_array_release(call_one(jit, in[0], in[1]));
    cr_assert_eq(wf_jit_compile_count(jit), 1);
    for (int i = 0; i < 2; i++) wf_array_release(in[i]);
    wf_executable_release(executable);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(executable, a_result_may_replace_its_donated_argument_or_go_elsewhere) {
    wf_context *context = CONTEXT("threads=1");
    wf_jit *jit = wf_jit_create(context, double_one, 1, 1, NULL);
    ASSERT_OK(wf_jit_donate(jit, "0"));
    wf_array *type = wf_array_placeholder(context, WF_F32, WF_DIMS(2));
    wf_executable *executable = must_exist(wf_jit_compile(jit, &type, NULL, 0));
    float state[2] = {1, 3}, elsewhere[2];
    ASSERT_OK(wf_executable_run(executable, (void *[]){state}, (void *[]){state}, NULL));
    ASSERT_OK(wf_executable_run(executable, (void *[]){state}, (void *[]){elsewhere}, NULL));
    cr_assert(elsewhere[0] == 4 && elsewhere[1] == 12);
    wf_array_release(type);
    wf_executable_release(executable);
    wf_jit_release(jit);
    wf_context_release(context);
}

static void exchange(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = in[1];
    out[1] = in[0];
}

Test(executable, results_may_take_donated_addresses_other_than_the_compiler_chose) {
    wf_context *context = CONTEXT("threads=1");
    wf_jit *jit = wf_jit_create(context, exchange, 2, 2, NULL);
    ASSERT_OK(wf_jit_donate(jit, "0,1"));
    wf_array *type = wf_array_placeholder(context, WF_F32, 0, NULL);
    wf_executable *executable =
        must_exist(wf_jit_compile(jit, (wf_array *[]){type, type}, NULL, 0));
    float a = 1, b = 2;
    void *state[] = {&a, &b};
    ASSERT_OK(wf_executable_run(executable, state, state, NULL));
    cr_assert(a == 2 && b == 1);
    wf_array_release(type);
    wf_executable_release(executable);
    wf_jit_release(jit);
    wf_context_release(context);
}

static void assert_stands_alone(wf_context *context) {
    wf_jit *jit = wf_jit_create(context, add_two, 2, 1, NULL);
    ASSERT_OK(wf_jit_set_groups(jit, "total,term", NULL));
    ASSERT_OK(wf_jit_donate(jit, "total"));
    wf_device *second = wf_device_at(context, 1);
    ASSERT_OK(wf_jit_set_device(jit, second));
    wf_array *x = ramp(context, 9, 0), *y = ramp(context, 9, 1), *shorter = ramp(context, 3, 0);
    wf_executable *executable = must_exist(wf_jit_compile(jit, (wf_array *[]){x, y}, NULL, 0));
    wf_jit_release(jit);
    wf_context_release(context);

    cr_assert_eq(wf_executable_argument_count(executable), 2);
    cr_assert_eq(wf_executable_result_count(executable), 1);
    cr_assert(wf_executable_donates(executable, 0) == 1 && !wf_executable_donates(executable, 1));
    ASSERT_REFUSED(wf_executable_donates(executable, 2) < 0, WF_ERROR_ARGUMENT, "no argument 2");
    cr_assert_null(wf_executable_mesh(executable));
    wf_array *sum = x;
    wf_event *done;
    ASSERT_REFUSED(wf_executable_call(executable, (wf_array *[]){x, shorter}, &sum, &done),
                   WF_ERROR_TYPE, "argument 1 (term) is f32[3], but the program expects f32[9]");
    cr_assert(!sum && !done);
    ASSERT_OK(wf_executable_call(executable, (wf_array *[]){x, y}, &sum, &done));
    cr_assert_eq(wf_event_is_ready(done), 1);
    ASSERT_OK(wf_event_wait(done));
    cr_assert_eq(wf_array_device(sum), second);
    assert_ramp(sum, 1, 2);
    ASSERT_REFUSED(wf_array_wait(x), WF_ERROR_ARGUMENT, "was donated");
    wf_event_release(done);
    wf_array *arrays[] = {x, y, shorter, sum};
    for (int i = 0; i < 4; i++) wf_array_release(arrays[i]);
    wf_executable_release(executable);
}

Test(executable, outlives_its_jit_and_runs_on_arrays) {
    assert_stands_alone(CONTEXT("cpu_devices=2"));
    assert_stands_alone(CONTEXT("cpu_devices=2", "backend=interpreter"));
}

Test(benchmark, compiles_anew_and_leaves_donated_arguments_alone) {
    wf_context *context = CONTEXT("cpu_devices=2");
    int traces = 0;
    wf_jit *jit = wf_jit_create(context, double_one, 1, 1, &traces);
    ASSERT_OK(wf_jit_donate(jit, "0"));
    ASSERT_OK(wf_jit_set_device(jit, wf_device_at(context, 1)));
    wf_array *x = ramp(context, 100, 1);
    wf_executable_release(wf_jit_compile(jit, &x, NULL, 0));
    ASSERT_REFUSED(!wf_jit_benchmark(jit, &x, NULL, 0, -1), WF_ERROR_ARGUMENT, "-1 seconds");
    wf_benchmark *timed = must_exist(wf_jit_benchmark(jit, &x, NULL, 0, 0.002));
    cr_assert_eq(traces, 2);
    cr_assert_gt(wf_benchmark_get(timed, WF_COMPILE_MS), 0);
    cr_assert_gt(wf_benchmark_get(timed, WF_MINIMUM_US), 0);
    cr_assert_geq(wf_benchmark_get(timed, WF_MEDIAN_US), wf_benchmark_get(timed, WF_MINIMUM_US));
    cr_assert_geq(wf_benchmark_get(timed, WF_CALLS), 3);
    assert_ramp(x, 1, 1);
    wf_benchmark_release(timed);
    cr_assert_eq(wf_device_memory(wf_device_at(context, 1), WF_MEMORY_IN_USE), 0);
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
}

static void negate_in_odd_file(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_at("a\"b.c", 77);
    out[0] = (wf_neg)(in[0]);
}

Test(benchmark, the_profile_names_source_lines_even_with_no_room_for_the_ceilings) {
    wf_context *context = CONTEXT("memory_limit=1MB");
    wf_jit *jit = wf_jit_create(context, negate_in_odd_file, 1, 1, NULL);
    wf_array *x = ramp(context, 100, 1);
    wf_benchmark *timed = must_exist(wf_jit_benchmark(jit, &x, NULL, 0, 0));
    char *table = must_exist(wf_benchmark_profile(timed, WF_FORMAT_TEXT));
    ASSERT_CONTAINS(table, "100.0%");
    ASSERT_CONTAINS(table, "a\"b.c:77");
    char *json = must_exist(wf_benchmark_profile(timed, WF_FORMAT_JSON));
    ASSERT_CONTAINS(json, "a\\\"b.c:77\", \"runs\": 1.000");
    ASSERT_CONTAINS(json, "{\"ceilings\": {\"gb_per_s\": 0.000");
    wf_string_release(table);
    wf_string_release(json);
    wf_benchmark_release(timed);
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
}
