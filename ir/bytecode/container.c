/* Splits MLIR's bytecode into its sections, and indexes their tables. */
#include "ir/bytecode/container.h"

#include "ir/bytecode/bytecode.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

/* Every StableHLO from 0.15 on writes this version of the container. */
enum { CONTAINER_VERSION = 6 };

typedef enum {
    SECTION_STRINGS,
    SECTION_DIALECTS,
    SECTION_ENTRIES,
    SECTION_ENTRY_SIZES,
    SECTION_OPS,
    SECTION_PROPERTIES = 8,
    SECTION_LIMIT
} section_id;

static const char magic[] = "ML\xEFR";
enum { MAGIC_BYTES = sizeof magic - 1 };

typedef LIST(dialect) dialect_list;

bool is_bytecode(const void *data, size_t size) {
    return size >= MAGIC_BYTES && !memcmp(data, magic, MAGIC_BYTES);
}

void fail_damaged(const byte_range *in, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_raise(WF_ERROR_PARSE, "damaged at byte %zu: %s", byte_offset(in), message);
}

unsigned take_byte(byte_range *in) {
    if (in->at == in->end) fail_damaged(in, "the data ends too soon");
    return *in->at++;
}

byte_range take_bytes(byte_range *in, uint64_t size) {
    if (size > bytes_left(in))
        fail_damaged(in, "%llu bytes should follow, but only %zu do", (unsigned long long)size,
                     bytes_left(in));
    in->at += size;
    return (byte_range){in->at - size, in->at, in->origin};
}

byte_range take_blob(byte_range *in) {
    return take_bytes(in, take_number(in));
}

/* The first byte's trailing zeros count the bytes that follow it. */
uint64_t take_number(byte_range *in) {
    unsigned first = take_byte(in);
    if (first & 1) return first >> 1;
    int more = first ? __builtin_ctz(first) : 8;
    uint64_t rest = 0;
    memcpy(&rest, take_bytes(in, (uint64_t)more).at, (size_t)more);
    return more == 8 ? rest : (rest << 8 | first) >> (more + 1);
}

int64_t take_signed(byte_range *in) {
    bool is_negative;
    uint64_t bits = take_flagged(in, &is_negative);
    return (int64_t)(is_negative ? ~bits : bits);
}

uint64_t take_flagged(byte_range *in, bool *flag) {
    uint64_t number = take_number(in);
    *flag = number & 1;
    return number >> 1;
}

byte_range take_section(byte_range *in, unsigned *id) {
    enum { IS_ALIGNED = 0x80, PADDING = 0xCB };
    unsigned header = take_byte(in);
    uint64_t size = take_number(in);
    *id = header & ~(unsigned)IS_ALIGNED;
    if (header & IS_ALIGNED) {
        /* Only resources are aligned, and they are never read, so their start need not be exact. */
        uint64_t alignment = take_number(in);
        for (uint64_t i = 1; i < alignment && bytes_left(in) && *in->at == PADDING; i++) in->at++;
    }
    return take_bytes(in, size);
}

int check_count(const byte_range *in, uint64_t count) {
    if (count > bytes_left(in) || count > INT_MAX / 2)
        fail_damaged(in, "%llu items cannot fit in the %zu bytes left", (unsigned long long)count,
                     bytes_left(in));
    return (int)count;
}

int take_count(byte_range *in) {
    return check_count(in, take_number(in));
}

int check_index(const byte_range *in, uint64_t index, int count, const char *what) {
    if (index >= (uint64_t)count)
        fail_damaged(in, "there is no %s %llu among %d", what, (unsigned long long)index, count);
    return (int)index;
}

static span string_at(const container *file, const byte_range *in, uint64_t index) {
    return file->strings.at[check_index(in, index, file->strings.count, "string")];
}

span take_string(const container *file, byte_range *in) {
    return string_at(file, in, take_number(in));
}

static entry *attribute_at(const container *file, const byte_range *in, uint64_t index) {
    return &file->attributes.at[check_index(in, index, file->attributes.count, "attribute")];
}

entry *take_attribute(const container *file, byte_range *in) {
    return attribute_at(file, in, take_number(in));
}

entry *take_optional_attribute(const container *file, byte_range *in) {
    bool is_present;
    uint64_t index = take_flagged(in, &is_present);
    return is_present ? attribute_at(file, in, index) : NULL;
}

entry *take_type(const container *file, byte_range *in) {
    return &file->types.at[check_index(in, take_number(in), file->types.count, "type")];
}

/* The producer is "StableHLO_v1.2.3". */
static void read_producer(container *file, byte_range *in) {
    static const char prefix[] = "StableHLO_v";
    const char *producer = (const char *)in->at;
    while (take_byte(in)) continue;
    if (strncmp(producer, prefix, sizeof prefix - 1) != 0)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "this MLIR bytecode is not StableHLO's portable form; write it with "
                    "serialize_portable_artifact, or give the text");
    const char *next = producer + sizeof prefix - 1;
    file->version = arena_format(file->memory, "%.*s", (int)strspn(next, "0123456789."), next);
    int numbers[2] = {0};
    for (int part = 0; *next && part < 2; next++) {
        bool is_digit = *next >= '0' && *next <= '9';
        if (!is_digit) part++;
        if (is_digit && numbers[part] < 1000) numbers[part] = 10 * numbers[part] + *next - '0';
    }
    file->is_newer = numbers[0] > STABLEHLO_MAJOR ||
                     (numbers[0] == STABLEHLO_MAJOR && numbers[1] > STABLEHLO_MINOR);
}

/* The lengths come first, from the last string's to the first's. Each counts a zero byte. */
static void read_strings(container *file, byte_range in) {
    file->strings.count = take_count(&in);
    file->strings.at = NEW_ARRAY(file->memory, span, file->strings.count);
    for (int i = file->strings.count - 1; i >= 0; i--) {
        int size = take_count(&in);
        if (!size) fail_damaged(&in, "a string has no end");
        in.end -= size;
        file->strings.at[i] = (span){(const char *)in.end, size - 1};
    }
}

/* Of a dialect or an op, with a flag. Such a name goes into the text as it is. */
static span take_name(const container *file, byte_range *in, bool *flag) {
    enum { LONGEST_NAME = 100 };
    span name = string_at(file, in, take_flagged(in, flag));
    bool is_word = name.size <= LONGEST_NAME;
    for (int i = 0; is_word && i < name.size; i++)
        is_word = name.at[i] && strchr(WORD_CHARACTERS, name.at[i]);
    if (!is_word) fail_damaged(in, "the name of a dialect or an op is not a word");
    return name;
}

static const dialect *take_dialect(dialect_list dialects, byte_range *in) {
    return &dialects.at[check_index(in, take_number(in), dialects.count, "dialect")];
}

static dialect_kind kind_of_dialect(span name) {
    static const char *const names[] = {"builtin", "vhlo", "sdy", "stablehlo"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (span_is(name, names[i])) return (dialect_kind)i;
    return DIALECT_OTHER;
}

/* The dialects, then the names of ops in a group for each. */
static dialect_list read_dialects(container *file, byte_range in) {
    dialect_list dialects = {0};
    for (int count = take_count(&in); count > 0; count--) {
        bool has_version;
        span name = take_name(file, &in, &has_version);
        PUSH(file->memory, dialects, {name, kind_of_dialect(name)});
        if (has_version) take_section(&in, &(unsigned){0});
    }
    take_number(&in); /* of ops in all */
    while (bytes_left(&in)) {
        const dialect *owner = take_dialect(dialects, &in);
        for (int count = take_count(&in); count > 0; count--) {
            bool was_registered;
            span name = take_name(file, &in, &was_registered);
            PUSH(file->memory, file->op_names, {owner, name});
        }
    }
    return dialects;
}

/* The sizes are in groups by dialect, and the entries lie end to end in `data`. */
static void read_entry_table(container *file, entry_table *entries, dialect_list dialects,
                             byte_range *sizes, byte_range *data) {
    entries->at = NEW_ARRAY(file->memory, entry, entries->count);
    for (int filled = 0; filled < entries->count;) {
        const dialect *owner = take_dialect(dialects, sizes);
        int count = take_count(sizes);
        if (count > entries->count - filled) fail_damaged(sizes, "a table overflows its size");
        for (; count > 0; count--) {
            entry *next = &entries->at[filled++];
            next->dialect = owner;
            next->bytes = take_bytes(data, take_flagged(sizes, &next->is_encoded));
        }
    }
}

static void read_properties(container *file, byte_range in) {
    if (!bytes_left(&in)) return;
    for (int count = take_count(&in); count > 0; count--)
        PUSH(file->memory, file->properties, take_blob(&in));
}

static void find_sections(byte_range *in, byte_range *sections) {
    while (bytes_left(in)) {
        byte_range header = *in;
        unsigned id;
        byte_range section = take_section(in, &id);
        if (id >= SECTION_LIMIT || sections[id].at)
            fail_damaged(&header, "section %u is unknown or repeated", id);
        sections[id] = section;
    }
    for (int id = 0; id <= SECTION_OPS; id++)
        if (!sections[id].at) fail_damaged(in, "the data ends without section %d", id);
}

void open_container(container *file, byte_range bytes) {
    if (!is_bytecode(bytes.at, bytes_left(&bytes))) fail_damaged(&bytes, "expected bytecode");
    bytes.at += MAGIC_BYTES;
    uint64_t version = take_number(&bytes);
    read_producer(file, &bytes);
    if (version != CONTAINER_VERSION)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "StableHLO %.20s in version %llu of MLIR's bytecode is not supported; "
                    "serialise it for a StableHLO from 1.0.0 to %d.%d.%d",
                    file->version, (unsigned long long)version, STABLEHLO_MAJOR, STABLEHLO_MINOR,
                    STABLEHLO_PATCH);
    byte_range sections[SECTION_LIMIT] = {{0}};
    find_sections(&bytes, sections);
    read_strings(file, sections[SECTION_STRINGS]);
    dialect_list dialects = read_dialects(file, sections[SECTION_DIALECTS]);
    byte_range *sizes = &sections[SECTION_ENTRY_SIZES], *data = &sections[SECTION_ENTRIES];
    file->attributes.count = take_count(sizes);
    file->types.count = take_count(sizes);
    read_entry_table(file, &file->attributes, dialects, sizes, data);
    read_entry_table(file, &file->types, dialects, sizes, data);
    if (sections[SECTION_PROPERTIES].at) read_properties(file, sections[SECTION_PROPERTIES]);
    file->ops = sections[SECTION_OPS];
}
