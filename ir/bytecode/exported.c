/* The file that jax.export's serialize() writes: a FlatBuffers table, which holds the bytecode and
 * says how its main is called. */
#include "ir/bytecode/decoder.h"

/* The positions of fields in JAX's schema, which only ever adds to them. */
enum {
    EXPORT_ARGUMENT_TYPES = 3,
    EXPORT_PLATFORMS = 9,
    EXPORT_ORDERED_EFFECTS = 10,
    EXPORT_MODULE = 13,
    EXPORT_KEPT_ARGUMENTS = 15,
    EXPORT_UNIQUE_TYPES = 19, /* newer files have these two in place of the arguments' types */
    EXPORT_ARGUMENT_TYPE_INDICES = 22,
};
enum { TYPE_SHAPE = 1, TYPE_DTYPE = 2 };

enum { OFFSET_BYTES = 4 };

/* By JAX's code. A random key is a few words, and the type of an integer's tangent is a bool. */
static const char *const element_types[] = {
    "i1",           "i8",           "i16",      "i32",        "i64",    "ui8",
    "ui16",         "ui32",         "ui64",     "f16",        "f32",    "f64",
    "complex<f32>", "complex<f64>", "bf16",     "i4",         "ui4",    "f8E4M3B11FNUZ",
    "f8E4M3FN",     "f8E4M3FNUZ",   "f8E5M2",   "f8E5M2FNUZ", "i1",     "f8E4M3",
    "f8E3M4",       "f8E8M0FNU",    "f4E2M1FN", "2xui32",     "4xui32", "4xui32"};

/* Everything here is a range from some place to the file's end. */
typedef struct {
    byte_range items;
    size_t count;
} vector;

static byte_range moved(byte_range place, int64_t distance) {
    if (distance < -(int64_t)byte_offset(&place) || distance > (int64_t)bytes_left(&place))
        fail_damaged(&place, "an offset leads out of the file");
    place.at += distance;
    return place;
}

static uint32_t load(byte_range place, size_t size) {
    uint32_t number = 0;
    memcpy(&number, take_bytes(&place, size).at, size);
    return number;
}

static byte_range follow(byte_range place) {
    return moved(place, load(place, OFFSET_BYTES));
}

/* A table starts with the distance back to its layout: two sizes, then each field's offset. */
static bool find_field(byte_range object, int field, byte_range *place) {
    byte_range layout = moved(object, -(int64_t)(int32_t)load(object, OFFSET_BYTES));
    uint32_t slot = 2 * (2 + (uint32_t)field);
    uint32_t offset = slot < load(layout, 2) ? load(moved(layout, slot), 2) : 0;
    *place = moved(object, offset);
    return offset;
}

static vector vector_at(byte_range place, size_t item_size) {
    vector list = {moved(place, OFFSET_BYTES), load(place, OFFSET_BYTES)};
    check_count(&list.items, list.count * item_size);
    return list;
}

static vector vector_field(byte_range object, int field, size_t item_size) {
    byte_range place;
    if (!find_field(object, field, &place)) return (vector){place, 0};
    return vector_at(follow(place), item_size);
}

static uint32_t number_in(vector list, size_t index, size_t size) {
    return load(moved(list.items, (int64_t)(index * size)), size);
}

static byte_range object_in(vector list, size_t index) {
    check_index(&list.items, index, (int)list.count, "item");
    return follow(moved(list.items, (int64_t)(index * OFFSET_BYTES)));
}

static span string_in(vector list, size_t index) {
    vector bytes = vector_at(object_in(list, index), 1);
    return (span){(const char *)bytes.items.at, (int)bytes.count};
}

/* The root's offset is small, so one of its bytes is zero. No text starts so, but for UTF-16. */
bool is_export(const void *data, size_t size) {
    const unsigned char *bytes = data;
    return size >= 2 * (size_t)OFFSET_BYTES && bytes[0] && !bytes[1] && !bytes[2] && !bytes[3];
}

static const char *spell_argument_type(arena *memory, byte_range type, size_t argument) {
    enum { MOST_DIGITS = 19 };
    vector shape = vector_field(type, TYPE_SHAPE, OFFSET_BYTES);
    if (shape.count > WF_MAX_RANK)
        error_raise(WF_ERROR_LIMIT, "argument %zu's rank is past the limit of %d", argument,
                    WF_MAX_RANK);
    text out = {.memory = memory};
    text_format(&out, "tensor<");
    for (size_t i = 0; i < shape.count; i++) {
        span size = string_in(shape, i);
        bool is_number = size.size <= MOST_DIGITS;
        for (int digit = 0; is_number && digit < size.size; digit++)
            is_number = size.at[digit] >= '0' && size.at[digit] <= '9';
        if (!is_number) size = (span){"?", 1};
        text_format(&out, "%.*sx", size.size, size.at);
    }
    byte_range place;
    uint32_t code = find_field(type, TYPE_DTYPE, &place) ? load(place, 1) : 0;
    if (code >= (uint32_t)COUNT_OF(element_types)) return NULL;
    text_format(&out, "%s>", element_types[code]);
    return text_string(&out);
}

static void read_arguments(arena *memory, byte_range root, export_signature *signature) {
    vector types = vector_field(root, EXPORT_ARGUMENT_TYPES, OFFSET_BYTES);
    vector indices = vector_field(root, EXPORT_ARGUMENT_TYPE_INDICES, sizeof(uint32_t));
    vector kept = vector_field(root, EXPORT_KEPT_ARGUMENTS, sizeof(uint16_t));
    size_t count = indices.count ? indices.count : types.count, next_kept = 0;
    if (indices.count) types = vector_field(root, EXPORT_UNIQUE_TYPES, OFFSET_BYTES);
    for (size_t i = 0; i < count; i++) {
        byte_range type =
            object_in(types, indices.count ? number_in(indices, i, sizeof(uint32_t)) : i);
        const char *spelling = spell_argument_type(memory, type, i);
        bool is_kept = next_kept < kept.count && number_in(kept, next_kept, sizeof(uint16_t)) == i;
        if (!is_kept && !spelling)
            error_raise(WF_ERROR_UNSUPPORTED, "argument %zu is of an unknown type", i);
        next_kept += is_kept;
        PUSH(memory, signature->dropped, is_kept ? NULL : spelling);
    }
    if (next_kept < kept.count) fail_damaged(&kept.items, "a kept argument is not an argument");
}

/* Code lowered for Weft is best, and then the CPU's, whose custom calls Weft knows. */
static int choose_platform(vector platforms) {
    static const char *const preferred[] = {"weft", "cpu"};
    if (platforms.count < 2) return -1;
    for (int rank = 0; rank < COUNT_OF(preferred); rank++)
        for (size_t i = 0; i < platforms.count; i++)
            if (span_is(string_in(platforms, i), preferred[rank])) return (int)i;
    return 0;
}

byte_range open_export(arena *memory, byte_range bytes, export_signature *signature) {
    byte_range root = follow(bytes), place;
    if (!find_field(root, EXPORT_MODULE, &place))
        fail_damaged(&root, "this is not text, bytecode or a function from jax.export");
    read_arguments(memory, root, signature);
    signature->platform = choose_platform(vector_field(root, EXPORT_PLATFORMS, OFFSET_BYTES));
    signature->token_count = (int)vector_field(root, EXPORT_ORDERED_EFFECTS, OFFSET_BYTES).count;
    place = follow(place);
    byte_range module = moved(place, OFFSET_BYTES);
    return take_bytes(&module, load(place, OFFSET_BYTES));
}
