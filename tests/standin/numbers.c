/* Conversions between bit patterns and values, for any binary format and rounding. */
#include "numbers.h"

#include <float.h>
#include <math.h>

_Static_assert(LDBL_MANT_DIG == 64, "a significand is taken to fill 64 bits");

const float_format format_f16 = {5, 10}, format_bf16 = {8, 7}, format_f32 = {8, 23},
                   format_f64 = {11, 52};

uint64_t float_encode(const float_format *format, long double value, rounding_mode rounding,
                      bool is_cut_short) {
    int fraction_bits = format->fraction_bits, top_exponent = (1 << format->exponent_bits) - 1;
    uint64_t sign_bit = UINT64_C(1) << (format->exponent_bits + fraction_bits);
    if (isnan(value)) return sign_bit - 1;
    uint64_t sign = signbit(value) ? sign_bit : 0;
    uint64_t infinity = (uint64_t)top_exponent << fraction_bits;
    if (isinf(value)) return sign | infinity;
    if (value == 0) return sign;

    /* No value of a narrower format, nor a product of two, is subnormal as a long double. */
    union {
        long double value;
        struct {
            uint64_t significand;
            uint16_t sign_and_exponent;
        };
    } parts = {value};
    __uint128_t significand = parts.significand | is_cut_short;
    int exponent = (parts.sign_and_exponent & INT16_MAX) - (LDBL_MAX_EXP - 1) + top_exponent / 2;
    int dropped = 63 - fraction_bits;
    if (exponent < 1) {
        dropped = dropped + 1 - exponent < 66 ? dropped + 1 - exponent : 66;
        exponent = 1;
    }
    bool is_outward = rounding == (sign ? ROUND_DOWN : ROUND_UP);
    if (exponent >= top_exponent)
        return sign | (is_outward || rounding == ROUND_NEAREST ? infinity : infinity - 1);

    __uint128_t half = (__uint128_t)1 << (dropped - 1), rest = significand & (2 * half - 1);
    uint64_t kept = (uint64_t)(significand >> dropped);
    if (rounding == ROUND_NEAREST)
        kept += rest > half || (rest == half && (kept & 1));
    else
        kept += is_outward && rest;
    /* The leading one, and any carry, adds itself to the exponent. */
    return sign | (((uint64_t)(exponent - 1) << fraction_bits) + kept);
}
