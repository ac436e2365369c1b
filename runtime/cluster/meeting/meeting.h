/* What this folder's files share. */
#ifndef WEFT_RUNTIME_CLUSTER_MEETING_MEETING_H
#define WEFT_RUNTIME_CLUSTER_MEETING_MEETING_H

#include "runtime/cluster/meeting/door.h"
#include "runtime/cluster/meeting/membership.h"

enum {
    POLL_MICROSECONDS = 1000,       /* between looks at who has come */
    RETRY_MICROSECONDS = 50 * 1000, /* between tries of a door */
};

struct membership {
    const wf_context *context;
    coordinator plan;
    credentials keys;
    transport_job *job; /* kept as the roster says */
    char interface[IF_NAMESIZE];
    card own;
    door *entrance; /* NULL once this process has been left out */

    /* The door's thread shares the rest. */
    pthread_mutex_t mutex;
    answer *current;              /* NULL until the job has formed */
    visitor *waiting;             /* for a roster; the latest first */
    char last_refusal[160];       /* to explain a timeout */
    _Atomic int64_t generation;   /* of `current` */
    _Atomic int64_t summoned_for; /* the latest generation that another wants to end */
    int64_t exit_time;            /* after an abort; 0 for never */
    int exit_status;
};

/* meeting.c */

double meeting_timeout(const membership *self); /* seconds */

/* For a door that is tried now to answer. */
int64_t meeting_door_deadline(const membership *self);

/* Sets the error. */
wf_status meeting_refusal(const membership *self, const char *reason);

/* Gives this process's card a new address under UCX. */
wf_status meeting_renew_address(membership *self);

request meeting_request(const membership *self, request_kind kind);

/* The socket, or -1 with the reason. */
int meeting_listen_as_coordinator(const membership *self, const char **reason);

/* Makes the next roster, takes it, and sends it to both lists, which it frees. After this process
 * come those with a rank, in order, and then the new as they came. The mutex is held. */
wf_status meeting_admit(membership *self, visitor *ranked, visitor *newcomers, int64_t step);

/* Takes the roster that another has made. */
wf_status meeting_adopt(membership *self, answer *members);

/* It also hangs up on those who wait. */
void meeting_close_door(membership *self);

/* reception.c */

door_keeper reception_keeper(membership *self);

/* How many wait with that request, once those that have hung up are dropped. */
int reception_count(membership *self, request_kind kind);

/* Sets `has_come` for the rank of each that waits with that request. Returns the time at which the
 * first of them would give up. */
int64_t reception_mark(membership *self, request_kind kind, bool *has_come);

/* Takes those that wait with that request, the earliest first. The mutex is held. */
visitor *reception_take(membership *self, request_kind kind);

void reception_refuse(membership *self, visitor *guest, answer_kind kind, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Refuses those who wait to stay in a roster that has been replaced. The mutex is held. */
void reception_refuse_latecomers(membership *self);

#endif
