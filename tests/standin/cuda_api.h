/* The part of the CUDA Driver API that the stand-in has, under the names that the library exports.
 * It is declared here so that nothing needs the toolkit. */
#ifndef STANDIN_CUDA_API_H
#define STANDIN_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

#define CUDA_ERRORS(X)                                                                        \
    X(INVALID_VALUE, 1, "invalid argument")                                                   \
    X(OUT_OF_MEMORY, 2, "out of memory")                                                      \
    X(NOT_INITIALIZED, 3, "initialization error")                                             \
    X(NO_DEVICE, 100, "no CUDA-capable device is detected")                                   \
    X(INVALID_DEVICE, 101, "invalid device ordinal")                                          \
    X(INVALID_CONTEXT, 201, "invalid device context")                                         \
    X(PEER_ACCESS_UNSUPPORTED, 217, "peer access is not supported between these two devices") \
    X(INVALID_PTX, 218, "a PTX JIT compilation failed")                                       \
    X(UNSUPPORTED_PTX_VERSION, 222,                                                           \
      "the provided PTX was compiled with an unsupported toolchain.")                         \
    X(INVALID_HANDLE, 400, "invalid resource handle")                                         \
    X(ILLEGAL_STATE, 401, "the operation cannot be performed in the present state")           \
    X(NOT_FOUND, 500, "named symbol not found")                                               \
    X(NOT_READY, 600, "device not ready")                                                     \
    X(ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")                       \
    X(LAUNCH_OUT_OF_RESOURCES, 701, "too many resources requested for launch")                \
    X(LAUNCH_TIMEOUT, 702, "the launch timed out and was terminated")                         \
    X(PEER_ACCESS_ALREADY_ENABLED, 704, "peer access is already enabled")                     \
    X(CONTEXT_IS_DESTROYED, 709, "context is destroyed")                                      \
    X(ILLEGAL_INSTRUCTION, 715, "an illegal instruction was encountered")                     \
    X(MISALIGNED_ADDRESS, 716, "misaligned address")                                          \
    X(LAUNCH_FAILED, 719, "unspecified launch failure")                                       \
    X(NOT_SUPPORTED, 801, "operation not supported")                                          \
    X(UNKNOWN, 999, "unknown error")

enum {
    CUDA_SUCCESS,
#define ENUMERATE(name, code, text) CUDA_ERROR_##name = code,
    CUDA_ERRORS(ENUMERATE)
#undef ENUMERATE
};

typedef int CUresult;
typedef int CUdevice;
typedef uint64_t CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct {
    char bytes[16];
} CUuuid;
typedef struct CUgraphNode_st *CUgraphNode;

typedef struct {
    CUfunction function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra;
} CUDA_KERNEL_NODE_PARAMS_v1;

typedef struct {
    size_t x, y, z, level;
    int type;
    void *host;
    CUdeviceptr device;
    void *array, *reserved;
    size_t pitch, height;
} copy_side;

typedef struct {
    copy_side from, to;
    size_t width, height, depth;
} CUDA_MEMCPY3D;

/* As it is for a conditional node. */
typedef struct {
    int type, reserved[3];
    uint64_t handle;
    int kind;
    unsigned size;
    CUgraph *bodies;
    CUcontext context;
    char padding[208];
} CUgraphNodeParams;

enum { CU_STREAM_NON_BLOCKING = 1 };
enum { CU_EVENT_BLOCKING_SYNC = 1, CU_EVENT_DISABLE_TIMING = 2 };
enum { CU_JIT_ERROR_LOG_BUFFER = 5, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6 };
enum { CU_MEMORYTYPE_UNIFIED = 4, CU_GRAPH_NODE_TYPE_CONDITIONAL = 13 };
enum { CU_GRAPH_COND_TYPE_WHILE = 1, CU_GRAPH_COND_TYPE_SWITCH = 2 };
enum {
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8,
    CU_DEVICE_ATTRIBUTE_WARP_SIZE = 10,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
};
enum { CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8 };

#pragma GCC visibility push(default)

CUresult cuInit(unsigned flags);
CUresult cuDriverGetVersion(int *version);
CUresult cuGetErrorName(CUresult code, const char **name);
CUresult cuGetErrorString(CUresult code, const char **text);

CUresult cuDeviceGetCount(int *count);
CUresult cuDeviceGet(CUdevice *device, int ordinal);
CUresult cuDeviceGetName(char *name, int size, CUdevice device);
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device);
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device);
CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device);
CUresult cuDeviceCanAccessPeer(int *can_access, CUdevice device, CUdevice peer);

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device);
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device);
CUresult cuCtxPushCurrent_v2(CUcontext handle);
CUresult cuCtxPopCurrent_v2(CUcontext *handle);
CUresult cuCtxSetCurrent(CUcontext handle);
CUresult cuCtxGetCurrent(CUcontext *handle);
CUresult cuCtxGetDevice(CUdevice *device);
CUresult cuCtxSynchronize(void);
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags);

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes);
CUresult cuMemFree_v2(CUdeviceptr address);
CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags);
CUresult cuMemFreeHost(void *pointer);
CUresult cuMemGetInfo_v2(size_t *available, size_t *total);
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream handle);
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream handle);
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle);
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream handle);
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream handle);

CUresult cuStreamCreate(CUstream *handle, unsigned flags);
CUresult cuStreamDestroy_v2(CUstream handle);
CUresult cuStreamSynchronize(CUstream handle);
CUresult cuStreamQuery(CUstream handle);
CUresult cuStreamWaitEvent(CUstream handle, CUevent awaited, unsigned flags);

CUresult cuEventCreate(CUevent *handle, unsigned flags);
CUresult cuEventDestroy_v2(CUevent handle);
CUresult cuEventRecord(CUevent handle, CUstream on);
CUresult cuEventSynchronize(CUevent handle);
CUresult cuEventQuery(CUevent handle);
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned option_count,
                            const int *options, void **values);
CUresult cuModuleUnload(CUmodule handle);
CUresult cuModuleGetFunction(CUfunction *found, CUmodule handle, const char *name);
CUresult cuFuncSetAttribute(CUfunction handle, int attribute, int value);
CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream on, void **parameters, void **extra);

CUresult cuGraphCreate(CUgraph *made, unsigned flags);
CUresult cuGraphAddKernelNode(CUgraphNode *made, CUgraph handle, const CUgraphNode *after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS_v1 *launch);
CUresult cuGraphAddMemcpyNode(CUgraphNode *made, CUgraph handle, const CUgraphNode *after,
                              size_t count, const CUDA_MEMCPY3D *copy, CUcontext on);
CUresult cuGraphConditionalHandleCreate(uint64_t *made, CUgraph handle, CUcontext on,
                                        unsigned first_value, unsigned flags);
CUresult cuGraphAddNode_v2(CUgraphNode *made, CUgraph handle, const CUgraphNode *after,
                           const void *edges, size_t count, CUgraphNodeParams *given);
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph handle,
                                     unsigned long long flags);
CUresult cuGraphLaunch(CUgraphExec handle, CUstream on);
CUresult cuGraphDestroy(CUgraph handle);
CUresult cuGraphExecDestroy(CUgraphExec handle);

#pragma GCC visibility pop

#endif
