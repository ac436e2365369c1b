/* Contractions on a GPU. A block computes a square tile of the result. It brings slabs of both
 * operands through registers into shared memory, fetching the next while it multiplies this one,
 * on tensor cores or with fused multiply-adds. The stage's maps follow from registers. */
#include "codegen/gpu/grid.h"

#include "codegen/lower/lower.h"
#include "codegen/shared_ops.h"
#include "support/integer.h"

enum { SUM_LANES = 4, MOST_SUMS = 16, MOST_PIECES = 16, MOST_FRAGMENT_WORDS = 4 };
enum { SMALL_SIDE = 64, LARGE_SIDE = 128 }; /* of a tile */
enum { WIDE_SLAB = 16, NARROW_SLAB = 32 };  /* in depth, for factors as wide as the sums or not */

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
    const matrix_instruction *instruction; /* of the tensor cores, or NULL to do without them */
    int64_t depth, side;                   /* of the contraction, and of the tile */
    int64_t slab;                          /* the depth that is in shared memory at a time */
    int64_t free_pitch, depth_pitch;       /* in shared memory */
    affine batch;
    operand operands[2];
    int sum_count;
    k_value *sums[MOST_SUMS]; /* of SUM_LANES each */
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
        const k_block *outside = g->k->current;
        if (inside) k_if(inside, false);
        add_lanes(t, o, &free, &depth);
        affine zero = affine_constant(0);
        affine index[2][4] = {{t->batch, free, zero, depth}, {t->batch, zero, depth, free}};
        k_set(o->fetched[piece], evaluate(g->e, o->value, index[o - t->operands], NULL));
        k_end_to(g->k, outside);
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

/* Without tensor cores the threads stand in a square, and each has a square of sums in every
 * SMALL_SIDE by SMALL_SIDE of the tile. */
enum { THREADS_ACROSS = SMALL_SIDE / SUM_LANES };

static affine square_start(const tile *t, int which, int square) {
    affine place[2];
    place[0] = affine_divide(t->g.space, t->g.thread, THREADS_ACROSS, &place[1]);
    return affine_scale(t->g.space, place[which], SUM_LANES, (int64_t)SMALL_SIDE * square);
}

static void multiply_slab(const tile *t) {
    const grid *g = &t->g;
    int squares = (int)t->side / SMALL_SIDE;
    affine depth;
    grid_stride(g, affine_constant(0), 1, t->slab, &depth);
    k_value *parts[2][2];
    for (int which = 0; which < 2; which++)
        for (int i = 0; i < squares; i++) {
            affine free =
                grid_offset(g, square_start(t, which, i), 1, affine_lane(g->space, SUM_LANES));
            parts[which][i] =
                k_load(t->factor, shared_address(t, &t->operands[which], free, depth));
        }
    for (int i = 0; i < t->sum_count; i++) {
        int row = i / squares;
        k_set(t->sums[i], k_fma(k_extract(parts[0][row / SUM_LANES], row % SUM_LANES),
                                parts[1][i % squares], k_get(t->sums[i])));
    }
    k_end(g->k);
}

/* With tensor cores, each warp has a part of the tile, in fragments of the instruction's m by n.
 * A warp is eight groups of four threads. A thread has one row in eight of a fragment's factors,
 * which its group says, and one 32-bit word in four of that row. */
enum { GROUPS = 8, GROUP_THREADS = WARP / GROUPS };
static const int warps_along[2] = {2, 4};

static int fragment_side(const tile *t, int which) {
    return which ? t->instruction->n : t->instruction->m;
}

static int fragments_along(const tile *t, int which) {
    return (int)t->side / warps_along[which] / fragment_side(t, which);
}

static affine fragment_start(const tile *t, int which, int fragment, affine *group,
                             affine *in_group) {
    index_space *space = t->g.space;
    affine groups = affine_divide(space, t->g.thread, GROUP_THREADS, in_group);
    affine warp[2];
    warp[0] =
        affine_divide(space, affine_divide(space, groups, GROUPS, group), warps_along[1], &warp[1]);
    return affine_scale(space, warp[which], t->side / warps_along[which],
                        (int64_t)fragment * fragment_side(t, which));
}

static k_value *joined(k_value *const *words, int count) {
    static const int64_t in_order[] = {0, 1, 2, 3};
    return count == 1 ? words[0]
                      : k_shuffle(joined(words, count / 2), joined(words + count / 2, count / 2),
                                  count, in_order);
}

/* This thread's words of the fragment that starts at that depth, down the rows first. */
static k_value *load_fragment(const tile *t, int which, int fragment, int64_t depth) {
    const grid *g = &t->g;
    int packing = t->instruction->packing;
    affine group;
    affine in_group;
    affine row = grid_offset(g, fragment_start(t, which, fragment, &group, &in_group), 1, group);
    int64_t pitch = t->free_pitch / packing;
    int rows = fragment_side(t, which) / GROUPS;
    int count = rows * t->instruction->k / packing / GROUP_THREADS;
    ENSURE(count <= MOST_FRAGMENT_WORDS);
    k_value *words[MOST_FRAGMENT_WORDS];
    for (int i = 0; i < count; i++) {
        int64_t start =
            pitch * GROUPS * (i % rows) + depth / packing + (int64_t)GROUP_THREADS * (i / rows);
        affine offset = grid_offset(g, row, pitch, affine_scale(g->space, in_group, 1, start));
        words[i] =
            k_load(WF_U32, affine_address(g->space, t->operands[which].shared, WF_U32, offset));
    }
    return joined(words, count);
}

static void multiply_slab_on_tensor_cores(const tile *t) {
    int across = fragments_along(t, 1);
    for (int64_t depth = 0; depth < t->slab; depth += t->instruction->k) {
        k_value *parts[2][MOST_SUMS];
        for (int which = 0; which < 2; which++)
            for (int i = 0; i < fragments_along(t, which); i++)
                parts[which][i] = load_fragment(t, which, i, depth);
        for (int i = 0; i < t->sum_count; i++)
            k_set(t->sums[i], k_matrix_multiply(t->instruction, parts[0][i / across],
                                                parts[1][i % across], k_get(t->sums[i])));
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
    const k_block *outside = g->k->current;
    if (inside) k_if(inside, false);
    column = grid_offset(g, column, 1, affine_lane(g->space, sums->lanes));
    if (columns % sums->lanes) evaluator_limit_lanes(e, column, columns);
    evaluator_hold(e, e->stage->node->results.at[0], sums);
    emit_maps(e, (affine[]){t->batch, row, column});
    evaluator_drop_held(e);
    evaluator_use_all_lanes(e);
    k_end_to(g->k, outside);
}

static void finish_tile(const tile *t) {
    index_space *space = t->g.space;
    for (int i = 0; i < t->sum_count; i++) {
        k_value *sums = k_get(t->sums[i]);
        int across = t->instruction ? fragments_along(t, 1) : (int)t->side / SMALL_SIDE;
        if (!t->instruction) {
            finish_run(t,
                       affine_scale(space, square_start(t, 0, i / across / SUM_LANES), 1,
                                    i / across % SUM_LANES),
                       square_start(t, 1, i % across), sums);
            continue;
        }
        affine group;
        affine in_group;
        affine row = fragment_start(t, 0, i / across, &group, &in_group);
        affine column =
            grid_offset(&t->g, in_group, 2, fragment_start(t, 1, i % across, &group, &in_group));
        for (int half = 0; half < 2; half++)
            finish_run(
                t,
                grid_offset(&t->g, group, 1, affine_scale(space, row, 1, (int64_t)GROUPS * half)),
                column, k_lane_range(sums, 2 * half, 2));
    }
}

static void choose_shape(tile *t, const fusion *fused, const stage *s) {
    const int64_t *dims = s->domain.at;
    t->factor = s->node->operands.at[0]->type.dtype;
    t->sum = s->node->results.at[0]->type.dtype;
    t->depth = s->node->operands.at[1]->type.dims[2];
    const grid_costs *costs = &fused->target->costs.grid;
    bool allows_tf32 = s->node->attrs[CONTRACT_TILING].at[TILING_ALLOWS_TF32];
    t->instruction = target_matrix_instruction(fused->target, t->factor, t->sum, allows_tf32);
    bool is_large =
        dims[0] * (dims[1] / LARGE_SIDE) * (dims[2] / LARGE_SIDE) >= costs->blocks_to_fill;
    t->side = is_large && s->cost <= costs->large_tile_cost && dtype_size(t->sum) == 4 ? LARGE_SIDE
                                                                                       : SMALL_SIDE;
    t->slab = t->factor == t->sum ? WIDE_SLAB : NARROW_SLAB;
    /* Lines are padded by 16 bytes, which spreads a fragment's words over the banks. */
    int64_t padding = 16 / dtype_size(t->factor);
    t->free_pitch = t->instruction ? t->slab + padding : 1;
    t->depth_pitch = t->instruction ? 1 : t->side + padding;
    t->sum_count = (int)(t->side * t->side / BLOCK_THREADS / SUM_LANES);
}

static void prepare_operand(tile *t, const stage *s, int which, affine tile_index) {
    operand *o = &t->operands[which];
    const int64_t *tiling = s->node->attrs[CONTRACT_TILING].at;
    *o = (operand){s->node->operands.at[which], s->domain.at[1 + which],
                   affine_scale(t->g.space, tile_index, t->side, 0),
                   .along_depth =
                       tiling[which ? TILING_RIGHT_ALONG_DEPTH : TILING_LEFT_ALONG_DEPTH]};
    int64_t elements = t->side * t->slab / BLOCK_THREADS;
    o->lanes = widest_lanes(t->factor, gcd_i64(elements, o->along_depth ? t->depth : o->size));
    o->pieces = (int)elements / o->lanes;
    o->shared = k_scratch(t->g.k, max_i64(t->side * t->free_pitch, t->slab * t->depth_pitch) *
                                      dtype_size(t->factor));
    for (int i = 0; i < o->pieces; i++)
        o->fetched[i] = k_variable(k_bits(t->g.k, t->factor, 0), o->lanes);
    fetch_slab(t, o, affine_constant(0));
}

static stage_kernel emit_contraction(arena *memory, const fusion *fused, const stage *s) {
    tile t = {0};
    choose_shape(&t, fused, s);
    ir_ints tiles = IR_INTS(s->domain.at[0], ceil_divide(s->domain.at[1], t.side),
                            ceil_divide(s->domain.at[2], t.side));
    t.g = grid_begin(memory, fused, s, tiles.at[0] * tiles.at[1] * tiles.at[2], BLOCK_THREADS);
    affine place[3];
    affine_unflatten(t.g.space, t.g.block, tiles, place);
    t.batch = place[0];
    for (int which = 0; which < 2; which++) prepare_operand(&t, s, which, place[1 + which]);
    for (int i = 0; i < t.sum_count; i++)
        t.sums[i] = k_variable(k_bits(t.g.k, t.sum, 0), SUM_LANES);
    affine slab;
    int64_t slabs = ceil_divide(t.depth, t.slab);
    const k_block *outside = t.g.k->current;
    grid_stride(&t.g, affine_constant(0), 1, slabs, &slab);
    for (int which = 0; which < 2; which++) share_slab(&t, &t.operands[which]);
    k_barrier(t.g.k);
    for (int which = 0; slabs > 1 && which < 2; which++)
        fetch_slab(&t, &t.operands[which], affine_scale(t.g.space, slab, 1, 1));
    if (t.instruction)
        multiply_slab_on_tensor_cores(&t);
    else
        multiply_slab(&t);
    k_barrier(t.g.k);
    k_end_to(t.g.k, outside);
    finish_tile(&t);
    return grid_end(&t.g);
}

/* The kernel stages both operands itself, from wherever they lie. */
ir_value *gpu_tile(ir_builder *b, const contraction_operand sides[2], const codegen_target *target,
                   bool transposed_next, bool allows_tf32) {
    if (transposed_next) {
        contraction_operand swapped[2] = {sides[1], sides[0]};
        return ir_transpose(b, gpu_tile(b, swapped, target, false, allows_tf32), IR_INTS(0, 2, 1));
    }
    const contraction_operand *left = &sides[0], *right = &sides[1];
    ir_value *lhs = ir_reshape(b, left->value, IR_INTS(left->batch, left->free, 1, left->depth));
    ir_value *rhs =
        ir_reshape(b, right->value, IR_INTS(right->batch, 1, right->free, right->depth));
    ir_ints attrs = IR_INTS(left->free_stride != 1, right->depth_stride == 1, allows_tf32);
    wf_dtype dtype = accumulator_dtype(lhs->type.dtype, lhs->type.dtype);
    return build_lowered(b, IR_CONTRACT, IR_VALUES(lhs, ir_transpose(b, rhs, IR_INTS(0, 1, 3, 2))),
                         &attrs, ir_tensor(dtype, IR_INTS(left->batch, left->free, right->free)));
}

static void analyze_tiles(evaluator *e, access_analysis *found) {
    contraction_analyze(e, found, false);
}

const kernel_op gpu_contraction = {
    .op = IR_CONTRACT,
    .wants = contraction_wants,
    .describe = contraction_describe,
    .analyze = analyze_tiles,
    .takes_maps = true,
    .flops = contraction_flops,
    .emit = emit_contraction,
};
