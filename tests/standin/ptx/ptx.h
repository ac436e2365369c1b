/* Reads PTX text and runs its kernels on the host, as the PTX ISA defines them. */
#ifndef STANDIN_PTX_H
#define STANDIN_PTX_H

#include "standin.h"

enum {
    PTX_WARP = 32,
    PTX_MOST_THREADS = 1024,
    PTX_MOST_SHARED_BYTES = 48 << 10, /* of a block, unless the host asks for more */
    PTX_MOST_PARAMETER_BYTES = 4096,
    PTX_MOST_LOCAL_BYTES = 512 << 10,
};

typedef struct ptx_instruction ptx_instruction;

typedef struct {
    size_t offset, bytes;
} ptx_parameter;

typedef struct {
    char *name;
    ARRAY(ptx_instruction) code;
    ARRAY(uint64_t) slots; /* what a thread starts with: its registers, and the constants */
    ARRAY(ptx_parameter) parameters;
    size_t parameter_bytes, local_bytes;
    size_t shared_bytes;        /* static; the dynamic part starts here */
    uint64_t most_threads;      /* from .maxntid, else 0 */
    uint32_t required_block[3]; /* from .reqntid, else 0 */
    bool has_barrier;
    int capability; /* of its module's .target */
} ptx_kernel;

typedef struct {
    ARRAY(ptx_kernel) kernels;
    ARRAY(CUdeviceptr) variables; /* device memory that the module owns */
} ptx_module;

/* Where a module is loaded. */
typedef struct {
    CUdevice device;
    int capability;     /* 80 for sm_80 */
    int newest_version; /* 78 for PTX 7.8 */
} ptx_target;

typedef struct {
    const ptx_kernel *kernel;
    CUdevice device;
    uint32_t grid[3], block[3];
    uint8_t *parameters;
    bool is_reversed; /* blocks, warps and threads run from the last to the first */
    size_t dynamic_shared_bytes;
    bool allows_races; /* ptx_run sets it */
} ptx_launch;

/* Fills a zeroed module. On failure it is left empty and `log` says why. */
CUresult ptx_load(ptx_module *module, const char *text, ptx_target target, char *log,
                  size_t log_size);
void ptx_unload(ptx_module *module);

/* Stops at the first fault, and explains it on standard error. One launch runs at a time. */
CUresult ptx_run(const ptx_launch *launch);

#endif
