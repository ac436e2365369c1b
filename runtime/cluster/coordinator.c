/* Reads a job's address, size and rank from Weft's settings, JAX's launch variables and Slurm's. */
#include "runtime/cluster/coordinator.h"

#include "support/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A step's port is among these, which are below those that Linux deals out. */
enum { SLURM_FIRST_PORT = 20000, SLURM_PORTS = 10000, SLURM_PORTS_A_JOB = 61 };

typedef struct {
    const char *name;
    const char *value; /* NULL if unset or empty */
} variable;

static variable from_environment(const char *name) {
    const char *value = secure_getenv(name);
    return (variable){name, value && *value ? value : NULL};
}

static bool is_one(variable count) {
    return count.value && !strcmp(count.value, "1");
}

bool coordinator_is_in_settings(const settings *given) {
    bool says_alone = given->processes && !strcmp(given->processes, "1") &&
                      (!given->process || !strcmp(given->process, "0"));
    return given->coordinator || (!says_alone && (given->processes || given->process));
}

/* Other launchers set NNODES and NODE_RANK too, and JAX takes a port by itself under Slurm. */
bool coordinator_is_in_jax_variables(void) {
    variable nodes = from_environment("NNODES");
    if (is_one(nodes)) return false;
    if (from_environment("JAX_COORDINATOR_IP").value) return true;
    return nodes.value && from_environment("JAX_COORDINATOR_PORT").value;
}

/* `cause` is why it is needed. */
static const char *required(variable needed, const char *cause) {
    if (!needed.value) error_raise(WF_ERROR_CLUSTER, "%s, but %s is not set", cause, needed.name);
    return needed.value;
}

static bool read_number(const char *digits, long least, long most, int *number) {
    char *rest;
    long value = strtol(digits, &rest, 10);
    *number = (int)value;
    return rest != digits && !*rest && value >= least && value <= most;
}

static int number_in(variable given, long least, long most, const char *cause) {
    int number;
    if (!read_number(required(given, cause), least, most, &number))
        error_raise(WF_ERROR_CLUSTER, "%s=%s: expected a number from %ld to %ld", given.name,
                    given.value, least, most);
    return number;
}

static const char *without_brackets(arena *memory, const char *host, size_t length) {
    bool has_brackets = length > 2 && host[0] == '[' && host[length - 1] == ']';
    if (has_brackets) return arena_format(memory, "%.*s", (int)length - 2, host + 1);
    return arena_format(memory, "%.*s", (int)length, host);
}

static void read_address(arena *memory, const char *address, coordinator *found) {
    const char *colon = strrchr(address, ':');
    if (!colon || colon == address || !read_number(colon + 1, 1, UINT16_MAX, &found->port))
        error_raise(WF_ERROR_CLUSTER,
                    "WEFT_COORDINATOR=%s: expected HOST:PORT, with a port from 1 to 65535",
                    address);
    found->host = without_brackets(memory, address, (size_t)(colon - address));
}

/* "gpu[08-11,20]-ib,cpu3" begins with "gpu08-ib". */
static const char *first_host(arena *memory, const char *list) {
    text host = {.memory = memory};
    for (const char *at = list; *at && *at != ','; at++) {
        if (*at != '[') {
            text_append(&host, at, 1);
            continue;
        }
        text_append(&host, at + 1, strspn(at + 1, "0123456789"));
        if (!(at = strchr(at, ']'))) break;
    }
    return text_string(&host);
}

/* Two steps on one node may be dealt the same port, so the step's name stands in for a secret. */
static void find_slurm_address(arena *memory, const char *cause, coordinator *found) {
    int job = number_in(from_environment("SLURM_JOB_ID"), 0, INT_MAX, cause);
    int step = number_in(from_environment("SLURM_STEP_ID"), 0, INT_MAX, cause);
    if (is_one(from_environment("SLURM_STEP_NUM_NODES")))
        found->host = "127.0.0.1";
    else
        found->host = first_host(memory, required(from_environment("SLURM_STEP_NODELIST"), cause));
    variable port = from_environment("JAX_COORDINATOR_PORT");
    if (port.value)
        found->port = number_in(port, 1, UINT16_MAX, cause);
    else
        found->port =
            SLURM_FIRST_PORT + (int)(((int64_t)job * SLURM_PORTS_A_JOB + step) % SLURM_PORTS);
    found->secret = arena_format(memory, "%s in step %d.%d", found->secret, job, step);
}

static const char *is_set(arena *memory, const char *name) {
    return arena_format(memory, "%s is set, which asks for a job of several processes", name);
}

/* The count and the rank always come from one source, since NNODES need not count Slurm's tasks. */
static void read_place(variable count, variable rank, const char *cause, coordinator *found) {
    variable tasks = from_environment("SLURM_STEP_NUM_TASKS");
    if (!count.value && !rank.value && tasks.value) {
        count = tasks;
        rank = from_environment("SLURM_PROCID");
    }
    found->size = number_in(count, 1, MOST_PROCESSES, cause);
    found->process = number_in(rank, 0, found->size - 1, cause);
}

static void find_in_settings(arena *memory, const settings *given, coordinator *found) {
    variable address = {"WEFT_COORDINATOR", given->coordinator};
    variable count = {"WEFT_PROCESSES", given->processes}, rank = {"WEFT_PROCESS", given->process};
    const char *cause = is_set(memory, address.value ? address.name
                                       : count.value ? count.name
                                                     : rank.name);
    read_address(memory, required(address, cause), found);
    if (rank.value && !strcmp(rank.value, "new"))
        found->process = PROCESS_NEW;
    else
        read_place(count, rank, cause, found);
}

static void find_in_jax_variables(arena *memory, coordinator *found) {
    variable host = from_environment("JAX_COORDINATOR_IP");
    variable port = from_environment("JAX_COORDINATOR_PORT");
    const char *cause = is_set(memory, host.value ? host.name : port.name);
    const char *name = required(host, cause);
    found->host = without_brackets(memory, name, strlen(name));
    found->port = number_in(port, 1, UINT16_MAX, cause);
    read_place(from_environment("NNODES"), from_environment("NODE_RANK"), cause, found);
}

static void find_in_slurm_step(arena *memory, coordinator *found) {
    const char *cause = "this is one of several tasks from srun, which needs srun --mpi=pmix, "
                        "WEFT_COORDINATOR or the step's own variables";
    read_place((variable){0}, (variable){0}, cause, found);
    find_slurm_address(memory, cause, found);
}

coordinator coordinator_find(arena *memory, const settings *given) {
    coordinator found = {.secret = given->secret ? given->secret : ""};
    if (coordinator_is_in_settings(given))
        find_in_settings(memory, given, &found);
    else if (coordinator_is_in_jax_variables())
        find_in_jax_variables(memory, &found);
    else
        find_in_slurm_step(memory, &found);
    return found;
}
