/* A jit compiles a function once for each signature that it is called with, and runs it.
 *
 * Set a jit up (its name, groups, donation, constants and bounds) before its first use; after that
 * those calls fail. Where a function takes `statics` and `size`, they are the static argument, or
 * NULL and 0.
 */
#ifndef WEFT_JIT_H
#define WEFT_JIT_H

#include "weft/array.h"

typedef struct wf_jit wf_jit;

/* `fn` is traced on the thread that meets a new signature. `user` is no part of the signature. */
WF_API wf_jit *wf_jit_create(wf_context *context, wf_fn *fn, int n_in, int n_out, void *user);

/* From `size` bytes of StableHLO, which are read at once: text, portable bytecode, or what
 * jax.export serialises. `file`, or NULL, names them in errors. */
WF_API wf_jit *wf_jit_from_text(wf_context *context, const char *source, size_t size,
                                const char *file);

WF_API void wf_jit_release(wf_jit *jit);

/* For messages, logs, dumps and profiles. */
WF_API wf_status wf_jit_set_name(wf_jit *jit, const char *name);

/* Pins the jit: it runs on `device` and brings its arguments there. It may be moved between calls.
 */
WF_API wf_status wf_jit_set_device(wf_jit *jit, wf_device *device);

/* Undoes wf_jit_set_device and wf_jit_set_mesh: its arguments place each later call. */
WF_API wf_status wf_jit_unpin(wf_jit *jit);

/* Names every argument and every result: "params=40,moments=80,step", where a bare name is a group
 * of one. Either text may be NULL. */
WF_API wf_status wf_jit_set_groups(wf_jit *jit, const char *arguments, const char *results);

/* Lets calls reuse the memory of some arguments, chosen by group, position or range:
 * "params,7,9:12". Such an array must still be released; any other use after the call is an error.
 */
WF_API wf_status wf_jit_donate(wf_jit *jit, const char *arguments);

/* Promises that the arrays passed as some arguments, chosen as for wf_jit_donate, never change,
 * even if they are wrapped. What a CPU makes from them alone, such as packed weights, is then kept
 * until the array is released. Each call may still pass other arrays. See docs/constants.md. */
WF_API wf_status wf_jit_set_constant(wf_jit *jit, const char *arguments);

/* Lets one axis of some arguments, chosen as for wf_jit_donate, have any size up to `bound` with no
 * new compile. The function is still traced for each new size, and near the bound too. A call with
 * a larger size is refused. See docs/sizes.md. */
WF_API wf_status wf_jit_set_bound(wf_jit *jit, const char *arguments, int axis, int64_t bound);

WF_API int wf_jit_argument_count(const wf_jit *jit); /* -1 for NULL */
WF_API int wf_jit_result_count(const wf_jit *jit);

/* For a jit made from text: a borrowed placeholder with the type that the program declares.
 * A symbolic size is -1. */
WF_API wf_array *wf_jit_argument(const wf_jit *jit, int index);

/* Results are new references, and all NULL after a failure. A refused call consumes nothing; one
 * that fails as it runs may have consumed its donated arguments. */
WF_API wf_status wf_jit_call(wf_jit *jit, wf_array *const *in, wf_array **out);

/* The `size` bytes at `statics` are part of the signature, padding included. The function reads
 * them with wf_static_argument. */
WF_API wf_status wf_jit_call_static(wf_jit *jit, wf_array *const *in, wf_array **out,
                                    const void *statics, size_t size);

/* One step of a jit whose arguments are all in groups; `groups` has a list of arrays for each.
 * Results in a group with the name of an argument group replace those arrays, which are released.
 * The other results go to `out`, in order. After a failure the lists are as they were. */
WF_API wf_status wf_jit_update(wf_jit *jit, wf_array **const *groups, wf_array **out);

/* Calls a jit inside a trace, where it is inlined. It is a wf_fn whose `user` is the wf_jit. If
 * that is pinned to a CPU, its part runs there; a pin to other GPUs than the caller's is refused.
 */
WF_API void wf_jit_inline(const wf_value *in, wf_value *out, void *jit);

/* How many programs have missed the memory cache. Sizes within a bound share one. */
WF_API int64_t wf_jit_compile_count(const wf_jit *jit);

/* The program for these arguments as text, at the stage "simplified", "propagated", "spmd",
 * "fused", "kernels", "llvm", "asm" or "ptx". `arch` is NULL, or a processor such as "x86-64-v3" or
 * "sm_90". It needs no device. Arguments may be placeholders, and for a jit made from text `in` may
 * be NULL. */
WF_API char *wf_jit_lower(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                          const char *stage, const char *arch);

/* How the program for these arguments, which are as for wf_jit_lower, is spread over its mesh: the
 * shardings of its arguments and results, each collective with its axes, bytes, source line and
 * reason, and the memory of a device. It needs no device. */
WF_API char *wf_jit_explain(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                            wf_format format);

#endif
