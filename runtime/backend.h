/* What the runtime asks of a kind of device. Any thread may call these. Those that fail set the
 * error, and none raises. A device does its work in the order given, so memory may be reused as
 * soon as the last work on it has been queued. */
#ifndef WEFT_RUNTIME_BACKEND_H
#define WEFT_RUNTIME_BACKEND_H

#include "ir/ir.h"
#include "rt/walker.h"
#include "weft/context.h"

/* A program that is ready to run. A backend embeds it at the start of a larger struct. */
typedef struct {
    int64_t workspace_bytes;      /* the program's, and whatever else a run needs on the device */
    int64_t host_workspace_bytes; /* the same, in a GPU's host memory */
} loaded_program;

/* One run on one device. The lists are on the host, and what they point to is on the device. */
typedef struct {
    wf_device *device;
    loaded_program *loaded;
    void *const *arguments, *const *results;
    void *workspace, *host_workspace;
    communicator *peers;  /* NULL unless the call is sharded */
    int local_peers;      /* with `peers`: how many of this process's devices take part */
    step_timing *timings; /* NULL, or one for each step */
} device_run;

/* A mark is a place in a device's queue, which is reached when all that is before it is done. */
typedef struct {
    void *(*make)(wf_device *device);                  /* at the queue's end */
    bool (*is_reached)(wf_device *device, void *mark); /* true also if `wait` would fail at once */
    wf_status (*wait)(wf_device *device, void *mark);
    void (*release)(wf_device *device, void *mark);
} mark_backend;

typedef struct backend {
    const char *name;
    bool on_host;    /* the host can use its memory, work is done on return, and a program loaded on
                        one of its devices runs on all */
    bool interprets; /* `load` takes the module, and there is no program */

    /* Adds its devices with context_add_device. WF_ERROR_DEVICE says why there are none; any other
     * failure is the context's too. */
    wf_status (*start)(wf_context *context);
    void (*stop)(wf_device *device); /* after all its memory and programs have gone; may be NULL */

    /* For a target's HAS_BLAS, which would be too slow to find out on starting. May be NULL. */
    bool (*has_blas)(const wf_device *device);

    /* Aligned to PROGRAM_ALIGNMENT, and of at least one byte. The runtime pools what it gets. */
    void *(*allocate)(wf_device *device, size_t bytes);
    void (*free)(wf_device *device, void *data, size_t bytes);

    /* By all programs together, or -1 on failure. May be NULL. */
    int64_t (*used_bytes)(wf_device *device);

    /* One side is this backend's. The other is too, or is host memory, with a NULL device. Host
     * memory has been read or written on return. A NULL `from` writes zeros. */
    wf_status (*copy)(wf_device *to_device, void *to, wf_device *from_device, const void *from,
                      size_t bytes);
    wf_status (*wait)(wf_device *device);
    const mark_backend *marks; /* NULL if the device has no queue */

    /* The program, or the module, outlives what is loaded. Threads may run it at the same time. */
    loaded_program *(*load)(wf_device *device, const program *compiled, const ir_module *module);
    void (*unload)(wf_device *device, loaded_program *loaded);
    wf_status (*run)(const device_run *run);

    const struct collective_backend *collectives; /* NULL to do them in host memory */
    /* The job's processes have changed: drops the work that waits for others, and its links to
     * them, and makes the device usable again. May be NULL. */
    void (*regroup)(wf_device *device);
} backend;

extern const backend cpu_backend, interpreter_backend, cuda_backend;

#endif
