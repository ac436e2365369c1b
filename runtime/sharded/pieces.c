/* Finding and copying the pieces of a collective. */
#include "runtime/sharded/pieces.h"

#include "rt/lock.h"
#include "support/dtype.h"
#include "support/integer.h"

#include <string.h>

void copy_piece(piece to, piece from) {
    int64_t length = min_i64(to.run, from.run), to_used = 0, from_used = 0;
    for (int64_t left = to.bytes; left; left -= length) {
        if (to_used == to.run) {
            to.base += to.stride;
            to_used = 0;
        }
        if (from_used == from.run) {
            from.base += from.stride;
            from_used = 0;
        }
        memcpy(to.base + to_used, from.base + from_used, (size_t)length);
        to_used += length;
        from_used += length;
    }
}

int64_t piece_bytes(const collective *op, int array) {
    return op->arrays[array].piece * dtype_size((wf_dtype)op->arrays[array].dtype);
}

int64_t share_bytes(const collective *op, int array) {
    return round_up(ceil_divide(piece_bytes(op, array), op->size), CACHE_LINE);
}

static bool is_cut(const collective *op, int buffer) {
    collective_kind kind =
        buffer < op->array_count ? COLLECTIVE_REDUCE_SCATTER : COLLECTIVE_ALL_GATHER;
    return op->kind == kind || op->kind == COLLECTIVE_ALL_TO_ALL;
}

int64_t buffer_bytes(const collective *op, int buffer) {
    return piece_bytes(op, buffer % op->array_count) * (is_cut(op, buffer) ? op->size : 1);
}

piece piece_of(const collective *op, bool is_shared_out, void *const *buffers, int buffer,
               int member) {
    int array = buffer % op->array_count;
    const collective_array *shape = &op->arrays[array];
    char *base = buffers[buffer];
    int64_t bytes = piece_bytes(op, array);
    if (is_shared_out) {
        int64_t share = share_bytes(op, array);
        int64_t start = min_i64(member * share, bytes);
        return dense_piece(base + start, min_i64(share, bytes - start));
    }
    if (!is_cut(op, buffer) || !bytes) return dense_piece(base, bytes);
    int64_t run = (buffer == array ? shape->input_run : shape->output_run) * (bytes / shape->piece);
    return (piece){base + member * run, bytes, run, op->size * run};
}
