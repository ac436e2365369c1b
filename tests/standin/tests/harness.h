/* What the stand-in's tests share. Each test is a process, so it may set switches before `start`.
 */
#ifndef STANDIN_TESTS_HARNESS_H
#define STANDIN_TESTS_HARNESS_H

#include "standin.h"

#include <criterion/criterion.h>
#include <string.h>

/* A success is not reported, since a child of fork would wait for ever for Criterion to answer. */
#define MUST(call)                                                        \
    do {                                                                  \
        if (call) cr_assert_fail("%s failed: %s", #call, explanations()); \
    } while (0)
/* The call fails with that code, and the stand-in's explanation has those words. */
#define REFUSED(call, code, words)                                                               \
    do {                                                                                         \
        int got_ = (call);                                                                       \
        const char *said_ = explanations();                                                      \
        cr_assert(got_ == (code) && strstr(said_, words), "%s gave %d: %s", #call, got_, said_); \
    } while (0)

/* What has gone to standard error since the last call. */
const char *explanations(void);

/* Retains the device's context and makes it current. */
CUcontext start(CUdevice device);
/* Gives device 0 a new context, without the fault or the memory of the old one. */
void restart(void);

CUstream new_stream(void);
/* Holds `data` if that is not NULL. */
CUdeviceptr new_buffer(const void *data, size_t bytes);
/* Both wait for the stream. */
CUresult fetch(void *to, CUdeviceptr from, size_t bytes, CUstream stream);
uint32_t fetch_word(CUdeviceptr from, CUstream stream);

/* Loads a kernel with this body, for sm_80. It has the registers %p, %h, %r, %d (bits of width 1,
 * 16, 32 and 64), %f and %u (f32 and u32), eight of each, and 256 bytes each of `shared` and
 * `local`, and `dynamic` for shared memory that a launch adds. Its one parameter is in %data, its
 * thread's index in %index, and %mine is the address of the 32-bit word of that index. */
CUresult load(const char *body, CUfunction *kernel);
CUresult launch(CUfunction kernel, unsigned blocks, unsigned threads, CUdeviceptr data,
                CUstream stream);
/* Loads and runs a body on a copy of `data`, and copies that back. */
CUresult run(const char *body, unsigned blocks, unsigned threads, void *data, size_t bytes);

#endif
