/* Spells attributes and types. Each starts with a code, which picks a pattern from its dialect's
 * table. A pattern is text, in which these read a field and write it:
 *
 *     %a  an attribute      %t  a type        %s  a string      %i %u  a signed or unsigned number
 *     %y  a symbol's name   %k  a key = value %f  a double      %d     a shape, as 2x3x
 *     %n  a number after its type             %e  a dense tensor after its type
 *     %v  array<...> after its element type   %w  an integer type's width and sign
 *     %h  a dimension's sharding              %_  an attribute, of which nothing is written
 *     %r  axes, and the reduction that is left to do over them
 *     %*X       a count, and so many of %X with commas between
 *     %(x|y|z)  a number, which picks one of these patterns
 *     %[x]      an attribute that may be absent, after x
 *
 * Fields past a pattern's end are not read. */
#include "ir/bytecode/decoder.h"
#include "ir/text/spelling.h"

enum { MOST_NESTING = 64 };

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
    [21] = "tf32",
    "f8E5M2",
    "f8E4M3",
    "f8E4M3FN",
    "f8E5M2FNUZ",
    "f8E4M3FNUZ",
    "f8E4M3B11FNUZ",
    "f8E3M4",
    "f4E2M1FN",
    [30] = "f6E2M3FN",
    "f6E3M2FN",
    "f8E8M0FNU",
};

/* Shardy's ops keep these, as they do the builtin types. */
static const char *const stablehlo_types[] = {"!stablehlo.token"};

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
    [17] = "#sdy.sharding<%a, [%*a], replicated={%*a}, unreduced=%r>",
};

typedef struct {
    const char *const *at;
    int count;
} pattern_table;

#define PATTERNS(list) {list, COUNT_OF(list)}
static const pattern_table attribute_patterns[DIALECT_OTHER + 1] = {
    [DIALECT_BUILTIN] = PATTERNS(builtin_attributes),
    [DIALECT_VHLO] = PATTERNS(vhlo_attributes),
    [DIALECT_SDY] = PATTERNS(sdy_attributes),
};
static const pattern_table type_patterns[DIALECT_OTHER + 1] = {
    [DIALECT_BUILTIN] = PATTERNS(builtin_types),
    [DIALECT_VHLO] = PATTERNS(vhlo_types),
    [DIALECT_STABLEHLO] = PATTERNS(stablehlo_types),
};

bool has_code(const entry *item, dialect_kind owner, uint64_t code, byte_range *fields) {
    *fields = item->bytes;
    return item->is_encoded && item->dialect->kind == owner && take_number(fields) == code;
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
    span key = spell_attribute(state, take_attribute(&state->file, in));
    bool is_word = key.size > 2 && key.at[0] == '"' && key.at[1] > '9' &&
                   strspn(key.at + 1, WORD_CHARACTERS) == (size_t)key.size - 2;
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

static void put_field(decoder *state, text *out, char letter, byte_range *in);

/* Returns the count. */
static int put_fields(decoder *state, text *out, char letter, byte_range *in) {
    int count = take_count(in);
    for (int i = 0; i < count; i++) {
        if (i) put(state, out, ", ");
        put_field(state, out, letter, in);
    }
    return count;
}

static void put_unreduced_axes(decoder *state, text *out, byte_range *in) {
    static const char *const openings[] = {"{", "max{", "min{"};
    text axes = {.memory = out->memory};
    put_fields(state, &axes, 'a', in);
    uint64_t reduction = (uint64_t)take_signed(in);
    put(state, out, openings[check_index(in, reduction, COUNT_OF(openings), "reduction")]);
    put(state, out, text_string(&axes));
    put(state, out, "}");
}

static void put_dimension_sharding(decoder *state, text *out, byte_range *in) {
    put(state, out, "{");
    int count = put_fields(state, out, 'a', in);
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
    case 'f': put_double(state, out, in); break;
    case 'd': put_shape(state, out, in); break;
    case 'n': put_typed_number(state, out, in); break;
    case 'e': put_dense(state, out, in); break;
    case 'v': put_array(state, out, in); break;
    case 'w': put_integer_type(state, out, in); break;
    case 'h': put_dimension_sharding(state, out, in); break;
    case 'r': put_unreduced_axes(state, out, in); break;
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
            put_fields(state, out, *next++, in);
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
    if (!patterns.count) {
        /* It is an error only if the importer has a use for it. */
        put(state, out, is_type ? "!" : "#");
        put_span(state, out, item->dialect->name);
        put(state, out, ".unknown");
        return;
    }
    uint64_t code = take_number(&in);
    if (code >= (uint64_t)patterns.count || !patterns.at[code])
        error_raise(WF_ERROR_UNSUPPORTED, "%.*s's %s of kind %llu, at byte %zu, is not supported",
                    SHOWN(item->dialect->name), is_type ? "type" : "attribute",
                    (unsigned long long)code, byte_offset(&item->bytes));
    put_pattern(state, out, (span){patterns.at[code], (int)strlen(patterns.at[code])}, &in);
}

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
