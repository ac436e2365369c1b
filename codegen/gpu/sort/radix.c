/* The two kernels of a radix sort's pass. A block takes a tile of keys, and has a thread for each
 * digit. The last tile of a row is padded with keys of all ones, which are counted, and come last.
 */
#include "codegen/gpu/sort/sort.h"

#include "codegen/math/numbers.h"
#include "support/integer.h"

enum { WARPS = DIGITS / WARP, THREAD_KEYS = KEY_TILE / DIGITS };

typedef struct {
    grid g;
    const ir_value *keys;
    int64_t length, tiles; /* of a row */
    affine row, tile, warp, lane;
    k_value *shift;
} pass;

static pass begin_pass(arena *memory, const fusion *fused, const stage *s) {
    ir_values operands = s->node->operands;
    pass p = {.keys = operands.at[0], .length = operands.at[0]->type.dims[1]};
    p.tiles = ceil_divide(p.length, KEY_TILE);
    p.g = grid_begin(memory, fused, s, p.keys->type.dims[0] * p.tiles, DIGITS);
    p.row = affine_divide(p.g.space, p.g.block, p.tiles, &p.tile);
    p.warp = affine_divide(p.g.space, p.g.thread, WARP, &p.lane);
    k_value *shift = evaluate(p.g.e, operands.at[operands.count - 1], NULL, NULL);
    p.shift = k_convert(shift, p.keys->type.dtype);
    return p;
}

/* Each warp has a stretch of the tile, and takes it in order, 32 keys at a time. */
static void load_keys(const pass *p, k_value **keys) {
    const grid *g = &p->g;
    affine first = grid_offset(g, p->warp, KEY_TILE / WARPS, p->lane);
    first = grid_offset(g, p->tile, KEY_TILE, first);
    for (int i = 0; i < THREAD_KEYS; i++, first.constant += WARP) {
        k_value *is_real = affine_within(g->space, first, 0, p->length);
        k_value *key =
            load_element(g->e, p->keys, grid_offset(g, p->row, p->length, first), is_real);
        keys[i] = k_select(is_real, key, bits_like(key, UINT64_MAX));
    }
}

static affine digit_of(const pass *p, k_value *key) {
    k_value *digit = masked(k_convert(k_binary(K_SHIFT_RIGHT, key, p->shift), WF_I32), DIGITS - 1);
    return affine_of(p->g.space, digit, (interval){0, DIGITS - 1});
}

static k_address counter(const pass *p, k_value *counters, affine warp, affine digit) {
    return affine_address(p->g.space, counters, WF_I32, grid_offset(&p->g, warp, DIGITS, digit));
}

static k_value *new_counters(const pass *p, int64_t warps) {
    k_value *counters = k_scratch(p->g.k, warps * DIGITS * dtype_size(WF_I32));
    for (int64_t warp = 0; warp < warps; warp++)
        k_store(counter(p, counters, affine_constant(warp), p->g.thread), k_int(p->g.k, WF_I32, 0));
    k_barrier(p->g.k);
    return counters;
}

static stage_kernel emit_count(arena *memory, const fusion *fused, const stage *s) {
    pass p = begin_pass(memory, fused, s);
    const grid *g = &p.g;
    k_value *keys[THREAD_KEYS];
    load_keys(&p, keys);
    k_value *counters = new_counters(&p, 1);
    affine only = affine_constant(0);
    for (int i = 0; i < THREAD_KEYS; i++)
        k_atomic(K_ADD, counter(&p, counters, only, digit_of(&p, keys[i])), k_int(g->k, WF_I32, 1));
    k_barrier(g->k);
    store_element(g->e, s->node->results.at[0], grid_offset(g, g->block, DIGITS, g->thread),
                  k_load(WF_I32, counter(&p, counters, only, g->thread)));
    return grid_end(g);
}

/* How many keys with this digit the warp has had before this one. Counts it too. */
static k_value *rank_in_warp(const pass *p, k_value *counters, affine digit) {
    const grid *g = &p->g;
    k_value *own = affine_emit(g->space, digit, WF_I32);
    k_value *peers = k_bits(g->k, WF_U32, UINT32_MAX);
    for (int bit = 0; bit < DIGIT_BITS; bit++) {
        k_value *is_set = is_above(masked(own, 1U << bit), 0);
        k_value *have_it = k_ballot(is_set);
        peers = k_and(peers, k_select(is_set, have_it, k_not(have_it)));
    }
    k_value *lane = k_bitcast(affine_emit(g->space, p->lane, WF_I32), WF_U32);
    k_value *earlier_lanes = plus(k_binary(K_SHIFT_LEFT, like(lane, 1), lane), -1);
    k_value *earlier = k_bitcast(k_unary(K_POPCOUNT, k_and(peers, earlier_lanes)), WF_I32);
    k_address address = counter(p, counters, p->warp, digit);
    k_value *rank = k_add(k_load(WF_I32, address), earlier);
    k_warp_barrier(g->k);
    address.mask = equals(k_binary(K_SHIFT_RIGHT, peers, lane), 1); /* the last of the peers */
    k_store(address, plus(rank, 1));
    k_warp_barrier(g->k);
    return rank;
}

/* The sum of x over the block's earlier threads. */
static k_value *sum_before(const pass *p, k_value *x) {
    const grid *g = &p->g;
    k_value *lane = affine_emit(g->space, p->lane, WF_I32), *sum = x;
    for (int distance = 1; distance < WARP; distance *= 2) {
        k_value *earlier = k_from_thread(sum, masked(plus(lane, -distance), WARP - 1));
        sum = k_select(is_below(lane, distance), sum, k_add(sum, earlier));
    }
    k_value *totals = k_scratch(g->k, (int64_t)WARPS * dtype_size(x->dtype));
    k_address own = affine_address(g->space, totals, x->dtype, p->warp);
    own.mask = equals(lane, WARP - 1);
    k_store(own, sum);
    k_barrier(g->k);
    for (int warp = 0; warp < WARPS - 1; warp++) {
        k_value *total = k_load(x->dtype, k_run(totals, k_index(g->k, warp), 1));
        sum = k_select(affine_within(g->space, p->warp, warp + 1, WARPS), k_add(sum, total), sum);
    }
    return k_sub(sum, x);
}

/* For the thread's digit, turns each warp's count into where its keys start in the sorted tile.
 * Gives how much further on they lie in the sorted row. */
static k_value *place_digit(const pass *p, k_value *counters) {
    const grid *g = &p->g;
    k_value *in_warps[WARPS];
    k_value *count = k_int(g->k, WF_I32, 0);
    for (int warp = 0; warp < WARPS; warp++) {
        in_warps[warp] = count;
        count =
            k_add(count, k_load(WF_I32, counter(p, counters, affine_constant(warp), g->thread)));
    }
    const ir_value *sums = g->e->stage->node->operands.at[1];
    affine last_tile = affine_scale(g->space, p->row, p->tiles, p->tiles - 1);
    k_value *so_far = load_element(g->e, sums, grid_offset(g, g->block, DIGITS, g->thread), NULL);
    k_value *in_row = load_element(g->e, sums, grid_offset(g, last_tile, DIGITS, g->thread), NULL);
    k_value *both = k_or(shifted_left(k_convert(in_row, WF_I64), 32), k_convert(count, WF_I64));
    both = sum_before(p, both);
    k_value *tile_start = k_convert(both, WF_I32);
    k_value *row_start = k_convert(shifted_right(both, 32), WF_I32);
    for (int warp = 0; warp < WARPS; warp++)
        k_store(counter(p, counters, affine_constant(warp), g->thread),
                k_add(tile_start, in_warps[warp]));
    return k_sub(k_add(row_start, k_sub(so_far, count)), tile_start);
}

/* The tile is sorted in shared memory first, so that each digit's keys are written together. */
static stage_kernel emit_move(arena *memory, const fusion *fused, const stage *s) {
    pass p = begin_pass(memory, fused, s);
    const grid *g = &p.g;
    wf_dtype dtype = p.keys->type.dtype;
    g->k->resident_blocks = dtype == WF_U64 ? 2 : 3; /* or too few loads would be under way */
    k_value *keys[THREAD_KEYS], *ranks[THREAD_KEYS];
    load_keys(&p, keys);
    k_value *counters = new_counters(&p, WARPS);
    for (int i = 0; i < THREAD_KEYS; i++)
        ranks[i] = rank_in_warp(&p, counters, digit_of(&p, keys[i]));
    k_barrier(g->k);
    k_value *distances = k_scratch(g->k, (int64_t)DIGITS * dtype_size(WF_I32));
    affine only = affine_constant(0);
    k_store(counter(&p, distances, only, g->thread), place_digit(&p, counters));
    k_barrier(g->k);

    k_value *sorted = k_scratch(g->k, (int64_t)KEY_TILE * dtype_size(dtype));
    for (int i = 0; i < THREAD_KEYS; i++) {
        k_value *start = k_load(WF_I32, counter(&p, counters, p.warp, digit_of(&p, keys[i])));
        k_store(k_run(sorted, k_convert(k_add(start, ranks[i]), WF_I64), 1), keys[i]);
    }
    k_barrier(g->k);

    affine position;
    grid_stride(g, affine_constant(0), 1, THREAD_KEYS, &position);
    position = grid_offset(g, position, DIGITS, g->thread);
    affine in_row = grid_offset(g, p.tile, KEY_TILE, position);
    grid_guard(g, &in_row, p.length);
    k_value *key = k_load(dtype, affine_address(g->space, sorted, dtype, position));
    k_value *distance = k_load(WF_I32, counter(&p, distances, only, digit_of(&p, key)));
    position =
        grid_offset(g, affine_of(g->space, distance, (interval){-KEY_TILE, p.length}), 1, position);
    store_element(g->e, s->node->results.at[0], grid_offset(g, p.row, p.length, position), key);
    return grid_end(g);
}

static demand wants(const ir_node *node, int position) {
    bool is_shift = position == node->operands.count - 1;
    return is_shift ? WANTED_OUTSIDE : WANTED_STORED;
}

const kernel_op gpu_count_digits = {.op = IR_COUNT_DIGITS, .wants = wants, .emit = emit_count};
const kernel_op gpu_move_by_digit = {.op = IR_MOVE_BY_DIGIT, .wants = wants, .emit = emit_move};
