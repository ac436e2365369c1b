/* A program's stored form, for the disk cache and for exported objects: one run of bytes, at an
 * address aligned to PROGRAM_ALIGNMENT. docs/stored-form.md describes it. Reading one allocates
 * nothing; it checks the format, and trusts the rest. */
#ifndef WEFT_PROGRAM_IMAGE_H
#define WEFT_PROGRAM_IMAGE_H

#include "program/program.h"
#include "support/text.h"

/* Every image starts with its format, as a uint32_t. Exported objects of each earlier one must go
 * on running: see tests/export/. */
enum { IMAGE_FORMAT = 2 };

/* Appends the image to `out`, whose size must be a multiple of PROGRAM_ALIGNMENT. Raises. */
void image_append(text *out, const program *compiled);

/* The one record that describes the whole program. */
typedef struct {
    program_isa isa;
    program_sizes sizes;
} image_facts;

/* What can be known of an image without memory to decode it into. */
typedef struct {
    uint32_t format;
    image_facts facts;
    int64_t decoded_bytes; /* a multiple of PROGRAM_ALIGNMENT; 0 for what this build wrote */
} image_summary;

/* Fails for an image that only a later release can read. */
wf_status image_summarize(const void *image, image_summary *summary);

/* `compiled` refers into the image where it can, as for the
 * constants, and otherwise into `memory`, which is aligned and has the summary's decoded_bytes. */
void image_decode(const void *image, const image_summary *summary, void *memory, program *compiled);

#endif
