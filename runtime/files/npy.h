/* The header of a .npy file. Both functions raise. */
#ifndef WEFT_RUNTIME_FILES_NPY_H
#define WEFT_RUNTIME_FILES_NPY_H

#include "ir/type.h"
#include "support/text.h"

#include <stdio.h>

#define NPY_MAGIC "\x93NUMPY"

typedef struct {
    ir_type type;
    bool big_endian, fortran_order;
    bool is_untyped; /* one-byte voids, which may be any narrow type; `type` has u8 */
} npy_header;

/* Leaves the file at the first element. Errors do not name the file. */
npy_header npy_read_header(arena *memory, FILE *file);

/* For little-endian, row-major elements, which follow at a multiple of 64 bytes. */
void npy_write_header(text *out, ir_type type);

#endif
