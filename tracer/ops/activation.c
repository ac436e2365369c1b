/* Activations that are written with other ops. */
#include "tracer/arrays.h"

#include <math.h>

/* Not a maximum, whose derivative at 0 would be one half. */
wf_value wf_relu(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return wf_where(wf_less_equal(x, wf_int(0)), wf_int(0), x);
}

wf_value wf_leaky_relu(wf_value x, double slope) {
    BEGIN_OP(NO_VALUE);
    return wf_where(wf_less(x, wf_int(0)), wf_mul(x, wf_float(slope)), x);
}

/* The branch not taken must not overflow, or its derivative would be 0 times infinity. */
wf_value wf_elu(wf_value x) {
    BEGIN_OP(NO_VALUE);
    wf_value positive = wf_greater(x, wf_int(0));
    return wf_where(positive, x, wf_expm1(wf_where(positive, wf_int(0), x)));
}

wf_value wf_gelu(wf_value x) {
    BEGIN_OP(NO_VALUE);
    wf_dtype dtype = wf_dtype_of(x);
    x = dtype_is(dtype, KIND_BITS) ? wf_mul(x, wf_float(1)) : to_working(x);
    wf_value cubic = wf_add(x, wf_mul(wf_float(0.044715), wf_pow(x, wf_int(3))));
    wf_value step = wf_add(wf_float(1), wf_tanh(wf_mul(wf_float(sqrt(M_2_PI)), cubic)));
    return from_working(wf_mul(x, wf_mul(wf_float(0.5), step)), dtype);
}

wf_value wf_silu(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return wf_mul(x, wf_sigmoid(x));
}

wf_value wf_softplus(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return wf_logaddexp(x, wf_float(0));
}

wf_value wf_one_hot(wf_value indices, int64_t classes, wf_dtype dtype) {
    BEGIN_OP(NO_VALUE);
    require_kind(unwrap(indices), KIND_INTEGER, "the indices");
    return wf_cast(wf_equal(wf_expand_dims(indices, -1), wf_arange(WF_I32, classes)), dtype);
}
