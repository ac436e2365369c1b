/* Conversions between element types. Each rounds once, and floats saturate into integers. */
#include "codegen/math/elementwise.h"
#include "codegen/math/functions.h"

enum { F16_INFINITY = 0x7c00, F16_NAN = 0x7e00, F16_DROPPED = 13, F16_REBIAS = (127 - 15) << 23 };

static k_value *widen_f16(k_value *x) {
    if (has(x, HAS_F16_CONVERSION)) return k_convert(x, WF_F32);
    k_value *bits = k_convert(bits_of(x), WF_I32), *size = masked(bits, 0x7fff);
    k_value *normal = plus(shifted_left(size, F16_DROPPED), F16_REBIAS);
    normal = k_select(is_below(size, F16_INFINITY), normal, plus(normal, F16_REBIAS));
    k_value *subnormal = times(k_convert(size, WF_F32), 0x1p-24);
    k_value *wide = k_select(is_below(size, 0x400), subnormal, k_bitcast(normal, WF_F32));
    return times_sign_of(wide, shifted_left(bits, 16));
}

static k_value *widen_bf16(k_value *x) {
    return k_bitcast(shifted_left(k_convert(bits_of(x), WF_U32), 16), WF_F32);
}

/* Drops low bits, rounding to even. */
static k_value *drop_bits(k_value *bits, int count) {
    k_value *bias = plus(masked(shifted_right(bits, count), 1), (double)low_bits(count - 1));
    return shifted_right(k_add(bits, bias), count);
}

static k_value *narrow_to_f16(k_value *x) {
    if (has(x, HAS_F16_CONVERSION)) return k_convert(x, WF_F16);
    k_value *size = at_most(magnitude(x), 0x1p16);
    k_value *normal = drop_bits(plus(bits_of(size), -F16_REBIAS), F16_DROPPED);
    k_value *subnormal = masked(bits_of(plus(size, 0.5)), 0xffff); /* 0.5 has units of 2^-24 */
    k_value *bits = k_select(is_below(size, 0x1p-14), subnormal, normal);
    bits = k_or(replaced(bits, is_nan(x), F16_NAN), masked(shifted_right(bits_of(x), 16), 0x8000));
    return k_bitcast(k_convert(bits, WF_U16), WF_F16);
}

static k_value *narrow_to_bf16(k_value *x) {
    if (has(x, HAS_BF16_CONVERSION) && x->op != K_CONSTANT)
        return k_pure(K_TO_BF16, WF_BF16, x, NULL, NULL, 0);
    k_value *bits = bits_of(x);
    k_value *quiet = k_or(shifted_right(bits, 16), like(bits, 0x40));
    return k_bitcast(k_convert(k_select(is_nan(x), quiet, drop_bits(bits, 16)), WF_U16), WF_BF16);
}

/* Rounding to odd keeps in the last bit whether anything was lost, so that a later rounding to far
 * fewer bits gives what it would have given at once. */
static k_value *f64_rounded_to_odd(k_value *integer) {
    k_value *nearest = k_convert(integer, WF_F64);
    if (width_of(integer) < 64) return nearest;
    k_value *sticky = plus(masked(integer, 0x7ff), 0x7ff);
    k_value *odd = k_convert(masked(k_or(integer, sticky), ~UINT64_C(0x7ff)), WF_F64);
    return k_select(is_below(magnitude(nearest), 0x1p53), nearest, odd);
}

static k_value *f32_rounded_to_odd(k_value *x) {
    if (x->dtype == WF_F32 || width_of(x) <= 16) return k_convert(x, WF_F32);
    if (!is_f64(x)) x = f64_rounded_to_odd(x);
    k_value *nearest = k_convert(x, WF_F32), *back = k_convert(nearest, WF_F64);
    k_value *bits = bits_of(nearest);
    k_value *went_up = k_compare(IR_GT, magnitude(back), magnitude(x));
    k_value *odd = k_or(k_select(went_up, k_sub(bits, like(bits, 1)), bits), like(bits, 1));
    return k_bitcast(k_select(k_compare(IR_EQ, back, x), bits, odd), WF_F32);
}

static k_value *saturate(k_value *x, wf_dtype dtype) {
    bool is_signed = dtype_is(dtype, KIND_SIGNED);
    int value_bits = 8 * dtype_size(dtype) - is_signed;
    double end = ldexp(1, value_bits), last = floor(end - ldexp(end, -mantissa_bits(x) - 1));
    k_value *inside = at_most(at_least(replaced(x, is_nan(x), 0), is_signed ? -end : 0), last);
    k_value *integer = k_convert(inside, dtype);
    if (value_bits <= mantissa_bits(x)) return integer;
    return k_select(is_above(x, last), bits_like(integer, low_bits(value_bits)), integer);
}

k_value *emit_convert(k_value *x, wf_dtype dtype) {
    if (x->dtype == dtype) return x;
    if (x->dtype == WF_BOOL) {
        k_value *one = emit_convert(k_float(x->owner, WF_F32, 1), dtype);
        return k_select(x, one, k_bits(x->owner, dtype, 0));
    }
    if (x->dtype == WF_F16) return emit_convert(widen_f16(x), dtype);
    if (x->dtype == WF_BF16) return emit_convert(widen_bf16(x), dtype);
    if (dtype == WF_BOOL) return k_compare(IR_NE, x, like(x, 0));
    if (dtype == WF_F16) return narrow_to_f16(f32_rounded_to_odd(x));
    if (dtype == WF_BF16) return narrow_to_bf16(f32_rounded_to_odd(x));
    if (dtype_is(x->dtype, KIND_FLOAT) && dtype_is(dtype, KIND_INTEGER)) return saturate(x, dtype);
    return k_convert(x, dtype);
}
