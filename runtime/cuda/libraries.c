/* Loading NVIDIA's libraries. */
#include "runtime/cuda/libraries.h"

#include "support/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

struct driver_entries driver;
struct cublas_entries cublas;
struct nccl_entries nccl;

typedef struct {
    const char *name;
    bool is_needed;
} symbol;

#define TYPE(...)
#define CONSTANT(...)
#define ENTRY(result, name, ...) {#name, .is_needed = true},
#undef NEWER_ENTRY
#define NEWER_ENTRY(result, name, ...) {#name},
static const symbol driver_symbols[] = {
#include "runtime/cuda/driver.def"
    {NULL}};
static const symbol cublas_symbols[] = {
#include "runtime/cuda/cublas.def"
    {NULL}};
static const symbol nccl_symbols[] = {
#include "runtime/cuda/nccl.def"
    {NULL}};

typedef struct {
    const char *files[4]; /* in order of preference */
    const symbol *symbols;
    void *entries; /* a pointer for each symbol */
    bool tried;
    char why_not[256];
} library;

static library libraries[] = {
    [LIBRARY_DRIVER] = {{"libcuda.so.1"}, driver_symbols, &driver},
    [LIBRARY_CUBLAS] = {{"libcublas.so.13", "libcublas.so.12"}, cublas_symbols, &cublas},
    [LIBRARY_NCCL] = {{"libnccl.so.2"}, nccl_symbols, &nccl},
};

/* A version that the host program has loaded comes first, since it suits the driver. */
static void *open_file(const library *wanted, int flags) {
    void *handle = NULL;
    for (const char *const *file = wanted->files; *file && !handle; file++)
        handle = dlopen(*file, RTLD_NOW | flags);
    return handle;
}

static void bind_entries(library *wanted) {
    void *handle = open_file(wanted, RTLD_NOLOAD);
    if (!handle) handle = open_file(wanted, 0);
    if (!handle) snprintf(wanted->why_not, sizeof wanted->why_not, "%s", dlerror());
    for (size_t i = 0; !*wanted->why_not && wanted->symbols[i].name; i++) {
        void *entry = dlsym(handle, wanted->symbols[i].name);
        memcpy((char *)wanted->entries + i * sizeof entry, (const void *)&entry, sizeof entry);
        if (!entry && wanted->symbols[i].is_needed)
            snprintf(wanted->why_not, sizeof wanted->why_not, "it is too old: %s", dlerror());
    }
}

const char *library_load(library_kind kind) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    library *wanted = &libraries[kind];
    pthread_mutex_lock(&mutex);
    if (!wanted->tried) bind_entries(wanted);
    wanted->tried = true;
    pthread_mutex_unlock(&mutex);
    return *wanted->why_not ? wanted->why_not : NULL;
}

wf_status driver_check(CUresult result, const char *entry) {
    if (!result) return WF_OK;
    const char *name = NULL;
    const char *words = NULL;
    if (driver.cuGetErrorName(result, &name) || driver.cuGetErrorString(result, &words))
        return error_set(WF_ERROR_DEVICE, "%s failed with the unknown error %u", entry, result);
    return error_set(result == CUDA_ERROR_OUT_OF_MEMORY ? WF_ERROR_MEMORY : WF_ERROR_DEVICE,
                     "%s failed: %s (%s)", entry, words, name);
}
