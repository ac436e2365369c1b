/* Sorting on a GPU: a block takes each row through a bitonic network. Keys are sorted in shared
 * memory. Under any other comparator, lowering has asked only for the order, as the last result. */
#include "codegen/gpu/grid.h"

#include "codegen/shared_ops.h"
#include "support/integer.h"

/* One block's row, and the items that it exchanges: keys, or positions. */
typedef struct {
    grid g;
    const ir_node *node;
    int64_t length;
    int levels;
    wf_dtype dtype;
    k_value *items;
} sorter;

static k_address item(k_value *buffer, k_value *offset) {
    return (k_address){buffer, offset, NULL, 1, 1};
}

static k_value *element_at(const sorter *s, const ir_value *operand, k_value *position) {
    const grid *g = &s->g;
    affine index[WF_MAX_RANK];
    int last = operand->type.rank - 1;
    affine_unflatten(g->space, g->block, (ir_ints){last, operand->type.dims}, index);
    index[last] = affine_of(g->space, k_convert(position, WF_I64), (interval){0, s->length - 1});
    return evaluate(g->e, operand, index, NULL);
}

static k_value *goes_before(const sorter *s, k_value *first, k_value *second) {
    ir_values operands = s->node->operands;
    k_value **arguments = NEW_ARRAY(s->g.k->memory, k_value *, 2 * operands.count);
    for (int i = 0; i < 2 * operands.count; i++)
        arguments[i] = element_at(s, operands.at[i / 2], i % 2 ? second : first);
    evaluate_region(s->g.e, s->node->regions[0], arguments, arguments);
    return arguments[0];
}

static k_value *is_out_of_order(const sorter *s, k_value *x, k_value *y) {
    k_value *is_less = k_compare(IR_LT, y, x);
    if (s->node->op == IR_SORT_KEYS) return is_less;
    k_value *stays = goes_before(s, x, y);
    k_value *moves = goes_before(s, y, x);
    return k_select(is_less, k_not(stays), moves);
}

/* Opens a loop in which the block's threads share the numbers below `count`. */
static k_value *share(const grid *g, int64_t count) {
    return k_for(affine_emit(g->space, g->thread, WF_I64), k_index(g->k, count), g->threads);
}

/* Every exchange puts the lesser item first, so partners past the end can simply be left out. */
static void run_network(const sorter *s) {
    const grid *g = &s->g;
    k_value *one = k_index(g->k, 1);
    const k_block *outside = g->k->current;
    k_value *level = k_for(k_index(g->k, 0), k_index(g->k, s->levels), 1);
    k_value *pass = k_for(k_index(g->k, 0), k_add(level, one), 1);
    k_value *distance = k_binary(K_SHIFT_LEFT, one, k_sub(level, pass));
    k_value *below = k_sub(distance, one);
    k_value *flip =
        k_select(k_compare(IR_EQ, pass, k_index(g->k, 0)), k_add(distance, below), distance);
    k_barrier(g->k);
    k_value *pair = share(g, (INT64_C(1) << s->levels) / 2);
    k_value *low = k_add(pair, k_and(pair, k_not(below)));
    k_value *high = k_xor(low, flip);
    k_if(k_compare(IR_LT, high, k_index(g->k, s->length)), false);
    k_value *x = k_load(s->dtype, item(s->items, low));
    k_value *y = k_load(s->dtype, item(s->items, high));
    k_value *swaps = is_out_of_order(s, x, y);
    k_store(item(s->items, low), k_select(swaps, y, x));
    k_store(item(s->items, high), k_select(swaps, x, y));
    k_end_to(g->k, outside);
}

static stage_kernel emit_sort(arena *memory, const fusion *fused, const stage *s) {
    enum { MOST_THREADS = 256 }; /* so many fit whatever registers the comparator needs */
    const ir_value *result = s->node->results.at[s->node->results.count - 1];
    sorter row = {.node = s->node,
                  .length = result->type.dims[result->type.rank - 1],
                  .dtype = result->type.dtype};
    while (INT64_C(1) << row.levels < row.length) row.levels++;
    row.g = grid_begin(memory, fused, s, ir_elements(result->type) / row.length,
                       clamp_i64((INT64_C(1) << row.levels) / 4, WARP, MOST_THREADS));
    const grid *g = &row.g;
    k_value *start = affine_emit(g->space, affine_scale(g->space, g->block, row.length, 0), WF_I64);
    k_value *out = k_advance(row.dtype, evaluator_buffer(g->e, result), start);
    bool has_keys = s->node->op == IR_SORT_KEYS;
    row.items = has_keys ? k_scratch(g->k, row.length * dtype_size(row.dtype)) : out;

    k_value *at = share(g, row.length);
    k_store(item(row.items, at),
            has_keys ? element_at(&row, s->node->operands.at[0], at) : k_convert(at, row.dtype));
    k_end(g->k);
    run_network(&row);
    if (!has_keys) return grid_end(g);
    k_barrier(g->k);
    at = share(g, row.length);
    k_store(item(out, at), k_load(row.dtype, item(row.items, at)));
    k_end(g->k);
    return grid_end(g);
}

const kernel_op gpu_sort = {.op = IR_SORT, .prepare = gpu_prepare_sort, .emit = emit_sort};

const kernel_op gpu_sort_keys = {
    .op = IR_SORT_KEYS,
    .prepare = gpu_prepare_sort_keys,
    .wants = sort_keys_wants,
    .emit = emit_sort,
};
