/* The padded arrays of a run of an exported program with bounded sizes: see program/sizing.h. */
#ifndef WEFT_RT_STAGING_H
#define WEFT_RT_STAGING_H

#include "program/program.h"

typedef struct {
    const program *compiled;
    void **arguments, **results; /* what the program is given */
} staging;

/* The user's `arguments` end with the address of each size, an int64_t. `memory` has the program's
 * staging bytes. */
wf_status stage_arguments(const program *compiled, void *const *arguments, void *const *results,
                          void *memory, staging *staged);

/* After the run, gives the user the results' corners. */
void unstage_results(const staging *staged, void *const *results);

#endif
