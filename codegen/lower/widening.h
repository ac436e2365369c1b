/* Arrays of f32 that hold only 16-bit floats. */
#ifndef WEFT_CODEGEN_LOWER_WIDENING_H
#define WEFT_CODEGEN_LOWER_WIDENING_H

#include "ir/rewrite.h"

static inline bool is_half(wf_dtype dtype) {
    return dtype == WF_F16 || dtype == WF_BF16;
}

/* x in the 16-bit type from which it was widened and then only rearranged; or else x itself. */
ir_value *unwidened(ir_builder *b, ir_value *x);

/* For a convert that undoes such a widening. */
ir_rule lower_round_trip;

#endif
