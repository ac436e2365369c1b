/* The driver's state. One lock guards all of it, and is held while work runs. */
#ifndef STANDIN_DRIVER_H
#define STANDIN_DRIVER_H

#include "standin.h"

#include <pthread.h>

/* settings.c: the environment, as the first call found it. */
typedef struct {
    long devices, capability, memory, driver, peers, timeout, finds_races;
    bool is_reversed, is_valid;
} driver_settings;

const driver_settings *settings(void);

typedef struct work work;
typedef struct stream stream;

/* A device, with its primary context. A CUcontext points at one. */
typedef struct CUctx_st {
    CUdevice device;
    CUuuid uuid;
    int references;
    CUresult fault; /* sticky */
    size_t bytes_in_use;
    bool *can_access; /* by device */
    stream *default_stream;
} context;

/* device.c */
extern context *contexts;
extern int device_count; /* 0 before cuInit */
CUresult check_device(CUdevice device);
/* The most that a block can have, once its function has asked. */
int device_shared_bytes(void);

/* context.c */
context *current_context(void);
CUresult check_context(const context *c);

/* calls.c: each entry point starts with ENTER, which holds the lock until it returns. */
typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } entry_needs;

#define ENTER(needs)                                                                          \
    __attribute__((cleanup(driver_leave))) CUresult entered_ = driver_enter(__func__, needs); \
    if (entered_) return entered_

CUresult driver_enter(const char *entry, entry_needs needs);
void driver_leave(const CUresult *entered);
/* Lets other threads in for a moment. */
void driver_pause(void);

/* handles.c: a handle is a number that is never given out twice, so a stale one is noticed. */
typedef void object_destructor(void *object); /* which also tells the kinds apart */

void *handle_create(object_destructor *destroy, void *object, context *owner);
/* NULL, with an explanation, unless the handle is alive and of that kind. */
void *handle_find(object_destructor *destroy, const void *handle);
CUresult handle_destroy(object_destructor *destroy, const void *handle);
void handle_destroy_all(const context *owner);

/* queue.c: work waits in its stream until somebody needs it done. */
struct work {
    standin_job job; /* which may be empty */
    work *after;     /* what it waits for in another stream, or NULL */
    stream *queue;   /* NULL once it is done */
    work *next;
    double done_at;
    int references;
};

struct stream {
    context *context;
    work *first, *last;
    int length, peer_jobs;
    bool is_blocking, is_destroyed;
    stream *next;
};

extern stream *all_streams;

stream *stream_create(context *c, bool is_blocking);
/* What is queued still runs. */
void stream_destroy(void *object);
/* A place in the queue that waits for `after`, which may be NULL. The result is borrowed. */
work *stream_mark(stream *s, work *after);
/* Takes the job. */
void stream_submit(stream *s, standin_job job);
void work_release(work *w);
/* Runs it and what it depends on, and nothing else. `w` may be NULL. */
void work_finish(work *w);
/* Whether it was done before the call. Polling gets it done in the end. */
bool work_poll(work *w);
void context_finish(context *c);

/* stream.c */
CUresult find_stream(CUstream handle, stream **found);
/* Of the current context. */
CUresult find_own_stream(CUstream handle, stream **found);

/* module.c and copy.c: checked work, for a stream or a graph. */
CUresult launch_job(const CUDA_KERNEL_NODE_PARAMS_v1 *given, standin_job *job);
CUresult copy_job(CUdeviceptr to, CUdeviceptr from, size_t bytes, standin_job *job);

/* graph.c: what a kernel's call of cudaGraphSetConditional does. */
void graph_set_condition(uint64_t handle, uint32_t value);

#endif
