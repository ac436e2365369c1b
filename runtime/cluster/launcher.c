/* Reads what launchers leave in the environment, and says whether MPI can join their tasks. */
#include "runtime/cluster/launcher.h"

#include "runtime/cluster/modules.h"
#include "support/error.h"
#include "support/integer.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool host_has_started_mpi(void) {
    int (*initialized)(int *), started = 0;
    *(void **)&initialized = dlsym(RTLD_DEFAULT, "MPI_Initialized");
    if (initialized) initialized(&started);
    return started;
}

/* 0 if the variable is unset or empty. */
static int count_in(const char *variable) {
    const char *value = getenv(variable);
    return value && *value ? (int)clamp_i64(strtol(value, NULL, 10), 1, INT_MAX) : 0;
}

/* MPICH's and Intel MPI's mpiexec. */
static bool is_under_hydra(void) {
    return getenv("MPI_LOCALNRANKS");
}

static bool is_pmix_from_slurm(void) {
    const char *job = getenv("PMIX_NAMESPACE");
    return job && !strncmp(job, "slurm.", strlen("slurm."));
}

/* srun --mpi=pmi2 sets PMI_SIZE as well, and a step started from such a shell inherits it. */
static bool is_pmi_from_slurm(int pmi_tasks, int step_tasks) {
    if (is_under_hydra()) return false;
    return pmi_tasks == step_tasks || (pmi_tasks < step_tasks && is_pmix_from_slurm());
}

/* Every mpirun comes before Slurm, since it starts its helpers with srun, one task for each node,
 * and its ranks inherit that step's variables. A batch script sees SLURM_NTASKS but is one process;
 * only a real step has SLURM_STEP_NUM_TASKS. */
launcher launcher_find(bool has_communicator) {
    if (has_communicator || host_has_started_mpi()) return (launcher){.adopts = true};
    int open_mpi = count_in("OMPI_COMM_WORLD_SIZE"), mvapich = count_in("MV2_COMM_WORLD_SIZE");
    int pmi = count_in("PMI_SIZE"), step = count_in("SLURM_STEP_NUM_TASKS");
    if (open_mpi) return (launcher){"mpirun", open_mpi};
    if (is_under_hydra() && getenv("PMI_PORT")) /* with -pmi-port, which sets no PMI_SIZE */
        return (launcher){"mpiexec", LAUNCHER_UNCOUNTED};
    if (pmi && !is_pmi_from_slurm(pmi, step)) return (launcher){"mpiexec", pmi};
    if (mvapich) return (launcher){"mpirun_rsh", mvapich};
    if (step) return (launcher){"srun", step};
    return (launcher){.tasks = 1};
}

bool launcher_is_srun(launcher started_by) {
    return started_by.name && !strcmp(started_by.name, "srun");
}

static const char *const NO_PMIX = "srun gave it no PMIx server";

static const char *obstacle(launcher started_by, const mpi_module *mpi) {
    if (started_by.adopts || getenv("PMIX_RANK")) return NULL;
    /* Open MPI would end the process inside a Slurm step, and else make a job of each rank. */
    bool is_foreign = is_under_hydra() || getenv("SLURM_STEP_NUM_TASKS");
    if (!strcmp(started_by.name, "mpiexec") && mpi->needs_pmix && is_foreign)
        return "it is another MPI's launcher; use that of the MPI that Weft was built with";
    return launcher_is_srun(started_by) && mpi->needs_pmix ? NO_PMIX : NULL;
}

const mpi_module *launcher_transport(launcher started_by) {
    char process[64] = "this process has started MPI";
    if (started_by.tasks == LAUNCHER_UNCOUNTED)
        snprintf(process, sizeof process, "this is a task from %s", started_by.name);
    else if (!started_by.adopts)
        snprintf(process, sizeof process, "this is one of %d tasks from %s", started_by.tasks,
                 started_by.name);
    if (launcher_is_srun(started_by) && !getenv("PMIX_RANK") && !getenv("PMI_RANK")) {
        error_set(WF_ERROR_CLUSTER, "%s, but cannot join the others: %s", process, NO_PMIX);
        return NULL;
    }
    const char *why;
    const mpi_module *mpi = module_load_mpi(&why);
    if (!mpi) {
        error_set(WF_ERROR_CLUSTER,
                  "%s, but cannot join the others: %s; build Weft where MPI is installed, and "
                  "keep " MPI_MODULE " beside the library or on LD_LIBRARY_PATH",
                  process, why);
        return NULL;
    }
    why = obstacle(started_by, mpi);
    if (why) error_set(WF_ERROR_CLUSTER, "%s, but cannot join the others: %s", process, why);
    return why ? NULL : mpi;
}
