/* Where the pieces of a collective lie in its members' buffers. */
#ifndef WEFT_RUNTIME_SHARDED_PIECES_H
#define WEFT_RUNTIME_SHARDED_PIECES_H

#include "program/collective.h"

/* `bytes` in runs that are `stride` apart. */
typedef struct {
    char *base;
    int64_t bytes, run, stride;
} piece;

static inline piece dense_piece(char *base, int64_t bytes) {
    return (piece){base, bytes, bytes, bytes};
}

static inline bool is_dense(piece part) {
    return part.run == part.bytes;
}

/* One run divides the other. */
void copy_piece(piece to, piece from);

/* Of one piece of that array, as the op defines it. */
int64_t piece_bytes(const collective *op, int array);

/* Of the largest share of an all-reduce that is shared out. */
int64_t share_bytes(const collective *op, int array);

/* Of a whole buffer. Buffers are numbered inputs first. */
int64_t buffer_bytes(const collective *op, int buffer);

/* The part of a buffer that is for `member`, or from it. An all-reduce can be shared out: each
 * member then reduces only its own share, and hands that out. */
piece piece_of(const collective *op, bool is_shared_out, void *const *buffers, int buffer,
               int member);

#endif
