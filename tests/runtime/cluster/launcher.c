/* Which launcher started a process, from the variables that each sets. */
#include "runtime/cluster/launcher.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#define STEP "SLURM_STEP_NUM_TASKS="
#define HYDRA "MPI_LOCALNRANKS=1"

Test(launcher, the_innermost_one_counts_the_tasks) {
    static const struct {
        const char *variables[4], *name;
        int tasks;
    } cases[] = {
        {{"SLURM_NTASKS=4"}, "none", 1},
        {{STEP "4"}, "srun", 4},
        {{STEP "4", "PMI_SIZE=4"}, "srun", 4},
        {{STEP "4", "PMI_SIZE=1", "PMIX_NAMESPACE=slurm.pmix.7.1"}, "srun", 4},
        {{STEP "1", "OMPI_COMM_WORLD_SIZE=4"}, "mpirun", 4},
        {{"PMI_SIZE=4"}, "mpiexec", 4},
        {{STEP "1", "PMI_SIZE=4"}, "mpiexec", 4},
        {{STEP "2", "PMI_SIZE=4", HYDRA, "PMIX_NAMESPACE=slurm.pmix.7.1"}, "mpiexec", 4},
        {{STEP "2", "PMI_SIZE=2", HYDRA}, "mpiexec", 2},
        {{STEP "2", "PMI_SIZE=1", HYDRA}, "mpiexec", 1},
        {{STEP "1", "PMI_PORT=node:1", HYDRA}, "mpiexec", LAUNCHER_UNCOUNTED},
        {{STEP "1", "MV2_COMM_WORLD_SIZE=4"}, "mpirun_rsh", 4},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        clearenv();
        for (int k = 0; k < 4 && cases[i].variables[k]; k++) putenv((char *)cases[i].variables[k]);
        launcher found = launcher_find(false);
        cr_assert_eq(found.tasks, cases[i].tasks, "case %zu", i);
        cr_assert_str_eq(found.name ? found.name : "none", cases[i].name, "case %zu", i);
    }
}
