/* Starts the stand-in, and wraps hand-written PTX in a kernel. */
#include "tests/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((constructor)) static void see_every_device(void) {
    unsetenv("CUDA_VISIBLE_DEVICES");
}

const char *explanations(void) {
    static char text[4096];
    static off_t seen = -1;
    if (seen < 0) {
        dup2(memfd_create("explanations", 0), STDERR_FILENO);
        seen = 0;
    }
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, seen);
    seen += length;
    text[length] = 0;
    return text;
}

CUcontext start(CUdevice device) {
    CUcontext context;
    explanations();
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, device));
    MUST(cuCtxSetCurrent(context));
    return context;
}

void restart(void) {
    MUST(cuDevicePrimaryCtxRelease_v2(0));
    start(0);
}

CUstream new_stream(void) {
    CUstream stream;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

CUdeviceptr new_buffer(const void *data, size_t bytes) {
    CUdeviceptr buffer;
    MUST(cuMemAlloc_v2(&buffer, bytes));
    if (data) MUST(cuMemcpyHtoDAsync_v2(buffer, data, bytes, NULL));
    MUST(cuStreamSynchronize(NULL));
    return buffer;
}

CUresult fetch(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    TRY(cuMemcpyDtoHAsync_v2(to, from, bytes, stream));
    return cuStreamSynchronize(stream);
}

uint32_t fetch_word(CUdeviceptr from, CUstream stream) {
    uint32_t word;
    MUST(fetch(&word, from, sizeof word, stream));
    return word;
}

CUresult load(const char *body, CUfunction *kernel) {
    char text[4096];
    snprintf(text, sizeof text,
             ".version 7.8\n.target sm_80\n.address_size 64\n"
             ".global .align 4 .u32 table[4] = {7, 8}; .extern .shared .align 16 .b8 dynamic[];\n"
             ".visible .entry test(.param .u64 buffer) {\n"
             "  .reg .pred %%p<8>; .reg .b16 %%h<8>; .reg .b32 %%r<8>, %%index;\n"
             "  .reg .b64 %%d<8>, %%data, %%mine; .reg .f32 %%f<8>; .reg .u32 %%u<8>;\n"
             "  .shared .align 16 .b8 shared[256]; .local .align 16 .b8 local[256];\n"
             "  ld.param.u64 %%data, [buffer]; mov.u32 %%index, %%tid.x;\n"
             "  mad.wide.u32 %%mine, %%index, 4, %%data;\n"
             "%s\n}\n",
             body);
    CUmodule module;
    TRY(cuModuleLoadDataEx(&module, text, 0, NULL, NULL));
    return cuModuleGetFunction(kernel, module, "test");
}

CUresult launch(CUfunction kernel, unsigned blocks, unsigned threads, CUdeviceptr data,
                CUstream stream) {
    return cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, (void *[]){&data}, NULL);
}

CUresult run(const char *body, unsigned blocks, unsigned threads, void *data, size_t bytes) {
    CUfunction kernel;
    TRY(load(body, &kernel));
    CUdeviceptr buffer = new_buffer(data, bytes);
    TRY(launch(kernel, blocks, threads, buffer, NULL));
    return fetch(data, buffer, bytes, NULL);
}
