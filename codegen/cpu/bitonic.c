/* Steps of a bitonic network on keys in registers. */
#include "codegen/cpu/bitonic.h"

#include "codegen/math/numbers.h"

k_value *flip_sign(k_value *keys, wf_dtype dtype) {
    return k_bitcast(k_xor(keys, bits_like(keys, sign_mask(keys))), dtype);
}

k_value *last_key(kernel *k, wf_dtype dtype) {
    return k_bits(k, dtype, low_bits(8 * dtype_size(dtype) - 1));
}

void order_keys(k_value **low, k_value **high) {
    k_value *smaller = k_min(*low, *high);
    *high = k_max(*low, *high);
    *low = smaller;
}

vector_pair pair_of(k_value *first, k_value *second) {
    vector_pair pair = {.halves = {first, second}};
    for (int i = 0; i < 2 * first->lanes; i++) pair.places[i] = i;
    return pair;
}

void rearrange_pair(vector_pair *pair, const int64_t *picks) {
    int lanes = pair->halves[0]->lanes;
    k_value *first = k_shuffle(pair->halves[0], pair->halves[1], lanes, picks);
    pair->halves[1] = k_shuffle(pair->halves[0], pair->halves[1], lanes, picks + lanes);
    pair->halves[0] = first;
}

void order_lanes(vector_pair *pair, int bit, int partner) {
    int lanes = pair->halves[0]->lanes;
    int64_t picks[2 * K_MAX_LANES];
    for (int i = 0; i < 2 * lanes; i++) {
        if (i & bit) continue;
        int lane = i < lanes ? i : i - lanes + bit;
        picks[lane] = pair->places[i];
        picks[lanes + lane] = pair->places[i ^ partner];
        pair->places[i] = lane;
        pair->places[i ^ partner] = lanes + lane;
    }
    rearrange_pair(pair, picks);
    order_keys(&pair->halves[0], &pair->halves[1]);
}
