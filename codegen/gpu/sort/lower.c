/* Lowers sorts for a GPU. A row that fits a tile is sorted there. Of a longer one, the first few
 * are selected from each tile; or else it is sorted by digits, or by tiles that are then merged. */
#include "codegen/gpu/sort/sort.h"

#include "codegen/lower/lower.h"
#include "ir/expand/linalg/matrices.h"
#include "ir/query.h"
#include "support/integer.h"

int64_t longest_tile(const codegen_target *target, ir_values arrays) {
    if (arrays.count == 1) return KEY_TILE;
    int64_t bytes = 0, tile = ITEM_TILE;
    EACH (i, arrays) bytes += dtype_size(arrays.at[i]->type.dtype);
    while (tile > WARP && tile * bytes > target->costs.grid.shared_bytes) tile /= 2;
    return tile;
}

/* The comparator of items. */

/* The operands of an old sort that its comparator reads, or none for plain keys. */
typedef struct {
    ir_rewriter *rewriter;
    const ir_region *region;
    LIST(int) read;
} ordering;

/* Asks the old comparator only whether the later of two items should pass the earlier one. So ties
 * keep their order, and padding passes nothing. */
static ir_value *stably_precedes(const ordering *by, ir_values pairs) {
    ir_builder *b = by->rewriter->builder;
    ir_value *const *positions = pairs.at + pairs.count - 2;
    ir_value *is_earlier = ir_compare(b, IR_LT, positions[0], positions[1]);
    ir_values old = ir_parameters(by->region);
    ir_value **arguments = NEW_ARRAY(b->module->memory, ir_value *, old.count);
    EACH (i, old) arguments[i] = ir_fill_int(b, old.at[i]->type, 0);
    for (int i = 0; i < 2 * by->read.count; i++)
        arguments[2 * by->read.at[i / 2] + i % 2] =
            ir_select(b, is_earlier, pairs.at[i ^ 1], pairs.at[i]);
    ir_value *passes =
        ir_rewrite_inline(by->rewriter, by->region, (ir_values){old.count, arguments}).at[0];
    ir_value *later = ir_binary(b, IR_MAXIMUM, positions[0], positions[1]);
    ir_value *is_real = ir_compare(b, IR_NE, later, ir_identity(b, IR_MINIMUM, later->type.dtype));
    return ir_binary(b, IR_XOR, is_earlier, ir_binary(b, IR_AND, passes, is_real));
}

static ir_region *comparator_of(const ordering *by, ir_values items) {
    ir_builder *b = by->rewriter->builder;
    ir_begin_region(b);
    for (int i = 0; i < 2 * items.count; i++)
        ir_parameter(b, (ir_type){.dtype = items.at[i / 2]->type.dtype});
    ir_values pairs = ir_parameters(b->region);
    if (!by->read.count)
        return ir_end_region(b, IR_VALUES(ir_compare(b, IR_LT, pairs.at[0], pairs.at[1])));
    return ir_end_region(b, IR_VALUES(stably_precedes(by, pairs)));
}

/* Merging. */

static ir_values build_merging(const ordering *by, ir_op op, ir_values items, ir_values more,
                               int type_count, const ir_type *types) {
    ir_builder *b = by->rewriter->builder;
    ir_region *region = comparator_of(by, items);
    ir_request request = {op,
                          ir_join_values(b->module->memory, items, more),
                          .region_count = 1,
                          .regions = &region,
                          .type_count = type_count,
                          .types = types};
    return ir_build(b, &request)->results;
}

/* A comparator that is no order, as < is among NaNs, may give splits that go back. Once the items
 * taken from both sides only rise, every item is merged exactly once. */
static ir_value *made_consistent(ir_rewriter *rewriter, ir_value *splits, int64_t tile) {
    ir_builder *b = rewriter->builder;
    ir_value *starts =
        ir_binary(b, IR_MULTIPLY, ir_iota(b, splits->type, 1), ir_fill_int(b, splits->type, tile));
    for (int side = 0; side < 2; side++)
        splits = ir_binary(b, IR_SUBTRACT, starts, lower_running(rewriter, IR_MAXIMUM, splits, 1));
    return splits;
}

/* A loop, so that the same kernels serve every round. */
static ir_values merge_tiles(const ordering *by, ir_values items, int64_t tile) {
    ir_builder *b = by->rewriter->builder;
    const int64_t *dims = items.at[0]->type.dims;
    ir_type *types = NEW_ARRAY(b->module->memory, ir_type, items.count);
    EACH (i, items) types[i] = items.at[i]->type;
    int64_t tiles[] = {dims[0], dims[1] / tile};
    ir_type of_splits = {WF_I64, 2, tiles};
    counted_loop loop = begin_counting(b, log2_from(tiles[1]), items);
    items.at = loop.state;
    ir_value *splits =
        build_merging(by, IR_MERGE_SPLITS, items, IR_VALUES(loop.index), 1, &of_splits).at[0];
    if (by->read.count) splits = made_consistent(by->rewriter, splits, tile);
    return end_counting(
        b, &loop,
        build_merging(by, IR_MERGE, items, IR_VALUES(splits, loop.index), items.count, types));
}

/* Keys. */

static ir_value *sort_by_digits(ir_rewriter *rewriter, ir_value *keys, int64_t first_bit,
                                int64_t passes) {
    ir_builder *b = rewriter->builder;
    int64_t dims[] = {keys->type.dims[0], ceil_divide(keys->type.dims[1], KEY_TILE), DIGITS};
    counted_loop loop = begin_counting(b, passes, IR_VALUES(keys));
    ir_value *shift =
        ir_binary(b, IR_MULTIPLY, loop.index, ir_fill_int(b, loop.index->type, DIGIT_BITS));
    shift = ir_binary(b, IR_ADD, shift, ir_fill_int(b, shift->type, first_bit));
    ir_value *counts = build_lowered(b, IR_COUNT_DIGITS, IR_VALUES(loop.state[0], shift), NULL,
                                     (ir_type){WF_I32, 3, dims});
    counts = lower_running(rewriter, IR_ADD, counts, 1);
    keys = build_lowered(b, IR_MOVE_BY_DIGIT, IR_VALUES(loop.state[0], counts, shift), NULL,
                         keys->type);
    return end_counting(b, &loop, IR_VALUES(keys)).at[0];
}

/* By whichever way reads and writes the keys less often. */
static ir_value *sort_long_rows(ir_rewriter *rewriter, ir_value *keys, ir_ints bits) {
    enum {
        DIGIT_SWEEPS = 3,
        MERGE_SWEEPS = 2,
        TILE_SWEEPS = 4 /* that a tile's network is worth */
    };
    int64_t length = keys->type.dims[1];
    int64_t passes = ceil_divide(bits.at[1] - bits.at[0], DIGIT_BITS);
    int64_t rounds = log2_from(ceil_divide(length, KEY_TILE));
    if (DIGIT_SWEEPS * passes < TILE_SWEEPS + MERGE_SWEEPS * rounds &&
        length <= INT32_MAX - KEY_TILE)
        return sort_by_digits(rewriter, keys, bits.at[0], passes);
    keys = sort_parts(rewriter->builder, keys, KEY_TILE, KEY_TILE);
    return merge_tiles(&(ordering){rewriter}, IR_VALUES(keys), KEY_TILE).at[0];
}

static bool reads_down_columns(const ir_value *x, int *budget) {
    if (!x->node || --*budget < 0) return false;
    if (ir_is(x, IR_TRANSPOSE))
        return x->node->attrs[TRANSPOSE_PERMUTATION].at[x->type.rank - 1] != x->type.rank - 1;
    if (ir_class_of(x->node) != CLASS_ELEMENTWISE) return false;
    EACH (i, x->node->operands)
        if (reads_down_columns(x->node->operands.at[i], budget)) return true;
    return false;
}

/* As a matrix. What lies down columns is stored first, as only a map's kernel reads those well. */
static ir_value *as_rows(ir_rewriter *rewriter, ir_value *x) {
    enum { MOST_VISITS = 64 };
    ir_builder *b = rewriter->builder;
    int64_t length = x->type.dims[x->type.rank - 1], elements = ir_elements(x->type);
    bool is_large = elements > target_of(rewriter)->costs.grid.few_points;
    if (is_large && reads_down_columns(x, &(int){MOST_VISITS})) x = build_store(b, x);
    return ir_reshape(b, x, IR_INTS(elements / length, length));
}

bool gpu_prepare_sort_keys(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                           ir_value **results) {
    ir_builder *b = rewriter->builder;
    ir_value *keys = as_rows(rewriter, operands.at[0]);
    int64_t keep = ir_attr(node, SORT_KEYS_KEEP);
    while (keys->type.dims[1] > KEY_TILE && keep <= KEY_TILE / 4)
        keys = sort_parts(b, keys, KEY_TILE, keep);
    ir_ints bits = node->attrs[SORT_KEYS_BITS];
    if (keys->type.dims[1] <= KEY_TILE)
        keys = build_sort_keys(b, keys, keep, IR_INTS(0, bits.at[1]));
    else
        keys = ir_slice_along(b, sort_long_rows(rewriter, keys, bits), 1, 0, keep);
    results[0] = ir_reshape(b, keys, ir_shape(node->results.at[0]->type));
    return true;
}

/* Any comparator. */

static ir_values sort_items(const ordering *by, ir_values items) {
    ir_builder *b = by->rewriter->builder;
    ir_region *region = comparator_of(by, items);
    ir_request request = {IR_SORT, items, &IR_INTS(1), .region_count = 1, .regions = &region};
    return ir_build(b, &request)->results;
}

static ir_values sort_rows_of_items(const ordering *by, ir_values items) {
    ir_builder *b = by->rewriter->builder;
    int64_t rows = items.at[0]->type.dims[0], length = items.at[0]->type.dims[1];
    int64_t tile = longest_tile(target_of(by->rewriter), items), padded = round_up(length, tile);
    if (length <= tile) return sort_items(by, items);
    ir_value **own = NEW_ARRAY(b->module->memory, ir_value *, items.count);
    EACH (i, items) {
        ir_value *padding = ir_identity(b, IR_MINIMUM, items.at[i]->type.dtype);
        own[i] = ir_pad_along(b, items.at[i], padding, 1, 0, padded - length);
        own[i] = ir_reshape(b, own[i], IR_INTS(rows * padded / tile, tile));
    }
    items = sort_items(by, (ir_values){items.count, own});
    EACH (i, items) own[i] = ir_reshape(b, items.at[i], IR_INTS(rows, padded));
    items = merge_tiles(by, (ir_values){items.count, own}, tile);
    EACH (i, items) own[i] = ir_slice_along(b, items.at[i], 1, 0, length);
    return (ir_values){items.count, own};
}

/* What the comparator reads moves with its position. The other operands are gathered by that. */
bool gpu_prepare_sort(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                      ir_value **results) {
    ir_builder *b = rewriter->builder;
    const int *uses = ((const lowering *)rewriter->user)->uses;
    ordering by = {rewriter, node->regions[0]};
    LIST(ir_value *) items = {0};
    EACH (i, operands) {
        results[i] = swap_sorted_dimension(b, node, operands.at[i]);
        ir_value *const *pair = by.region->parameters.at + 2 * (ptrdiff_t)i;
        if (!uses[pair[0]->id] && !uses[pair[1]->id]) continue;
        PUSH(b->module->memory, by.read, i);
        PUSH(b->module->memory, items, as_rows(rewriter, results[i]));
    }
    if (items.count) {
        ir_ints shape = ir_shape(results[0]->type), rows = ir_shape(items.at[0]->type);
        ir_type positions = ir_tensor(rows.at[1] >= UINT32_MAX ? WF_U64 : WF_U32, rows);
        PUSH(b->module->memory, items, ir_iota(b, positions, 1));
        ir_values sorted = sort_rows_of_items(&by, (ir_values){items.count, items.at});
        ir_value *order = ir_reshape(b, sorted.at[by.read.count], shape);
        EACH (i, operands) results[i] = take_in_rows(b, results[i], order);
        EACH (i, by.read) results[by.read.at[i]] = ir_reshape(b, sorted.at[i], shape);
    }
    EACH (i, operands) results[i] = swap_sorted_dimension(b, node, results[i]);
    return true;
}
