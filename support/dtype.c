/* Element types. Hosts are little-endian, so an integer's low bytes come first. */
#include "support/dtype.h"

#include "support/error.h"

#include <math.h>
#include <string.h>

const dtype_info dtypes[DTYPE_COUNT] = {
    [WF_BOOL] = {"bool", "i1", 1, KIND_BOOL, 0, 0},
    [WF_I8] = {"i8", "i8", 1, KIND_SIGNED, 0, 0},
    [WF_I16] = {"i16", "i16", 2, KIND_SIGNED, 0, 0},
    [WF_I32] = {"i32", "i32", 4, KIND_SIGNED, 0, 0},
    [WF_I64] = {"i64", "i64", 8, KIND_SIGNED, 0, 0},
    [WF_U8] = {"u8", "ui8", 1, KIND_UNSIGNED, 0, 0},
    [WF_U16] = {"u16", "ui16", 2, KIND_UNSIGNED, 0, 0},
    [WF_U32] = {"u32", "ui32", 4, KIND_UNSIGNED, 0, 0},
    [WF_U64] = {"u64", "ui64", 8, KIND_UNSIGNED, 0, 0},
    [WF_F16] = {"f16", "f16", 2, KIND_FLOAT, 5, 10},
    [WF_BF16] = {"bf16", "bf16", 2, KIND_FLOAT, 8, 7},
    [WF_F32] = {"f32", "f32", 4, KIND_FLOAT, 8, 23},
    [WF_F64] = {"f64", "f64", 8, KIND_FLOAT, 11, 52},
    [WF_C64] = {"complex64", "complex<f32>", 8, KIND_COMPLEX, 0, 0},
    [WF_C128] = {"complex128", "complex<f64>", 16, KIND_COMPLEX, 0, 0},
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

wf_dtype dtype_part(wf_dtype dtype) {
    return dtype_is(dtype, KIND_COMPLEX) ? dtype_of(KIND_FLOAT, dtype_size(dtype) / 2) : dtype;
}

int64_t dtype_load_bits(wf_dtype dtype, const void *element) {
    int size = dtype_size(dtype), unused = 64 - 8 * size;
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)size);
    return dtype_is(dtype, KIND_SIGNED) ? (int64_t)(bits << unused) >> unused : (int64_t)bits;
}

static double widen_half(const dtype_info *format, int bits) {
    int top = (1 << format->exponent_bits) - 1, one = 1 << format->mantissa_bits;
    int exponent = bits >> format->mantissa_bits & top, fraction = bits & (one - 1);
    int scale = -(top / 2) - format->mantissa_bits;
    double size = exponent == top ? (fraction ? (double)NAN : (double)INFINITY)
                  : exponent      ? ldexp(one + fraction, exponent + scale)
                                  : ldexp(fraction, 1 + scale);
    return copysign(size, bits & 0x8000 ? -1.0 : 1.0);
}

/* Works on the double's bits, so that the caller's rounding mode does not matter. */
static uint16_t narrow_to_half(const dtype_info *format, double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    int top = (1 << format->exponent_bits) - 1;
    uint64_t sign = bits >> 63 << 15, infinity = (uint64_t)top << format->mantissa_bits;
    if (isnan(number)) return (uint16_t)(sign | infinity | 1u << (format->mantissa_bits - 1));

    int exponent = (int)(bits >> 52 & 0x7ff) - 1023 + top / 2;
    int dropped = 52 - format->mantissa_bits + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 53) return (uint16_t)sign;
    uint64_t significand = (bits & ((1ull << 52) - 1)) | 1ull << 52;
    significand += (1ull << (dropped - 1)) - 1 + (significand >> dropped & 1);
    /* The significand's leading 1 adds to the exponent, and so does a carry out of it. */
    uint64_t size = significand >> dropped;
    if (exponent > 1) size += (uint64_t)(exponent - 1) << format->mantissa_bits;
    return (uint16_t)(sign | (size < infinity ? size : infinity));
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
    return widen_half(&dtypes[dtype], (int)dtype_load_bits(dtype, element));
}

void dtype_store_float(wf_dtype dtype, void *element, double number) {
    if (dtype == WF_F64) {
        memcpy(element, &number, sizeof number);
    } else if (dtype == WF_F32) {
        float single = (float)number;
        memcpy(element, &single, sizeof single);
    } else {
        uint16_t half = narrow_to_half(&dtypes[dtype], number);
        memcpy(element, &half, sizeof half);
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
