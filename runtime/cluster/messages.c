/* Messages between processes, and what happens when they do not come: a deadline, a roll call, and
 * word to everyone else. */
#include "runtime/cluster/cluster.h"

#include "support/integer.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* MPI counts in int. The deadline restarts after each part, so a long transfer is not a late one.
 */
enum { PART_BYTES = 64 << 20 };

static const double NOTICE_SECONDS = 0.05; /* for word of a failure to get round */

static double seconds_since(int64_t start) {
    return 1e-9 * (double)(clock_nanoseconds() - start);
}

static void break_link(cluster *link) {
    link->carrier->abandon(&link->job);
    link->broken = true;
}

/* The mutex is held, here and as far as cluster_fail. */
static void answer_roll_calls(cluster *link) {
    for (int caller; (caller = link->carrier->poll(&link->job, TAG_ROLL_CALL, NULL, 0)) >= 0;)
        link->carrier->post(&link->job, caller, TAG_PRESENT, NULL, 0);
}

static void read_notices(cluster *link) {
    answer_roll_calls(link);
    if (!link->broken &&
        link->carrier->poll(&link->job, TAG_FAILURE, link->reason, sizeof link->reason) >= 0)
        break_link(link);
}

static void post_to_others(cluster *link, int tag, const void *data, int bytes) {
    for (int process = 0; process < link->job.size; process++)
        if (process != link->job.process)
            link->carrier->post(&link->job, process, tag, data, bytes);
}

static void announce_last_error(cluster *link) {
    if (link->broken) return;
    snprintf(link->reason, sizeof link->reason, "rank %d: %s", link->job.process, wf_last_error());
    post_to_others(link, TAG_FAILURE, link->reason, sizeof link->reason);
    /* Messages leave only while the transport is being called. */
    for (int64_t start = clock_nanoseconds(); seconds_since(start) < NOTICE_SECONDS; usleep(500))
        answer_roll_calls(link);
    break_link(link);
}

void cluster_fail(cluster *link) {
    pthread_mutex_lock(&link->mutex);
    announce_last_error(link);
    pthread_mutex_unlock(&link->mutex);
}

/* A process answers only while it is waiting too, so those that do not are the cause. */
static void call_roll(cluster *link, bool *present) {
    double timeout = link->context->settings.collective_timeout;
    double patience = fmin(timeout, CLUSTER_ROLL_CALL_SECONDS);
    present[link->job.process] = true;
    post_to_others(link, TAG_ROLL_CALL, NULL, 0);
    int64_t start = clock_nanoseconds();
    for (; !link->broken && seconds_since(start) < patience; usleep(500)) {
        read_notices(link);
        for (int process; (process = link->carrier->poll(&link->job, TAG_PRESENT, NULL, 0)) >= 0;)
            present[process] = true;
    }
}

static void report_absent(cluster *link, const bool *present, const char *what) {
    char ranks[200] = "";
    int absent = 0, used = 0;
    for (int process = 0; process < link->job.size; process++)
        if (!present[process] && absent++ < 12)
            used += sprintf(ranks + used, "%s%d", used ? ", " : "", process);
    if (absent > 12) sprintf(ranks + used, " and %d more", absent - 12);
    double timeout = link->context->settings.collective_timeout;
    if (absent)
        error_set(WF_ERROR_CLUSTER, "%s timed out after %g s (collective_timeout): %s %s %s answer",
                  what, timeout, absent > 1 ? "ranks" : "rank", ranks,
                  absent > 1 ? "do not" : "does not");
    else
        error_set(WF_ERROR_CLUSTER,
                  "%s timed out after %g s: every rank answers, so they wait for different things",
                  what, timeout);
}

static void time_out(cluster *link, const char *what) {
    bool *present = calloc((size_t)link->job.size, sizeof *present);
    pthread_mutex_lock(&link->mutex);
    if (present && !link->broken) call_roll(link, present);
    if (present)
        report_absent(link, present, what);
    else
        error_set(WF_ERROR_CLUSTER, "%s timed out", what);
    announce_last_error(link);
    pthread_mutex_unlock(&link->mutex);
    free(present);
}

/* The peer may have hung up because of another's failure, and then its notice has the cause. */
static void fail_in_transport(cluster *link, const char *what, const char *words) {
    error_set(WF_ERROR_CLUSTER, "%s failed in %s: %s", what, link->carrier->name, words);
    pthread_mutex_lock(&link->mutex);
    int64_t start = clock_nanoseconds();
    for (; !link->broken && seconds_since(start) < NOTICE_SECONDS; usleep(500)) read_notices(link);
    announce_last_error(link);
    pthread_mutex_unlock(&link->mutex);
}

/* Between bursts of polling. Others may need this core, and after a while nobody is in a hurry. */
static void pause_waiting(cluster *link, double waited, bool hears_notices, const char *what) {
    if (waited > 0.002 && hears_notices && !pthread_mutex_trylock(&link->mutex)) {
        read_notices(link);
        pthread_mutex_unlock(&link->mutex);
    }
    if (waited > link->context->settings.collective_timeout) {
        if (hears_notices) {
            time_out(link, what);
        } else {
            snprintf(link->reason, sizeof link->reason, "%s timed out: not every rank came", what);
            break_link(link);
        }
    } else if (waited > 0.25) {
        usleep(100);
    } else {
        sched_yield();
    }
}

static void await(cluster *link, transport_handle request, bool hears_notices, const char *what) {
    int64_t start = 0;
    for (unsigned polls = 1; !link->broken; polls++) {
        bool done;
        const char *failure = link->carrier->test(&link->job, &request, &done);
        if (failure) fail_in_transport(link, what, failure);
        if (done) return;
        if (polls % 32) continue;
        if (!start) start = clock_nanoseconds();
        pause_waiting(link, seconds_since(start), hears_notices, what);
    }
}

static wf_status link_status(const cluster *link) {
    return link->broken ? error_set(WF_ERROR_CLUSTER, "%s", link->reason) : WF_OK;
}

wf_status cluster_wait(message_batch *batch, const char *what) {
    EACH (i, batch->requests) await(batch->link, batch->requests.at[i], true, what);
    batch->requests.count = 0;
    return link_status(batch->link);
}

wf_status cluster_wait_to_open(cluster *link, transport_handle ready) {
    await(link, ready, false, "joining the job");
    return link_status(link);
}

/* NULL once the link is broken. */
static transport_handle *add_request(message_batch *batch) {
    if (batch->requests.count == batch->requests.capacity) {
        int capacity = 2 * batch->requests.capacity + 16;
        void *grown = realloc(batch->requests.at, (size_t)capacity * sizeof(transport_handle));
        if (!grown) {
            error_set(WF_ERROR_MEMORY, "out of memory for messages");
            cluster_fail(batch->link);
            return NULL;
        }
        batch->requests.at = grown;
        batch->requests.capacity = capacity;
    }
    return batch->link->broken ? NULL : &batch->requests.at[batch->requests.count++];
}

static void start_parts(message_batch *batch, int process, int tag, const char *from, char *to,
                        int64_t bytes) {
    const transport *carrier = batch->link->carrier;
    const transport_job *job = &batch->link->job;
    for (int64_t offset = 0; offset < bytes; offset += PART_BYTES) {
        transport_handle *request = add_request(batch);
        if (!request) return;
        int part = (int)min_i64(PART_BYTES, bytes - offset);
        const char *failure = to ? carrier->receive(job, process, tag, to + offset, part, request)
                                 : carrier->send(job, process, tag, from + offset, part, request);
        if (failure) fail_in_transport(batch->link, to ? "a receive" : "a send", failure);
    }
}

void cluster_send(message_batch *batch, int process, int tag, const void *data, int64_t bytes) {
    start_parts(batch, process, tag, data, NULL, bytes);
}

void cluster_receive(message_batch *batch, int process, int tag, void *data, int64_t bytes) {
    start_parts(batch, process, tag, NULL, data, bytes);
}

void cluster_release_batch(message_batch *batch) {
    free(batch->requests.at);
}
