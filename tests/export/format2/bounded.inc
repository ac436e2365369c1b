/* Written by Weft 0.1.0 for x86-64. Link bounded.o and libweft_rt.a. */
#ifndef WEFT_PROGRAM_bounded_H
#define WEFT_PROGRAM_bounded_H

#include <weft/exported.h>

#ifdef __cplusplus
extern "C" const wf_exported bounded_program;
#else
extern const wf_exported bounded_program;
#endif

/* 0, with wf_last_error set, if the program cannot run here. */
static inline size_t bounded_workspace_bytes(const wf_threads *threads) {
    return wf_exported_workspace_bytes(&bounded_program, threads);
}

static inline wf_status bounded_run(
    const float *in0, /* f32[2,size0] */
    float *out0, /* "result": f32[2,size0] */
    int64_t size0, /* from 1 to 9 */
    void *workspace, wf_threads *threads) {
    void *in[] = {(void *)in0, &size0, NULL};
    void *out[] = {(void *)out0, NULL};
    return wf_exported_run(&bounded_program, threads, in, out, workspace);
}

#endif
