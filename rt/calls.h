/* Finds the functions that programs call, and calls them. Nothing here locks or allocates. */
#ifndef WEFT_RT_CALLS_H
#define WEFT_RT_CALLS_H

#include "rt/pool.h"
#include "rt/walker.h"
#include "weft/call.h"

/* A name that wf_register_call was given. It lasts as long as the process. */
typedef struct registered_call registered_call;

/* What a call's name stands for: one of the two. */
typedef struct {
    wf_call_fn *builtin;
    const registered_call *registered;
} call_binding;

/* A built-in function's `user` is NULL, or else the threads among which it may share its work. */
typedef struct {
    __typeof__(pool_run) *run; /* for those that cannot link to it */
    pool *workers;
    int count;
} call_threads;

bool call_is_registered(const char *name);
wf_status call_bind_registered(const char *name, call_binding *binding);

/* Fills the frame's `message` and a registered `user`, and runs the function. If a user's function
 * fails, the message starts with `source`, which says where the call is written, and may be empty.
 */
wf_status call_invoke(call_binding binding, const char *source, wf_call_frame *frame);

/* Fills `buffers` with the types and addresses of a STEP_CALL's, and returns a frame over them. */
wf_call_frame call_frame_of(const walker *run, const program_step *step, wf_buffer *buffers);

/* Where wf_builtin_print sends a line: to standard output. */
void print_line(void *user, const char *line, size_t size);

#endif
