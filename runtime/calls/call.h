/* One device's part of a call: its arguments brought there, its results and its workspace.
 *
 *     prepare -> backend->run(&call.run) -> take_results -> end
 *
 * Nothing is consumed before the run, and `end` must follow `prepare` whatever happens. */
#ifndef WEFT_RUNTIME_CALLS_CALL_H
#define WEFT_RUNTIME_CALLS_CALL_H

#include "runtime/jit/executable.h"

enum { CALL_ROOM_BYTES = 2048 };

/* Memory for the length of a call: inside the struct if it fits, and otherwise from a heap. */
typedef struct {
    _Alignas(PROGRAM_ALIGNMENT) char inside[CALL_ROOM_BYTES];
    wf_array *borrowed;
} call_room;

/* NULL with the error set on failure. A zero `bytes` fits on any device. */
void *room_take(call_room *room, wf_device *device, int64_t bytes);
void room_give(call_room *room);

typedef struct {
    call_room lists, workspace;
    wf_array *host_workspace; /* NULL if the program needs none */
    device_run run;           /* the caller may add peers or timings */
    const wf_executable *executable;
    wf_array *const *given;
    bool holds_kept_values;
    wf_array **arguments, **results;  /* an argument is the given one, or a copy on the device */
    int argument_count, result_count; /* made so far */
} device_call;

/* `in` are ready, unsharded arrays of the types that one device computes on. */
wf_status device_call_prepare(device_call *call, const wf_executable *executable, wf_device *device,
                              loaded_program *loaded, wf_array *const *in);

/* After a good run. A result that was left in a donated argument takes that array's buffer. */
void device_call_take_results(device_call *call, wf_array **out, bool committed);
void device_call_end(device_call *call);

/* A whole call, on checked arguments. `commits` says whether the results are committed. `timings`
 * is NULL, or has one for each step. `out` is written only on success. */
wf_status executable_call(const wf_executable *executable, wf_array *const *in, wf_array **out,
                          bool commits, step_timing *timings);

#endif
