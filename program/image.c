/* Format 2: a header, a directory of tables, and the tables, each aligned to PROGRAM_ALIGNMENT. */
#include "program/image.h"

#include "program/format1.h"
#include "program/records.h"

#include <string.h>

typedef struct {
    int64_t offset; /* from the image's start */
    int64_t count, record_size;
} directory_entry;

typedef struct {
    uint32_t format;
    uint16_t table_count;
    /* The sum of the tables' record sizes. Records and tables are only ever added to, so this says
     * in one number which of them the image has. */
    uint16_t all_record_bytes;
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
    DO(code, byte_record)             \
    DO(sizing, wide_record)           \
    DO(size_values, byte_record)

#define NUMBER(name, record) TABLE_##name,
enum { TABLE_FACTS, EACH_ARRAY(NUMBER) TABLE_COUNT };

#define ARRAY_BYTES(name, record) +MEMBER_SIZE(program, name)
_Static_assert(sizeof(program) == offsetof(program, buffers) EACH_ARRAY(ARRAY_BYTES),
               "every array of a program is listed above, and its other fields come first");

static inline uint16_t all_record_bytes(void) {
#define PLUS_SIZE(name, record) +(record).record_size
    return (uint16_t)(fact_record.record_size EACH_ARRAY(PLUS_SIZE));
}

/* Whether every table can be used where it lies. An exported program asks at each run. */
static inline bool matches_structs(const image_header *header) {
#define AND_MATCHES(name, record) &&(record).matches_struct
    return header->format == IMAGE_FORMAT && header->all_record_bytes == all_record_bytes() &&
           fact_record.matches_struct EACH_ARRAY(AND_MATCHES);
}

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
    image_header header = {IMAGE_FORMAT, TABLE_COUNT, all_record_bytes()};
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

static stored_table table_at(const image_header *header, int number) {
    if (number >= header->table_count) return (stored_table){0};
    directory_entry entry = header->directory[number];
    return (stored_table){address_plus(header, entry.offset), entry.count, entry.record_size};
}

static inline void *table_in_place(const image_header *header, int number) {
    return address_plus(header, header->directory[number].offset);
}

static wf_status refuse_later(uint32_t format, const char *detail) {
    return error_set(WF_ERROR_UNSUPPORTED,
                     "the program has format %u%s, and this runtime reads formats up to %d; link "
                     "the runtime of the Weft that compiled it, or a later one",
                     format, detail, IMAGE_FORMAT);
}

static wf_status summarize_other(const image_header *header, image_summary *summary) {
    if (header->format != IMAGE_FORMAT) return refuse_later(header->format, "");
    if (header->all_record_bytes > all_record_bytes())
        return refuse_later(header->format, " with later additions");
    table_decode(&fact_record, table_at(header, TABLE_FACTS), &summary->facts);
#define PLUS_DECODED(name, record) +table_decoded_bytes(&(record), table_at(header, TABLE_##name))
    summary->decoded_bytes = 0 EACH_ARRAY(PLUS_DECODED);
    return WF_OK;
}

wf_status image_summarize(const void *image, image_summary *summary) {
    const image_header *header = image;
    summary->format = header->format;
    if (header->format == 1) return format1_summarize(image, summary);
    if (!matches_structs(header)) return summarize_other(header, summary);
    summary->facts = *(const image_facts *)table_in_place(header, TABLE_FACTS);
    summary->decoded_bytes = 0;
    return WF_OK;
}

static void view_arrays(const image_header *header, program *compiled) {
#define VIEW(name, record)                                    \
    compiled->name.at = table_in_place(header, TABLE_##name); \
    compiled->name.count = (__typeof__(compiled->name.count))header->directory[TABLE_##name].count;
    EACH_ARRAY(VIEW)
}

static void decode_arrays(const image_header *header, char *memory, program *compiled) {
#define DECODE(name, record) \
    TABLE_READ(compiled->name, record, table_at(header, TABLE_##name), &memory);
    EACH_ARRAY(DECODE)
}

void image_decode(const void *image, const image_summary *summary, void *memory,
                  program *compiled) {
    compiled->isa = summary->facts.isa;
    compiled->workspace_bytes = summary->facts.sizes.workspace_bytes;
    compiled->scratch_bytes = summary->facts.sizes.scratch_bytes;
    if (matches_structs(image))
        view_arrays(image, compiled);
    else if (summary->format == 1)
        format1_decode_arrays(image, memory, compiled);
    else
        decode_arrays(image, memory, compiled);
}
