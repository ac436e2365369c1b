/* Cuts PTX text into tokens, and reads literals. */
#include "ptx/reader.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void reader_fail(reader *r, const char *format, ...) {
    int length = snprintf(r->log, r->log_size, "line %d: ", r->line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(r->log + length, r->log_size - (size_t)length, format, arguments);
    va_end(arguments);
    if (!r->failure) r->failure = CUDA_ERROR_INVALID_PTX;
    longjmp(r->on_failure, 1);
}

static const char *skip_space(reader *r, const char *at) {
    for (;;) {
        if (isspace((unsigned char)*at)) {
            r->line += *at++ == '\n';
        } else if (at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            if (!end) reader_fail(r, "a comment has no end");
            for (; at < end + 2; at++) r->line += *at == '\n';
        } else {
            return at;
        }
    }
}

static bool is_in_name(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$';
}

token reader_take(reader *r) {
    token taken = r->next;
    const char *start = skip_space(r, r->rest), *end = start + (*start != 0);
    if (*start == '"') {
        end += strcspn(end, "\"");
        end += *end == '"';
    } else if (*start == '.') {
        while (is_in_name(*end)) end++;
    } else if (is_in_name(*start) || *start == '%') {
        while (is_in_name(*end) || *end == '.' || (end[0] == ':' && end[1] == ':'))
            end += *end == ':' ? 2 : 1;
    }
    r->next = (token){start, (size_t)(end - start)};
    r->rest = end;
    return taken;
}

bool token_is(token t, const char *text) {
    return *t.start == *text && strncmp(text, t.start, t.length) == 0 && !text[t.length];
}

bool reader_accept(reader *r, const char *text) {
    if (!token_is(r->next, text)) return false;
    reader_take(r);
    return true;
}

void reader_expect(reader *r, const char *text) {
    if (!reader_accept(r, text)) reader_fail(r, "expected '%s', found '%.*s'", text, SHOW(r->next));
}

token reader_name(reader *r) {
    char first = *r->next.start;
    if ((!is_in_name(first) && first != '%') || isdigit((unsigned char)first))
        reader_fail(r, "expected a name, found '%.*s'", SHOW(r->next));
    return reader_take(r);
}

/* 0f and eight digits, or 0d and sixteen. */
static uint64_t float_literal(reader *r, token t, const ptx_type *type) {
    int bits = tolower(t.start[1]) == 'f' ? 32 : 64;
    char *end;
    uint64_t value = strtoull(t.start + 2, &end, 16);
    if (end != t.start + t.length || t.length != 2 + (size_t)bits / 4)
        reader_fail(r, "'%.*s' is not a number", SHOW(t));
    if (bits == type->bits && (type->format || type->class == TYPE_BITS)) return value;
    if (!type->format || type->bits < 32)
        reader_fail(r, "'%.*s' does not fit .%s", SHOW(t), type->name);
    double exact = float_decode(bits == 32 ? &format_f32 : &format_f64, value);
    return float_encode(type->format, exact, ROUND_NEAREST, false);
}

uint64_t reader_literal(reader *r, const ptx_type *type) {
    bool is_negative = reader_accept(r, "-");
    token t = reader_take(r);
    if (!is_negative && t.length > 2 && t.start[0] == '0' && strchr("fFdD", t.start[1]))
        return float_literal(r, t, type);
    char *end;
    errno = 0;
    uint64_t value = strtoull(t.start, &end, 0);
    if (!isdigit((unsigned char)*t.start) || errno || end + (*end == 'U') != t.start + t.length)
        reader_fail(r, "'%.*s' is not a number", SHOW(t));
    if (type->class == TYPE_FLOAT) reader_fail(r, "'%.*s' does not fit .%s", SHOW(t), type->name);
    if (type->class == TYPE_PREDICATE) return value != 0;
    return (is_negative ? -value : value) & low_bits(type->bits);
}

uint64_t reader_integer(reader *r) {
    return reader_literal(r, ptx_find_type("u64", 3));
}
