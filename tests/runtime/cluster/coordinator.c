/* Where a job meets and who this process is, from the variables that launchers set. */
#include "runtime/cluster/coordinator.h"

#include "runtime/objects/api.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WEFT "WEFT_COORDINATOR=Head:99 "
#define JAX "JAX_COORDINATOR_IP=10.0.0.1 JAX_COORDINATOR_PORT=2222 "
#define STEP "SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=5 SLURM_JOB_ID=2 SLURM_STEP_ID=1 "

static char outcome[256];

static void find(arena *memory, void *variables) {
    clearenv();
    for (char *rest = arena_format(memory, "%s", (char *)variables); rest && *rest;) {
        char *value = strsep(&rest, " "), *name = strsep(&value, "=");
        setenv(name, value, 1);
    }
    settings given = settings_read(memory, NULL);
    strcpy(outcome, "alone");
    bool asks = coordinator_is_in_settings(&given) || coordinator_is_in_jax_variables();
    if (!asks && !getenv("SLURM_STEP_NUM_TASKS")) return;
    coordinator found = coordinator_find(memory, &given);
    snprintf(outcome, sizeof outcome, "%d of %d at %s port %d", found.process, found.size,
             found.host, found.port);
}

Test(coordinator, variables_give_a_place_or_say_what_is_wrong) {
    static const struct {
        const char *variables, *expected;
    } cases[] = {
        {WEFT "WEFT_PROCESSES=3 WEFT_PROCESS=2", "2 of 3 at head port 99"},
        {"WEFT_COORDINATOR=[::1]:99 WEFT_PROCESS=new", "-1 of 0 at ::1 port 99"},
        {WEFT JAX STEP "NNODES=2", "5 of 8 at head port 99"},
        {JAX "NNODES=2 NODE_RANK=1", "1 of 2 at 10.0.0.1 port 2222"},
        {JAX STEP "NNODES=2 NODE_RANK=1", "1 of 2 at 10.0.0.1 port 2222"},
        {JAX STEP, "5 of 8 at 10.0.0.1 port 2222"},
        {STEP "NNODES=2 SLURM_STEP_NODELIST=gpu[08-11,20]-ib,cpu3",
         "5 of 8 at gpu08-ib port 20123"},
        {STEP "SLURM_STEP_NODELIST=a,b[1-2] JAX_COORDINATOR_PORT=7", "5 of 8 at a port 7"},
        {STEP "SLURM_STEP_NUM_NODES=1", "5 of 8 at 127.0.0.1 port 20123"},

        {"NNODES=2 NODE_RANK=1", "alone"},
        {"JAX_COORDINATOR_PORT=2222", "alone"},
        {JAX "NNODES=1", "alone"},
        {"WEFT_PROCESSES=1 WEFT_PROCESS=0", "alone"},

        {"WEFT_PROCESS=1", "WEFT_COORDINATOR is not set"},
        {WEFT, "WEFT_PROCESSES is not set"},
        {WEFT STEP "WEFT_PROCESSES=2", "WEFT_PROCESS is not set"},
        {JAX "NNODES=2 NODE_RANK=", "NODE_RANK is not set"},
        {JAX "NODE_RANK=0", "NNODES is not set"},
        {"JAX_COORDINATOR_PORT=2222 NNODES=2 NODE_RANK=0", "JAX_COORDINATOR_IP is not set"},
        {"JAX_COORDINATOR_IP=a NNODES=2 NODE_RANK=0", "JAX_COORDINATOR_PORT is not set"},
        {JAX "NNODES=2 NODE_RANK=2", "NODE_RANK=2: expected a number from 0 to 1"},
        {WEFT "WEFT_PROCESSES=2x", "WEFT_PROCESSES=2x: expected a number"},
        {"WEFT_COORDINATOR=head", "expected HOST:PORT"},
        {"WEFT_COORDINATOR=head:65536", "expected HOST:PORT"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *found =
            with_arena(find, (void *)cases[i].variables) ? wf_last_error() : outcome;
        cr_assert(strstr(found, cases[i].expected), "%s: %s", cases[i].variables, found);
    }
}
