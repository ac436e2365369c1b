/* Steps of a bitonic network on keys in registers, for sorting and for merging. Keys are held as
 * signed numbers, which some CPUs compare more quickly. */
#ifndef WEFT_CODEGEN_CPU_BITONIC_H
#define WEFT_CODEGEN_CPU_BITONIC_H

#include "codegen/kernel/kernel.h"

/* Between unsigned keys and signed ones of the same order; `dtype` is the result's. */
k_value *flip_sign(k_value *keys, wf_dtype dtype);

/* The signed key that no other follows. */
k_value *last_key(kernel *k, wf_dtype dtype);

void order_keys(k_value **low, k_value **high);

/* Two vectors, and which of their lanes holds each of the keys that they began with. */
typedef struct {
    k_value *halves[2];
    int64_t places[2 * K_MAX_LANES];
} vector_pair;

vector_pair pair_of(k_value *first, k_value *second);
void rearrange_pair(vector_pair *pair, const int64_t *picks);

/* Orders each key i that lacks `bit` with key i ^ `partner`. */
void order_lanes(vector_pair *pair, int bit, int partner);

#endif
