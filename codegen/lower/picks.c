/* Rules that keep a gather or a scatter of a few elements from storing a whole array. */
#include "codegen/lower/picks.h"

#include "codegen/lower/lower.h"
#include "ir/query.h"

enum {
    SPARSE = 64,            /* elements of the array for each that is picked, at least */
    MOST_REPEATED_OPS = 12, /* that are computed again for the picked elements */
};

static bool is_elementwise_here(const ir_builder *b, const ir_value *x) {
    return x->node && ir_class_of(x->node) == CLASS_ELEMENTWISE && x->region == b->region;
}

static ir_value *gathered(ir_rewriter *rewriter, const ir_node *gather, ir_value *x,
                          ir_value *indices, int *ops_left) {
    ir_builder *b = rewriter->builder;
    if (!is_elementwise_here(b, x) || !*ops_left)
        return ir_rewrite_node(rewriter, gather, IR_VALUES(x, indices))->results.at[0];
    --*ops_left;
    ir_value *operands[3];
    EACH (i, x->node->operands)
        operands[i] = gathered(rewriter, gather, x->node->operands.at[i], indices, ops_left);
    ir_type type = ir_tensor(x->type.dtype, ir_shape(gather->results.at[0]->type));
    return build_lowered(b, x->node->op, (ir_values){x->node->operands.count, operands},
                         x->node->attrs, type);
}

bool lower_sparse_gather(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    const ir_value *old = node->operands.at[0];
    bool is_sparse = ir_elements(node->results.at[0]->type) <= ir_elements(old->type) / SPARSE;
    if (!is_sparse || ((const lowering *)rewriter->user)->uses[old->id] > 1 ||
        !is_elementwise_here(rewriter->builder, operands.at[0]))
        return false;
    results[0] =
        gathered(rewriter, node, operands.at[0], operands.at[1], &(int){MOST_REPEATED_OPS});
    return true;
}

/* Whether the elements are 0, 1, 2..., also after negative ones have been wrapped round. */
static bool counts_up(const ir_value *x) {
    while (ir_is(x, IR_RESHAPE)) x = x->node->operands.at[0];
    if (ir_is(x, IR_IOTA)) return x->type.rank == 1 && dtype_size(x->type.dtype) >= 4;
    if (!ir_is(x, IR_SELECT)) return false;
    const ir_value *test = x->node->operands.at[0], *kept = x->node->operands.at[2];
    int64_t limit;
    return ir_is(test, IR_COMPARE) && ir_attr(test->node, COMPARE_DIRECTION) == IR_LT &&
           test->node->operands.at[0] == kept && ir_splat_int(test->node->operands.at[1], &limit) &&
           limit == 0 && counts_up(kept);
}

/* The column for each row in turn, if the scatter has just that: by batching dimensions, as from
 * take_along_axis, or as x[arange(rows), columns]. Otherwise NULL. */
static ir_value *column_of_each_row(const ir_node *node, ir_values operands) {
    ir_type type = operands.at[0]->type;
    ir_value *indices = operands.at[1];
    int last = type.rank - 1;
    int64_t rows = ir_elements(type) / type.dims[last];
    if (ir_elements(operands.at[2]->type) != rows) return NULL;
    ir_dims leading = ir_dims_range(0, last);
    ir_ints map = node->attrs[INDEXING_INDEX_MAP];
    bool is_batched = ir_ints_equal(node->attrs[INDEXING_OPERAND_BATCH], ir_dims_view(&leading)) &&
                      ir_ints_equal(node->attrs[INDEXING_INDICES_BATCH], ir_dims_view(&leading));
    bool has_windows = node->attrs[INDEXING_WINDOW_DIMS].count;
    if (has_windows || rows > INT32_MAX) return NULL;
    if (is_batched && ir_ints_equal(map, IR_INTS(last))) return indices;
    bool has_pairs =
        type.rank == 2 && ir_ints_equal(map, IR_INTS(0, 1)) && ir_is(indices, IR_CONCATENATE) &&
        indices->node->operands.count == 2 &&
        ir_attr(indices->node, CONCATENATE_DIMENSION) == ir_attr(node, INDEXING_VECTOR_DIM);
    if (!has_pairs || !counts_up(indices->node->operands.at[0])) return NULL;
    return indices->node->operands.at[1];
}

bool lower_scatter_to_rows(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                           ir_value **results) {
    ir_builder *b = rewriter->builder;
    ir_value *x = operands.at[0];
    int last = x->type.rank - 1;
    ir_op op = node->results.count == 1 ? ir_combiner_op(node->regions[0]) : IR_OP_COUNT;
    if (op == IR_OP_COUNT || last < 1 || !ir_elements(x->type) || !ir_splat_element(x) ||
        x->type.dims[last] > INT32_MAX)
        return false;
    ir_value *columns = column_of_each_row(node, operands);
    if (!columns) return false;
    ir_ints shape = ir_shape(x->type), rows = {last, x->type.dims};
    ir_dims leading = ir_dims_range(0, last);
    if (dtype_size(columns->type.dtype) < 4) columns = ir_convert(b, columns, WF_I32);
    columns = ir_broadcast(b, ir_reshape(b, columns, rows), shape, ir_dims_view(&leading));
    ir_value *updates = ir_reshape(b, operands.at[2], rows);
    updates = ir_binary(b, op, ir_fill(b, updates->type, ir_splat_element(x)), updates);
    results[0] = ir_select(b, ir_compare(b, IR_EQ, ir_iota(b, columns->type, last), columns),
                           ir_broadcast(b, updates, shape, ir_dims_view(&leading)), x);
    return true;
}
