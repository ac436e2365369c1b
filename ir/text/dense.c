/* A constant's elements as text. Decimal points never go through the C library, where they depend
 * on the host's locale. */
#include "ir/text/dense.h"

#include "ir/scalar.h"
#include "support/integer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_DIGITS = 800,    /* more than any double's exact expansion has */
    LARGEST_LISTED = 100, /* elements; larger constants are printed in hexadecimal */
};

static bool at_digit(const scanner *in) {
    return in->cursor < in->end && *in->cursor >= '0' && *in->cursor <= '9';
}

static bool accept_character(scanner *in, char character) {
    if (in->cursor == in->end || *in->cursor != character) return false;
    in->cursor++;
    return true;
}

/* Turns 1.25e3 into 125e1 for strtod. */
static double read_decimal(scanner *in) {
    char digits[MOST_DIGITS + 32] = "0";
    int count = 1;
    int64_t exponent = 0;
    if (!at_digit(in)) scan_fail_expecting(in, "a number");
    for (int fraction = 0; fraction < 2 && (!fraction || accept_character(in, '.')); fraction++)
        for (; at_digit(in); in->cursor++) {
            exponent += (count == MOST_DIGITS) - fraction;
            if (count < MOST_DIGITS && (count > 1 || *in->cursor != '0'))
                digits[count++] = *in->cursor;
        }
    if (accept_character(in, 'e') || accept_character(in, 'E')) {
        accept_character(in, '+');
        exponent += clamp_i64(scan_integer(in), INT32_MIN, INT32_MAX);
    }
    snprintf(digits + count, sizeof digits - (size_t)count, "e%" PRId64, exponent);
    return strtod(digits, NULL);
}

/* A signless type takes either its signed or its unsigned range, as in MLIR. */
static void read_bits(scanner *in, wf_dtype dtype, bool negative, char *element) {
    const char *start = in->cursor - negative;
    uint64_t magnitude = scan_magnitude(in);
    uint64_t most = UINT64_MAX >> (64 - dtype_bits(dtype));
    if (negative) most = dtype_is(dtype, KIND_SIGNED) ? most / 2 + 1 : 0;
    if (magnitude > most)
        scan_fail(in, start, WF_ERROR_PARSE, "this number does not fit in %s", dtypes[dtype].name);
    dtype_store_bits(dtype, element, negative ? 0 - magnitude : magnitude);
}

void read_dense_element(scanner *in, wf_dtype dtype, char *element) {
    if (dtype_is(dtype, KIND_COMPLEX)) {
        scan_expect(in, "(");
        read_dense_element(in, dtype_part(dtype), element);
        scan_expect(in, ",");
        read_dense_element(in, dtype_part(dtype), element + dtype_size(dtype) / 2);
        scan_expect(in, ")");
    } else if (dtype == WF_BOOL && scan_at_word(in)) {
        *element = (char)scan_accept(in, "true");
        if (!*element) scan_expect(in, "false");
    } else {
        bool negative = scan_accept(in, "-");
        bool hexadecimal = in->end - in->cursor > 1 && !memcmp(in->cursor, "0x", 2);
        if (hexadecimal || !dtype_is(dtype, KIND_FLOAT)) {
            read_bits(in, dtype, negative, element);
        } else {
            scalar_from_double(dtype, element, (negative ? -1 : 1) * read_decimal(in));
        }
    }
}

static char *read_lists(scanner *in, ir_type type, int dimension, char *next) {
    if (dimension == type.rank) {
        read_dense_element(in, type.dtype, next);
        return next + dtype_size(type.dtype);
    }
    const char *start = scan_position(in);
    scan_expect(in, "[");
    int64_t count = 0;
    for (; scan_more(in, count > 0, "]") && count++ < type.dims[dimension];)
        next = read_lists(in, type, dimension + 1, next);
    if (count != type.dims[dimension])
        scan_fail(in, start, WF_ERROR_PARSE, "this list is too %s for dimension %d of %s",
                  count < type.dims[dimension] ? "short" : "long", dimension,
                  ir_type_name(type).text);
    return next;
}

static dense_elements read_hexadecimal(scanner *in, arena *memory, ir_type type) {
    const char *start = in->cursor;
    span digits = scan_quoted(in);
    if (digits.size < 2 || digits.size % 2 || memcmp(digits.at, "0x", 2) != 0)
        scan_fail(in, start, WF_ERROR_PARSE, "expected \"0x\" and two digits for each byte");
    int64_t size = digits.size / 2 - 1;
    arena *temporary = arena_child(in->scratch);
    char *bytes = NEW_ARRAY(temporary, char, size);
    for (int64_t i = 0; i < size; i++) {
        const char *pair = digits.at + 2 + 2 * i;
        int high = hex_digit_value(pair[0]), low = hex_digit_value(pair[1]);
        if (high < 0 || low < 0) scan_fail(in, pair, WF_ERROR_PARSE, "expected a hexadecimal byte");
        bytes[i] = (char)(16 * high + low);
    }
    dense_elements elements = dense_from_bytes(memory, type, bytes, (size_t)size);
    arena_release(temporary);
    if (!elements.data)
        scan_fail(in, start, WF_ERROR_PARSE, "%s needs %" PRId64 " bytes, but there are %" PRId64,
                  ir_type_name(type).text, ir_bytes(type), size);
    return elements;
}

dense_elements read_dense(scanner *in, arena *memory, ir_type type) {
    if (scan_accept(in, "dense_resource") || scan_accept(in, "sparse"))
        error_raise(WF_ERROR_UNSUPPORTED, "dense_resource and sparse constants are not supported");
    scan_expect(in, "dense<");
    char next = scan_peek(in);
    dense_elements elements;
    if (next == '"') {
        elements = read_hexadecimal(in, memory, type);
    } else if (next == '[') {
        if (ir_elements(type) > in->end - in->cursor)
            error_raise(WF_ERROR_PARSE, "this list is too short for %s", ir_type_name(type).text);
        char *data = NEW_ARRAY(memory, char, ir_bytes(type));
        read_lists(in, type, 0, data);
        elements = (dense_elements){data, false};
    } else {
        char *data = NEW_ARRAY(memory, char, dtype_size(type.dtype));
        if (next != '>' || ir_elements(type)) read_dense_element(in, type.dtype, data);
        elements = (dense_elements){data, ir_elements(type) > 1};
    }
    scan_expect(in, ">");
    return elements;
}

/* With as few digits as read back, and no fewer than MLIR prints. */
static void print_decimal(text *out, wf_dtype dtype, const char *element) {
    double number = scalar_to_double(dtype, element);
    char written[48];
    for (int decimals = 6; decimals < 17; decimals++) {
        snprintf(written, sizeof written, "%.*e", decimals, fabs(number));
        scalar_bytes again;
        scalar_from_double(dtype, &again, copysign(strtod(written, NULL), number));
        if (scalar_to_double(dtype, &again) == number) break;
    }
    text_format(out, "%s%c.%s", signbit(number) ? "-" : "", written[0],
                strpbrk(written + 1, "0123456789"));
}

void print_element(text *out, wf_dtype dtype, const char *element) {
    int size = dtype_size(dtype);
    if (dtype_is(dtype, KIND_COMPLEX)) {
        for (int offset = 0; offset < size; offset += size / 2) {
            text_format(out, offset ? "," : "(");
            print_element(out, dtype_part(dtype), element + offset);
        }
        text_format(out, ")");
    } else if (dtype == WF_BOOL) {
        text_format(out, *element ? "true" : "false");
    } else if (dtype_is(dtype, KIND_SIGNED)) {
        text_format(out, "%" PRId64, scalar_to_int(dtype, element));
    } else if (dtype_is(dtype, KIND_UNSIGNED)) {
        text_format(out, "%" PRIu64, (uint64_t)scalar_to_int(dtype, element));
    } else if (isfinite(scalar_to_double(dtype, element))) {
        print_decimal(out, dtype, element);
    } else {
        text_format(out, "0x%0*" PRIX64, 2 * size, (uint64_t)scalar_to_int(dtype, element));
    }
}

static const char *print_lists(text *out, ir_type type, int dimension, const char *next) {
    if (dimension == type.rank) {
        print_element(out, type.dtype, next);
        return next + dtype_size(type.dtype);
    }
    for (int64_t i = 0; i < type.dims[dimension]; i++) {
        text_format(out, i ? ", " : "[");
        next = print_lists(out, type, dimension + 1, next);
    }
    text_format(out, "]");
    return next;
}

/* Bools are always listed, because MLIR's releases disagree about their bytes. */
void print_dense(text *out, ir_type type, const void *data) {
    text_format(out, "dense<");
    if (ir_elements(type) > LARGEST_LISTED && type.dtype != WF_BOOL) {
        text_format(out, "\"0x");
        for (const unsigned char *byte = data, *end = byte + ir_bytes(type); byte < end; byte++) {
            static const char digits[] = "0123456789ABCDEF";
            text_append(out, (char[]){digits[*byte / 16], digits[*byte % 16]}, 2);
        }
        text_format(out, "\"");
    } else if (ir_elements(type)) {
        print_lists(out, type, 0, data);
    }
    text_format(out, ">");
}
