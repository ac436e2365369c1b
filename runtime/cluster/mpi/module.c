/* The transport on MPI: the only file that sees mpi.h. */
#include "runtime/cluster/transport.h"

#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

_Static_assert(sizeof(MPI_Comm) <= sizeof(transport_handle), "a communicator fits a handle");
_Static_assert(sizeof(MPI_Request) <= sizeof(transport_handle), "a request fits a handle");

/* MPI is one for the process, so these are too. Threads take turns, which is all that
 * MPI_THREAD_SERIALIZED asks; no call made in a turn waits for another process but the start. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool abandoned;
static pid_t starter;

static MPI_Comm communicator_of(const transport_job *job) {
    return *(const MPI_Comm *)&job->communicator;
}

static const char *end_turn(int code) {
    static _Thread_local char words[MPI_MAX_ERROR_STRING];
    int length;
    if (code != MPI_SUCCESS) MPI_Error_string(code, words, &length);
    pthread_mutex_unlock(&turn);
    return code == MPI_SUCCESS ? NULL : words;
}

static bool is_finalised(void) {
    int finalised;
    MPI_Finalized(&finalised);
    return finalised;
}

/* A process that fails must not wait for the others here: its exit is how the launcher hears. */
static void finalise(int status, void *unused) {
    (void)unused;
    if (!status && !abandoned && starter == getpid() && !is_finalised()) MPI_Finalize();
}

static int start(int *level) {
    int started;
    MPI_Initialized(&started);
    if (started) return MPI_Query_thread(level);
    int code = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, level);
    if (code != MPI_SUCCESS) return code;
    starter = getpid();
    on_exit(finalise, NULL);
    return MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

/* The copy inherits its parent's error handler, which is lent ours for the moment. */
static int duplicate(MPI_Comm parent, transport_job *job, transport_handle *ready) {
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(parent, &handler);
    MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
    MPI_Comm_rank(parent, &job->process);
    MPI_Comm_size(parent, &job->size);
    int code = MPI_Comm_idup(parent, (MPI_Comm *)&job->communicator, (MPI_Request *)ready);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Errhandler_free(&handler);
    return code;
}

static const char *open_job(const void *communicator, transport_job *job, transport_handle *ready) {
    MPI_Comm parent = communicator ? *(const MPI_Comm *)communicator : MPI_COMM_WORLD;
    if (is_finalised()) return "MPI has been finalised";
    if (parent == MPI_COMM_NULL) return "the communicator is MPI_COMM_NULL";
    pthread_mutex_lock(&turn);
    int level = MPI_THREAD_SINGLE, code = start(&level);
    job->any_thread = level >= MPI_THREAD_SERIALIZED;
    return end_turn(code == MPI_SUCCESS ? duplicate(parent, job, ready) : code);
}

static void close_job(transport_job *job) {
    pthread_mutex_lock(&turn);
    end_turn(is_finalised() ? MPI_SUCCESS : MPI_Comm_free((MPI_Comm *)&job->communicator));
}

static void abandon(const transport_job *job) {
    (void)job;
    abandoned = true;
}

static void abort_job(const transport_job *job, int status) {
    pthread_mutex_lock(&turn);
    end_turn(MPI_Abort(communicator_of(job), status));
}

static const char *send_bytes(const transport_job *job, int process, int tag, const void *data,
                              int bytes, transport_handle *request) {
    pthread_mutex_lock(&turn);
    return end_turn(MPI_Isend(data, bytes, MPI_BYTE, process, tag, communicator_of(job),
                              (MPI_Request *)request));
}

static const char *receive_bytes(const transport_job *job, int process, int tag, void *data,
                                 int bytes, transport_handle *request) {
    pthread_mutex_lock(&turn);
    return end_turn(MPI_Irecv(data, bytes, MPI_BYTE, process, tag, communicator_of(job),
                              (MPI_Request *)request));
}

static const char *test(const transport_job *job, transport_handle *request, bool *done) {
    (void)job;
    int flag = 0;
    pthread_mutex_lock(&turn);
    const char *failure = end_turn(MPI_Test((MPI_Request *)request, &flag, MPI_STATUS_IGNORE));
    *done = flag;
    return failure;
}

static void post(const transport_job *job, int process, int tag, const void *data, int bytes) {
    transport_handle request;
    if (send_bytes(job, process, tag, data, bytes, &request)) return;
    pthread_mutex_lock(&turn);
    end_turn(MPI_Request_free((MPI_Request *)&request));
}

static int poll_tag(const transport_job *job, int tag, void *data, int bytes) {
    MPI_Message message;
    MPI_Status status;
    int found = 0;
    pthread_mutex_lock(&turn);
    int code = MPI_Improbe(MPI_ANY_SOURCE, tag, communicator_of(job), &found, &message, &status);
    if (code == MPI_SUCCESS && found) code = MPI_Mrecv(data, bytes, MPI_BYTE, &message, &status);
    return !end_turn(code) && found ? status.MPI_SOURCE : -1;
}

__attribute__((visibility("default"))) const mpi_module weft_transport = {
    .messages = {.version = TRANSPORT_VERSION,
                 .name = "MPI",
                 .keeps_memory = true,
                 .close = close_job,
                 .abandon = abandon,
                 .send = send_bytes,
                 .receive = receive_bytes,
                 .test = test,
                 .post = post,
                 .poll = poll_tag},
#ifdef OPEN_MPI
    .needs_pmix = true,
#endif
    .open = open_job,
    .abort = abort_job,
};
