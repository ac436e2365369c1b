/* A matrix in a block's shared memory: filling it from a value, and reading it for tensor cores. */
#ifndef WEFT_CODEGEN_GPU_PRODUCTS_SHARED_TILE_H
#define WEFT_CODEGEN_GPU_PRODUCTS_SHARED_TILE_H

#include "codegen/gpu/grid.h"

enum { CHUNK_BYTES = 16 }; /* a thread's widest access, and a row of ldmatrix */

/* `lines` lines of `length` elements, which make whole chunks. Each line's chunks are in an order
 * of its own, so that the same chunk of eight neighbouring lines lies in eight sets of banks. */
typedef struct {
    k_value *buffer; /* from k_scratch */
    wf_dtype dtype;
    int64_t lines, length;
    /* How many neighbouring lines share an order, for threads that each read that many; 0 for 1. */
    int64_t like_lines;
    /* Unused elements after each line. If they make its chunks an odd number, all are in plain
     * order, and a thread needs fewer registers for addresses. */
    int64_t padding;
    k_value *shift; /* elements into the buffer, an i64, as for a pipeline's stage; or NULL */
    bool has_bytes_across; /* its fragments are of bytes, whose lines are each at one depth */
} shared_tile;

static inline int64_t tile_pitch(shared_tile tile) {
    return tile.length + tile.padding;
}

static inline int64_t tile_bytes(shared_tile tile) {
    return tile.lines * tile_pitch(tile) * dtype_size(tile.dtype);
}

/* Of several like it that lie end to end in its buffer. `number` is an i64. */
shared_tile tile_in_stage(shared_tile tile, k_value *number);

/* Of a run of elements within one chunk. */
k_address tile_address(const grid *g, shared_tile tile, affine line, affine along, int lanes);

/* A value that tiles are filled from, and the way to read it. */
typedef struct {
    const ir_value *value;
    int line_dimension, along_dimension; /* the second should be the one that lies along memory */
    int lanes;                           /* that a thread moves at once */
    bool is_copied;                      /* asynchronously, or else it passes through registers */
    bool is_linear;                      /* an element's place takes no division and no test */
    bool needs_no_zeros; /* the caller sets it if anything will do past the value's ends */
} tile_source;

/* Finds the way. It adds nothing to any kernel, so it may come before grid_begin. */
tile_source tile_source_of(arena *memory, const fusion *fused, const stage *s,
                           const ir_value *value, int line_dimension, int along_dimension);

/* The stores that a fill has yet to make. */
typedef struct {
    k_address address;
    k_value *run;
} pending_store;
typedef LIST(pending_store) pending_stores;

/* Starts to fill the tile, with all the block's threads, from the element whose index is `corner`
 * on. That is a multiple of the source's lanes. Past the value's ends the tile gets zeros. Others
 * may read it after tile_finish_fills, k_commit_copies, k_await_copies and k_barrier, in that
 * order. Work that comes before those hides the wait for memory. */
void tile_start_fill(const grid *g, shared_tile tile, const tile_source *source,
                     const affine *corner, pending_stores *pending);
void tile_finish_fills(pending_stores *pending);

/* Tensor cores take a factor in fragments: FRAGMENT_SIDE rows of the left one, or columns of the
 * right, by FRAGMENT_BYTES of depth. A thread has four words of one. */
enum { FRAGMENT_SIDE = 16, FRAGMENT_BYTES = 32 };
typedef enum { LEFT_FACTOR, RIGHT_FACTOR } factor_side;

/* The warp's fragment that starts at row or column `free`, and at `depth`; both are multiples of
 * its size. If the tile's lines do not lie `along_depth`, each is at one depth. Bytes that lie so
 * come out in another order: place 8 i + j of the fragment has the tile's 2 j + i. f32 is rounded
 * to tf32. */
k_value *tile_load_fragment(const grid *g, shared_tile tile, factor_side side, bool along_depth,
                            affine free, affine depth);

/* Adds a left fragment times 8 columns of a right one, the first or the second `half`, to `sums`.
 * Thread 4 r + c has four: columns 2 c and 2 c + 1 of row r, and then the same of row r + 8. So
 * both halves' sums, joined and narrowed to 16 bits, are the words of a left fragment. */
k_value *multiply_fragments(const matrix_instruction *instruction, k_value *left, k_value *right,
                            int half, k_value *sums);

#endif
