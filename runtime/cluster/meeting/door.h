/* Both ends of a visit; see protocol.h. A door has a thread that answers while its process is busy,
 * and passes on only requests from the same build with the same secret. */
#ifndef WEFT_RUNTIME_CLUSTER_MEETING_DOOR_H
#define WEFT_RUNTIME_CLUSTER_MEETING_DOOR_H

#include "runtime/cluster/meeting/protocol.h"
#include "runtime/cluster/transport.h"

/* A door that is silent for so long has no living process behind it. */
enum { DOOR_PATIENCE_SECONDS = 10 };

typedef struct {
    const ucx_module *ucx; /* it signs */
    const char *secret;
} credentials;

typedef struct {
    greeting greeted;
    request asked;
    unsigned char signature[SIGNATURE_BYTES];
} signed_request;

typedef struct visitor {
    struct visitor *next;
    int socket;
    socket_address from;
    int64_t arrival;  /* nanoseconds */
    greeting welcome; /* that the door sent */
    size_t heard;     /* bytes of `said` */
    signed_request said;
} visitor;

/* The door's thread calls these. */
typedef struct {
    void *owner;
    void (*receive)(void *owner, visitor *guest); /* takes the guest */
    void (*turned_away)(void *owner, const visitor *guest, const char *why);
    void (*tick)(void *owner); /* some fifty times a second, or more */
} door_keeper;

typedef struct door door;

/* Takes the listening socket. NULL with the error set on failure. */
door *door_open(int listener, credentials keys, door_keeper keeper);
void door_close(door *self); /* accepts NULL */

/* A second listening socket, which it takes, for the coordinator's address. */
void door_add_listener(door *self, int listener);
bool door_has_two_listeners(const door *self);

/* In a child of fork, whose copies would keep the ports open when the parent has gone. */
void door_close_inherited(door *self);

/* Both hang up, and free the guest. */
void visitor_answer(visitor *guest, credentials keys, const answer *given);
void visitor_dismiss(visitor *guest);

/* The visitor's end. */
typedef enum {
    VISIT_OK,
    VISIT_CUT_OFF,
    VISIT_SILENT,
    VISIT_NOT_WEFT,
    VISIT_OTHER_BUILD,
    VISIT_OTHER_SECRET,
} visit_result;

typedef struct {
    int socket; /* connected, and the caller's to close */
    credentials keys;
    greeting own;
} visit;

visit_result visit_ask(visit *call, const request *asked, int64_t deadline);
visit_result visit_hear(visit *call, int64_t deadline, answer **heard); /* to be freed */

#endif
