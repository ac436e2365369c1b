/* Reading a wf_axes. */
#ifndef WEFT_TRACER_OPS_AXES_H
#define WEFT_TRACER_OPS_AXES_H

#include "tracer/arrays.h"

/* The axes, from 0 and ascending, among `rank`. */
ir_ints axes_list(wf_axes axes, int rank);
ir_ints axes_list_without_keep(wf_axes axes, int rank); /* refuses wf_keep */
bool axes_are_kept(wf_axes axes);

#endif
