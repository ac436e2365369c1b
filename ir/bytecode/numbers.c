/* Spells the attributes that hold numbers: scalars, arrays and dense tensors. */
#include "ir/bytecode/decoder.h"
#include "ir/text/dense.h"

#include <stdlib.h>

/* Returns whether Weft has the element type. An index is an i64. */
static bool find_dtype(span name, wf_dtype *dtype) {
    *dtype = WF_I64;
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (!span_is(name, dtypes[i].mlir_name)) continue;
        *dtype = (wf_dtype)i;
        return true;
    }
    return span_is(name, "index");
}

/* A type of integers or floats has its width as the first number in its name. */
static int bit_width(const byte_range *in, span type) {
    if (span_is(type, "index")) return 64;
    long width = strtol(type.at + strcspn(type.at, "0123456789"), NULL, 10);
    if (width < 1 || width > 64) fail_damaged(in, "a number cannot be of type %.*s", SHOWN(type));
    return (int)width;
}

/* `bits` may be narrower than 64 bits, with any high ones. */
static void put_scalar(decoder *state, text *out, span type, int width, uint64_t bits) {
    bool is_signed = type.at[0] == 'i' || type.at[0] == 's';
    uint64_t top_aligned = bits << (64 - width);
    size_t before = out->size;
    wf_dtype dtype;
    if (is_signed && width > 1) {
        put_number(state, out, (int64_t)top_aligned >> (64 - width));
        return;
    }
    bits = top_aligned >> (64 - width);
    if (find_dtype(type, &dtype) && !dtype_is(dtype, KIND_COMPLEX)) {
        print_element(out, dtype, (const char *)&bits);
    } else {
        text_format(out, "0x%llX", (unsigned long long)bits);
    }
    spend_room(state, out->size - before);
}

void put_double(decoder *state, text *out, byte_range *in) {
    put_scalar(state, out, (span){"f64", 3}, 64, (uint64_t)take_signed(in));
}

/* Returns its type. */
static span put_bare_number(decoder *state, text *out, byte_range *in) {
    span type = spell_type(state, take_type(&state->file, in));
    int width = bit_width(in, type);
    put_scalar(state, out, type, width, width <= 8 ? take_byte(in) : (uint64_t)take_signed(in));
    return type;
}

void put_typed_number(decoder *state, text *out, byte_range *in) {
    span type = put_bare_number(state, out, in);
    if (span_is(type, "i1")) return;
    put(state, out, " : ");
    put_span(state, out, type);
}

void put_array(decoder *state, text *out, byte_range *in) {
    span type = spell_type(state, take_type(&state->file, in));
    int width = bit_width(in, type), count = take_count(in);
    byte_range data = take_blob(in);
    put(state, out, "array<");
    put_span(state, out, type);
    for (int i = 0; i < count; i++) {
        byte_range element = take_bytes(&data, (uint64_t)(width + 7) / 8);
        uint64_t bits = 0;
        memcpy(&bits, element.at, bytes_left(&element));
        put(state, out, i ? ", " : ": ");
        put_scalar(state, out, type, width, bits);
    }
    put(state, out, ">");
}

typedef struct {
    span type_name;
    byte_range data;
    bool is_ours; /* its shape is static, and Weft has its element type: so `type` is set */
    ir_type type;
} tensor_attribute;

static tensor_attribute take_tensor(decoder *state, byte_range *in) {
    entry *type = take_type(&state->file, in);
    tensor_attribute tensor = {spell_type(state, type), .is_ours = false};
    tensor.data = take_blob(in);
    byte_range fields;
    if (!has_code(type, DIALECT_VHLO, VHLO_TENSOR_TYPE, &fields) &&
        !has_code(type, DIALECT_BUILTIN, BUILTIN_TENSOR_TYPE, &fields))
        return tensor;
    int rank = take_count(&fields);
    if (rank > WF_MAX_RANK) return tensor;
    int64_t *dims = NEW_ARRAY(state->file.memory, int64_t, rank);
    for (int i = 0; i < rank; i++) dims[i] = take_signed(&fields);
    tensor.type = (ir_type){WF_I64, rank, dims};
    span element = spell_type(state, take_type(&state->file, &fields));
    tensor.is_ours = find_dtype(element, &tensor.type.dtype) && !ir_type_check(tensor.type);
    return tensor;
}

static dense_elements elements_of(decoder *state, const tensor_attribute *tensor) {
    size_t size = bytes_left(&tensor->data);
    spend_room(state, size);
    dense_elements elements =
        dense_from_bytes(state->file.memory, tensor->type, (const char *)tensor->data.at, size);
    if (!elements.data)
        fail_damaged(&tensor->data, "%.*s cannot be %zu bytes", SHOWN(tensor->type_name), size);
    return elements;
}

static void put_reference(decoder *state, text *out, const byte_range *data) {
    put(state, out, "dense<bytes ");
    put_number(state, out, (int64_t)byte_offset(data));
    put(state, out, " ");
    put_number(state, out, (int64_t)bytes_left(data));
    put(state, out, ">");
}

void put_dense(decoder *state, text *out, byte_range *in) {
    tensor_attribute tensor = take_tensor(state, in);
    if (tensor.is_ours) {
        dense_elements elements = elements_of(state, &tensor);
        bool is_one_element = elements.splat || ir_elements(tensor.type) == 1;
        if (is_one_element) tensor.type.rank = 0;
        size_t before = out->size;
        print_dense(out, tensor.type, elements.data);
        spend_room(state, out->size - before);
    } else {
        put_reference(state, out, &tensor.data);
    }
    put(state, out, " : ");
    put_span(state, out, tensor.type_name);
}

void put_constant(decoder *state, text *out, entry *attribute) {
    byte_range fields;
    if (has_code(attribute, DIALECT_VHLO, VHLO_TENSOR, &fields) ||
        has_code(attribute, DIALECT_BUILTIN, BUILTIN_DENSE, &fields)) {
        take_type(&state->file, &fields); /* the op's result has it too */
        byte_range data = take_blob(&fields);
        put_reference(state, out, &data);
    } else {
        put_span(state, out, spell_attribute(state, attribute));
    }
}

/* Returns whether the tensor is a vector of integers or flags; if not, nothing is written. */
static bool put_vector(decoder *state, text *out, byte_range *in) {
    tensor_attribute tensor = take_tensor(state, in);
    wf_dtype dtype = tensor.type.dtype;
    if (!tensor.is_ours || tensor.type.rank != 1 || !dtype_is(dtype, KIND_BOOL | KIND_SIGNED))
        return false;
    dense_elements elements = elements_of(state, &tensor);
    int64_t stride = elements.splat ? 0 : dtype_size(dtype);
    put(state, out, "[");
    for (int64_t i = 0; i < tensor.type.dims[0]; i++) {
        if (i) put(state, out, ", ");
        put_number(state, out, dtype_load_bits(dtype, (const char *)elements.data + i * stride));
    }
    put(state, out, "]");
    return true;
}

void put_plain(decoder *state, text *out, entry *attribute) {
    byte_range fields;
    if (has_code(attribute, DIALECT_VHLO, VHLO_INTEGER, &fields)) {
        put_bare_number(state, out, &fields);
        return;
    }
    if (has_code(attribute, DIALECT_VHLO, VHLO_TENSOR, &fields) && put_vector(state, out, &fields))
        return;
    put_span(state, out, spell_attribute(state, attribute));
}
