/* Lowering of reduce_window: a scan if it is cumulative, and else a reduction of a view. */
#include "codegen/lower/reduction.h"

#include "ir/query.h"
#include "support/integer.h"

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
    ir_value *blocks = cut_into_blocks(b, x, nothing, along, length);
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
    return (ir_values){1, copy_values(how, IR_VALUES(sums))};
}

bool lower_reduce_window(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    ir_builder *b = rewriter->builder;
    combiner how = combiner_for(rewriter, node);
    operands = widen_for_combining(&how, operands);
    int along;
    bool reverse;
    if (ir_is_cumulative(node, &along, &reverse))
        return give_narrowed(b, node, scan(&how, operands, along, reverse), results);
    ir_value **windows = copy_values(&how, operands);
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
