/* Element types, and how their values lie in memory. */
#ifndef WEFT_SUPPORT_DTYPE_H
#define WEFT_SUPPORT_DTYPE_H

#include "weft/call.h"

#include <stdbool.h>

enum { DTYPE_COUNT = WF_F8E8M0FNU + 1 };

typedef enum {
    KIND_BOOL = 1,
    KIND_SIGNED = 2,
    KIND_UNSIGNED = 4,
    KIND_FLOAT = 8,
    KIND_COMPLEX = 16,
    KIND_INTEGER = KIND_SIGNED | KIND_UNSIGNED,
    KIND_BITS = KIND_BOOL | KIND_INTEGER,
    KIND_INEXACT = KIND_FLOAT | KIND_COMPLEX,
    KIND_REAL = KIND_BITS | KIND_FLOAT,
    KIND_NUMBER = KIND_INTEGER | KIND_INEXACT,
    KIND_SIGNED_NUMBER = KIND_SIGNED | KIND_INEXACT,
    KIND_ANY = KIND_BITS | KIND_INEXACT,
} dtype_kind;

/* Which codes of a float are not numbers. */
typedef enum {
    SPECIALS_NONE,
    SPECIALS_IEEE,           /* those with the highest exponent: infinities, then NaNs */
    SPECIALS_NAN_AT_TOP,     /* the last of each sign */
    SPECIALS_NAN_MINUS_ZERO, /* the one that would be -0 */
} dtype_specials;

typedef struct {
    const char *name, *mlir_name; /* "u8", "ui8" */
    int size;                     /* bytes */
    int bits;                     /* of them, the low ones that hold the value */
    dtype_kind kind;
    /* Of floats. The mantissa's leading 1 is not counted, and a bit left over is the sign. */
    int exponent_bits, mantissa_bits, bias;
    dtype_specials specials;
    int dlpack_code; /* a DLDataTypeCode */
} dtype_info;

extern const dtype_info dtypes[DTYPE_COUNT];

static inline bool dtype_is(wf_dtype dtype, dtype_kind kinds) {
    return dtypes[dtype].kind & kinds;
}

static inline int dtype_size(wf_dtype dtype) {
    return dtypes[dtype].size;
}

static inline int dtype_bits(wf_dtype dtype) {
    return dtypes[dtype].bits;
}

/* A number in a byte or less that is not i8 or u8. No target computes on these. */
static inline bool dtype_is_narrow(wf_dtype dtype) {
    return dtype_is(dtype, KIND_FLOAT) ? dtype_size(dtype) == 1
                                       : dtype != WF_BOOL && dtype_bits(dtype) < 8;
}

/* A float of fewer bits than f32, in which its sums are taken. */
static inline bool dtype_is_short_float(wf_dtype dtype) {
    return dtype_is(dtype, KIND_FLOAT) && dtype_size(dtype) < 4;
}

/* A float without a mantissa has no subnormals, and so no zero. */
static inline bool dtype_has_zero(wf_dtype dtype) {
    return !dtype_is(dtype, KIND_FLOAT) || dtypes[dtype].mantissa_bits > 0;
}

/* Of a float: its sign bit, or 0 if it has none; and the bits of its largest finite number. */
uint64_t dtype_sign_bit(wf_dtype dtype);
uint64_t dtype_largest_code(wf_dtype dtype);

/* The highest or the lowest value of a real type, which is an infinity where it has them. */
double dtype_extreme(wf_dtype dtype, bool highest);

/* The first type of that single kind and size, which must exist. Two-byte floats give f16. */
wf_dtype dtype_of(dtype_kind kind, int size);

/* The bool or unsigned integer with as many bits, which must exist. */
wf_dtype dtype_unsigned_like(wf_dtype dtype);

/* The type of a complex number's parts; other types are returned as they are. */
wf_dtype dtype_part(wf_dtype dtype);

/* An element's bits, extended by the sign of a signed integer. Storing keeps the low ones. */
int64_t dtype_load_bits(wf_dtype dtype, const void *element);
void dtype_store_bits(wf_dtype dtype, void *element, uint64_t bits);

/* For floats. Storing rounds to nearest; docs/numerics.md says what becomes of a number that the
 * type has no code for. */
double dtype_load_float(wf_dtype dtype, const void *element);
void dtype_store_float(wf_dtype dtype, void *element, double number);

int64_t buffer_elements(wf_buffer buffer);

/* Sets all but their data, from a list of each one's dtype, rank and dimensions in turn. */
void buffers_describe(wf_buffer *buffers, int count, const int64_t *signature);

#endif
