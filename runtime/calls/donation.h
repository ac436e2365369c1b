/* Donated arguments: seeing that a program may overwrite them, and marking them as spent. These
 * are only for an executable that donates something. */
#ifndef WEFT_RUNTIME_CALLS_DONATION_H
#define WEFT_RUNTIME_CALLS_DONATION_H

#include "runtime/calls/call.h"

/* False for most calls, which can then skip donation_separate. */
static inline bool donation_may_be_seen(const device_call *call) {
    for (int i = 0; i < call->argument_count; i++)
        if (!array_owns_memory_alone(call->arguments[i])) return true;
    return false;
}

/* Replaces with a copy each donated argument whose memory another array can see. `addresses` are
 * the arguments', and are kept up to date. */
wf_status donation_separate(device_call *call, void **addresses);

/* Marks the donated ones of `in`, or refuses and marks none. */
wf_status donation_mark(const wf_executable *executable, wf_array *const *in);
void donation_undo(const wf_executable *executable, wf_array *const *in);

/* For a run on the caller's buffers, where no copy can be made. */
wf_status donation_refuse_overlap(const wf_executable *executable, void *const *addresses);

/* Whether such a run was given, for a result, a donated argument's memory in which the program does
 * not leave that result. */
bool donation_is_in_the_way(const wf_executable *executable, void *const *arguments,
                            void *const *results);

#endif
