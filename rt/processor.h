/* All that the runtime needs of a processor's architecture. One folder of rt/ gives these, and
 * those of float_mode.h, for each. */
#ifndef WEFT_RT_PROCESSOR_H
#define WEFT_RT_PROCESSOR_H

#include "program/isa.h"
#include "weft/base.h"

#include <stdbool.h>

/* What this processor has and the operating system lets a program use. */
program_isa processor_isa(void);

/* Whether code with those features can run. It asks the operating system for any that a process
 * must ask for. */
bool processor_allows(program_isa needed);

/* The same, failing with the names of the features that this processor lacks, or with the refusal.
 */
wf_status processor_check(program_isa needed);

/* The maker's name for it. */
void processor_describe(char *description, size_t size);

/* For each turn of a loop that waits for another thread. */
void processor_pause(void);

/* Puts this thread's stores that passed the caches before its later ones. */
void processor_fence_streamed_stores(void);

#endif
