/* Opening a file of weights, and mapping its arrays. Each array has a private mapping of its own,
 * so it outlives the wf_weights, and what a donation writes reaches no other array. */
#include "weft/weights.h"

#include "runtime/files/files.h"
#include "runtime/files/weights/contents.h"
#include "runtime/objects/array.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TELLING_BYTES = 9 }; /* a safetensors header's length, and its opening brace */

struct wf_weights {
    wf_context *context;
    char *path;
    int file;
    int64_t size;
    weight_contents contents;
};

typedef struct {
    wf_weights *weights;
    char *bytes;
} reading;

static void read_header(void *data) {
    const reading *job = data;
    weight_contents *contents = &job->weights->contents;
    if (memcmp(job->bytes, "GGUF", 4) == 0)
        gguf_read(contents, job->bytes, job->weights->size);
    else if (job->bytes[TELLING_BYTES - 1] == '{')
        safetensors_read(contents, job->bytes, job->weights->size);
    else
        error_raise(WF_ERROR_PARSE, "it starts as neither GGUF nor safetensors does");
}

static wf_status open_file(wf_weights *weights, const char *path) {
    struct stat status;
    weights->file =
        open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not make us wait */
    if (weights->file < 0 || fstat(weights->file, &status)) return file_error("read", path);
    if (!S_ISREG(status.st_mode))
        return error_set(WF_ERROR_IO, "cannot map %s: it is not a regular file", path);
    weights->size = status.st_size;
    if (weights->size < TELLING_BYTES)
        return error_set(WF_ERROR_PARSE, "%s: truncated: the file has %" PRId64 " bytes", path,
                         weights->size);
    return WF_OK;
}

static wf_status read_contents(wf_weights *weights, const char *path) {
    arena *memory = arena_create();
    weights->contents = (weight_contents){
        .memory = memory, .arrays_by_name.memory = memory, .metadata_by_key.memory = memory};
    weights->path = strdup(path);
    if (!memory || !weights->path) return error_no_memory();
    size_t size = (size_t)weights->size;
    reading job = {weights, mmap(NULL, size, PROT_READ, MAP_PRIVATE, weights->file, 0)};
    if (job.bytes == MAP_FAILED) return file_error("map", path);
    wf_status status = error_try(read_header, &job);
    munmap(job.bytes, size);
    return status ? error_set(status, "%s: %s", path, wf_last_error()) : WF_OK;
}

wf_weights *wf_weights_open(wf_context *context, const char *path) {
    if (!context) return FAIL_NULL(NULL_ERROR("context"));
    if (!path) return FAIL_NULL(error_set(WF_ERROR_ARGUMENT, "wf_weights_open: the path is NULL"));
    wf_weights *weights = allocate_zeroed(sizeof *weights);
    if (!weights) return NULL;
    weights->context = context_retain(context);
    if (!open_file(weights, path) && !read_contents(weights, path)) return weights;
    wf_weights_release(weights);
    return NULL;
}

void wf_weights_release(wf_weights *weights) {
    if (!weights) return;
    if (weights->file >= 0) close(weights->file);
    arena_release(weights->contents.memory);
    wf_context_release(weights->context);
    free(weights->path);
    free(weights);
}

const char *wf_weights_name(const wf_weights *weights, int index) {
    if (!weights) return FAIL_NULL(NULL_ERROR("weights"));
    if (index < 0 || index >= weights->contents.arrays.count) return NULL;
    return weights->contents.arrays.at[index]->name;
}

const char *wf_weights_key(const wf_weights *weights, int index) {
    if (!weights) return FAIL_NULL(NULL_ERROR("weights"));
    if (index < 0 || index >= weights->contents.metadata.count) return NULL;
    return weights->contents.metadata.at[index]->key;
}

/* ---- Arrays ---- */

typedef struct {
    char *start;
    size_t size;
} mapping;

static void unmap(void *data) {
    mapping *pages = data;
    munmap(pages->start, pages->size);
    free(pages);
}

/* The pages that hold these bytes, the first of which is at `*elements`. */
static mapping *map(const wf_weights *weights, int64_t offset, int64_t bytes, char **elements) {
    struct stat status;
    if (fstat(weights->file, &status)) return FAIL_NULL(file_error("read", weights->path));
    if (status.st_size < weights->size)
        return FAIL_NULL(
            error_set(WF_ERROR_PARSE, "%s: truncated since it was opened", weights->path));
    mapping *pages = allocate_zeroed(sizeof *pages);
    if (!pages) return NULL;
    int64_t skipped = offset % sysconf(_SC_PAGESIZE);
    pages->size = (size_t)(skipped + bytes);
    pages->start = mmap(NULL, pages->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                        weights->file, offset - skipped);
    if (pages->start == MAP_FAILED) {
        file_error("map", weights->path);
        free(pages);
        return NULL;
    }
    *elements = pages->start + skipped;
    return pages;
}

/* Only a byte that must change is written, as that copies its page. */
static void normalise_bools(char *elements, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (elements[i] & ~1) elements[i] = 1;
}

static wf_array *load(const wf_weights *weights, const stored_array *stored) {
    ir_type type = stored->type;
    wf_device *device = context_default_device(weights->context);
    if (!ir_bytes(type)) return array_create(device, type);
    char *elements = NULL;
    int64_t offset = weights->contents.data_start + stored->offset;
    mapping *pages = map(weights, offset, ir_bytes(type), &elements);
    if (!pages) return NULL;
    if (type.dtype == WF_BOOL) normalise_bools(elements, ir_elements(type));

    bool is_aligned = offset % dtype_size(dtype_part(type.dtype)) == 0;
    bool stays_mapped = device->backend->on_host && is_aligned;
    wf_array *array;
    if (stays_mapped)
        array = wf_array_wrap(device, type.dtype, type.rank, type.dims, elements, unmap, pages);
    else
        array = wf_array_from_host(weights->context, type.dtype, type.rank, type.dims, elements);
    if (!array || !stays_mapped) unmap(pages);
    if (array) array->committed = false;
    return array;
}

static wf_status check_lookup(const char *function, const wf_weights *weights, const char *name) {
    if (!weights) return error_null(function, "weights");
    return name ? WF_OK : error_set(WF_ERROR_ARGUMENT, "%s: the name is NULL", function);
}

static const stored_array *find_array(const wf_weights *weights, const char *name) {
    return table_find(&weights->contents.arrays_by_name, name, strlen(name));
}

wf_array *wf_weights_array(const wf_weights *weights, const char *name) {
    if (check_lookup(__func__, weights, name)) return NULL;
    const stored_array *stored = find_array(weights, name);
    if (stored) return load(weights, stored);
    return FAIL_NULL(error_set(WF_ERROR_ARGUMENT, "%s has no array \"%s\"", weights->path, name));
}

const char *wf_weights_format(const wf_weights *weights, const char *name) {
    if (check_lookup(__func__, weights, name)) return NULL;
    const stored_array *stored = find_array(weights, name);
    return stored ? stored->format : NULL;
}

/* ---- Metadata ---- */

static const stored_metadata *find_metadata(const wf_weights *weights, const char *key) {
    return table_find(&weights->contents.metadata_by_key, key, strlen(key));
}

int64_t wf_weights_length(const wf_weights *weights, const char *key) {
    if (check_lookup(__func__, weights, key)) return -1;
    const stored_metadata *found = find_metadata(weights, key);
    return found ? found->length : 0;
}

/* NULL with the error set, unless the key has such an item. */
static const stored_metadata *find_item(const wf_weights *weights, const char *key, int64_t index,
                                        bool is_text) {
    const stored_metadata *found = find_metadata(weights, key);
    if (!found)
        return FAIL_NULL(error_set(WF_ERROR_ARGUMENT, "%s has no key \"%s\"", weights->path, key));
    if ((found->texts != NULL) != is_text)
        return FAIL_NULL(error_set(WF_ERROR_TYPE, "%s: the key \"%s\" holds %s", weights->path, key,
                                   is_text ? "numbers, not text" : "text, not numbers"));
    if (index < 0 || index >= found->length)
        return FAIL_NULL(error_set(WF_ERROR_ARGUMENT,
                                   "%s: the key \"%s\" has no item %" PRId64 ": it has %" PRId64,
                                   weights->path, key, index, found->length));
    return found;
}

double wf_weights_number(const wf_weights *weights, const char *key, int64_t index) {
    if (check_lookup(__func__, weights, key)) return NAN;
    const stored_metadata *found = find_item(weights, key, index, false);
    if (!found) return NAN;
    return wf_element_get(found->dtype, found->numbers + index * dtype_size(found->dtype));
}

const char *wf_weights_text(const wf_weights *weights, const char *key, int64_t index,
                            size_t *size) {
    if (size) *size = 0;
    if (check_lookup(__func__, weights, key)) return NULL;
    const stored_metadata *found = find_item(weights, key, index, true);
    if (!found) return NULL;
    if (size) *size = found->texts[index].size;
    return found->texts[index].data;
}
