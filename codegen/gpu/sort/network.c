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

/* The rounds are a table, so that one loop does them all. A row has these u32. */
enum {
    LOAD_STEPS = 0, /* what each of a thread's own bits changes in a slot */
    STORE_STEPS = MOST_THREAD_BITS,
    ROUND_TOP = 2 * MOST_THREAD_BITS, /* the exchanges are across the bits just below this */
    ROUND_LOW_BITS,                   /* a mask of those below the thread's own */
    ROUND_GAP,
    ROUND_WORDS = 3 * MOST_THREAD_BITS,
};

/* Where only the first of each run are kept, the others drop out of the network, and the positions
 * of those that are left have a gap of zeros put in above `kept_bits`. */
typedef struct {
    LIST(int64_t) words;
    int kept_bits; /* 0 if all are kept */
} network;

/* x with `count` zeros put in above the bits of `mask`. */
static k_value *with_zeros(k_value *x, k_value *mask, k_value *count) {
    k_value *low = k_and(x, mask);
    return k_or(low, k_binary(K_SHIFT_LEFT, k_xor(x, low), count));
}

static k_value *live_slot(const item_tile *t, const network *n, k_value *position, k_value *gap) {
    if (n->kept_bits) position = with_zeros(position, like(gap, (1 << n->kept_bits) - 1), gap);
    return slot_of(t, position);
}

/* The steps of the bits from `shift` up. The one that starts a second run also inverts `flip`. */
static void add_steps(const item_tile *t, network *n, int level, int gap, int shift, int flip) {
    kernel *k = t->g.k;
    for (int bit = shift; bit < shift + MOST_THREAD_BITS; bit++) {
        int step = bit + 1 == level ? 1 << bit | flip : 1 << bit;
        k_value *slot = live_slot(t, n, k_int(k, WF_U32, step), k_int(k, WF_U32, gap));
        ENSURE(slot->op == K_CONSTANT);
        PUSH(k->memory, n->words, slot->number);
    }
}

/* A run that is taken backwards is put back with the thread's own bits in their order, which leaves
 * its parts bitonic. */
static void add_level(const item_tile *t, network *n, int level, int gap, bool is_mirrored) {
    for (int top = level; top > 0; top -= t->thread_bits) {
        int shift = (int)max_i64(top - t->thread_bits, 0), below = (1 << shift) - 1;
        int flip = is_mirrored && top == level ? (1 << (level - 1)) - 1 : 0;
        add_steps(t, n, level, gap, shift, flip);
        add_steps(t, n, level, gap, shift, flip & below);
        int64_t rest[ROUND_WORDS - ROUND_TOP] = {top, below, gap};
        for (int i = 0; i < COUNT_OF(rest); i++) PUSH(t->g.k->memory, n->words, rest[i]);
    }
}

static void find_slots(const item_tile *t, k_value *first, k_value *const *steps, k_value **slots) {
    slots[0] = first;
    for (int bit = 0; bit < t->thread_bits; bit++)
        for (int j = 0; j < 1 << bit; j++) slots[(1 << bit) + j] = k_xor(slots[j], steps[bit]);
}

static void run_round(const item_tile *t, const network *n, k_value *const *round) {
    int count = 1 << t->thread_bits;
    k_value *thread = as_word(t, t->g.thread);
    if (n->kept_bits) {
        k_value *threads = like(thread, (double)t->g.threads);
        k_if(k_compare(IR_LT, thread, k_binary(K_SHIFT_RIGHT, threads, round[ROUND_GAP])), false);
    }
    k_value *first = with_zeros(thread, round[ROUND_LOW_BITS], like(thread, t->thread_bits));
    first = live_slot(t, n, first, round[ROUND_GAP]);
    k_value *slots[1 << MOST_THREAD_BITS];
    k_value **items[1 << MOST_THREAD_BITS];
    find_slots(t, first, round + LOAD_STEPS, slots);
    for (int j = 0; j < count; j++) {
        items[j] = load_slot(t, slots[j]);
        EACH (i, t->arrays) items[j][i] = k_variable(items[j][i], 1);
    }
    for (int bit = t->thread_bits - 1; bit >= 0; bit--) {
        if (bit) k_if(is_above(round[ROUND_TOP], bit), false);
        for (int j = 0; j < count; j++)
            if (!(j >> bit & 1)) exchange(t, items[j], items[j + (1 << bit)]);
        if (bit) k_end(t->g.k);
    }
    find_slots(t, first, round + STORE_STEPS, slots);
    for (int j = 0; j < count; j++) {
        EACH (i, t->arrays) items[j][i] = k_get(items[j][i]);
        store_slot(t, slots[j], items[j]);
    }
}

/* A round would otherwise start by waiting for global memory. */
static k_value *rounds_in_shared(const grid *g, const network *n) {
    k_value *rounds = k_scratch(g->k, n->words.count * (int64_t)dtype_size(WF_U32));
    k_value *words = k_table(g->k, WF_U32, n->words.count, n->words.at);
    affine at;
    grid_stride(g, g->thread, g->threads, n->words.count, &at);
    k_store(affine_address(g->space, rounds, WF_U32, at),
            k_load(WF_U32, affine_address(g->space, words, WF_U32, at)));
    k_end_to(g->k, g->k->top);
    return rounds;
}

static void run_network(const item_tile *t, const network *n) {
    enum { LANES = 4 };
    kernel *k = t->g.k;
    if (n->words.count) {
        k_value *rounds = rounds_in_shared(&t->g, n);
        k_value *row = k_for(k_index(k, 0), k_index(k, n->words.count / ROUND_WORDS), 1);
        k_barrier(k);
        k_value *round[ROUND_WORDS];
        for (int first = 0; first < ROUND_WORDS; first += LANES) {
            k_value *offset = plus(times(row, ROUND_WORDS), first);
            k_value *words = k_load(WF_U32, k_run(rounds, offset, LANES));
            for (int lane = 0; lane < LANES; lane++) round[first + lane] = k_extract(words, lane);
        }
        run_round(t, n, round);
        k_end_to(k, k->top);
    }
    k_barrier(k);
}

void tile_sort(const item_tile *t, int64_t length, int64_t keep) {
    int levels = log2_from(length);
    int kept_bits = (int)max_i64(log2_from(keep), MOST_THREAD_BITS - 1);
    network n = {.kept_bits = kept_bits + 1 < levels ? kept_bits : 0};
    for (int level = 1; level <= levels; level++) {
        int gap = (int)max_i64(level - kept_bits - 1, 0);
        add_level(t, &n, level - gap, gap, true);
    }
    run_network(t, &n);
}

void tile_merge(const item_tile *t) {
    network n = {0};
    add_level(t, &n, log2_from(t->size), 0, false);
    run_network(t, &n);
}
