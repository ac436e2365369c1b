/* Short transforms in registers. */
#include "codegen/fourier/butterflies.h"

#include "codegen/math/numbers.h"
#include "ir/expand/fft/roots.h"
#include "ir/scalar.h"

k_complex complex_sum(k_complex x, k_complex y) {
    k_value *real = k_add(x.real, y.real);
    return (k_complex){real, k_add(x.imaginary, y.imaginary)};
}

k_complex complex_difference(k_complex x, k_complex y) {
    k_value *real = k_sub(x.real, y.real);
    return (k_complex){real, k_sub(x.imaginary, y.imaginary)};
}

k_complex complex_product(k_complex x, k_complex y) {
    k_value *real = k_fma(x.real, y.real, negated(k_mul(x.imaginary, y.imaginary)));
    return (k_complex){real, k_fma(x.real, y.imaginary, k_mul(x.imaginary, y.real))};
}

k_complex scaled_onto(k_complex x, k_value *factor, k_complex sum) {
    k_value *real = sum.real ? k_fma(x.real, factor, sum.real) : k_mul(x.real, factor);
    if (!sum.real) return (k_complex){real, k_mul(x.imaginary, factor)};
    return (k_complex){real, k_fma(x.imaginary, factor, sum.imaginary)};
}

k_complex plus_turned(k_complex x, k_complex y, int sign) {
    k_value *real = k_binary(sign > 0 ? K_SUB : K_ADD, x.real, y.imaginary);
    return (k_complex){real, k_binary(sign > 0 ? K_ADD : K_SUB, x.imaginary, y.real)};
}

/* LLVM folds the negations into the sums that follow. */
static k_complex rotated(k_complex x, phase by) {
    if (by.cosine == 1) return x;
    if (by.sine == 1) return (k_complex){negated(x.imaginary), x.real};
    if (by.sine == -1) return (k_complex){x.imaginary, negated(x.real)};
    k_value *cosine = like(x.real, by.cosine);
    return complex_product(x, (k_complex){cosine, like(x.real, by.sine)});
}

static int64_t float_bits(wf_dtype dtype, double number) {
    int64_t bits = 0;
    scalar_from_double(dtype, &bits, number);
    return bits;
}

void push_root(kernel *k, wf_dtype dtype, bits_list *bits, int64_t steps, int64_t period) {
    phase root = phase_of(steps, period);
    PUSH(k->memory, *bits, float_bits(dtype, root.cosine));
    PUSH(k->memory, *bits, float_bits(dtype, root.sine));
}

int64_t least_factor(int64_t number) {
    int64_t factor = 2;
    while (number % factor) factor++;
    return factor;
}

/* By the definition. Points j and radix - j share their cosines and sines, and so do those two
 * frequencies, which leaves a quarter of the products. */
static void odd_butterfly(k_complex *x, int radix, int sign) {
    k_complex first = x[0], sums[LARGEST_BUTTERFLY], differences[LARGEST_BUTTERFLY];
    for (int j = 1; j <= radix / 2; j++) {
        sums[j] = complex_sum(x[j], x[radix - j]);
        differences[j] = complex_difference(x[j], x[radix - j]);
        x[0] = complex_sum(x[0], sums[j]);
    }
    for (int q = 1; q <= radix / 2; q++) {
        k_complex even = first, odd = {0};
        for (int j = 1; j <= radix / 2; j++) {
            phase root = phase_of((int64_t)j * q, radix);
            even = scaled_onto(sums[j], like(first.real, root.cosine), even);
            odd = scaled_onto(differences[j], like(first.real, root.sine), odd);
        }
        x[q] = plus_turned(even, odd, sign);
        x[radix - q] = plus_turned(even, odd, -sign);
    }
}

void butterfly(k_complex *x, int radix, int sign) {
    if (radix == 2) {
        k_complex sum = complex_sum(x[0], x[1]);
        x[1] = complex_difference(x[0], x[1]);
        x[0] = sum;
        return;
    }
    int first = (int)least_factor(radix), rest = radix / first;
    if (rest == 1) {
        odd_butterfly(x, radix, sign);
        return;
    }
    k_complex rows[LARGEST_COMPOSITE_BUTTERFLY][LARGEST_COMPOSITE_BUTTERFLY];
    for (int j = 0; j < rest; j++) {
        k_complex column[LARGEST_COMPOSITE_BUTTERFLY];
        for (int q = 0; q < first; q++) column[q] = x[q * rest + j];
        butterfly(column, first, sign);
        for (int q = 0; q < first; q++)
            rows[q][j] = rotated(column[q], phase_of((int64_t)sign * q * j, radix));
    }
    for (int q = 0; q < first; q++) {
        butterfly(rows[q], rest, sign);
        for (int j = 0; j < rest; j++) x[j * first + q] = rows[q][j];
    }
}
