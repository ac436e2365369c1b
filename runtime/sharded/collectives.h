/* How a kind of device does collectives. Every function is called on the participant's own thread,
 * by all members of a group at about the same time, with the participant's `step` and `name` set.
 */
#ifndef WEFT_RUNTIME_SHARDED_COLLECTIVES_H
#define WEFT_RUNTIME_SHARDED_COLLECTIVES_H

#include "program/collective.h"
#include "runtime/sharded/team.h"

/* `buffers` are the inputs and then the outputs, on the participant's device. The work may be
 * queued. */
typedef wf_status collective_runner(participant *self, const collective *op, void *const *buffers);

/* For host memory: devices of this process read each other's buffers, and the rest send messages.
 */
collective_runner collective_on_host;

/* For any memory: copies to the host, does the above, and copies back. */
collective_runner collective_through_host;

/* Between two meetings: whether the peer is at the same step. */
wf_status collective_check_peer(const participant *self, const participant *peer);

/* What a backend may bring in place of those two. */
typedef struct collective_backend {
    /* Around a whole call, on the caller's thread, once the processes have agreed to make it: to
     * set up communicators, and to keep calls that share devices in one order. `end` follows a
     * `begin` that succeeded. */
    wf_status (*begin)(const wf_mesh *mesh);
    void (*end)(const wf_mesh *mesh, bool failed);
    collective_runner *run;
} collective_backend;

/* A participant's communicator does this. */
wf_status collective_run_step(communicator *base, const walker *run, const program_step *step);

#endif
