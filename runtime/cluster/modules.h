/* Loading the modules that hold MPI and UCX. Each gives NULL and the reason if it cannot. */
#ifndef WEFT_RUNTIME_CLUSTER_MODULES_H
#define WEFT_RUNTIME_CLUSTER_MODULES_H

#include "runtime/cluster/transport.h"

const mpi_module *module_load_mpi(const char **reason);
const ucx_module *module_load_ucx(const char **reason);

#endif
