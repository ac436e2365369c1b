/* Work is put off for as long as a real driver could put it off, and then only what is needed
 * runs. So a missing wait gives a wrong result every time, not once in a while. */
#include "driver/driver.h"

#include <fenv.h>

/* A real queue is bounded too. */
enum { LONGEST_QUEUE = 1024 };

stream *all_streams;
static uint64_t progress;

void standin_note_progress(void) {
    progress++;
}

void work_release(work *w) {
    if (w && !--w->references) free(w);
}

stream *stream_create(context *c, bool is_blocking) {
    stream *s = allocate(sizeof *s);
    *s = (stream){c, .is_blocking = is_blocking, .next = all_streams};
    return all_streams = s;
}

void stream_destroy(void *object) {
    stream *dying = object;
    dying->is_destroyed = true;
    for (stream **link = &all_streams; *link;) {
        stream *s = *link;
        if (s->is_destroyed && !s->first) {
            *link = s->next;
            free(s);
        } else {
            link = &s->next;
        }
    }
}

/* The caller's floating-point mode is not the device's. */
static CUresult run_job(const standin_job *job, CUdevice device) {
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    CUresult outcome = job->run(job->data, device);
    fesetenv(&callers);
    return outcome;
}

static bool advance_to(work *goal);

/* Whether the stream's first work got done. After a fault, all is dropped. */
static bool step(stream *s) {
    work *w = s->first;
    if (w->after && !s->context->fault && !advance_to(w->after)) return false;
    if (w->job.run && !s->context->fault) {
        CUresult outcome = run_job(&w->job, s->context->device);
        if (outcome == CUDA_ERROR_NOT_READY && w->job.needs_peers) return false;
        s->context->fault = outcome;
    }
    s->first = w->next;
    if (!s->first) s->last = NULL;
    s->length--;
    s->peer_jobs -= w->job.needs_peers;
    if (w->job.release) w->job.release(w->job.data);
    work_release(w->after);
    *w = (work){.done_at = standin_seconds(), .references = w->references};
    work_release(w);
    progress++;
    return true;
}

/* The caller holds a reference to the goal. */
static bool advance_to(work *goal) {
    while (goal->queue)
        if (!step(goal->queue)) return false;
    return true;
}

static void serve_peers(void) {
    for (stream *s = all_streams; s; s = s->next)
        while (s->peer_jobs && step(s)) continue;
}

void standin_serve_peers(void) {
    CUresult entered = driver_enter(__func__, NEEDS_NOTHING);
    for (uint64_t before = progress - 1; before != progress; serve_peers()) before = progress;
    driver_leave(&entered);
}

void work_finish(work *w) {
    if (!w) return;
    w->references++;
    double since = standin_seconds();
    for (uint64_t before = progress; !advance_to(w);) {
        serve_peers();
        if (progress != before)
            since = standin_seconds();
        else if (standin_is_overdue(since))
            w->queue->context->fault = standin_hang(CUDA_ERROR_LAUNCH_TIMEOUT, "no peer came");
        else
            driver_pause();
        before = progress;
    }
    work_release(w);
}

bool work_poll(work *w) {
    if (!w || !w->queue) return true;
    w->references++;
    if (!advance_to(w)) serve_peers();
    work_release(w);
    return false;
}

/* The list of streams may change during a wait, so it is read before any. */
void context_finish(context *c) {
    ARRAY(work *) ends = {0};
    for (stream *s = all_streams; s; s = s->next) {
        if (s->context != c || !s->last) continue;
        s->last->references++;
        APPEND(ends, s->last);
    }
    for (size_t i = 0; i < ends.count; i++) {
        work_finish(ends.items[i]);
        work_release(ends.items[i]);
    }
    free(ends.items);
}

void standin_finish(CUdevice device) {
    CUresult entered = driver_enter(__func__, NEEDS_NOTHING);
    context_finish(&contexts[device]);
    driver_leave(&entered);
}

static work *push(stream *s, standin_job job, work *after) {
    work *w = allocate(sizeof *w);
    *w = (work){job, after, s, .references = 1};
    if (after) after->references++;
    *(s->last ? &s->last->next : &s->first) = w;
    s->length++;
    s->peer_jobs += job.needs_peers;
    return s->last = w;
}

static work *append(stream *s, standin_job job, work *after) {
    while (s->length >= LONGEST_QUEUE && step(s)) continue;
    /* The default stream and the blocking ones wait for each other. */
    const stream *legacy = s->context->default_stream;
    for (stream *other = all_streams; other && s->is_blocking; other = other->next)
        if (other != s && other->context == s->context && other->is_blocking && other->last &&
            (s == legacy || other == legacy))
            push(s, (standin_job){0}, other->last);
    return push(s, job, after);
}

work *stream_mark(stream *s, work *after) {
    return append(s, (standin_job){0}, after);
}

void stream_submit(stream *s, standin_job job) {
    append(s, job, NULL);
}
