/* The thread that does a participant's collectives in the background. */
#include "runtime/sharded/courier.h"

#include "runtime/sharded/collectives.h"

#include <stdio.h>
#include <stdlib.h>

/* Loops within the program's own limit start more while outer ones are left, so this may fill. */
enum { MOST_ERRANDS = MOST_STARTED_COLLECTIVES };

typedef struct {
    const program *compiled;
    const program_step *step;
    scratch addresses; /* as they were at the start */
} errand;

typedef struct courier {
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    errand errands[MOST_ERRANDS]; /* a ring */
    uint64_t started, ended;
    bool is_closing;
    wf_status failure; /* once set, errands are skipped */
    char message[ERROR_MESSAGE_BYTES];
} courier;

static void *run_errands(void *data) {
    participant *self = data;
    courier *own = self->courier;
    pthread_mutex_lock(&own->mutex);
    while (!own->is_closing) {
        if (own->ended == own->started) {
            pthread_cond_wait(&own->changed, &own->mutex);
            continue;
        }
        const errand *next = &own->errands[own->ended % MOST_ERRANDS];
        bool is_skipped = own->failure;
        pthread_mutex_unlock(&own->mutex);
        wf_status status = WF_OK;
        if (!is_skipped)
            status = collective_do(self, next->compiled, next->step, (void **)next->addresses.at);
        pthread_mutex_lock(&own->mutex);
        if (status) {
            own->failure = status;
            snprintf(own->message, sizeof own->message, "%s", wf_last_error());
        }
        own->ended++;
        pthread_cond_broadcast(&own->changed);
    }
    pthread_mutex_unlock(&own->mutex);
    return NULL;
}

static wf_status hire(participant *self) {
    courier *own = self->courier = allocate_zeroed(sizeof *own);
    if (!own) return WF_ERROR_MEMORY;
    pthread_mutex_init(&own->mutex, NULL);
    pthread_cond_init(&own->changed, NULL);
    if (thread_start(&own->thread, run_errands, self)) return WF_OK;
    courier_release(self, false);
    return error_set(WF_ERROR_MEMORY, "cannot start a thread for collectives");
}

wf_status courier_start(participant *self, const walker *run, const program_step *step) {
    if ((!self->courier && hire(self)) || courier_wait(self, MOST_ERRANDS - 1))
        return wf_last_status();
    courier *own = self->courier;
    errand *next = &own->errands[own->started % MOST_ERRANDS];
    if (!collective_addresses(&next->addresses, run, step)) return WF_ERROR_MEMORY;
    next->compiled = run->compiled;
    next->step = step;
    self->messages.is_unhurried = true;
    pthread_mutex_lock(&own->mutex);
    own->started++;
    pthread_cond_broadcast(&own->changed);
    pthread_mutex_unlock(&own->mutex);
    return WF_OK;
}

wf_status courier_wait(participant *self, int left_running) {
    courier *own = self->courier;
    if (!own) return WF_OK;
    self->messages.is_unhurried = false;
    pthread_mutex_lock(&own->mutex);
    while (own->started - own->ended > (uint64_t)left_running)
        pthread_cond_wait(&own->changed, &own->mutex);
    self->messages.is_unhurried = own->started > own->ended;
    wf_status status = own->failure ? error_set(own->failure, "%s", own->message) : WF_OK;
    pthread_mutex_unlock(&own->mutex);
    return status;
}

void courier_settle(participant *self) {
    courier *own = self->courier;
    if (!own) return;
    pthread_mutex_lock(&own->mutex);
    own->failure = WF_ERROR_DEVICE;
    while (own->ended < own->started) pthread_cond_wait(&own->changed, &own->mutex);
    own->failure = WF_OK;
    pthread_mutex_unlock(&own->mutex);
    self->messages.is_unhurried = false;
}

void courier_release(participant *self, bool has_thread) {
    courier *own = self->courier;
    if (!own) return;
    if (has_thread) {
        pthread_mutex_lock(&own->mutex);
        own->is_closing = true;
        pthread_cond_broadcast(&own->changed);
        pthread_mutex_unlock(&own->mutex);
        pthread_join(own->thread, NULL);
        pthread_cond_destroy(&own->changed);
        pthread_mutex_destroy(&own->mutex);
    }
    for (int i = 0; i < MOST_ERRANDS; i++) free(own->errands[i].addresses.at);
    free(own);
    self->courier = NULL;
}
