/* Nothing here knows of devices: how the network is split follows from how its weights are.
 *
 * Activations are [features, tokens]. A product gives them in that order, and sums and maxima over
 * features then keep each token in a lane of its own. */
#include "network.h"

enum { ACTIVATION_BLOCK = 32 }; /* activations that share a scale, as weights do in Q8_0 */

/* A run of the list of weights: the shared ones, or a layer's. */
typedef struct {
    const network *net;
    const wf_value *arrays;
    const char *const *formats;
} weights;

typedef struct {
    wf_value cosines, sines; /* [head_depth / 2, tokens] */
} rotation;

static wf_value numbers(weights from, int which) {
    return wf_dequantize(from.arrays[which], from.formats[which]);
}

static wf_value project(wf_value x, weights from, int which) {
    bool has_blocks = wf_dtype_of(from.arrays[which]) == WF_U8;
    if (has_blocks && !from.net->is_exact) x = wf_quantize_activations(x, 0, ACTIVATION_BLOCK);
    return wf_matmul(numbers(from, which), x);
}

static wf_value normalise(wf_value x, weights from, int which) {
    wf_value power = wf_add(wf_mean(wf_square(x), 0), wf_float(from.net->epsilon));
    return wf_mul(wf_mul(x, wf_rsqrt(power)), wf_expand_dims(numbers(from, which), -1));
}

static rotation rotation_at(wf_value positions, weights shared) {
    const network *net = shared.net;
    wf_value exponents =
        wf_mul(wf_arange(WF_F32, net->head_depth / 2), wf_float(-2.0 / net->head_depth));
    wf_value divisors = wf_mul(numbers(shared, ROTARY_DIVISORS), wf_float(net->rotary_scale));
    wf_value frequencies = wf_div(wf_pow(wf_float(net->rotary_base), exponents), divisors);
    wf_value angles = wf_mul(wf_expand_dims(frequencies, -1), wf_cast(positions, WF_F32));
    return (rotation){wf_cos(angles), wf_sin(angles)};
}

/* Neighbours turn together. They are not put back side by side, since queries and keys only need
 * the same order. */
static wf_value rotate(wf_value x, rotation by) {
    wf_value even = wf_index(x, ":, ::2"), odd = wf_index(x, ":, 1::2");
    wf_value first = wf_sub(wf_mul(even, by.cosines), wf_mul(odd, by.sines));
    wf_value second = wf_add(wf_mul(even, by.sines), wf_mul(odd, by.cosines));
    return wf_concatenate(WF_VALUES(first, second), 1);
}

static wf_value project_heads(wf_value x, weights layer, int which, int heads) {
    return wf_reshape(project(x, layer, which),
                      WF_DIMS(heads, layer.net->head_depth, wf_dim(x, 1)));
}

/* Writes the rows into one array of the cache, and gives all of it as [capacity, heads, depth]. */
static wf_value remember(wf_value rows, int slot) {
    wf_value cache = wf_inputs("cache")[slot];
    rows = wf_cast(wf_swapaxes(rows, 1, 2), wf_dtype_of(cache));
    cache = wf_update_at(cache, 1, *wf_inputs("position"), rows);
    wf_outputs("cache")[slot] = cache;
    return wf_swapaxes(wf_cast(cache, WF_F32), 0, 1);
}

static wf_value attend(wf_value x, weights layer, int number, rotation by) {
    const network *net = layer.net;
    wf_value queries = rotate(project_heads(x, layer, QUERY, net->heads), by);
    wf_value keys = remember(rotate(project_heads(x, layer, KEY, net->key_heads), by), 2 * number);
    wf_value values = remember(project_heads(x, layer, VALUE, net->key_heads), 2 * number + 1);
    wf_value filled = wf_add(*wf_inputs("position"), wf_int(wf_dim(x, 1)));
    wf_value mixed = wf_attention(wf_moveaxis(queries, 2, 0), keys, values, filled, 0, "causal");
    return wf_reshape(wf_moveaxis(mixed, 0, 2), WF_DIMS(-1, wf_dim(x, 1)));
}

static wf_value last_token(wf_value x) {
    return wf_slice_at(x, 1, wf_sub(*wf_inputs("length"), wf_int(1)), 1);
}

void network_step(const wf_value *in, wf_value *out, void *user) {
    (void)in, (void)out;
    const network *net = user;
    weights shared = {net, wf_inputs("weights"), net->formats};
    wf_value tokens = *wf_inputs("tokens");
    wf_value positions = wf_add(wf_arange(WF_I32, wf_dim(tokens, 0)), *wf_inputs("position"));
    rotation by = rotation_at(positions, shared);
    wf_value rows = wf_take(shared.arrays[EMBEDDING], tokens, 0);
    wf_value x = wf_swapaxes(wf_dequantize(rows, shared.formats[EMBEDDING]), 0, 1);

    for (int i = 0; i < net->layers; i++) {
        int first = SHARED_ARRAYS + i * LAYER_ARRAYS;
        weights layer = {net, shared.arrays + first, shared.formats + first};
        wf_value mixed = attend(normalise(x, layer, ATTENTION_NORM), layer, i, by);
        if (i == net->layers - 1) { /* the cache is complete, and only one token decides */
            x = last_token(x);
            mixed = last_token(mixed);
        }
        x = wf_add(x, project(mixed, layer, ATTENTION_OUT));
        wf_value normal = normalise(x, layer, MLP_NORM);
        wf_value hidden = wf_mul(wf_silu(project(normal, layer, GATE)), project(normal, layer, UP));
        x = wf_add(x, project(hidden, layer, DOWN));
    }
    wf_value logits = project(normalise(x, shared, FINAL_NORM), shared, OUTPUT);
    *wf_outputs("next") = wf_argmax(logits, WF_ALL);
}
