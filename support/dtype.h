/* Element types, and how their values lie in memory. */
#ifndef WEFT_SUPPORT_DTYPE_H
#define WEFT_SUPPORT_DTYPE_H

#include "weft/call.h"

#include <stdbool.h>

enum { DTYPE_COUNT = WF_C128 + 1 };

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

typedef struct {
    const char *name, *mlir_name; /* "u8", "ui8" */
    int size;                     /* bytes */
    dtype_kind kind;
    int exponent_bits, mantissa_bits; /* of floats; the mantissa's leading 1 is not counted */
} dtype_info;

extern const dtype_info dtypes[DTYPE_COUNT];

static inline bool dtype_is(wf_dtype dtype, dtype_kind kinds) {
    return dtypes[dtype].kind & kinds;
}

static inline int dtype_size(wf_dtype dtype) {
    return dtypes[dtype].size;
}

/* The type of that single kind and size, which must exist. Two-byte floats give f16. */
wf_dtype dtype_of(dtype_kind kind, int size);

/* The type of a complex number's parts; other types are returned as they are. */
wf_dtype dtype_part(wf_dtype dtype);

/* A bool or an integer, extended by its sign if it has one. */
int64_t dtype_load_bits(wf_dtype dtype, const void *element);

/* For floats. Storing rounds to nearest. */
double dtype_load_float(wf_dtype dtype, const void *element);
void dtype_store_float(wf_dtype dtype, void *element, double number);

int64_t buffer_elements(wf_buffer buffer);

/* Sets all but their data, from a list of each one's dtype, rank and dimensions in turn. */
void buffers_describe(wf_buffer *buffers, int count, const int64_t *signature);

#endif
