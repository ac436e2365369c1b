/* A constant's elements as MLIR keeps them in memory. */
#include "ir/text/dense.h"
#include "support/integer.h"

/* Bools are a byte each, or a bit each. */
static const char *unpack_bools(arena *memory, const char *bytes, int64_t size, int64_t count) {
    char *bools = NEW_ARRAY(memory, char, count);
    for (int64_t i = 0; i < count; i++)
        bools[i] = (char)(size == count ? bytes[i] != 0 : (unsigned char)bytes[i / 8] >> i % 8 & 1);
    return bools;
}

dense_elements dense_from_bytes(arena *memory, ir_type type, const char *bytes, size_t byte_count) {
    int64_t size = (int64_t)byte_count, count = ir_elements(type);
    bool is_uniform = size == 1 && (bytes[0] == 0 || bytes[0] == (char)0xFF);
    if (type.dtype == WF_BOOL && !is_uniform && (size == count || size == ceil_divide(count, 8)))
        return (dense_elements){unpack_bools(memory, bytes, size, count), false};
    if (size != ir_bytes(type) && size != dtype_size(type.dtype)) return (dense_elements){0};
    char *data = COPY_ARRAY(memory, char, bytes, size);
    if (type.dtype == WF_BOOL) data[0] = (char)(data[0] != 0);
    return (dense_elements){data, size < ir_bytes(type)};
}

/* Bytecode keeps equal constants once, and so does this. */
dense_elements read_referenced_bytes(scanner *in, ir_type type) {
    uint64_t offset = scan_magnitude(in), size = scan_magnitude(in);
    if (offset > in->binary->size || size > in->binary->size - offset)
        error_raise(WF_ERROR_PARSE, "a constant lies outside the file");
    scan_expect(in, ">");
    uint64_t key[] = {offset, size, type.dtype, (uint64_t)ir_elements(type)};
    const dense_elements *known = table_find(&in->constants, key, sizeof key);
    if (known) return *known;
    dense_elements elements = dense_from_bytes(in->memory, type, in->binary->bytes + offset, size);
    if (!elements.data)
        error_raise(WF_ERROR_PARSE, "%s needs %lld bytes, but there are %llu",
                    ir_type_name(type).text, (long long)ir_bytes(type), (unsigned long long)size);
    *table_slot(&in->constants, key, sizeof key) =
        COPY_ARRAY(in->scratch, dense_elements, &elements, 1);
    return elements;
}
