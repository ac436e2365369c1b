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

/* The same, with the same bits, in a logarithmic number of rounds. The above chooses it where
 * collective_wants_rounds says so, which it does for all members or for none. */
collective_runner collective_in_rounds;
bool collective_wants_rounds(const wf_mesh *mesh, const collective *op);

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
    /* As `run`, but later work need not follow it until `wait` has left no more than that many. */
    collective_runner *start;
    wf_status (*wait)(participant *self, int left_running);
} collective_backend;

/* The step's buffers as they are now, kept in `list`; or NULL with the error set. */
void **collective_addresses(scratch *list, const walker *run, const program_step *step);

/* Does a step's collective by the device's own means. */
wf_status collective_do(participant *self, const program *compiled, const program_step *step,
                        void *const *buffers);

/* A participant's communicator does this. */
wf_status collective_run_step(communicator *base, const walker *run, const program_step *step);

#endif
