/* Which processes are in a job that has no MPI. They settle that in a meeting: each visits the door
 * of the first, which answers all with the roster. Data never pass this way; the roster has each
 * one's address under UCX, and each roster has new ones, so no message outlives it. */
#ifndef WEFT_RUNTIME_CLUSTER_MEETING_MEMBERSHIP_H
#define WEFT_RUNTIME_CLUSTER_MEETING_MEMBERSHIP_H

#include "runtime/cluster/coordinator.h"
#include "runtime/cluster/transport.h"
#include "runtime/objects/context.h"

typedef struct membership membership;

/* Founds the job with the others, or waits to be let into it. NULL with the error set on failure.
 * Whatever happens, the caller closes `job`. */
membership *membership_join(const wf_context *context, const ucx_module *ucx, coordinator plan,
                            transport_job *job);

/* Forms the next roster, of the processes that live and those that wait to join. */
wf_status membership_renew(membership *self, int64_t step);

void membership_abort_others(membership *self, int exit_status);
void membership_release(membership *self);         /* accepts NULL */
void membership_leave_to_parent(membership *self); /* in a child of fork */

/* Whether another process has gone to a meeting, so that waiting for its messages is in vain. */
bool membership_is_summoned(const membership *self);

/* Whether that process is known to have ended: its host says that nobody has its port. */
bool membership_has_gone(const membership *self, int process);

/* From the latest roster: a number that a process keeps for life, and the least step. */
uint64_t membership_identity(const membership *self, int process);
int64_t membership_step(const membership *self);

/* How many processes wait at this one's door to be let in. */
int membership_newcomers(membership *self);

#endif
