/* IEEE 754 binary formats of up to 64 bits, in software. */
#ifndef STANDIN_NUMBERS_H
#define STANDIN_NUMBERS_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    int exponent_bits, fraction_bits;
} float_format;

extern const float_format format_f16, format_bf16, format_f32, format_f64;

typedef enum { ROUND_NEAREST, ROUND_TO_ZERO, ROUND_DOWN, ROUND_UP } rounding_mode;

static inline size_t float_bytes(const float_format *format) {
    return (size_t)(1 + format->exponent_bits + format->fraction_bits) / 8;
}

/* Exact. Bits above the format's are ignored. */
static inline double float_decode(const float_format *format, uint64_t bits) {
    if (format == &format_f64) {
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (format != &format_f16) {
        uint32_t word = (uint32_t)bits << (format == &format_bf16 ? 16 : 0);
        float value;
        memcpy(&value, &word, sizeof value);
        return value;
    }
    unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? fraction * 0x1p-24
                                  : (1024 + fraction) * 0x1p-25 * (1u << exponent);
    return bits & 0x8000 ? -size : size;
}

/* Rounds once. `is_cut_short` says that the true value lies a little farther from zero than
 * `value`. Every NaN becomes the GPU's canonical one, with all bits but the sign set. */
uint64_t float_encode(const float_format *format, long double value, rounding_mode rounding,
                      bool is_cut_short);

/* Likewise canonical. */
static inline uint32_t bits_of_single(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return isnan(x) ? INT32_MAX : bits;
}

/* What tensor cores keep of an f32. */
#define TF32_MASK UINT32_C(0xffffe000)

#endif
