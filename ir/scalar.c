/* One element in host memory. Hosts are little-endian, so an integer's low bytes come first. */
#include "ir/scalar.h"

#include <math.h>
#include <string.h>

int64_t scalar_to_int(wf_dtype dtype, const void *element) {
    ENSURE(dtype_size(dtype) <= 8);
    return dtype_load_bits(dtype, element);
}

double scalar_to_double(wf_dtype dtype, const void *element) {
    dtype = dtype_part(dtype);
    if (dtype_is(dtype, KIND_FLOAT)) return dtype_load_float(dtype, element);
    int64_t bits = scalar_to_int(dtype, element);
    return dtype == WF_U64 ? (double)(uint64_t)bits : (double)bits;
}

static uint64_t saturate(wf_dtype dtype, double number) {
    bool is_signed = dtype_is(dtype, KIND_SIGNED);
    int bits = dtype_bits(dtype) - is_signed;
    uint64_t largest = UINT64_MAX >> (64 - bits);
    if (isnan(number)) return 0;
    if (number >= ldexp(1, bits)) return largest;
    if (number >= 0) return (uint64_t)number;
    if (!is_signed) return 0;
    return number <= -ldexp(1, bits) ? ~largest : (uint64_t)(int64_t)number;
}

void scalar_from_double(wf_dtype dtype, void *element, double number) {
    if (dtype_is(dtype, KIND_INEXACT)) {
        memset(element, 0, (size_t)dtype_size(dtype));
        dtype_store_float(dtype_part(dtype), element, number);
        return;
    }
    uint64_t bits = dtype == WF_BOOL ? number != 0 : saturate(dtype, number);
    dtype_store_bits(dtype, element, bits);
}

double wf_element_get(wf_dtype dtype, const void *element) {
    return wf_dtype_name(dtype) && element ? scalar_to_double(dtype, element) : (double)NAN;
}

wf_status wf_element_set(wf_dtype dtype, void *element, double number) {
    if (!element) return error_set(WF_ERROR_ARGUMENT, "wf_element_set: the element is NULL");
    wf_status status = ir_type_check((ir_type){.dtype = dtype});
    if (!status) scalar_from_double(dtype, element, number);
    return status;
}

/* A double that rounds to `dtype` as the integer would: bits that it cannot hold leave a mark in
 * its last one, so that no false tie arises. */
static double for_rounding(wf_dtype dtype, uint64_t size) {
    if (dtype_part(dtype) != WF_F64 && size >> 53 && size & 0x7ff) size = (size | 0xfff) ^ 0x7ff;
    return (double)size;
}

void scalar_from_unsigned(wf_dtype dtype, void *element, uint64_t number) {
    if (dtype_is(dtype, KIND_INTEGER))
        dtype_store_bits(dtype, element, number);
    else
        scalar_from_double(dtype, element, for_rounding(dtype, number));
}

void scalar_from_int(wf_dtype dtype, void *element, int64_t number) {
    if (number >= 0 || dtype_is(dtype, KIND_INTEGER))
        scalar_from_unsigned(dtype, element, (uint64_t)number);
    else
        scalar_from_double(dtype, element, -for_rounding(dtype, -(uint64_t)number));
}
