/* Small collectives among many processes. Sending to every other member would cost a message for
 * each, so members pass on each other's pieces, by Bruck's method: in round k, all that have bit k
 * set in the distance still to go move 2^k members on. Only the route differs from collectives.c.
 * Pieces are reduced where they end, in the order of the members, so the bits are the same. */
#include "runtime/sharded/collectives.h"

#include "runtime/sharded/pieces.h"
#include "runtime/sharded/reduce.h"
#include "support/integer.h"

#include <string.h>

/* None of these was measured. A piece is sent log2(members) / 2 times, and a kibibyte takes a
 * network about as long as starting one more message does. */
enum {
    FEWEST_PROCESSES = 12,
    MOST_PARCEL_BYTES = 1 << 10,
    /* An all-reduce is shared out, at twice the rounds, only if it is larger than both. */
    MOST_WHOLE_BYTES = 2 * CACHE_LINE,
    MOST_GATHERED_BYTES = 16 << 10,
};

/* A parcel holds a piece of each array, on its way from one member to another. */
typedef struct {
    participant *self;
    const collective *op;
    void *const *buffers;
    int64_t parcel_bytes;
    char *parcels; /* by the distance from their sender to their receiver */
    void **lists;  /* of those that leave in a round, and of those that come */
    const char **sources;
} relay;

static bool is_shared_out(const collective *op, int array) {
    int64_t bytes = piece_bytes(op, array);
    return op->kind == COLLECTIVE_ALL_REDUCE && bytes > MOST_WHOLE_BYTES &&
           bytes * op->size > MOST_GATHERED_BYTES;
}

/* The first member's piece is the largest. */
static int64_t room_for_piece(const collective *op, int array) {
    int64_t bytes = piece_bytes(op, array);
    if (is_shared_out(op, array)) bytes = share_bytes(op, array);
    return op->array_count > 1 ? round_up(bytes, sizeof(double)) : bytes;
}

static int64_t parcel_bytes(const collective *op) {
    int64_t bytes = 0;
    for (int array = 0; array < op->array_count; array++) bytes += room_for_piece(op, array);
    return bytes;
}

bool collective_wants_rounds(const wf_mesh *mesh, const collective *op) {
    if (mesh->processes.count < FEWEST_PROCESSES || op->kind == COLLECTIVE_PERMUTE) return false;
    int runs = 1; /* of members in one process */
    for (int i = 1; i < op->size; i++)
        runs +=
            mesh->devices[op->members[i]]->process != mesh->devices[op->members[i - 1]]->process;
    return runs >= FEWEST_PROCESSES && parcel_bytes(op) <= MOST_PARCEL_BYTES;
}

static char *parcel_between(const relay *r, int sender, int receiver) {
    return r->parcels + (receiver - sender + r->op->size) % r->op->size * r->parcel_bytes;
}

/* Copies the parcels whose distance has that bit to or from a dense list, and returns its bytes. */
static int64_t copy_movers(const relay *r, int bit, char *list, bool to_list) {
    int64_t used = 0;
    for (int first = bit; first < r->op->size; first += 2 * bit) {
        char *run = r->parcels + first * r->parcel_bytes;
        int64_t bytes = min_i64(bit, r->op->size - first) * r->parcel_bytes;
        memcpy(to_list ? list + used : run, to_list ? run : list + used, (size_t)bytes);
        used += bytes;
    }
    return used;
}

/* Each round is a permute, so members may be in this process or in others. */
static wf_status deliver(const relay *r) {
    for (int bit = 1; bit < r->op->size; bit *= 2) {
        int64_t bytes = copy_movers(r, bit, r->lists[0], true);
        collective_array moved = {WF_U8, bytes, bytes, bytes};
        collective hop = *r->op;
        hop.kind = COLLECTIVE_PERMUTE;
        hop.array_count = 1;
        hop.arrays = &moved;
        hop.source = (hop.self + hop.size - bit) % hop.size;
        hop.target = (hop.self + bit) % hop.size;
        if (collective_on_host(r->self, &hop, r->lists)) return wf_last_status();
        copy_movers(r, bit, r->lists[1], false);
    }
    return WF_OK;
}

static piece input_for(const relay *r, int array, int member) {
    return piece_of(r->op, is_shared_out(r->op, array), r->buffers, array, member);
}

static piece output_from(const relay *r, int array, int member) {
    return piece_of(r->op, is_shared_out(r->op, array), r->buffers, r->op->array_count + array,
                    member);
}

/* `offset` is the array's place in every parcel, here and below. */
static void pack(const relay *r, int member, int64_t offset, piece part) {
    copy_piece(dense_piece(parcel_between(r, r->op->self, member) + offset, part.bytes), part);
}

static void unpack_all(const relay *r, int array, int64_t offset) {
    for (int member = 0; member < r->op->size; member++) {
        piece place = output_from(r, array, member);
        copy_piece(place,
                   dense_piece(parcel_between(r, member, r->op->self) + offset, place.bytes));
    }
}

/* A share that others need takes the place of the pieces that it was made of. */
static void reduce_all(const relay *r, int array, int64_t offset) {
    const collective *op = r->op;
    wf_dtype dtype = (wf_dtype)op->arrays[array].dtype;
    piece total = output_from(r, array, op->self);
    if (!total.bytes) return;
    for (int member = 0; member < op->size; member++)
        r->sources[member] = parcel_between(r, member, op->self) + offset;
    reduce_buffers(op->reduction, dtype, total.base, r->sources, op->size,
                   total.bytes / dtype_size(dtype));
    for (int member = 0; member < op->size && is_shared_out(op, array); member++)
        pack(r, member, offset, total);
}

static bool make_room(relay *r) {
    int64_t list = round_up((r->op->size + 2) * (int64_t)sizeof(char *), CACHE_LINE);
    int64_t all = round_up(r->op->size * r->parcel_bytes, CACHE_LINE);
    char *room = scratch_reserve(&r->self->relay, list + 3 * all);
    if (!room) return false;
    r->lists = (void **)room;
    r->sources = (const char **)room + 2;
    r->parcels = memset(room + list, 0, (size_t)all); /* the gaps are sent too */
    r->lists[0] = r->parcels + all;
    r->lists[1] = r->parcels + 2 * all;
    return true;
}

wf_status collective_in_rounds(participant *self, const collective *op, void *const *buffers) {
    relay r = {self, op, buffers, parcel_bytes(op)};
    if (!make_room(&r)) return WF_ERROR_MEMORY;
    int64_t offset = 0;
    for (int array = 0; array < op->array_count; offset += room_for_piece(op, array++))
        for (int member = 0; member < op->size; member++)
            pack(&r, member, offset, input_for(&r, array, member));
    if (deliver(&r)) return wf_last_status();

    bool has_shares = false;
    offset = 0;
    for (int array = 0; array < op->array_count; offset += room_for_piece(op, array++)) {
        (collective_reduces(op) ? reduce_all : unpack_all)(&r, array, offset);
        has_shares |= is_shared_out(op, array);
    }
    if (!has_shares) return WF_OK;
    if (deliver(&r)) return wf_last_status();
    offset = 0;
    for (int array = 0; array < op->array_count; offset += room_for_piece(op, array++))
        if (is_shared_out(op, array)) unpack_all(&r, array, offset);
    return WF_OK;
}
