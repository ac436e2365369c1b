/* What founding a job and renewing it share: writing a roster, and taking one. */
#include "runtime/cluster/meeting/meeting.h"

#include "support/integer.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

double meeting_timeout(const membership *self) {
    return self->context->settings.collective_timeout;
}

int64_t meeting_door_deadline(const membership *self) {
    return deadline_in(fmin(meeting_timeout(self), DOOR_PATIENCE_SECONDS));
}

wf_status meeting_refusal(const membership *self, const char *reason) {
    return error_set(WF_ERROR_CLUSTER, "cannot join the job at %s:%d: %s", self->plan.host,
                     self->plan.port, reason);
}

wf_status meeting_renew_address(membership *self) {
    bool is_ipv6 = self->own.door.any.sa_family == AF_INET6;
    self->own.address_bytes = sizeof self->own.address;
    const char *failure = self->keys.ucx->open(self->job, self->interface, is_ipv6,
                                               self->own.address, &self->own.address_bytes);
    return failure ? meeting_refusal(self, failure) : WF_OK;
}

request meeting_request(const membership *self, request_kind kind) {
    return (request){.kind = kind,
                     .generation = self->generation,
                     .process = self->job->process,
                     .size = self->job->size,
                     .visitor = self->own};
}

/* Takes the roster. The mutex is held. */
static wf_status adopt(membership *self, answer *members) {
    free(self->current);
    self->current = members;
    self->generation = members->members.generation;
    self->job->size = members->members.size;
    for (int process = 0; process < self->job->size; process++)
        if (answer_card(members, process)->identity == self->own.identity)
            self->job->process = process;
    reception_refuse_latecomers(self);
    const char *failure = self->keys.ucx->introduce(self->job, answer_card(members, 0)->address,
                                                    members->members.stride);
    return failure ? meeting_refusal(self, failure) : WF_OK;
}

wf_status meeting_adopt(membership *self, answer *members) {
    pthread_mutex_lock(&self->mutex);
    wf_status status = adopt(self, members);
    pthread_mutex_unlock(&self->mutex);
    return status;
}

typedef LIST(visitor *) guest_list;

static int compare_ranks(const void *a, const void *b) {
    return (*(visitor *const *)a)->said.asked.process - (*(visitor *const *)b)->said.asked.process;
}

/* The host, then its guests. NULL if memory has run out. */
static answer *write_roster(const membership *self, guest_list guests, int64_t step) {
    size_t longest = self->own.address_bytes;
    EACH (i, guests) {
        const request *asked = &guests.at[i]->said.asked;
        if (asked->visitor.address_bytes > longest) longest = asked->visitor.address_bytes;
        if (asked->kind == REQUEST_REGROUP) step = min_i64(step, asked->step);
    }
    int64_t stride = round_up((int64_t)(offsetof(card, address) + longest), _Alignof(card));
    answer head = {ANSWER_ROSTER,
                   .members = {self->generation + 1, step, guests.count + 1, (size_t)stride}};
    answer *members = allocate_zeroed(answer_bytes(&head));
    if (!members) return NULL;
    *members = head;
    memcpy(members->cards, &self->own, (size_t)stride);
    EACH (i, guests)
        memcpy(members->cards + (i + 1) * stride, &guests.at[i]->said.asked.visitor,
               (size_t)stride);
    return members;
}

static int count_guests(const visitor *first) {
    int count = 0;
    for (; first; first = first->next) count++;
    return count;
}

wf_status meeting_admit(membership *self, visitor *ranked, visitor *newcomers, int64_t step) {
    int ranked_count = count_guests(ranked), count = ranked_count + count_guests(newcomers);
    guest_list guests = {allocate_zeroed((size_t)(count + 1) * sizeof(visitor *))};
    visitor *lists[] = {ranked, newcomers};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (visitor *guest = lists[i], *next; guest; guest = next) {
            next = guest->next;
            if (guests.at)
                guests.at[guests.count++] = guest;
            else
                visitor_dismiss(guest);
        }
    if (!guests.at) return WF_ERROR_MEMORY;
    qsort((void *)guests.at, (size_t)ranked_count, sizeof(visitor *), compare_ranks);
    answer *members = write_roster(self, guests, step);
    wf_status status = members ? adopt(self, members) : WF_ERROR_MEMORY;
    EACH (i, guests) {
        if (status)
            reception_refuse(self, guests.at[i], ANSWER_REFUSED, "rank 0: %s", wf_last_error());
        else
            visitor_answer(guests.at[i], self->keys, members);
    }
    free((void *)guests.at);
    return status;
}

int meeting_listen_as_coordinator(const membership *self, const char **reason) {
    socket_address address;
    if ((*reason = socket_resolve(self->plan.host, self->plan.port, &address))) return -1;
    int listener = socket_listen(&address);
    if (listener >= 0) return listener;
    *reason = strerror(errno);
    if (errno == EADDRINUSE)
        *reason = "the port is taken, by a duplicate rank 0 or another program";
    if (errno == EADDRNOTAVAIL)
        *reason =
            "that is not this host, so this process is a duplicate rank 0 or the address is wrong";
    return -1;
}

uint64_t membership_identity(const membership *self, int process) {
    return answer_card(self->current, process)->identity;
}

int64_t membership_step(const membership *self) {
    return self->current->members.step;
}

void membership_leave_to_parent(membership *self) {
    if (self->entrance) door_close_inherited(self->entrance);
}

void meeting_close_door(membership *self) {
    door_close(self->entrance);
    self->entrance = NULL;
    for (visitor *guest = self->waiting, *next; guest; guest = next) {
        next = guest->next;
        visitor_dismiss(guest);
    }
    self->waiting = NULL;
}

void membership_release(membership *self) {
    if (!self) return;
    meeting_close_door(self);
    pthread_mutex_destroy(&self->mutex);
    free(self->current);
    free(self);
}
