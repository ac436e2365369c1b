/* Named arrays and metadata from a safetensors or GGUF file. Text that these functions give is
 * borrowed until the wf_weights is released. */
#ifndef WEFT_WEIGHTS_H
#define WEFT_WEIGHTS_H

#include "weft/array.h"

typedef struct wf_weights wf_weights;

/* Reads and checks the file's header, whose first bytes tell the format. A damaged or truncated
 * file is WF_ERROR_PARSE. */
WF_API wf_weights *wf_weights_open(wf_context *context, const char *path);
WF_API void wf_weights_release(wf_weights *weights);

/* The names of the arrays and the keys of the metadata, in the file's order. Past the last they
 * give NULL, which is no error. */
WF_API const char *wf_weights_name(const wf_weights *weights, int index);
WF_API const char *wf_weights_key(const wf_weights *weights, int index);

/* A new array on the default device, not committed. On a CPU it maps the file, which must not be
 * changed or cut short while the array lives; donating it leaves the file as it is. Axes are in
 * row-major order, the reverse of GGUF's. A quantised [n, k] is u8[n, blocks, bytes of a block]. */
WF_API wf_array *wf_weights_array(const wf_weights *weights, const char *name);

/* The file's name for an array's type, such as "BF16" or "Q4_K", which wf_dequantize takes. NULL if
 * there is no such array, which is no error. */
WF_API const char *wf_weights_format(const wf_weights *weights, const char *name);

/* How many items a key has: 1 unless it is a list, 0 if it is missing, and -1 on failure. */
WF_API int64_t wf_weights_length(const wf_weights *weights, const char *key);

/* One item, or NaN or NULL on failure. A number is the nearest double, and a bool 0 or 1. A zero
 * byte follows the text, which may also hold some: `size`, unless NULL, gets its bytes. */
WF_API double wf_weights_number(const wf_weights *weights, const char *key, int64_t index);
WF_API const char *wf_weights_text(const wf_weights *weights, const char *key, int64_t index,
                                   size_t *size);

#endif
