/* The arithmetic that every target's Fourier kernel is made of. */
#ifndef WEFT_CODEGEN_FOURIER_BUTTERFLIES_H
#define WEFT_CODEGEN_FOURIER_BUTTERFLIES_H

#include "codegen/kernel/kernel.h"

typedef struct {
    k_value *real, *imaginary;
} k_complex;

k_complex complex_sum(k_complex x, k_complex y);
k_complex complex_difference(k_complex x, k_complex y);
k_complex complex_product(k_complex x, k_complex y);
/* x * factor + sum, where the sum may be absent. */
k_complex scaled_onto(k_complex x, k_value *factor, k_complex sum);
/* x + i y, or with a negative sign x - i y. */
k_complex plus_turned(k_complex x, k_complex y, int sign);

/* The items of a k_table of roots of unity, with each cosine before its sine. */
typedef LIST(int64_t) bits_list;

void push_root(kernel *k, wf_dtype dtype, bits_list *bits, int64_t steps, int64_t period);

int64_t least_factor(int64_t number);

enum { LARGEST_BUTTERFLY = 31, LARGEST_COMPOSITE_BUTTERFLY = 16 };

/* The transform of `radix` points, in place and in order. */
void butterfly(k_complex *x, int radix, int sign);

#endif
