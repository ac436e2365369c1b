/* Arrays of f32 that hold only 16-bit floats. */
#ifndef WEFT_CODEGEN_LOWER_WIDENING_H
#define WEFT_CODEGEN_LOWER_WIDENING_H

#include "ir/rewrite.h"

static inline bool is_half(wf_dtype dtype) {
    return dtype == WF_F16 || dtype == WF_BF16;
}

/* The origin of x, through reshapes, transposes, broadcasts and slices; and those same ops on
 * another array of its shape. */
ir_value *before_rearranging(ir_value *x);
ir_value *rearranged_like(ir_builder *b, const ir_value *x, const ir_value *origin,
                          ir_value *other);

/* x in the 16-bit type from which it was widened and then only rearranged; or else x itself. */
ir_value *unwidened(ir_builder *b, ir_value *x);

/* For a convert that undoes such a widening. */
ir_rule lower_round_trip;

#endif
