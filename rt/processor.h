/* All that the runtime needs of a processor's architecture. One folder of rt/ gives these, and
 * those of float_mode.h, for each. */
#ifndef WEFT_RT_PROCESSOR_H
#define WEFT_RT_PROCESSOR_H

#include "program/isa.h"
#include "weft/base.h"

/* What this processor has and the operating system lets a program use. */
program_isa processor_isa(void);

/* Fails with the names of the features that this processor lacks. */
wf_status processor_check(program_isa needed);

/* The maker's name for it. */
void processor_describe(char *description, size_t size);

/* For each turn of a loop that waits for another thread. */
void processor_pause(void);

/* Puts this thread's stores that passed the caches before its later ones. */
void processor_fence_streamed_stores(void);

#endif
