/* Arrays that lie in the corner of larger ones. */
#ifndef WEFT_RUNTIME_CALLS_PADDED_H
#define WEFT_RUNTIME_CALLS_PADDED_H

#include "runtime/jit/executable.h"

/* Makes a call's signature one for a bounded call, if it can be. */
void signature_use_bounds(signature *key);

/* executable_call, for an executable that passes its calls to a padded one. */
wf_status executable_call_padded(const wf_executable *executable, wf_array *const *in,
                                 wf_array **out, bool commits, step_timing *timings);

#endif
