/* Polynomials, and arithmetic on pairs of floats for where one float is too short. */
#include "codegen/math/functions.h"

math_pair math_split(k_value *x) {
    uint64_t mask = ~low_bits(mantissa_bits(x) / 2 + 1);
    k_value *high = k_bitcast(masked(bits_of(x), mask), x->dtype);
    return (math_pair){high, k_sub(x, high)};
}

math_pair math_sum(k_value *x, k_value *y) {
    k_value *sum = k_add(x, y);
    k_value *from_y = k_sub(sum, x);
    return (math_pair){sum, k_add(k_sub(x, k_sub(sum, from_y)), k_sub(y, from_y))};
}

math_pair math_ordered_sum(k_value *x, k_value *y) {
    k_value *sum = k_add(x, y);
    return (math_pair){sum, k_sub(y, k_sub(sum, x))};
}

math_pair math_product(k_value *x, k_value *y) {
    k_value *product = k_mul(x, y);
    if (has(x, HAS_FMA)) return (math_pair){product, k_fma(x, y, negated(product))};
    math_pair a = math_split(x), b = math_split(y);
    k_value *error = k_sub(k_mul(a.high, b.high), product);
    error = k_fma(a.low, b.high, k_fma(a.high, b.low, error));
    return (math_pair){product, k_fma(a.low, b.low, error)};
}

math_pair math_pair_product(math_pair x, math_pair y) {
    math_pair product = math_product(x.high, y.high);
    product.low = k_fma(x.high, y.low, k_fma(x.low, y.high, product.low));
    return product;
}

math_pair math_pair_quotient(math_pair x, math_pair y) {
    k_value *inverse = reciprocal(y.high);
    k_value *quotient = k_mul(x.high, inverse);
    math_pair back = math_product(quotient, y.high);
    k_value *rest = k_add(k_sub(k_sub(x.high, back.high), back.low), x.low);
    return (math_pair){quotient, k_mul(k_fma(negated(quotient), y.low, rest), inverse)};
}

k_value *math_fma(k_value *x, k_value *y, k_value *z) {
    if (has(x, HAS_FMA)) return k_fma(x, y, z);
    math_pair product = math_product(x, y), sum = math_sum(product.high, z);
    k_value *lost = k_add(sum.low, product.low);
    k_value *counts = k_and(is_above(magnitude(lost), 0), is_below(magnitude(lost), INFINITY));
    return k_select(counts, k_add(sum.high, lost), sum.high);
}

static k_value *from_center(const coefficients *row, k_value *x) {
    return row->center != 0 ? plus(x, -row->center) : x;
}

/* Horner's rule. */
k_value *math_polynomial(const coefficients *rows, k_value *x) {
    const coefficients *row = &rows[is_f64(x)];
    ENSURE(row->count > 0);
    x = from_center(row, x);
    k_value *sum = like(x, row->at[row->count - 1]);
    for (int i = row->count - 2; i >= 0; i--) sum = k_fma(sum, x, like(x, row->at[i]));
    return sum;
}

/* Estrin's scheme: the two halves are independent. */
static k_value *estrin(const double *terms, int count, k_value *x) {
    if (count == 1) return like(x, terms[0]);
    int half = 1;
    k_value *power = x;
    for (; 2 * half < count; half *= 2) power = k_mul(power, power);
    k_value *low = estrin(terms, half, x);
    return k_fma(estrin(terms + half, count - half, x), power, low);
}

k_value *math_shallow_polynomial(const coefficients *rows, k_value *x) {
    const coefficients *row = &rows[is_f64(x)];
    return estrin(row->at, row->count, from_center(row, x));
}
