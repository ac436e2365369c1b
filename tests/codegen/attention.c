/* Attention's kernel: which spellings reach it, what it gives, and what it leaves unread. */
#include "tests/codegen/each_cpu.h"
#include "tests/codegen/traced.h"

#include <float.h>
#include <math.h>

typedef wf_value masking(wf_value scores);

static wf_value column_of(wf_value scores) {
    return wf_arange(WF_I32, wf_dim(scores, -1));
}

static wf_value row_of(wf_value scores) {
    return wf_expand_dims(wf_arange(WF_I32, wf_dim(scores, -2)), 1);
}

static wf_value is_past(wf_value scores) {
    return wf_less_equal(column_of(scores), row_of(scores));
}

static wf_value by_choice(wf_value scores) {
    return wf_where(is_past(scores), scores, wf_float(-INFINITY));
}

static wf_value by_bias(wf_value scores) {
    wf_value is_hidden = wf_sub(wf_float(1), wf_cast(is_past(scores), WF_F32));
    return wf_sub(scores, wf_mul(is_hidden, wf_float(1e9)));
}

static wf_value by_lowest_bias(wf_value scores) {
    return wf_add(scores, wf_where(is_past(scores), wf_float(0), wf_float(-FLT_MAX)));
}

static wf_value by_distance(wf_value scores) {
    wf_value distance = wf_abs(wf_sub(column_of(scores), row_of(scores)));
    return wf_where(wf_greater(distance, wf_int(9)), wf_float(-1e30), wf_tanh(scores));
}

/* The first rows see nothing, so they weigh all columns alike. */
static wf_value with_empty_rows(wf_value scores) {
    wf_value is_seen = wf_less(wf_add(column_of(scores), wf_int(5)), row_of(scores));
    return wf_where(is_seen, scores, wf_float(-1e9));
}

/* Some hidden scores outweigh the bias. */
static wf_value by_weak_bias(wf_value scores) {
    wf_value bias = wf_where(is_past(scores), wf_float(0), wf_float(-1024));
    return wf_add(wf_mul(scores, wf_float(1024)), bias);
}

static void spelled(const wf_value *in, wf_value *out, void *mask) {
    wf_value scores = (*(masking **)mask)(wf_einsum("thd,shd->hts", 2, in));
    out[0] = wf_einsum("shd,hts->thd", WF_VALUES(in[2], wf_softmax(scores, -1)));
}

static void library(const wf_value *in, wf_value *out, void *options) {
    out[0] = wf_attention(in[0], in[1], in[2], (wf_value){0}, 0, options);
}

static void loss(const wf_value *in, wf_value *out, void *program) {
    const traced *inner = program;
    inner->function(in, out, inner->user);
    out[0] = wf_sum(wf_sin(out[0]), WF_ALL);
}

static void gradient(const wf_value *in, wf_value *out, void *program) {
    wf_grad(loss, program, 3, in, "0,1,2", out);
}

static traced gradient_of(const traced *program) {
    traced both = *program;
    both.function = gradient;
    both.user = (void *)program;
    both.results = 3;
    return both;
}

Test(attention, every_spelling_of_a_mask_is_found_and_keeps_its_results) {
    static masking *masks[] = {by_choice, by_bias, by_lowest_bias, by_distance, with_empty_rows};
    for (size_t i = 0; i < sizeof masks / sizeof *masks; i++) {
        traced program = {spelled, {{30, 2, 5}, {99, 2, 5}, {99, 2, 3}}, (void *)&masks[i]};
        traced both = gradient_of(&program);
        cr_assert_eq(count_of(fused_stages(&both), "2x30x99 masked"), 2, "mask %zu", i);
        assert_near_interpreter(&both, "native");
    }
}

/* As JAX writes it for a batch of one: with a sum over that batch. */
static void summed_over_one(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value scores = wf_sum(wf_einsum("btd,bsd->bts", 2, in), 0);
    int32_t counted[99];
    for (int i = 0; i < 99; i++) counted[i] = i;
    wf_value column = wf_constant(WF_I32, WF_DIMS(99), counted);
    scores = wf_where(wf_less_equal(column, row_of(scores)), scores, wf_float(-INFINITY));
    out[0] = wf_matmul(wf_softmax(scores, -1), in[2]);
}

Test(attention, a_sum_of_one_term_and_constant_positions_are_seen_through) {
    traced program = {summed_over_one, {{1, 30, 5}, {1, 99, 5}, {99, 3}}};
    const char *stages = fused_stages(&program);
    cr_assert_eq(count_of(stages, "1x30x99 masked"), 1, "%s", stages);
    cr_assert_eq(count_of(stages, "reduce over"), 0, "%s", stages);
    assert_near_interpreter(&program, "native");
}

/* With whole numbers, every weight is 0 or that of a tie. */
static void ties(const wf_value *in, wf_value *out, void *mask) {
    wf_value rounded[] = {wf_sign(in[0]), wf_sign(in[1]), in[2]};
    spelled(rounded, out, mask);
}

Test(attention, a_score_that_outweighs_its_bias_counts) {
    static masking *mask = by_weak_bias;
    traced program = {ties, {{30, 2, 5}, {99, 2, 5}, {99, 2, 3}}, (void *)&mask};
    cr_assert_eq(count_of(fused_stages(&program), "masked"), 1);
    assert_near_interpreter(&program, "native");
}

TEST_ON_EACH_LEVEL(attention, grouped_heads_and_windows_match_the_interpreter) {
    traced many = {library, {{35, 3, 17}, {131, 1, 17}, {131, 1, 9}}, "causal, window=40"};
    traced few = {library, {{1, 4, 17}, {131, 2, 17}, {131, 2, 9}}, "window=40"};
    cr_assert_eq(count_in_dump(&few, "kernels", target, "keys read where they lie"), 1);
    many = (traced){gradient,
                    {{35, 3, 17}, {131, 1, 17}, {131, 1, 9}},
                    &(traced){library, .user = many.user},
                    3};
    cr_assert_eq(count_in_dump(&many, "kernels", target, "rows in parts"), 1);
    assert_near_interpreter(&many, target);
    assert_near_interpreter(&few, target);
}

Test(attention, a_long_row_is_summed_in_chains) {
    traced program = {library, {{2, 1, 1}, {20000, 1, 1}, {20000, 1, 1}}, "causal"};
    assert_near_interpreter(&program, "native");
}

Test(attention, threads_do_not_change_the_bits) {
    traced program = {library, {{800, 1, 8}, {800, 1, 8}, {800, 1, 8}}, "causal"};
    traced both = gradient_of(&program);
    assert_same_results(&both, "threads=1", "threads=5", false);
}

/* `user` says whether the keys and values past the length are NaN. */
static void over_a_cache(const wf_value *in, wf_value *out, void *user) {
    wf_value length = wf_add(wf_cast(wf_index(in[0], "0, 0, 0"), WF_I32), wf_int(70));
    wf_value is_filled = wf_less(wf_reshape(wf_arange(WF_I32, 300), WF_DIMS(300, 1, 1)), length);
    wf_value junk = wf_float(user ? NAN : 0);
    out[0] = wf_attention(in[0], wf_where(is_filled, in[1], junk), wf_where(is_filled, in[2], junk),
                          length, 0, "causal");
}

Test(attention, what_lies_past_the_length_is_left_out) {
    for (int64_t queries = 1; queries <= 20; queries += 19) {
        instance made[2];
        for (int i = 0; i < 2; i++) {
            traced program = {
                over_a_cache, {{queries, 2, 8}, {300, 2, 8}, {300, 2, 8}}, i ? "NaN" : NULL};
            made[i] = instantiate(&program, NULL, NULL, false);
            cr_assert_eq(wf_jit_call(made[i].jit, made[i].in, made[i].out), WF_OK);
        }
        cr_assert_arr_eq(wf_array_data(made[0].out[0]), wf_array_data(made[1].out[0]),
                         wf_array_bytes(made[0].out[0]));
        for (int i = 0; i < 2; i++) release_instance(&made[i]);
    }
}

/* Halves that are read as they lie: each f32 of the arguments is two of them. */
static void over_a_narrow_cache(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value length = wf_cast(wf_index(in[0], "0, 0, 0"), WF_I32), cache[2];
    for (int i = 0; i < 2; i++)
        cache[i] = wf_reshape(wf_bitcast(in[1 + i], WF_F16), WF_DIMS(300, 2, 16));
    out[0] = wf_attention(in[0], cache[0], cache[1], length, 0, "causal");
}

Test(attention, a_narrow_cache_is_not_widened_as_a_whole) {
    traced program = {over_a_narrow_cache, {{1, 4, 16}, {300, 2, 8}, {300, 2, 8}}};
    const char *stages = fused_stages(&program);
    cr_assert_eq(count_of(stages, "attention over"), 1);
    cr_assert_eq(count_of(stages, "convert over"), 0, "%s", stages);
}

Test(attention, a_gradient_takes_memory_linear_in_the_length) {
    enum { LENGTH = 16384, MOST_BYTES_A_POSITION = 8192 }; /* the scores would take 65,536 */
    traced program = {library, {{LENGTH, 1, 32}, {LENGTH, 1, 32}, {LENGTH, 1, 32}}, "causal"};
    traced both = gradient_of(&program);
    instance made = instantiate(&both, "threads=1", NULL, true);
    wf_executable *executable = wf_jit_compile(made.jit, made.in, NULL, 0);
    cr_assert_not_null(executable, "%s", wf_last_error());
    cr_assert_lt(wf_executable_workspace_bytes(executable), (size_t)LENGTH * MOST_BYTES_A_POSITION);
    wf_executable_release(executable);
    release_instance(&made);
}

static void triangular(const wf_value *in, wf_value *out, void *user) {
    wf_value scores = wf_einsum("td,sd->ts", 2, in);
    out[0] =
        wf_matmul(user ? wf_where(is_past(scores), scores, wf_float(0)) : wf_tanh(scores), in[2]);
}

Test(attention, a_triangle_between_products_is_taken_and_a_hidden_layer_is_not) {
    traced program = {triangular, {{100, 6}, {100, 6}, {100, 4}}, "masked"};
    cr_assert_eq(count_of(fused_stages(&program), "100x100 masked"), 1);
    assert_same_results(&program, "threads=2", "backend=interpreter", true);
    program.user = NULL;
    cr_assert_eq(count_of(fused_stages(&program), "attention"), 0);
}

/* Each set of weights gives the other its values, so neither can be one op with both its products.
 */
static void crossed(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value one = wf_softmax(wf_einsum("td,sd->ts", 2, in), -1);
    wf_value other = wf_softmax(wf_einsum("td,sd->ts", 2, in + 1), -1);
    out[0] = wf_matmul(one, wf_matmul(other, in[0]));
    out[1] = wf_matmul(other, wf_matmul(one, in[1]));
}

Test(attention, ops_that_feed_each_other_are_kept_in_order) {
    traced program = {crossed, {{100, 3}, {100, 3}, {100, 3}}, .results = 2};
    cr_assert_eq(count_of(fused_stages(&program), "attention"), 4);
    assert_near_interpreter(&program, "native");
}
