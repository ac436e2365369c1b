/* Stages that read some inputs across their rows: a block at a time, transposed in scratch. */
#include "codegen/cpu/nest_writer.h"

#include "codegen/cpu/streams.h"
#include "support/integer.h"

typedef struct {
    affine row, column;
} block_position;

/* Opens two loops over a block, with the lanes along its rows. */
static block_position open_block(nest_writer *w, stretch down, stretch along) {
    index_space *space = &w->e->space;
    affine row = open_stretch(w, down, 1);
    affine column = open_stretch(w, along, w->shape->lanes);
    w->counters[down.loop] = affine_add_scaled(space, down.start, row, 1);
    lay_lanes_along(w, along.loop, affine_add_scaled(space, along.start, column, 1));
    return (block_position){row, column};
}

static k_address in_scratch(nest_writer *w, k_value *scratch, affine offset, int64_t more) {
    offset.constant += more;
    return (k_address){scratch, affine_emit(&w->e->space, offset, WF_I64), NULL, 1,
                       w->shape->lanes};
}

/* A block of a value in scratch, as squares that have each been transposed where they lay. Narrow
 * elements are quick to shuffle only within 16 bytes, so a vector may cross several squares. */
typedef struct {
    const ir_value *value;
    wf_dtype dtype; /* bool is held as bytes */
    int side;
    k_value *scratch;
} staged_block;

/* Where element `across` of the transposed block's row `row` lies. The first is a multiple of the
 * side. A vector holds the same row of several squares. */
static affine staged_offset(nest_writer *w, int side, affine row, affine across) {
    index_space *space = &w->e->space;
    int64_t squares = w->shape->lanes / side;
    int64_t dims[] = {w->shape->tile_side / w->shape->lanes, side, w->shape->vector_side / side,
                      squares, side};
    affine index[] = {{0}, {0}, affine_divide(space, across, side, NULL), {0}, {0}};
    index[0] = affine_divide(space, affine_divide(space, row, side, &index[1]), squares, &index[3]);
    return affine_flatten(space, (ir_ints){COUNT_OF(dims), dims}, index);
}

/* Reads a block of the value along the tile loop, a strip of squares at a time. */
static staged_block stage_block(nest_writer *w, const ir_value *value, stretch vector,
                                stretch tile) {
    index_space *space = &w->e->space;
    int lanes = w->shape->lanes;
    int size = dtype_size(value->type.dtype);
    staged_block block = {value, value->type.dtype == WF_BOOL ? WF_U8 : value->type.dtype, lanes};
    if (size < 4) block.side = (int)min_i64(lanes, LOCAL_SHUFFLE_BYTES / size);
    k_value *strip = k_scratch(w->k, block.side * tile.length * size);
    block.scratch = k_scratch(w->k, vector.length * tile.length * size);
    const k_block *outside = w->k->current;
    affine across = open_stretch(w, vector, block.side);
    const k_block *each_strip = w->k->current;
    stretch down = {vector.loop, affine_add_scaled(space, vector.start, across, 1), block.side};
    block_position at = open_block(w, down, tile);
    affine offset = affine_add_scaled(space, at.column, at.row, tile.length);
    affine point[WF_MAX_RANK];
    current_point(w, point);
    int first_access = w->e->accesses.count;
    k_store(in_scratch(w, strip, offset, 0), evaluate_point(w->e, value, point));
    prefetch_next_tile(w->e, w->shape, first_access);
    k_end_to(w->k, each_strip);

    affine column = open_stretch(w, tile, lanes);
    k_value *rows[K_MAX_LANES];
    for (int i = 0; i < block.side; i++)
        rows[i] = k_load(block.dtype, in_scratch(w, strip, column, i * tile.length));
    k_transpose(rows, block.side);
    for (int i = 0; i < block.side; i++, column.constant++) {
        offset = staged_offset(w, block.side, column, across);
        k_store(in_scratch(w, block.scratch, offset, 0), rows[i]);
    }
    k_end_to(w->k, outside);
    return block;
}

static k_value *joined_runs(k_value *const *runs, int count) {
    if (count == 1) return runs[0];
    k_value *low = joined_runs(runs, count / 2);
    int64_t picks[K_MAX_LANES];
    for (int i = 0; i < 2 * low->lanes; i++) picks[i] = i;
    return k_shuffle(low, joined_runs(runs + count / 2, count / 2), 2 * low->lanes, picks);
}

/* The vector of the transposed block that starts at `across` in its row `row`. */
static k_value *staged_vector(nest_writer *w, staged_block block, affine row, affine across) {
    int lanes = w->shape->lanes;
    affine offset = staged_offset(w, block.side, row, across);
    k_value *runs[K_MAX_LANES];
    for (int i = 0; i < lanes / block.side; i++) {
        k_address run = in_scratch(w, block.scratch, offset, (int64_t)i * lanes);
        run.lanes = block.side;
        runs[i] = k_load(block.dtype, run);
    }
    k_value *x = joined_runs(runs, lanes / block.side);
    return block.value->type.dtype == WF_BOOL ? k_compare(IR_NE, x, k_int(w->k, WF_U8, 0)) : x;
}

static void open_blocks(nest_writer *w, stretch *along) {
    int64_t blocks = ceil_divide(w->shape->at[along->loop].size, along->length);
    open_steps(w, along->loop, 0, blocks, along->length, &along->start);
}

/* Runs the body at each vector of a block, with the transposed inputs at hand. */
static void each_vector_of_block(nest_writer *w, stretch tile, stretch vector, nest_body *body) {
    value_list staged = {0};
    LIST(staged_block) blocks = {0};
    EACH (i, w->stage->analysis->accesses) {
        const ir_value *value =
            nest_transposed(w->stage, w->shape, &w->stage->analysis->accesses.at[i]);
        if (!value || value_list_find(staged, value) >= 0) continue;
        PUSH(w->k->memory, staged, value);
        PUSH(w->k->memory, blocks, stage_block(w, value, vector, tile));
    }
    block_position at = open_block(w, tile, vector);
    EACH (i, blocks)
        evaluator_hold(w->e, staged.at[i], staged_vector(w, blocks.at[i], at.row, at.column));
    int first_access = w->e->accesses.count;
    body(w);
    prefetch_next_tile(w->e, w->shape, first_access);
    evaluator_drop_held(w->e);
    evaluator_use_all_lanes(w->e);
}

void tile_loops(nest_writer *w, const affine *vector_start, nest_body *body) {
    stretch tile = {w->shape->tile, .length = w->shape->tile_side};
    stretch vector = {w->shape->vector, .length = w->shape->vector_side};
    const k_block *outside = w->k->current;
    open_blocks(w, &tile);
    if (vector_start)
        vector.start = *vector_start;
    else
        open_blocks(w, &vector);
    each_vector_of_block(w, tile, vector, body);
    k_end_to(w->k, outside);
}
