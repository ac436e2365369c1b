/* The tokenizer that a GGUF file describes: SentencePiece's, or GPT-2's byte-pair encoding.
 * Failures are reported on standard error. */
#ifndef LLAMA_TOKENIZER_H
#define LLAMA_TOKENIZER_H

#include "common.h"

#include <stdio.h>

typedef struct tokenizer tokenizer;

tokenizer *tokenizer_load(const wf_weights *file); /* which must outlive it */
void tokenizer_release(tokenizer *coder);          /* accepts NULL */

/* The tokens of UTF-8 text, to be freed, or NULL. The name of a special token stands for it. */
int32_t *tokenizer_encode(const tokenizer *coder, const char *text, int *count);

/* Writes the token's bytes. A control token has none, nor has one that the vocabulary lacks. */
void tokenizer_write(const tokenizer *coder, int32_t token, FILE *out);

bool tokenizer_is_end(const tokenizer *coder, int32_t token);

#endif
