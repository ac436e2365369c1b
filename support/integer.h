/* Small integer arithmetic. */
#ifndef WEFT_SUPPORT_INTEGER_H
#define WEFT_SUPPORT_INTEGER_H

#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(__typeof__((array)[0]))))

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t clamp_i64(int64_t x, int64_t low, int64_t high) {
    return min_i64(max_i64(x, low), high);
}

/* The divisor is positive; the dividend has either sign. */
static inline int64_t floor_divide(int64_t x, int64_t divisor) {
    return x / divisor - (x % divisor < 0);
}

static inline int64_t ceil_divide(int64_t x, int64_t divisor) {
    return x / divisor + (x % divisor > 0);
}

static inline int64_t round_up(int64_t x, int64_t multiple) {
    return ceil_divide(x, multiple) * multiple;
}

/* The exponent of the least power of two that is at least x, and that power. */
static inline int log2_from(int64_t x) {
    return x > 1 ? 64 - __builtin_clzll((uint64_t)x - 1) : 0;
}

static inline int64_t power_of_two_from(int64_t x) {
    return INT64_C(1) << log2_from(x);
}

/* Of non-negative numbers. */
static inline int64_t gcd_i64(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

#endif
