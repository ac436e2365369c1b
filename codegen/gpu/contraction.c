/* Contractions on a GPU. A block computes a square tile of the result. It brings slabs of both
 * operands through registers into shared memory, fetching the next while it multiplies this one,
 * on tensor cores or with fused multiply-adds. The stage's maps follow from registers. */
#include "codegen/gpu/grid.h"

#include "codegen/lower/lower.h"
#include "support/integer.h"

enum { MOST_SUMS = 16, MOST_PIECES = 16 };

/* One operand's slab: `side` free elements by `slab` contracted ones. */
typedef struct {
    const ir_value *value;
    int64_t size;     /* of its free dimension */
    affine start;     /* the tile's, along it */
    bool along_depth; /* which way it lies in memory */
    int lanes, pieces;
    k_value *shared;
    k_value *fetched[MOST_PIECES];
} operand;

typedef struct {
    grid g;
    wf_dtype factor, sum;
    bool uses_tensor_cores;
    int64_t depth, side, slab;
    int64_t free_pitch, depth_pitch; /* in shared memory */
    affine batch;
    operand operands[2];
    int sum_count;
    k_value *sums[MOST_SUMS]; /* four lanes each */
} tile;

/* Where in the slab a thread's piece lies. */
static void piece_position(const tile *t, const operand *o, int piece, affine *free,
                           affine *depth) {
    const grid *g = &t->g;
    affine vector = affine_scale(g->space, g->thread, 1, (int64_t)piece * BLOCK_THREADS);
    affine *fast = o->along_depth ? depth : free;
    *(o->along_depth ? free : depth) =
        affine_divide(g->space, vector, (o->along_depth ? t->slab : t->side) / o->lanes, fast);
    *fast = affine_scale(g->space, *fast, o->lanes, 0);
}

static void add_lanes(const tile *t, const operand *o, affine *free, affine *depth) {
    affine *fast = o->along_depth ? depth : free;
    *fast = grid_offset(&t->g, *fast, 1, affine_lane(t->g.space, o->lanes));
}

/* Past an edge the slab holds zeros. */
static void fetch_slab(const tile *t, const operand *o, affine slab) {
    const grid *g = &t->g;
    for (int piece = 0; piece < o->pieces; piece++) {
        affine free;
        affine depth;
        piece_position(t, o, piece, &free, &depth);
        free = grid_offset(g, o->start, 1, free);
        depth = grid_offset(g, slab, t->slab, depth);
        k_set(o->fetched[piece], k_bits(g->k, t->factor, 0));
        k_value *inside = k_and(affine_within(g->space, free, 0, o->size),
                                affine_within(g->space, depth, 0, t->depth));
        if (inside) k_if(inside, false);
        add_lanes(t, o, &free, &depth);
        affine zero = affine_constant(0);
        affine index[2][4] = {{t->batch, free, zero, depth}, {t->batch, zero, depth, free}};
        k_set(o->fetched[piece], evaluate(g->e, o->value, index[o - t->operands], NULL));
        grid_close(g, inside != NULL);
    }
}

static k_address shared_address(const tile *t, const operand *o, affine free, affine depth) {
    affine offset =
        grid_offset(&t->g, free, t->free_pitch, affine_scale(t->g.space, depth, t->depth_pitch, 0));
    return affine_address(t->g.space, o->shared, t->factor, offset);
}

static void share_slab(const tile *t, const operand *o) {
    for (int piece = 0; piece < o->pieces; piece++) {
        affine free;
        affine depth;
        piece_position(t, o, piece, &free, &depth);
        add_lanes(t, o, &free, &depth);
        k_store(shared_address(t, o, free, depth), k_get(o->fetched[piece]));
    }
}

/* Without tensor cores the threads are 16 by 16, each with squares of 4 by 4 that are 64 apart. */
static affine square_start(const tile *t, int which, int square) {
    affine place[2];
    place[0] = affine_divide(t->g.space, t->g.thread, 16, &place[1]);
    return affine_scale(t->g.space, place[which], 4, (int64_t)64 * square);
}

static void multiply_slab(const tile *t) {
    const grid *g = &t->g;
    int squares = (int)t->side / 64;
    affine depth;
    grid_stride(g, affine_constant(0), 1, t->slab, &depth);
    k_value *parts[2][2];
    for (int which = 0; which < 2; which++)
        for (int i = 0; i < squares; i++) {
            affine free = grid_offset(g, square_start(t, which, i), 1, affine_lane(g->space, 4));
            parts[which][i] =
                k_load(t->factor, shared_address(t, &t->operands[which], free, depth));
        }
    for (int i = 0; i < t->sum_count; i++) {
        int row = i / squares;
        k_set(t->sums[i], k_fma(k_extract(parts[0][row / 4], row % 4), parts[1][i % squares],
                                k_get(t->sums[i])));
    }
    k_end(g->k);
}

/* With tensor cores the warps are 2 by 4, each with fragments of 16 by 8. A thread's place in a
 * fragment is its group, of eight, and its place in the group, of four. */
static affine fragment_start(const tile *t, int which, int fragment, affine *group,
                             affine *in_group) {
    index_space *space = t->g.space;
    affine warp[2];
    warp[0] = affine_divide(
        space, affine_divide(space, affine_divide(space, t->g.thread, 4, in_group), 8, group), 4,
        &warp[1]);
    return affine_scale(space, warp[which], t->side / (which ? 4 : 2),
                        (int64_t)fragment * (which ? 8 : 16));
}

static k_value *joined(k_value *const *words, int count) {
    static const int64_t in_order[] = {0, 1, 2, 3};
    return count == 1 ? words[0]
                      : k_shuffle(joined(words, count / 2), joined(words + count / 2, count / 2),
                                  count, in_order);
}

/* The fragment's 32-bit words, as the PTX manual lays them out for mma.m16n8. */
static k_value *load_fragment(const tile *t, int which, int fragment, int64_t first_word,
                              int halves) {
    const grid *g = &t->g;
    affine group;
    affine in_group;
    affine row = grid_offset(g, fragment_start(t, which, fragment, &group, &in_group), 1, group);
    int64_t pitch = t->free_pitch * dtype_size(t->factor) / 4;
    int rows = which ? 1 : 2;
    k_value *words[4];
    for (int i = 0; i < rows * halves; i++) {
        affine offset =
            grid_offset(g, row, pitch,
                        affine_scale(g->space, in_group, 1,
                                     i % rows * 8 * pitch + first_word + (int64_t)4 * (i / rows)));
        words[i] =
            k_load(WF_U32, affine_address(g->space, t->operands[which].shared, WF_U32, offset));
    }
    return joined(words, rows * halves);
}

static void multiply_slab_on_tensor_cores(const tile *t) {
    int halves = t->g.k->target->level >= 80 ? 2 : 1;
    int fragments = (int)t->side / 32;
    for (int64_t word = 0; word < t->slab * dtype_size(t->factor) / 4;
         word += (int64_t)4 * halves) {
        k_value *parts[2][4];
        for (int which = 0; which < 2; which++)
            for (int i = 0; i < fragments; i++)
                parts[which][i] = load_fragment(t, which, i, word, halves);
        for (int i = 0; i < t->sum_count; i++)
            k_set(t->sums[i], k_matrix_multiply(t->factor, parts[0][i / fragments],
                                                parts[1][i % fragments], k_get(t->sums[i])));
    }
}

static void finish_run(const tile *t, affine row, affine column, k_value *sums) {
    const grid *g = &t->g;
    evaluator *e = g->e;
    row = grid_offset(g, t->operands[0].start, 1, row);
    column = grid_offset(g, t->operands[1].start, 1, column);
    int64_t columns = t->operands[1].size;
    k_value *inside = k_and(affine_within(g->space, row, 0, t->operands[0].size),
                            affine_within(g->space, column, 0, columns));
    if (inside) k_if(inside, false);
    column = grid_offset(g, column, 1, affine_lane(g->space, sums->lanes));
    e->lane_mask = columns % sums->lanes ? affine_within(g->space, column, 0, columns) : NULL;
    evaluator_hold(e, e->stage->node->results.at[0], sums);
    emit_maps(e, (affine[]){t->batch, row, column});
    e->held.count = 0;
    grid_close(g, inside != NULL);
}

static void finish_tile(const tile *t) {
    index_space *space = t->g.space;
    for (int i = 0; i < t->sum_count; i++) {
        k_value *sums = k_get(t->sums[i]);
        int across = (int)t->side / (t->uses_tensor_cores ? 32 : 64);
        if (!t->uses_tensor_cores) {
            finish_run(t,
                       affine_scale(space, square_start(t, 0, i / across / 4), 1, i / across % 4),
                       square_start(t, 1, i % across), sums);
            continue;
        }
        affine group;
        affine in_group;
        affine row = fragment_start(t, 0, i / across, &group, &in_group);
        affine column =
            grid_offset(&t->g, in_group, 2, fragment_start(t, 1, i % across, &group, &in_group));
        for (int half = 0; half < 2; half++)
            finish_run(t,
                       grid_offset(&t->g, group, 1, affine_scale(space, row, 1, (int64_t)8 * half)),
                       column, k_lane_range(sums, 2 * half, 2));
    }
}

static void choose_shape(tile *t, const fusion *fused, const stage *s) {
    enum { MOST_COPIED_COST = 12, TILES_TO_FILL = 128 };
    const int64_t *dims = s->domain.at;
    t->factor = s->node->operands.at[0]->type.dtype;
    t->sum = s->node->results.at[0]->type.dtype;
    t->depth = s->node->operands.at[1]->type.dims[2];
    bool allows_tf32 =
        s->node->attrs[CONTRACT_TILING].at[TILING_ALLOW_TF32] && fused->target->level >= 80;
    t->uses_tensor_cores = t->factor != t->sum || (t->factor == WF_F32 && allows_tf32);
    bool is_large = dims[0] * (dims[1] / 128) * (dims[2] / 128) >= TILES_TO_FILL;
    t->side = is_large && s->cost <= MOST_COPIED_COST && dtype_size(t->sum) == 4 ? 128 : 64;
    t->slab = t->factor == t->sum ? 16 : 32;
    /* Lines are padded by 16 bytes, which spreads a fragment's words over the banks. */
    int64_t padding = 16 / dtype_size(t->factor);
    t->free_pitch = t->uses_tensor_cores ? t->slab + padding : 1;
    t->depth_pitch = t->uses_tensor_cores ? 1 : t->side + padding;
    t->sum_count = (int)(t->side * t->side / BLOCK_THREADS / 4);
}

static void prepare_operand(tile *t, const stage *s, int which, affine tile_index) {
    operand *o = &t->operands[which];
    const int64_t *tiling = s->node->attrs[CONTRACT_TILING].at;
    *o = (operand){s->node->operands.at[which], s->domain.at[1 + which],
                   affine_scale(t->g.space, tile_index, t->side, 0),
                   .along_depth =
                       which ? tiling[TILING_COLUMNS_LIE_DEEP] : !tiling[TILING_PACKS_ROWS]};
    int64_t elements = t->side * t->slab / BLOCK_THREADS;
    o->lanes = widest_lanes(t->factor, gcd_i64(elements, o->along_depth ? t->depth : o->size));
    o->pieces = (int)elements / o->lanes;
    o->shared = k_scratch(t->g.k, max_i64(t->side * t->free_pitch, t->slab * t->depth_pitch) *
                                      dtype_size(t->factor));
    for (int i = 0; i < o->pieces; i++)
        o->fetched[i] = k_variable(k_bits(t->g.k, t->factor, 0), o->lanes);
    fetch_slab(t, o, affine_constant(0));
}

stage_kernel ptx_contraction(arena *memory, const fusion *fused, const stage *s) {
    tile t = {0};
    choose_shape(&t, fused, s);
    ir_ints tiles = IR_INTS(s->domain.at[0], ceil_divide(s->domain.at[1], t.side),
                            ceil_divide(s->domain.at[2], t.side));
    t.g = grid_begin(memory, fused, s, tiles.at[0] * tiles.at[1] * tiles.at[2], BLOCK_THREADS);
    affine place[3];
    affine_unflatten(t.g.space, t.g.block, tiles, place);
    t.batch = place[0];
    for (int which = 0; which < 2; which++) prepare_operand(&t, s, which, place[1 + which]);
    for (int i = 0; i < t.sum_count; i++) t.sums[i] = k_variable(k_bits(t.g.k, t.sum, 0), 4);
    affine slab;
    int opened = grid_stride(&t.g, affine_constant(0), 1, ceil_divide(t.depth, t.slab), &slab);
    for (int which = 0; which < 2; which++) share_slab(&t, &t.operands[which]);
    k_barrier(t.g.k);
    for (int which = 0; opened && which < 2; which++)
        fetch_slab(&t, &t.operands[which], affine_scale(t.g.space, slab, 1, 1));
    (t.uses_tensor_cores ? multiply_slab_on_tensor_cores : multiply_slab)(&t);
    k_barrier(t.g.k);
    grid_close(&t.g, opened);
    finish_tile(&t);
    return grid_end(&t.g);
}
