/* The checks that both formats of weights share. */
#include "runtime/files/weights/contents.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void add_name(table *names, const char *name, void *item, const char *what) {
    void **slot = table_slot(names, name, strlen(name));
    if (*slot) error_raise(WF_ERROR_PARSE, "the %s \"%s\" appears twice", what, name);
    *slot = item;
}

void contents_add_array(weight_contents *contents, stored_array array) {
    if (ir_type_check(array.type))
        error_raise(WF_ERROR_PARSE, "the array \"%s\": %s", array.name, wf_last_error());
    array.type.dims = COPY_ARRAY(contents->memory, int64_t, array.type.dims, array.type.rank);
    stored_array *kept = COPY_ARRAY(contents->memory, stored_array, &array, 1);
    add_name(&contents->arrays_by_name, array.name, kept, "array");
    PUSH(contents->memory, contents->arrays, kept);
}

void contents_add_metadata(weight_contents *contents, stored_metadata item) {
    stored_metadata *kept = COPY_ARRAY(contents->memory, stored_metadata, &item, 1);
    add_name(&contents->metadata_by_key, item.key, kept, "key");
    PUSH(contents->memory, contents->metadata, kept);
}

stored_text contents_copy_text(weight_contents *contents, const void *data, size_t size) {
    char *copy = NEW_ARRAY(contents->memory, char, size + 1);
    return (stored_text){memcpy(copy, data, size), size};
}

/* An empty array comes before another at the same place. */
static int compare_places(const void *first, const void *second) {
    const stored_array *a = first, *b = second;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    return (ir_bytes(a->type) > 0) - (ir_bytes(b->type) > 0);
}

void contents_check_layout(weight_contents *contents, int64_t file_size, bool must_fill) {
    int count = contents->arrays.count;
    stored_array *sorted = NEW_ARRAY(contents->memory, stored_array, count);
    for (int i = 0; i < count; i++) sorted[i] = *contents->arrays.at[i];
    qsort(sorted, (size_t)count, sizeof *sorted, compare_places);
    int64_t data_size = file_size - contents->data_start, end = 0;
    for (int i = 0; i < count; i++) {
        stored_array array = sorted[i];
        if (array.offset > data_size || ir_bytes(array.type) > data_size - array.offset)
            error_raise(WF_ERROR_PARSE,
                        "truncated: the file has %" PRId64 " bytes, and ends before the array "
                        "\"%s\" (%s) does",
                        file_size, array.name, ir_type_name(array.type).text);
        if (array.offset < end)
            error_raise(WF_ERROR_PARSE, "the arrays \"%s\" and \"%s\" overlap", sorted[i - 1].name,
                        array.name);
        if (must_fill && array.offset > end)
            error_raise(WF_ERROR_PARSE, "%" PRId64 " bytes before \"%s\" belong to no array",
                        array.offset - end, array.name);
        end = array.offset + ir_bytes(array.type);
    }
    if (must_fill && end < data_size)
        error_raise(WF_ERROR_PARSE, "the last %" PRId64 " bytes belong to no array",
                    data_size - end);
}
