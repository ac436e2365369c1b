/* The meetings of a job that is running. Each process tries the doors of the lower ranks in turn,
 * and is the host if none of them lives. So any process may die, rank 0 too. */
#include "runtime/cluster/meeting/meeting.h"

#include "support/integer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A host summons the late after the first, and then at intervals of the second, at which its guests
 * also check on it. */
static const double FIRST_SUMMONS_SECONDS = 0.02, SUMMONS_SECONDS = 0.5;

/* For a host to refuse a connection, while messages wait. */
static const double GLANCE_SECONDS = 0.01;

typedef enum {
    CONTACT_GONE,
    CONTACT_LIVES,
    CONTACT_SETTLED, /* this process has been given a roster, or has failed, as `status` says */
    CONTACT_CUT_OFF, /* by a crowded door, or one that is closing: a second try tells which */
} contact_kind;

typedef struct {
    contact_kind kind;
    wf_status status;
} contact;

static contact read_answer(membership *self, answer *heard) {
    if (heard->kind == ANSWER_ROSTER) return (contact){CONTACT_SETTLED, meeting_adopt(self, heard)};
    contact made = {heard->kind == ANSWER_NOTED ? CONTACT_LIVES : CONTACT_GONE};
    if (heard->kind == ANSWER_REFUSED) {
        int length = (int)sizeof heard->reason;
        made =
            (contact){CONTACT_SETTLED, error_set(WF_ERROR_CLUSTER, "%.*s", length, heard->reason)};
    }
    free(heard);
    return made;
}

static contact lost_contact(visit_result result) {
    return (contact){result == VISIT_CUT_OFF ? CONTACT_CUT_OFF : CONTACT_GONE};
}

/* CONTACT_LIVES leaves the call's socket open. */
static contact ask(membership *self, int process, request asked, int64_t deadline, visit *call) {
    const card *host = answer_card(self->current, process);
    asked.host = host->identity;
    *call = (visit){socket_connect(&host->door, deadline), self->keys};
    if (call->socket < 0) return (contact){CONTACT_GONE};
    visit_result result = visit_ask(call, &asked, deadline);
    if (result == VISIT_OK) return (contact){CONTACT_LIVES};
    close(call->socket);
    return lost_contact(result);
}

static contact hear(membership *self, visit *call, int64_t deadline) {
    answer *heard;
    visit_result result = visit_hear(call, deadline, &heard);
    close(call->socket);
    return result == VISIT_OK ? read_answer(self, heard) : lost_contact(result);
}

static contact tell(membership *self, int process, request asked, int64_t deadline) {
    visit call;
    contact made = ask(self, process, asked, deadline, &call);
    return made.kind == CONTACT_LIVES ? hear(self, &call, deadline) : made;
}

static contact summon(membership *self, int process) {
    return tell(self, process, meeting_request(self, REQUEST_SUMMON), meeting_door_deadline(self));
}

/* A host that stops, or whose machine does, never hangs up. One that refuses a summons as late has
 * made its roster, and has answered this call too. */
static contact await_roster(membership *self, int host, visit *call, int64_t deadline) {
    while (!socket_has_news(call->socket, deadline_in(SUMMONS_SECONDS))) {
        contact_kind host_state = summon(self, host).kind;
        if (host_state == CONTACT_SETTLED) break;
        if (host_state != CONTACT_GONE && !has_passed(deadline)) continue;
        if (socket_has_news(call->socket, 0)) break;
        close(call->socket);
        return (contact){CONTACT_GONE};
    }
    return hear(self, call, deadline_in(DOOR_PATIENCE_SECONDS));
}

/* The host may be a timeout late, and then waits as long for the others. */
static contact attend(membership *self, int host, int64_t step) {
    int64_t deadline = deadline_in(2 * meeting_timeout(self) + DOOR_PATIENCE_SECONDS);
    request asked = meeting_request(self, REQUEST_REGROUP);
    asked.step = step;
    for (;; usleep(RETRY_MICROSECONDS)) {
        visit call;
        contact made = ask(self, host, asked, meeting_door_deadline(self), &call);
        if (made.kind == CONTACT_LIVES) made = await_roster(self, host, &call, deadline);
        if (made.kind != CONTACT_CUT_OFF || has_passed(deadline)) return made;
    }
}

/* `is_decided` is set for those that have come or gone. The rest are left out at the deadline. */
static wf_status await_members(membership *self, bool *is_decided) {
    size_t size = (size_t)self->job->size;
    int64_t deadline = deadline_in(meeting_timeout(self));
    int64_t next_summons = deadline_in(FIRST_SUMMONS_SECONDS);
    for (;; usleep(POLL_MICROSECONDS)) {
        reception_mark(self, REQUEST_REGROUP, is_decided);
        if (!memchr(is_decided, false, size) || has_passed(deadline)) return WF_OK;
        if (!has_passed(next_summons)) continue;
        for (int process = 0; process < self->job->size && !has_passed(deadline); process++) {
            if (is_decided[process]) continue;
            contact made = summon(self, process);
            if (made.kind == CONTACT_SETTLED) return made.status;
            is_decided[process] = made.kind == CONTACT_GONE;
        }
        next_summons = deadline_in(SUMMONS_SECONDS);
    }
}

/* Newcomers know no other address. */
static void take_over_as_coordinator(membership *self) {
    if (door_has_two_listeners(self->entrance)) return;
    const char *reason;
    int listener = meeting_listen_as_coordinator(self, &reason);
    if (listener >= 0)
        door_add_listener(self->entrance, listener);
    else
        context_log(self->context, LOG_CLUSTER, "nobody can join: the new rank 0 cannot take %s:%d",
                    self->plan.host, self->plan.port);
}

static wf_status host_meeting(membership *self, int64_t step) {
    bool *is_decided = allocate_zeroed((size_t)self->job->size);
    if (!is_decided) return WF_ERROR_MEMORY;
    memset(is_decided, true, (size_t)self->job->process + 1);
    wf_status status = await_members(self, is_decided);
    free(is_decided);
    if (status) return status;
    take_over_as_coordinator(self);
    pthread_mutex_lock(&self->mutex);
    visitor *staying = reception_take(self, REQUEST_REGROUP);
    status = meeting_admit(self, staying, reception_take(self, REQUEST_JOIN), step);
    pthread_mutex_unlock(&self->mutex);
    return status;
}

static wf_status meet(membership *self, int64_t step) {
    if (meeting_renew_address(self)) return WF_ERROR_CLUSTER;
    for (int host = 0; host < self->job->process; host++) {
        contact made = attend(self, host, step);
        if (made.kind == CONTACT_SETTLED) return made.status;
    }
    return host_meeting(self, step);
}

/* After a failure the door is closed, so that the others take this process for gone. */
wf_status membership_renew(membership *self, int64_t step) {
    if (!self->entrance)
        return error_set(WF_ERROR_CLUSTER, "this process is no longer part of the job");
    wf_status status = meet(self, step);
    if (status) meeting_close_door(self);
    return status;
}

bool membership_has_gone(const membership *self, int process) {
    int line =
        socket_connect(&answer_card(self->current, process)->door, deadline_in(GLANCE_SECONDS));
    if (line >= 0) close(line);
    return line < 0 && errno == ECONNREFUSED;
}

void membership_abort_others(membership *self, int exit_status) {
    request asked = meeting_request(self, REQUEST_ABORT);
    asked.exit_status = exit_status;
    for (int process = 0; process < self->job->size && self->entrance; process++)
        if (process != self->job->process) tell(self, process, asked, meeting_door_deadline(self));
}
