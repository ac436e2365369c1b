/* Derivatives and batching. Each traces `function` once, in place, and they compose in any order.
 * Outer values that the function uses are constants to it. Failures stick to the trace.
 *
 * A selection is text, such as "params" or "0,2:5", made of groups, positions and ranges; NULL is
 * every argument. A function inherits each named group whose values are passed to it. */
#ifndef WEFT_TRANSFORM_H
#define WEFT_TRANSFORM_H

#include "weft/trace.h"

/* The gradient of the function's one result, a float scalar, for each selected argument in turn. */
WF_API void wf_grad(wf_fn *function, void *user, int n_in, const wf_value *in,
                    const char *selection, wf_value *gradients);

/* The gradient of out[0], with all the results. */
WF_API void wf_value_and_grad(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                              wf_value *out, const char *selection, wf_value *gradients);

/* Forward mode. An argument whose tangent is no value is held constant. */
WF_API void wf_jvp(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                   wf_value *out, const wf_value *tangents, wf_value *out_tangents);

/* Reverse mode. wf_vjp gives the results, and a value that only wf_pullback takes. That maps a
 * cotangent for each result, where no value is zero, to one for each selected argument. */
WF_API wf_value wf_vjp(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                       wf_value *out, const char *selection);
WF_API void wf_pullback(wf_value pullback, const wf_value *cotangents, wf_value *gradients);

/* Calls `function`, and has reverse mode keep only its arguments and compute the rest again on the
 * way back, as jax.checkpoint does. Sharded weights are gathered again there too. */
WF_API void wf_remat(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                     wf_value *out);

/* The same value, kept in the GPU's pinned host memory or in its own. Reverse mode moves the
 * cotangent the other way. On a CPU these do nothing. */
WF_API wf_value wf_to_host_memory(wf_value x);
WF_API wf_value wf_to_device_memory(wf_value x);

WF_API wf_value wf_stop_gradient(wf_value x);

/* Calls `function`, and has derivatives use `rule`, which takes the n_in arguments, then the n_out
 * results, then:
 *   wf_custom_jvp  a tangent for each argument. It gives one for each result, linear in those, and
 *                  serves both modes.
 *   wf_custom_vjp  a cotangent for each result. It gives one for each argument, and serves reverse
 *                  mode alone.
 * What a rule gives for an integer is ignored. */
WF_API void wf_custom_jvp(wf_fn *function, wf_fn *rule, void *user, int n_in, const wf_value *in,
                          int n_out, wf_value *out);
WF_API void wf_custom_vjp(wf_fn *function, wf_fn *rule, void *user, int n_in, const wf_value *in,
                          int n_out, wf_value *out);

/* Maps the function over an axis of its arguments. The axes are text with an entry for each
 * argument or result, "0; _; 1", where _ is not mapped; or with selections, "params=_; 0", where a
 * bare entry is for the rest. The default, also of NULL, is 0. */
WF_API void wf_vmap(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                    wf_value *out, const char *in_axes, const char *out_axes);

#endif
