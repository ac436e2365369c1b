/* Where a job that has no MPI meets, and this process's place in it. */
#ifndef WEFT_RUNTIME_CLUSTER_COORDINATOR_H
#define WEFT_RUNTIME_CLUSTER_COORDINATOR_H

#include "runtime/objects/settings.h"

enum { PROCESS_NEW = -1, MOST_PROCESSES = 1 << 16 };

typedef struct {
    const char *host;
    int port;
    int process; /* or PROCESS_NEW, which needs no size */
    int size;
    const char *secret; /* empty if there is none */
} coordinator;

/* Whether Weft's own settings ask for such a job, and whether JAX's launch variables do. */
bool coordinator_is_in_settings(const settings *given);
bool coordinator_is_in_jax_variables(void);

/* From the first of those two that asks, with Slurm's step for what is left out. Raises if that is
 * not enough. Strings go in `memory`, or are the settings' own. */
coordinator coordinator_find(arena *memory, const settings *given);

#endif
