/* The threads of a sharded call: a participant for each of this process's devices, the caller in
 * the first. Each call has a team to itself, and devices are never locked, so calls on overlapping
 * meshes cannot wait for each other. A context keeps idle teams, and their threads, for later
 * calls. */
#ifndef WEFT_RUNTIME_SHARDED_TEAM_H
#define WEFT_RUNTIME_SHARDED_TEAM_H

#include "runtime/cluster/cluster.h"
#include "runtime/sharded/mesh.h"

/* Host memory that only grows, and lasts as long as its participant. */
typedef struct {
    char *at;
    int64_t bytes;
} scratch;

typedef struct participant {
    _Alignas(CACHE_LINE) communicator base; /* its partition is its position in the mesh */
    const wf_mesh *mesh;
    wf_device *device;

    /* Of the collective under way. Its other members may read these between two meetings. */
    const program_step *step;
    const char *name;
    void *const *buffers; /* inputs, then outputs */

    scratch addresses, staging, relay, mirror;
    message_batch messages;
    struct courier *courier; /* NULL until a collective has been started */

    /* The rest is the team's own. */
    struct team *team;
    pthread_t thread;
    _Atomic uint32_t *arrivals; /* at meetings with each other participant */
    _Alignas(CACHE_LINE) _Atomic uint32_t asleep;
    struct participant *_Atomic watched; /* the last that it slept for, whose end must wake it */
    _Atomic int watchers;
    _Alignas(CACHE_LINE) _Atomic uint32_t ordered, finished; /* the numbers of calls */
} participant;

/* Runs `work` in every participant and returns when all have ended, with the first failure. A
 * failure makes meetings with that participant, and the messages of other processes, fail too. */
wf_status team_run(const wf_mesh *mesh, wf_status (*work)(participant *self, void *data),
                   void *data);

/* Waits until each of those partitions that is in this process has called this for `self` as often.
 * What they wrote before is then visible. If one ends without coming, it fails for all the others;
 * otherwise it fails only past the deadline. */
wf_status team_meet(participant *self, ir_ints partitions);

/* NULL for a partition of another process. */
participant *team_participant(const participant *self, int64_t partition);

/* At least that much, aligned to a cache line, with the old contents lost; or NULL with the error
 * set. */
void *scratch_reserve(scratch *memory, int64_t bytes);

void team_release_idle(wf_context *context);

#endif
