/* Attention, for the cases. */
#include "tests/cuda/attention_cases.h"

/* Arguments are whole numbers up to 5, so the usual scale would leave one weight to a row. */
static const double SCALE = 0.04;

void causal_attention(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_attention(in[0], in[1], in[2], (wf_value){0}, SCALE, "causal");
}

static void loss(const wf_value *in, wf_value *out, void *function) {
    (*(wf_fn **)function)(in, out, NULL);
    out[0] = wf_sum(wf_sin(wf_cast(out[0], WF_F32)), WF_ALL);
}

static wf_value gradients(wf_fn *function, const wf_value *in) {
    wf_value parts[3];
    wf_grad(loss, (void *)&function, 3, in, "0,1,2", parts);
    for (int i = 0; i < 3; i++) parts[i] = wf_reshape(parts[i], WF_DIMS(-1));
    return wf_concatenate(3, parts, 0);
}

void causal_gradient(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = gradients(causal_attention, in);
}

static void padded_attention(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value wide[] = {wf_cast(in[0], WF_F32), wf_cast(in[1], WF_F32)};
    wf_value scores = wf_mul(wf_einsum("thd,shd->hts", 2, wide), wf_float(SCALE));
    wf_value row = wf_expand_dims(wf_arange(WF_I32, wf_dim(scores, 1)), 1);
    wf_value is_real = wf_not_equal(row, wf_int(wf_dim(scores, 1) - 3));
    wf_value is_seen = wf_and(is_real, wf_less_equal(wf_arange(WF_I32, wf_dim(scores, 2)), row));
    wf_value weights = wf_softmax(wf_where(is_seen, scores, wf_float(-1e30)), -1);
    out[0] = wf_einsum("shd,hts->thd", WF_VALUES(in[2], wf_cast(weights, wf_dtype_of(in[2]))));
}

void padded_gradient(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = gradients(padded_attention, in);
}

void decoding(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value length = wf_cast(wf_index(in[0], ":, 0, 0, 0"), WF_I32);
    length = wf_add(length, wf_int(wf_dim(in[1], 1) * 3 / 4));
    out[0] = wf_attention(in[0], in[1], in[2], length, SCALE, "causal");
}

void capped_window(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    enum { EMPTY_ROWS = 3, WINDOW = 40, NAN_KEY = 20 };
    wf_value scores = wf_einsum("thd,shd->hts", 2, in);
    scores = wf_mul(wf_tanh(wf_mul(scores, wf_float(SCALE))), wf_float(8));
    wf_value key = wf_arange(WF_I32, wf_dim(scores, 2));
    wf_value zero_at_one_key = wf_cast(wf_sub(key, wf_int(NAN_KEY)), wf_dtype_of(scores));
    scores = wf_mul(scores, wf_div(zero_at_one_key, zero_at_one_key));
    wf_value age = wf_sub(wf_expand_dims(wf_arange(WF_I32, wf_dim(scores, 1)), 1), key);
    wf_value is_seen =
        wf_and(wf_greater_equal(age, wf_int(EMPTY_ROWS)), wf_less(age, wf_int(WINDOW)));
    wf_value weights = wf_softmax(wf_where(is_seen, scores, wf_float(-1e4)), -1);
    out[0] = wf_einsum("shd,hts->thd", WF_VALUES(in[2], weights));
}
