/* Collectives, sends and receives. Each is a set of messages, to which every rank concerned adds a
 * label, so that calls that do not match are a fault and not a hang. */
#include "nccl/communicator.h"
#include "numbers.h"

#include <math.h>
#include <string.h>

typedef enum { POINT_TO_POINT, ALL_REDUCE, REDUCE_SCATTER, ALL_GATHER } operation_kind;

static const struct {
    size_t bytes;
    bool is_signed;
    const float_format *format;
} types[] = {
    [ncclInt8] = {1, true},
    [ncclUint8] = {1},
    [ncclInt32] = {4, true},
    [ncclUint32] = {4},
    [ncclInt64] = {8, true},
    [ncclUint64] = {8},
    [ncclFloat16] = {2, true, &format_f16},
    [ncclBfloat16] = {2, true, &format_bf16},
    [ncclFloat32] = {4, true, &format_f32},
    [ncclFloat64] = {8, true, &format_f64},
};

typedef struct {
    uint64_t kind, count, type, reduction;
} label;

typedef struct {
    label label;
    int peer; /* of a send or a receive; -1 in a collective */
    bool sends, receives;
    CUdeviceptr from, to;
} operation;

typedef struct {
    size_t operation;
    int peer;
    bool is_outgoing;
    uint8_t *data; /* the label, then the elements */
    size_t bytes, moved;
} message;

/* The operations of one group on one communicator and stream, which go on side by side. */
typedef struct batch {
    ncclComm_t comm;
    CUstream stream;
    ARRAY(operation) operations;
    ARRAY(message) messages; /* made when the stream gets here */
    bool is_stuck;           /* after an error of the network */
} batch;

static _Thread_local int group_depth;
static _Thread_local ARRAY(batch *) open_batches;

static size_t part_bytes(const operation *o) {
    return o->label.count * types[o->label.type].bytes;
}

static uint8_t *buffer_of(const batch *b, const operation *o, bool is_source) {
    bool has_every_part = o->label.kind == (is_source ? REDUCE_SCATTER : ALL_GATHER);
    size_t bytes = part_bytes(o) * (has_every_part ? (size_t)b->comm->size : 1);
    uint8_t *data = standin_resolve(b->comm->device, is_source ? o->from : o->to, bytes);
    if (!data) standin_refuse(0, "an NCCL buffer of %zu bytes is out of bounds", bytes);
    return data;
}

static CUresult add_message(batch *b, size_t index, int peer, bool is_outgoing) {
    const operation *o = &b->operations.items[index];
    size_t bytes = part_bytes(o);
    message m = {index, peer, is_outgoing, allocate(sizeof(label) + bytes), sizeof(label) + bytes};
    APPEND(b->messages, m);
    if (!is_outgoing) return CUDA_SUCCESS;
    const uint8_t *from = buffer_of(b, o, true);
    if (!from) return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (o->label.kind == REDUCE_SCATTER) from += (size_t)peer * bytes;
    memcpy(m.data, &o->label, sizeof(label));
    memcpy(m.data + sizeof(label), from, bytes);
    return CUDA_SUCCESS;
}

static CUresult make_messages(batch *b) {
    for (size_t i = 0; i < b->operations.count; i++) {
        const operation *o = &b->operations.items[i];
        for (int peer = 0; peer < b->comm->size; peer++) {
            if (o->peer >= 0 && o->peer != peer) continue;
            if (o->sends) TRY(add_message(b, i, peer, true));
            if (o->receives) TRY(add_message(b, i, peer, false));
        }
    }
    return CUDA_SUCCESS;
}

/* A channel carries its messages in order. A real send may wait for its receive, so this one does
 * not finish until it has been read. */
static CUresult move_messages(batch *b) {
    bool is_busy[2][MOST_RANKS] = {0}, is_done = true;
    for (message *m = b->messages.items; m < b->messages.items + b->messages.count; m++) {
        bool *is_blocked = &is_busy[m->is_outgoing][m->peer];
        size_t left = m->bytes - m->moved;
        if (left && !*is_blocked)
            m->moved += m->is_outgoing
                            ? communicator_send(b->comm, m->peer, m->data + m->moved, left)
                            : communicator_receive(b->comm, m->peer, m->data + m->moved, left);
        *is_blocked |= m->moved < m->bytes;
        is_done &= !*is_blocked;
        if (!m->is_outgoing && m->moved >= sizeof(label) &&
            memcmp(m->data, &b->operations.items[m->operation].label, sizeof(label)))
            return standin_refuse(CUDA_ERROR_LAUNCH_FAILED,
                                  "NCCL ranks %d and %d disagree on a call", b->comm->rank,
                                  m->peer);
    }
    for (size_t i = 0; i < b->messages.count && is_done; i++)
        if (b->messages.items[i].is_outgoing)
            is_done = communicator_has_delivered(b->comm, b->messages.items[i].peer);
    return is_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static uint64_t combine(const label *l, uint64_t a, uint64_t b) {
    const float_format *format = types[l->type].format;
    if (format) {
        /* As on a GPU, the larger or smaller of a NaN and a number is the number. */
        double x = float_decode(format, a), y = float_decode(format, b);
        double values[] = {[ncclSum] = x + y, x * y, fmax(x, y), fmin(x, y)};
        return float_encode(format, values[l->reduction], ROUND_NEAREST, false);
    }
    uint64_t sign = (uint64_t)types[l->type].is_signed << (8 * types[l->type].bytes - 1);
    bool is_less = (a ^ sign) < (b ^ sign);
    uint64_t values[] = {[ncclSum] = a + b, a * b, is_less ? b : a, is_less ? a : b};
    return values[l->reduction];
}

static void reduce_into(uint8_t *totals, const uint8_t *elements, const label *l) {
    size_t step = types[l->type].bytes;
    for (size_t at = 0; at < l->count * step; at += step) {
        uint64_t total = 0, element = 0;
        memcpy(&total, totals + at, step);
        memcpy(&element, elements + at, step);
        total = combine(l, total, element);
        memcpy(totals + at, &total, step);
    }
}

static CUresult write_results(const batch *b) {
    for (const message *m = b->messages.items; m < b->messages.items + b->messages.count; m++) {
        if (m->is_outgoing) continue;
        const operation *o = &b->operations.items[m->operation];
        uint8_t *to = buffer_of(b, o, false), *elements = m->data + sizeof(label);
        if (!to) return CUDA_ERROR_ILLEGAL_ADDRESS;
        if (o->label.kind == ALL_GATHER)
            memcpy(to + (size_t)m->peer * part_bytes(o), elements, part_bytes(o));
        else if (o->label.kind == POINT_TO_POINT || m->peer == 0)
            memcpy(to, elements, part_bytes(o));
        else
            reduce_into(to, elements, &o->label);
    }
    return CUDA_SUCCESS;
}

static CUresult run_batch(void *data, UNUSED CUdevice device) {
    batch *b = data;
    if (b->comm->is_closed) return CUDA_SUCCESS;
    if (!b->messages.count) {
        ncclResult_t failure = standin_count_call("network");
        if (failure) b->comm->state = failure;
        b->is_stuck = failure;
        TRY(make_messages(b));
    }
    if (b->is_stuck) return CUDA_ERROR_NOT_READY;
    TRY(move_messages(b));
    return write_results(b);
}

void batch_release(void *data) {
    batch *b = data;
    for (size_t i = 0; i < b->messages.count; i++) free(b->messages.items[i].data);
    free(b->messages.items);
    free(b->operations.items);
    communicator_release(b->comm);
    free(b);
}

/* Two ranks connect when they first have something to send, and both must come for that. */
ncclResult_t batch_try_to_queue(ncclComm_t comm) {
    batch *b = comm->unqueued;
    bool is_connected = true;
    for (size_t i = 0; i < b->operations.count; i++)
        for (int peer = 0; peer < comm->size; peer++)
            if (b->operations.items[i].peer < 0 || b->operations.items[i].peer == peer)
                is_connected &= communicator_connect(comm, peer);
    if (!is_connected) return ncclInProgress;
    comm->unqueued = NULL;
    standin_job job = {run_batch, batch_release, b, .needs_peers = true};
    return standin_enqueue(b->stream, comm->device, job) ? ncclUnhandledCudaError : ncclSuccess;
}

static ncclResult_t start_batch(batch *b) {
    ncclComm_t comm = b->comm;
    int state = ncclSuccess;
    if (atomic_compare_exchange_strong(&comm->state, &state, ncclInProgress)) {
        comm->unqueued = b;
        return communicator_settle(comm);
    }
    batch_release(b);
    if (state != ncclInProgress) return state;
    return standin_refuse(ncclInvalidArgument, "the communicator's last call is still in progress");
}

/* Starts the open batches, or after a failure, drops them. */
static ncclResult_t close_batches(ncclResult_t outcome) {
    for (size_t i = 0; i < open_batches.count; i++) {
        if (outcome && outcome != ncclInProgress)
            batch_release(open_batches.items[i]);
        else
            outcome = start_batch(open_batches.items[i]);
    }
    free(open_batches.items);
    memset(&open_batches, 0, sizeof open_batches);
    return outcome;
}

ncclResult_t ncclGroupStart(void) {
    TRY(standin_count_call(__func__));
    group_depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    ncclResult_t failure = standin_count_call(__func__);
    if (!group_depth) return standin_refuse(ncclInvalidUsage, "no NCCL group was started");
    return --group_depth ? failure : close_batches(failure);
}

static batch *open_batch(ncclComm_t comm, CUstream stream) {
    for (size_t i = 0; i < open_batches.count; i++)
        if (open_batches.items[i]->comm == comm && open_batches.items[i]->stream == stream)
            return open_batches.items[i];
    batch *b = allocate(sizeof *b);
    *b = (batch){comm, stream};
    comm->references++;
    APPEND(open_batches, b);
    return b;
}

static ncclResult_t submit(const char *entry, ncclComm_t comm, CUstream stream, operation o) {
    TRY(standin_count_call(entry));
    if (!comm || o.label.type >= COUNT(types) || o.label.reduction > ncclMin ||
        (o.label.kind == POINT_TO_POINT && (o.peer < 0 || o.peer >= comm->size)))
        return standin_refuse(ncclInvalidArgument, "%s has a bad argument", entry);
    if (!o.label.count) return ncclSuccess;
    batch *b = open_batch(comm, stream);
    APPEND(b->operations, o);
    return group_depth ? ncclSuccess : close_batches(ncclSuccess);
}

static operation collective(operation_kind kind, const void *from, void *to, size_t count, int type,
                            int reduction) {
    label l = {kind, count, (uint64_t)type, (uint64_t)reduction};
    return (operation){l, -1, true, true, (uintptr_t)from, (uintptr_t)to};
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, int type, int reduction,
                           ncclComm_t comm, CUstream stream) {
    return submit(__func__, comm, stream, collective(ALL_REDUCE, from, to, count, type, reduction));
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, int type, int reduction,
                               ncclComm_t comm, CUstream stream) {
    return submit(__func__, comm, stream,
                  collective(REDUCE_SCATTER, from, to, count, type, reduction));
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, int type, ncclComm_t comm,
                           CUstream stream) {
    return submit(__func__, comm, stream, collective(ALL_GATHER, from, to, count, type, ncclSum));
}

ncclResult_t ncclSend(const void *from, size_t count, int type, int peer, ncclComm_t comm,
                      CUstream stream) {
    label l = {POINT_TO_POINT, count, (uint64_t)type};
    return submit(__func__, comm, stream,
                  (operation){l, peer, .sends = true, .from = (uintptr_t)from});
}

ncclResult_t ncclRecv(void *to, size_t count, int type, int peer, ncclComm_t comm,
                      CUstream stream) {
    label l = {POINT_TO_POINT, count, (uint64_t)type};
    return submit(__func__, comm, stream,
                  (operation){l, peer, .receives = true, .to = (uintptr_t)to});
}
