/* Making and ending communicators, and moving bytes between their ranks. */
#include "nccl/communicator.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAME_PREFIX "/weft-standin-"

const char *ncclGetErrorString(ncclResult_t result) {
    static const char *const texts[] = {"no error",
                                        "unhandled cuda error",
                                        "unhandled system error",
                                        "internal error",
                                        "invalid argument",
                                        "invalid usage",
                                        "remote process exited or there was a network error",
                                        "NCCL operation in progress"};
    return (size_t)result < COUNT(texts) ? texts[result] : "unknown result code";
}

static int version(void) {
    const char *text = getenv("STANDIN_NCCL");
    return text ? (int)strtol(text, NULL, 10) : 22809;
}

ncclResult_t ncclGetVersion(int *found) {
    *found = version();
    return ncclSuccess;
}

/* An id is the name of the shared memory. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    TRY(standin_count_call(__func__));
    static atomic_int serial;
    *id = (ncclUniqueId){0};
    snprintf(id->internal, sizeof id->internal, NAME_PREFIX "%d-%d-%.6f", getpid(), serial++,
             standin_seconds());
    return ncclSuccess;
}

static size_t place_bytes(int size) {
    return sizeof(meeting_place) + (size_t)size * (size_t)size * sizeof(channel);
}

static meeting_place *map_place(int file, int size) {
    if (ftruncate(file, (off_t)place_bytes(size))) return NULL;
    void *place = mmap(NULL, place_bytes(size), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return place == MAP_FAILED ? NULL : place;
}

static void lock_seat(ncclComm_t comm, short type) {
    fcntl(comm->file, F_OFD_SETLK,
          &(struct flock){.l_type = type, .l_start = comm->rank, .l_len = 1});
}

static bool peers_have_left(ncclComm_t comm) {
    struct flock any = {.l_type = F_WRLCK, .l_len = comm->size};
    return fcntl(comm->file, F_OFD_GETLK, &any) || any.l_type == F_UNLCK;
}

static void take_seat(ncclComm_t comm) {
    seat *own = &comm->place->seats[comm->rank];
    cuDeviceGetUuid_v2(&own->device, comm->device);
    own->process = comm->process = getpid();
    sem_init(&own->bell, true, 0);
    lock_seat(comm, F_WRLCK);
    comm->place->joined++;
}

/* A real GPU works while its host does something else. This one must too, once a rank in another
 * process waits for it. */
static void *serve(void *data) {
    ncclComm_t comm = data;
    seat *own = &comm->place->seats[comm->rank];
    while (!comm->is_closed) {
        sem_wait(&own->bell);
        if (atomic_exchange(&own->is_awaited, false)) standin_serve_peers();
    }
    return NULL;
}

/* Within a process, whoever waits runs the other streams itself. */
static void await(ncclComm_t comm, int peer) {
    seat *other = &comm->place->seats[peer];
    if (other->process != comm->process && !atomic_exchange(&other->is_awaited, true))
        sem_post(&other->bell);
}

static ncclResult_t try_to_start(ncclComm_t comm) {
    const meeting_place *place = comm->place;
    if (place->joined < comm->size) return ncclInProgress;
    shm_unlink(comm->id.internal);
    for (int a = 0; a < comm->size; a++)
        for (int b = 0; b < a; b++)
            if (memcmp(&place->seats[a].device, &place->seats[b].device, sizeof(CUuuid)) == 0)
                return standin_refuse(ncclInvalidUsage, "ranks %d and %d share a GPU", b, a);
    if (pthread_create(&comm->server, NULL, serve, comm)) return ncclSystemError;
    comm->has_started = true;
    return ncclSuccess;
}

/* What NCCL does in the background is done here only when somebody asks about it. */
static ncclResult_t advance(ncclComm_t comm) {
    int expected = ncclInProgress;
    if (comm->state == ncclInProgress) {
        ncclResult_t next = comm->has_started ? batch_try_to_queue(comm) : try_to_start(comm);
        atomic_compare_exchange_strong(&comm->state, &expected, next);
    }
    return comm->state;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
    TRY(standin_count_call(__func__));
    *state = advance(comm);
    return ncclSuccess;
}

ncclResult_t communicator_settle(ncclComm_t comm) {
    if (!comm->is_blocking) return ncclInProgress;
    for (double start = standin_seconds(); advance(comm) == ncclInProgress; usleep(200))
        if (standin_is_overdue(start))
            comm->state = standin_hang(ncclSystemError, "a blocking NCCL call lacks a rank");
    return comm->state;
}

bool communicator_connect(ncclComm_t comm, int peer) {
    comm->place->channels[comm->rank * comm->size + peer].is_open = true;
    return comm->place->channels[peer * comm->size + comm->rank].is_open;
}

void communicator_release(ncclComm_t comm) {
    if (--comm->references) return;
    munmap(comm->place, place_bytes(comm->size));
    close(comm->file);
    free(comm);
}

/* Its queued operations end at once, with nothing written. Other ranks are not told. */
static void close_communicator(ncclComm_t comm) {
    comm->is_closed = true;
    shm_unlink(comm->id.internal);
    if (comm->unqueued) batch_release(comm->unqueued);
    if (!comm->has_started) return;
    sem_post(&comm->place->seats[comm->rank].bell);
    pthread_join(comm->server, NULL);
}

static ncclResult_t create(ncclComm_t *made, int size, ncclUniqueId id, int rank, bool blocks) {
    *made = NULL;
    id.internal[sizeof id.internal - 1] = 0;
    if (size > MOST_RANKS || rank < 0 || rank >= size ||
        strncmp(id.internal, NAME_PREFIX, strlen(NAME_PREFIX)))
        return standin_refuse(ncclInvalidArgument, "a bad id, or rank %d of %d", rank, size);
    CUdevice device;
    if (cuCtxGetDevice(&device)) return ncclUnhandledCudaError;
    int file = shm_open(id.internal, O_RDWR | O_CREAT, 0600);
    if (file < 0) return ncclSystemError;
    ncclComm_t comm = allocate(sizeof *comm);
    *comm = (struct ncclComm){
        must_have(map_place(file, size)), size,     rank,        device, 1, blocks,
        .state = ncclInProgress,          .id = id, .file = file};
    take_seat(comm);
    ncclResult_t outcome = communicator_settle(comm);
    if (outcome == ncclSuccess || outcome == ncclInProgress) {
        *made = comm;
    } else {
        close_communicator(comm);
        communicator_release(comm);
    }
    return outcome;
}

ncclResult_t ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank) {
    TRY(standin_count_call(__func__));
    return create(made, size, id, rank, true);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
    TRY(standin_count_call(__func__));
    if (version() < 21400) abort(); /* those versions have no such symbol */
    if (config->size < sizeof *config || config->magic != 0xcafebeef || config->version < 21400 ||
        (config->blocking != 0 && config->blocking != 1))
        return standin_refuse(ncclInvalidArgument, "a bad ncclConfig_t");
    return create(made, size, id, rank, config->blocking);
}

/* NCCL's proxy thread lasts until the host's other ranks have let go of it. Then its memory is
 * freed, which waits for all the GPU's work, that of other communicators too. */
static ncclResult_t reclaim(ncclComm_t comm) {
    close_communicator(comm);
    lock_seat(comm, F_UNLCK);
    ncclResult_t outcome = ncclSuccess;
    for (double start = standin_seconds(); !outcome && !peers_have_left(comm); usleep(200))
        if (standin_is_overdue(start))
            outcome = standin_hang(ncclSystemError, "another rank keeps its communicator");
    standin_finish(comm->device);
    communicator_release(comm);
    return outcome;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    TRY(standin_count_call(__func__));
    return comm ? reclaim(comm) : ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    TRY(standin_count_call(__func__));
    if (!comm) return ncclSuccess;
    if (comm->state) return standin_refuse(ncclInvalidArgument, "it can only be aborted");
    standin_finish(comm->device);
    return reclaim(comm);
}

/* How much of `wanted` can move in one piece, from `position`, when `ready` bytes can in all. */
static size_t piece(ncclComm_t comm, int peer, size_t position, size_t ready, size_t wanted) {
    size_t bytes = CHANNEL_BYTES - position % CHANNEL_BYTES;
    if (ready < bytes) bytes = ready;
    if (wanted < bytes) bytes = wanted;
    if (bytes)
        standin_note_progress();
    else
        await(comm, peer);
    return bytes;
}

size_t communicator_send(ncclComm_t comm, int peer, const uint8_t *data, size_t bytes) {
    channel *c = &comm->place->channels[comm->rank * comm->size + peer];
    bytes = piece(comm, peer, c->written, CHANNEL_BYTES - (c->written - c->read), bytes);
    memcpy(c->bytes + c->written % CHANNEL_BYTES, data, bytes);
    c->written += bytes;
    return bytes;
}

size_t communicator_receive(ncclComm_t comm, int peer, uint8_t *data, size_t bytes) {
    channel *c = &comm->place->channels[peer * comm->size + comm->rank];
    bytes = piece(comm, peer, c->read, c->written - c->read, bytes);
    memcpy(data, c->bytes + c->read % CHANNEL_BYTES, bytes);
    c->read += bytes;
    return bytes;
}

bool communicator_has_delivered(ncclComm_t comm, int peer) {
    channel *c = &comm->place->channels[comm->rank * comm->size + peer];
    if (c->read == c->written) return true;
    await(comm, peer);
    return false;
}
