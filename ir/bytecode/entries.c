/* Spells attributes and types. Each starts with a code, which picks a pattern from its dialect's
 * table. A pattern is text, in which these read a field and write it:
 *
 *     %a  an attribute      %t  a type        %s  a string      %i %u  a signed or unsigned number
 *     %y  a symbol's name   %k  a key = value %f  a double      %d     a shape, as 2x3x
 *     %n  a number after its type             %e  a dense tensor after its type
 *     %v  array<...> after its element type   %w  an integer type's width and sign
 *     %h  a dimension's sharding              %_  an attribute, of which nothing is written
 *     %*X       a count, and so many of %X with commas between
 *     %(x|y|z)  a number, which picks one of these patterns
 *     %[x]      an attribute that may be absent, after x
 *
 * Fields past a pattern's end are not read. */
#include "ir/bytecode/decoder.h"
#include "ir/text/dense.h"
#include "ir/text/spelling.h"

#include <stdlib.h>

enum { MOST_NESTING = 64 };

enum { VHLO_ARRAY = 1, VHLO_INTEGER = 9, VHLO_STRING = 14, VHLO_TENSOR = 15, VHLO_TYPE = 17 };
enum { VHLO_FUNCTION_TYPE = 8, VHLO_TENSOR_TYPE = 20 };
enum { BUILTIN_DENSE = 18, BUILTIN_TENSOR_TYPE = 13 };

static const char *const vhlo_attributes[] = {
    [VHLO_ARRAY] = "[%*a]",
    [2] = "%(false|true)",
    [3] = "#stablehlo<comparison_direction %(EQ|NE|GE|GT|LE|LT)>",
    [4] = "#stablehlo<comparison_type %(NOTYPE|FLOAT|TOTALORDER|SIGNED|UNSIGNED)>",
    [5] = "%u : i32", /* a custom call's API version */
    [6] = "{%*k}",
    [7] = "#stablehlo<fft_type %(FFT|IFFT|RFFT|IRFFT)>",
    [8] = "%n",
    [VHLO_INTEGER] = "%n",
    [10] = ("#stablehlo.output_operand_alias<output_tuple_indices = [%*i], operand_index = %i, "
            "operand_tuple_indices = [%*i]>"),
    [11] = "#stablehlo<precision %(DEFAULT|HIGH|HIGHEST)>",
    [12] = "#stablehlo<rng_algorithm %(DEFAULT|THREE_FRY|PHILOX)>",
    [13] = "#stablehlo<rng_distribution %(INVALID|UNIFORM|NORMAL)>",
    [VHLO_STRING] = "%s",
    [VHLO_TENSOR] = "%e",
    [16] = "#stablehlo<transpose %(TRANSPOSE_INVALID|NO_TRANSPOSE|TRANSPOSE|ADJOINT)>",
    [VHLO_TYPE] = "%t",
    [18] = "#stablehlo.bounds<%*i>",
    [19] = "#stablehlo.result_accuracy_mode<%(DEFAULT|HIGHEST|TOLERANCE)>",
    [20] = "#stablehlo.result_accuracy<atol = %f, rtol = %f, ulps = %i, mode = %a>",
    [21] = "(%i)%i",
    [22] = "#stablehlo.axis_ref<name = %a%(|, sub_axis_info = %a)>",
    [23] = "#stablehlo.replica_group_mesh_axes<mesh = %y, axes = %a>",
    [24] = "%a=%i",
    [25] = "#sdy.mesh<%a%[, device_ids=]>",
};

static const char *const vhlo_types[] = {
    "i1",
    "complex<%t>",
    "bf16",
    "f16",
    "f32",
    "f64",
    "f8E4M3FN",
    "f8E5M2",
    [VHLO_FUNCTION_TYPE] = "(%*t) -> (%*t)",
    "index",
    [10] = "i4",
    "i8",
    "i16",
    "i32",
    "i64",
    "ui4",
    "ui8",
    "ui16",
    "ui32",
    "ui64",
    [VHLO_TENSOR_TYPE] = "tensor<%d%t>",
    "tensor<%_%d%t>", /* with bounds on its dynamic sizes */
    "!stablehlo.token",
    "tuple<%*t>",
    "!quant.uniform<>",
    "tensor<*x%t>",
    "!shape.witness",
    "f8E4M3FNUZ",
    "f8E5M2FNUZ",
    "f8E4M3B11FNUZ",
    [30] = "!quant.uniform<>",
    "i2",
    "ui2",
    "none",
    "tf32",
    "f8E4M3",
    "f8E3M4",
    "f4E2M1FN",
    "f6E2M3FN",
    "f6E3M2FN",
    [40] = "f8E8M0FNU",
    "memref<%d%t>",
    "!stablehlo.future<%*t>",
};

/* Codes 10 to 15 and 22 are locations. */
static const char *const builtin_attributes[] = {
    "[%*a]",
    "{%*k}",
    "%s",
    "%s : %t",
    "@%a",
    "@%a",
    "%t",
    "unit",
    "%n",
    "%n",
    [16] = "dense_resource<>",
    [17] = "%v",
    [BUILTIN_DENSE] = "%e",
    [20] = "sparse<>",
};

static const char *const builtin_types[] = {
    "%w",
    "index",
    "(%*t) -> (%*t)",
    "bf16",
    "f16",
    "f32",
    "f64",
    "f80",
    "f128",
    "complex<%t>",
    [12] = "none",
    [BUILTIN_TENSOR_TYPE] = "tensor<%d%t>",
    [14] = "tensor<%_%d%t>",
    [15] = "tuple<%*t>",
    [18] = "tensor<*x%t>",
};

static const char *const sdy_attributes[] = {
    "#sdy<manual_axes{%*a}>",
    "%s=%i",
    "#sdy.mesh<[%*a], device_ids=[%*i]>",
    "(%i)%i",
    "%s%[:]",
    "%h",
    "#sdy.sharding<%a, [%*a], replicated={%*a}>",
    "#sdy.sharding_per_value<[%*a]>",
    [10] = "#sdy.op_sharding_rule<>",
    [11] = "{%*a}",
    [12] = "[%*a]",
    [13] = "{%*a}: %i->%i",
    [14] = "[%*a]",
    [15] = "#sdy.sharding<%a, [%*a], replicated={%*a}, unreduced={%*a}>",
    [16] = "#sdy.sharding_per_value<[%*a]>",
};

typedef struct {
    const char *const *at;
    int count;
} pattern_table;

#define PATTERNS(list) {list, COUNT_OF(list)}
static const pattern_table attribute_patterns[DIALECT_OTHER] = {
    PATTERNS(builtin_attributes), PATTERNS(vhlo_attributes), PATTERNS(sdy_attributes)};
static const pattern_table type_patterns[DIALECT_OTHER] = {PATTERNS(builtin_types),
                                                           PATTERNS(vhlo_types)};

void spend_room(decoder *state, size_t bytes) {
    if (bytes > state->room)
        error_raise(WF_ERROR_LIMIT, "the program's attributes repeat past the limit for its size");
    state->room -= bytes;
}

void put_span(decoder *state, text *out, span piece) {
    spend_room(state, (size_t)piece.size);
    text_append(out, piece.at, (size_t)piece.size);
}

void put(decoder *state, text *out, const char *string) {
    put_span(state, out, (span){string, (int)strlen(string)});
}

/* Much of the text is numbers, and printf takes several times as long. */
void put_number(decoder *state, text *out, int64_t number) {
    char digits[20], *end = digits + sizeof digits, *first = end;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0) *--first = '-';
    put_span(state, out, (span){first, (int)(end - first)});
}

/* Whether the entry has that code in that dialect. If so, `fields` is what follows the code. */
static bool has_code(const entry *item, dialect_kind owner, uint64_t code, byte_range *fields) {
    *fields = item->bytes;
    return item->is_encoded && item->dialect->kind == owner && take_number(fields) == code;
}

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
        text dense = {.memory = out->memory};
        print_dense(&dense, (ir_type){dtype, 0, NULL}, &bits);
        text_append(out, dense.data + strlen("dense<"), dense.size - strlen("dense<>"));
    } else {
        text_format(out, "0x%llX", (unsigned long long)bits);
    }
    spend_room(state, out->size - before);
}

/* Returns its type. */
static span put_bare_number(decoder *state, text *out, byte_range *in) {
    span type = spell_type(state, take_type(&state->file, in));
    int width = bit_width(in, type);
    put_scalar(state, out, type, width, width <= 8 ? take_byte(in) : (uint64_t)take_signed(in));
    return type;
}

static void put_typed_number(decoder *state, text *out, byte_range *in) {
    span type = put_bare_number(state, out, in);
    if (span_is(type, "i1")) return;
    put(state, out, " : ");
    put_span(state, out, type);
}

static void put_array(decoder *state, text *out, byte_range *in) {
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

static void put_dense(decoder *state, text *out, byte_range *in) {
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

static void put_symbol(decoder *state, text *out, entry *attribute) {
    span spelling = spell_attribute(state, attribute);
    if (spelling.at[0] == '"') put(state, out, "@");
    put_span(state, out, spelling);
}

void put_symbols(decoder *state, text *out, entry *attribute) {
    byte_range fields;
    if (!has_code(attribute, DIALECT_VHLO, VHLO_ARRAY, &fields)) {
        put_symbol(state, out, attribute);
        return;
    }
    put(state, out, "[");
    for (int i = 0, count = take_count(&fields); i < count; i++) {
        if (i) put(state, out, ", ");
        put_symbol(state, out, take_attribute(&state->file, &fields));
    }
    put(state, out, "]");
}

/* A key has quotes only where it needs them, as a custom call's function will expect. */
static void put_key_and_value(decoder *state, text *out, byte_range *in) {
    static const char in_word[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789.$";
    span key = spell_attribute(state, take_attribute(&state->file, in));
    bool is_word = key.size > 2 && key.at[0] == '"' && key.at[1] > '9' &&
                   strspn(key.at + 1, in_word) == (size_t)key.size - 2;
    put_span(state, out, is_word ? (span){key.at + 1, key.size - 2} : key);
    span value = spell_attribute(state, take_attribute(&state->file, in));
    if (span_is(value, "unit")) return;
    put(state, out, " = ");
    put_span(state, out, value);
}

static void put_shape(decoder *state, text *out, byte_range *in) {
    for (int count = take_count(in); count > 0; count--) {
        int64_t size = take_signed(in);
        if (size == INT64_MIN)
            put(state, out, "?");
        else
            put_number(state, out, size);
        put(state, out, "x");
    }
}

static void put_integer_type(decoder *state, text *out, byte_range *in) {
    static const char *const prefixes[] = {"i", "si", "ui", "ui"};
    uint64_t width_and_sign = take_number(in);
    put(state, out, prefixes[width_and_sign % 4]);
    put_number(state, out, (int64_t)(width_and_sign / 4));
}

static void put_dimension_sharding(decoder *state, text *out, byte_range *in) {
    int count = take_count(in);
    put(state, out, "{");
    for (int i = 0; i < count; i++) {
        if (i) put(state, out, ", ");
        put_span(state, out, spell_attribute(state, take_attribute(&state->file, in)));
    }
    bool is_closed = take_byte(in), has_priority;
    if (!is_closed) put(state, out, count ? ", ?" : "?");
    put(state, out, "}");
    uint64_t priority = take_flagged(in, &has_priority);
    if (!has_priority) return;
    put(state, out, "p");
    put_number(state, out, (int64_t)priority);
}

static void put_string(decoder *state, text *out, span string) {
    size_t before = out->size;
    print_string(out, string.at, (size_t)string.size);
    spend_room(state, out->size - before);
}

static void put_field(decoder *state, text *out, char letter, byte_range *in) {
    const container *file = &state->file;
    switch (letter) {
    case 'a': put_span(state, out, spell_attribute(state, take_attribute(file, in))); break;
    case 't': put_span(state, out, spell_type(state, take_type(file, in))); break;
    case 's': put_string(state, out, take_string(file, in)); break;
    case 'i': put_number(state, out, take_signed(in)); break;
    case 'u': put_number(state, out, (int64_t)take_number(in)); break;
    case 'y': put_symbol(state, out, take_attribute(file, in)); break;
    case 'k': put_key_and_value(state, out, in); break;
    case 'f': put_scalar(state, out, (span){"f64", 3}, 64, (uint64_t)take_signed(in)); break;
    case 'd': put_shape(state, out, in); break;
    case 'n': put_typed_number(state, out, in); break;
    case 'e': put_dense(state, out, in); break;
    case 'v': put_array(state, out, in); break;
    case 'w': put_integer_type(state, out, in); break;
    case 'h': put_dimension_sharding(state, out, in); break;
    case '_': take_attribute(file, in); break;
    default: ENSURE(false);
    }
}

/* `choices` is "x|y|z)". */
static span take_choice(const char *choices, byte_range *in) {
    uint64_t chosen = take_number(in);
    for (uint64_t i = 0; i < chosen; i++) {
        choices += strcspn(choices, "|)");
        if (*choices++ == ')')
            fail_damaged(in, "an enumeration has no case %llu", (unsigned long long)chosen);
    }
    return (span){choices, (int)strcspn(choices, "|)")};
}

static void put_pattern(decoder *state, text *out, span pattern, byte_range *in) {
    const char *next = pattern.at, *end = pattern.at + pattern.size;
    for (const char *field; (field = memchr(next, '%', (size_t)(end - next)));) {
        put_span(state, out, (span){next, (int)(field - next)});
        next = field + 2;
        if (field[1] == '*') {
            for (int i = 0, count = take_count(in); i < count; i++) {
                if (i) put(state, out, ", ");
                put_field(state, out, *next, in);
            }
            next++;
        } else if (field[1] == '(') {
            put_pattern(state, out, take_choice(next, in), in);
            next = strchr(next, ')') + 1;
        } else if (field[1] == '[') {
            span before = {next, (int)strcspn(next, "]")};
            entry *optional = take_optional_attribute(&state->file, in);
            if (optional) put_span(state, out, before);
            if (optional) put_plain(state, out, optional);
            next += before.size + 1;
        } else {
            put_field(state, out, field[1], in);
        }
    }
    put_span(state, out, (span){next, (int)(end - next)});
}

static void put_encoded(decoder *state, text *out, const entry *item, bool is_type) {
    byte_range in = item->bytes;
    pattern_table patterns = (is_type ? type_patterns : attribute_patterns)[item->dialect->kind];
    uint64_t code = take_number(&in);
    if (code >= (uint64_t)patterns.count || !patterns.at[code])
        error_raise(WF_ERROR_UNSUPPORTED, "%.*s's %s of kind %llu, at byte %zu, is not supported",
                    SHOWN(item->dialect->name), is_type ? "type" : "attribute",
                    (unsigned long long)code, byte_offset(&item->bytes));
    put_pattern(state, out, (span){patterns.at[code], (int)strlen(patterns.at[code])}, &in);
}

/* The result is followed by a zero byte. */
static span spell(decoder *state, entry *item, bool is_type) {
    if (item->spelling.at) return item->spelling;
    if (state->entry_depth++ == MOST_NESTING)
        fail_damaged(&item->bytes, "attributes or types are nested more than %d deep",
                     MOST_NESTING);
    text out = {.memory = state->file.memory};
    if (!item->is_encoded) {
        byte_range in = item->bytes;
        while (take_byte(&in)) continue;
        put(state, &out, (const char *)item->bytes.at);
    } else if (item->dialect->kind == DIALECT_OTHER) {
        /* It is an error only if the importer has a use for it. */
        put(state, &out, is_type ? "!" : "#");
        put_span(state, &out, item->dialect->name);
        put(state, &out, ".unknown");
    } else {
        put_encoded(state, &out, item, is_type);
    }
    state->entry_depth--;
    item->spelling = (span){text_string(&out), (int)out.size};
    return item->spelling;
}

span spell_attribute(decoder *state, entry *attribute) {
    return spell(state, attribute, false);
}

span spell_type(decoder *state, entry *type) {
    return spell(state, type, true);
}

bool is_left_out(decoder *state, entry *attribute) {
    byte_range fields;
    if (has_code(attribute, DIALECT_VHLO, VHLO_ARRAY, &fields)) return !take_number(&fields);
    if (has_code(attribute, DIALECT_VHLO, VHLO_STRING, &fields))
        return !take_string(&state->file, &fields).size;
    return has_code(attribute, DIALECT_VHLO, VHLO_TYPE, &fields) &&
           span_is(spell_attribute(state, attribute), "none");
}

byte_range open_array(const entry *attribute) {
    byte_range fields;
    if (!has_code(attribute, DIALECT_VHLO, VHLO_ARRAY, &fields))
        fail_damaged(&attribute->bytes, "expected an array");
    return fields;
}

byte_range open_function_type(decoder *state, const entry *attribute) {
    byte_range fields;
    if (!has_code(attribute, DIALECT_VHLO, VHLO_TYPE, &fields) ||
        !has_code(take_type(&state->file, &fields), DIALECT_VHLO, VHLO_FUNCTION_TYPE, &fields))
        fail_damaged(&attribute->bytes, "expected a function's type");
    return fields;
}
