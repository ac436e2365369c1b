/* An event stands for the end of work that devices have been given. Waiting for one does not wait
 * for what they are given later, except on GPUs that have worked with another process's. A CPU has
 * finished by the time that a call returns, so its events are always ready. */
#ifndef WEFT_EVENT_H
#define WEFT_EVENT_H

#include "weft/array.h"

typedef struct wf_event wf_event;

/* For all the work so far on the array's devices, which includes computing it. */
WF_API wf_event *wf_array_event(const wf_array *array);

WF_API wf_event *wf_event_retain(wf_event *event); /* one more reference to release */
WF_API void wf_event_release(wf_event *event);     /* does not wait, and stops nothing */

/* 1 if the work has ended, well or badly, and 0 if not; -1 for NULL. */
WF_API int wf_event_is_ready(const wf_event *event);

/* Returns when the work has ended, with any error that a GPU met on the way. */
WF_API wf_status wf_event_wait(const wf_event *event);

#endif
