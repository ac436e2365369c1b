/* The module of an exported program with bounded sizes, and the tables by which it is called. */
#ifndef WEFT_RUNTIME_FILES_SIZED_H
#define WEFT_RUNTIME_FILES_SIZED_H

#include "ir/padding/family.h"
#include "runtime/jit/jit.h"

typedef struct {
    signature key; /* at the bounds */
    ir_ints bounds;
    joined_family family;
    ir_ints sizing; /* as program/sizing.h says */
} sized_program;

/* Traces a jit that has bounds for every value of its sizes. The arguments are as for
 * wf_jit_export. Raises. */
sized_program trace_all_sizes(arena *memory, wf_jit *jit, wf_array *const *in, const void *statics,
                              size_t size);

/* Which size that extra argument always equals, or -1. */
int size_held_by(const sized_program *sized, int extra);

#endif
