/* Moves integers between structs and stored records. Hosts are little-endian. */
#include "program/table.h"

#include <string.h>

/* A narrower field is extended by its sign. */
static void move_integer(char *to, int to_size, const char *from, int from_size) {
    bool is_negative = from[from_size - 1] & 0x80;
    memset(to, is_negative ? 0xff : 0, (size_t)to_size);
    memcpy(to, from, (size_t)min_i64(to_size, from_size));
}

void table_encode(text *out, const record_format *format, const void *items, int64_t count) {
    if (format->matches_struct) {
        if (count) text_append(out, items, (size_t)(count * format->record_size));
        return;
    }
    char *record = NEW_ARRAY(out->memory, char, format->record_size);
    for (int64_t i = 0; i < count; i++) {
        const char *item = address_plus(items, i * format->item_size);
        for (int f = 0; f < format->field_count; f++) {
            field_format field = format->fields[f];
            move_integer(record + field.stored_at, field.stored_size, item + field.member_at,
                         field.member_size);
        }
        text_append(out, record, (size_t)format->record_size);
    }
}

void table_decode(const record_format *format, stored_table stored, void *items) {
    memset(items, 0, (size_t)(stored.count * format->item_size));
    for (int64_t i = 0; i < stored.count; i++) {
        const char *record = stored.records + i * stored.record_size;
        char *item = address_plus(items, i * format->item_size);
        if (format->matches_struct) {
            memcpy(item, record, (size_t)stored.record_size);
            continue;
        }
        for (int f = 0; f < format->field_count; f++) {
            field_format field = format->fields[f];
            if (field.stored_at + field.stored_size <= stored.record_size)
                move_integer(item + field.member_at, field.member_size, record + field.stored_at,
                             field.stored_size);
        }
    }
}
