/* One program for all sizes up to a bound, with no symbolic size in it.
 *
 * The function is traced three times: for the call's exact sizes, for the bounds, and for sizes
 * near the bounds. If the traces have the same ops, whatever differs between them *varies*. The
 * padded module is the trace at the bounds, with each number that varies taken from a new argument.
 * Each of its values holds the exact trace's value in the corner at index 0, and anything at all in
 * the rest, so ops that would look there get masks.
 *
 * The third trace only keeps the result the same where the exact sizes are the bounds. */
#ifndef WEFT_IR_PADDING_PADDING_H
#define WEFT_IR_PADDING_PADDING_H

#include "ir/ir.h"

typedef enum { TRACE_EXACT, TRACE_AT_BOUND, TRACE_NEAR_BOUND, TRACE_COUNT } trace_kind;

/* The corner of an argument that the padded module has gained. */
typedef struct {
    ir_type type;
    const void *elements;
} padding_argument;

typedef struct {
    ir_module *module;
    LIST(padding_argument) extra;
} padded_module;

/* The traces are canonical. The result is in the exact one's arena, and borrows from the others.
 * Raises WF_ERROR_UNSUPPORTED, with the reason, for a program that cannot be padded. */
padded_module ir_pad_to_bounds(const ir_module *const traces[TRACE_COUNT]);

/* Copies what the two arrays have in common, from index 0. */
void ir_copy_corner(void *to, ir_type to_type, const void *from, ir_type from_type);

#endif
