/* Rewrites a large scatter so that more threads can share it. Where many updates fall on a small
 * operand, and their order cannot change the result, each part of them fills a copy of its own. */
#include "codegen/cpu/scatter.h"

#include "codegen/lower/lower.h"
#include "ir/query.h"
#include "support/integer.h"

enum {
    UPDATES_FOR_AN_ELEMENT = 8, /* of a copy, which has to be filled and then read */
    FEWEST_COPIES = 4,
    MOST_COPIES = 64,
};

static bool is_filled_with(const ir_value *x, float number) {
    const void *element = ir_splat_element(x);
    if (!element) return false;
    if (x->type.dtype == WF_F32) return *(const float *)element == number;
    return x->type.dtype == WF_F64 && *(const double *)element == number;
}

/* Floats are summed exactly where they only count, as a histogram's do. */
static bool is_exact_in_any_order(ir_op op, ir_values operands) {
    ir_type updates = operands.at[2]->type;
    if (op == IR_OP_COUNT) return false;
    if (op == IR_MINIMUM || op == IR_MAXIMUM || !dtype_is(updates.dtype, KIND_FLOAT)) return true;
    return op == IR_ADD && is_filled_with(operands.at[0], 0) && is_filled_with(operands.at[2], 1) &&
           ir_elements(updates) <= INT64_C(2) << dtypes[updates.dtype].mantissa_bits;
}

/* Whether the first dimension of the indices and of the updates counts windows, each of which lies
 * in one row of the operand. */
static bool lists_rows(const ir_node *node) {
    const ir_ints *attrs = node->attrs;
    return ir_attr(node, INDEXING_VECTOR_DIM) > 0 && !attrs[INDEXING_OPERAND_BATCH].count &&
           ir_ints_find(attrs[INDEXING_WINDOW_DIMS], 0) < 0 &&
           ir_ints_find(attrs[INDEXING_COLLAPSED_DIMS], 0) >= 0;
}

/* A number that divides the windows spares their padding. */
static int64_t copies_for(int64_t operand_elements, ir_type updates) {
    int64_t least_part = max_i64(UPDATES_FOR_AN_ELEMENT * operand_elements, LARGE_SCATTER_ELEMENTS);
    int64_t most = min_i64(ir_elements(updates) / least_part, MOST_COPIES);
    most = min_i64(most, updates.dims[0]);
    if (most < FEWEST_COPIES) return 1;
    int64_t power = INT64_C(1) << (63 - __builtin_clzll((uint64_t)most));
    for (int64_t copies = power; copies >= FEWEST_COPIES && 2 * copies >= power; copies -= 2)
        if (updates.dims[0] % copies == 0) return copies;
    return power;
}

static ir_dims with_first(int64_t first, ir_ints rest, int64_t plus) {
    ir_dims list = {0};
    if (first >= 0) ir_dims_push(&list, first);
    EACH (i, rest) ir_dims_push(&list, rest.at[i] + plus);
    return list;
}

static ir_value *in_parts(ir_builder *b, ir_value *x, int64_t parts, ir_value *padding) {
    int64_t length = ceil_divide(x->type.dims[0], parts);
    ir_dims shape = with_first(parts, ir_shape(x->type), 0);
    shape.at[1] = length;
    x = ir_pad_along(b, x, padding, 0, 0, parts * length - x->type.dims[0]);
    return ir_reshape(b, x, ir_dims_view(&shape));
}

static ir_value *scatter_into_copies(ir_builder *b, const ir_node *node, ir_values operands,
                                     int64_t copies) {
    ir_op op = ir_combiner_op(node->regions[0]);
    ir_value *x = operands.at[0];
    ir_value *identity = ir_identity(b, op, x->type.dtype);
    ir_value *zero = ir_fill_int(b, ir_tensor(operands.at[1]->type.dtype, IR_NO_INTS), 0);
    /* Spare rows keep the copies' cache lines apart. What lands in them is dropped. */
    ir_dims shape = with_first(copies, ir_shape(x->type), 0);
    shape.at[1] += ceil_divide(OWNED_BYTES, ir_bytes(x->type) / x->type.dims[0]);
    ir_value *empty = ir_broadcast(b, identity, ir_dims_view(&shape), IR_NO_INTS);

    ir_dims shifted[INDEXING_ATTRS];
    ir_ints attrs[SCATTER_ATTRS] = {0};
    for (int i = 0; i < INDEXING_ATTRS; i++) {
        bool is_batch = i == INDEXING_OPERAND_BATCH || i == INDEXING_INDICES_BATCH;
        shifted[i] = with_first(is_batch ? 0 : -1, node->attrs[i], 1);
        attrs[i] = ir_dims_view(&shifted[i]);
    }
    ir_value *parts[] = {empty, in_parts(b, operands.at[1], copies, zero),
                         in_parts(b, operands.at[2], copies, identity)};
    ir_region *combiner = ir_combiner(b, op, x->type.dtype);
    ir_request request = {IR_SCATTER, {3, parts}, attrs, .region_count = 1, .regions = &combiner};
    ir_value *filled = ir_build(b, &request)->results.at[0];
    filled = ir_slice_along(b, filled, 1, 0, x->type.dims[0]);
    return ir_binary(b, op, x, ir_reduce(b, op, filled, IR_INTS(0)));
}

static bool comes_from_a_gather(const ir_value *x, int depth) {
    if (!x->node || !depth) return false;
    if (x->node->op == IR_GATHER) return true;
    ir_class op_class = ir_class_of(x->node);
    if (op_class != CLASS_ELEMENTWISE && op_class != CLASS_LAYOUT) return false;
    for (int i = 0; i < min_i64(x->node->operands.count, 3); i++)
        if (comes_from_a_gather(x->node->operands.at[i], depth - 1)) return true;
    return false;
}

bool cpu_prepare_scatter(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    enum { DEEPEST = 8 };
    ir_builder *b = rewriter->builder;
    if (node->results.count > 1) return false;
    ir_type updates = operands.at[2]->type;
    int64_t elements = ir_elements(operands.at[0]->type);
    if (ir_elements(updates) < LARGE_SCATTER_ELEMENTS || !elements) return false;

    bool may_be_copied = lists_rows(node) && !node->attrs[SCATTER_SORTED].count &&
                         updates.rank < WF_MAX_RANK - 1 &&
                         operands.at[0]->type.rank < WF_MAX_RANK &&
                         is_exact_in_any_order(ir_combiner_op(node->regions[0]), operands);
    int64_t copies = may_be_copied ? copies_for(elements, updates) : 1;
    if (copies > 1 && copies >= scatter_owners(node)) {
        results[0] = scatter_into_copies(b, node, operands, copies);
        return true;
    }
    /* Each owner computes every index, and a gather is too slow for that. */
    if (!comes_from_a_gather(operands.at[1], DEEPEST)) return false;
    ir_value *indices = build_store(b, operands.at[1]);
    results[0] = ir_rewrite_node(rewriter, node, IR_VALUES(operands.at[0], indices, operands.at[2]))
                     ->results.at[0];
    return true;
}
