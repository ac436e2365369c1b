/* Making events. */
#ifndef WEFT_RUNTIME_OBJECTS_EVENT_H
#define WEFT_RUNTIME_OBJECTS_EVENT_H

#include "runtime/objects/context.h"
#include "weft/event.h"

/* For all that has been queued on the chosen ones of `devices`, which are this process's and of one
 * kind. NULL with the error set on failure. */
wf_event *event_create(wf_device *const *devices, ir_ints chosen);

#endif
