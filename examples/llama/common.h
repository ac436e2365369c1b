/* What the example's files share: complaints, memory, and metadata that may be missing. */
#ifndef LLAMA_COMMON_H
#define LLAMA_COMMON_H

#include <stdbool.h>
#include <weft/weft.h>

/* These write a line to standard error, and return false. The second has Weft's last error. */
bool complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool weft_failed(void);

/* Zeros. It ends the program if there is no memory. */
void *allocate(size_t count, size_t size);

double number_or(const wf_weights *file, const char *key, double fallback);
const char *text_or(const wf_weights *file, const char *key, const char *fallback);

#endif
