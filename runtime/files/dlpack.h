/* DLPack's header, and the versioned tensor where that header is older than DLPack 1.0. */
#ifndef WEFT_RUNTIME_FILES_DLPACK_H
#define WEFT_RUNTIME_FILES_DLPACK_H

#include <dlpack/dlpack.h>

#ifndef DLPACK_MAJOR_VERSION
#define DLPACK_FLAG_BITMASK_READ_ONLY 1U

struct DLManagedTensorVersioned {
    struct {
        uint32_t major, minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
};
#endif

#endif
