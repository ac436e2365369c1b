/* Whether this process is one of several, and the way to reach the others. */
#ifndef WEFT_RUNTIME_CLUSTER_LAUNCHER_H
#define WEFT_RUNTIME_CLUSTER_LAUNCHER_H

#include "runtime/cluster/transport.h"

enum { LAUNCHER_UNCOUNTED = -1 }; /* only MPI can say how many */

typedef struct {
    const char *name; /* such as "srun"; NULL if there is none, or the host has started MPI */
    int tasks;        /* that it has started */
    bool adopts;      /* the host has started MPI */
} launcher;

launcher launcher_find(bool has_communicator);
bool launcher_is_srun(launcher started_by);

/* Loads the MPI module. NULL, with an error that has the remedy, if the job cannot be joined. */
const mpi_module *launcher_transport(launcher started_by);

#endif
