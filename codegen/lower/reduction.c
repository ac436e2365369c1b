/* Lowering of reduce and reduce_window. A long reduction becomes two: of blocks, then of their
 * results. That bounds the rounding error, gives threads something to share, and fixes the order
 * by shape alone. */
#include "codegen/lower/lower.h"

#include "ir/query.h"
#include "support/integer.h"

static bool is_compare(const ir_value *x, ir_direction direction, const ir_value *a,
                       const ir_value *b) {
    return ir_is(x, IR_COMPARE) && ir_attr(x->node, COMPARE_DIRECTION) == direction &&
           !ir_attr(x->node, COMPARE_TOTAL_ORDER) && x->node->operands.at[0] == a &&
           x->node->operands.at[1] == b;
}

/* The other operand of `x`, if it is an `op` with that comparison as one of its two. */
static const ir_value *beside_compare(const ir_value *x, ir_op op, ir_direction direction,
                                      const ir_value *a, const ir_value *b) {
    for (int side = 0; side < 2 && ir_is(x, op); side++)
        if (is_compare(x->node->operands.at[side], direction, a, b))
            return x->node->operands.at[!side];
    return NULL;
}

static bool is_select_of(const ir_value *x, const ir_value *yes, const ir_value *no) {
    return ir_is(x, IR_SELECT) && x->node->operands.at[1] == yes && x->node->operands.at[2] == no;
}

/* The region that JAX writes for argmax, and with < for argmin:
 *     wins = a > b | a != a;  (wins ? a : b), (wins | a == b & i < j ? i : j) */
static bool is_extremum_region(const ir_region *region) {
    if (region->parameters.count != 4) return false;
    ir_value *const *p = region->parameters.at;
    ir_value *const *results = region->results.at;
    if (!is_select_of(results[0], p[0], p[2]) || !is_select_of(results[1], p[1], p[3]))
        return false;
    const ir_value *wins = results[0]->node->operands.at[0];
    const ir_value *either = results[1]->node->operands.at[0];
    if (!ir_is(either, IR_OR) || either->node->operands.at[0] != wins) return false;
    const ir_value *earlier =
        beside_compare(either->node->operands.at[1], IR_AND, IR_EQ, p[0], p[2]);
    if (!earlier || !is_compare(earlier, IR_LT, p[1], p[3])) return false;
    const ir_value *better = beside_compare(wins, IR_OR, IR_NE, p[0], p[0]);
    if (!better && dtype_is(p[0]->type.dtype, KIND_FLOAT)) return false;
    if (!better) better = wins;
    return is_compare(better, IR_GT, p[0], p[2]) || is_compare(better, IR_LT, p[0], p[2]);
}

bool is_extremum_search(const ir_node *node) {
    return is_extremum_region(node->regions[0]);
}

bool reduction_commutes(const ir_node *node) {
    return ir_combiner_op(node->regions[0]) != IR_OP_COUNT || is_extremum_search(node);
}

/* How elements are combined: by a known op, or else by a region of the old module. */
typedef struct {
    ir_rewriter *rewriter;
    ir_op op;
    const ir_region *region;
} combiner;

static combiner combiner_of(ir_rewriter *rewriter, const ir_node *node) {
    return (combiner){rewriter, ir_combiner_op(node->regions[0]), node->regions[0]};
}

static ir_value **copy_of(const combiner *how, ir_values values) {
    return COPY_ARRAY(how->rewriter->builder->module->memory, ir_value *, values.at, values.count);
}

/* A reduce or a cumulative. The operands are the inputs, then their inits. */
static ir_values build_combining(const combiner *how, ir_op op, ir_values operands,
                                 const ir_ints *attrs) {
    ir_builder *b = how->rewriter->builder;
    ir_region *region = how->op == IR_OP_COUNT
                            ? ir_rewrite_region(how->rewriter, how->region)
                            : ir_combiner(b, how->op, operands.at[0]->type.dtype);
    ir_request request = {op, operands, attrs, .region_count = 1, .regions = &region};
    if (op == IR_CUMULATIVE) {
        ir_type *types = NEW_ARRAY(b->module->memory, ir_type, operands.count / 2);
        request.types = types;
        for (; request.type_count < operands.count / 2; request.type_count++)
            types[request.type_count] = operands.at[request.type_count]->type;
    }
    return ir_build(b, &request)->results;
}

/* How many elements one block of a reduction should combine. A reduction along rows has an
 * accumulator in every lane, and one down columns has just one for each result. */
static int64_t block_elements(ir_type type, ir_ints dimensions, int64_t reduced) {
    enum {
        ALONG_ROWS = 16384,
        DOWN_NARROW_COLUMNS = 1024,
        DOWN_COLUMNS = 256,
        FEWEST = 32,
        BLOCKS_TO_SHARE = 16,
        NARROW = 16,
        SMALL = 1 << 16
    };
    int64_t inner = 1;
    for (int d = type.rank - 1; d >= 0 && (type.dims[d] == 1 || ir_ints_find(dimensions, d) < 0);
         d--)
        inner *= type.dims[d];
    if (inner < NARROW) return inner == 1 ? ALONG_ROWS : DOWN_NARROW_COLUMNS;
    int64_t outer = ir_elements(type) / reduced / inner;
    if (outer >= BLOCKS_TO_SHARE || ir_elements(type) < SMALL) return DOWN_COLUMNS;
    return clamp_i64(reduced * outer / BLOCKS_TO_SHARE, FEWEST, DOWN_COLUMNS);
}

/* A length near `wanted` that divides `size`, or failing that one that leaves little padding. */
static int64_t block_length(int64_t size, int64_t wanted) {
    int64_t fewest = ceil_divide(size, wanted);
    for (int64_t length = wanted; 2 * length > wanted; length--)
        if (size % length == 0 && (length % 16 == 0 || wanted < 1024)) return length;
    return wanted < 1024 ? ceil_divide(size, fewest) : wanted;
}

/* Cuts dimension `along` into blocks, by making it two. */
static ir_value *in_blocks(ir_builder *b, ir_value *x, ir_value *padding, int along,
                           int64_t length) {
    int64_t size = x->type.dims[along];
    int64_t dims[WF_MAX_RANK];
    for (int d = 0; d < x->type.rank; d++) dims[d + (d >= along)] = x->type.dims[d];
    dims[along] = ceil_divide(size, length);
    dims[along + 1] = length;
    x = ir_pad_along(b, x, padding, along, 0, round_up(size, length) - size);
    return ir_reshape(b, x, (ir_ints){x->type.rank + 1, dims});
}

static ir_values reduce_in_blocks(const combiner *how, ir_values operands, ir_ints dimensions,
                                  bool commutes) {
    ir_builder *b = how->rewriter->builder;
    ir_type type = operands.at[0]->type;
    int64_t reduced = 1;
    int along = type.rank; /* the outermost reduced dimension that is longer than 1 */
    EACH (i, dimensions) {
        reduced *= type.dims[dimensions.at[i]];
        if (type.dims[dimensions.at[i]] > 1 && dimensions.at[i] < along)
            along = (int)dimensions.at[i];
    }
    int64_t wanted = block_elements(type, dimensions, reduced);
    if (!commutes || reduced < 3 * wanted || type.rank == WF_MAX_RANK)
        return build_combining(how, IR_REDUCE, operands, &dimensions);

    int64_t size = type.dims[along];
    int64_t length = block_length(size, max_i64(1, wanted / (reduced / size)));
    int count = operands.count / 2;
    ir_value **within = copy_of(how, operands);
    for (int i = 0; i < count; i++) {
        if (how->op != IR_OP_COUNT) within[count + i] = ir_identity(b, how->op, type.dtype);
        if (length > 1) within[i] = in_blocks(b, within[i], within[count + i], along, length);
    }
    int64_t inner[WF_MAX_RANK];
    int inner_count = 0;
    int64_t blocks_at = along;
    EACH (i, dimensions) {
        int64_t d = dimensions.at[i];
        if (d != along || length > 1) inner[inner_count++] = d + (d >= along && length > 1);
        blocks_at -= d < along;
    }
    ir_values partial = reduce_in_blocks(how, (ir_values){operands.count, within},
                                         (ir_ints){inner_count, inner}, true);
    ir_value **across = copy_of(how, operands);
    EACH (i, partial) across[i] = partial.at[i];
    return reduce_in_blocks(how, (ir_values){operands.count, across}, IR_INTS(blocks_at), true);
}

ir_value *lower_sum(ir_rewriter *rewriter, ir_value *x, ir_ints dimensions) {
    combiner how = {rewriter, IR_ADD, NULL};
    ir_value *zero = ir_fill_int(rewriter->builder, (ir_type){.dtype = x->type.dtype}, 0);
    return reduce_in_blocks(&how, IR_VALUES(x, zero), dimensions, true).at[0];
}

/* f16 and bf16 are accumulated in f32. */
static ir_values widened(const combiner *how, ir_values operands) {
    wf_dtype dtype = operands.at[0]->type.dtype;
    if (how->op == IR_OP_COUNT || (dtype != WF_F16 && dtype != WF_BF16)) return operands;
    ir_value **wide = copy_of(how, operands);
    EACH (i, operands) wide[i] = ir_convert(how->rewriter->builder, wide[i], WF_F32);
    return (ir_values){operands.count, wide};
}

static bool give_narrowed(ir_builder *b, const ir_node *node, ir_values wide, ir_value **results) {
    EACH (i, wide) results[i] = ir_convert(b, wide.at[i], node->results.at[i]->type.dtype);
    return true;
}

bool lower_reduce(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                  ir_value **results) {
    combiner how = combiner_of(rewriter, node);
    ir_values wide = reduce_in_blocks(&how, widened(&how, operands), node->attrs[REDUCE_DIMENSIONS],
                                      reduction_commutes(node));
    return give_narrowed(rewriter->builder, node, wide, results);
}

/* The padded input, with the window's dimensions after the result's. Those of size 1 are left out,
 * so that the two fit within the limit on rank. */
static ir_value *windows_of(ir_builder *b, const ir_node *node, ir_value *x, ir_value *init) {
    const ir_ints *attrs = node->attrs;
    ir_type result = node->results.at[0]->type;
    int64_t interior[WF_MAX_RANK];
    for (int d = 0; d < result.rank; d++) interior[d] = attrs[WINDOW_BASE_DILATIONS].at[d] - 1;
    int64_t dims[2 * WF_MAX_RANK];
    int64_t sources[2 * WF_MAX_RANK];
    int64_t steps[2 * WF_MAX_RANK];
    int rank = 0;
    for (int within = 0; within < 2; within++)
        for (int d = 0; d < result.rank; d++) {
            dims[rank] = within ? attrs[WINDOW_SIZES].at[d] : result.dims[d];
            sources[rank] = d;
            steps[rank] = attrs[within ? WINDOW_DILATIONS : WINDOW_STRIDES].at[d];
            rank += dims[rank] > 1;
        }
    x = ir_pad(b, x, init, attrs[WINDOW_PAD_LOW], attrs[WINDOW_PAD_HIGH],
               (ir_ints){result.rank, interior});
    ir_ints view[VIEW_ATTRS] = {{rank, sources}, {rank, steps}};
    return build_lowered(b, IR_VIEW, IR_VALUES(x), view, (ir_type){x->type.dtype, rank, dims});
}

static ir_values scan(const combiner *how, ir_values operands, int along, bool reverse);

/* Each block is scanned by itself, and raised by the total of the blocks before it. */
static ir_value *scan_in_blocks(const combiner *how, ir_value *x, ir_value *init, int along,
                                bool reverse, int64_t length) {
    ir_builder *b = how->rewriter->builder;
    ir_value *nothing = how->op == IR_ADD ? ir_fill_float(b, init->type, -0.0)
                                          : ir_identity(b, how->op, init->type.dtype);
    ir_value *blocks = in_blocks(b, x, nothing, along, length);
    int64_t count = blocks->type.dims[along];
    ir_value *sums =
        reduce_in_blocks(how, IR_VALUES(blocks, nothing), IR_INTS(along + 1), true).at[0];
    sums = ir_slice_along(b, ir_pad_along(b, sums, nothing, along, !reverse, reverse), along,
                          reverse, count + reverse);
    ir_value *before = scan(how, IR_VALUES(sums, init), along, reverse).at[0];
    ir_value *within = scan(how, IR_VALUES(blocks, nothing), along + 1, reverse).at[0];
    ir_dims places = ir_dims_range(0, x->type.rank);
    ir_dims padded = ir_dims_of(ir_shape(x->type));
    for (int d = along + 1; d < places.count; d++) places.at[d]++;
    padded.at[along] = count * length;
    before = ir_broadcast(b, before, ir_shape(blocks->type), ir_dims_view(&places));
    ir_value *whole = ir_reshape(b, ir_binary(b, how->op, before, within), ir_dims_view(&padded));
    return ir_slice_along(b, whole, along, 0, x->type.dims[along]);
}

static ir_values scan(const combiner *how, ir_values operands, int along, bool reverse) {
    enum { LONGEST_SUM = 16384, BLOCK = 1024 };
    ir_type type = operands.at[0]->type;
    /* Blocks bound the error of a sum, and give threads something to share. */
    bool rounds = how->op == IR_ADD && dtype_is(type.dtype, KIND_FLOAT);
    int64_t longest = target_of(how->rewriter)->costs.lowering.serial_scan_elements;
    if (rounds) longest = min_i64(longest, LONGEST_SUM);
    if (how->op == IR_OP_COUNT || type.dims[along] <= longest || type.rank == WF_MAX_RANK)
        return build_combining(how, IR_CUMULATIVE, operands,
                               (ir_ints[]){IR_INTS(along), IR_INTS(reverse)});
    ir_value *sums = scan_in_blocks(how, operands.at[0], operands.at[1], along, reverse,
                                    block_length(type.dims[along], BLOCK));
    return (ir_values){1, copy_of(how, IR_VALUES(sums))};
}

bool lower_reduce_window(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    ir_builder *b = rewriter->builder;
    combiner how = combiner_of(rewriter, node);
    operands = widened(&how, operands);
    int along;
    bool reverse;
    if (ir_is_cumulative(node, &along, &reverse))
        return give_narrowed(b, node, scan(&how, operands, along, reverse), results);
    ir_value **windows = copy_of(&how, operands);
    EACH (i, node->results)
        windows[i] = windows_of(b, node, operands.at[i], operands.at[node->results.count + i]);
    ir_ints shape = ir_shape(node->results.at[0]->type);
    int kept = 0;
    EACH (d, shape) kept += shape.at[d] > 1;
    ir_dims dimensions = ir_dims_range(kept, windows[0]->type.rank);
    ir_ints attrs = ir_dims_view(&dimensions);
    ir_values reduced =
        build_combining(&how, IR_REDUCE, (ir_values){operands.count, windows}, &attrs);
    EACH (i, reduced) windows[i] = ir_reshape(b, reduced.at[i], shape);
    return give_narrowed(b, node, (ir_values){reduced.count, windows}, results);
}
