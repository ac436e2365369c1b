/* What the floating-point instructions and the conversions compute. */
#include "ptx/instruction.h"

#include <fenv.h>
#include <string.h>
#include <tgmath.h>
#undef I

static uint64_t sign_of(const ptx_type *type) {
    return UINT64_C(1) << (type->bits - 1);
}

/* In a conversion, .ftz is for f32 alone. */
static uint64_t flush(const ptx_instruction *i, const ptx_type *type, uint64_t x) {
    if (!(i->flags & FLAG_FLUSH) || (i->source && type->bits != 32)) return x;
    bool is_subnormal = !((x & (sign_of(type) - 1)) >> type->format->fraction_bits);
    return is_subnormal ? x & sign_of(type) : x;
}

static double operand(const ptx_instruction *i, const ptx_type *type, uint64_t x) {
    return float_decode(type->format, flush(i, type, x));
}

static uint64_t result(const ptx_instruction *i, long double value, bool is_cut_short) {
    if ((i->flags & FLAG_SATURATE) && !(value > 0 && value < 1))
        return float_encode(i->type->format, value >= 1, ROUND_NEAREST, false);
    return flush(i, i->type, float_encode(i->type->format, value, i->rounding, is_cut_short));
}

/* Rounding twice in one direction is rounding once. For the nearest, the first step cuts the value
 * short and remembers whether anything was lost. */
static uint64_t round_once(const ptx_instruction *i,
                           long double (*operation)(long double, long double, long double),
                           uint64_t a, uint64_t b, uint64_t c) {
    static const int directions[] = {FE_TOWARDZERO, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    volatile long double x = operand(i, i->type, a), y = operand(i, i->type, b),
                         z = operand(i, i->type, c);
    fesetround(directions[i->rounding]);
    feclearexcept(FE_INEXACT);
    volatile long double value = operation(x, y, z);
    bool is_inexact = fetestexcept(FE_INEXACT);
    fesetround(FE_TONEAREST);
    return result(i, value, is_inexact && i->rounding == ROUND_NEAREST);
}

typedef union {
    uint64_t bits;
    float single;
    double wide;
} number;

/* The host's own f32 and f64 serve the usual case: to the nearest, with no modifier. */
#define ARITHMETIC(name, expression)                                                            \
    static long double name##_long(long double x, UNUSED long double y, UNUSED long double z) { \
        return expression;                                                                      \
    }                                                                                           \
    COMPUTE(name) {                                                                             \
        if (i->rounding || (i->flags & ~FLAG_ROUNDS) || i->type->bits < 32)                     \
            return round_once(i, name##_long, a, b, c);                                         \
        if (i->type->bits == 64) {                                                              \
            UNUSED double x = (number){a}.wide, y = (number){b}.wide, z = (number){c}.wide;     \
            return (number){.wide = expression}.bits;                                           \
        }                                                                                       \
        UNUSED float x = (number){a}.single, y = (number){b}.single, z = (number){c}.single;    \
        return bits_of_single(expression);                                                      \
    }

ARITHMETIC(float_add, x + y)
ARITHMETIC(float_subtract, x - y)
ARITHMETIC(float_multiply, (x * y))
ARITHMETIC(float_fused, fma(x, y, z))
ARITHMETIC(float_divide, x / y)
ARITHMETIC(float_reciprocal, 1 / x)
ARITHMETIC(float_root, sqrt(x))

static uint64_t approximate(const ptx_instruction *i, double value) {
    return flush(i, i->type, bits_of_single((float)value));
}

COMPUTE(float_exp2) {
    return approximate(i, exp2(operand(i, i->type, a)));
}

COMPUTE(float_log2) {
    return approximate(i, log2(operand(i, i->type, a)));
}

COMPUTE(float_reciprocal_root) {
    return approximate(i, 1 / sqrt(operand(i, i->type, a)));
}

static uint64_t canonical_nan(const ptx_instruction *i) {
    return sign_of(i->type) - 1;
}

/* Unlike on a CPU, these two are arithmetic: neither sets the sign of a NaN. */
COMPUTE(float_absolute) {
    if (isnan(operand(i, i->type, a))) return i->type->bits == 64 ? a : canonical_nan(i);
    return flush(i, i->type, a) & ~sign_of(i->type);
}

COMPUTE(float_negate) {
    if (isnan(operand(i, i->type, a))) return i->type->bits == 64 ? a : canonical_nan(i);
    return flush(i, i->type, a) ^ sign_of(i->type);
}

COMPUTE(float_copy_sign) {
    return (a & sign_of(i->type)) | (b & ~sign_of(i->type));
}

static uint64_t extreme(const ptx_instruction *i, uint64_t a, uint64_t b, bool is_minimum) {
    double x = operand(i, i->type, a), y = operand(i, i->type, b);
    if (i->flags & FLAG_NAN ? isunordered(x, y) : isnan(x) && isnan(y)) return canonical_nan(i);
    bool is_less = x < y || (x == y && signbit(x));
    return flush(i, i->type, isnan(y) || (!isnan(x) && is_less == is_minimum) ? a : b);
}

COMPUTE(float_minimum) {
    return extreme(i, a, b, true);
}

COMPUTE(float_maximum) {
    return extreme(i, a, b, false);
}

COMPUTE(float_compare) {
    double x = operand(i, i->type, a), y = operand(i, i->type, b);
    int outcome = x < y ? IS_LESS : x > y ? IS_GREATER : x == y ? IS_EQUAL : IS_UNORDERED;
    return (i->variant & outcome) != 0;
}

static double round_to_integer(double x, rounding_mode rounding) {
    switch (rounding) {
    case ROUND_NEAREST: return rint(x);
    case ROUND_TO_ZERO: return trunc(x);
    case ROUND_DOWN: return floor(x);
    default: return ceil(x);
    }
}

static uint64_t saturate(const ptx_instruction *i, long double value) {
    const ptx_type *type = i->type;
    if (isnan(value)) return type->bits == 64 || i->source->bits == 64 ? sign_of(type) : 0;
    bool is_signed = type->class == TYPE_SIGNED;
    uint64_t highest = low_bits(type->bits - is_signed);
    if (value >= highest) return highest;
    if (value >= 0) return (uint64_t)value;
    if (!is_signed) return 0;
    return value < -(long double)highest ? ~highest : (uint64_t)(int64_t)value;
}

COMPUTE(convert_one) {
    const ptx_type *to = i->type, *from = i->source;
    long double value;
    if (from->format) {
        double x = operand(i, from, a);
        value = i->flags & FLAG_TO_INTEGER ? round_to_integer(x, i->rounding) : x;
    } else {
        a = extend(from, a);
        if (!to->format && !(i->flags & FLAG_SATURATE)) return extend(to, a);
        value = from->class == TYPE_SIGNED ? (long double)(int64_t)a : (long double)a;
    }
    return to->format ? result(i, value, false) : extend(to, saturate(i, value));
}

COMPUTE(convert_two) {
    return convert_one_lane(i, a, 0, 0, 0) << 16 | convert_one_lane(i, b, 0, 0, 0);
}

/* To the nearest, with ties away from zero. */
COMPUTE(convert_to_tf32) {
    return (isnan(float_decode(&format_f32, a)) ? INT32_MAX : a + 0x1000) & TF32_MASK;
}
