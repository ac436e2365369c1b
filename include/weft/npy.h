/* Arrays in NumPy's .npy files. bf16 and the narrow types are saved as voids of their size, as
 * NumPy saves those of ml_dtypes. */
#ifndef WEFT_NPY_H
#define WEFT_NPY_H

#include "weft/array.h"

/* A new array on the default device, not committed. Takes versions 1 to 3, either byte order and
 * Fortran order. */
WF_API wf_array *wf_array_load(wf_context *context, const char *path);

/* The same for a file that must hold `dtype`. One-byte voids do not say which narrow type they are,
 * so only this loads them. */
WF_API wf_array *wf_array_load_as(wf_context *context, const char *path, wf_dtype dtype);

/* Replaces the file in one step, so that after a failure it is as it was. It keeps its mode, and a
 * symbolic link is followed. A device or a pipe is written into, and a read-only file refused. */
WF_API wf_status wf_array_save(const wf_array *array, const char *path);

/* The same for files that belong together: after a failure all are as they were, and not even a
 * kill leaves a new one beside an old one. The disk must have room for both. */
WF_API wf_status wf_array_save_all(int count, wf_array *const *arrays, const char *const *paths);

#endif
