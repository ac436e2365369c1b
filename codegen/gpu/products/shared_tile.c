/* Where a tile's elements lie in shared memory, and its fragments. */
#include "codegen/gpu/products/shared_tile.h"

#include "support/integer.h"

enum { BANK_CHUNKS = 8 }; /* that span all the banks */
enum { MATRIX_ROWS = 8, ROW_WORDS = 4, FRAGMENT_WORDS = 4 };

shared_tile tile_in_stage(shared_tile tile, k_value *number) {
    tile.shift = k_mul(number, k_index(number->owner, tile.lines * tile_pitch(tile)));
    return tile;
}

/* Which of `orders` a line has. The lines that are read at once must all differ in it. Four lines
 * of words are read two chunks wide, so those differ in more than its lowest bit. */
static affine order_of(index_space *space, shared_tile tile, affine line, int64_t orders) {
    affine order, low;
    if (tile.has_bytes_across) {
        affine_divide(space, line, 2, &low);
        line = affine_add_scaled(space, low, affine_divide(space, line, 4, NULL), 2);
    }
    int64_t alike = max_i64(tile.like_lines, BANK_CHUNKS / orders);
    affine_divide(space, affine_divide(space, line, alike, NULL), orders, &order);
    if (orders < BANK_CHUNKS || dtype_size(tile.dtype) < 4) return order;
    affine high = affine_divide(space, order, BANK_CHUNKS / 2, &low);
    return affine_add_scaled(space, high, low, 2);
}

k_address tile_address(const grid *g, shared_tile tile, affine line, affine along, int lanes) {
    index_space *space = g->space;
    int64_t chunk_elements = CHUNK_BYTES / dtype_size(tile.dtype);
    int64_t orders = gcd_i64(tile_pitch(tile) / chunk_elements, BANK_CHUNKS);
    affine in_chunk, chunk;
    affine group = affine_divide(space, affine_divide(space, along, chunk_elements, &in_chunk),
                                 orders, &chunk);
    k_value *moved = k_xor(affine_emit(space, chunk, WF_I32),
                           affine_emit(space, order_of(space, tile, line, orders), WF_I32));
    chunk = grid_offset(g, group, orders, affine_of(space, moved, (interval){0, orders - 1}));
    affine offset =
        grid_offset(g, line, tile_pitch(tile), grid_offset(g, chunk, chunk_elements, in_chunk));

    /* What is the same in every stage is worked out once, and the constant costs nothing. */
    int64_t constant = offset.constant;
    offset.constant = 0;
    k_value *buffer = k_advance(tile.dtype, tile.buffer, affine_emit(space, offset, WF_I64));
    if (tile.shift) buffer = k_advance(tile.dtype, buffer, tile.shift);
    return k_run(buffer, k_index(g->k, constant), lanes);
}

/* The digits of a thread's place in its warp, in those bases, the highest first. */
static void warp_digits(const grid *g, ir_ints bases, affine *digits) {
    affine place;
    affine_divide(g->space, g->thread, WARP, &place);
    affine_unflatten(g->space, place, bases, digits);
}

static k_value *load_matrices(const grid *g, shared_tile tile, affine line, affine along,
                              bool transposed) {
    k_address row = tile_address(g, tile, line, along, 1);
    return k_load_matrices(k_advance(tile.dtype, row.buffer, row.offset), FRAGMENT_WORDS,
                           transposed);
}

/* A fragment's words are its quarters. The left factor's go down its rows first, and the right
 * one's along the depth. */
static k_value *load_quarters(const grid *g, shared_tile tile, factor_side side, bool along_depth,
                              affine free, affine depth) {
    affine digits[3];
    warp_digits(g, IR_INTS(2, 2, MATRIX_ROWS), digits);
    free = grid_offset(g, digits[side == LEFT_FACTOR], MATRIX_ROWS, free);
    depth =
        grid_offset(g, digits[side != LEFT_FACTOR], CHUNK_BYTES / dtype_size(tile.dtype), depth);
    affine line = grid_offset(g, digits[2], 1, along_depth ? free : depth);
    return load_matrices(g, tile, line, along_depth ? depth : free, !along_depth);
}

static int quarter_of(factor_side side, int free_half, int depth_half) {
    return side == LEFT_FACTOR ? 2 * depth_half + free_half : 2 * free_half + depth_half;
}

/* ldmatrix transposes nothing wider than two bytes. */
static k_value *load_words_across(const grid *g, shared_tile tile, factor_side side, affine free,
                                  affine depth) {
    affine digits[2];
    warp_digits(g, IR_INTS(MATRIX_ROWS, ROW_WORDS), digits);
    free = grid_offset(g, digits[0], 1, free);
    depth = grid_offset(g, digits[1], 1, depth);
    k_value *words[FRAGMENT_WORDS];
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) {
            affine line = affine_scale(g->space, depth, 1, (int64_t)j * ROW_WORDS);
            affine along = affine_scale(g->space, free, 1, (int64_t)i * MATRIX_ROWS);
            words[quarter_of(side, i, j)] = k_load(WF_U32, tile_address(g, tile, line, along, 1));
        }
    return k_join(words, FRAGMENT_WORDS);
}

/* Transposed as pairs, a word has two neighbouring rows or columns at two depths. Two such words,
 * for depths 4 c and 4 c + 1 and for the next two, trade their odd and even bytes. */
static k_value *load_bytes_across(const grid *g, shared_tile tile, factor_side side, affine free,
                                  affine depth) {
    enum { EVEN_BYTES = 0x6420, ODD_BYTES = 0x7531 };
    affine digits[4];
    warp_digits(g, IR_INTS(2, 2, ROW_WORDS, 2), digits);
    affine line = affine_flatten(g->space, IR_INTS(2, ROW_WORDS, 2, 2),
                                 (affine[]){digits[0], digits[2], digits[1], digits[3]});
    k_value *pairs = load_matrices(g, tile, grid_offset(g, depth, 1, line), free, true);
    k_value *words[FRAGMENT_WORDS];
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) {
            k_operands operands = {{k_extract(pairs, 2 * j), k_extract(pairs, 2 * j + 1),
                                    k_int(g->k, WF_U32, i ? ODD_BYTES : EVEN_BYTES)}};
            words[quarter_of(side, i, j)] = k_instruction(GPU_PICK_BYTES, WF_U32, 1, operands);
        }
    return k_join(words, FRAGMENT_WORDS);
}

k_value *tile_load_fragment(const grid *g, shared_tile tile, factor_side side, bool along_depth,
                            affine free, affine depth) {
    k_value *words;
    if (along_depth || dtype_size(tile.dtype) == 2)
        words = load_quarters(g, tile, side, along_depth, free, depth);
    else if (dtype_size(tile.dtype) == 4)
        words = load_words_across(g, tile, side, free, depth);
    else
        words = load_bytes_across(g, tile, side, free, depth);
    return tile.dtype == WF_F32 ? k_round_to_tf32(k_bitcast(words, WF_F32)) : words;
}

k_value *multiply_fragments(const matrix_instruction *instruction, k_value *left, k_value *right,
                            int half, k_value *sums) {
    if (instruction->k * dtype_size(instruction->in) == FRAGMENT_BYTES)
        return k_matrix_multiply(instruction, left, k_lane_range(right, 2 * half, 2), sums);
    for (int i = 0; i < 2; i++)
        sums = k_matrix_multiply(instruction, k_lane_range(left, 2 * i, 2),
                                 k_extract(right, 2 * half + i), sums);
    return sums;
}
