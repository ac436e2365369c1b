/* Compiling ahead of time: to an executable in this process, or to an object file. Arguments are
 * given as to wf_jit_lower. */
#ifndef WEFT_EXECUTABLE_H
#define WEFT_EXECUTABLE_H

#include "weft/event.h"
#include "weft/exported.h"
#include "weft/jit.h"
#include "weft/mesh.h"

/* A jit's code for one signature and one placement. It may outlive the jit, and any number of
 * threads may run it at once. */
typedef struct wf_executable wf_executable;

/* What a call with these arguments would run. It comes from the jit's cache, or joins it. */
WF_API wf_executable *wf_jit_compile(wf_jit *jit, wf_array *const *in, const void *statics,
                                     size_t size);
WF_API void wf_executable_release(wf_executable *executable);

WF_API int wf_executable_argument_count(const wf_executable *executable); /* -1 for NULL */
WF_API int wf_executable_result_count(const wf_executable *executable);

/* The signature, as borrowed placeholders. If the executable is sharded, so is each of these:
 * wf_array_mesh and wf_array_spec say how. That mesh has the devices of the executable's own, but
 * may have other axes and another order. */
WF_API wf_array *wf_executable_argument(const wf_executable *executable, int index);
WF_API wf_array *wf_executable_result(const wf_executable *executable, int index);

/* 1 if a call consumes that argument, 0 if not, and -1 on failure. */
WF_API int wf_executable_donates(const wf_executable *executable, int index);

WF_API wf_device *wf_executable_device(const wf_executable *executable); /* NULL if sharded */
WF_API wf_mesh *wf_executable_mesh(const wf_executable *executable);     /* NULL if not */
WF_API size_t wf_executable_workspace_bytes(const wf_executable *executable);
WF_API const char *wf_executable_name(const wf_executable *executable); /* its jit's; borrowed */

/* For one device. Each loop's body and each branch counts once. */
typedef enum {
    WF_FLOPS = 0,
    WF_ACCESSED_BYTES = 1, /* that kernels read and write */
    WF_CODE_BYTES = 2,
    WF_REUSED_BYTES = 3 /* of the results that are left in donated arguments */
} wf_executable_figure;

/* 0 if the program is interpreted, and -1 on failure. */
WF_API int64_t wf_executable_measure(const wf_executable *executable, wf_executable_figure figure);

/* As wf_jit_call on a jit that is pinned to the executable's device or mesh. Unless `done` is NULL
 * it receives a new event for the end of the call, or NULL after a failure. */
WF_API wf_status wf_executable_call(wf_executable *executable, wf_array *const *in, wf_array **out,
                                    wf_event **done);

/* The same on each device's own blocks: in[position][argument] and out[position][result], by
 * position in wf_executable_mesh. If that is NULL there is one position. The lists of other
 * processes' devices are not touched. All blocks of an array have the shape of its first: what a
 * short one has beyond the array's end means nothing. Blocks that are on their devices are not
 * copied. */
WF_API wf_status wf_executable_call_shards(wf_executable *executable, wf_array *const *const *in,
                                           wf_array **const *out, wf_event **done);

/* Runs an executable that is for one device on the caller's memory there, and waits. Buffers
 * are aligned for their elements, or on a GPU to 16 bytes. Results overlap nothing, except that one
 * may be given the address of a donated argument. Only donated arguments are
 * written to, and one that overlaps another argument is refused. `workspace` is aligned to
 * WF_WORKSPACE_ALIGNMENT and serves one run at a time; NULL borrows one. An executable with
 * constant arguments is refused, since memory does not say which array it is.
 *
 * With a workspace, on a CPU and with threads=1, a program that does not print makes no allocation,
 * takes no lock and makes no system call, from its first run on. The exception is a result at a
 * donated address where the program cannot compute it, which goes through pooled memory. */
WF_API wf_status wf_executable_run(wf_executable *executable, void *const *arguments,
                                   void *const *results, void *workspace);

/* Writes PATH.o and PATH.h: a program for one CPU, of the cpu_target setting, that links with
 * libweft_rt.a alone. Its symbols start with the last part of `path`, which is a C name.
 * Sizes with bounds become parameters of its function: see docs/sizes.md. */
WF_API wf_status wf_jit_export(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                               const char *path);

#endif
