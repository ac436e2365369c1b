/* A context's link to the job's other processes: messages with a deadline, and agreement.
 *
 * A failure with messages under way breaks the link. Whoever owns their memory then asks
 * cluster_keeps_memory before freeing it. Nothing here raises. */
#ifndef WEFT_RUNTIME_CLUSTER_CLUSTER_H
#define WEFT_RUNTIME_CLUSTER_CLUSTER_H

#include "runtime/cluster/transport.h"
#include "runtime/objects/context.h"
#include "support/hash.h"
#include "weft/mesh.h"

enum {
    TAG_ROLL_CALL,
    TAG_PRESENT,
    TAG_FAILURE,
    TAG_PROCESS, /* between processes as wholes */
    TAG_DEVICES, /* and up: one for each pair of a sender's and a receiver's devices */
    CLUSTER_MAX_LOCAL_DEVICES = 128, /* in a mesh that spans processes: tags may end at 32,767 */
    CLUSTER_ROLL_CALL_SECONDS = 2,
    CLUSTER_GONE = -1, /* the rank of a process that has left the job */
};

/* Ranks change when the job regroups, so none is kept from one operation to the next. */
typedef struct cluster {
    const transport *carrier;
    const mpi_module *mpi;      /* under MPI */
    struct membership *members; /* otherwise */
    transport_job job;
    wf_context *context;
    ir_ints everyone;           /* 0, 1, 2... */
    const uint64_t *identities; /* by rank; a process keeps its own, and all know it by that */
    LIST(wf_device *) devices;  /* of all processes, in order of rank */
    LIST(wf_mesh *) meshes;     /* the context's, under its mutex */
    pthread_mutex_t turn;       /* recursive; held through an operation among processes */
    pthread_mutex_t mutex;      /* over notices and the reason */
    int64_t refusals;
    atomic_bool broken;
    char reason[512];
    bool is_inherited; /* from the parent, in a child of fork */
    bool has_chosen_gpus;
    bool has_just_joined; /* a running job, and wf_cluster_regroup has yet to say so */
    bool lacks_state;     /* it joined one, and its own arrays are not yet the job's */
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

typedef struct {
    transport_handle handle;
    int process;
    bool is_done;
} message_request;

/* Messages under way, of any size. It starts as {link}, serves one thread, and is empty again after
 * each wait, which reports any failure to start one. Those with one peer and tag keep their order.
 */
typedef struct {
    cluster *link;
    LIST(message_request) requests; /* from malloc */
    /* Its wait leaves the core to other work, and looks only now and then. */
    atomic_bool is_unhurried;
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

/* Those of `size` ranks that are not present, as in "ranks 1, 5". */
typedef struct {
    int count;
    char text[200];
} rank_list;

rank_list ranks_absent(const bool *present, int size);

/* In a child of fork. The link is broken for good, so it never calls the transport, nor is it
 * closed. Its mutexes are held while waiting for other processes, which is too long for a fork to
 * wait, and under them it is only ever found broken. */
void cluster_leave_to_parent(cluster *link);

void cluster_release(cluster *link); /* accepts NULL */

#endif
