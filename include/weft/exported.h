/* Running a program from `weft compile` or wf_jit_export. The header written with it has a typed
 * NAME_run over these. They are in libweft_rt.a, which needs only libc, libm and pthreads. */
#ifndef WEFT_EXPORTED_H
#define WEFT_EXPORTED_H

#include "weft/call.h"

#define WF_WORKSPACE_ALIGNMENT 64

typedef struct wf_exported wf_exported;

/* Threads that any number of programs and callers may share. The count includes the caller, and 0
 * means the cores allowed. Wherever these are taken, NULL means the calling thread alone. */
typedef struct wf_threads wf_threads;
WF_API wf_threads *wf_threads_create(int count);
WF_API void wf_threads_release(wf_threads *threads);

/* A multiple of WF_WORKSPACE_ALIGNMENT. 0 with the error set if the program cannot run: it is of
 * a later release's format, or this processor lacks its instructions. */
WF_API size_t wf_exported_workspace_bytes(const wf_exported *program, const wf_threads *threads);

/* Buffers are as for wf_executable_run, but the workspace must be given. If the program has
 * bounded sizes, the address of each, an int64_t, follows the arguments. Without `threads`, a
 * program that neither prints nor needs LAPACK makes no allocation, takes no lock and makes no
 * system call, once wf_exported_workspace_bytes has been called for it. */
WF_API wf_status wf_exported_run(const wf_exported *program, wf_threads *threads,
                                 void *const *arguments, void *const *results, void *workspace);

/* For exported objects to refer to, each to those that it needs. They are not for you to call. */
WF_API wf_status wf_builtin_print(const wf_call_frame *frame);
WF_API wf_status wf_builtin_fail(const wf_call_frame *frame);
WF_API wf_status wf_builtin_seed(const wf_call_frame *frame);
WF_API wf_status wf_builtin_lapack(const wf_call_frame *frame);

#endif
