/* Calling the user's functions: on each back end, by name, and under transformations. */
#include "tests/runtime/call_cases.h"

#include <stdio.h>

static wf_context *context;

static void set_up(void) {
    context = CONTEXT("cpu_devices=4");
    register_test_calls();
}

static void tear_down(void) {
    wf_context_release(context);
}

TestSuite(calls, .init = set_up, .fini = tear_down);

Test(calls, are_made_by_compiled_code) {
    assert_calls_are_made(context);
}

Test(calls, are_made_by_the_interpreter) {
    wf_context *interpreting = CONTEXT("backend=interpreter");
    assert_calls_are_made(interpreting);
    wf_context_release(interpreting);
}

Test(calls, see_whole_arrays_under_sharding_and_ordered_ones_run_once) {
    assert_sharded_calls_are_made(context);
}

static void cube(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_call("cube", NULL, 0, 1, in, 1, in, out);
}

static wf_status give_sevens(const wf_call_frame *frame) {
    *(float *)frame->results[0].data = 7;
    return WF_OK;
}

Test(calls, are_bound_by_name_in_a_program_from_the_disk_cache) {
    char setting[4096];
    snprintf(setting, sizeof setting, "cache=%s", scratch_path("cache"));
    float y[2];
    for (int run = 0; run < 2; run++) {
        wf_context *caching = CONTEXT(setting, "log=cache");
        capture_start(2);
        wf_status status = run_on_ramp(caching, cube, 1, &y[run]);
        const char *log = capture_end();
        ASSERT_OK(status);
        ASSERT_CONTAINS(log, run ? "hit" : "stored");
        wf_context_release(caching);
        ASSERT_OK(wf_register_call("cube", give_sevens, NULL));
    }
    cr_assert(y[0] == 1 && y[1] == 7);
}

static void call_absent(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_call("absent", NULL, 0, 1, in, 1, in, out);
}

Test(calls, of_a_name_without_a_function_fail_with_the_remedy) {
    float y;
    ASSERT_REFUSED(run_on_ramp(context, call_absent, 1, &y), WF_ERROR_UNSUPPORTED,
                   "@absent, which is not registered");
    ASSERT_OK(wf_register_call("absent", NULL, NULL));
    ASSERT_REFUSED(run_on_ramp(context, call_absent, 1, &y), WF_ERROR_UNSUPPORTED,
                   "it has no function");
    ASSERT_REFUSED(wf_register_call("weft.print", give_sevens, NULL), WF_ERROR_ARGUMENT,
                   "Weft's own");
    ASSERT_REFUSED(wf_register_call(NULL, give_sevens, NULL), WF_ERROR_ARGUMENT, "NULL");
}

static void add_cube_of_negative(const wf_value *in, wf_value *out, void *user) {
    wf_value negative = wf_neg(*(const wf_value *)user);
    cube(&negative, &negative, NULL);
    out[0] = wf_add(in[0], negative);
}

static void loop_never(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value trips = wf_cast(wf_sub(wf_sum(in[0], WF_ALL), wf_float(1)), WF_I32);
    wf_fori(wf_int(0), trips, add_cube_of_negative, (void *)in, 1, in, out);
}

Test(calls, are_not_lifted_out_of_a_loop_that_may_not_run) {
    float y;
    ASSERT_OK(run_on_ramp(context, loop_never, 1, &y));
    cr_assert_eq(cube_runs, 0);
}

/* It takes x, its cube and the cotangent, and reports each time that it runs. */
static void cube_rule(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_call_ordered("count", NULL, 0, 1, in, 0, NULL, NULL);
    out[0] = wf_mul(wf_mul(wf_float(3), wf_mul(in[0], in[0])), in[2]);
}

static void cube_with_rule(const wf_value *in, wf_value *out, void *user) {
    wf_custom_vjp(cube, cube_rule, user, 1, in, 1, out);
}

static void slope(const wf_value *in, wf_value *out, void *function) {
    wf_grad(*(wf_fn **)function, NULL, 1, in, NULL, out);
}

static void slopes(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_vmap(slope, &(wf_fn *){cube_with_rule}, 1, in, 1, out, NULL, NULL);
}

static void sum_of_cubes(const wf_value *in, wf_value *out, void *user) {
    wf_vmap(cube_with_rule, user, 1, in, 1, out, NULL, NULL);
    out[0] = wf_sum(out[0], WF_ALL);
}

static void slope_of_sum(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    slope(in, out, &(wf_fn *){sum_of_cubes});
}

Test(calls, take_a_custom_derivative_inside_a_vmap_or_round_one) {
    wf_fn *const functions[] = {slopes, slope_of_sum};
    for (int i = 0; i < 2; i++) {
        float y[3];
        count_runs = 0;
        ASSERT_OK(run_on_ramp(context, functions[i], 3, y));
        cr_assert(y[0] == 3 && y[1] == 12 && y[2] == 27);
        cr_assert(count_runs == 3 && counted[0] == 1 && counted[2] == 3);
    }
}

static void cubes_of_rows(const wf_value *in, wf_value *out, void *user) {
    wf_value rows = wf_reshape(in[0], WF_DIMS(wf_size(in[0]) / 2, 2));
    wf_vmap(cube, user, 1, &rows, 1, out, NULL, NULL);
}

Test(calls, are_made_for_each_member_of_a_batch) {
    float y[6];
    ASSERT_OK(run_on_ramp(context, cubes_of_rows, 0, y));
    ASSERT_OK(run_on_ramp(context, cubes_of_rows, 6, y));
    cr_assert_arr_eq(y, ((float[]){1, 8, 27, 64, 125, 216}), sizeof y);
    cr_assert_eq(cube_runs, 3);
}

static void count(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_call_ordered("count", NULL, 0, 1, in, 1, in, out);
}

static void scale_by_count(const wf_value *in, wf_value *out, void *user) {
    wf_value factor = wf_stop_gradient(in[0]);
    count(&factor, &factor, user);
    out[0] = wf_mul(in[0], factor);
}

static void scale_in_a_loop(const wf_value *in, wf_value *out, void *user) {
    wf_fori(wf_int(0), wf_int(2), scale_by_count, user, 1, in, out);
}

static void count_if_large(const wf_value *in, wf_value *out, void *user) {
    wf_cond(wf_greater(in[0], wf_float(1)), count, double_one, user, 1, in, 1, out);
}

static wf_fn *transformed;

static void slope_of_transformed(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value x = wf_sum(in[0], WF_ALL);
    slope(&x, out, (void *)&transformed);
}

static void batch_of_branches(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_vmap(count_if_large, &(int){0}, 1, in, 1, out, NULL, NULL);
}

Test(calls, that_a_transformation_would_repeat_or_guess_at_are_refused) {
    float y[2];
    transformed = scale_by_count;
    ASSERT_OK(run_on_ramp(context, slope_of_transformed, 2, y));
    cr_assert(y[0] == 3 && count_runs == 1);
    transformed = scale_in_a_loop;
    ASSERT_REFUSED(run_on_ramp(context, slope_of_transformed, 2, y), WF_ERROR_UNSUPPORTED,
                   "@count a second time");
    transformed = cube;
    ASSERT_REFUSED(run_on_ramp(context, slope_of_transformed, 2, y), WF_ERROR_UNSUPPORTED,
                   "has no derivative");
    ASSERT_REFUSED(run_on_ramp(context, batch_of_branches, 2, y), WF_ERROR_UNSUPPORTED,
                   "@count for members");
}
