/* NVIDIA's libraries, which are loaded on first need and stay for the life of the process. */
#ifndef WEFT_RUNTIME_CUDA_LIBRARIES_H
#define WEFT_RUNTIME_CUDA_LIBRARIES_H

#include "runtime/cuda/structs.h"
#include "weft/base.h"

#include <stdbool.h>

/* An entry that the oldest version we take does not have. It is NULL there. */
#define NEWER_ENTRY ENTRY

#define TYPE(name, ours) typedef ours name;
#define CONSTANT(name, value) enum { name = (value) };
#define ENTRY(...)
#include "runtime/cuda/driver.def"

#include "runtime/cuda/cublas.def"
#include "runtime/cuda/nccl.def"
#undef TYPE
#undef CONSTANT
#undef ENTRY

#define TYPE(...)
#define CONSTANT(...)
#define ENTRY(result, name, ...) result (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)
extern struct driver_entries {
#include "runtime/cuda/driver.def"
} driver;
extern struct cublas_entries {
#include "runtime/cuda/cublas.def"
} cublas;
extern struct nccl_entries {
#include "runtime/cuda/nccl.def"
} nccl;
#undef TYPE
#undef CONSTANT
#undef ENTRY

typedef enum { LIBRARY_DRIVER, LIBRARY_CUBLAS, LIBRARY_NCCL } library_kind;

/* NULL if its entries may be called, and otherwise why not. */
const char *library_load(library_kind kind);

/* Replaces a loaded library by its next version down, if there is one. Nobody may be using it. */
bool library_load_older(library_kind kind);

/* WF_OK, or an error with the driver's own words for the result of `entry`. */
wf_status driver_check(CUresult result, const char *entry);

#define DRIVER(entry, ...) driver_check(driver.entry(__VA_ARGS__), #entry)

static inline CUdeviceptr device_pointer(const void *address) {
    return (uintptr_t)address;
}

#endif
