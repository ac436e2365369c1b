/* Sharding inside a traced function. Failures stick to the trace.
 *
 * A mesh is text, "data=2,model=4", over the jit's devices in order; NULL is the jit's own mesh,
 * or inside a wf_shard_map, its mesh.
 * A spec such as "data,_" gives the mesh axes that split each dimension. Lists of specs are written
 * as wf_vmap's axes are: "data,_; _" or "params=_; batch=data". */
#ifndef WEFT_PARALLEL_H
#define WEFT_PARALLEL_H

#include "weft/trace.h"

/* x, which the partitioner must lay out as the spec says. Inside the next three, the spec may
 * name only the axes that they leave automatic. */
WF_API wf_value wf_constrain(wf_value x, const char *mesh, const char *spec);

/* Runs the function on each device's block of the arguments, and joins the results' blocks. What
 * has no spec is whole on every device. It is an error if a result may differ along a mesh axis
 * that its spec leaves out. Inside wf_shard_map_over, it maps over the axes that are left. */
WF_API void wf_shard_map(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                         wf_value *out, const char *mesh, const char *in_specs,
                         const char *out_specs);

/* The same over some axes of the mesh, such as "stage" or "stage+data", which are all that its
 * specs may name. The others stay automatic: the function sees arrays that are whole along them,
 * which the partitioner splits, and it may constrain them or map over them in turn. */
WF_API void wf_shard_map_over(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                              wf_value *out, const char *mesh, const char *axes,
                              const char *in_specs, const char *out_specs);

/* wf_vmap, with one row on each device of the mesh, or along the axes that are left of it. */
WF_API void wf_pmap(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                    wf_value *out, const char *mesh, const char *in_axes, const char *out_axes);

/* The rest are for use inside those three, along manual axes. `axes` is "data" or "data+model", and
 * a device's index along several is row-major. */
WF_API wf_value wf_axis_index(const char *axes); /* i32 */
WF_API int64_t wf_axis_size(const char *axes);   /* 1 after an error */

/* The gradient for a value that is the same along an axis is already summed over that axis, and
 * summing or averaging it again is an error. */
WF_API wf_value wf_psum(wf_value x, const char *axes);
WF_API wf_value wf_pmean(wf_value x, const char *axes);
WF_API wf_value wf_pmax(wf_value x, const char *axes);
WF_API wf_value wf_pmin(wf_value x, const char *axes);

/* x, marked as a value that may differ along `axes`. The gradient for the marked value is not
 * summed over them: each device gets that of its own loss. */
WF_API wf_value wf_pvary(wf_value x, const char *axes);

/* The devices' blocks joined along `axis`; and their sum, of which each keeps its part of `axis`.
 */
WF_API wf_value wf_all_gather(wf_value x, const char *axes, int axis);
WF_API wf_value wf_psum_scatter(wf_value x, const char *axes, int axis);

/* Device i gets the i-th part along `split_axis` from each, joined along `join_axis`. */
WF_API wf_value wf_all_to_all(wf_value x, const char *axes, int split_axis, int join_axis);

/* Device i sends x to device targets[i], or to none if that is -1. `count` is the axes' size. A
 * device that is sent nothing gets zeros. */
WF_API wf_value wf_ppermute(wf_value x, const char *axes, int count, const int64_t *targets);

#endif
