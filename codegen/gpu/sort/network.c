/* The bitonic network. Level n merges runs of 2^(n-1) items, by exchanges across each bit of the
 * position from n-1 down. In a round, a thread takes the items that differ in a few of those bits
 * into registers, and does their exchanges there. The first exchange of a level takes its second
 * run backwards, so that all of them put the lesser item first. */
#include "codegen/gpu/sort/network.h"

#include "codegen/math/numbers.h"
#include "support/integer.h"

enum { MOST_THREAD_BITS = 4, BANK_BITS = 5 };

item_tile tile_begin(arena *memory, const fusion *fused, const stage *s, int64_t least,
                     int64_t items) {
    enum { MANY_ITEMS = 1 << 20 }; /* from which fewer rounds are worth having fewer threads */
    item_tile t = {.arrays = s->node->results, .thread_bits = 2};
    int64_t threads = WARP;
    if (items >= MANY_ITEMS && t.arrays.count == 1) {
        t.thread_bits = MOST_THREAD_BITS;
        threads = BLOCK_THREADS / 2;
    }
    t.thread_bits = (int)max_i64(t.thread_bits, log2_from(least / BLOCK_THREADS));
    t.size = clamp_i64(threads << t.thread_bits, least, longest_tile(fused->target, t.arrays));
    t.g = grid_begin(memory, fused, s, ceil_divide(items, t.size), t.size >> t.thread_bits);
    t.columns = NEW_ARRAY(memory, k_value *, t.arrays.count);
    EACH (i, t.arrays)
        t.columns[i] = k_scratch(t.g.k, t.size * dtype_size(t.arrays.at[i]->type.dtype));
    return t;
}

/* Where a position lies, so that a warp reaches all the banks whichever bits its threads differ in.
 * This and the other maps of positions here distribute over xor. */
static k_value *slot_of(const item_tile *t, k_value *position) {
    k_value *above = shifted_right(position, t->thread_bits);
    return k_xor(position, masked(k_xor(above, shifted_right(above, BANK_BITS)), WARP - 1));
}

static k_value **load_slot(const item_tile *t, k_value *slot) {
    k_value **item = NEW_ARRAY(t->g.k->memory, k_value *, t->arrays.count);
    EACH (i, t->arrays)
        item[i] =
            k_load(t->arrays.at[i]->type.dtype, k_run(t->columns[i], k_convert(slot, WF_I64), 1));
    return item;
}

static void store_slot(const item_tile *t, k_value *slot, k_value *const *item) {
    EACH (i, t->arrays) k_store(k_run(t->columns[i], k_convert(slot, WF_I64), 1), item[i]);
}

static k_value *as_word(const item_tile *t, affine position) {
    return k_bitcast(affine_emit(t->g.space, position, WF_I32), WF_U32);
}

k_value **tile_load(const item_tile *t, affine position) {
    return load_slot(t, slot_of(t, as_word(t, position)));
}

void tile_store(const item_tile *t, affine position, k_value *const *item) {
    store_slot(t, slot_of(t, as_word(t, position)), item);
}

affine tile_open_items(const item_tile *t, int64_t count) {
    affine position;
    grid_stride(&t->g, affine_constant(0), 1, ceil_divide(count, t->g.threads), &position);
    position = grid_offset(&t->g, position, t->g.threads, t->g.thread);
    grid_guard(&t->g, &position, count);
    return position;
}

k_value *item_precedes(evaluator *e, int count, k_value *const *first, k_value *const *second) {
    if (count == 1) return k_compare(IR_LT, first[0], second[0]);
    k_value **arguments = NEW_ARRAY(e->k->memory, k_value *, 2 * count);
    for (int i = 0; i < 2 * count; i++) arguments[i] = (i % 2 ? second : first)[i / 2];
    evaluate_region(e, e->stage->node->regions[0], arguments, arguments);
    return arguments[0];
}

/* Both items are variables. */
static void exchange(const item_tile *t, k_value *const *first, k_value *const *second) {
    int count = t->arrays.count;
    k_value **x = NEW_ARRAY(t->g.k->memory, k_value *, 2 * count), **y = x + count;
    EACH (i, t->arrays) {
        x[i] = k_get(first[i]);
        y[i] = k_get(second[i]);
    }
    k_value *swaps = item_precedes(t->g.e, count, y, x);
    EACH (i, t->arrays) {
        k_set(first[i], count == 1 ? k_min(x[i], y[i]) : k_select(swaps, y[i], x[i]));
        k_set(second[i], count == 1 ? k_max(x[i], y[i]) : k_select(swaps, x[i], y[i]));
    }
}

/* All are u32. Where only the first of each run are kept, the others drop out of the network, and
 * the positions of those that are left have `gap` zero bits put in above `kept_bits`. */
typedef struct {
    k_value *level, *gap;
    int kept_bits;
    bool is_mirrored;
} network_level;

static k_value *bits_below(k_value *count) {
    return plus(k_binary(K_SHIFT_LEFT, like(count, 1), count), -1);
}

/* x with `count` zeros put in at bit `at`. */
static k_value *with_zeros(k_value *x, k_value *at, k_value *count) {
    k_value *low = k_and(x, bits_below(at));
    return k_or(low, k_binary(K_SHIFT_LEFT, k_xor(x, low), count));
}

static k_value *live_slot(const item_tile *t, network_level n, k_value *position) {
    return slot_of(t, with_zeros(position, like(position, n.kept_bits), n.gap));
}

/* Of the thread's items, which differ in the bits from `shift` up. Those in a second run have the
 * bits of `flip` inverted. */
static void find_slots(const item_tile *t, network_level n, k_value *shift, k_value *flip,
                       k_value **slots) {
    k_value *thread = as_word(t, t->g.thread);
    slots[0] = live_slot(t, n, with_zeros(thread, shift, like(shift, t->thread_bits)));
    for (int bit = 0; bit < t->thread_bits; bit++) {
        k_value *step = k_binary(K_SHIFT_LEFT, like(shift, 1 << bit), shift);
        k_value *starts_second = k_compare(IR_EQ, plus(shift, bit + 1), n.level);
        step = live_slot(t, n, k_xor(step, k_select(starts_second, flip, like(flip, 0))));
        for (int j = 0; j < 1 << bit; j++) slots[(1 << bit) + j] = k_xor(slots[j], step);
    }
}

/* Does the exchanges across the next few bits below `top`. A run that was taken backwards is put
 * back with the thread's own bits in their order, which leaves its parts bitonic. */
static void run_round(const item_tile *t, network_level n, k_value *top) {
    int count = 1 << t->thread_bits;
    k_value *shift = plus(at_least(top, t->thread_bits), -t->thread_bits);
    k_value *flip = like(top, 0);
    if (n.is_mirrored)
        flip = k_select(k_compare(IR_EQ, top, n.level), bits_below(plus(top, -1)), flip);
    k_value *slots[1 << MOST_THREAD_BITS];
    k_value **items[1 << MOST_THREAD_BITS];
    find_slots(t, n, shift, flip, slots);
    for (int j = 0; j < count; j++) {
        items[j] = load_slot(t, slots[j]);
        EACH (i, t->arrays) items[j][i] = k_variable(items[j][i], 1);
    }
    for (int bit = t->thread_bits - 1; bit >= 0; bit--) {
        if (bit) k_if(is_above(top, bit), false);
        for (int j = 0; j < count; j++)
            if (!(j >> bit & 1)) exchange(t, items[j], items[j + (1 << bit)]);
        if (bit) k_end(t->g.k);
    }
    find_slots(t, n, shift, k_and(flip, bits_below(shift)), slots);
    for (int j = 0; j < count; j++) {
        EACH (i, t->arrays) items[j][i] = k_get(items[j][i]);
        store_slot(t, slots[j], items[j]);
    }
}

static void run_level(const item_tile *t, network_level n) {
    const grid *g = &t->g;
    const k_block *outside = g->k->current;
    k_value *done = k_for(k_index(g->k, 0), k_convert(n.level, WF_I64), t->thread_bits);
    k_barrier(g->k);
    if (!k_is_int(n.gap, 0)) {
        k_value *live_threads = k_binary(K_SHIFT_RIGHT, k_int(g->k, WF_U32, g->threads), n.gap);
        k_if(k_compare(IR_LT, as_word(t, g->thread), live_threads), false);
    }
    run_round(t, n, k_sub(n.level, k_convert(done, WF_U32)));
    k_end_to(g->k, outside);
}

void tile_sort(const item_tile *t, int64_t length, int64_t keep) {
    kernel *k = t->g.k;
    int levels = log2_from(length), kept_bits = (int)max_i64(log2_from(keep), BANK_BITS);
    k_value *level = k_convert(k_for(k_index(k, 1), k_index(k, levels + 1), 1), WF_U32);
    network_level n = {level, like(level, 0), .is_mirrored = true};
    if (kept_bits + 1 < levels) {
        n.level = at_most(level, kept_bits + 1);
        n.gap = k_sub(level, n.level);
        n.kept_bits = kept_bits;
    }
    run_level(t, n);
    k_end(k);
    k_barrier(k);
}

void tile_merge(const item_tile *t) {
    k_value *level = k_int(t->g.k, WF_U32, log2_from(t->size));
    run_level(t, (network_level){level, like(level, 0)});
    k_barrier(t->g.k);
}
