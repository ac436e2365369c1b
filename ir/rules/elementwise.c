/* The type rules of sources, elementwise ops and bitcasts. */
#include "ir/rules/rules.h"

#include <limits.h>

void rule_constant(typing *check) {
    ir_type type = typing_stated(check, 0);
    size_t size = check->request->data_size;
    REQUIRE(check, size == (size_t)ir_bytes(type) && (check->request->data || !size),
            "%zu bytes do not fill %s", size, ir_type_name(type).text);
    typing_give_shape(check, type.dtype, ir_shape(type));
}

void rule_iota(typing *check) {
    ir_type type = typing_stated(check, 0);
    typing_dimension(check, IOTA_DIMENSION, type);
    typing_give_shape(check, type.dtype, ir_shape(type));
}

/* The one element type of the operands from `first` on. All operands have one shape. */
static wf_dtype common_dtype(const typing *check, int first) {
    int count = check->request->operands.count;
    typing_same_shapes(check, 0, count);
    wf_dtype dtype = operand_type(check, first).dtype;
    for (int i = first + 1; i < count; i++)
        REQUIRE(check, operand_type(check, i).dtype == dtype, "the element types differ");
    return dtype;
}

static void give_elements(typing *check, wf_dtype dtype) {
    typing_give(check, ir_tensor(dtype, ir_shape(operand_type(check, 0))));
}

void rule_same(typing *check) {
    give_elements(check, common_dtype(check, 0));
}

void rule_part(typing *check) {
    give_elements(check, dtype_part(common_dtype(check, 0)));
}

void rule_predicate(typing *check) {
    common_dtype(check, 0);
    give_elements(check, WF_BOOL);
}

void rule_complex_number(typing *check) {
    int size = dtype_size(common_dtype(check, 0));
    REQUIRE(check, size >= 4, "the parts of a complex number are f32 or f64");
    give_elements(check, dtype_of(KIND_COMPLEX, 2 * size));
}

void rule_compare(typing *check) {
    typing_number(check, COMPARE_DIRECTION, "the direction", IR_EQ, IR_GE);
    bool total = typing_number(check, COMPARE_TOTAL_ORDER, "the total-order flag", 0, 1);
    REQUIRE(check, !total || dtype_is(operand_type(check, 0).dtype, KIND_FLOAT),
            "only floats have a total order to ask for");
    rule_predicate(check);
}

void rule_select(typing *check) {
    give_elements(check, common_dtype(check, 1));
}

void rule_convert(typing *check) {
    give_elements(check, typing_stated(check, 0).dtype);
}

void rule_reduce_precision(typing *check) {
    typing_number(check, PRECISION_EXPONENT_BITS, "exponent_bits", 1, INT_MAX);
    typing_number(check, PRECISION_MANTISSA_BITS, "mantissa_bits", 0, INT_MAX);
    rule_same(check);
}

static wf_dtype bitcast_target(const typing *check) {
    wf_dtype from = operand_type(check, 0).dtype, to = typing_stated(check, 0).dtype;
    REQUIRE(check, dtype_is(from, KIND_COMPLEX) == dtype_is(to, KIND_COMPLEX),
            "its bits cannot be read as %s", dtypes[to].name);
    return to;
}

void rule_bitcast(typing *check) {
    wf_dtype to = bitcast_target(check);
    REQUIRE(check, dtype_bits(to) == dtype_bits(operand_type(check, 0).dtype),
            "%s has another size", dtypes[to].name);
    give_elements(check, to);
}

void rule_bitcast_resize(typing *check) {
    ir_type type = operand_type(check, 0);
    wf_dtype to = bitcast_target(check);
    int from_size = dtype_bits(type.dtype), to_size = dtype_bits(to);
    REQUIRE(check, from_size != to_size, "%s has the same size", dtypes[to].name);
    REQUIRE(check, !(from_size & (from_size - 1)) && !(to_size & (to_size - 1)),
            "its bits cannot be read as %s, since 6 bits do not pack into bytes", dtypes[to].name);
    ir_dims dims = ir_dims_of(ir_shape(type));
    if (from_size > to_size) {
        ir_dims_push(&dims, from_size / to_size);
    } else {
        REQUIRE(check, dims.count && dims.at[dims.count - 1] == to_size / from_size,
                "the last dimension must be %d to make %s", to_size / from_size, dtypes[to].name);
        dims.count--;
    }
    typing_give_shape(check, to, ir_dims_view(&dims));
}
