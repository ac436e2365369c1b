/* Messages between processes, and what happens when they do not come: a deadline, a roll call, and
 * word to everyone else. */
#include "runtime/cluster/cluster.h"

#include "runtime/cluster/meeting/membership.h"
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

/* When a wait checks that its peers live: a connection each time, so ever more seldom. */
static const double FIRST_LOOK_SECONDS = 0.1, LONGEST_BETWEEN_LOOKS = 4;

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
    if (!link->broken && link->members && membership_is_summoned(link->members)) {
        snprintf(link->reason, sizeof link->reason, "another process has begun to regroup the job");
        break_link(link);
    }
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

rank_list ranks_absent(const bool *present, int size) {
    enum { MOST_NAMED = 12 };
    rank_list absent = {0};
    char numbers[sizeof absent.text - sizeof "ranks "] = "";
    int used = 0;
    for (int process = 0; process < size; process++)
        if (!present[process] && absent.count++ < MOST_NAMED)
            used += sprintf(numbers + used, "%s%d", used ? ", " : "", process);
    if (absent.count > MOST_NAMED)
        sprintf(numbers + used, " and %d more", absent.count - MOST_NAMED);
    sprintf(absent.text, "%s %s", absent.count > 1 ? "ranks" : "rank", numbers);
    return absent;
}

static void report_absent(cluster *link, const bool *present, const char *what) {
    rank_list absent = ranks_absent(present, link->job.size);
    double timeout = link->context->settings.collective_timeout;
    if (absent.count)
        error_set(WF_ERROR_CLUSTER, "%s timed out after %g s (collective_timeout): %s %s answer",
                  what, timeout, absent.text, absent.count > 1 ? "do not" : "does not");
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
static void pause_waiting(cluster *link, double waited, const message_batch *batch,
                          const char *what) {
    bool hears_notices = batch != NULL;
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
    } else if (waited > 0.25 || (batch && batch->is_unhurried)) {
        usleep(100);
    } else {
        sched_yield();
    }
}

static bool is_done(cluster *link, message_request *request, const char *what) {
    if (request->is_done) return true;
    const char *failure = link->carrier->test(&link->job, &request->handle, &request->is_done);
    if (failure) fail_in_transport(link, what, failure);
    return request->is_done;
}

/* UCX takes a process for alive until its parent has reaped it, or while a child has its sockets.
 * And one that dies as it writes to shared memory holds up the messages of others. */
static void look_for_the_dead(cluster *link, message_request *requests, int count,
                              const char *what) {
    enum { MOST_GLANCES = 8 };
    for (int i = 0, glances = 0; i < count && !link->broken; i++) {
        if (is_done(link, &requests[i], what) || glances++ >= MOST_GLANCES) continue;
        if (!membership_has_gone(link->members, requests[i].process)) continue;
        if (is_done(link, &requests[i], what)) continue; /* with its last words */
        char words[32];
        snprintf(words, sizeof words, "rank %d has gone", requests[i].process);
        fail_in_transport(link, what, words);
    }
}

/* For the first of the requests. There is no batch, and no notice, until the job is open. */
static void await(cluster *link, message_request *requests, int count, const message_batch *batch,
                  const char *what) {
    int64_t start = 0;
    double next_look = FIRST_LOOK_SECONDS;
    for (unsigned polls = 1; !link->broken && !is_done(link, requests, what); polls++) {
        if (polls % 32) continue;
        if (!start) start = clock_nanoseconds();
        double waited = seconds_since(start);
        pause_waiting(link, waited, batch, what);
        if (!link->members || waited < next_look) continue;
        look_for_the_dead(link, requests, count, what);
        next_look = seconds_since(start) + fmin(waited / 2, LONGEST_BETWEEN_LOOKS);
    }
}

static wf_status link_status(const cluster *link) {
    return link->broken ? error_set(WF_ERROR_CLUSTER, "%s", link->reason) : WF_OK;
}

wf_status cluster_wait(message_batch *batch, const char *what) {
    EACH (i, batch->requests)
        await(batch->link, &batch->requests.at[i], batch->requests.count - i, batch, what);
    batch->requests.count = 0;
    return link_status(batch->link);
}

wf_status cluster_wait_to_open(cluster *link, transport_handle ready) {
    await(link, &(message_request){ready}, 1, NULL, "joining the job");
    return link_status(link);
}

/* NULL once the link is broken. */
static message_request *add_request(message_batch *batch) {
    if (batch->requests.count == batch->requests.capacity) {
        int capacity = 2 * batch->requests.capacity + 16;
        void *grown = realloc(batch->requests.at, (size_t)capacity * sizeof(message_request));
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
        message_request *added = add_request(batch);
        if (!added) return;
        *added = (message_request){.process = process};
        transport_handle *request = &added->handle;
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
