/* Events. A CPU's work has ended when its call returns, so nearly all are the one that is always
 * ready. The others stand for a GPU's work, or for the end of a loan of the host's memory. */
#include "pjrt/plugin.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct listener {
    pjrt_on_ready *callback;
    void *user;
    struct listener *next;
} listener;

struct pjrt_event {
    _Atomic int references;
    atomic_bool is_ready;
    pjrt_error *error;
    listener *listeners;
    wf_event *work;   /* what the follower waits for, or NULL */
    pjrt_event *next; /* in the follower's queue */
};

static pjrt_event ready = {.is_ready = true};

/* Over every event that is not ready, and the queue. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_is_ready = PTHREAD_COND_INITIALIZER;

/* The follower is a thread that waits for these in turn, and ends when there are none. */
static pjrt_event *queue_first, *queue_last;
static bool has_follower;

pjrt_event *event_ready(void) {
    return &ready;
}

pjrt_event *event_create(void) {
    pjrt_event *event = calloc(1, sizeof *event);
    if (event) event->references = 2;
    return event;
}

pjrt_event *event_retain(pjrt_event *event) {
    if (event != &ready) event->references++;
    return event;
}

void event_release(pjrt_event *event) {
    if (!event || event == &ready || --event->references) return;
    error_release(event->error);
    free(event);
}

void event_set(pjrt_event *event, pjrt_error *error) {
    pthread_mutex_lock(&mutex);
    event->error = error;
    event->is_ready = true;
    pthread_cond_broadcast(&one_is_ready);
    pthread_mutex_unlock(&mutex);
    for (listener *told = event->listeners, *next; told; told = next) {
        next = told->next;
        told->callback(error_copy(error), told->user);
        free(told);
    }
    event_release(event);
}

static pjrt_event *take_from_queue(void) {
    pthread_mutex_lock(&mutex);
    pjrt_event *event = queue_first;
    if (event)
        queue_first = event->next;
    else
        has_follower = false;
    pthread_mutex_unlock(&mutex);
    return event;
}

static void *follow_queue(void *unused) {
    for (pjrt_event *event; (event = take_from_queue());) {
        pjrt_error *error = wf_event_wait(event->work) ? error_from_weft() : NULL;
        wf_event_release(event->work);
        event_set(event, error);
    }
    return unused;
}

/* Gives whether the queue needs a follower. */
static bool add_to_queue(pjrt_event *event) {
    pthread_mutex_lock(&mutex);
    if (queue_first)
        queue_last->next = event;
    else
        queue_first = event;
    queue_last = event;
    bool needs_follower = !has_follower;
    has_follower = true;
    pthread_mutex_unlock(&mutex);
    return needs_follower;
}

pjrt_event *event_follow(wf_event *work) {
    if (wf_event_is_ready(work) && !wf_event_wait(work)) {
        wf_event_release(work);
        return &ready;
    }
    pjrt_event *event = event_create();
    if (!event) { /* any failure of the work is met again by whoever reads its results */
        wf_event_wait(work);
        wf_event_release(work);
        return &ready;
    }
    event->work = work;
    if (!add_to_queue(event)) return event;
    pthread_t follower;
    if (pthread_create(&follower, NULL, follow_queue, NULL))
        follow_queue(NULL);
    else
        pthread_detach(follower);
    return event;
}

pjrt_error *pjrt_Event_Destroy(Event_Destroy_args *args) {
    event_release(args->event);
    return NULL;
}

pjrt_error *pjrt_Event_IsReady(Event_IsReady_args *args) {
    args->is_ready = args->event->is_ready;
    return NULL;
}

pjrt_error *pjrt_Event_Error(Event_Error_args *args) {
    return error_copy(args->event->error);
}

pjrt_error *pjrt_Event_Await(Event_Await_args *args) {
    pjrt_event *event = args->event;
    if (!event->is_ready) {
        pthread_mutex_lock(&mutex);
        while (!event->is_ready) pthread_cond_wait(&one_is_ready, &mutex);
        pthread_mutex_unlock(&mutex);
    }
    return error_copy(event->error);
}

pjrt_error *pjrt_Event_OnReady(Event_OnReady_args *args) {
    pjrt_event *event = args->event;
    if (!event->is_ready) {
        listener *added = malloc(sizeof *added);
        if (!added) return error_out_of_memory();
        pthread_mutex_lock(&mutex);
        bool is_early = !event->is_ready;
        if (is_early) {
            *added = (listener){args->callback, args->user_arg, event->listeners};
            event->listeners = added;
        }
        pthread_mutex_unlock(&mutex);
        if (is_early) return NULL;
        free(added);
    }
    args->callback(error_copy(event->error), args->user_arg);
    return NULL;
}
