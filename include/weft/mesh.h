/* Meshes of devices, arrays that are sharded over them, and jits that run on them.
 *
 * A spec gives each dimension its mesh axes: "data,_,model", where `_` is whole and `data+model` is
 * both. Dimensions past its end are whole, so "" is replicated. A dimension of n cut k ways has
 * blocks of ceil(n / k); the last ones may be short or empty. A position counts a mesh's devices in
 * row-major order. For meshes that span processes, see cluster.h. */
#ifndef WEFT_MESH_H
#define WEFT_MESH_H

#include "weft/jit.h"

typedef struct wf_mesh wf_mesh; /* borrowed: it lasts as long as its context */

/* Lays `axes`, such as "data=2,model=4", over `count` distinct devices of one kind. With 0 and NULL
 * it takes the first devices of the default kind, equally many from each process if it can. The
 * same axes and devices give the same pointer. */
WF_API wf_mesh *wf_mesh_get(wf_context *context, const char *axes, int count,
                            wf_device *const *devices);

WF_API const char *wf_mesh_axes(const wf_mesh *mesh); /* borrowed */
WF_API int wf_mesh_size(const wf_mesh *mesh);         /* -1 for NULL */
WF_API wf_device *wf_mesh_device(const wf_mesh *mesh, int position);

/* Writes where the block at `position` starts in an array of that shape, and its size: `rank`
 * numbers each. */
WF_API wf_status wf_mesh_block(const wf_mesh *mesh, const char *spec, int rank, const int64_t *dims,
                               int position, int64_t *starts, int64_t *sizes);

/* A copy of any array, sharded or not, laid out by `spec`. Data go from device to device. Of a
 * placeholder it makes a sharded placeholder. wf_array_to_host and wf_array_put go back. */
WF_API wf_array *wf_array_shard(const wf_array *array, wf_mesh *mesh, const char *spec);

/* An array of that type from copies of its blocks: one for each position, with the size that
 * wf_mesh_block gives, on any device. Those of other processes' devices are not read, and may be
 * NULL. Positions that hold the same block must be given the same elements. */
WF_API wf_array *wf_array_from_shards(wf_mesh *mesh, const char *spec, wf_dtype dtype, int rank,
                                      const int64_t *dims, wf_array *const *shards);

/* A copy of one block, committed to its device, which must be this process's. */
WF_API wf_array *wf_array_get_shard(const wf_array *array, int position);

/* Those two with no copy: the result shares the memory of the arrays given, which may be released.
 * Only a block that is short, or is given on another device than its own, is copied. Donating an
 * array leaves those that share with it as they are, at the cost of a copy while there are any. */
WF_API wf_array *wf_array_wrap_shards(wf_mesh *mesh, const char *spec, wf_dtype dtype, int rank,
                                      const int64_t *dims, wf_array *const *shards);
WF_API wf_array *wf_array_view_shard(const wf_array *array, int position);

/* Borrowed, and NULL for an array that is not sharded. */
WF_API wf_mesh *wf_array_mesh(const wf_array *array);
WF_API const char *wf_array_spec(const wf_array *array);
WF_API const char *wf_array_unreduced(const wf_array *array); /* see wf_jit_set_by_shards */

/* A drawing in text of which device holds which block. */
WF_API char *wf_array_picture(const wf_array *array);

/* The jit runs on `mesh` and brings its arguments there. It may be moved between calls, and keeps
 * what it compiled for each mesh. Without one it runs on the mesh of its first sharded
 * argument. This undoes wf_jit_set_device, and that undoes this. A jit made from text keeps the
 * text's meshes, and takes only the devices. */
WF_API wf_status wf_jit_set_mesh(wf_jit *jit, wf_mesh *mesh);

/* Specs, separated by semicolons: one for each position, "data,_; _; model", or by group or
 * position, "params=_; batch=data", where one bare spec stands for the rest. `?` leaves a dimension
 * to the partitioner. An argument with no spec keeps the sharding that it comes with, and a result
 * with none gets what suits the program. Either text may be NULL. Call it after wf_jit_set_groups
 * and before the first use. */
WF_API wf_status wf_jit_set_shardings(wf_jit *jit, const char *arguments, const char *results);

/* If `strict` is not 0, compiling fails where it would gather the whole of a sharded value on every
 * device unasked. Call it before the first use. */
WF_API wf_status wf_jit_set_strict(wf_jit *jit, int strict);

/* For a caller that holds the blocks itself, and uses wf_executable_call_shards. A sharding that
 * the partitioner chooses for an argument or a result then cuts evenly, by whole axes. Where the
 * text gives one unreduced axes, devices along those take or give terms of the array, and not
 * copies; wf_array_unreduced of its placeholder names them, as "a+b" or "_". Call it before the
 * first use. */
WF_API wf_status wf_jit_set_by_shards(wf_jit *jit);

/* Traces now, and compiles in the background, what a call with such arguments will run once the jit
 * has moved to `mesh`. That call waits if need be, and reports any failure to compile. */
WF_API wf_status wf_jit_prepare(wf_jit *jit, wf_mesh *mesh, wf_array *const *in,
                                const void *statics, size_t size);

#endif
