/* GPT-2 as a traced function. Nothing here knows of devices: how it is split follows from how the
 * weights are. */
#include "network.h"

static wf_value normalise(wf_value x, const wf_value *weights, double epsilon) {
    wf_value centred = wf_sub(x, wf_mean(x, wf_keep(-1)));
    wf_value scale = wf_rsqrt(wf_add(wf_mean(wf_square(centred), wf_keep(-1)), wf_float(epsilon)));
    return wf_add(wf_mul(wf_mul(centred, scale), weights[0]), weights[1]);
}

static wf_value dense(wf_value x, const wf_value *weights) {
    return wf_add(wf_matmul(x, weights[0]), weights[1]);
}

static wf_value attend(wf_value x, const wf_value *weights, const wf_value *cache,
                       wf_value *new_cache) {
    wf_value projected = wf_add(wf_einsum("tw,wphd->tphd", WF_VALUES(x, weights[ATTENTION_IN])),
                                weights[ATTENTION_IN + 1]);
    for (int i = 0; i < 2; i++) {
        wf_value rows = wf_swapaxes(wf_index(projected, ":, %d", 1 + i), 0, 1);
        new_cache[i] = wf_update_at(cache[i], 1, *wf_inputs("position"), rows);
    }
    wf_value filled = wf_add(*wf_inputs("position"), wf_int(wf_dim(x, 0)));
    wf_value mixed = wf_attention(wf_index(projected, ":, 0"), wf_swapaxes(new_cache[0], 0, 1),
                                  wf_swapaxes(new_cache[1], 0, 1), filled, 0, "causal");
    return dense(wf_reshape(mixed, WF_DIMS(wf_dim(x, 0), -1)), weights + ATTENTION_OUT);
}

void gpt2_network(const wf_value *in, wf_value *out, void *epsilon) {
    (void)in, (void)out;
    const wf_value *shared = wf_inputs("shared"), *layer = wf_inputs("layers"),
                   *cache = wf_inputs("cache");
    wf_value tokens = *wf_inputs("tokens");
    wf_value positions = wf_add(wf_arange(WF_I32, wf_dim(tokens, 0)), *wf_inputs("position"));
    wf_value x = wf_add(wf_take(shared[TOKEN_EMBEDDING], tokens, 0),
                        wf_take(shared[POSITION_EMBEDDING], positions, 0));
    double small = *(const double *)epsilon;
    for (int i = 0; i < wf_group_size("cache"); i += 2, layer += LAYER_ARRAYS) {
        wf_value normal = normalise(x, layer + ATTENTION_NORM, small);
        x = wf_add(x, attend(normal, layer, cache + i, wf_outputs("cache") + i));
        wf_value hidden = wf_gelu(dense(normalise(x, layer + MLP_NORM, small), layer + MLP_IN));
        x = wf_add(x, dense(hidden, layer + MLP_OUT));
    }
    wf_value last = wf_take(x, wf_sub(*wf_inputs("length"), wf_int(1)), 0);
    wf_value logits =
        wf_matmul(shared[TOKEN_EMBEDDING], normalise(last, shared + FINAL_NORM, small));
    *wf_outputs("next") = wf_argmax(logits, 0);
}
