/* JAX's type promotion and NumPy's broadcasting. */
#ifndef WEFT_TRACER_PROMOTE_H
#define WEFT_TRACER_PROMOTE_H

#include "tracer/context.h"

typedef struct {
    wf_dtype dtype;
    bool weak;
} promotion;

promotion promote(int count, const wf_value *values);

/* The same, but integers give floats. */
promotion promote_inexact(int count, const wf_value *values);

/* The type that it has if it meets nothing: 32 bits if it is weak. */
wf_dtype settled_dtype(promotion type);

/* Refuses a wf_int that the type cannot hold. */
ir_value *traced_as(traced x, wf_dtype dtype);
ir_value *weak_as(traced x, wf_dtype dtype); /* leaves a strong value as it is */
ir_value *settled(traced x);

ir_value *unwrap(wf_value x);
ir_value *unwrap_as(wf_value x, wf_dtype dtype);
ir_value *unwrap_inexact(wf_value x);
ir_values unwrap_all(int count, const wf_value *values);
ir_values unwrap_all_as(int count, const wf_value *values, wf_dtype dtype);
ir_values unwrap_promoted(int count, const wf_value *values);

/* An op of several steps works on short floats in f32 and rounds once, at its end: a sum, a count
 * or a square on the way may not fit where the answer does. Other types are left as they are. */
wf_dtype working_dtype(wf_dtype dtype);
wf_value to_working(wf_value x);
wf_value from_working(wf_value result, wf_dtype dtype); /* `dtype` is what to_working was given */

/* Raises, naming `what`, unless the value's element type is one of those kinds. */
ir_value *require_kind(ir_value *x, dtype_kind kinds, const char *what);
ir_value *require_scalar(ir_value *x, const char *what);
ir_value *require_rank(ir_value *x, int least);

/* The shape to which both broadcast; the types are for the message. */
ir_ints common_shape(ir_ints a, ir_ints b, ir_type first, ir_type second);
ir_value *broadcast_to(ir_value *x, ir_ints shape);
ir_values broadcast_together(ir_values values);

#endif
