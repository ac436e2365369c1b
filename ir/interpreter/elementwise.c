/* Elementwise ops. Floats are computed in a wider type and rounded once. */
#include "ir/interpreter/machine.h"
#include "ir/interpreter/special.h"

#include <complex.h>
#include <math.h>

static uint64_t sign_bit(tensor x) {
    return dtype_sign_bit(x.type.dtype);
}

static bool lacks_minus_zero(tensor x) {
    return dtypes[x.type.dtype].specials == SPECIALS_NAN_MINUS_ZERO;
}

/* A negative power of an integer truncates to 0, unless the base is 1 or -1. */
static uint64_t integer_power(uint64_t base, uint64_t exponent, bool is_signed) {
    if (is_signed && (int64_t)exponent < 0 && base != 1 && base != UINT64_MAX) return 0;
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

static uint64_t integer_divide(ir_op op, uint64_t x, uint64_t y, bool is_signed) {
    if (y == 0) return op == IR_DIVIDE ? UINT64_MAX : x;
    if (!is_signed) return op == IR_DIVIDE ? x / y : x % y;
    if (y == UINT64_MAX) return op == IR_DIVIDE ? -x : 0;
    return (uint64_t)(op == IR_DIVIDE ? (int64_t)x / (int64_t)y : (int64_t)x % (int64_t)y);
}

/* Bools come here too: storing one turns a sum into `or`. */
static uint64_t integer_result(ir_op op, wf_dtype dtype, uint64_t x, uint64_t y) {
    bool is_signed = dtype_is(dtype, KIND_SIGNED), negative = is_signed && (int64_t)x < 0;
    bool less = is_signed ? (int64_t)x < (int64_t)y : x < y;
    uint64_t width = (uint64_t)dtype_bits(dtype), mask = UINT64_MAX >> (64 - width);
    uint64_t low = x & mask, filling = low >> (width - 1) ? mask : 0;
    switch (op) {
    case IR_ABS: return negative ? -x : x;
    case IR_NEGATE: return -x;
    case IR_SIGN: return negative ? UINT64_MAX : x != 0;
    case IR_NOT: return dtype == WF_BOOL ? !x : ~x;
    case IR_POPCOUNT: return (uint64_t)__builtin_popcountll(low);
    case IR_LEADING_ZEROS: return low ? (uint64_t)__builtin_clzll(low) - (64 - width) : width;
    case IR_ADD: return x + y;
    case IR_SUBTRACT: return x - y;
    case IR_MULTIPLY: return x * y;
    case IR_DIVIDE:
    case IR_REMAINDER: return integer_divide(op, x, y, is_signed);
    case IR_POWER: return integer_power(x, y, is_signed);
    case IR_MAXIMUM: return less ? y : x;
    case IR_MINIMUM: return less ? x : y;
    case IR_AND: return x & y;
    case IR_OR: return x | y;
    case IR_XOR: return x ^ y;
    case IR_SHIFT_LEFT: return y < width ? x << y : 0;
    case IR_SHIFT_RIGHT_LOGICAL: return y < width ? low >> y : 0;
    case IR_SHIFT_RIGHT_ARITHMETIC: return y < width ? ((low ^ filling) >> y) ^ filling : filling;
    default: error_raise(WF_ERROR_UNSUPPORTED, "%s does not take integers", ir_ops[op].name);
    }
}

static long double reciprocal_root(long double x) {
    return 1 / sqrtl(x);
}

static long double logistic(long double x) {
    return 1 / (1 + expl(-x));
}

static long double log_gamma(long double x) {
    return lgammal_r(x, &(int){0});
}

static wide_number complex_reciprocal_root(wide_number z) {
    wide_number root = csqrtl(z);
    return z == 0 ? wide_of(INFINITY, NAN) : 1 / root;
}

static wide_number complex_cube_root(wide_number z) {
    return cbrtl(cabsl(z)) * cexpl(wide_of(0, cargl(z) / 3));
}

static wide_number complex_expm1(wide_number z) {
    long double x = creall(z), y = cimagl(z), half_sine = sinl(y / 2);
    if (!(fabsl(x) < 1)) return cexpl(z) - 1;
    return wide_of(expm1l(x) * cosl(y) - 2 * half_sine * half_sine, expl(x) * sinl(y));
}

static wide_number complex_log1p(wide_number z) {
    long double x = creall(z), y = cimagl(z);
    if (!(cabsl(z) < 0.5L)) return clogl(wide_of(1 + x, y));
    return wide_of(log1pl(x * (2 + x) + y * y) / 2, atan2l(y, 1 + x));
}

static wide_number complex_logistic(wide_number z) {
    return 1 / (1 + cexpl(-z));
}

static wide_number complex_sign(wide_number z) {
    return z == 0 ? z : wide_of(creall(z) / cabsl(z), cimagl(z) / cabsl(z));
}

/* `quick` serves the types that double is wider than. */
static const struct {
    long double (*real)(long double);
    double (*quick)(double);
    wide_number (*of_complex)(wide_number);
} functions[IR_OP_COUNT] = {
    [IR_CEIL] = {ceill, ceil, NULL},
    [IR_FLOOR] = {floorl, floor, NULL},
    [IR_ROUND_AWAY] = {roundl, round, NULL},
    [IR_ROUND_EVEN] = {roundevenl, roundeven, NULL},
    [IR_SIGN] = {NULL, NULL, complex_sign},
    [IR_SQRT] = {NULL, NULL, csqrtl},
    [IR_RSQRT] = {reciprocal_root, NULL, complex_reciprocal_root},
    [IR_CBRT] = {cbrtl, cbrt, complex_cube_root},
    [IR_EXP] = {expl, exp, cexpl},
    [IR_EXPM1] = {expm1l, expm1, complex_expm1},
    [IR_LOG] = {logl, log, clogl},
    [IR_LOG1P] = {log1pl, log1p, complex_log1p},
    [IR_LOGISTIC] = {logistic, NULL, complex_logistic},
    [IR_SIN] = {sinl, sin, csinl},
    [IR_COS] = {cosl, cos, ccosl},
    [IR_TAN] = {tanl, tan, ctanl},
    [IR_TANH] = {tanhl, tanh, ctanhl},
    [IR_ASIN] = {asinl, asin, casinl},
    [IR_ACOS] = {acosl, acos, cacosl},
    [IR_ATAN] = {atanl, atan, catanl},
    [IR_SINH] = {sinhl, sinh, csinhl},
    [IR_COSH] = {coshl, cosh, ccoshl},
    [IR_ASINH] = {asinhl, asinh, casinhl},
    [IR_ACOSH] = {acoshl, acosh, cacoshl},
    [IR_ATANH] = {atanhl, atanh, catanhl},
    [IR_ERF] = {erfl, erf, NULL},
    [IR_ERFC] = {erfcl, erfc, NULL},
    [IR_ERF_INV] = {reference_erf_inv, NULL, NULL},
    [IR_LGAMMA] = {log_gamma, NULL, NULL},
    [IR_DIGAMMA] = {reference_digamma, NULL, NULL},
    [IR_BESSEL_I1E] = {reference_bessel_i1e, NULL, NULL},
};

static double extreme(ir_op op, double x, double y) {
    if (isnan(x) || isnan(y)) return x + y;
    bool less = x < y || (x == y && signbit(x));
    return less == (op == IR_MAXIMUM) ? y : x;
}

/* Arithmetic is in double: exact for f64, and so much wider than the other types that rounding a
 * second time changes nothing. */
static long double float_result(ir_op op, wf_dtype dtype, double x, double y) {
    bool narrow = dtype != WF_F64;
    if (narrow && functions[op].quick) return functions[op].quick(x);
    if (functions[op].real) return functions[op].real(x);
    switch (op) {
    case IR_SIGN: return x > 0 ? 1 : x < 0 ? -1 : x;
    case IR_IS_FINITE: return isfinite(x);
    case IR_REAL: return x;
    case IR_IMAG: return 0;
    case IR_SQRT: return sqrt(x);
    case IR_ADD: return x + y;
    case IR_SUBTRACT: return x - y;
    case IR_MULTIPLY: return x * y;
    case IR_DIVIDE: return x / y;
    case IR_REMAINDER: return fmod(x, y);
    case IR_POWER: return narrow || isinf(x) ? pow(x, y) : powl(x, y); /* powl errs at -2^63 */
    case IR_MAXIMUM:
    case IR_MINIMUM: return extreme(op, x, y);
    case IR_ATAN2: return narrow ? atan2(x, y) : atan2l(x, y);
    case IR_POLYGAMMA: return reference_polygamma(x, y);
    case IR_ZETA: return reference_zeta(x, y);
    default: error_raise(WF_ERROR_UNSUPPORTED, "%s does not take floats", ir_ops[op].name);
    }
}

static uint64_t next_after(tensor from, tensor toward, int64_t i) {
    long double x = load_real(from, i), y = load_real(toward, i);
    uint64_t bits = load_bits(from, i), target = load_bits(toward, i);
    if (isnan(x)) return bits;
    if (isnan(y) || x == y) return target;
    if (x == 0) return (target & sign_bit(from)) | 1;
    if ((x < y) == (x > 0)) return bits + 1;
    return bits - 1 == sign_bit(from) && lacks_minus_zero(from) ? 0 : bits - 1;
}

/* Rounds to the mantissa bits, half to even. With fewer exponent bits, what is then too large
 * becomes infinite, and what would be subnormal becomes zero. */
static long double reduce_precision(const ir_node *node, wf_dtype dtype, long double x) {
    int64_t exponent_bits = ir_attr(node, PRECISION_EXPONENT_BITS);
    int64_t mantissa_bits = ir_attr(node, PRECISION_MANTISSA_BITS);
    if (x == 0 || !isfinite(x)) return x;
    if (mantissa_bits < dtypes[dtype].mantissa_bits) {
        int lowest = 1 - dtypes[dtype_is_narrow(dtype) ? WF_F32 : dtype].bias;
        int unit = (ilogbl(x) > lowest ? ilogbl(x) : lowest) - (int)mantissa_bits;
        long double units = ldexpl(x, -unit);
        /* With no mantissa left, the last bit to keep even is the biased exponent's. */
        bool stays = !mantissa_bits && fabsl(units) == 1.5L && unit % 2;
        x = ldexpl(stays ? truncl(units) : roundevenl(units), unit);
    }
    if (exponent_bits >= dtypes[dtype].exponent_bits || x == 0) return x;
    int highest = (1 << (exponent_bits - 1)) - 1;
    return ilogbl(x) > highest ? x * INFINITY : ilogbl(x) < 1 - highest ? x * 0 : x;
}

typedef enum { LESS, EQUAL, GREATER, UNORDERED } ordering;

static ordering order_numbers(long double x, long double y) {
    return x < y ? LESS : x > y ? GREATER : x == y ? EQUAL : UNORDERED;
}

static ordering order_complex(wide_number x, wide_number y) {
    ordering first = order_numbers(creall(x), creall(y));
    return first == EQUAL ? order_numbers(cimagl(x), cimagl(y)) : first;
}

uint64_t total_order_key(tensor x, int64_t position) {
    uint64_t bits = load_bits(x, position);
    if (dtype_is(x.type.dtype, KIND_SIGNED)) return bits ^ (UINT64_C(1) << 63);
    if (!dtype_is(x.type.dtype, KIND_FLOAT)) return bits;
    uint64_t sign = sign_bit(x);
    /* The NaN that has the place of -0 is negative, and so the least. */
    if (lacks_minus_zero(x) && bits & sign) return -bits & (sign - 1);
    return bits & sign ? ~bits & (sign - 1) : bits | sign;
}

static bool compare(const ir_node *node, const tensor *in, int64_t i) {
    ordering order;
    if (dtype_is(in[0].type.dtype, KIND_COMPLEX))
        order = order_complex(load_complex(in[0], i), load_complex(in[1], i));
    else if (dtype_is(in[0].type.dtype, KIND_BITS) || ir_attr(node, COMPARE_TOTAL_ORDER))
        order = order_numbers(total_order_key(in[0], i), total_order_key(in[1], i));
    else
        order = order_numbers(load_real(in[0], i), load_real(in[1], i));
    switch ((ir_direction)ir_attr(node, COMPARE_DIRECTION)) {
    case IR_EQ: return order == EQUAL;
    case IR_NE: return order != EQUAL;
    case IR_LT: return order == LESS;
    case IR_LE: return order == LESS || order == EQUAL;
    case IR_GT: return order == GREATER;
    default: return order == GREATER || order == EQUAL;
    }
}

static wide_number complex_power(wide_number x, wide_number y) {
    if (y == 0 || x == 1) return 1;
    if (x == 0 && creall(y) > 0) return 0;
    return cexpl(y * clogl(x));
}

static wide_number complex_atan2(wide_number y, wide_number x) {
    wide_number turned = wide_of(-cimagl(y), creall(y));
    wide_number angle = clogl((x + turned) / csqrtl(x * x + y * y));
    return wide_of(cimagl(angle), -creall(angle));
}

static wide_number complex_result(ir_op op, wide_number x, wide_number y) {
    if (functions[op].of_complex) return functions[op].of_complex(x);
    long double a = creall(x), b = cimagl(x), c = creall(y), d = cimagl(y);
    switch (op) {
    case IR_COMPLEX: return wide_of(a, c);
    case IR_ABS: return cabsl(x);
    case IR_NEGATE: return -x;
    case IR_REAL: return a;
    case IR_IMAG: return b;
    /* Sums go through double, as long double would round an f64 sum twice. */
    case IR_ADD: return (double complex)x + (double complex)y;
    case IR_SUBTRACT: return (double complex)x - (double complex)y;
    case IR_MULTIPLY: return wide_of(a * c - b * d, a * d + b * c);
    case IR_DIVIDE: return x / y;
    case IR_POWER: return complex_power(x, y);
    case IR_MAXIMUM: return order_complex(x, y) == GREATER || isnan(a) ? x : y;
    case IR_MINIMUM: return order_complex(x, y) == LESS || isnan(a) ? x : y;
    case IR_ATAN2: return complex_atan2(x, y);
    default: error_raise(WF_ERROR_UNSUPPORTED, "%s does not take complex numbers", ir_ops[op].name);
    }
}

/* A narrow type may lack the negative of a number. In the others a NaN keeps its payload. */
static void change_sign(ir_op op, tensor x, tensor out, int64_t i) {
    uint64_t bits = load_bits(x, i);
    if (dtype_is_narrow(x.type.dtype))
        store_real(out, i, op == IR_ABS ? fabsl(load_real(x, i)) : -load_real(x, i));
    else
        store_bits(out, i, op == IR_ABS ? bits & ~sign_bit(x) : bits ^ sign_bit(x));
}

static void float_element(const ir_node *node, tensor x, tensor y, tensor out, int64_t i) {
    switch (node->op) {
    case IR_ABS:
    case IR_NEGATE: change_sign(node->op, x, out, i); break;
    case IR_NEXT_AFTER: store_bits(out, i, next_after(x, y, i)); break;
    case IR_REDUCE_PRECISION:
        store_real(out, i, reduce_precision(node, x.type.dtype, load_real(x, i)));
        break;
    default:
        store_real(
            out, i,
            float_result(node->op, x.type.dtype, (double)load_real(x, i), (double)load_real(y, i)));
    }
}

/* In the type's own precision, where a wider result would round twice. */
static double fused_multiply_add(const tensor *in, int64_t i) {
    double x = (double)load_real(in[0], i), y = (double)load_real(in[1], i);
    double z = (double)load_real(in[2], i);
    return in[0].type.dtype == WF_F32 ? fmaf((float)x, (float)y, (float)z) : fma(x, y, z);
}

static void one_element(const ir_node *node, const tensor *in, tensor out, int64_t i) {
    tensor x = in[0], y = in[node->operands.count - 1];
    wf_dtype dtype = x.type.dtype;
    if (node->op == IR_SELECT)
        tensor_move(out, i, load_bits(x, i) ? in[1] : in[2], i);
    else if (node->op == IR_FMA)
        store_real(out, i, fused_multiply_add(in, i));
    else if (node->op == IR_COMPARE)
        store_bits(out, i, compare(node, in, i));
    else if (dtype_is(dtype, KIND_BITS))
        store_bits(out, i, integer_result(node->op, dtype, load_bits(x, i), load_bits(y, i)));
    else if (dtype_is(dtype, KIND_COMPLEX) || node->op == IR_COMPLEX)
        store_complex(out, i, complex_result(node->op, load_complex(x, i), load_complex(y, i)));
    else
        float_element(node, x, y, out, i);
}

void evaluate_elementwise(const ir_node *node, const tensor *in, tensor out) {
    int64_t count = ir_elements(out.type);
    if (node->op == IR_BITCAST)
        tensor_copy(out, in[0]);
    else if (node->op == IR_CONVERT)
        tensor_convert(out, in[0]);
    else
        for (int64_t i = 0; i < count; i++) one_element(node, in, out, i);
}
