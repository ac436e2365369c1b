/* The header of a GGUF file, as docs/gguf.md of ggml defines it: counts, metadata, a list of
 * arrays, and padding up to their data. */
#include "runtime/files/weights/contents.h"
#include "support/integer.h"

#include <inttypes.h>
#include <string.h>

enum { MAGIC_BYTES = 4, DEFAULT_ALIGNMENT = 32 };

typedef struct {
    const char *name;
    wf_dtype dtype;
    int block_numbers, block_bytes; /* 0 unless it is quantised */
} array_format;

/* By ggml's number for the type. */
static const array_format array_formats[] = {
    [0] = {"F32", WF_F32},
    [1] = {"F16", WF_F16},
    [2] = {"Q4_0", WF_U8, 32, 18},
    [3] = {"Q4_1", WF_U8, 32, 20},
    [6] = {"Q5_0", WF_U8, 32, 22},
    [7] = {"Q5_1", WF_U8, 32, 24},
    [8] = {"Q8_0", WF_U8, 32, 34},
    [10] = {"Q2_K", WF_U8, 256, 84},
    [11] = {"Q3_K", WF_U8, 256, 110},
    [12] = {"Q4_K", WF_U8, 256, 144},
    [13] = {"Q5_K", WF_U8, 256, 176},
    [14] = {"Q6_K", WF_U8, 256, 210},
    [16] = {"IQ2_XXS", WF_U8, 256, 66},
    [17] = {"IQ2_XS", WF_U8, 256, 74},
    [18] = {"IQ3_XXS", WF_U8, 256, 98},
    [19] = {"IQ1_S", WF_U8, 256, 50},
    [20] = {"IQ4_NL", WF_U8, 32, 18},
    [21] = {"IQ3_S", WF_U8, 256, 110},
    [22] = {"IQ2_S", WF_U8, 256, 82},
    [23] = {"IQ4_XS", WF_U8, 256, 136},
    [24] = {"I8", WF_I8},
    [25] = {"I16", WF_I16},
    [26] = {"I32", WF_I32},
    [27] = {"I64", WF_I64},
    [28] = {"F64", WF_F64},
    [29] = {"IQ1_M", WF_U8, 256, 56},
    [30] = {"BF16", WF_BF16},
    [34] = {"TQ1_0", WF_U8, 256, 54},
    [35] = {"TQ2_0", WF_U8, 256, 66},
    [39] = {"MXFP4", WF_U8, 32, 17},
};

/* By the number for a type of metadata. Two of those are not numbers. */
enum { VALUE_TEXT = 8, VALUE_LIST = 9 };
static const wf_dtype value_dtypes[] = {WF_U8,  WF_I8,   WF_U16,        WF_I16, WF_U32, WF_I32,
                                        WF_F32, WF_BOOL, [10] = WF_U64, WF_I64, WF_F64};

typedef struct {
    weight_contents *contents;
    const char *file;
    int64_t size, position;
    const char *part, *name; /* for errors: what is being read, and its name if that is known */
} reader;

static _Noreturn void fail(const reader *in, wf_status status, const char *fault) {
    if (in->name) error_raise(status, "%s \"%s\": %s", in->part, in->name, fault);
    error_raise(status, "%s at byte %" PRId64 ": %s", in->part, in->position, fault);
}

#define FAIL(in, status, ...) fail(in, status, arena_format((in)->contents->memory, __VA_ARGS__))

/* Comes before any allocation, so that a damaged count asks for no memory. */
static void require_room(const reader *in, uint64_t count, int least_bytes_each) {
    int64_t left = in->size - in->position;
    if (count > (uint64_t)(left / least_bytes_each))
        FAIL(in, WF_ERROR_PARSE,
             "truncated or damaged: it needs %" PRIu64 " x %d bytes, and %" PRId64 " are left",
             count, least_bytes_each, left);
}

static const char *take(reader *in, uint64_t count, int bytes_each) {
    require_room(in, count, bytes_each);
    const char *start = in->file + in->position;
    in->position += (int64_t)count * bytes_each;
    return start;
}

static uint64_t read_unsigned(reader *in, int bytes) {
    uint64_t number = 0;
    memcpy(&number, take(in, 1, bytes), (size_t)bytes);
    return number;
}

static int64_t read_size(reader *in, const char *what) {
    uint64_t size = read_unsigned(in, 8);
    if (size > INT64_MAX) FAIL(in, WF_ERROR_PARSE, "%s is %" PRIu64, what, size);
    return (int64_t)size;
}

static stored_text read_text(reader *in) {
    uint64_t size = read_unsigned(in, 8);
    return contents_copy_text(in->contents, take(in, size, 1), size);
}

static void read_name(reader *in, const char *part) {
    in->part = part;
    in->name = NULL;
    stored_text name = read_text(in);
    if (strlen(name.data) != name.size) fail(in, WF_ERROR_PARSE, "its name holds a zero byte");
    in->name = name.data;
}

static const stored_text *read_texts(reader *in, int64_t count) {
    require_room(in, (uint64_t)count, 8);
    stored_text *texts = NEW_ARRAY(in->contents->memory, stored_text, count);
    for (int64_t i = 0; i < count; i++) texts[i] = read_text(in);
    return texts;
}

static const char *read_numbers(reader *in, int64_t count, wf_dtype dtype) {
    const char *numbers = take(in, (uint64_t)count, dtype_size(dtype));
    for (int64_t i = 0; dtype == WF_BOOL && i < count; i++)
        if (numbers[i] & ~1) fail(in, WF_ERROR_PARSE, "a bool is neither 0 nor 1");
    return arena_copy(in->contents->memory, numbers, (size_t)count, (size_t)dtype_size(dtype));
}

static void read_metadata(reader *in) {
    read_name(in, "the key");
    stored_metadata item = {.key = in->name, .length = 1};
    uint64_t type = read_unsigned(in, 4);
    if (type == VALUE_LIST) {
        type = read_unsigned(in, 4);
        item.length = read_size(in, "the length");
    }
    if (type == VALUE_LIST) fail(in, WF_ERROR_UNSUPPORTED, "lists of lists are not read");
    if (type >= COUNT_OF(value_dtypes))
        FAIL(in, WF_ERROR_PARSE, "no value has the type %" PRIu64, type);
    if (type == VALUE_TEXT) {
        item.texts = read_texts(in, item.length);
    } else {
        item.dtype = value_dtypes[type];
        item.numbers = read_numbers(in, item.length, item.dtype);
    }
    contents_add_metadata(in->contents, item);
}

static int64_t alignment_of(const weight_contents *contents) {
    static const char key[] = "general.alignment";
    const stored_metadata *item = table_find(&contents->metadata_by_key, key, strlen(key));
    if (!item) return DEFAULT_ALIGNMENT;
    int64_t alignment = 0;
    if (item->numbers && item->dtype == WF_U32 && item->length == 1)
        alignment = dtype_load_bits(WF_U32, item->numbers);
    if (alignment <= 0) error_raise(WF_ERROR_PARSE, "%s is not one u32 above 0", key);
    return alignment;
}

static void read_array(reader *in, int64_t alignment) {
    read_name(in, "the array");
    uint64_t stored_rank = read_unsigned(in, 4);
    if (stored_rank >= WF_MAX_RANK)
        FAIL(in, WF_ERROR_PARSE, "it has %" PRIu64 " axes", stored_rank);
    int rank = (int)stored_rank;
    int64_t dims[WF_MAX_RANK];
    for (int i = rank - 1; i >= 0; i--) dims[i] = read_size(in, "a size");

    uint64_t type = read_unsigned(in, 4);
    if (type >= COUNT_OF(array_formats) || !array_formats[type].name)
        FAIL(in, WF_ERROR_UNSUPPORTED, "its type, number %" PRIu64 ", is unknown", type);
    array_format format = array_formats[type];
    if (format.block_numbers) {
        if (!rank || dims[rank - 1] % format.block_numbers)
            FAIL(in, WF_ERROR_PARSE, "its rows are not whole %s blocks of %d", format.name,
                 format.block_numbers);
        dims[rank - 1] /= format.block_numbers;
        dims[rank++] = format.block_bytes;
    }

    int64_t offset = read_size(in, "the offset");
    if (offset % alignment)
        FAIL(in, WF_ERROR_PARSE, "the offset %" PRId64 " is not a multiple of %" PRId64, offset,
             alignment);
    contents_add_array(in->contents,
                       (stored_array){in->name, format.name, {format.dtype, rank, dims}, offset});
}

static void read_version(reader *in) {
    uint32_t version = (uint32_t)read_unsigned(in, 4);
    if (__builtin_bswap32(version) == 3)
        error_raise(WF_ERROR_UNSUPPORTED, "big-endian GGUF is not read");
    if (version != 2 && version != 3)
        error_raise(WF_ERROR_UNSUPPORTED, "the GGUF version is %u; expected 2 or 3", version);
}

void gguf_read(weight_contents *contents, const char *file, int64_t size) {
    reader in = {contents, file, size, MAGIC_BYTES, "the header"};
    read_version(&in);
    int64_t arrays = read_size(&in, "the count of arrays");
    int64_t keys = read_size(&in, "the count of keys");
    for (int64_t i = 0; i < keys; i++) read_metadata(&in);
    int64_t alignment = alignment_of(contents);
    for (int64_t i = 0; i < arrays; i++) read_array(&in, alignment);
    contents->data_start = round_up(in.position, alignment);
    contents_check_layout(contents, size, false);
}
