/* Our declarations of NVIDIA's libraries against their headers. A row that differs does not
 * compile, and one that the header gives a newer name fails the run. */
#include <cuda.h>
#if __has_include(<cublas_api.h>)
#include <cublas_v2.h>
#endif
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

#include <stdio.h>
#include <string.h>

#define CUDA_KERNEL_NODE_PARAMS_v1 our_CUDA_KERNEL_NODE_PARAMS_v1
#define CUDA_MEMCPY3D our_CUDA_MEMCPY3D
#define CUgraphNodeParams our_CUgraphNodeParams
#define ncclUniqueId our_ncclUniqueId
#define ncclConfig_t our_ncclConfig_t
#include "runtime/cuda/structs.h"
#undef CUDA_KERNEL_NODE_PARAMS_v1
#undef CUDA_MEMCPY3D
#undef CUgraphNodeParams
#undef ncclUniqueId
#undef ncclConfig_t

#define SAME_SIZE(type) _Static_assert(sizeof(type) == sizeof(our_##type), #type)
#define SAME_PLACE(type, field) \
    _Static_assert(offsetof(type, field) == offsetof(our_##type, field), #field)

_Static_assert(sizeof(CUuuid) == 16, "CUuuid");
SAME_SIZE(CUDA_KERNEL_NODE_PARAMS_v1);
SAME_PLACE(CUDA_KERNEL_NODE_PARAMS_v1, gridDimX);
SAME_PLACE(CUDA_KERNEL_NODE_PARAMS_v1, blockDimX);
SAME_PLACE(CUDA_KERNEL_NODE_PARAMS_v1, sharedMemBytes);
SAME_PLACE(CUDA_KERNEL_NODE_PARAMS_v1, kernelParams);
SAME_SIZE(CUDA_MEMCPY3D);
SAME_PLACE(CUDA_MEMCPY3D, srcMemoryType);
SAME_PLACE(CUDA_MEMCPY3D, srcDevice);
SAME_PLACE(CUDA_MEMCPY3D, dstMemoryType);
SAME_PLACE(CUDA_MEMCPY3D, dstDevice);
SAME_PLACE(CUDA_MEMCPY3D, WidthInBytes);
SAME_PLACE(CUDA_MEMCPY3D, Height);
SAME_PLACE(CUDA_MEMCPY3D, Depth);
SAME_SIZE(CUgraphNodeParams);
SAME_PLACE(CUgraphNodeParams, conditional.handle);
SAME_PLACE(CUgraphNodeParams, conditional.type);
SAME_PLACE(CUgraphNodeParams, conditional.size);
SAME_PLACE(CUgraphNodeParams, conditional.phGraph_out);
SAME_PLACE(CUgraphNodeParams, conditional.ctx);
#ifdef NCCL_CONFIG_INITIALIZER
SAME_SIZE(ncclUniqueId);
SAME_PLACE(ncclConfig_t, magic);
SAME_PLACE(ncclConfig_t, version);
SAME_PLACE(ncclConfig_t, blocking);
#endif

/* Later headers name second versions of these, which older drivers lack. Drivers keep the first. */
#undef cuEventElapsedTime
#undef cuGraphAddKernelNode
CUresult cuEventElapsedTime(float *, CUevent, CUevent);
CUresult cuGraphAddKernelNode(CUgraphNode *, CUgraph, const CUgraphNode *, size_t,
                              const CUDA_KERNEL_NODE_PARAMS_v1 *);

static int is_renamed(const char *ours, const char *theirs) {
    return strcmp(ours, theirs) != 0 && printf("the header makes %s %s\n", ours, theirs);
}

#define QUOTED(name) #name
#define TYPE(name, ours) _Static_assert(__builtin_types_compatible_p(name, ours), #name);
#define CONSTANT(name, value) _Static_assert((name) == (value), #name);
#define ENTRY(result, name, ...)                                                                \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), #name); \
    renamed += is_renamed(#name, QUOTED(name));
#define NEWER_ENTRY ENTRY

int main(void) {
    int renamed = 0;
#include "runtime/cuda/driver.def"
#ifdef CUBLAS_VER_MAJOR
#include "runtime/cuda/cublas.def"
#endif
#ifdef NCCL_CONFIG_INITIALIZER
#include "runtime/cuda/nccl.def"
#endif
    return renamed;
}
