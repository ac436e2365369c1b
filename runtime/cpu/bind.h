/* Binds the names that programs call to functions on the host. */
#ifndef WEFT_RUNTIME_CPU_BIND_H
#define WEFT_RUNTIME_CPU_BIND_H

#include "rt/calls.h"

/* To a built-in function, or else to a registered one. */
wf_status bind_host_call(const char *name, call_binding *binding);

/* Whether bind_host_call would succeed. */
bool can_call_on_host(const char *name);

/* Binds the name and calls it, as call_invoke does. */
wf_status call_on_host(const char *name, const char *source, wf_call_frame *frame);

#endif
