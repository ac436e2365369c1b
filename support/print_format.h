/* The text of a print, which the interpreter and compiled programs share. */
#ifndef WEFT_SUPPORT_PRINT_FORMAT_H
#define WEFT_SUPPORT_PRINT_FORMAT_H

#include "support/text.h"
#include "weft/call.h"

/* Appends `format` with each {} replaced by the next array, and a newline. */
void print_format(text *out, const char *format, size_t format_size, int count,
                  const wf_buffer *arrays);

#endif
