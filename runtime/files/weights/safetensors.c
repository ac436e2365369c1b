/* The header of a safetensors file: its length in 8 bytes, then a JSON object that gives each
 * array's type and its range of the bytes that follow. */
#include "runtime/files/weights/contents.h"
#include "support/integer.h"

#include <inttypes.h>
#include <json-c/json.h>
#include <string.h>

enum { LENGTH_BYTES = 8, MOST_HEADER_BYTES = 100000000 }; /* the format's own limit */

static const struct {
    const char *name;
    wf_dtype dtype;
} formats[] = {
    {"BOOL", WF_BOOL},         {"I8", WF_I8},
    {"I16", WF_I16},           {"I32", WF_I32},
    {"I64", WF_I64},           {"U8", WF_U8},
    {"U16", WF_U16},           {"U32", WF_U32},
    {"U64", WF_U64},           {"F16", WF_F16},
    {"BF16", WF_BF16},         {"F32", WF_F32},
    {"F64", WF_F64},           {"C64", WF_C64},
    {"F8_E4M3", WF_F8E4M3FN},  {"F8_E4M3FNUZ", WF_F8E4M3FNUZ},
    {"F8_E5M2", WF_F8E5M2},    {"F8_E5M2FNUZ", WF_F8E5M2FNUZ},
    {"F8_E8M0", WF_F8E8M0FNU},
};

static void read_format(stored_array *array, json_object *entry) {
    json_object *name = json_object_object_get(entry, "dtype");
    if (!json_object_is_type(name, json_type_string))
        error_raise(WF_ERROR_PARSE, "the array \"%s\" has no dtype", array->name);
    for (int i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(formats[i].name, json_object_get_string(name)) != 0) continue;
        array->format = formats[i].name;
        array->type.dtype = formats[i].dtype;
        return;
    }
    error_raise(WF_ERROR_UNSUPPORTED, "the array \"%s\" has the dtype %s, which is not read",
                array->name, json_object_get_string(name));
}

static ir_dims read_sizes(json_object *entry, const char *name, const char *field) {
    json_object *list = json_object_object_get(entry, field);
    if (!json_object_is_type(list, json_type_array) || json_object_array_length(list) > WF_MAX_RANK)
        error_raise(WF_ERROR_PARSE, "the array \"%s\": %s is not a list of at most %d sizes", name,
                    field, WF_MAX_RANK);
    ir_dims sizes = {0};
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        json_object *size = json_object_array_get_idx(list, i);
        if (!json_object_is_type(size, json_type_int) || json_object_get_int64(size) < 0)
            error_raise(WF_ERROR_PARSE, "the array \"%s\": item %zu of %s is not a size", name, i,
                        field);
        ir_dims_push(&sizes, json_object_get_int64(size));
    }
    return sizes;
}

static void read_array(weight_contents *contents, const char *name, json_object *entry) {
    stored_array array = {.name = arena_format(contents->memory, "%s", name)};
    read_format(&array, entry);
    ir_dims shape = read_sizes(entry, name, "shape");
    ir_dims range = read_sizes(entry, name, "data_offsets");
    array.type = ir_tensor(array.type.dtype, ir_dims_view(&shape));
    array.offset = range.at[0];
    contents_add_array(contents, array);
    if (range.count != 2 || range.at[1] - range.at[0] != ir_bytes(array.type))
        error_raise(WF_ERROR_PARSE,
                    "the array \"%s\": data_offsets is not a range of the %" PRId64 " bytes of %s",
                    name, ir_bytes(array.type), ir_type_name(array.type).text);
}

static void read_metadata(weight_contents *contents, json_object *object) {
    if (!object) return; /* JSON's null */
    if (!json_object_is_type(object, json_type_object))
        error_raise(WF_ERROR_PARSE, "__metadata__ is not an object");
    json_object_iter item;
    json_object_object_foreachC(object, item) {
        if (!json_object_is_type(item.val, json_type_string))
            error_raise(WF_ERROR_PARSE, "the value of the key \"%s\" is not text", item.key);
        stored_text *text = NEW(contents->memory, stored_text);
        *text = contents_copy_text(contents, json_object_get_string(item.val),
                                   (size_t)json_object_get_string_len(item.val));
        const char *key = arena_format(contents->memory, "%s", item.key);
        contents_add_metadata(contents, (stored_metadata){key, 1, text});
    }
}

typedef struct {
    weight_contents *contents;
    json_object *header;
} reading;

static void read_entries(void *data) {
    const reading *job = data;
    json_object_iter entry;
    json_object_object_foreachC(job->header, entry) {
        if (strcmp(entry.key, "__metadata__") == 0)
            read_metadata(job->contents, entry.val);
        else
            read_array(job->contents, entry.key, entry.val);
    }
}

/* An object, which the caller releases. */
static json_object *parse(const char *header, size_t size) {
    json_tokener *parser = json_tokener_new();
    if (!parser) error_raise(WF_ERROR_MEMORY, "out of memory");
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    json_object *object = json_tokener_parse_ex(parser, header, (int)size);
    enum json_tokener_error fault = json_tokener_get_error(parser);
    size_t end = json_tokener_get_parse_end(parser);
    json_tokener_free(parser);
    if (json_object_is_type(object, json_type_object) && end == size) return object;
    json_object_put(object);
    if (fault == json_tokener_continue) fault = json_tokener_error_parse_eof;
    if (fault == json_tokener_success) fault = json_tokener_error_parse_unexpected;
    error_raise(WF_ERROR_PARSE, "the header is not JSON at byte %zu: %s", LENGTH_BYTES + end,
                json_tokener_error_desc(fault));
}

void safetensors_read(weight_contents *contents, const char *file, int64_t size) {
    uint64_t length;
    memcpy(&length, file, LENGTH_BYTES);
    if (length > (uint64_t)(size - LENGTH_BYTES))
        error_raise(WF_ERROR_PARSE,
                    "truncated or damaged: the header needs %" PRIu64 " bytes, and %" PRId64
                    " are left",
                    length, size - LENGTH_BYTES);
    if (length > MOST_HEADER_BYTES)
        error_raise(WF_ERROR_LIMIT, "the header has %" PRIu64 " bytes; the limit is %d", length,
                    MOST_HEADER_BYTES);
    reading job = {contents, parse(file + LENGTH_BYTES, length)};
    wf_status status = error_try(read_entries, &job);
    json_object_put(job.header);
    if (status) error_raise_last();
    contents->data_start = LENGTH_BYTES + (int64_t)length;
    contents_check_layout(contents, size, true);
}
