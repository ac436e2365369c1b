/* Written by Weft 0.1.0. Link calling.o and libweft_rt.a. */
#ifndef WEFT_PROGRAM_calling_H
#define WEFT_PROGRAM_calling_H

#include <weft/exported.h>

#ifdef __cplusplus
extern "C" const wf_exported calling_program;
#else
extern const wf_exported calling_program;
#endif

/* 0, with wf_last_error set, if the program cannot run here. */
static inline size_t calling_workspace_bytes(const wf_threads *threads) {
    return wf_exported_workspace_bytes(&calling_program, threads);
}

/* It calls "halve": give that a function with wf_register_call. */
static inline wf_status calling_run(
    float *in0, /* "x": f32[100000,4], donated */
    const int32_t *in1, /* "mode": i32[] */
    float *out0, /* f32[100000,4]; may be in0 */
    void *workspace, wf_threads *threads) {
    void *in[] = {(void *)in0, (void *)in1, NULL};
    void *out[] = {(void *)out0, NULL};
    return wf_exported_run(&calling_program, threads, in, out, workspace);
}

#endif
