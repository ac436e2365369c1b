/* The little that Weft needs of MPI or UCX. Each is behind a module of its own, so that the library
 * loads where there is neither. Any thread may call. A function that can fail returns NULL, or its
 * reason, which lasts until the thread's next call. */
#ifndef WEFT_RUNTIME_CLUSTER_TRANSPORT_H
#define WEFT_RUNTIME_CLUSTER_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>

enum { TRANSPORT_VERSION = 2, SIGNATURE_BYTES = 32 };

/* Holds a communicator or a request. */
typedef union {
    void *pointer;
    int number;
} transport_handle;

typedef struct {
    transport_handle communicator;
    int process, size;
    bool any_thread; /* threads may take turns to call */
} transport_job;

/* Messages with one sender, receiver and tag keep their order. A peer is connected on first use. */
typedef struct {
    int version;
    const char *name;
    bool keeps_memory; /* messages that were under way may use theirs even after `abandon` */

    void (*close)(transport_job *job);

    /* Gives up on the messages under way, and on waiting for the others at the end. */
    void (*abandon)(const transport_job *job);

    /* These three never wait. Messages are sure to move only while `test` is being called. */
    const char *(*send)(const transport_job *job, int process, int tag, const void *data, int bytes,
                        transport_handle *request);
    const char *(*receive)(const transport_job *job, int process, int tag, void *data, int bytes,
                           transport_handle *request);
    const char *(*test)(const transport_job *job, transport_handle *request, bool *done);

    /* A short message that nobody waits for; `data` must outlive the job. */
    void (*post)(const transport_job *job, int process, int tag, const void *data, int bytes);
    /* Takes a posted message if one has come, and returns its sender or -1. */
    int (*poll)(const transport_job *job, int tag, void *data, int bytes);
} transport;

/* Under MPI, the launcher has made the job. */
typedef struct {
    transport messages;
    bool needs_pmix; /* starting under srun without PMIx would end the process */

    /* Starts MPI if nobody has, and begins to make the job a communicator of its own, from that
     * MPI_Comm or else from the world. It is usable once `ready` is done. */
    const char *(*open)(const void *communicator, transport_job *job, transport_handle *ready);
    void (*abort)(const transport_job *job, int status);
} mpi_module;

/* Under UCX, the caller makes the job: it brings each process the addresses of all. */
typedef struct {
    transport messages;

    /* Gives the job, which starts as zero, a new address on that network interface, in place of any
     * that it had. `*bytes` is the room for it, and then its size. */
    const char *(*open)(transport_job *job, const char *interface, bool is_ipv6, void *address,
                        size_t *bytes);
    /* `addresses` has one for each of the job's size, and lasts until the next `open`. */
    const char *(*introduce)(const transport_job *job, const char *addresses, size_t stride);
    /* Serves peers that connect or take their leave while this process is busy. */
    void (*progress)(const transport_job *job);

    /* The HMAC-SHA256 of the nonce and then the data. */
    void (*sign)(const char *secret, const void *nonce, size_t nonce_bytes, const void *data,
                 size_t bytes, unsigned char *signature);
} ucx_module;

#define MPI_MODULE "libweft_mpi.so"
#define UCX_MODULE "libweft_ucx.so"
#define TRANSPORT_SYMBOL "weft_transport" /* a module of either kind */

#endif
