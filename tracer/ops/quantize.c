/* Rounding activations to bytes times scales, in the form that products sum as integers. */
#include "tracer/arrays.h"

#include "weft/transform.h"

#include <inttypes.h>

/* The blocks lie along the axis that `user` points to. */
static void round_blocks(const wf_value *in, wf_value *out, void *user) {
    int axis = *(const int *)user;
    wf_value scales = wf_div(wf_max(wf_abs(in[0]), wf_keep(axis)), wf_float(INT8_MAX));
    wf_value inverses =
        wf_where(wf_equal(scales, wf_float(0)), wf_float(0), wf_div(wf_float(1), scales));
    wf_value codes = wf_cast(wf_round(wf_mul(in[0], inverses)), WF_I8);
    out[0] = wf_mul(wf_cast(codes, WF_F32), scales);
}

static void pass_tangent(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = in[2];
}

wf_value wf_quantize_activations(wf_value x, int axis, int64_t block) {
    BEGIN_OP(NO_VALUE);
    ir_type type = require_kind(unwrap(x), KIND_FLOAT, "the activations")->type;
    axis = user_axis(axis, type.rank);
    int64_t size = type.dims[axis];
    if (block < 0 || (block && size % block))
        error_raise(WF_ERROR_ARGUMENT,
                    "a block of %" PRId64 " does not divide axis %d of %s; 0 is the whole axis",
                    block, axis, ir_type_name(type).text);
    x = wf_cast(x, WF_F32);
    if (!ir_elements(type)) return x;
    if (!block) block = size;

    wf_value blocks = wrap(unfold_axis(unwrap(x), axis, size / block, axis)), rounded;
    wf_custom_jvp(round_blocks, pass_tangent, &(int){axis + 1}, 1, &blocks, 1, &rounded);
    return wf_reshape(rounded, type.rank, type.dims);
}
