/* Keeps contexts usable in a child of fork, whatever the parent's other threads were doing.
 *
 * A fork first takes every lock of every context, so the child finds none of them held and nothing
 * half changed. What owns threads notices fork_generation by itself. GPUs and other processes stay
 * with the parent: in the child, using them is an error and releasing them does nothing. */
#ifndef WEFT_RUNTIME_OBJECTS_FORK_H
#define WEFT_RUNTIME_OBJECTS_FORK_H

#include "weft/context.h"

/* A context is watched from when it is made until its release begins. */
void fork_watch(wf_context *context);
void fork_unwatch(wf_context *context);

/* Calls `visit` for each, with its mutex held. */
void fork_visit_contexts(void (*visit)(const wf_context *context, void *data), void *data);

/* Forks wait between these, which surround work under locks that are not ours to take, such as
 * LLVM's. They nest. No lock of a context is held at the first, and no user's code runs inside. */
void fork_hold_off(void);
void fork_allow(void);

/* error_try between those two. */
wf_status fork_hold_off_and_try(void (*body)(void *data), void *data);

#endif
