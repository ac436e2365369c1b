/* A growing buffer of text or bytes in an arena. */
#ifndef WEFT_SUPPORT_TEXT_H
#define WEFT_SUPPORT_TEXT_H

#include "support/arena.h"

/* Starts as {.memory = arena}. */
typedef struct {
    arena *memory;
    char *data;
    size_t size, capacity;
} text;

void text_append(text *out, const void *bytes, size_t size);
void text_format(text *out, const char *format, ...) PRINTF_LIKE(2, 3);

/* In double quotes, escaped as JSON has it, with U+FFFD for each byte that is not UTF-8. DOT reads
 * the same as plain text. */
void text_quoted(text *out, const char *string);

/* Ends with a zero byte, and is never NULL. */
const char *text_string(const text *buffer);

#endif
