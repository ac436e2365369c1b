/* A Llama's weights on one or more devices, and the text that it has read so far. Failures are
 * reported on standard error. */
#ifndef LLAMA_MODEL_H
#define LLAMA_MODEL_H

#include "common.h"

typedef struct model model;

/* The file must outlive the model. Unless it `is_exact`, a prompt's activations are quantised
 * where the weights are. */
model *model_load(wf_context *context, const wf_weights *file, int devices, bool is_exact);
void model_release(model *llama); /* accepts NULL */

/* Forgets all text, and makes room for `total` tokens. */
bool model_start(model *llama, int64_t total);

/* Compiles what reading `count` tokens after model_start will run. Before the first read the
 * weights are not in memory yet, so the compiler's memory does not add to theirs. */
bool model_compile(const model *llama, int count);

/* Reads a prompt after model_start, or else one token, and gives the likeliest to follow. */
bool model_read(model *llama, const int32_t *tokens, int count, int32_t *next);

int model_vocabulary(const model *llama);
int model_longest(const model *llama); /* the most tokens that it can read */
int64_t model_compile_count(const model *llama);

#endif
