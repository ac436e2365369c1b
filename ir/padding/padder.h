/* What the files of padding share. The trace at the bounds is the one that is rewritten, and "old"
 * values and nodes are its. */
#ifndef WEFT_IR_PADDING_PADDER_H
#define WEFT_IR_PADDING_PADDER_H

#include "ir/padding/padding.h"
#include "ir/rewrite.h"
#include "support/hash.h"

typedef struct {
    ir_builder builder;
    arena *memory;
    const ir_value **values[TRACE_COUNT]; /* by id, which the traces share */
    table arguments;                      /* by what they hold in each trace */
    padded_module made;
} padder;

/* A number as each trace has it. */
typedef struct {
    int64_t in[TRACE_COUNT];
} varying;

bool varies(varying number);
varying varying_sum(varying a, int sign, varying b);
varying size_of(const padder *p, const ir_value *old, int64_t axis);
varying attribute_of(const padder *p, const ir_node *old, int position, int item);
bool attribute_varies(const padder *p, const ir_node *old, int position);
unsigned varying_axes(const padder *p, const ir_value *old); /* a bit for each */

/* The number as the call has it, spread over an integer type. */
ir_value *number_at_run_time(padder *p, varying number, ir_type type);

/* A constant's value, which is an argument if it varies. */
ir_value *constant_at_run_time(padder *p, const ir_node *old);

_Noreturn void refuse_padding(const ir_node *old);

/* rules.c. The rewriter's `user` is the padder. */
ir_rule pad_node;

#endif
