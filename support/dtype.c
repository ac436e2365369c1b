/* Element types. Hosts are little-endian, so an integer's low bytes come first. */
#include "support/dtype.h"

#include "support/error.h"
#include "support/integer.h"

#include <math.h>
#include <string.h>

const dtype_info dtypes[DTYPE_COUNT] = {
    [WF_BOOL] = {"bool", "i1", 1, 1, KIND_BOOL, .dlpack_code = 6},
    [WF_I2] = {"i2", "i2", 1, 2, KIND_SIGNED, .dlpack_code = 0},
    [WF_I4] = {"i4", "i4", 1, 4, KIND_SIGNED, .dlpack_code = 0},
    [WF_I8] = {"i8", "i8", 1, 8, KIND_SIGNED, .dlpack_code = 0},
    [WF_I16] = {"i16", "i16", 2, 16, KIND_SIGNED, .dlpack_code = 0},
    [WF_I32] = {"i32", "i32", 4, 32, KIND_SIGNED, .dlpack_code = 0},
    [WF_I64] = {"i64", "i64", 8, 64, KIND_SIGNED, .dlpack_code = 0},
    [WF_U2] = {"u2", "ui2", 1, 2, KIND_UNSIGNED, .dlpack_code = 1},
    [WF_U4] = {"u4", "ui4", 1, 4, KIND_UNSIGNED, .dlpack_code = 1},
    [WF_U8] = {"u8", "ui8", 1, 8, KIND_UNSIGNED, .dlpack_code = 1},
    [WF_U16] = {"u16", "ui16", 2, 16, KIND_UNSIGNED, .dlpack_code = 1},
    [WF_U32] = {"u32", "ui32", 4, 32, KIND_UNSIGNED, .dlpack_code = 1},
    [WF_U64] = {"u64", "ui64", 8, 64, KIND_UNSIGNED, .dlpack_code = 1},
    [WF_F4E2M1FN] = {"f4e2m1fn", "f4E2M1FN", 1, 4, KIND_FLOAT, 2, 1, 1, SPECIALS_NONE, 17},
    [WF_F6E2M3FN] = {"f6e2m3fn", "f6E2M3FN", 1, 6, KIND_FLOAT, 2, 3, 1, SPECIALS_NONE, 15},
    [WF_F6E3M2FN] = {"f6e3m2fn", "f6E3M2FN", 1, 6, KIND_FLOAT, 3, 2, 3, SPECIALS_NONE, 16},
    [WF_F8E3M4] = {"f8e3m4", "f8E3M4", 1, 8, KIND_FLOAT, 3, 4, 3, SPECIALS_IEEE, 7},
    [WF_F8E4M3] = {"f8e4m3", "f8E4M3", 1, 8, KIND_FLOAT, 4, 3, 7, SPECIALS_IEEE, 8},
    [WF_F8E4M3B11FNUZ] = {"f8e4m3b11fnuz", "f8E4M3B11FNUZ", 1, 8, KIND_FLOAT, 4, 3, 11,
                          SPECIALS_NAN_MINUS_ZERO, 9},
    [WF_F8E4M3FN] = {"f8e4m3fn", "f8E4M3FN", 1, 8, KIND_FLOAT, 4, 3, 7, SPECIALS_NAN_AT_TOP, 10},
    [WF_F8E4M3FNUZ] = {"f8e4m3fnuz", "f8E4M3FNUZ", 1, 8, KIND_FLOAT, 4, 3, 8,
                       SPECIALS_NAN_MINUS_ZERO, 11},
    [WF_F8E5M2] = {"f8e5m2", "f8E5M2", 1, 8, KIND_FLOAT, 5, 2, 15, SPECIALS_IEEE, 12},
    [WF_F8E5M2FNUZ] = {"f8e5m2fnuz", "f8E5M2FNUZ", 1, 8, KIND_FLOAT, 5, 2, 16,
                       SPECIALS_NAN_MINUS_ZERO, 13},
    [WF_F8E8M0FNU] = {"f8e8m0fnu", "f8E8M0FNU", 1, 8, KIND_FLOAT, 8, 0, 127, SPECIALS_NAN_AT_TOP,
                      14},
    [WF_F16] = {"f16", "f16", 2, 16, KIND_FLOAT, 5, 10, 15, SPECIALS_IEEE, 2},
    [WF_BF16] = {"bf16", "bf16", 2, 16, KIND_FLOAT, 8, 7, 127, SPECIALS_IEEE, 4},
    [WF_F32] = {"f32", "f32", 4, 32, KIND_FLOAT, 8, 23, 127, SPECIALS_IEEE, 2},
    [WF_F64] = {"f64", "f64", 8, 64, KIND_FLOAT, 11, 52, 1023, SPECIALS_IEEE, 2},
    [WF_C64] = {"complex64", "complex<f32>", 8, 64, KIND_COMPLEX, .dlpack_code = 5},
    [WF_C128] = {"complex128", "complex<f64>", 16, 128, KIND_COMPLEX, .dlpack_code = 5},
};

static bool is_known(wf_dtype dtype) {
    return (unsigned)dtype < DTYPE_COUNT;
}

const char *wf_dtype_name(wf_dtype dtype) {
    return is_known(dtype) ? dtypes[dtype].name : NULL;
}

size_t wf_dtype_size(wf_dtype dtype) {
    return is_known(dtype) ? (size_t)dtypes[dtype].size : 0;
}

wf_dtype dtype_of(dtype_kind kind, int size) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (dtypes[i].kind == kind && dtypes[i].size == size) return (wf_dtype)i;
    error_raise(WF_ERROR_INTERNAL, "internal error: no type of kind %d has %d bytes", kind, size);
}

wf_dtype dtype_unsigned_like(wf_dtype dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (dtype_is((wf_dtype)i, KIND_BOOL | KIND_UNSIGNED) && dtypes[i].bits == dtype_bits(dtype))
            return (wf_dtype)i;
    error_raise(WF_ERROR_UNSUPPORTED, "no integer has as many bits as %s", dtypes[dtype].name);
}

wf_dtype dtype_part(wf_dtype dtype) {
    return dtype_is(dtype, KIND_COMPLEX) ? dtype_of(KIND_FLOAT, dtype_size(dtype) / 2) : dtype;
}

int64_t dtype_load_bits(wf_dtype dtype, const void *element) {
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)dtype_size(dtype));
    if (dtype == WF_BOOL) return bits != 0;
    int unused = 64 - dtype_bits(dtype);
    bits <<= unused;
    return dtype_is(dtype, KIND_SIGNED) ? (int64_t)bits >> unused : (int64_t)(bits >> unused);
}

void dtype_store_bits(wf_dtype dtype, void *element, uint64_t bits) {
    bits &= UINT64_MAX >> (64 - dtype_bits(dtype));
    memcpy(element, &bits, (size_t)dtype_size(dtype));
}

uint64_t dtype_sign_bit(wf_dtype dtype) {
    int position = dtypes[dtype].exponent_bits + dtypes[dtype].mantissa_bits;
    return position < dtype_bits(dtype) ? UINT64_C(1) << position : 0;
}

uint64_t dtype_largest_code(wf_dtype dtype) {
    const dtype_info *format = &dtypes[dtype];
    uint64_t last = (UINT64_C(1) << (format->exponent_bits + format->mantissa_bits)) - 1;
    if (format->specials == SPECIALS_IEEE) return last - (UINT64_C(1) << format->mantissa_bits);
    return format->specials == SPECIALS_NAN_AT_TOP ? last - 1 : last;
}

static double decode_short_float(wf_dtype dtype, uint64_t code) {
    const dtype_info *format = &dtypes[dtype];
    uint64_t sign = code & dtype_sign_bit(dtype), size = code - sign;
    int one = 1 << format->mantissa_bits, scale = -format->bias - format->mantissa_bits;
    int exponent = (int)size / one, fraction = (int)size % one;
    double number = ldexp(one + fraction, exponent + scale);
    if (!exponent && dtype_has_zero(dtype)) number = ldexp(fraction, 1 + scale);
    if (size > dtype_largest_code(dtype))
        number = format->specials == SPECIALS_IEEE && !fraction ? INFINITY : NAN;
    if (format->specials == SPECIALS_NAN_MINUS_ZERO && sign && !size) number = NAN;
    return copysign(number, sign ? -1.0 : 1.0);
}

double dtype_extreme(wf_dtype dtype, bool highest) {
    bool is_finite = dtype_is(dtype, KIND_FLOAT) && dtypes[dtype].specials != SPECIALS_IEEE;
    double largest = is_finite ? decode_short_float(dtype, dtype_largest_code(dtype)) : HUGE_VAL;
    if (highest) return largest;
    return is_finite && !dtype_sign_bit(dtype) ? decode_short_float(dtype, 0) : -largest;
}

/* The code that a number's size would have if the exponent had no upper end. It works on the
 * double's bits, so that the caller's rounding mode does not matter. */
static uint64_t rounded_size(wf_dtype dtype, double number) {
    const dtype_info *format = &dtypes[dtype];
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023 + format->bias;
    int lowest = dtype_has_zero(dtype) ? 1 : 0; /* the exponent of the least normal number */
    int dropped = 52 - format->mantissa_bits + (exponent < lowest ? lowest - exponent : 0);
    if (dropped > 53) return 0;
    uint64_t significand = (bits & ((1ull << 52) - 1)) | 1ull << 52;
    significand += (1ull << (dropped - 1)) - 1 + (significand >> dropped & 1);
    /* The significand's leading 1 adds to the exponent, and so does a carry out of it. */
    int64_t one = 1 << format->mantissa_bits;
    int64_t size = (int64_t)(significand >> dropped) + one * (max_i64(exponent, lowest) - 1);
    return (uint64_t)max_i64(size, 0);
}

static uint64_t encode_short_float(wf_dtype dtype, double number) {
    const dtype_info *format = &dtypes[dtype];
    uint64_t sign_bit = dtype_sign_bit(dtype), sign = signbit(number) ? sign_bit : 0;
    uint64_t largest = dtype_largest_code(dtype), size = rounded_size(dtype, number);
    if (format->specials == SPECIALS_NONE) {
        if (isnan(number)) return sign_bit;
        return sign | (size < largest ? size : largest);
    }
    /* The code after the largest number is the infinity, or else the NaN. */
    uint64_t past = largest + 1;
    if (isnan(number) && format->specials == SPECIALS_IEEE)
        return sign | past | 1u << (format->mantissa_bits - 1);
    bool has_no_code = (number < 0 && !sign_bit) || (number == 0 && !dtype_has_zero(dtype));
    if (size > largest || has_no_code) return sign | past;
    if (!size && format->specials == SPECIALS_NAN_MINUS_ZERO) return 0;
    return sign | size;
}

double dtype_load_float(wf_dtype dtype, const void *element) {
    if (dtype == WF_F64) {
        double number;
        memcpy(&number, element, sizeof number);
        return number;
    }
    if (dtype == WF_F32) {
        float number;
        memcpy(&number, element, sizeof number);
        return number;
    }
    return decode_short_float(dtype, (uint64_t)dtype_load_bits(dtype, element));
}

void dtype_store_float(wf_dtype dtype, void *element, double number) {
    if (dtype == WF_F64) {
        memcpy(element, &number, sizeof number);
    } else if (dtype == WF_F32) {
        float single = (float)number;
        memcpy(element, &single, sizeof single);
    } else {
        dtype_store_bits(dtype, element, encode_short_float(dtype, number));
    }
}

int64_t buffer_elements(wf_buffer buffer) {
    int64_t elements = 1;
    for (int d = 0; d < buffer.rank; d++) elements *= buffer.dims[d];
    return elements;
}

void buffers_describe(wf_buffer *buffers, int count, const int64_t *signature) {
    for (int i = 0; i < count; i++) {
        buffers[i].dtype = (wf_dtype)signature[0];
        buffers[i].rank = (int)signature[1];
        buffers[i].dims = signature + 2;
        signature += 2 + buffers[i].rank;
    }
}
