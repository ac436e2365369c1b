/* Lowering of reduce_window: a scan if it is cumulative, and else reductions of views. */
#include "codegen/lower/reduction.h"

#include "codegen/schedule.h"
#include "ir/query.h"
#include "support/integer.h"

/* Windows over an input that is already padded. */
typedef struct {
    ir_dims sizes, strides, dilations;
    ir_dims counts; /* of windows: the result's shape */
} windows;

static ir_value *padded_input(ir_builder *b, const ir_node *node, ir_value *x, ir_value *init) {
    ir_dims interior = ir_dims_of(node->attrs[WINDOW_BASE_DILATIONS]);
    EACH (d, interior) interior.at[d]--;
    return ir_pad(b, x, init, node->attrs[WINDOW_PAD_LOW], node->attrs[WINDOW_PAD_HIGH],
                  ir_dims_view(&interior));
}

/* The window's dimensions come after the result's. Those of size 1 are left out, so that the two
 * fit within the limit on rank. */
static ir_value *view_of(ir_builder *b, ir_value *x, const windows *plan) {
    int64_t dims[2 * WF_MAX_RANK];
    int64_t sources[2 * WF_MAX_RANK];
    int64_t steps[2 * WF_MAX_RANK];
    int rank = 0;
    for (int within = 0; within < 2; within++)
        EACH (d, plan->counts) {
            dims[rank] = within ? plan->sizes.at[d] : plan->counts.at[d];
            sources[rank] = d;
            steps[rank] = within ? plan->dilations.at[d] : plan->strides.at[d];
            rank += dims[rank] > 1;
        }
    ir_ints view[VIEW_ATTRS] = {{rank, sources}, {rank, steps}};
    return build_lowered(b, IR_VIEW, IR_VALUES(x), view, (ir_type){x->type.dtype, rank, dims});
}

static ir_values reduce_each_window(const combiner *how, ir_values operands, const windows *plan) {
    ir_builder *b = how->rewriter->builder;
    ir_value **values = copy_values(how, operands);
    for (int i = 0; i < operands.count / 2; i++) values[i] = view_of(b, values[i], plan);
    int kept = 0;
    EACH (d, plan->counts) kept += plan->counts.at[d] > 1;
    ir_dims dimensions = ir_dims_range(kept, values[0]->type.rank);
    ir_ints attrs = ir_dims_view(&dimensions);
    ir_values reduced =
        build_combining(how, IR_REDUCE, (ir_values){operands.count, values}, &attrs);
    EACH (i, reduced) values[i] = ir_reshape(b, reduced.at[i], ir_dims_view(&plan->counts));
    return (ir_values){reduced.count, values};
}

/* Whether the windows overlap so much that they should share partial results, which are stored. */
static bool is_worth_passes(const windows *plan, const ir_value *x) {
    enum { MOST_READS = 12 /* of each element */, LITTLE_WORK = 1 << 12 /* reads in all */ };
    double reads = 1;
    EACH (d, plan->sizes) reads *= (double)plan->sizes.at[d] * (double)plan->counts.at[d];
    return reads > LITTLE_WORK && reads > MOST_READS * (double)ir_elements(x->type);
}

/* Windows along one dimension of x, and single elements along the others. */
static windows windows_along(const ir_value *x, int along, int64_t size, int64_t stride,
                             int64_t dilation, int64_t count) {
    ir_dims ones = ir_dims_filled(x->type.rank, 1);
    windows plan = {ones, ones, ones, ir_dims_of(ir_shape(x->type))};
    plan.sizes.at[along] = size;
    plan.strides.at[along] = stride;
    plan.dilations.at[along] = dilation;
    plan.counts.at[along] = count;
    return plan;
}

static ir_value *reduce_in_passes(const combiner *how, ir_value *x, ir_value *init, windows plan);

/* A long window is made of short runs, which are reduced first, and perhaps a few more elements. */
static ir_value *reduce_by_runs(const combiner *how, ir_value *x, ir_value *init, windows plan,
                                int along) {
    enum { LONGEST_RUN = 8, SHORTEST_RUN = 3 };
    ir_builder *b = how->rewriter->builder;
    ir_value *nothing = ir_identity(b, how->op, x->type.dtype);
    int64_t size = plan.sizes.at[along], dilation = plan.dilations.at[along];
    int64_t run = LONGEST_RUN;
    for (int64_t other = LONGEST_RUN - 1; other >= SHORTEST_RUN; other--)
        if (size % other < size % run) run = other;
    int64_t length = x->type.dims[along];
    ir_value *runs = reduce_in_passes(
        how, x, nothing, windows_along(x, along, run, 1, dilation, length - (run - 1) * dilation));
    windows of_runs = plan;
    of_runs.sizes.at[along] = size / run;
    of_runs.dilations.at[along] = run * dilation;
    ir_value *result = reduce_in_passes(how, build_store(b, runs), init, of_runs);
    if (size % run == 0) return result;
    plan.sizes.at[along] = size % run;
    ir_value *rest = ir_slice_along(b, x, along, size / run * run * dilation, length);
    return ir_binary(b, how->op, result, reduce_in_passes(how, rest, nothing, plan));
}

/* A dimension at a time, so that a box of n by n takes 2 n steps, and a long window fewer still. */
static ir_value *reduce_in_passes(const combiner *how, ir_value *x, ir_value *init, windows plan) {
    if (!is_worth_passes(&plan, x)) return reduce_each_window(how, IR_VALUES(x, init), &plan).at[0];
    int first = 0, last = plan.sizes.count - 1;
    while (plan.sizes.at[first] == 1) first++;
    while (plan.sizes.at[last] == 1) last--;
    if (first == last) return reduce_by_runs(how, x, init, plan, first);
    x = reduce_in_passes(how, x, ir_identity(how->rewriter->builder, how->op, x->type.dtype),
                         windows_along(x, first, plan.sizes.at[first], plan.strides.at[first],
                                       plan.dilations.at[first], plan.counts.at[first]));
    plan.sizes.at[first] = plan.strides.at[first] = 1;
    return reduce_in_passes(how, build_store(how->rewriter->builder, x), init, plan);
}

static ir_values scan(const combiner *how, ir_values operands, int along, bool reverse);

/* What changes no element that it is combined with. Of an unknown reducer, that is its init. */
static ir_value *neutral_for(const combiner *how, ir_value *init) {
    ir_builder *b = how->rewriter->builder;
    if (how->op == IR_OP_COUNT) return init;
    if (how->op == IR_ADD) return ir_fill_float(b, init->type, -0.0);
    return ir_identity(b, how->op, init->type.dtype);
}

/* The total of the blocks before each, spread over it. `blocks` are operands with neutral inits. */
static ir_values totals_before(const combiner *how, ir_values blocks, ir_value *const *inits,
                               int along, bool reverse) {
    ir_builder *b = how->rewriter->builder;
    ir_ints shape = ir_shape(blocks.at[0]->type);
    ir_values sums = reduce_in_blocks(how, blocks, IR_INTS(along + 1), true);
    ir_value **shifted = copy_values(how, blocks);
    EACH (i, sums) {
        ir_value *nothing = blocks.at[sums.count + i];
        shifted[i] = ir_pad_along(b, sums.at[i], nothing, along, !reverse, reverse);
        shifted[i] = ir_slice_along(b, shifted[i], along, reverse, shape.at[along] + reverse);
        shifted[sums.count + i] = inits[i];
    }
    ir_values before = scan(how, (ir_values){blocks.count, shifted}, along, reverse);
    ir_dims places = ir_dims_range(0, shape.count - 1);
    for (int d = along + 1; d < places.count; d++) places.at[d]++;
    ir_value **spread = copy_values(how, before);
    EACH (i, before) spread[i] = ir_broadcast(b, before.at[i], shape, ir_dims_view(&places));
    return (ir_values){before.count, spread};
}

static ir_values build_scan(const combiner *how, ir_values operands, int along, bool reverse) {
    return build_combining(how, IR_CUMULATIVE, operands,
                           (ir_ints[]){IR_INTS(along), IR_INTS(reverse)});
}

/* Each block is scanned by itself, and raised by the total of the blocks before it. */
static ir_values scan_in_blocks(const combiner *how, ir_values operands, int along, bool reverse,
                                int64_t length) {
    ir_builder *b = how->rewriter->builder;
    int count = operands.count / 2;
    ir_value **cut = copy_values(how, operands);
    for (int i = 0; i < count; i++) {
        cut[count + i] = neutral_for(how, operands.at[count + i]);
        cut[i] = cut_into_blocks(b, cut[i], cut[count + i], along, length);
    }
    ir_values blocks = {operands.count, cut};
    ir_values before = totals_before(how, blocks, operands.at + count, along, reverse);
    ir_values both =
        ir_join_values(b->module->memory, before, build_scan(how, blocks, along + 1, reverse));
    ir_dims padded = ir_dims_of(ir_shape(operands.at[0]->type));
    int64_t size = padded.at[along];
    padded.at[along] = round_up(size, length);
    ir_value **whole = copy_values(how, before);
    for (int i = 0; i < count; i++) {
        if (how->op == IR_OP_COUNT)
            whole[i] =
                apply_to_arrays(how->rewriter, how->region, how->region->results.at[i], both);
        else
            whole[i] = ir_binary(b, how->op, both.at[0], both.at[1]);
        whole[i] =
            ir_slice_along(b, ir_reshape(b, whole[i], ir_dims_view(&padded)), along, 0, size);
    }
    return (ir_values){count, whole};
}

/* The length of a scan's blocks, which bound the error of a sum and give threads something to
 * share; or 0 to leave it whole. */
static int64_t scan_block(const combiner *how, ir_type type, int along) {
    enum { LONGEST_SUM = 16384, BLOCK = 1024, FEWEST_BLOCKS = 4 };
    const codegen_target *target = target_of(how->rewriter);
    int64_t length = type.dims[along];
    if (type.rank == WF_MAX_RANK) return 0;
    if (target->schedule->reduction_block) {
        int64_t wanted = target->schedule->reduction_block(target, type, IR_INTS(along), 1);
        return length >= FEWEST_BLOCKS * wanted ? wanted : 0;
    }
    bool drifts = how->op == IR_ADD && dtype_is(type.dtype, KIND_FLOAT) && length > LONGEST_SUM;
    bool is_long = drifts || length > target->costs.lowering.serial_scan_elements;
    return is_long && how->op != IR_OP_COUNT ? BLOCK : 0;
}

static ir_values scan(const combiner *how, ir_values operands, int along, bool reverse) {
    ir_type type = operands.at[0]->type;
    int64_t wanted = scan_block(how, type, along);
    if (!wanted) return build_scan(how, operands, along, reverse);
    return scan_in_blocks(how, operands, along, reverse, block_length(type.dims[along], wanted));
}

ir_value *lower_running(ir_rewriter *rewriter, ir_op op, ir_value *x, int along) {
    ir_value *init = ir_identity(rewriter->builder, op, x->type.dtype);
    return scan(&(combiner){rewriter, op, NULL}, IR_VALUES(x, init), along, false).at[0];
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
    ir_value **padded = copy_values(&how, operands);
    EACH (i, node->results)
        padded[i] = padded_input(b, node, operands.at[i], operands.at[node->results.count + i]);
    windows plan = {ir_dims_of(node->attrs[WINDOW_SIZES]), ir_dims_of(node->attrs[WINDOW_STRIDES]),
                    ir_dims_of(node->attrs[WINDOW_DILATIONS]),
                    ir_dims_of(ir_shape(node->results.at[0]->type))};
    if (how.op != IR_OP_COUNT)
        return give_narrowed(b, node, IR_VALUES(reduce_in_passes(&how, padded[0], padded[1], plan)),
                             results);
    return give_narrowed(
        b, node, reduce_each_window(&how, (ir_values){operands.count, padded}, &plan), results);
}
