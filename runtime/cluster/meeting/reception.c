/* What a process does with those who come to its door: who waits for a roster, and who is refused.
 */
#include "runtime/cluster/meeting/meeting.h"

#include "support/integer.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    ABORT_GRACE_SECONDS = 1, /* for a process that is failing too to say why, and end by itself */
    TWIN_SECONDS = 1,        /* to find out whether a rank's holder lives */
};

void reception_refuse(membership *self, visitor *guest, answer_kind kind, const char *format, ...) {
    answer given = {.kind = kind};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(given.reason, sizeof given.reason, format, arguments);
    va_end(arguments);
    visitor_answer(guest, self->keys, &given);
}

static void note_refusal(membership *self, const visitor *guest, const char *why) {
    snprintf(self->last_refusal, sizeof self->last_refusal, "a process%s%s was turned away %s",
             guest ? " at " : "", guest ? socket_host_text(&guest->from).text : "", why);
    context_log(self->context, LOG_CLUSTER, "%s", self->last_refusal);
}

static void turned_away(void *owner, const visitor *guest, const char *why) {
    membership *self = owner;
    pthread_mutex_lock(&self->mutex);
    note_refusal(self, guest, why);
    pthread_mutex_unlock(&self->mutex);
}

/* One that waits sends nothing more. */
static bool has_hung_up(const visitor *guest) {
    return socket_has_news(guest->socket, 0);
}

static void drop_departed(membership *self) {
    for (visitor **place = &self->waiting; *place;) {
        visitor *guest = *place;
        if (has_hung_up(guest)) {
            *place = guest->next;
            visitor_dismiss(guest);
        } else {
            place = &guest->next;
        }
    }
}

int reception_count(membership *self, request_kind kind) {
    pthread_mutex_lock(&self->mutex);
    drop_departed(self);
    int count = 0;
    for (const visitor *guest = self->waiting; guest; guest = guest->next)
        count += guest->said.asked.kind == kind;
    pthread_mutex_unlock(&self->mutex);
    return count;
}

bool membership_is_summoned(const membership *self) {
    return self->summoned_for >= self->generation;
}

int membership_newcomers(membership *self) {
    return reception_count(self, REQUEST_JOIN);
}

int64_t reception_mark(membership *self, request_kind kind, bool *has_come) {
    int64_t first_to_give_up = INT64_MAX;
    pthread_mutex_lock(&self->mutex);
    for (const visitor *guest = self->waiting; guest; guest = guest->next) {
        const request *asked = &guest->said.asked;
        bool is_of_this_job =
            asked->generation == self->generation && asked->size == self->job->size;
        if (asked->kind != kind || !is_of_this_job) continue;
        has_come[asked->process] = true;
        int64_t gives_up = guest->arrival + (int64_t)(1e9 * asked->patience);
        first_to_give_up = min_i64(first_to_give_up, gives_up);
    }
    pthread_mutex_unlock(&self->mutex);
    return first_to_give_up;
}

static visitor *take_matching(membership *self, request_kind kind, int64_t latest_generation) {
    visitor *taken = NULL;
    for (visitor **place = &self->waiting; *place;) {
        visitor *guest = *place;
        if (guest->said.asked.kind == kind && guest->said.asked.generation <= latest_generation) {
            *place = guest->next;
            guest->next = taken;
            taken = guest;
        } else {
            place = &guest->next;
        }
    }
    return taken;
}

visitor *reception_take(membership *self, request_kind kind) {
    drop_departed(self);
    return take_matching(self, kind, self->generation);
}

static void refuse_latecomer(membership *self, visitor *guest) {
    reception_refuse(
        self, guest, ANSWER_REFUSED,
        "the others have regrouped without this process, which did not answer in time");
}

void reception_refuse_latecomers(membership *self) {
    visitor *late = take_matching(self, REQUEST_REGROUP, self->generation - 1);
    for (visitor *next; late; late = next) {
        next = late->next;
        refuse_latecomer(self, late);
    }
}

static void keep_waiting(membership *self, visitor *guest) {
    guest->next = self->waiting;
    self->waiting = guest;
}

/* The address of a living process that has claimed that rank, or NULL. */
static const socket_address *find_twin(membership *self, int process) {
    if (self->current && process < self->current->members.size) {
        const socket_address *holder = &answer_card(self->current, process)->door;
        int line = socket_connect(holder, deadline_in(TWIN_SECONDS));
        if (line < 0) return NULL;
        close(line);
        return holder;
    }
    for (const visitor *guest = self->waiting; guest; guest = guest->next) {
        const request *asked = &guest->said.asked;
        if (asked->kind == REQUEST_FOUND && asked->process == process && !has_hung_up(guest))
            return &guest->from;
    }
    return NULL;
}

/* One that finds the job formed may be early for the next job at this address. */
static void receive_founder(membership *self, visitor *guest) {
    int process = guest->said.asked.process, size = guest->said.asked.size;
    const socket_address *twin = find_twin(self, process);
    char why[100];
    if (twin) {
        snprintf(why, sizeof why, "as a duplicate of rank %d", process);
        note_refusal(self, guest, why);
        reception_refuse(self, guest, ANSWER_REFUSED,
                         "rank %d is a duplicate: a process at %s already has it", process,
                         socket_host_text(twin).text);
    } else if (self->current) {
        reception_refuse(self, guest, ANSWER_NOT_YET,
                         "the job there has started; to join it as it runs, set WEFT_PROCESS=new");
    } else if (size != self->plan.size) {
        snprintf(why, sizeof why, "for counting %d processes", size);
        note_refusal(self, guest, why);
        reception_refuse(self, guest, ANSWER_REFUSED,
                         "rank %d counts %d processes in the job, and rank 0 counts %d", process,
                         size, self->plan.size);
    } else {
        keep_waiting(self, guest);
    }
}

/* A request may be for a roster that this process is only about to be given. */
static void receive_member(membership *self, visitor *guest) {
    const request *asked = &guest->said.asked;
    if (asked->generation < self->generation) {
        refuse_latecomer(self, guest);
        return;
    }
    if (asked->kind == REQUEST_ABORT && !self->exit_time) {
        self->exit_time = deadline_in(ABORT_GRACE_SECONDS);
        self->exit_status = asked->exit_status;
    }
    if (asked->kind != REQUEST_ABORT)
        self->summoned_for = max_i64(self->summoned_for, asked->generation);
    if (asked->kind == REQUEST_REGROUP)
        keep_waiting(self, guest);
    else
        visitor_answer(guest, self->keys, &(answer){.kind = ANSWER_NOTED});
}

static bool has_rank_in_range(const request *asked) {
    return asked->kind == REQUEST_JOIN || (asked->process >= 0 && asked->process < asked->size);
}

static void receive(void *owner, visitor *guest) {
    membership *self = owner;
    const request *asked = &guest->said.asked;
    bool is_for_coordinator = asked->kind == REQUEST_FOUND || asked->kind == REQUEST_JOIN;
    pthread_mutex_lock(&self->mutex);
    if (!has_rank_in_range(asked) || asked->visitor.address_bytes > sizeof asked->visitor.address) {
        visitor_dismiss(guest);
    } else if (!is_for_coordinator && asked->host != self->own.identity) {
        reception_refuse(self, guest, ANSWER_SOMEBODY_ELSE, "another process has that port");
    } else if (asked->kind == REQUEST_FOUND) {
        receive_founder(self, guest);
    } else if (asked->kind == REQUEST_JOIN) {
        drop_departed(self);
        keep_waiting(self, guest);
    } else {
        receive_member(self, guest);
    }
    pthread_mutex_unlock(&self->mutex);
}

static void tick(void *owner) {
    membership *self = owner;
    /* Another process has called wf_cluster_abort, which promises this. */
    if (self->exit_time && has_passed(self->exit_time)) _exit(self->exit_status);
    self->keys.ucx->progress(self->job);
}

door_keeper reception_keeper(membership *self) {
    return (door_keeper){self, receive, turned_away, tick};
}
