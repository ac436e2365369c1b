/* A context's link to the job's other processes: messages with a deadline, and agreement.
 *
 * A failure with messages under way breaks the link. Whoever owns their memory then asks
 * cluster_keeps_memory before freeing it. Nothing here raises. */
#ifndef WEFT_RUNTIME_CLUSTER_CLUSTER_H
#define WEFT_RUNTIME_CLUSTER_CLUSTER_H

#include "runtime/cluster/transport.h"
#include "runtime/objects/context.h"
#include "support/hash.h"

enum {
    TAG_ROLL_CALL,
    TAG_PRESENT,
    TAG_FAILURE,
    TAG_PROCESS, /* between processes as wholes */
    TAG_DEVICES, /* and up: one for each pair of a sender's and a receiver's devices */
    CLUSTER_MAX_LOCAL_DEVICES = 128, /* in a mesh that spans processes: tags may end at 32,767 */
    CLUSTER_ROLL_CALL_SECONDS = 2,
};

typedef struct cluster {
    const transport *carrier;
    const mpi_module *mpi; /* the carrier's module, under MPI */
    transport_job job;
    wf_context *context;
    ir_ints everyone;          /* 0, 1, 2... */
    LIST(wf_device *) devices; /* of all processes, in order of rank */
    pthread_mutex_t turn;      /* recursive; held through an operation among processes */
    pthread_mutex_t mutex;     /* over notices and the reason */
    int64_t refusals;
    atomic_bool broken;
    char reason[512];
} cluster;

static inline int cluster_process(const wf_context *context) {
    return context->cluster ? context->cluster->job.process : 0;
}

static inline ir_ints cluster_everyone(const wf_context *context) {
    return context->cluster ? context->cluster->everyone : IR_NO_INTS;
}

/* Whether the messages of a wait that failed may still use their memory, for ever. */
static inline bool cluster_keeps_memory(const cluster *link) {
    return link && link->broken && link->carrier->keeps_memory;
}

/* Messages under way, of any size. It starts as {link}, serves one thread, and is empty again after
 * each wait, which reports any failure to start one. Those with one peer and tag keep their order.
 */
typedef struct {
    cluster *link;
    LIST(transport_handle) requests; /* from malloc */
} message_batch;

void cluster_send(message_batch *batch, int process, int tag, const void *data, int64_t bytes);
void cluster_receive(message_batch *batch, int process, int tag, void *data, int64_t bytes);
wf_status cluster_wait(message_batch *batch, const char *what);
void cluster_release_batch(message_batch *batch);

/* Waits for MPI's `open`. There can be no roll call yet. */
wf_status cluster_wait_to_open(cluster *link, transport_handle ready);

/* Breaks the link because of the thread's last error, and tells the other processes. */
void cluster_fail(cluster *link);

/* Gives each of `processes`, this one among them, the `bytes` of all in that order. */
wf_status cluster_share(cluster *link, ir_ints processes, const void *mine, int64_t bytes,
                        void *all, const char *what);

/* Around an operation among `processes`, so that threads take turns. Operations nest. Here and
 * below, fewer than two processes need no link, and it may be NULL. */
void cluster_lock(cluster *link, ir_ints processes);
void cluster_unlock(cluster *link, ir_ints processes);

/* Gives WF_OK only if each process has come with WF_OK and the same subject; `what` puts that in
 * words, such as "call step". Every operation starts with this. */
wf_status cluster_agree(cluster *link, ir_ints processes, wf_status own, hash128 subject,
                        const char *what);

/* How often they have not agreed. The lock is held. */
static inline int64_t cluster_refusals(const cluster *link, ir_ints processes) {
    return processes.count > 1 ? link->refusals : 0;
}

void cluster_release(cluster *link); /* accepts NULL */

#endif
