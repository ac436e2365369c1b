/* The kernels that sort tiles, and merge runs a tile at a time. */
#include "codegen/gpu/sort/network.h"

#include "codegen/element/merge_path.h"
#include "codegen/math/numbers.h"
#include "codegen/shared_ops.h"
#include "support/integer.h"

static k_value **new_item(const grid *g, int count) {
    return NEW_ARRAY(g->k->memory, k_value *, count);
}

/* A tile holds one row or several, each padded to a power of two. */
static stage_kernel emit_sort(arena *memory, const fusion *fused, const stage *s) {
    ir_values operands = s->node->operands;
    int64_t rows = operands.at[0]->type.dims[0], length = operands.at[0]->type.dims[1];
    int64_t keep = s->node->results.at[0]->type.dims[1], padded = power_of_two_from(length);
    item_tile t = tile_begin(memory, fused, s, padded, rows * padded);
    const grid *g = &t.g;
    int64_t tile_rows = t.size / padded;

    affine index[2];
    affine position = tile_open_items(&t, t.size);
    index[0] =
        grid_offset(g, g->block, tile_rows, affine_divide(g->space, position, padded, &index[1]));
    k_value *is_real = k_and(affine_within(g->space, index[0], 0, rows),
                             affine_within(g->space, index[1], 0, length));
    k_value **item = new_item(g, operands.count);
    EACH (i, operands) item[i] = evaluate(g->e, operands.at[i], index, is_real);
    k_value **last = &item[operands.count - 1];
    *last = k_select(is_real, *last, bits_like(*last, UINT64_MAX));
    tile_store(&t, position, item);
    k_end_to(g->k, g->k->top);

    tile_sort(&t, padded, keep);

    affine kept = tile_open_items(&t, tile_rows * keep);
    affine offset = grid_offset(g, g->block, tile_rows * keep, kept);
    grid_guard(g, &offset, rows * keep);
    affine row = affine_divide(g->space, kept, keep, &position);
    item = tile_load(&t, grid_offset(g, row, padded, position));
    EACH (i, t.arrays) store_element(g->e, t.arrays.at[i], offset, item[i]);
    return grid_end(g);
}

/* The items that a node merges are its first operands. */
typedef struct {
    const grid *g;
    int count;
    int64_t length, tile;
} merger;

static k_value **item_at(const merger *m, k_value *offset) {
    k_value **item = new_item(m->g, m->count);
    for (int i = 0; i < m->count; i++) {
        const ir_value *array = m->g->e->stage->node->operands.at[i];
        item[i] = k_load(array->type.dtype, k_run(evaluator_buffer(m->g->e, array), offset, 1));
    }
    return item;
}

static k_value *precedes(const void *user, k_value *first, k_value *second) {
    const merger *m = user;
    return item_precedes(m->g->e, m->count, item_at(m, first), item_at(m, second));
}

static merge_piece piece_of(const merger *m, affine tile) {
    const grid *g = m->g;
    ir_values operands = g->e->stage->node->operands;
    k_value *round = k_convert(evaluate(g->e, operands.at[operands.count - 1], NULL, NULL), WF_I64);
    k_value *start = affine_emit(g->space, affine_scale(g->space, tile, m->tile, 0), WF_I64);
    return merge_piece_at(start, m->length, k_binary(K_SHIFT_LEFT, k_index(g->k, m->tile), round));
}

/* Half the items of the row's earlier pairs. */
static k_value *earlier_left_items(const merger *m, merge_piece piece) {
    return shifted_right(k_binary(K_REM, piece.left.first, k_index(m->g->k, m->length)), 1);
}

static stage_kernel emit_splits(arena *memory, const fusion *fused, const stage *s) {
    const ir_value *splits = s->node->results.at[0];
    int64_t tiles = ir_elements(splits->type), length = s->node->operands.at[0]->type.dims[1];
    grid g = grid_begin(memory, fused, s, ceil_divide(tiles, WARP), WARP);
    merger m = {&g, s->node->operands.count - 1, length, length / splits->type.dims[1]};
    affine tile = grid_offset(&g, g.block, WARP, g.thread);
    grid_guard(&g, &tile, tiles);
    merge_piece piece = piece_of(&m, tile);
    k_value *taken = taken_from_left(piece, precedes, &m);
    store_element(g.e, splits, tile, k_add(earlier_left_items(&m, piece), taken));
    return grid_end(&g);
}

static stage_kernel emit_merge(arena *memory, const fusion *fused, const stage *s) {
    int count = s->node->results.count;
    const ir_value *splits = s->node->operands.at[count];
    ir_type type = s->node->results.at[0]->type;
    int64_t size = type.dims[1] / splits->type.dims[1];
    item_tile t = tile_begin(memory, fused, s, size, ir_elements(type));
    ENSURE(t.size == size);
    const grid *g = &t.g;
    merger m = {g, count, type.dims[1], size};

    merge_piece piece = piece_of(&m, g->block);
    k_value *earlier = earlier_left_items(&m, piece);
    k_value *after = plus(piece.before, (double)size);
    k_value *has_next = k_compare(IR_LT, k_add(piece.left.first, after), piece.right.end);
    k_value *next = load_element(g->e, splits, affine_scale(g->space, g->block, 1, 1), has_next);
    k_value *taken = k_sub(load_element(g->e, splits, g->block, NULL), earlier);
    k_value *taken_after =
        k_select(has_next, k_sub(next, earlier), k_sub(piece.left.end, piece.left.first));
    k_value *from_left = k_sub(taken_after, taken);
    k_value *left_first = k_add(piece.left.first, taken);
    k_value *right_last = plus(k_add(piece.right.first, k_sub(after, taken_after)), -1);

    affine position = tile_open_items(&t, size);
    k_value *at = affine_emit(g->space, position, WF_I64);
    k_value *source = k_select(k_compare(IR_LT, at, from_left), k_add(left_first, at),
                               k_sub(k_add(right_last, from_left), at));
    tile_store(&t, position, item_at(&m, source));
    k_end_to(g->k, g->k->top);

    tile_merge(&t);

    position = tile_open_items(&t, size);
    k_value **item = tile_load(&t, position);
    EACH (i, t.arrays)
        store_element(g->e, t.arrays.at[i], grid_offset(g, g->block, size, position), item[i]);
    return grid_end(g);
}

const kernel_op gpu_sort = {
    .op = IR_SORT,
    .prepare = gpu_prepare_sort,
    .wants = sort_keys_wants,
    .emit = emit_sort,
};

const kernel_op gpu_sort_keys = {
    .op = IR_SORT_KEYS,
    .prepare = gpu_prepare_sort_keys,
    .wants = sort_keys_wants,
    .emit = emit_sort,
};

const kernel_op gpu_merge_splits = {.op = IR_MERGE_SPLITS, .emit = emit_splits};
const kernel_op gpu_merge = {.op = IR_MERGE, .emit = emit_merge};
