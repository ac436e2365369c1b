/* stablehlo.rng. Its numbers are the implementation's choice, but differ from one run to the next,
 * so the generator's state comes from a call. */
#include "ir/call.h"
#include "ir/expand/imported.h"

#include <math.h>

static ir_value *fresh_bits(ir_builder *builder, ir_ints shape) {
    ir_type types[] = {ir_tensor(WF_U64, IR_INTS(2)), ir_tensor(WF_U64, shape)};
    ir_call seed = {"weft.seed", .is_ordered = true};
    ir_values state = ir_build_call(builder, &seed, (ir_values){0}, 1, types);
    ir_request request = {IR_RANDOM_BITS, state, .type_count = 2, .types = types};
    return ir_build(builder, &request)->results.at[1];
}

/* In f64, strictly between 0 and 1. */
static ir_value *unit_of(ir_builder *builder, ir_value *bits) {
    ir_value *odd =
        ir_binary(builder, IR_SHIFT_RIGHT_LOGICAL, bits, ir_fill_int(builder, bits->type, 11));
    odd = ir_convert(builder, ir_binary(builder, IR_OR, odd, ir_fill_int(builder, bits->type, 1)),
                     WF_F64);
    return ir_binary(builder, IR_MULTIPLY, odd, ir_fill_float(builder, odd->type, 0x1p-53));
}

static ir_value *uniform_integers(ir_builder *builder, ir_value *bits, ir_value *low,
                                  ir_value *high) {
    low = ir_convert(builder, low, WF_U64);
    ir_value *span = ir_binary(builder, IR_SUBTRACT, ir_convert(builder, high, WF_U64), low);
    span = ir_binary(builder, IR_MAXIMUM, span, ir_fill_int(builder, span->type, 1));
    return ir_binary(builder, IR_ADD, low, ir_binary(builder, IR_REMAINDER, bits, span));
}

static ir_value *moved(ir_builder *builder, ir_value *x, ir_value *scale, ir_value *offset) {
    return ir_binary(builder, IR_ADD, ir_binary(builder, IR_MULTIPLY, x, scale), offset);
}

ir_value *import_rng(ir_builder *builder, const ir_request *request) {
    ir_type type = request->types[0];
    bool is_normal = request->attrs[0].at[0], is_float = dtype_is(type.dtype, KIND_FLOAT);
    if (!is_float && (is_normal || !dtype_is(type.dtype, KIND_BITS)))
        error_raise(WF_ERROR_TYPE, "stablehlo.rng cannot draw %s", ir_type_name(type).text);
    ir_value *bits = fresh_bits(builder, ir_shape(type)), *given[2], *wide[2];
    for (int i = 0; i < 2; i++)
        given[i] = ir_broadcast(builder, request->operands.at[i], ir_shape(type), IR_NO_INTS);
    if (!is_float)
        return ir_convert(builder, uniform_integers(builder, bits, given[0], given[1]), type.dtype);
    for (int i = 0; i < 2; i++) wide[i] = ir_convert(builder, given[i], WF_F64);
    ir_value *unit = unit_of(builder, bits);
    if (is_normal) {
        ir_value *centred = moved(builder, unit, ir_fill_int(builder, unit->type, 2),
                                  ir_fill_int(builder, unit->type, -1));
        ir_value *scale =
            ir_binary(builder, IR_MULTIPLY, wide[1], ir_fill_float(builder, unit->type, M_SQRT2));
        return ir_convert(builder,
                          moved(builder, ir_unary(builder, IR_ERF_INV, centred), scale, wide[0]),
                          type.dtype);
    }
    ir_value *span = ir_binary(builder, IR_SUBTRACT, wide[1], wide[0]);
    ir_value *x = ir_convert(builder, moved(builder, unit, span, wide[0]), type.dtype);
    /* Rounding may have reached the upper bound, which is left out. */
    return ir_binary(builder, IR_MINIMUM, x, ir_binary(builder, IR_NEXT_AFTER, given[1], given[0]));
}
