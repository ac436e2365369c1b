/* Arrays: dense, row-major data on a device. Only donation (see jit.h) changes one.
 *
 * An array is committed if you chose its device, or if it came from a call that was pinned or had a
 * committed argument. Calls run where their committed arguments are. */
#ifndef WEFT_ARRAY_H
#define WEFT_ARRAY_H

#include "weft/context.h"
#include "weft/trace.h"

typedef struct wf_array wf_array;

/* A copy of `data`, on the default device and not committed. */
WF_API wf_array *wf_array_from_host(wf_context *context, wf_dtype dtype, int rank,
                                    const int64_t *dims, const void *data);

/* A copy of `data`, or zeros if that is NULL, committed to `device`. */
WF_API wf_array *wf_array_create(wf_device *device, wf_dtype dtype, int rank, const int64_t *dims,
                                 const void *data);

/* An array over the caller's memory on `device`, with no copy. The memory is aligned for its
 * elements, or on a GPU to 16 bytes, and must not change during a call that reads it; donating the
 * array lets a call write to it. `done(user)`, unless NULL, runs once Weft has finished with it,
 * but not after a failure. */
WF_API wf_array *wf_array_wrap(wf_device *device, wf_dtype dtype, int rank, const int64_t *dims,
                               void *data, void (*done)(void *user), void *user);

/* A type with no elements. It stands for an argument when compiling, and cannot be run on. */
WF_API wf_array *wf_array_placeholder(wf_context *context, wf_dtype dtype, int rank,
                                      const int64_t *dims);

/* A copy that is committed to `device`. */
WF_API wf_array *wf_array_put(const wf_array *array, wf_device *device);

WF_API wf_array *wf_array_retain(wf_array *array); /* one more reference to release */
WF_API void wf_array_release(wf_array *array);

/* For a NULL array these set the error, and give WF_BOOL, -1, NULL and 0. */
WF_API wf_dtype wf_array_dtype(const wf_array *array);
WF_API int wf_array_rank(const wf_array *array);
WF_API const int64_t *wf_array_dims(const wf_array *array); /* borrowed */
WF_API size_t wf_array_bytes(const wf_array *array);

WF_API wf_device *wf_array_device(const wf_array *array); /* NULL if sharded, or a placeholder */

/* Returns when the array has been computed, with any error that a GPU met on the way. */
WF_API wf_status wf_array_wait(const wf_array *array);

/* Waits, and copies the elements out. `bytes` must be the array's size. */
WF_API wf_status wf_array_to_host(const wf_array *array, void *data, size_t bytes);

/* Waits, and gives the elements' address on their one device, or NULL on failure. It is borrowed
 * until the array is released or donated. */
WF_API const void *wf_array_data(const wf_array *array);

/* Runs one op on arrays, placed and cached as a jit would be: wf_array_binary(wf_add, x, y). */
WF_API wf_array *wf_array_unary(wf_value (*op)(wf_value), wf_array *x);
WF_API wf_array *wf_array_binary(wf_value (*op)(wf_value, wf_value), wf_array *x, wf_array *y);

/* Inside a trace: a constant with a copy of the array's elements. */
WF_API wf_value wf_from_array(const wf_array *array);

/* DLPack, with no copy either way. A tensor that comes in must be dense and row-major; its deleter
 * runs once Weft has finished with it, but not after a failure. One that goes out is for reading,
 * and keeps the array alive, and from being donated, until its deleter runs. */
struct DLManagedTensor;
WF_API wf_array *wf_array_from_dlpack(wf_context *context, struct DLManagedTensor *tensor);
WF_API struct DLManagedTensor *wf_array_to_dlpack(wf_array *array);

/* The same with the struct of DLPack 1. A tensor that goes out is marked read-only. One that comes
 * in so marked is never written: donating its array costs a copy. */
struct DLManagedTensorVersioned;
WF_API wf_array *wf_array_from_dlpack_versioned(wf_context *context,
                                                struct DLManagedTensorVersioned *tensor);
WF_API struct DLManagedTensorVersioned *wf_array_to_dlpack_versioned(wf_array *array);

#endif
