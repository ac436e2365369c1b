/* Reads the objects that release 0.1.0 exported, as image.h says. */
#ifndef WEFT_PROGRAM_FORMAT1_H
#define WEFT_PROGRAM_FORMAT1_H

#include "program/image.h"

wf_status format1_summarize(const void *image, image_summary *summary);

/* Its calls are all prints, and have no names. */
void format1_decode_arrays(const void *image, void *memory, program *compiled);

#endif
