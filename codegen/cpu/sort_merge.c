/* Shares one long row of keys among threads. Runs that fit the cache are sorted as rows of their
 * own, and a loop then merges pairs of runs until one is left, a block of the result at a time. */
#include "codegen/cpu/bitonic.h"
#include "codegen/cpu/cpu.h"
#include "codegen/element/merge_path.h"
#include "codegen/lower/lower.h"
#include "codegen/math/numbers.h"
#include "ir/expand/linalg/matrices.h"
#include "support/integer.h"

/* Zen 5, on rows of 30,000 to 4 million keys. */
enum {
    RUN_BYTES = 64 << 10,
    BLOCK_KEYS = 4096,     /* which divides a run */
    MERGED_VECTORS = 4,    /* in a step, so as to hide the wait for the next step's positions */
    ROWS_TO_SHARE = 64,    /* so many keep the threads busy as they are... */
    MOST_UNSPLIT_RUNS = 8, /* ...and are faster whole, up to this length */
    KEYS_FOR_A_KEPT_ONE = 2048, /* in a part from which a few keys are selected */
    FEWEST_PARTS = 4,           /* that are worth compiling a second selection for */
};

/* Lowering. Keys are [rows, length]. */

/* A loop, so that one kernel serves every round. */
static ir_value *merge_runs(ir_builder *b, ir_value *keys, int64_t run) {
    int rounds = log2_from(keys->type.dims[1] / run);
    counted_loop loop = begin_counting(b, rounds, IR_VALUES(keys));
    keys = build_lowered(b, IR_MERGE_KEYS, IR_VALUES(loop.state[0], loop.index), NULL, keys->type);
    return end_counting(b, &loop, IR_VALUES(keys)).at[0];
}

bool cpu_prepare_sort_keys(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                           ir_value **results) {
    ir_builder *b = rewriter->builder;
    ir_value *keys = operands.at[0];
    int64_t length = keys->type.dims[keys->type.rank - 1];
    int64_t keep = ir_attr(node, SORT_KEYS_KEEP);
    int64_t run = RUN_BYTES / dtype_size(keys->type.dtype);
    if (length <= 2 * run || !keep) return false;
    int64_t rows = ir_elements(keys->type) / length;
    if (!rows) return false;
    keys = ir_reshape(b, keys, IR_INTS(rows, length));

    if (selects_keys(target_of(rewriter), keys->type, keep)) {
        int64_t part = max_i64(2 * run, round_up(KEYS_FOR_A_KEPT_ONE * keep, run));
        part = max_i64(part, round_up(length / ceil_divide(ROWS_TO_SHARE, rows), run));
        if (length < FEWEST_PARTS * part) return false;
        ir_ints all_bits = IR_INTS(0, 8 * (int64_t)dtype_size(keys->type.dtype));
        keys = build_sort_keys(b, sort_parts(b, keys, part, keep), keep, all_bits);
    } else {
        if (rows >= ROWS_TO_SHARE && length <= MOST_UNSPLIT_RUNS * run) return false;
        keys = ir_slice_along(b, merge_runs(b, sort_parts(b, keys, run, run), run), 1, 0, keep);
    }
    results[0] = ir_reshape(b, keys, ir_shape(node->results.at[0]->type));
    return true;
}

/* The kernel. */

typedef struct {
    kernel *k;
    k_value *input, *output;
    wf_dtype stored, held; /* the keys' types: unsigned, and signed */
    int lanes;
} merger;

static k_value *precedes(const void *user, k_value *first, k_value *second) {
    const merger *m = user;
    k_value *key = k_load(m->stored, k_run(m->input, first, 1));
    return k_compare(IR_LT, key, k_load(m->stored, k_run(m->input, second, 1)));
}

/* Vector `part` of a run, which goes on with the last key of all. */
static k_value *read_vector(const merger *m, sorted_run run, int part) {
    k_value *left = at_most(k_sub(run.end, run.first), MERGED_VECTORS * m->lanes);
    k_value *positions = plus(k_lane_steps(m->k, m->held, m->lanes, 1), part * m->lanes);
    k_address address = k_run(m->input, plus(run.first, part * m->lanes), m->lanes);
    address.mask = k_compare(IR_LT, positions, k_convert(left, m->held));
    k_value *keys = flip_sign(k_load(m->stored, address), m->held);
    return k_select(address.mask, keys, last_key(m->k, m->held));
}

/* A step takes half of its keys from each run, on average, and must wait for them. */
static void fetch_ahead(const merger *m, sorted_run run) {
    enum { LINE = 64, AHEAD = 1024 }; /* bytes */
    int size = dtype_size(m->stored);
    for (int at = 0; at < MERGED_VECTORS * m->lanes * size * 3 / 4; at += LINE)
        k_prefetch(1, m->stored, m->input, k_add(run.first, k_index(m->k, (AHEAD + at) / size)));
}

static void sort_bitonic(const merger *m, k_value **keys) {
    for (int distance = MERGED_VECTORS / 2; distance; distance /= 2)
        for (int i = 0; i < MERGED_VECTORS; i++)
            if (!(i & distance)) order_keys(&keys[i], &keys[i + distance]);
    for (int i = 0; i < MERGED_VECTORS; i += 2) {
        vector_pair pair = pair_of(keys[i], keys[i + 1]);
        for (int bit = m->lanes / 2; bit; bit /= 2) order_lanes(&pair, bit, bit);
        rearrange_pair(&pair, pair.places);
        keys[i] = pair.halves[0];
        keys[i + 1] = pair.halves[1];
    }
}

/* The next keys of one run meet those of the other in reverse. The lesser of each pair are the next
 * keys of the merge, in bitonic order, and their count from each side moves it on. */
static void merge_block(const merger *m, sorted_run left, sorted_run right, k_value *start) {
    int step = MERGED_VECTORS * m->lanes;
    int64_t backwards[K_MAX_LANES];
    for (int i = 0; i < m->lanes; i++) backwards[i] = m->lanes - 1 - i;
    k_value *next_left = k_variable(left.first, 1);
    k_value *next_right = k_variable(right.first, 1);
    k_value *done = k_for(k_index(m->k, 0), k_index(m->k, BLOCK_KEYS), step);
    left.first = k_get(next_left);
    right.first = k_get(next_right);
    fetch_ahead(m, left);
    fetch_ahead(m, right);
    k_value *keys[MERGED_VECTORS];
    k_value *taken = k_index(m->k, 0);
    for (int i = 0; i < MERGED_VECTORS; i++) {
        k_value *own = read_vector(m, left, i);
        k_value *rivals =
            k_shuffle(read_vector(m, right, MERGED_VECTORS - 1 - i), NULL, m->lanes, backwards);
        keys[i] = k_min(own, rivals);
        taken = k_add(taken, k_unary(K_POPCOUNT, k_lane_bits(k_compare(IR_LT, own, rivals))));
    }
    k_set(next_left, k_add(left.first, taken));
    k_set(next_right, k_sub(plus(right.first, step), taken));
    sort_bitonic(m, keys);
    for (int i = 0; i < MERGED_VECTORS; i++)
        k_store(k_run(m->output, plus(k_add(start, done), i * m->lanes), m->lanes),
                flip_sign(keys[i], m->stored));
    k_end(m->k);
}

static stage_kernel emit_merge_keys(arena *memory, const fusion *fused, const stage *merge) {
    evaluator *e = evaluator_create(memory, fused, merge);
    const ir_node *node = merge->node;
    ir_type type = node->results.at[0]->type;
    int key_bytes = dtype_size(type.dtype);
    merger m = {.k = e->k, .stored = type.dtype, .held = dtype_of(KIND_SIGNED, key_bytes)};
    m.input = evaluator_buffer(e, node->operands.at[0]);
    m.output = evaluator_buffer(e, node->results.at[0]);
    m.lanes = fused->target->vector_bytes / key_bytes;
    k_value *round = k_convert(evaluate(e, node->operands.at[1], NULL, NULL), WF_I64);
    k_value *run = k_binary(K_SHIFT_LEFT, k_index(e->k, RUN_BYTES / key_bytes), round);
    int64_t blocks = ir_elements(type) / BLOCK_KEYS;

    k_value *block = k_for_about(k_parameter(e->k, 0), k_parameter(e->k, 1), 1, blocks);
    k_value *start = times(block, BLOCK_KEYS);
    merge_piece piece = merge_piece_at(start, type.dims[1], run);
    k_value *taken = taken_from_left(piece, precedes, &m);
    piece.left.first = k_add(piece.left.first, taken);
    piece.right.first = k_add(piece.right.first, k_sub(piece.before, taken));
    merge_block(&m, piece.left, piece.right, start);
    k_end(e->k);
    return cpu_finish(e, blocks, 1);
}

const kernel_op cpu_merge_keys = {.op = IR_MERGE_KEYS, .emit = emit_merge_keys};
