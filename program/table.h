/* An array as an image stores it: records of one size, each a row of little-endian integers. */
#ifndef WEFT_PROGRAM_TABLE_H
#define WEFT_PROGRAM_TABLE_H

#include "program/program.h"
#include "support/integer.h"
#include "support/text.h"

#include <stddef.h>

/* Where one signed integer lies in a stored record and in the struct. All are in bytes. */
typedef struct {
    int stored_at, stored_size;
    int member_at, member_size;
} field_format;

typedef struct {
    int record_size, item_size; /* bytes stored, and of the struct */
    bool matches_struct;        /* so that whole records can be used where they lie */
    int field_count;
    const field_format *fields;
} record_format;

#define MEMBER_SIZE(type, member) ((int)sizeof(((type *)NULL)->member))
#define FIELD_ROW(type, at, size, member) \
    {at, size, offsetof(type, member), MEMBER_SIZE(type, member)},
#define FIELD_MATCHES(type, at, size, member) \
    &&(at) == offsetof(type, member) && (size) == MEMBER_SIZE(type, member)
#define FIELD_FITS(record_size, offset, size, member) &&(offset) + (size) <= (record_size)
#define FIELD_BYTES(type, at, size, member) +MEMBER_SIZE(type, member)

/* FIELDS(F, type) calls F(type, stored offset, stored size, member) for each field. */
#define RECORD_FORMAT(name, type, size, FIELDS)                                               \
    _Static_assert(sizeof(type) == 0 FIELDS(FIELD_BYTES, type),                               \
                   "each member of " #type " is stored");                                     \
    _Static_assert(1 FIELDS(FIELD_FITS, size), "each field of " #name " is within its size"); \
    static const field_format name##_fields[] = {FIELDS(FIELD_ROW, type)};                    \
    static const record_format name = {size, sizeof(type),                                    \
                                       sizeof(type) == (size)FIELDS(FIELD_MATCHES, type),     \
                                       COUNT_OF(name##_fields), name##_fields}

typedef struct {
    const char *records;
    int64_t count;
    int64_t record_size; /* less than the format's if written before fields were added to it */
} stored_table;

void table_encode(text *out, const record_format *format, const void *items, int64_t count);

/* A member that the records lack becomes zero. */
void table_decode(const record_format *format, stored_table stored, void *items);

static inline bool table_is_usable(const record_format *format, stored_table stored) {
    return !stored.count || (format->matches_struct && stored.record_size == format->record_size);
}

/* How much memory table_items takes. */
static inline int64_t table_decoded_bytes(const record_format *format, stored_table stored) {
    if (table_is_usable(format, stored)) return 0;
    return round_up(stored.count * format->item_size, PROGRAM_ALIGNMENT);
}

/* The table as structs: where it lies if it can be, and otherwise at `*memory`, which moves on. */
static inline void *table_items(const record_format *format, stored_table stored, char **memory) {
    if (table_is_usable(format, stored)) return (void *)stored.records;
    void *items = *memory;
    *memory += table_decoded_bytes(format, stored);
    table_decode(format, stored, items);
    return items;
}

/* Points one of a program's lists at the table's items. Nothing may be pushed on it afterwards. */
#define TABLE_READ(list, format, stored, memory)         \
    ((list).at = table_items(&(format), stored, memory), \
     (list).count = (__typeof__((list).count))(stored).count)

#endif
