/* Communication between the devices of a wf_shard_map. */
#include "ir/axis_index.h"
#include "tracer/arrays.h"
#include "tracer/mesh.h"
#include "weft/parallel.h"

static const ir_mesh *manual_mesh(void) {
    return tracing->scope->manual_mesh;
}

static ir_axes user_axes(const char *names) {
    check_pointer(names, "the axis");
    if (!manual_mesh())
        error_raise(WF_ERROR_SHARDING, "the axis \"%s\" exists only inside wf_shard_map or wf_pmap",
                    names);
    ir_axes axes = ir_axes_parse(module_memory(), manual_mesh(), names);
    if (!axes.count) error_raise(WF_ERROR_SHARDING, "\"%s\" names no axis", names);
    flow_marks automatic = marks_of_axes(axes) & ~tracing->scope->manual_axes;
    if (automatic)
        error_raise(WF_ERROR_SHARDING, "%s is automatic here; map over it with wf_shard_map first",
                    text_of_marks(manual_mesh(), automatic));
    return axes;
}

static wf_value collective(ir_op op, ir_value *x, const char *axes, const ir_ints *attrs,
                           ir_op combiner) {
    return wrap(build_collective(op, x, manual_mesh(), user_axes(axes), attrs, combiner));
}

wf_value wf_axis_index(const char *axes) {
    BEGIN_OP(NO_VALUE);
    ir_axes chosen = user_axes(axes);
    return wrap(
        with_marks(ir_axis_index(builder(), manual_mesh(), chosen), 0, marks_of_axes(chosen)));
}

int64_t wf_axis_size(const char *axes) {
    BEGIN_OP(1);
    return ir_axes_size(user_axes(axes));
}

static ir_value *summand(wf_value x, const char *axes) {
    ir_value *value = unwrap(x);
    flow_marks chosen = marks_of_axes(user_axes(axes)), marks = varying_marks(value);
    flow_marks twice = chosen & (marks >> SUMMED_SHIFT) & ~marks;
    if (twice)
        error_raise(WF_ERROR_SHARDING,
                    "this gradient is already summed over %s, as it is for a value that is the "
                    "same along that axis; take wf_pmean of the loss, or wf_pvary the value first "
                    "to get each device's own gradient",
                    text_of_marks(manual_mesh(), twice));
    return value->type.dtype == WF_BOOL ? converted(value, WF_I32) : value;
}

wf_value wf_psum(wf_value x, const char *axes) {
    BEGIN_OP(NO_VALUE);
    return collective(IR_ALL_REDUCE, summand(x, axes), axes, NULL, IR_ADD);
}

wf_value wf_pmean(wf_value x, const char *axes) {
    BEGIN_OP(NO_VALUE);
    wf_dtype dtype = settled_dtype(promote_inexact(1, &x));
    /* bf16 has the range of f32, so it travels as it is, in half the bytes. */
    wf_value terms = wf_cast(x, dtype == WF_BF16 ? dtype : working_dtype(dtype));
    return wf_cast(wf_div(wf_psum(terms, axes), wf_int(wf_axis_size(axes))), dtype);
}

wf_value wf_pmax(wf_value x, const char *axes) {
    BEGIN_OP(NO_VALUE);
    return collective(IR_ALL_REDUCE, unwrap(x), axes, NULL, IR_MAXIMUM);
}

wf_value wf_pmin(wf_value x, const char *axes) {
    BEGIN_OP(NO_VALUE);
    return collective(IR_ALL_REDUCE, unwrap(x), axes, NULL, IR_MINIMUM);
}

wf_value wf_pvary(wf_value x, const char *axes) {
    BEGIN_OP(NO_VALUE);
    return wrap(with_marks(unwrap(x), ~(flow_marks)0, marks_of_axes(user_axes(axes))));
}

wf_value wf_all_gather(wf_value x, const char *axes, int axis) {
    BEGIN_OP(NO_VALUE);
    return collective(IR_ALL_GATHER, unwrap(x), axes, &IR_INTS(user_axis(axis, wf_rank(x))),
                      IR_ADD);
}

wf_value wf_psum_scatter(wf_value x, const char *axes, int axis) {
    BEGIN_OP(NO_VALUE);
    ir_ints dimension = IR_INTS(user_axis(axis, wf_rank(x)));
    return collective(IR_REDUCE_SCATTER, summand(x, axes), axes, &dimension, IR_ADD);
}

wf_value wf_all_to_all(wf_value x, const char *axes, int split_axis, int join_axis) {
    BEGIN_OP(NO_VALUE);
    ir_ints attrs[ALL_TO_ALL_ATTRS] = {
        [ALL_TO_ALL_SPLIT] = IR_INTS(user_axis(split_axis, wf_rank(x))),
        [ALL_TO_ALL_CONCATENATE] = IR_INTS(user_axis(join_axis, wf_rank(x)))};
    return collective(IR_ALL_TO_ALL, unwrap(x), axes, attrs, IR_ADD);
}

wf_value wf_ppermute(wf_value x, const char *axes, int count, const int64_t *targets) {
    BEGIN_OP(NO_VALUE);
    if (user_ints(count, targets).count != wf_axis_size(axes))
        error_raise(WF_ERROR_SHARDING, "%d targets were given for the %lld devices along %s", count,
                    (long long)wf_axis_size(axes), axes);
    LIST(int64_t) pairs = {0};
    for (int source = 0; source < count; source++) {
        if (targets[source] == -1) continue;
        PUSH(scratch(), pairs, source);
        PUSH(scratch(), pairs, targets[source]);
    }
    return collective(IR_PERMUTE, unwrap(x), axes, &(ir_ints){pairs.count, pairs.at}, IR_ADD);
}
