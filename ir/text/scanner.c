/* MLIR's tokens and types, read straight from the source. */
#include "ir/text/scanner.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

/* <ctype.h> depends on the host's locale. */
static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static bool is_in_word(char c) {
    return is_letter(c) || is_digit(c) || c == '.' || c == '$';
}

static char ahead(const scanner *in, size_t distance) {
    return distance < (size_t)(in->end - in->cursor) ? in->cursor[distance] : (char)0;
}

static span since(const scanner *in, const char *start) {
    size_t size = (size_t)(in->cursor - start);
    return (span){start, size < INT_MAX ? (int)size : INT_MAX};
}

static ir_location count_lines(scanner *in, const char *position) {
    if (!in->line || position < in->counted) {
        in->counted = in->line_start = in->start;
        in->line = 1;
    }
    for (const char *found;
         (found = memchr(in->counted, '\n', (size_t)(position - in->counted)));) {
        in->counted = in->line_start = found + 1;
        in->line += in->line < INT_MAX;
    }
    in->counted = position;
    ptrdiff_t before = position - in->line_start;
    return (ir_location){in->file, in->line, before < INT_MAX ? (int)before + 1 : INT_MAX};
}

ir_location scan_location(scanner *in, const char *position) {
    if (in->binary) return (ir_location){in->file, 0, 0};
    return count_lines(in, position);
}

size_t scan_binary_offset(scanner *in, const char *position) {
    int line = count_lines(in, position).line;
    return line <= in->binary->line_count ? in->binary->line_offsets[line - 1] : 0;
}

void scan_note_refusal(scanner *in, refusal noted) {
    enum { MOST_REFUSALS = 100000 }; /* so that a huge program is refused quickly */
    if (in->refusals.count == MOST_REFUSALS) error_raise(WF_ERROR_LIMIT, "too much is refused");
    PUSH(in->scratch, in->refusals, noted);
}

void scan_refuse(scanner *in, const char *position, const char *format, ...) {
    char message[ERROR_MESSAGE_BYTES / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    scan_note_refusal(in, (refusal){arena_format(in->scratch, "%s", message), position, {0}});
}

void scan_fail(scanner *in, const char *position, wf_status status, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    in->cursor = position;
    error_raise(status, "%s", message);
}

void scan_fail_expecting(scanner *in, const char *what) {
    unsigned char next = (unsigned char)scan_peek(in);
    if (in->cursor == in->end) error_raise(WF_ERROR_PARSE, "expected %s, but the text ends", what);
    if (next < ' ' || next > '~')
        error_raise(WF_ERROR_PARSE, "expected %s, but found the byte 0x%02x", what, next);
    int size = 1;
    while (size < 60 && is_in_word(ahead(in, (size_t)size))) size++;
    error_raise(WF_ERROR_PARSE, "expected %s, but found '%.*s'", what, size, in->cursor);
}

char scan_peek(scanner *in) {
    for (;;) {
        char next = ahead(in, 0);
        if (next == ' ' || next == '\n' || next == '\t' || next == '\r') {
            in->cursor++;
        } else if (next == '/' && ahead(in, 1) == '/') {
            const char *line_end = memchr(in->cursor, '\n', (size_t)(in->end - in->cursor));
            in->cursor = line_end ? line_end : in->end;
        } else {
            return next;
        }
    }
}

const char *scan_position(scanner *in) {
    scan_peek(in);
    return in->cursor;
}

bool scan_accept(scanner *in, const char *token) {
    if (scan_peek(in) != token[0]) return false;
    size_t size = 1;
    for (; token[size]; size++)
        if (ahead(in, size) != token[size]) return false;
    if (is_in_word(token[size - 1]) && is_in_word(ahead(in, size))) return false;
    in->cursor += size;
    return true;
}

void scan_expect(scanner *in, const char *token) {
    if (!scan_accept(in, token)) scan_fail_expecting(in, arena_format(in->scratch, "'%s'", token));
}

bool scan_more(scanner *in, int items_read, const char *closing) {
    if (scan_accept(in, closing)) return false;
    if (items_read && !scan_accept(in, ","))
        scan_fail_expecting(in, arena_format(in->scratch, "',' or '%s'", closing));
    return true;
}

bool scan_at_word(scanner *in) {
    return is_letter(scan_peek(in));
}

bool scan_at_number(scanner *in) {
    char next = scan_peek(in);
    return is_digit(next) || ((next == '-' || next == '+') && is_digit(ahead(in, 1)));
}

span scan_word(scanner *in) {
    if (!scan_at_word(in)) scan_fail_expecting(in, "a name");
    const char *start = in->cursor;
    while (is_in_word(ahead(in, 0))) in->cursor++;
    return since(in, start);
}

span scan_name(scanner *in, char sigil) {
    if (scan_peek(in) != sigil)
        scan_fail_expecting(in, arena_format(in->scratch, "a name that starts with %c", sigil));
    const char *start = ++in->cursor;
    if (sigil == '@' && ahead(in, 0) == '"') return scan_quoted(in);
    while (is_in_word(ahead(in, 0)) || (ahead(in, 0) == '-' && ahead(in, 1) != '>')) in->cursor++;
    if (in->cursor == start) scan_fail_expecting(in, "a name");
    return since(in, start);
}

span scan_quoted(scanner *in) {
    scan_expect(in, "\"");
    const char *start = in->cursor, *quote = memchr(start, '"', (size_t)(in->end - start));
    size_t size = quote ? (size_t)(quote - start) : 0;
    bool is_plain = !memchr(start, '\\', size) && !memchr(start, '\n', size);
    if (is_plain) in->cursor += size; /* as a literal of many megabytes is */
    for (; ahead(in, 0) != '"'; in->cursor++) {
        if (ahead(in, 0) == '\\') in->cursor++;
        if (in->cursor == in->end || *in->cursor == '\n')
            scan_fail(in, start - 1, WF_ERROR_PARSE, "this string has no closing quote");
    }
    span inside = since(in, start);
    in->cursor++;
    return inside;
}

span scan_word_or_quoted(scanner *in) {
    return scan_peek(in) == '"' ? scan_quoted(in) : scan_word(in);
}

span scan_string(scanner *in, arena *memory) {
    span quoted = scan_quoted(in);
    char *bytes = NEW_ARRAY(memory, char, (size_t)quoted.size + 1);
    int size = 0;
    for (const char *next = quoted.at; next < quoted.at + quoted.size; next++) {
        if (*next != '\\') {
            bytes[size++] = *next;
            continue;
        }
        char escaped = *++next;
        if (escaped == 'n' || escaped == 't') {
            bytes[size++] = escaped == 'n' ? '\n' : '\t';
        } else if (escaped == '\\' || escaped == '"') {
            bytes[size++] = escaped;
        } else if (hex_digit_value(escaped) >= 0 && hex_digit_value(next[1]) >= 0) {
            bytes[size++] = (char)(16 * hex_digit_value(escaped) + hex_digit_value(*++next));
        } else {
            scan_fail(in, next - 1, WF_ERROR_PARSE, "unknown escape in a string");
        }
    }
    return (span){bytes, size};
}

static uint64_t scan_digits(scanner *in, int base) {
    const char *start = in->cursor;
    uint64_t number = 0;
    for (int digit; (digit = hex_digit_value(ahead(in, 0))) >= 0 && digit < base; in->cursor++)
        if (__builtin_mul_overflow(number, base, &number) ||
            __builtin_add_overflow(number, digit, &number))
            scan_fail(in, start, WF_ERROR_PARSE, "this number does not fit in 64 bits");
    if (in->cursor == start) scan_fail_expecting(in, "an integer");
    return number;
}

uint64_t scan_magnitude(scanner *in) {
    bool hexadecimal = scan_peek(in) == '0' && ahead(in, 1) == 'x';
    if (hexadecimal) in->cursor += 2;
    return scan_digits(in, hexadecimal ? 16 : 10);
}

static int64_t to_signed(scanner *in, const char *start, uint64_t magnitude, bool negative) {
    if (magnitude > (uint64_t)INT64_MAX + negative)
        scan_fail(in, start, WF_ERROR_PARSE, "this number does not fit in 64 bits");
    return (int64_t)(negative ? 0 - magnitude : magnitude);
}

int64_t scan_integer(scanner *in) {
    const char *start = scan_position(in);
    bool negative = scan_accept(in, "-");
    return to_signed(in, start, scan_magnitude(in), negative);
}

void scan_skip_brackets(scanner *in) {
    const char *start = scan_position(in);
    int64_t depth = 0;
    do {
        char next = scan_peek(in);
        if (in->cursor == in->end)
            scan_fail(in, start, WF_ERROR_PARSE, "this '%c' is never closed", *start);
        if (next == '"') {
            scan_quoted(in);
            continue;
        }
        in->cursor += next == '-' && ahead(in, 1) == '>' ? 2 : 1;
        depth += next == '(' || next == '[' || next == '{' || next == '<';
        depth -= next == ')' || next == ']' || next == '}' || next == '>';
    } while (depth > 0);
}

static void skip_number(scanner *in) {
    for (in->cursor++; is_in_word(ahead(in, 0)); in->cursor++)
        if ((ahead(in, 0) | 0x20) == 'e' && (ahead(in, 1) == '-' || ahead(in, 1) == '+'))
            in->cursor++;
}

/* Values joined by x or ->, as in [0] x [1] and in a function's type, count as one. */
void scan_skip_value(scanner *in) {
    for (bool joined = true; joined; joined = scan_accept(in, "x") || scan_accept(in, "->")) {
        char next = scan_peek(in);
        if (next == '"') {
            scan_quoted(in);
        } else if (scan_at_number(in)) {
            skip_number(in);
        } else if (next && strchr("([{<", next)) {
            scan_skip_brackets(in);
        } else if (is_letter(next) || next == '#' || next == '@' || next == '!') {
            is_letter(next) ? scan_word(in) : scan_name(in, next);
            if (ahead(in, 0) == '<') scan_skip_brackets(in);
        } else {
            scan_fail_expecting(in, "an attribute's value");
        }
    }
}

static wf_dtype scan_dtype(scanner *in) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (scan_accept(in, dtypes[i].mlir_name)) return (wf_dtype)i;
    const char *start = scan_position(in);
    if (!scan_at_word(in) && scan_peek(in) != '!') scan_fail_expecting(in, "an element type");
    bool quantised = scan_accept(in, "!quant.uniform");
    if (!quantised) scan_skip_value(in);
    scan_refuse(in, start, "the %s type %.*s is not supported; convert to a wider type first",
                quantised ? "quantised" : "element", SHOWN(since(in, start)));
    if (quantised) scan_skip_brackets(in);
    return WF_F32;
}

unsigned symbolic_axes(const scanner *in, ir_type type) {
    if (!in->symbolic.count) return 0;
    const unsigned *axes = table_find(&in->symbolic, (const void *)&type.dims, sizeof type.dims);
    return axes ? *axes : 0;
}

static ir_type scan_tensor_body(scanner *in) {
    const char *start = in->cursor;
    LIST(int64_t) dims = {0};
    unsigned symbolic = 0;
    scan_expect(in, "<");
    while (is_digit(scan_peek(in)) || scan_peek(in) == '?') {
        if (dims.count == WF_MAX_RANK)
            error_raise(WF_ERROR_LIMIT, "this type's rank is past the limit of %d", WF_MAX_RANK);
        bool is_symbolic = scan_accept(in, "?");
        symbolic |= (unsigned)is_symbolic << dims.count;
        PUSH(in->memory, dims, is_symbolic ? 1 : to_signed(in, start, scan_digits(in, 10), false));
        if (scan_peek(in) != 'x') scan_fail_expecting(in, "'x'");
        in->cursor++;
    }
    if (scan_peek(in) == '*')
        error_raise(WF_ERROR_UNSUPPORTED, "a dynamic rank is not supported; give the type a shape");
    if (symbolic)
        *table_slot(&in->symbolic, (const void *)&dims.at, sizeof dims.at) =
            COPY_ARRAY(in->scratch, unsigned, &symbolic, 1);
    ir_type type = {scan_dtype(in), dims.count, dims.at};
    scan_expect(in, ">");
    wf_status status = ir_type_check(type);
    if (status) scan_fail(in, start, status, "%s", wf_last_error());
    return type;
}

const ir_type token_type = {WF_BOOL, 1, (const int64_t[]){0}};

/* A tuple's own `type` is an empty array, which the address of its size tells from any other. */
static const int64_t tuple_mark = 0;

const tuple_type *as_tuple(const ir_type *type) {
    return type->dims == &tuple_mark ? (const tuple_type *)type : NULL;
}

static const ir_type *scan_tuple(scanner *in, int depth) {
    if (depth > IR_MAX_DEPTH)
        error_raise(WF_ERROR_LIMIT, "tuples are nested past the limit of %d", IR_MAX_DEPTH);
    tuple_type *tuple = NEW(in->memory, tuple_type);
    tuple->type = (ir_type){WF_BOOL, 1, &tuple_mark};
    scan_expect(in, "<");
    for (int i = 0; scan_more(in, i, ">"); i++) {
        const ir_type *item = scan_accept(in, "tuple") ? scan_tuple(in, depth + 1) : scan_type(in);
        PUSH(in->memory, tuple->items, item);
        tuple->leaf_count += as_tuple(item) ? as_tuple(item)->leaf_count : 1;
    }
    return &tuple->type;
}

const ir_type *scan_type(scanner *in) {
    if (scan_accept(in, "!stablehlo.token")) return &token_type;
    if (scan_accept(in, "tuple")) return scan_tuple(in, 1);
    if (!scan_accept(in, "tensor")) scan_fail_expecting(in, "a tensor type");
    const char *body = scan_position(in);
    if (scan_peek(in) != '<') scan_fail_expecting(in, "'<'");
    scan_skip_brackets(in);
    void **known = table_slot(&in->types, body, (size_t)(in->cursor - body));
    if (*known) return *known;
    in->cursor = body;
    int refusals = in->refusals.count;
    ir_type parsed = scan_tensor_body(in);
    ir_type *type = COPY_ARRAY(in->memory, ir_type, &parsed, 1);
    if (in->refusals.count == refusals) *known = type; /* else each use is refused, with its line */
    return type;
}
