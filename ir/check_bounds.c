/* The checked mode. An op that would move a start to fit, or drop an update, first tests whether it
 * has to, and then calls weft.fail. */
#include "ir/call.h"
#include "ir/passes.h"

/* Sizes are operands of the call and no part of its text, so that programs for several sizes stay
 * alike. */
static void fail_outside(ir_builder *b, const ir_node *node, int axis, ir_value *starts,
                         int64_t last) {
    arena *memory = b->module->memory;
    if (!ir_elements(starts->type)) return;
    ir_dims all = ir_dims_range(0, starts->type.rank);
    starts = ir_convert(b, starts, WF_I64);
    ir_value *lowest = ir_reduce(b, IR_MINIMUM, starts, ir_dims_view(&all));
    ir_value *highest = ir_reduce(b, IR_MAXIMUM, starts, ir_dims_view(&all));
    ir_value *limit = ir_fill_int(b, lowest->type, last);
    ir_value *is_low = ir_compare(b, IR_LT, lowest, ir_fill_int(b, lowest->type, 0));
    ir_value *is_outside = ir_binary(b, IR_OR, is_low, ir_compare(b, IR_GT, highest, limit));
    ir_value *worst = ir_select(b, is_low, lowest, highest);

    ir_location line = node->location;
    const char *place = line.file ? arena_format(memory, "%s:%d: ", line.file, line.line) : "";
    const char *message = arena_format(memory, "%s%s is out of range along axis %d", place,
                                       strchr(ir_ops[node->op].name, '.') + 1, axis);
    ir_region *branches[2];
    for (int fails = 0; fails < 2; fails++) {
        ir_begin_region(b);
        ir_call call = {"weft.fail", message, strlen(message), .is_ordered = true};
        if (fails) ir_build_call(b, &call, IR_VALUES(worst, limit), 0, NULL);
        branches[fails] = ir_end_region(b, (ir_values){0});
    }
    ir_build(b, &(ir_request){IR_CASE, IR_VALUES(ir_convert(b, is_outside, WF_I32)),
                              .region_count = 2, .regions = branches});
}

/* The size of a scatter's window along each dimension of its operand. */
static ir_dims scatter_window(const ir_node *node) {
    ir_type updates = node->operands.at[node->operands.count - 1]->type;
    ir_dims sizes = ir_dims_filled(node->operands.at[0]->type.rank, 1);
    int next = 0;
    EACH (d, sizes)
        if (ir_ints_find(node->attrs[INDEXING_COLLAPSED_DIMS], d) < 0 &&
            ir_ints_find(node->attrs[INDEXING_OPERAND_BATCH], d) < 0)
            sizes.at[d] = updates.dims[node->attrs[INDEXING_WINDOW_DIMS].at[next++]];
    return sizes;
}

static void check_indices(ir_builder *b, const ir_node *node, ir_value *indices, ir_ints window) {
    int vector = (int)ir_attr(node, INDEXING_VECTOR_DIM);
    EACH (i, node->attrs[INDEXING_INDEX_MAP]) {
        int axis = (int)node->attrs[INDEXING_INDEX_MAP].at[i];
        ir_value *starts = indices;
        if (vector < indices->type.rank) starts = ir_slice_along(b, indices, vector, i, i + 1);
        fail_outside(b, node, axis, starts,
                     node->operands.at[0]->type.dims[axis] - window.at[axis]);
    }
}

static void check_starts(ir_builder *b, const ir_node *node, ir_values operands, ir_ints window) {
    EACH (d, window)
        fail_outside(b, node, d, operands.at[operands.count - window.count + d],
                     operands.at[0]->type.dims[d] - window.at[d]);
}

static bool add_checks(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    (void)results;
    ir_builder *b = rewriter->builder;
    if (node->op == IR_DYNAMIC_SLICE)
        check_starts(b, node, operands, node->attrs[DYNAMIC_SLICE_SIZES]);
    if (node->op == IR_DYNAMIC_UPDATE_SLICE)
        check_starts(b, node, operands, ir_shape(operands.at[1]->type));
    if (node->op == IR_GATHER)
        check_indices(b, node, operands.at[1], node->attrs[GATHER_SLICE_SIZES]);
    if (node->op == IR_SCATTER) {
        ir_dims window = scatter_window(node);
        check_indices(b, node, operands.at[node->results.count], ir_dims_view(&window));
    }
    return false;
}

/* Dead nodes go first, since a check is an effect and would keep them. */
ir_module *ir_check_bounds(const ir_module *module) {
    return ir_rewrite(ir_canonicalize(module), add_checks, NULL);
}
