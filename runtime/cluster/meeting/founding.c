/* The meeting at the coordinator's address: rank 0 waits there, and the others apply. */
#include "runtime/cluster/meeting/meeting.h"

#include "runtime/cluster/cluster.h"
#include "support/integer.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { ANSWER_SECONDS = 2 }; /* for an answer that was sent at the deadline to arrive */

/* Starts UCX and the door on that address of this host, and on no other. */
static wf_status settle_at(membership *self, socket_address address) {
    self->own.door = socket_with_port(address, 0);
    if (!socket_find_interface(&address, self->interface))
        return meeting_refusal(self, "the address must be that of one network interface");
    if (meeting_renew_address(self)) return WF_ERROR_CLUSTER;
    int listener = socket_listen(&self->own.door);
    if (listener < 0) return meeting_refusal(self, strerror(errno));
    self->own.door = socket_own_address(listener);
    self->entrance = door_open(listener, self->keys, reception_keeper(self));
    return self->entrance ? WF_OK : wf_last_status();
}

static wf_status report_missing(membership *self, const bool *has_come) {
    rank_list missing = ranks_absent(has_come, self->plan.size);
    char reason[sizeof((answer){0}).reason];
    pthread_mutex_lock(&self->mutex);
    snprintf(reason, sizeof reason, "%s of %d did not come to %s in time (collective_timeout)%s%s",
             missing.text, self->plan.size, socket_host_text(&self->own.door).text,
             *self->last_refusal ? "; " : "", self->last_refusal);
    for (visitor *guest = reception_take(self, REQUEST_FOUND), *next; guest; guest = next) {
        next = guest->next;
        reception_refuse(self, guest, ANSWER_REFUSED, "%s", reason);
    }
    pthread_mutex_unlock(&self->mutex);
    return meeting_refusal(self, reason);
}

/* It ends when the first founder would give up, so that each hears who is missing. */
static wf_status await_founders(membership *self, bool *has_come, int64_t deadline) {
    for (int size = self->plan.size;; usleep(POLL_MICROSECONDS)) {
        memset(has_come, 0, (size_t)size);
        has_come[0] = true;
        int64_t first_to_give_up = reception_mark(self, REQUEST_FOUND, has_come);
        bool is_late = has_passed(min_i64(deadline, first_to_give_up));
        bool seem_all_here = !memchr(has_come, false, (size_t)size);
        if (!is_late && !seem_all_here) continue;
        int present = reception_count(self, REQUEST_FOUND) + 1;
        if (present == size) return WF_OK;
        if (is_late && present == size - ranks_absent(has_come, size).count)
            return report_missing(self, has_come);
    }
}

static wf_status found_as_first(membership *self, int64_t deadline) {
    const char *reason;
    int listener = meeting_listen_as_coordinator(self, &reason);
    if (listener < 0)
        return error_set(WF_ERROR_CLUSTER, "rank 0 cannot listen at %s:%d: %s", self->plan.host,
                         self->plan.port, reason);
    if (settle_at(self, socket_own_address(listener))) {
        close(listener);
        return wf_last_status();
    }
    door_add_listener(self->entrance, listener);
    bool *has_come = allocate_zeroed((size_t)self->plan.size);
    wf_status status = has_come ? await_founders(self, has_come, deadline) : WF_ERROR_MEMORY;
    free(has_come);
    if (status) return status;
    pthread_mutex_lock(&self->mutex);
    status = meeting_admit(self, reception_take(self, REQUEST_FOUND), NULL, 0);
    pthread_mutex_unlock(&self->mutex);
    return status;
}

/* A visit to the coordinator, of which there may be many. */
typedef struct {
    int64_t deadline;
    bool is_over; /* with `status` */
    wf_status status;
    bool was_answered;
    char obstacle[sizeof((answer){0}).reason + 100]; /* why it has not succeeded so far */
} application;

static void conclude(application *attempt, wf_status status) {
    attempt->is_over = true;
    attempt->status = status;
}

/* What the coordinator has said is worth more than its silence later. */
static void note_obstacle(application *attempt, const char *what, const char *detail) {
    if (!attempt->was_answered)
        snprintf(attempt->obstacle, sizeof attempt->obstacle, "%s (%s)", what, detail);
}

static void take_answer(membership *self, application *attempt, answer *heard) {
    if (heard->kind == ANSWER_ROSTER) {
        conclude(attempt, meeting_adopt(self, heard));
        return;
    }
    snprintf(attempt->obstacle, sizeof attempt->obstacle, "%.*s", (int)sizeof heard->reason,
             heard->reason);
    attempt->was_answered = true;
    if (heard->kind != ANSWER_NOT_YET) conclude(attempt, meeting_refusal(self, attempt->obstacle));
    free(heard);
}

static void apply_over(membership *self, application *attempt, int line) {
    bool is_new = self->plan.process == PROCESS_NEW;
    request asked = meeting_request(self, is_new ? REQUEST_JOIN : REQUEST_FOUND);
    asked.patience = 1e-9 * (double)(attempt->deadline - clock_nanoseconds());
    visit call = {line, self->keys};
    answer *heard;
    int64_t last_moment = deadline_in(fmax(asked.patience, 0) + (is_new ? 0 : ANSWER_SECONDS));
    visit_result result = visit_ask(&call, &asked, attempt->deadline);
    bool has_asked = result == VISIT_OK;
    if (has_asked) result = visit_hear(&call, last_moment, &heard);
    if (result == VISIT_OK)
        take_answer(self, attempt, heard);
    else if (result == VISIT_NOT_WEFT)
        conclude(attempt, meeting_refusal(self, "another program has that port"));
    else if (result == VISIT_OTHER_BUILD)
        conclude(attempt, meeting_refusal(self, "rank 0 runs another build of Weft"));
    else if (result == VISIT_OTHER_SECRET)
        conclude(attempt, meeting_refusal(self, "rank 0 has another secret (WEFT_SECRET), or is of "
                                                "another job"));
    else if (result == VISIT_SILENT && has_asked && is_new)
        note_obstacle(attempt, "the job has let nobody in", "wf_cluster_regroup");
    else
        note_obstacle(attempt, "rank 0 does not answer", strerror(errno));
}

static void apply(membership *self, application *attempt) {
    socket_address address;
    const char *reason = socket_resolve(self->plan.host, self->plan.port, &address);
    if (reason) {
        note_obstacle(attempt, "rank 0's host is unknown", reason);
        return;
    }
    int line = socket_connect(&address, min_i64(attempt->deadline, meeting_door_deadline(self)));
    if (line < 0) {
        note_obstacle(attempt, "rank 0 is not there", strerror(errno));
        return;
    }
    wf_status status = self->entrance ? WF_OK : settle_at(self, socket_own_address(line));
    if (status)
        conclude(attempt, status);
    else
        apply_over(self, attempt, line);
    close(line);
}

/* The coordinator may start later, and so may its host's name. */
static wf_status apply_until(membership *self, int64_t deadline) {
    application attempt = {deadline};
    for (apply(self, &attempt); !attempt.is_over; apply(self, &attempt)) {
        usleep(RETRY_MICROSECONDS);
        if (has_passed(deadline))
            return error_set(WF_ERROR_CLUSTER,
                             "cannot join the job at %s:%d within %g s (collective_timeout): %s",
                             self->plan.host, self->plan.port, meeting_timeout(self),
                             attempt.obstacle);
    }
    return attempt.status;
}

membership *membership_join(const wf_context *context, const ucx_module *ucx, coordinator plan,
                            transport_job *job) {
    membership *self = allocate_zeroed(sizeof *self);
    if (!self) return NULL;
    *self =
        (membership){context, plan, {ucx, plan.secret}, job, .mutex = PTHREAD_MUTEX_INITIALIZER};
    job->process = plan.process;
    job->size = plan.size;
    context_log(context, LOG_CLUSTER, "meeting the job's other processes at %s:%d", plan.host,
                plan.port);
    int64_t deadline = deadline_in(meeting_timeout(self));
    wf_status status;
    if (getentropy(&self->own.identity, sizeof self->own.identity))
        status = meeting_refusal(self, "the system gives no random numbers");
    else if (plan.process == 0)
        status = found_as_first(self, deadline);
    else
        status = apply_until(self, deadline);
    if (!status && plan.process != PROCESS_NEW && job->size != plan.size)
        status = meeting_refusal(self, "a process left just as the job was formed");
    if (!status) return self;
    membership_release(self);
    return NULL;
}
