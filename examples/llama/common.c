/* Complaints, memory, and metadata that may be missing. */
#include "common.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("llama: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
}

bool weft_failed(void) {
    return complain("%s", wf_last_error());
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (memory) return memory;
    complain("out of memory");
    exit(1);
}

double number_or(const wf_weights *file, const char *key, double fallback) {
    return wf_weights_length(file, key) ? wf_weights_number(file, key, 0) : fallback;
}

const char *text_or(const wf_weights *file, const char *key, const char *fallback) {
    if (!wf_weights_length(file, key)) return fallback;
    const char *text = wf_weights_text(file, key, 0, NULL);
    return text ? text : "a number";
}
