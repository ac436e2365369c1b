/* The structs that NVIDIA's libraries are passed. A test compares their layouts with the headers'.
 */
#ifndef WEFT_RUNTIME_CUDA_STRUCTS_H
#define WEFT_RUNTIME_CUDA_STRUCTS_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    struct CUfunc_st *func;
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    void **kernelParams, **extra;
} CUDA_KERNEL_NODE_PARAMS_v1;

/* Origins and layouts are for rectangles and textures, and stay zero. */
typedef struct {
    size_t source_origin[4];
    unsigned srcMemoryType;
    const void *srcHost;
    unsigned long long srcDevice;
    size_t source_layout[4];
    size_t destination_origin[4];
    unsigned dstMemoryType;
    void *dstHost;
    unsigned long long dstDevice;
    size_t destination_layout[4];
    size_t WidthInBytes, Height, Depth;
} CUDA_MEMCPY3D;

/* With the one member of its union that is used. The rest must be zero. */
typedef struct {
    unsigned type, reserved[3];
    struct {
        uint64_t handle;
        unsigned type, size;
        struct CUgraph_st **phGraph_out;
        struct CUctx_st *ctx;
    } conditional;
    uint64_t padding[26];
} CUgraphNodeParams;

typedef struct {
    char internal[128];
} ncclUniqueId;

/* As in NCCL 2.14. Later versions read `size` bytes of it, and give their new fields defaults. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
} ncclConfig_t;

#endif
