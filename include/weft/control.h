/* Branches and loops that are decided at run time, and calls of your own functions.
 *
 * A body may use values of the functions around it, which it can reach through `user` or
 * wf_inputs. `in` and `out` may be the same array. Failures stick to the trace. */
#ifndef WEFT_CONTROL_H
#define WEFT_CONTROL_H

#include "weft/trace.h"

/* Runs one of the branches, whose results must agree in type. The condition and the index are
 * scalars, and an index out of range chooses the nearest branch. */
WF_API void wf_cond(wf_value condition, wf_fn *yes, wf_fn *no, void *user, int n_in,
                    const wf_value *in, int n_out, wf_value *out);
WF_API void wf_switch(wf_value index, int count, wf_fn *const *branches, void *user, int n_in,
                      const wf_value *in, int n_out, wf_value *out);

/* A loop's body takes the state and gives the next, of the same types. It is traced again if that
 * settles the type of a weakly typed initial value, or over which mesh axes the state varies. */

/* `condition` takes the state and gives one bool scalar. wf_grad cannot pass through this loop. */
WF_API void wf_while(wf_fn *condition, wf_fn *body, void *user, int n_state, const wf_value *in,
                     wf_value *out);

/* Counts from `first` to `limit` - 1; the body finds the counter in in[n_state]. wf_grad can pass
 * through if both bounds are wf_int numbers. */
WF_API void wf_fori(wf_value first, wf_value limit, wf_fn *body, void *user, int n_state,
                    const wf_value *in, wf_value *out);

/* The first n_state arguments and results are the state. The body sees one row of each other
 * argument at a time, and its other results are stacked. A `length` of -1 is the number of rows. */
WF_API void wf_scan(wf_fn *body, void *user, int n_in, const wf_value *in, int n_out, wf_value *out,
                    int n_state, int64_t length);
/* The same from the last row to the first. */
WF_API void wf_scan_reverse(wf_fn *body, void *user, int n_in, const wf_value *in, int n_out,
                            wf_value *out, int n_state, int64_t length);

/* Has the program call the function that wf_register_call gives `name`. The results have the types
 * of `like`, whose values are not used. The attribute is copied, and may be NULL if its size is 0.
 *
 * The function's results must depend on its operands and attribute alone: equal calls may be
 * merged, unused ones dropped, and one repeated on each device, or by wf_grad. */
WF_API void wf_call(const char *name, const void *attribute, size_t attribute_size, int n_in,
                    const wf_value *in, int n_out, const wf_value *like, wf_value *out);

/* The same for a function with effects. It runs exactly once each time that the program reaches it,
 * in order with prints and other ordered calls. */
WF_API void wf_call_ordered(const char *name, const void *attribute, size_t attribute_size,
                            int n_in, const wf_value *in, int n_out, const wf_value *like,
                            wf_value *out);

#endif
