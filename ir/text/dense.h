/* A constant's elements as text: dense<...>. */
#ifndef WEFT_IR_TEXT_DENSE_H
#define WEFT_IR_TEXT_DENSE_H

#include "ir/text/scanner.h"

typedef struct {
    const void *data;
    bool splat; /* `data` is the one element that fills the array */
} dense_elements;

/* Takes one element, nested lists, or the bytes in hexadecimal. */
dense_elements read_dense(scanner *in, arena *memory, ir_type type);

/* Copies all the elements, or one for all. `data` is NULL if the size fits neither. */
dense_elements dense_from_bytes(arena *memory, ir_type type, const char *bytes, size_t byte_count);

/* After "dense<bytes": OFFSET SIZE>, in the scanner's binary. The result is in the module's arena.
 */
dense_elements read_referenced_bytes(scanner *in, ir_type type);

/* Reads back to the same bits. */
void print_dense(text *out, ir_type type, const void *data);
void print_element(text *out, wf_dtype dtype, const char *element);

/* A number, a flag or a complex pair. */
void read_dense_element(scanner *in, wf_dtype dtype, char *element);

#endif
