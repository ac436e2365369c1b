/* Format 2: a header, a directory of tables, and the tables, each aligned to PROGRAM_ALIGNMENT. */
#include "program/image.h"

#include "program/records.h"
#include "program/x86/format1.h"

#include <string.h>

typedef struct {
    int64_t offset; /* from the image's start */
    int64_t count, record_size;
} directory_entry;

typedef struct {
    uint32_t format, table_count;
    directory_entry directory[];
} image_header;

/* The program's arrays, in the order of their tables, which follow that of the facts. A new one
 * goes at the end, and is empty in images from before it. */
#define EACH_ARRAY(DO)                \
    DO(buffers, buffer_record)        \
    DO(steps, step_record)            \
    DO(kernels, kernel_record)        \
    DO(calls, call_record)            \
    DO(functions, function_record)    \
    DO(objects, object_record)        \
    DO(numbers, wide_record)          \
    DO(result_aliases, narrow_record) \
    DO(result_bytes, wide_record)     \
    DO(strings, byte_record)          \
    DO(constants, byte_record)        \
    DO(code, byte_record)

#define NUMBER(name, record) TABLE_##name,
enum { TABLE_FACTS, EACH_ARRAY(NUMBER) TABLE_COUNT };

#define ARRAY_BYTES(name, record) +MEMBER_SIZE(program, name)
_Static_assert(sizeof(program) == offsetof(program, buffers) EACH_ARRAY(ARRAY_BYTES),
               "every array of a program is listed above, and its other fields come first");

static directory_entry append_table(text *out, size_t start, const record_format *format,
                                    const void *items, int64_t count) {
    static const char zeros[PROGRAM_ALIGNMENT];
    text_append(out, zeros, -out->size % PROGRAM_ALIGNMENT);
    directory_entry entry = {(int64_t)(out->size - start), count, format->record_size};
    table_encode(out, format, items, count);
    return entry;
}

void image_append(text *out, const program *compiled) {
    size_t start = out->size;
    image_header header = {IMAGE_FORMAT, TABLE_COUNT};
    directory_entry directory[TABLE_COUNT] = {{0}};
    text_append(out, &header, sizeof header);
    text_append(out, directory, sizeof directory);
    image_facts facts = {compiled->isa, program_measure(compiled)};
    directory[TABLE_FACTS] = append_table(out, start, &fact_record, &facts, 1);
#define APPEND(name, record)  \
    directory[TABLE_##name] = \
        append_table(out, start, &(record), compiled->name.at, compiled->name.count);
    EACH_ARRAY(APPEND)
    memcpy(out->data + start + sizeof header, directory, sizeof directory);
}

/* Format 2 began with these, so every image has them. */
enum { FIRST_TABLE_COUNT = 13 };

static inline stored_table table_at(const image_header *header, uint32_t number) {
    if (number >= FIRST_TABLE_COUNT && number >= header->table_count) return (stored_table){0};
    directory_entry entry = header->directory[number];
    return (stored_table){address_plus(header, entry.offset), entry.count, entry.record_size};
}

static inline image_facts facts_of(const image_header *header) {
    stored_table stored = table_at(header, TABLE_FACTS);
    if (table_is_usable(&fact_record, stored)) return *(const image_facts *)stored.records;
    image_facts facts;
    table_decode(&fact_record, stored, &facts);
    return facts;
}

static wf_status refuse_later(uint32_t format, const char *detail) {
    return error_set(WF_ERROR_UNSUPPORTED,
                     "the program has format %u%s, and this runtime reads formats up to %d; link "
                     "the runtime of the Weft that compiled it, or a later one",
                     format, detail, IMAGE_FORMAT);
}

wf_status image_summarize(const void *image, image_summary *summary) {
    const image_header *header = image;
    if (header->format == 1) return format1_summarize(image, summary);
    if (header->format != IMAGE_FORMAT) return refuse_later(header->format, "");

    bool has_additions = header->table_count > TABLE_COUNT ||
                         table_at(header, TABLE_FACTS).record_size > fact_record.record_size;
    int64_t decoded_bytes = 0;
#define MEASURE(name, record)                                                 \
    if (table_at(header, TABLE_##name).record_size != (record).record_size || \
        !(record).matches_struct) {                                           \
        stored_table stored = table_at(header, TABLE_##name);                 \
        has_additions |= stored.record_size > (record).record_size;           \
        decoded_bytes += table_decoded_bytes(&(record), stored);              \
    }
    EACH_ARRAY(MEASURE)
    if (has_additions) return refuse_later(header->format, " with later additions");

    image_facts facts = facts_of(header);
    *summary = (image_summary){IMAGE_FORMAT, facts.isa, facts.sizes, decoded_bytes};
    return WF_OK;
}

void image_decode(const void *image, void *memory, program *compiled) {
    const image_header *header = image;
    if (header->format == 1) {
        format1_decode(image, memory, compiled);
        return;
    }
    image_facts facts = facts_of(header);
    compiled->isa = facts.isa;
    compiled->workspace_bytes = facts.sizes.workspace_bytes;
    compiled->scratch_bytes = facts.sizes.scratch_bytes;
    char *next = memory;
#define DECODE(name, record) \
    TABLE_READ(compiled->name, record, table_at(header, TABLE_##name), &next);
    EACH_ARRAY(DECODE)
}
