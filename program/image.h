/* A program as one run of bytes, for the disk cache and for exported objects. Viewing one is part
 * of libweft_rt.a. */
#ifndef WEFT_PROGRAM_IMAGE_H
#define WEFT_PROGRAM_IMAGE_H

#include "program/program.h"
#include "support/text.h"

/* Goes up whenever program.h, or the way that generated code is called, changes. Exported
 * objects of every earlier version must then go on running: see tests/export/format1/. */
enum { IMAGE_VERSION = 1 };

/* Appends the image to `out`, whose size must be a multiple of PROGRAM_ALIGNMENT. Raises. */
void image_append(text *out, const program *compiled);

/* Makes `compiled` refer into an image at an address aligned to PROGRAM_ALIGNMENT. It checks the
 * version, and trusts the rest. */
wf_status image_view(const void *image, program *compiled);

#endif
