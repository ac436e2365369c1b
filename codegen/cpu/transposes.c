/* Maps that read some inputs across their rows: a block at a time, transposed in scratch. */
#include "codegen/cpu/nest_writer.h"

#include "codegen/cpu/streams.h"
#include "support/integer.h"

/* A stretch of a loop. The last may be cut short by the loop's end. */
typedef struct {
    int loop;
    affine start;
    int64_t length;
} stretch;

/* Opens a loop along it, `width` at a time, and gives the position within it. */
static affine open_stretch(nest_writer *w, stretch along, int64_t width) {
    index_space *space = &w->e->space;
    int64_t size = w->shape->at[along.loop].size;
    int64_t steps = ceil_divide(min_i64(along.length, size), width);
    k_value *count = k_index(w->k, steps);
    if (steps > 1 && affine_range(along.start).high + (steps - 1) * width >= size) {
        affine left = affine_scale(space, along.start, -1, size + width - 1);
        count = k_min(count, k_div(affine_emit(space, left, WF_I64), k_index(w->k, width)));
    }
    k_value *step = k_for_about(k_index(w->k, 0), count, 1, steps);
    return affine_scale(space, affine_of(space, step, (interval){0, steps - 1}), width, 0);
}

/* Opens two loops over a block, with the lanes along its rows. Returns the offset in the block. */
static affine open_block(nest_writer *w, stretch down, stretch along) {
    index_space *space = &w->e->space;
    affine row = open_stretch(w, down, 1);
    affine column = open_stretch(w, along, w->shape->lanes);
    w->counters[down.loop] = affine_add_scaled(space, down.start, row, 1);
    lay_lanes_along(w, along.loop, affine_add_scaled(space, along.start, column, 1));
    return affine_add_scaled(space, column, row, along.length);
}

static k_address in_scratch(nest_writer *w, k_value *scratch, affine offset, int64_t more) {
    offset.constant += more;
    return (k_address){scratch, affine_emit(&w->e->space, offset, WF_I64), NULL, 1,
                       w->shape->lanes};
}

/* Reads a block of the value along the tile loop, a strip of squares at a time, and leaves it
 * transposed in scratch. */
static k_value *transposed_block(nest_writer *w, const ir_value *value, stretch vector,
                                 stretch tile) {
    index_space *space = &w->e->space;
    int lanes = w->shape->lanes;
    wf_dtype dtype = value->type.dtype;
    k_value *strip = k_scratch(w->k, lanes * tile.length * dtype_size(dtype));
    k_value *block = k_scratch(w->k, vector.length * tile.length * dtype_size(dtype));
    const k_block *outside = w->k->current;
    affine across = open_stretch(w, vector, lanes);
    const k_block *each_strip = w->k->current;
    affine offset = open_block(
        w, (stretch){vector.loop, affine_add_scaled(space, vector.start, across, 1), lanes}, tile);
    affine point[WF_MAX_RANK];
    current_point(w, point);
    int first_access = w->e->accesses.count;
    k_store(in_scratch(w, strip, offset, 0), evaluate_point(w->e, value, point));
    prefetch_next_tile(w->e, w->shape, first_access);
    k_end_to(w->k, each_strip);

    affine down = open_stretch(w, tile, lanes);
    k_value *rows[K_MAX_LANES];
    for (int i = 0; i < lanes; i++)
        rows[i] = k_load(dtype, in_scratch(w, strip, down, i * tile.length));
    k_transpose(rows, lanes);
    affine corner = affine_add_scaled(space, across, down, vector.length);
    for (int i = 0; i < lanes; i++)
        k_store(in_scratch(w, block, corner, i * vector.length), rows[i]);
    k_end_to(w->k, outside);
    return block;
}

static void open_blocks(nest_writer *w, stretch *along) {
    int64_t blocks = ceil_divide(w->shape->at[along->loop].size, along->length);
    open_steps(w, along->loop, 0, blocks, along->length, &along->start);
}

void map_tiles(nest_writer *w) {
    const nest *shape = w->shape;
    stretch tile = {shape->tile, .length = shape->tile_side};
    stretch vector = {shape->vector, .length = shape->vector_side};
    const k_block *outside = w->k->current;
    open_blocks(w, &tile);
    open_blocks(w, &vector);
    value_list staged = {0};
    LIST(k_value *) blocks = {0};
    EACH (i, w->stage->analysis->accesses) {
        const memory_access *access = &w->stage->analysis->accesses.at[i];
        if (!nest_transposes(w->stage, shape, access) ||
            value_list_find(staged, access->layout) >= 0)
            continue;
        PUSH(w->k->memory, staged, access->layout);
        PUSH(w->k->memory, blocks, transposed_block(w, access->layout, vector, tile));
    }
    affine offset = open_block(w, tile, vector);
    EACH (i, staged)
        evaluator_hold(w->e, staged.at[i],
                       k_load(staged.at[i]->type.dtype, in_scratch(w, blocks.at[i], offset, 0)));
    int first_access = w->e->accesses.count;
    map_body(w);
    prefetch_next_tile(w->e, shape, first_access);
    k_end_to(w->k, outside);
}
