/* How much memory a program takes, and what it updates in place. */
#include "tests/codegen/traced.h"

static size_t workspace_of(const traced *program) {
    instance made = instantiate(program, "threads=1", NULL, true);
    wf_executable *executable = wf_jit_compile(made.jit, made.in, NULL, 0);
    cr_assert_not_null(executable, "%s", wf_last_error());
    size_t bytes = wf_executable_workspace_bytes(executable);
    wf_executable_release(executable);
    release_instance(&made);
    return bytes;
}

static size_t attention_workspace(int64_t length) {
    return workspace_of(
        &(traced){trace_attention, .shapes = {{1, length, 64}, {1, length, 64}, {1, length, 64}}});
}

Test(plan, attention_takes_memory_linear_in_the_length) {
    enum { MOST_BYTES_A_POSITION = 2048 }; /* the scores alone would take 4 times the length */
    for (int64_t length = 8192; length <= 32768; length *= 2)
        cr_assert_lt(attention_workspace(length), (size_t)length * MOST_BYTES_A_POSITION);
}

static void many_transposes(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = in[0];
    for (int i = 0; i < 20; i++) out[0] = wf_tanh(wf_add(out[0], wf_swapaxes(out[0], 0, 1)));
}

Test(plan, dead_buffers_are_used_again) {
    size_t array_bytes = sizeof(float) * 256 * 256;
    cr_assert_lt(workspace_of(&(traced){many_transposes, .shapes = {{256, 256}}}), 3 * array_bytes);
}

Test(plan, a_stencil_in_a_loop_takes_two_buffers) {
    size_t array_bytes = sizeof(float) * 256 * 256;
    cr_assert_lt(workspace_of(&(traced){trace_diffusion, .shapes = {{256, 256}}}), 3 * array_bytes);
}

static void sum_of_sorts(const wf_value *in, wf_value *out, void *user) {
    out[0] = in[0];
    for (int i = 0; i < *(int *)user; i++)
        out[0] = wf_add(out[0], wf_sort(wf_add(in[0], wf_float(i + 1)), 0));
}

static void sum_of_scans(const wf_value *in, wf_value *out, void *user) {
    out[0] = in[0];
    for (int i = 0; i < *(int *)user; i++)
        out[0] = wf_add(out[0], wf_cumsum(wf_add(in[0], wf_float(i + 1)), 0));
}

Test(plan, a_long_sum_does_not_hold_all_its_terms) {
    wf_fn *const sums[] = {sum_of_sorts, sum_of_scans};
    size_t array_bytes = sizeof(float) << 18;
    for (int i = 0; i < 2; i++)
        cr_assert_lt(workspace_of(&(traced){sums[i], {{1 << 18}}, &(int){30}}), 20 * array_bytes);
}

static void append_row(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value position = wf_cast(wf_index(in[1], "0, 0"), WF_I32);
    out[0] = wf_update_at(in[0], 0, position, in[1]);
    out[1] = wf_add(wf_slice_at(in[0], 0, position, 1), in[1]);
}

static void descend(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_sub(in[0], wf_mul(in[1], wf_float(0.5)));
}

Test(plan, a_donated_argument_is_updated_where_it_lies) {
    const traced programs[] = {{append_row, {{4096, 64}, {1, 64}}, .results = 2, .donated = "0"},
                               {descend, {{4096, 64}, {1, 64}}, .donated = "0"}};
    for (int i = 0; i < 2; i++) {
        cr_assert_lt(workspace_of(&programs[i]), 8192);
        instance made = instantiate(&programs[i], NULL, NULL, true);
        const void *before = wf_array_data(made.in[0]);
        cr_assert_eq(wf_jit_call(made.jit, made.in, made.out), WF_OK, "%s", wf_last_error());
        cr_assert_eq(wf_array_data(made.out[0]), before);
        release_instance(&made);
        assert_same_results(&programs[i], "backend=cpu", "backend=interpreter", true);
    }
}
