/* A second thread for a participant, which does the collectives that its program has started while
 * the first goes on computing. It does them in order, in the participant's name, so the first
 * thread must wait for all of them before it does one itself. */
#ifndef WEFT_RUNTIME_SHARDED_COURIER_H
#define WEFT_RUNTIME_SHARDED_COURIER_H

#include "runtime/sharded/team.h"

/* Queues the step. The thread starts on first need. */
wf_status courier_start(participant *self, const walker *run, const program_step *step);

/* Waits until no more than that many are left, and reports the first failure. */
wf_status courier_wait(participant *self, int left_running);

/* After a call: skips what has not begun, waits for the rest, and forgets any failure. */
void courier_settle(participant *self);

/* `has_thread` is false in the child of a fork. */
void courier_release(participant *self, bool has_thread);

#endif
