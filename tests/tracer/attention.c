/* wf_attention. Where all scores are equal, a query gives the mean of the values that it sees. */
#include "tests/tracer/rules.h"

static wf_value means(int64_t queries, wf_value length, const char *options) {
    wf_value q = wf_zeros(WF_F32, WF_DIMS(queries, 1, 1)), k = wf_ones(WF_F32, WF_DIMS(4, 1, 1));
    wf_value v = array("f32[4,1,1] 2 4 12 22");
    return wf_reshape(wf_attention(q, k, v, length, 0, options), WF_DIMS(-1));
}

TRACED(attention, masks_choose_the_keys) {
    wf_value all = {0};
    EXPECT(means(2, all, NULL), "f32[2] 10 10");
    EXPECT_NEAR(means(4, all, "causal"), "f32[4] 2 3 6 10", 1e-6);
    EXPECT(means(4, all, "causal, window=2"), "f32[4] 2 3 8 17");
    EXPECT_NEAR(means(4, all, "window=2"), "f32[4] 3 6 12.666667 17", 1e-6);
    EXPECT(means(2, wf_int(2), NULL), "f32[2] 3 3");
    EXPECT_NEAR(means(2, wf_int(3), "causal"), "f32[2] 3 6", 1e-6);
    EXPECT(means(3, wf_int(2), "causal, queries=first"), "f32[3] 2 3 3");
    EXPECT(means(1, array("u8[] 200"), "causal"), "f32[1] 10");
}

TRACED(attention, a_query_that_sees_nothing_gives_zeros) {
    EXPECT(means(3, wf_int(2), "causal"), "f32[3] 0 2 3");
    EXPECT(means(1, wf_int(-1), NULL), "f32[1] 0");
    wf_value none = wf_zeros(WF_F32, WF_DIMS(0, 1, 1));
    EXPECT(wf_attention(array("f32[1,1,1] 1"), none, none, wf_int(0), 0, NULL), "f32[1,1,1] 0");
}

TRACED(attention, each_of_a_batch_has_its_length_and_each_group_its_heads) {
    wf_value q = wf_zeros(WF_BF16, WF_DIMS(2, 1, 4, 1)), k = wf_ones(WF_BF16, WF_DIMS(2, 2, 2, 1));
    wf_value v = array("bf16[2,2,2,1] 1 2 3 4  10 20 30 40");
    EXPECT(wf_attention(q, k, v, array("i32[2] 1 2"), 0, NULL),
           "bf16[2,1,4,1] 1 1 2 2 20 20 30 30");
}

TRACED(attention, scores_are_scaled) {
    wf_value q = sample("f64[3,2,4]", 1), k = sample("f64[5,2,4]", 2), v = sample("f64[5,2,3]", 3);
    wf_value scores = wf_einsum("thd,shd->hts", WF_VALUES(q, k));
    for (int given = 0; given < 2; given++) {
        wf_value shares = wf_softmax(wf_mul(scores, wf_float(given ? 3.5 : 0.5)), -1);
        EXPECT_SAME(wf_attention(q, k, v, (wf_value){0}, given ? 3.5 : 0, NULL),
                    wf_einsum("hts,shd->thd", WF_VALUES(shares, v)), 1e-14);
    }
}

RULES(attention, "[3,2,2] [3,1,2] [3,1,1]", wf_attention(x, y, z, wf_int(2), 0, "causal"))

FAILING(attention, refuses_an_unknown_option, WF_ERROR_PARSE, "window=0") {
    means(1, wf_int(1), "window=0");
}

FAILING(attention, refuses_heads_that_groups_do_not_divide, WF_ERROR_TYPE, "shared out") {
    wf_value k = sample("f32[1,2,1]", 1);
    wf_attention(sample("f32[1,3,1]", 0), k, k, wf_int(1), 0, NULL);
}

FAILING(attention, refuses_fewer_values_than_keys, WF_ERROR_TYPE, "queries, keys and values") {
    wf_value k = sample("f32[2,1,1]", 1);
    wf_attention(k, k, sample("f32[1,1,1]", 0), wf_int(1), 0, NULL);
}

FAILING(attention, refuses_a_length_of_another_shape, WF_ERROR_TYPE, "the batch's shape") {
    means(2, array("i32[2] 1 1"), NULL);
}
