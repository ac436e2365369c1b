/* Rules for ops that slide a window: convolutions, pooling and running reductions. */
#include "ir/query.h"
#include "shard/halo.h"

/* A new factor in the given dimension of each term; -1 leaves a term out. */
static int link_across(op_rule *rule, factor_role role, int64_t size, ir_ints dims) {
    int factor = rule_factor(rule, role, size);
    EACH (t, dims)
        if (dims.at[t] >= 0) rule_link(rule, t, (int)dims.at[t], factor);
    return factor;
}

static void local_convolution(local_op *op) {
    ir_ints *attrs = local_attrs(op), input_dims = attrs[CONVOLUTION_INPUT_DIMS];
    ir_value *zero = ir_identity(op->out->builder, IR_ADD, op->inputs[0]->type.dtype);
    EACH (i, op->rule->terms.at[0].links) {
        op_link link = op->rule->terms.at[0].links.at[i];
        if (!local_reads_neighbours(op, link)) continue;
        const halo *range = halo_exchange(op, 0, link, zero);
        int spatial = ir_ints_find(input_dims, link.dim) - 2;
        local_set(attrs, CONVOLUTION_PAD_LOW, spatial, range->low);
        local_set(attrs, CONVOLUTION_PAD_HIGH, spatial, range->high);
        local_set(attrs, CONVOLUTION_INPUT_DILATIONS, spatial, range->dilation);
    }
    int64_t shards = device_axis_size(local_factor_axis(op, 0));
    for (int attr = CONVOLUTION_FEATURE_GROUPS; attr <= CONVOLUTION_BATCH_GROUPS; attr++)
        if (attrs[attr].at[0] > 1) local_set(attrs, attr, 0, attrs[attr].at[0] / shards);
    local_rebuild(op, attrs);
}

/* A kernel's gradient is a convolution whose kernel is as large as the image. There it is the
 * kernel's positions that are cut, and summed over. */
static void link_spatial(op_rule *rule, int spatial) {
    const ir_ints *attrs = rule->node->attrs;
    int dims[3];
    for (int t = 0; t < 3; t++) dims[t] = (int)attrs[CONVOLUTION_INPUT_DIMS + t].at[2 + spatial];
    int64_t taps = rule_type(rule, 1).dims[dims[1]], outputs = rule_type(rule, 2).dims[dims[2]];
    int64_t stride = attrs[CONVOLUTION_STRIDES].at[spatial];
    int64_t spacing = attrs[CONVOLUTION_KERNEL_DILATIONS].at[spatial];
    op_window window = {stride, (taps - 1) * spacing + 1, attrs[CONVOLUTION_PAD_LOW].at[spatial],
                        attrs[CONVOLUTION_INPUT_DILATIONS].at[spatial], false};
    bool sums = taps > outputs && !attrs[CONVOLUTION_REVERSAL].at[spatial];
    if (sums) {
        window.stride = spacing;
        window.extent = (outputs - 1) * stride + 1;
    }
    int factor = rule_factor(rule, sums ? FACTOR_REDUCE : FACTOR_PASS, sums ? taps : outputs);
    rule->factors.at[factor].even = sums;
    rule_link_window(rule, 0, dims[0], factor, window);
    rule_link(rule, sums ? 1 : 2, dims[sums ? 1 : 2], factor);
    rule->work *= (double)taps;
}

/* Factor 0 is the output features, or the groups of them if there are groups. */
void rule_for_convolution(op_rule *rule) {
    const ir_node *node = rule->node;
    const int64_t *input = node->attrs[CONVOLUTION_INPUT_DIMS].at;
    const int64_t *kernel = node->attrs[CONVOLUTION_KERNEL_DIMS].at;
    const int64_t *output = node->attrs[CONVOLUTION_OUTPUT_DIMS].at;
    int64_t feature_groups = ir_attr(node, CONVOLUTION_FEATURE_GROUPS);
    int64_t batch_groups = ir_attr(node, CONVOLUTION_BATCH_GROUPS);
    ir_type weights = rule_type(rule, 1), result = rule_type(rule, 2);
    int64_t grouped = feature_groups > 1 ? input[1] : batch_groups > 1 ? input[0] : -1;
    int features = link_across(rule, FACTOR_PASS,
                               grouped < 0 ? result.dims[output[1]] : feature_groups * batch_groups,
                               IR_INTS(grouped, kernel[0], output[1]));
    rule->factors.at[features].even = grouped >= 0;
    if (batch_groups == 1)
        link_across(rule, FACTOR_PASS, result.dims[output[0]], IR_INTS(input[0], -1, output[0]));
    if (feature_groups == 1)
        link_across(rule, FACTOR_REDUCE, weights.dims[kernel[1]], IR_INTS(input[1], kernel[1], -1));
    rule->work = 2 * (double)ir_elements(result) * (double)weights.dims[kernel[1]];
    for (int spatial = 0; spatial < result.rank - 2; spatial++) link_spatial(rule, spatial);
    rule->widens = dtype_is_short_float(result.dtype);
    rule->local = local_convolution;
}

static void local_reduce_window(local_op *op) {
    ir_ints *attrs = local_attrs(op);
    int count = op->node->results.count;
    for (int t = 0; t < count; t++)
        EACH (i, op->rule->terms.at[t].links) {
            op_link link = op->rule->terms.at[t].links.at[i];
            if (!local_reads_neighbours(op, link)) continue;
            const halo *range = halo_exchange(op, t, link, op->inputs[count + t]);
            local_set(attrs, WINDOW_PAD_LOW, link.dim, range->low);
            local_set(attrs, WINDOW_PAD_HIGH, link.dim, range->high);
            local_set(attrs, WINDOW_BASE_DILATIONS, link.dim, range->dilation);
        }
    local_rebuild(op, attrs);
}

/* The totals of the blocks before this device's, or after it, combined and spread along `dim`. */
static ir_value *carried_in(local_op *op, ir_value *scanned, int dim, bool reverse) {
    device_builder *out = op->out;
    ir_builder *builder = out->builder;
    device_axis axis = local_role_axis(op, FACTOR_SCAN);
    ir_op combiner = op->rule->combiner;
    int64_t last = reverse ? 0 : scanned->type.dims[dim] - 1, shards = device_axis_size(axis);
    out->reason =
        arena_format(builder->module->memory,
                     "a running reduction needs the other blocks' totals in dimension %d", dim);
    ir_value *totals =
        device_all_gather(out, axis, ir_slice_along(builder, scanned, dim, last, last + 1), dim);
    ir_value *own = ir_broadcast(builder, device_offset(out, axis, 1), IR_INTS(shards), IR_NO_INTS);
    ir_value *earlier =
        ir_compare(builder, reverse ? IR_GT : IR_LT, ir_iota(builder, own->type, 0), own);
    totals =
        device_keep(out, earlier, dim, totals, device_neutral(out, combiner, totals->type.dtype));
    int64_t others[WF_MAX_RANK];
    for (int d = 0; d < scanned->type.rank - 1; d++) others[d] = d + (d >= dim);
    return ir_broadcast(builder, ir_reduce(builder, combiner, totals, IR_INTS(dim)),
                        ir_shape(scanned->type), (ir_ints){scanned->type.rank - 1, others});
}

static void local_cumulative(local_op *op) {
    ir_builder *builder = op->out->builder;
    device_axis axis = local_role_axis(op, FACTOR_SCAN);
    int dim = 0;
    bool reverse = false;
    if (!axis.digits.count || !ir_is_cumulative(op->node, &dim, &reverse)) {
        local_rebuild(op, NULL);
        return;
    }
    ir_op combiner = op->rule->combiner;
    wf_dtype dtype = dtype_is_short_float(op->types[0].dtype) ? WF_F32 : op->types[0].dtype;
    ir_value *x = ir_convert(builder, op->inputs[0], dtype);
    ir_value *initial = ir_convert(builder, op->inputs[1], dtype);
    if (reverse)
        x = device_fill_padding(op->out, x, dim, axis, rule_type(op->rule, 0).dims[dim], initial);
    ir_ints *attrs = local_attrs(op);
    local_set(attrs, WINDOW_SIZES, dim, x->type.dims[dim]);
    local_set(attrs, reverse ? WINDOW_PAD_HIGH : WINDOW_PAD_LOW, dim, x->type.dims[dim] - 1);
    ir_region *region = ir_combiner(builder, combiner, dtype);
    ir_request request = {IR_REDUCE_WINDOW, IR_VALUES(x, initial), attrs, 1, &region, .spmd = NULL};
    x = ir_build(builder, &request)->results.at[0];
    x = ir_binary(builder, combiner, carried_in(op, x, dim, reverse), x);
    op->results[0] = ir_convert(builder, x, op->types[0].dtype);
}

static bool write_cumulative_rule(op_rule *rule) {
    const ir_node *node = rule->node;
    int dim;
    bool reverse;
    if (node->results.count != 1 || !ir_is_cumulative(node, &dim, &reverse)) return false;
    ir_op combiner = collective_combiner(node->regions[0]);
    if (combiner == IR_OP_COUNT || !is_harmless_seed(combiner, node->operands.at[1])) return false;
    for (int d = 0; d < rule_type(rule, 0).rank; d++)
        rule_tie(rule, d == dim ? FACTOR_SCAN : FACTOR_PASS, d);
    rule->combiner = combiner;
    rule->local = local_cumulative;
    return true;
}

void rule_for_reduce_window(op_rule *rule) {
    if (write_cumulative_rule(rule)) return;
    const ir_ints *attrs = rule->node->attrs;
    int count = rule->node->results.count;
    ir_type result = rule_type(rule, 2 * count);
    for (int d = 0; d < result.rank; d++) {
        op_window window = {attrs[WINDOW_STRIDES].at[d],
                            (attrs[WINDOW_SIZES].at[d] - 1) * attrs[WINDOW_DILATIONS].at[d] + 1,
                            attrs[WINDOW_PAD_LOW].at[d], attrs[WINDOW_BASE_DILATIONS].at[d], false};
        int factor = rule_factor(rule, FACTOR_PASS, result.dims[d]);
        for (int t = 0; t < count; t++) {
            rule_link_reading(rule, t, d, factor, window);
            rule_link(rule, 2 * count + t, d, factor);
        }
    }
    rule->local = local_reduce_window;
}

/* Only dimensions in which no window crosses from one block to the next can be cut. */
void rule_for_select_and_scatter(op_rule *rule) {
    const ir_ints *attrs = rule->node->attrs;
    ir_type operand = rule_type(rule, 0), source = rule_type(rule, 1);
    for (int d = 0; d < operand.rank; d++) {
        int64_t stride = attrs[WINDOW_STRIDES].at[d];
        if (attrs[WINDOW_SIZES].at[d] > stride || attrs[WINDOW_PAD_LOW].at[d] ||
            attrs[WINDOW_PAD_HIGH].at[d] || operand.dims[d] != source.dims[d] * stride)
            continue;
        int factor = link_across(rule, FACTOR_PASS, source.dims[d], IR_INTS(d, d, -1, d));
        rule->factors.at[factor].even = stride > 1;
    }
}
