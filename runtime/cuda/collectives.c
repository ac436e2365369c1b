/* Collectives among GPUs, which are queued like any other work. NCCL does sums whole. Anything else
 * is an exchange of dense pieces, by NCCL or by peer copies, between kernels that pack the input
 * and that spread or reduce what has come. Without NCCL, processes trade through the host. */
#include "runtime/cuda/collectives.h"

#include "runtime/calls/call.h"
#include "runtime/cuda/groups.h"
#include "runtime/cuda/helpers.h"
#include "runtime/cuda/side.h"

/* One member's side of one collective. */
typedef struct {
    participant *self;
    gpu *owner;
    gpu *lane; /* where its work is queued: the owner, or the owner's side */
    const gpu_group *group;
    collective op;
    void *const *inputs, *const *outputs; /* one for each array; their pieces are dense */
} trade;

static size_t piece_bytes(const collective *op) {
    return (size_t)(op->arrays->piece * dtype_size((wf_dtype)op->arrays->dtype));
}

static bool cuts_input(const collective *op) {
    return op->kind == COLLECTIVE_REDUCE_SCATTER || op->kind == COLLECTIVE_ALL_TO_ALL;
}

static void *piece_for(const collective *op, void *input, int member) {
    return address_plus(input, cuts_input(op) ? member * (int64_t)piece_bytes(op) : 0);
}

static void *place_for(const trade *t, int member) {
    return address_plus(
        *t->outputs, t->op.kind == COLLECTIVE_PERMUTE ? 0 : member * (int64_t)piece_bytes(&t->op));
}

/* Of this process's members. */
static wf_status meet(const trade *t) {
    return team_meet(t->self, (ir_ints){t->op.size, t->op.members});
}

/* Zero where NCCL cannot add the type. Signed sums have the bits of unsigned ones. */
static ncclDataType_t summed_as(int64_t dtype) {
    static const ncclDataType_t types[DTYPE_COUNT] = {
        [WF_I8] = ncclUint8,    [WF_U8] = ncclUint8,      [WF_I32] = ncclUint32,
        [WF_U32] = ncclUint32,  [WF_I64] = ncclUint64,    [WF_U64] = ncclUint64,
        [WF_F16] = ncclFloat16, [WF_BF16] = ncclBfloat16, [WF_F32] = ncclFloat32,
        [WF_F64] = ncclFloat64};
    return types[dtype];
}

static bool nccl_sums(const trade *t) {
    bool sums =
        t->group->uses_nccl && collective_reduces(&t->op) && t->op.reduction == REDUCTION_ADD;
    for (int i = 0; i < t->op.array_count; i++) sums &= summed_as(t->op.arrays[i].dtype) != 0;
    return sums;
}

static ncclResult_t queue_sums(const trade *t) {
    ncclResult_t result = 0;
    for (int i = 0; i < t->op.array_count && !nccl_has_failed(result); i++) {
        const collective_array *array = &t->op.arrays[i];
        if (!array->piece) continue;
        result = (cuts_input(&t->op) ? nccl.ncclReduceScatter : nccl.ncclAllReduce)(
            t->inputs[i], t->outputs[i], (size_t)array->piece, summed_as(array->dtype), ncclSum,
            t->group->link, t->lane->stream);
    }
    return result;
}

static ncclResult_t queue_exchange(const trade *t) {
    const collective *op = &t->op;
    ncclComm_t link = t->group->link;
    CUstream stream = t->lane->stream;
    if (op->kind == COLLECTIVE_ALL_GATHER || op->kind == COLLECTIVE_ALL_REDUCE)
        return nccl.ncclAllGather(*t->inputs, *t->outputs, piece_bytes(op), ncclUint8, link,
                                  stream);
    ncclResult_t result = 0;
    for (int member = 0; member < op->size && !nccl_has_failed(result); member++) {
        if (collective_sends_to(op, member))
            result = nccl.ncclSend(piece_for(op, *t->inputs, member), piece_bytes(op), ncclUint8,
                                   member, link, stream);
        if (!nccl_has_failed(result) && collective_receives_from(op, member))
            result = nccl.ncclRecv(place_for(t, member), piece_bytes(op), ncclUint8, member, link,
                                   stream);
    }
    return result;
}

static ncclResult_t queue_as_group(const trade *t, ncclResult_t (*queue)(const trade *t)) {
    ncclResult_t result = nccl.ncclGroupStart();
    if (result) return result;
    result = queue(t);
    ncclResult_t ended = nccl.ncclGroupEnd();
    return nccl_has_failed(result) ? result : ended;
}

/* The first meeting keeps NCCL from waiting for a member that has failed or gone. The second keeps
 * a member from a call that waits for its GPU, as allocating may, before the others have launched.
 */
static wf_status through_nccl(const trade *t, ncclResult_t (*queue)(const trade *t)) {
    gpu *owner = t->owner;
    if (owner->abandoned) return gpu_finish(owner);
    if (group_meet(t->self, &t->op, t->group)) return wf_last_status();
    if (t->group->spans_processes) owner->waits_for_processes = true;
    pthread_mutex_lock(&owner->mutex);
    wf_status status = WF_OK;
    if (t->group->link) status = group_settle(owner, t->group, queue_as_group(t, queue));
    pthread_mutex_unlock(&owner->mutex);
    if (!status) status = meet(t);
    if (!status && !owner->abandoned) return WF_OK;
    groups_abandon(owner);
    return status ? status : gpu_finish(owner);
}

static gpu *lane_of_peer(const trade *t, const participant *peer) {
    return t->lane == t->owner ? peer->device->state : side_of(peer->device->state);
}

/* Each member fetches its pieces, starting with its own so that not all ask one GPU at once. */
static wf_status through_peer_copies(const trade *t) {
    const collective *op = &t->op;
    void **offered = scratch_reserve(&t->self->staging, sizeof(void *));
    if (!offered) return WF_ERROR_MEMORY;
    *offered = *t->inputs;
    t->self->buffers = offered;
    if (meet(t)) return wf_last_status();
    for (int i = 0; i < op->size; i++) {
        int member = (op->self + i) % op->size;
        const participant *peer = team_participant(t->self, op->members[member]);
        if (collective_receives_from(op, member) &&
            (collective_check_peer(t->self, peer) ||
             gpu_copy_between(t->lane, place_for(t, member), lane_of_peer(t, peer),
                              piece_for(op, *peer->buffers, op->self), piece_bytes(op))))
            return wf_last_status();
    }
    return meet(t);
}

/* Every member's piece for this one goes to the output, in order. */
static wf_status exchange(const trade *t) {
    if (t->op.kind == COLLECTIVE_PERMUTE && t->op.source < 0 &&
        gpu_copy_with_host(t->lane, false, *t->outputs, NULL, piece_bytes(&t->op)))
        return wf_last_status();
    return t->group->uses_nccl ? through_nccl(t, queue_exchange) : through_peer_copies(t);
}

static void *take_pieces(const trade *t, call_room *room) {
    return room_take(room, t->lane->device, t->op.size * (int64_t)piece_bytes(&t->op));
}

/* Of a trade of one array. */
static wf_status exchange_and_finish(trade t) {
    const collective_array *array = t.op.arrays;
    bool reduces = collective_reduces(&t.op);
    if (!array->piece) return WF_OK;
    if (!reduces && array->output_run == array->piece) return exchange(&t);
    call_room room;
    void *output = *t.outputs;
    void *pieces = take_pieces(&t, &room);
    t.outputs = &pieces;
    helper_task task = {reduces ? t.op.reduction : HELPER_TRANSPOSES,
                        array->dtype,
                        {t.op.size, array->piece / array->output_run, array->output_run}};
    wf_status status =
        !pieces || exchange(&t) ? wf_last_status() : helper_run(t.lane, task, output, pieces);
    room_give(&room);
    return status;
}

static wf_status trade_packed(trade t) {
    if (nccl_sums(&t)) return through_nccl(&t, queue_sums);
    int count = t.op.array_count;
    for (t.op.array_count = 1; count--; t.op.arrays++, t.inputs++, t.outputs++)
        if (exchange_and_finish(t)) return wf_last_status();
    return WF_OK;
}

static wf_status pack_and_trade(trade t) {
    const collective *op = &t.op;
    void *input = *t.inputs;
    const collective_array *array = op->arrays;
    if (array->input_run == array->piece) return trade_packed(t);
    call_room room;
    void *packed = take_pieces(&t, &room);
    t.inputs = &packed;
    helper_task task = {HELPER_TRANSPOSES,
                        array->dtype,
                        {array->piece / array->input_run, op->size, array->input_run}};
    wf_status status =
        !packed || helper_run(t.lane, task, packed, input) ? wf_last_status() : trade_packed(t);
    room_give(&room);
    return status;
}

static wf_status wait(participant *self, int left_running) {
    return side_wait(self->device->state, left_running);
}

static wf_status queue(participant *self, const collective *op, void *const *buffers, bool aside) {
    gpu *owner = self->device->state;
    trade t = {self, owner, owner, group_find(self, op), *op, buffers, buffers + op->array_count};
    if (!t.group) return wf_last_status();
    if (t.group->spans_processes && !t.group->uses_nccl)
        return wait(self, 0) ? wf_last_status() : collective_through_host(self, op, buffers);
    if (!aside) return pack_and_trade(t);
    if (!(t.lane = side_begin(owner))) return wf_last_status();
    wf_status status = pack_and_trade(t), marked = side_end(owner);
    return status ? status : marked;
}

static wf_status run(participant *self, const collective *op, void *const *buffers) {
    return queue(self, op, buffers, false);
}

static wf_status start(participant *self, const collective *op, void *const *buffers) {
    return queue(self, op, buffers, true);
}

/* NCCL's kernels must be queued in the same order on every GPU, so calls that share one take turns
 * at queueing, whatever their contexts. Turns are taken in ascending order. */
enum { TURNS = 32 };
static pthread_mutex_t turns[TURNS];

static void for_each_turn(const wf_mesh *mesh, int (*action)(pthread_mutex_t *turn)) {
    bool is_needed[TURNS] = {false};
    EACH (i, mesh->local) is_needed[mesh->devices[mesh->local.at[i]]->ordinal % TURNS] = true;
    for (int i = 0; i < TURNS; i++)
        if (is_needed[i]) action(&turns[i]);
}

static wf_status begin(const wf_mesh *mesh) {
    for_each_turn(mesh, pthread_mutex_lock);
    return WF_OK;
}

static void end(const wf_mesh *mesh, bool failed) {
    for (int i = 0; failed && i < mesh->local.count; i++) {
        gpu *member = mesh->devices[mesh->local.at[i]]->state;
        if (mesh->processes.count > 1 && member->waits_for_processes) groups_abandon(member);
        /* The call's memory is about to be used again, and its side may still be writing there. */
        if (member->side && !gpu_enter(member)) gpu_leave(member, side_wait(member, 0));
    }
    for_each_turn(mesh, pthread_mutex_unlock);
}

const collective_backend gpu_collectives = {begin, end, run, start, wait};
