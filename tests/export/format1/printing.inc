/* Written by Weft 0.1.0 for x86-64 level 1. Link printing.o and libweft_rt.a. */
#ifndef WEFT_PROGRAM_printing_H
#define WEFT_PROGRAM_printing_H

#include <weft/exported.h>

#ifdef __cplusplus
extern "C" const wf_exported printing_program;
#else
extern const wf_exported printing_program;
#endif

/* 0, with wf_last_error set, if the program cannot run here. */
static inline size_t printing_workspace_bytes(const wf_threads *threads) {
    return wf_exported_workspace_bytes(&printing_program, threads);
}

static inline wf_status printing_run(
    float *in0, /* f32[400000], donated */
    const int32_t *in1, /* i32[] */
    float *out0, /* f32[400000]; may be in0 */
    int32_t *out1, /* i32[] */
    void *workspace, wf_threads *threads) {
    void *in[] = {(void *)in0, (void *)in1, NULL};
    void *out[] = {(void *)out0, (void *)out1, NULL};
    return wf_exported_run(&printing_program, threads, in, out, workspace);
}

#endif
