/* Ranks talk through shared memory, with a channel for each ordered pair, so it makes no difference
 * whether they are threads or processes of one host. */
#ifndef STANDIN_NCCL_COMMUNICATOR_H
#define STANDIN_NCCL_COMMUNICATOR_H

#include "nccl_api.h"
#include "standin.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

enum { MOST_RANKS = 64, CHANNEL_BYTES = 64 << 10 };

/* A ring with one writer and one reader. */
typedef struct {
    atomic_size_t written, read;
    atomic_bool is_open; /* its writer has come to connect the two ranks */
    uint8_t bytes[CHANNEL_BYTES];
} channel;

typedef struct {
    CUuuid device;
    pid_t process;
    atomic_bool is_awaited;
    sem_t bell; /* rung when `is_awaited` is set */
} seat;

typedef struct {
    atomic_int joined;
    seat seats[MOST_RANKS];
    channel channels[];
} meeting_place;

struct ncclComm {
    meeting_place *place;
    int size, rank;
    CUdevice device;
    atomic_int references; /* the user's, and one for each queued operation */
    bool is_blocking, has_started;
    atomic_bool is_closed;
    atomic_int state;       /* what ncclCommGetAsyncError gives */
    struct batch *unqueued; /* what it is in progress with, once it has started */
    ncclUniqueId id;
    int file; /* of the meeting place. A rank locks its byte of it until it leaves, or dies */
    pid_t process;
    pthread_t server;
};

/* operations.c: the first queues `unqueued` if its peers have connected, and gives the new state.
 */
ncclResult_t batch_try_to_queue(ncclComm_t comm);
void batch_release(void *data);

/* What a call that has left the communicator in progress returns. A blocking one waits. */
ncclResult_t communicator_settle(ncclComm_t comm);
/* Whether the peer has connected too. */
bool communicator_connect(ncclComm_t comm, int peer);

void communicator_release(ncclComm_t comm);

/* Moves what it can of a message's rest, without waiting. Gives how many bytes that was. */
size_t communicator_send(ncclComm_t comm, int peer, const uint8_t *data, size_t bytes);
size_t communicator_receive(ncclComm_t comm, int peer, uint8_t *data, size_t bytes);
/* Whether the peer has read all that was sent to it. */
bool communicator_has_delivered(ncclComm_t comm, int peer);

#endif
