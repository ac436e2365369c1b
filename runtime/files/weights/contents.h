/* What a file of weights holds, as the reader of its format finds it. Everything here raises, and
 * errors do not name the file. */
#ifndef WEFT_RUNTIME_FILES_WEIGHTS_CONTENTS_H
#define WEFT_RUNTIME_FILES_WEIGHTS_CONTENTS_H

#include "ir/type.h"
#include "support/hash.h"

typedef struct {
    const char *name, *format;
    ir_type type;
    int64_t offset; /* from the start of the data */
} stored_array;

typedef struct {
    const char *data; /* followed by a zero byte */
    size_t size;
} stored_text;

typedef struct {
    const char *key;
    int64_t length;
    const stored_text *texts; /* NULL if the items are numbers */
    const char *numbers;
    wf_dtype dtype;
} stored_metadata;

typedef struct {
    arena *memory; /* holds all of it: nothing points into the file */
    LIST(stored_array *) arrays;
    LIST(stored_metadata *) metadata;
    table arrays_by_name, metadata_by_key;
    int64_t data_start; /* in the file */
} weight_contents;

/* These refuse a name that is there already, and the first a type that no array can have. */
void contents_add_array(weight_contents *contents, stored_array array);
void contents_add_metadata(weight_contents *contents, stored_metadata item);

stored_text contents_copy_text(weight_contents *contents, const void *data, size_t size);

/* Refuses arrays that overlap or pass the end of the file, and, if they must fill the data, any
 * byte that belongs to none. */
void contents_check_layout(weight_contents *contents, int64_t file_size, bool must_fill);

/* Each takes the whole file. */
void gguf_read(weight_contents *contents, const char *file, int64_t size);
void safetensors_read(weight_contents *contents, const char *file, int64_t size);

#endif
