/* A growing buffer of text or bytes in an arena. */
#include "support/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static void reserve(text *out, size_t more) {
    if (out->size + more < out->capacity) return;
    size_t capacity = 2 * (out->size + more) + 64;
    char *data = arena_allocate(out->memory, capacity, 1);
    if (out->size) memcpy(data, out->data, out->size);
    out->data = data;
    out->capacity = capacity;
}

void text_append(text *out, const void *bytes, size_t size) {
    reserve(out, size);
    if (size) memcpy(out->data + out->size, bytes, size);
    out->size += size;
    out->data[out->size] = 0;
}

void text_format(text *out, const char *format, ...) {
    for (size_t room = 0;;) {
        reserve(out, room);
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(out->data + out->size, out->capacity - out->size, format, arguments);
        va_end(arguments);
        ENSURE(length >= 0);
        room = (size_t)length;
        if (out->size + room < out->capacity) {
            out->size += room;
            return;
        }
    }
}

/* The bytes of the character at `next`, or 0 if they are not UTF-8. The C library can say this only
 * through the locale, which is the host's. */
static int character_size(const unsigned char *next) {
    static const uint32_t least_of_size[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*next < 0x80) return 1;
    int size = 0;
    while (*next << size & 0x80) size++;
    if (size < 2 || size > 4) return 0;
    uint32_t code = *next & 0x7F >> size;
    for (int i = 1; i < size; i++) {
        if ((next[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (next[i] & 0x3F);
    }
    bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < least_of_size[size] || code > 0x10FFFF || is_surrogate ? 0 : size;
}

void text_quoted(text *out, const char *string) {
    text_append(out, "\"", 1);
    for (const unsigned char *next = (const unsigned char *)string; *next;) {
        int size = character_size(next);
        if (!size)
            text_format(out, "\uFFFD");
        else if (*next == '"' || *next == '\\' || *next == '\n')
            text_format(out, "\\%c", *next == '\n' ? 'n' : *next);
        else if (*next < ' ')
            text_format(out, "\\u%04x", *next);
        else
            text_append(out, next, (size_t)size);
        next += size ? size : 1;
    }
    text_append(out, "\"", 1);
}

const char *text_string(const text *buffer) {
    return buffer->data ? buffer->data : "";
}
