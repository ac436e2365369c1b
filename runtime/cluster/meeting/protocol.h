/* What processes say to each other in order to form a job. One visits another's door:
 *
 *     door:    a greeting
 *     visitor: a greeting, a request, and their signature over the door's nonce
 *     door:    the size of an answer, the answer, and its signature over the visitor's nonce
 *
 * So each shows that it has the secret, which is never sent. Only the greeting's layout is fixed:
 * the rest passes only within one build. */
#ifndef WEFT_RUNTIME_CLUSTER_MEETING_PROTOCOL_H
#define WEFT_RUNTIME_CLUSTER_MEETING_PROTOCOL_H

#include "runtime/cluster/meeting/sockets.h"

#define GREETING_MAGIC "weft job"

typedef struct {
    char magic[sizeof GREETING_MAGIC - 1];
    char build[40];
    unsigned char nonce[16];
} greeting;

/* Who a process is, and how to reach it. */
typedef struct {
    uint64_t identity; /* random; unlike its rank, it never changes */
    socket_address door;
    size_t address_bytes;
    char address[4096]; /* UCX's */
} card;

typedef enum {
    REQUEST_FOUND,   /* to be one of the job's first processes */
    REQUEST_JOIN,    /* to be let in when it next regroups */
    REQUEST_REGROUP, /* to stay in it */
    REQUEST_SUMMON,  /* that the host come to regroup; the answer shows that it lives */
    REQUEST_ABORT,
} request_kind;

typedef struct {
    request_kind kind;
    uint64_t host;      /* the identity that the visitor expects, or 0 at the coordinator */
    int64_t generation; /* of the visitor's roster */
    int64_t step;
    int process, size;
    int exit_status;
    double patience; /* seconds for which a founder will still wait */
    card visitor;
} request;

typedef enum {
    ANSWER_NOTED,
    ANSWER_ROSTER,
    ANSWER_REFUSED,
    ANSWER_NOT_YET,       /* it may be worth asking again */
    ANSWER_SOMEBODY_ELSE, /* the host that was expected no longer has this port */
} answer_kind;

/* The job's processes in order of rank: those that stayed from the roster before, then the new. */
typedef struct {
    int64_t generation; /* from 1 */
    int64_t step;       /* the least that those who stayed have reached */
    int size;
    size_t stride; /* the cards are cut off after the longest address */
} roster;

typedef struct {
    answer_kind kind;
    char reason[500];
    roster members;
    _Alignas(card) char cards[];
} answer;

static inline const card *answer_card(const answer *given, int process) {
    return (const card *)(given->cards + (size_t)process * given->members.stride);
}

static inline size_t answer_bytes(const answer *given) {
    return sizeof *given + (size_t)given->members.size * given->members.stride;
}

#endif
