/* The entry points for streams and events. */
#include "driver/driver.h"

typedef struct {
    context *context;
    bool has_timing;
    work *record; /* the latest, or NULL */
} event;

CUresult find_stream(CUstream handle, stream **found) {
    if (!handle) TRY(check_context(current_context()));
    *found = handle ? handle_find(stream_destroy, handle) : current_context()->default_stream;
    return *found ? (*found)->context->fault : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult find_stream_of(CUdevice device, CUstream handle, stream **found) {
    TRY(find_stream(handle, found));
    if ((*found)->context->device == device) return CUDA_SUCCESS;
    return standin_refuse(CUDA_ERROR_INVALID_HANDLE, "a stream of device %d is used for device %d",
                          (*found)->context->device, device);
}

CUresult find_own_stream(CUstream handle, stream **found) {
    return find_stream_of(current_context()->device, handle, found);
}

CUresult standin_enqueue(CUstream handle, CUdevice device, standin_job job) {
    stream *s;
    CUresult failure = driver_enter(__func__, NEEDS_INIT);
    if (!failure) failure = find_stream_of(device, handle, &s);
    if (failure)
        job.release(job.data);
    else
        stream_submit(s, job);
    driver_leave(&failure);
    return failure;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    if (flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
    context *c = current_context();
    *handle = handle_create(stream_destroy, stream_create(c, !flags), c);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream handle) {
    ENTER(NEEDS_INIT);
    return handle_destroy(stream_destroy, handle);
}

CUresult cuStreamSynchronize(CUstream handle) {
    ENTER(NEEDS_INIT);
    stream *s;
    TRY(find_stream(handle, &s));
    context *c = s->context;
    work_finish(stream_mark(s, NULL));
    return c->fault;
}

CUresult cuStreamQuery(CUstream handle) {
    ENTER(NEEDS_INIT);
    stream *s;
    TRY(find_stream(handle, &s));
    return work_poll(s->last) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static void event_destroy(void *object) {
    work_release(((event *)object)->record);
    free(object);
}

static CUresult find_event(CUevent handle, event **found) {
    *found = handle_find(event_destroy, handle);
    return *found ? (*found)->context->fault : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent awaited, unsigned flags) {
    ENTER(NEEDS_INIT);
    stream *s;
    event *e;
    TRY(find_stream(handle, &s));
    TRY(find_event(awaited, &e));
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    stream_mark(s, e->record);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    if (flags > (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) return CUDA_ERROR_INVALID_VALUE;
    event *e = allocate(sizeof *e);
    *e = (event){current_context(), !(flags & CU_EVENT_DISABLE_TIMING)};
    *handle = handle_create(event_destroy, e, e->context);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle) {
    ENTER(NEEDS_INIT);
    return handle_destroy(event_destroy, handle);
}

CUresult cuEventRecord(CUevent handle, CUstream on) {
    ENTER(NEEDS_INIT);
    stream *s;
    event *e;
    TRY(find_event(handle, &e));
    TRY(find_stream_of(e->context->device, on, &s));
    work_release(e->record);
    e->record = stream_mark(s, NULL);
    e->record->references++;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle) {
    ENTER(NEEDS_INIT);
    event *e;
    TRY(find_event(handle, &e));
    context *c = e->context;
    work_finish(e->record);
    return c->fault;
}

CUresult cuEventQuery(CUevent handle) {
    ENTER(NEEDS_INIT);
    event *e;
    TRY(find_event(handle, &e));
    return work_poll(e->record) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(NEEDS_INIT);
    event *events[2];
    for (int i = 0; i < 2; i++) {
        TRY(find_event(i ? end : start, &events[i]));
        if (!events[i]->has_timing || !events[i]->record ||
            events[i]->context != events[0]->context)
            return standin_refuse(CUDA_ERROR_INVALID_HANDLE, "these events cannot be timed");
        if (events[i]->record->queue) return CUDA_ERROR_NOT_READY;
    }
    *milliseconds = (float)(1e3 * (events[1]->record->done_at - events[0]->record->done_at));
    return CUDA_SUCCESS;
}
