/* An image is a header that holds the program's struct, with an offset in place of each array's
 * address, and then the arrays. */
#include "program/image.h"

#include "rt/schedule.h"
#include "support/integer.h"

#include <string.h>

typedef struct {
    uint32_t version, header_bytes;
    program compiled;
} image_header;

#define EACH_PROGRAM_ARRAY(DO) \
    DO(buffers)                \
    DO(steps)                  \
    DO(calls)                  \
    DO(functions)              \
    DO(objects)                \
    DO(numbers)                \
    DO(result_aliases)         \
    DO(strings)                \
    DO(constants)              \
    DO(code)

#define ARRAY_BYTES(name) +sizeof(((program *)NULL)->name)
_Static_assert(sizeof(program) == offsetof(program, buffers) EACH_PROGRAM_ARRAY(ARRAY_BYTES),
               "every array of a program is listed above, and its other fields come first");

/* Returns their offset from `start`. */
static void *append_items(text *out, size_t start, const void *items, size_t bytes) {
    static const char zeros[PROGRAM_ALIGNMENT];
    text_append(out, zeros, -out->size % PROGRAM_ALIGNMENT);
    size_t offset = out->size - start;
    if (bytes) text_append(out, items, bytes);
    return address_plus(NULL, (int64_t)offset);
}

void image_append(text *out, const program *compiled) {
    image_header header = {IMAGE_VERSION, sizeof header, *compiled};
    size_t start = out->size;
    text_append(out, &header, sizeof header);
#define APPEND(name)                        \
    header.compiled.name.at = append_items( \
        out, start, compiled->name.at, (size_t)compiled->name.count * sizeof *compiled->name.at);
    EACH_PROGRAM_ARRAY(APPEND)
    memcpy(out->data + start, &header, sizeof header);
}

wf_status image_view(const void *image, program *compiled) {
    const image_header *header = image;
    if (header->version != IMAGE_VERSION || header->header_bytes != sizeof *header)
        return error_set(WF_ERROR_UNSUPPORTED,
                         "the program has format %u, and this runtime reads format %d; compile it "
                         "again with the Weft that the runtime came from",
                         header->version, IMAGE_VERSION);
    *compiled = header->compiled;
#define RELOCATE(name) compiled->name.at = address_plus(image, (intptr_t)compiled->name.at);
    EACH_PROGRAM_ARRAY(RELOCATE)
    return WF_OK;
}
