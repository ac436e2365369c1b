/* Collectives over host memory, within a process and between processes alike.
 *
 * Every member offers each other member a piece of its input. A piece from this process is read
 * where it lies, between two meetings; one from another process is sent. Pieces are then copied
 * into place, or reduced in the order of the members, so the bits do not depend on where the
 * devices are. Small pieces among many processes go by relay.c instead. */
#include "runtime/sharded/collectives.h"

#include "runtime/sharded/pieces.h"
#include "runtime/sharded/reduce.h"
#include "support/integer.h"

#include <string.h>

enum {
    /* Past this much to read from others, each member of an all-reduce reduces only its own share
     * and hands that out. */
    SHARE_BYTES = 16 << 10,
    LEAST_READ_BYTES = 1 << 10, /* what reading from one more member costs, however little */
    HAND_OUT_BYTES = 16 << 10,  /* at a time, while they are still in the first cache */
};

static bool is_shared_out(const collective *op, int array) {
    int64_t read = max_i64(piece_bytes(op, array), LEAST_READ_BYTES) * op->size;
    return op->kind == COLLECTIVE_ALL_REDUCE && read > SHARE_BYTES;
}

static piece part_of(const collective *op, void *const *buffers, int buffer, int member) {
    return piece_of(op, is_shared_out(op, buffer % op->array_count), buffers, buffer, member);
}

/* One member's side of one collective. The lists and the room lie in its participant's staging. */
typedef struct {
    participant *self;
    const collective *op;
    piece *offers; /* to this member: for each array, from each member */
    const char **sources;
    char *room;
} exchange;

static piece own_input(const exchange *trade, int array, int member) {
    return part_of(trade->op, trade->self->buffers, array, member);
}

static piece own_output(const exchange *trade, int array, int member) {
    return part_of(trade->op, trade->self->buffers, trade->op->array_count + array, member);
}

static participant *participant_of(const exchange *trade, int member) {
    return team_participant(trade->self, trade->op->members[member]);
}

static bool has_messages(const exchange *trade) {
    return trade->self->mesh->processes.count > 1;
}

static piece take_room(exchange *trade, int64_t bytes) {
    piece room = dense_piece(trade->room, bytes);
    trade->room += round_up(bytes, CACHE_LINE);
    return room;
}

/* Room is enough to stage every message; what is not used is never touched. */
static bool begin_exchange(exchange *trade) {
    const collective *op = trade->op;
    int64_t staged = 0, offers = (int64_t)op->size * op->array_count;
    bool stages = has_messages(trade) && op->kind != COLLECTIVE_PERMUTE;
    for (int member = 0; member < op->size && stages; member++)
        for (int array = 0; array < op->array_count && !participant_of(trade, member); array++)
            staged += round_up(own_input(trade, array, member).bytes, CACHE_LINE) +
                      round_up(own_input(trade, array, op->self).bytes, CACHE_LINE);
    int64_t lists = offers * (int64_t)sizeof(piece) + op->size * (int64_t)sizeof(char *);
    trade->room = scratch_reserve(&trade->self->staging, round_up(lists, CACHE_LINE) + staged);
    if (!trade->room) return false;
    trade->offers = (piece *)take_room(trade, lists).base;
    trade->sources = (const char **)(trade->offers + offers);
    return true;
}

static int tag_of(const exchange *trade, int sender, int receiver) {
    const int *slots = trade->self->mesh->slots;
    const int64_t *members = trade->op->members;
    return TAG_DEVICES + slots[members[sender]] * CLUSTER_MAX_LOCAL_DEVICES +
           slots[members[receiver]];
}

static int process_of(const exchange *trade, int member) {
    return trade->self->mesh->devices[trade->op->members[member]]->process;
}

static void send_piece(exchange *trade, int member, piece part) {
    piece packed = is_dense(part) ? part : take_room(trade, part.bytes);
    if (!is_dense(part)) copy_piece(packed, part);
    cluster_send(&trade->self->messages, process_of(trade, member),
                 tag_of(trade, trade->op->self, member), packed.base, packed.bytes);
}

static void receive_piece(exchange *trade, int member, piece part) {
    cluster_receive(&trade->self->messages, process_of(trade, member),
                    tag_of(trade, member, trade->op->self), part.base, part.bytes);
}

static wf_status wait_for_messages(exchange *trade) {
    return has_messages(trade) ? cluster_wait(&trade->self->messages, trade->self->name) : WF_OK;
}

/* A piece that needs no reducing and no spreading goes straight to its place. */
static void start_messages(exchange *trade, int member) {
    const collective *op = trade->op;
    for (int array = 0; array < op->array_count; array++) {
        if (collective_receives_from(op, member)) {
            piece place = own_output(trade, array, collective_reduces(op) ? op->self : member);
            if (collective_reduces(op) || !is_dense(place)) place = take_room(trade, place.bytes);
            receive_piece(trade, member, trade->offers[array * op->size + member] = place);
        }
        if (collective_sends_to(op, member))
            send_piece(trade, member, own_input(trade, array, member));
    }
}

static wf_status meet(const exchange *trade) {
    const collective *op = trade->op;
    if (op->kind != COLLECTIVE_PERMUTE)
        return team_meet(trade->self, (ir_ints){op->size, op->members});
    int64_t partners[2];
    int count = 0;
    if (op->source >= 0) partners[count++] = op->members[op->source];
    if (op->target >= 0 && op->target != op->source) partners[count++] = op->members[op->target];
    return team_meet(trade->self, (ir_ints){count, partners});
}

wf_status collective_check_peer(const participant *self, const participant *peer) {
    if (peer->step == self->step) return WF_OK;
    return error_set(WF_ERROR_SHARDING, "%s waits for %s, which is at another collective: %s",
                     self->name, peer->device->name, peer->name);
}

/* In a small all-reduce among many, most members have no share. */
static bool has_nothing_to_read(const exchange *trade) {
    for (int array = 0; array < trade->op->array_count; array++)
        if (!is_shared_out(trade->op, array) || own_output(trade, array, trade->op->self).bytes)
            return false;
    return !has_messages(trade) && trade->op->self > 0;
}

static wf_status find_local_offers(exchange *trade) {
    const collective *op = trade->op;
    for (int member = 0; member < op->size; member++) {
        const participant *peer = participant_of(trade, member);
        if (!peer || !collective_receives_from(op, member)) continue;
        if (collective_check_peer(trade->self, peer)) return wf_last_status();
        for (int array = 0; array < op->array_count; array++)
            trade->offers[array * op->size + member] = part_of(op, peer->buffers, array, op->self);
    }
    return WF_OK;
}

/* Each member starts with itself, so that they do not all read one buffer at once. */
static void copy_offers(exchange *trade) {
    const collective *op = trade->op;
    if (op->kind == COLLECTIVE_PERMUTE && op->source < 0 && piece_bytes(op, 0))
        memset(own_output(trade, 0, 0).base, 0, (size_t)piece_bytes(op, 0));
    for (int i = 0; i < op->size; i++) {
        int member = (op->self + i) % op->size;
        piece place = own_output(trade, 0, member);
        if (collective_receives_from(op, member) && place.base != trade->offers[member].base)
            copy_piece(place, trade->offers[member]);
    }
}

static void hand_out(exchange *trade, int array, int64_t offset, int64_t bytes) {
    const collective *op = trade->op;
    const char *share = own_output(trade, array, op->self).base;
    for (int member = 0; member < op->size; member++) {
        const participant *peer = participant_of(trade, member);
        if (!peer || peer == trade->self) continue;
        piece place = part_of(op, peer->buffers, op->array_count + array, op->self);
        memcpy(place.base + offset, share + offset, (size_t)bytes);
    }
}

static void reduce_offers(exchange *trade, int array) {
    const collective *op = trade->op;
    const piece *offers = &trade->offers[array * op->size];
    wf_dtype dtype = (wf_dtype)op->arrays[array].dtype;
    piece total = own_output(trade, array, op->self);
    bool shared_out = is_shared_out(op, array);
    int64_t step = shared_out ? HAND_OUT_BYTES : offers[op->self].run;
    for (int64_t row = 0, offset = 0; offset < total.bytes; row++, offset += step) {
        int64_t bytes = min_i64(step, total.bytes - offset);
        for (int member = 0; member < op->size; member++)
            trade->sources[member] =
                offers[member].base +
                (is_dense(offers[member]) ? offset : row * offers[member].stride);
        reduce_buffers(op->reduction, dtype, total.base + offset, trade->sources, op->size,
                       bytes / dtype_size(dtype));
        if (shared_out) hand_out(trade, array, offset, bytes);
    }
    for (int member = 0; member < op->size && shared_out; member++) {
        if (participant_of(trade, member)) continue;
        receive_piece(trade, member, own_output(trade, array, member));
        send_piece(trade, member, total);
    }
}

wf_status collective_on_host(participant *self, const collective *op, void *const *buffers) {
    if (collective_wants_rounds(self->mesh, op)) return collective_in_rounds(self, op, buffers);
    exchange trade = {.self = self, .op = op};
    self->buffers = buffers;
    if (!begin_exchange(&trade)) return WF_ERROR_MEMORY;
    for (int i = 1; i < op->size && has_messages(&trade); i++) {
        int member = (op->self + i) % op->size;
        if (!participant_of(&trade, member)) start_messages(&trade, member);
    }
    /* Messages come first: only a process that is waiting for them answers a roll call. */
    if (wait_for_messages(&trade) || meet(&trade)) return wf_last_status();
    if (has_nothing_to_read(&trade)) return meet(&trade);
    if (find_local_offers(&trade)) return wf_last_status();
    if (!collective_reduces(op)) copy_offers(&trade);
    for (int array = 0; array < op->array_count && collective_reduces(op); array++)
        reduce_offers(&trade, array);
    return wait_for_messages(&trade) ? wf_last_status() : meet(&trade);
}

wf_status collective_through_host(participant *self, const collective *op, void *const *buffers) {
    int count = 2 * op->array_count;
    int64_t list = round_up(count * (int64_t)sizeof(void *), CACHE_LINE), bytes = list;
    for (int i = 0; i < count; i++) bytes += round_up(buffer_bytes(op, i), CACHE_LINE);
    void **copies = scratch_reserve(&self->mirror, bytes);
    if (!copies) return WF_ERROR_MEMORY;
    for (int i = 0; i < count; i++) {
        copies[i] = (char *)copies + list;
        list += round_up(buffer_bytes(op, i), CACHE_LINE);
    }
    wf_status status = WF_OK;
    for (int i = 0; i < op->array_count && !status; i++)
        status =
            device_copy(NULL, copies[i], self->device, buffers[i], (size_t)buffer_bytes(op, i));
    if (!status) status = collective_on_host(self, op, copies);
    for (int i = op->array_count; i < count && !status; i++)
        status =
            device_copy(self->device, buffers[i], NULL, copies[i], (size_t)buffer_bytes(op, i));
    return status;
}
