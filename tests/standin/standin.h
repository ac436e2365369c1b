/* What the stand-in driver offers beyond the Driver API: to tests, and to the libraries beside it.
 */
#ifndef STANDIN_H
#define STANDIN_H

#include "cuda_api.h"

#include <stdbool.h>
#include <stdlib.h>

/* What nobody has written is a NaN in every float type, at any offset. */
#define STANDIN_POISON UINT64_MAX
enum { STANDIN_POISON_BYTE = 0xff };

/* Something for a stream to do when its turn comes. */
typedef struct {
    /* Called with the driver locked, and again for each launch of a graph that has it. A
     * failure sticks to the context. */
    CUresult (*run)(void *data, CUdevice device);
    void (*release)(void *data);
    void *data;
    /* Such a job's `run` gives CUDA_ERROR_NOT_READY until the other side has done its part. */
    bool needs_peers;
} standin_job;

#pragma GCC visibility push(default)

/* How often an entry point of any of the three libraries has been called. "kernel" counts runs. */
long standin_calls(const char *entry);
/* How many bytes of pinned host memory kernels and copies have read or written. */
long standin_pinned_traffic(void);
/* Makes the `nth` call from now, counting from 1, do nothing and return `code`. */
void standin_fail(const char *entry, long nth, int code);
/* Counts a call, and gives the code that it must fail with, or 0. */
int standin_count_call(const char *entry);
/* Says on standard error which rule was broken, and returns `code`. */
int standin_refuse(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The same, for a wait that the real library would never end. It counts as a call of "hang". */
int standin_hang(int code, const char *why);

/* Takes the job, even on failure. The stream must be one of `device`. */
CUresult standin_enqueue(CUstream handle, CUdevice device, standin_job job);
/* For jobs: the bytes behind a range, or NULL unless all of it is allocated and in reach. */
void *standin_resolve(CUdevice device, CUdeviceptr address, size_t bytes);
/* For jobs that are not ready: says that they got farther, and are worth calling again at once. */
void standin_note_progress(void);
/* Runs the streams that peers may be waiting for, as far as they can go. */
void standin_serve_peers(void);
/* Waits for all the work of a device, as freeing its memory does. */
void standin_finish(CUdevice device);
/* Whether a wait that began at `start`, a time from standin_seconds, would be a hang. */
bool standin_is_overdue(double start);
double standin_seconds(void);

#pragma GCC visibility pop

#define UNUSED __attribute__((unused))
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define TRY(call)                     \
    do {                              \
        __auto_type failed_ = (call); \
        if (failed_) return failed_;  \
    } while (0)

/* The stand-in's own bookkeeping cannot go on without memory. */
static inline void *must_have(void *memory) {
    if (!memory) abort();
    return memory;
}

static inline void *allocate(size_t bytes) {
    return must_have(calloc(1, bytes ? bytes : 1));
}

#define ARRAY(type)             \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

#define APPEND(array, ...)                                                                   \
    do {                                                                                     \
        if ((array).count == (array).capacity) {                                             \
            (array).capacity = 2 * (array).capacity + 4;                                     \
            (array).items =                                                                  \
                must_have(realloc((array).items, (array).capacity * sizeof *(array).items)); \
        }                                                                                    \
        (array).items[(array).count] = __VA_ARGS__;                                          \
        (array).count++;                                                                     \
    } while (0)

#endif
