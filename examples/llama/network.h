/* Llama as one traced function. */
#ifndef LLAMA_NETWORK_H
#define LLAMA_NETWORK_H

#include "common.h"

/* The weights are one list: these, then those of each layer. */
enum { EMBEDDING, FINAL_NORM, OUTPUT, ROTARY_DIVISORS, SHARED_ARRAYS };
enum { ATTENTION_NORM, QUERY, KEY, VALUE, ATTENTION_OUT, MLP_NORM, GATE, UP, DOWN, LAYER_ARRAYS };

typedef struct {
    int layers, heads, key_heads, head_depth;
    double epsilon, rotary_base, rotary_scale;
    bool is_exact;        /* activations are never quantised */
    const char **formats; /* of each weight */
} network;

/* A wf_fn whose `user` is the network. Its groups of arguments are:
 *   weights
 *   cache      for each layer, keys and values as [key_heads, capacity, head_depth]
 *   tokens     i32[count]
 *   position   of the first token
 *   length     how many of the tokens are not padding
 * Its results are the new cache, and `next`, the likeliest token after those. */
void network_step(const wf_value *in, wf_value *out, void *user);

#endif
