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
    void *entries;           /* a pointer for each symbol */
    const char *const *file; /* the one in use */
    bool tried;
    char why_not[256];
} library;

static library libraries[] = {
    [LIBRARY_DRIVER] = {{"libcuda.so.1"}, driver_symbols, &driver},
    [LIBRARY_CUBLAS] = {{"libcublas.so.13", "libcublas.so.12"}, cublas_symbols, &cublas},
    [LIBRARY_NCCL] = {{"libnccl.so.2"}, nccl_symbols, &nccl},
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* The first that opens, from `file` on. */
static void *open_file(library *wanted, const char *const *file, int flags) {
    for (; *file; file++) {
        void *handle = dlopen(*file, RTLD_NOW | flags);
        if (!handle) continue;
        wanted->file = file;
        return handle;
    }
    return NULL;
}

/* It changes no entry unless all that are needed are there. */
static bool bind_entries(library *wanted, void *handle) {
    for (const symbol *s = wanted->symbols; s->name; s++)
        if (s->is_needed && !dlsym(handle, s->name)) return false;
    for (size_t i = 0; wanted->symbols[i].name; i++) {
        void *entry = dlsym(handle, wanted->symbols[i].name);
        memcpy((char *)wanted->entries + i * sizeof entry, (const void *)&entry, sizeof entry);
    }
    return true;
}

/* A version that the host program has loaded comes first, since it suits the driver. */
static void load(library *wanted) {
    void *handle = open_file(wanted, wanted->files, RTLD_NOLOAD);
    if (!handle) handle = open_file(wanted, wanted->files, 0);
    if (!handle)
        snprintf(wanted->why_not, sizeof wanted->why_not, "%s", dlerror());
    else if (!bind_entries(wanted, handle))
        snprintf(wanted->why_not, sizeof wanted->why_not, "it is too old: %s", dlerror());
}

const char *library_load(library_kind kind) {
    library *wanted = &libraries[kind];
    pthread_mutex_lock(&mutex);
    if (!wanted->tried) load(wanted);
    wanted->tried = true;
    pthread_mutex_unlock(&mutex);
    return *wanted->why_not ? wanted->why_not : NULL;
}

bool library_load_older(library_kind kind) {
    library *wanted = &libraries[kind];
    pthread_mutex_lock(&mutex);
    void *handle = open_file(wanted, wanted->file + 1, 0);
    bool is_bound = handle && bind_entries(wanted, handle);
    pthread_mutex_unlock(&mutex);
    return is_bound;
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
