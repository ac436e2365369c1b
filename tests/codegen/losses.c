/* A loss over long rows, and its gradient. */
#include "tests/codegen/traced.h"

/* Some are out of range, on either side. */
static wf_value labels_of(wf_value logits, wf_value fractions) {
    return wf_cast(wf_mul(fractions, wf_float(1.2 * (double)wf_dim(logits, 1))), WF_I32);
}

static void cross_entropy(const wf_value *in, wf_value *out, void *by_pairs) {
    wf_value labels = labels_of(in[0], in[1]), shares = wf_log_softmax(in[0], -1);
    wf_value picked = wf_take_along_axis(shares, wf_expand_dims(labels, 1), 1);
    if (by_pairs)
        picked = wf_gather(shares, WF_VALUES(wf_arange(WF_I32, wf_dim(in[0], 0)), labels));
    out[0] = wf_neg(wf_mean(picked, WF_ALL));
}

static void with_gradient(const wf_value *in, wf_value *out, void *by_pairs) {
    wf_value_and_grad(cross_entropy, by_pairs, 2, in, 1, out, "0", out + 1);
}

Test(losses, a_gradient_over_a_vocabulary_stores_nothing_but_itself) {
    static const int64_t shapes[][2] = {{128, 32000}, {64, 50257}, {24, 151936}};
    for (int i = 0; i < 3; i++) {
        traced program = {
            with_gradient, {{shapes[i][0], shapes[i][1]}, {shapes[i][0]}}, .results = 2};
        instance made = instantiate(&program, "threads=1", "cpu_target=x86-64", true);
        wf_executable *executable = wf_jit_compile(made.jit, made.in, NULL, 0);
        cr_assert_not_null(executable, "%s", wf_last_error());
        size_t row_bytes = (size_t)shapes[i][1] * sizeof(float);
        cr_assert_lt(wf_executable_workspace_bytes(executable), 3 * row_bytes, "shape %d", i);
        wf_executable_release(executable);
        release_instance(&made);
    }
}

Test(losses, picked_labels_give_the_interpreters_gradient) {
    for (int by_pairs = 0; by_pairs < 2; by_pairs++) {
        traced program = {with_gradient, {{9, 7001}, {9}}, by_pairs ? "pairs" : NULL, 2};
        if (!by_pairs) cr_assert_eq(count_of(fused_stages(&program), "scatter"), 0);
        assert_near_interpreter(&program, "native");
    }
}

/* The last two reductions move up before the first, which the sum holds in place. */
static void share_small_factors(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value most = wf_max(in[0], WF_AXES(1));
    wf_value scale = wf_expand_dims(wf_sum(in[1], WF_AXES(1)), 1);
    wf_value shift = wf_expand_dims(wf_max(in[2], WF_AXES(1)), 1);
    out[0] = wf_sum(wf_flip(most, WF_AXES(0)), WF_ALL);
    out[1] = wf_add(wf_mul(wf_sub(in[0], wf_expand_dims(most, 1)), scale), shift);
    out[2] = wf_add(wf_mul(in[3], scale), shift);
}

Test(losses, a_stage_follows_all_of_its_inputs_that_moved_up_together) {
    traced program = {share_small_factors, {{64, 64}, {64, 72}, {64, 80}, {64, 88}}, .results = 3};
    assert_near_interpreter(&program, "native");
}
