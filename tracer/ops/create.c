/* Making values, changing their element type, asking about them and printing them. */
#include "tracer/arrays.h"

#include <string.h>

wf_value wf_float(double number) {
    BEGIN_OP(NO_VALUE);
    return wrap_weak((traced){ir_fill_float(builder(), (ir_type){WF_F64, 0, NULL}, number), true});
}

wf_value wf_int(int64_t number) {
    BEGIN_OP(NO_VALUE);
    return wrap_weak((traced){scalar_int(WF_I64, number), true});
}

wf_value wf_constant(wf_dtype dtype, int rank, const int64_t *dims, const void *data) {
    BEGIN_OP(NO_VALUE);
    ir_type type = user_type(dtype, rank, dims);
    if (!ir_elements(type)) return wrap(zeros(type));
    check_pointer(data, "the data");
    if (dtype != WF_BOOL) return wrap(ir_constant(builder(), type, data));
    return wrap(converted(ir_constant(builder(), (ir_type){WF_U8, rank, dims}, data), WF_BOOL));
}

wf_value wf_full(wf_dtype dtype, int rank, const int64_t *dims, wf_value fill) {
    BEGIN_OP(NO_VALUE);
    ir_type type = user_type(dtype, rank, dims);
    return wrap(broadcast_to(unwrap_as(fill, dtype), ir_shape(type)));
}

wf_value wf_zeros(wf_dtype dtype, int rank, const int64_t *dims) {
    BEGIN_OP(NO_VALUE);
    return wrap(zeros(user_type(dtype, rank, dims)));
}

wf_value wf_ones(wf_dtype dtype, int rank, const int64_t *dims) {
    BEGIN_OP(NO_VALUE);
    return wrap(ir_fill_int(builder(), user_type(dtype, rank, dims), 1));
}

wf_value wf_zeros_like(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return wf_zeros(wf_dtype_of(x), wf_rank(x), wf_shape(x));
}

wf_value wf_ones_like(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return wf_ones(wf_dtype_of(x), wf_rank(x), wf_shape(x));
}

wf_value wf_arange(wf_dtype dtype, int64_t count) {
    BEGIN_OP(NO_VALUE);
    return wrap(ir_iota(builder(), user_type(dtype, 1, &count), 0));
}

wf_value wf_linspace(wf_dtype dtype, double first, double last, int64_t count) {
    BEGIN_OP(NO_VALUE);
    user_type(dtype, 1, &count);
    wf_value steps = wf_arange(dtype_is(dtype, KIND_FLOAT) ? working_dtype(dtype) : WF_F64, count);
    wf_value step_count = wf_int(count > 1 ? count - 1 : 1);
    if (dtype_is(dtype, KIND_INTEGER)) {
        /* Dividing last keeps a whole number whole, where one just below would be cut to the next.
         */
        wf_value distance = wf_div(wf_mul(steps, wf_float(last - first)), step_count);
        return wf_cast(wf_add(wf_float(first), distance), dtype);
    }
    /* Weighing the two ends gives each of them exactly. */
    wf_value part = wf_div(steps, step_count);
    wf_value from_first = wf_mul(wf_float(first), wf_sub(wf_int(1), part));
    return wf_cast(wf_add(from_first, wf_mul(wf_float(last), part)), dtype);
}

wf_value wf_eye(wf_dtype dtype, int64_t size) {
    BEGIN_OP(NO_VALUE);
    return wf_one_hot(wf_arange(WF_I32, size), size, dtype);
}

wf_value wf_cast(wf_value x, wf_dtype dtype) {
    BEGIN_OP(NO_VALUE);
    return wrap(unwrap_as(x, user_type(dtype, 0, NULL).dtype));
}

wf_value wf_bitcast(wf_value x, wf_dtype dtype) {
    BEGIN_OP(NO_VALUE);
    return wrap(ir_bitcast(builder(), unwrap(x), user_type(dtype, 0, NULL).dtype));
}

wf_dtype wf_dtype_of(wf_value x) {
    BEGIN_OP(WF_F32);
    return settled_dtype(promote(1, &x));
}

int wf_rank(wf_value x) {
    BEGIN_OP(0);
    return unwrap_weak(x).value->type.rank;
}

int64_t wf_dim(wf_value x, int axis) {
    BEGIN_OP(1);
    return wf_shape(x)[user_axis(axis, wf_rank(x))];
}

int64_t wf_size(wf_value x) {
    BEGIN_OP(1);
    return ir_elements(unwrap_weak(x).value->type);
}

const int64_t *wf_shape(wf_value x) {
    static const int64_t ones[WF_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    BEGIN_OP(ones);
    ir_type type = unwrap_weak(x).value->type;
    return type.rank ? type.dims : ones;
}

void wf_print(const char *format, int count, const wf_value *values) {
    BEGIN_OP();
    check_pointer(format, "the format");
    int places = 0;
    for (const char *at = format; (at = strstr(at, "{}")); at += 2) places++;
    if (places != count)
        error_raise(WF_ERROR_ARGUMENT, "the format has %d {} for %d values", places, count);
    ir_request request = {.op = IR_PRINT,
                          .operands = unwrap_all(count, values),
                          .data = arena_format(module_memory(), "%s", format),
                          .data_size = strlen(format)};
    ir_build(builder(), &request);
}
