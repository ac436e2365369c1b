/* Batch normalisation and its gradient, as sums and elementwise ops. Short floats work in f32. */
#include "ir/expand/imported.h"

typedef struct {
    ir_builder *builder;
    ir_type whole; /* of the operand, in the working type */
    int64_t feature;
} features;

static ir_value *spread(features f, ir_value *vector) {
    return ir_broadcast(f.builder, vector, ir_shape(f.whole), IR_INTS(f.feature));
}

static ir_value *with_each(features f, ir_op op, ir_value *x, ir_value *vector) {
    return ir_binary(f.builder, op, x, spread(f, vector));
}

static ir_value *sum_by_feature(features f, ir_value *x) {
    ir_dims others = {0};
    for (int d = 0; d < f.whole.rank; d++)
        if (d != f.feature) ir_dims_push(&others, d);
    return ir_reduce(f.builder, IR_ADD, x, ir_dims_view(&others));
}

static ir_value *mean_of(features f, ir_value *sums) {
    double count = (double)ir_elements(f.whole) / (double)f.whole.dims[f.feature];
    return ir_binary(f.builder, IR_DIVIDE, sums, ir_fill_float(f.builder, sums->type, count));
}

static ir_value *inverse_deviation(features f, ir_value *variance, double epsilon) {
    ir_value *least = ir_fill_float(f.builder, variance->type, epsilon);
    return ir_unary(f.builder, IR_RSQRT, ir_binary(f.builder, IR_ADD, variance, least));
}

/* `in` is the operand, the scale, the offset, the mean and the variance. */
static ir_value *normalised(features f, ir_value *const *in, double epsilon) {
    ir_value *gain = ir_binary(f.builder, IR_MULTIPLY, in[1], inverse_deviation(f, in[4], epsilon));
    ir_value *centred = with_each(f, IR_SUBTRACT, in[0], in[3]);
    return with_each(f, IR_ADD, with_each(f, IR_MULTIPLY, centred, gain), in[2]);
}

static void train(features f, ir_value **in, double epsilon, ir_value **out) {
    out[1] = in[3] = mean_of(f, sum_by_feature(f, in[0]));
    ir_value *centred = with_each(f, IR_SUBTRACT, in[0], in[3]);
    ir_value *squares = ir_binary(f.builder, IR_MULTIPLY, centred, centred);
    out[2] = in[4] = mean_of(f, sum_by_feature(f, squares));
    out[0] = normalised(f, in, epsilon);
}

/* `in` is the operand, the scale, the mean, the variance and the result's cotangent. */
static void differentiate(features f, ir_value *const *in, double epsilon, ir_value **out) {
    ir_builder *builder = f.builder;
    ir_value *inverse = inverse_deviation(f, in[3], epsilon), *cotangent = in[4];
    ir_value *standard =
        with_each(f, IR_MULTIPLY, with_each(f, IR_SUBTRACT, in[0], in[2]), inverse);
    out[1] = sum_by_feature(f, ir_binary(builder, IR_MULTIPLY, cotangent, standard));
    out[2] = sum_by_feature(f, cotangent);
    ir_value *rest = with_each(f, IR_SUBTRACT, cotangent, mean_of(f, out[2]));
    rest = ir_binary(builder, IR_SUBTRACT, rest,
                     with_each(f, IR_MULTIPLY, standard, mean_of(f, out[1])));
    out[0] = with_each(f, IR_MULTIPLY, rest, ir_binary(builder, IR_MULTIPLY, in[1], inverse));
}

ir_values import_batch_norm(ir_builder *builder, int kind, const ir_request *request) {
    enum { MOST_OPERANDS = 5 };
    ir_type type = request->operands.at[0]->type;
    int64_t feature = request->attrs[0].at[0];
    if (feature < 0 || feature >= type.rank || !dtype_is(type.dtype, KIND_FLOAT))
        error_raise(WF_ERROR_TYPE, "batch normalisation needs floats with a dimension %lld, not %s",
                    (long long)feature, ir_type_name(type).text);
    if (dtype_is_short_float(type.dtype)) type.dtype = WF_F32;
    features f = {builder, type, feature};
    ir_value *in[MOST_OPERANDS] = {0};
    EACH (i, request->operands) in[i] = ir_convert(builder, request->operands.at[i], type.dtype);
    double epsilon = *(const float *)request->data;
    ir_value **out = NEW_ARRAY(builder->module->memory, ir_value *, request->type_count);
    if (kind == IMPORT_BATCH_NORM_TRAINING)
        train(f, in, epsilon, out);
    else if (kind == IMPORT_BATCH_NORM_GRAD)
        differentiate(f, in, epsilon, out);
    else
        out[0] = normalised(f, in, epsilon);
    for (int i = 0; i < request->type_count; i++)
        out[i] = ir_convert(builder, out[i], request->types[i].dtype);
    return (ir_values){request->type_count, out};
}
