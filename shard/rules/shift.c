/* Rules for ops that move elements along a dimension: slice, pad, reverse and concatenate. */
#include "shard/halo.h"

/* Ties a dimension of the first input to the same one of the result. */
static void link_shifted(op_rule *rule, int dim, op_window window) {
    int result = rule->input_count;
    int64_t size = rule_type(rule, result).dims[dim];
    int factor = rule_factor(rule, FACTOR_PASS, size);
    rule_link_reading(rule, 0, dim, factor, window);
    rule_link(rule, result, dim, factor);
}

/* Pads one dimension, by any sign, and then takes every `stride`th element. */
static ir_value *pad_and_stride(ir_builder *builder, ir_value *x, ir_value *padding, int dim,
                                op_window window, int64_t high) {
    int rank = x->type.rank;
    int64_t lows[WF_MAX_RANK] = {0}, highs[WF_MAX_RANK] = {0}, gaps[WF_MAX_RANK] = {0};
    if (window.low > 0 || high > 0 || window.dilation > 1) {
        lows[dim] = window.low;
        highs[dim] = high;
        gaps[dim] = window.dilation - 1;
        x = ir_pad(builder, x, padding, (ir_ints){rank, lows}, (ir_ints){rank, highs},
                   (ir_ints){rank, gaps});
        window.low = high = 0;
    }
    int64_t starts[WF_MAX_RANK], limits[WF_MAX_RANK], strides[WF_MAX_RANK];
    for (int d = 0; d < rank; d++) {
        starts[d] = d == dim ? -window.low : 0;
        limits[d] = x->type.dims[d] + (d == dim ? high : 0);
        strides[d] = d == dim ? window.stride : 1;
    }
    return ir_slice(builder, x, (ir_ints){rank, starts}, (ir_ints){rank, limits},
                    (ir_ints){rank, strides});
}

static void shift_dimension(local_op *op, op_link link, ir_value *padding) {
    op_window window = *link.window;
    int64_t size = op->inputs[0]->type.dims[link.dim], positions = op->types[0].dims[link.dim];
    int64_t high = (positions - 1) * window.stride - window.low - (size - 1) * window.dilation;
    if (local_factor_axis(op, link.factor).digits.count) {
        const halo *range = halo_exchange(op, 0, link, padding);
        window.low = range->low;
        window.dilation = range->dilation;
        high = range->high;
    }
    op->inputs[0] =
        pad_and_stride(op->out->builder, op->inputs[0], padding, link.dim, window, high);
}

/* One row of a cut dimension: its holder gives it, and the others give nothing. */
static void pick_row(local_op *op, op_link link) {
    device_builder *out = op->out;
    device_axis axis = local_factor_axis(op, link.factor);
    int64_t row = op->node->attrs[SLICE_STARTS].at[link.dim];
    int64_t block = op->inputs[0]->type.dims[link.dim];
    ir_value *x =
        ir_slice_along(out->builder, op->inputs[0], link.dim, row % block, row % block + 1);
    if (axis.digits.count) {
        ir_value *holds =
            device_within(out, device_offset(out, axis, 1), row / block, row / block + 1);
        x = device_keep(out, holds, 0, x, device_neutral(out, IR_ADD, x->type.dtype));
    }
    op->inputs[0] = x;
}

/* Dimensions that shrink for free go before the halos, and those that grow after them. */
static void local_shift(local_op *op) {
    enum { SHRINKS, IS_CUT, GROWS };
    const op_term *input = &op->rule->terms.at[0];
    ir_value *padding = op->rule->input_count > 1 ? op->inputs[1] : NULL;
    for (int turn = SHRINKS; turn <= GROWS; turn++)
        EACH (i, input->links) {
            op_link link = input->links.at[i];
            op_factor factor = op->rule->factors.at[link.factor];
            if (factor.role == FACTOR_LOOKUP && turn == SHRINKS) pick_row(op, link);
            int own_turn = local_factor_axis(op, link.factor).digits.count   ? IS_CUT
                           : factor.size > input->value->type.dims[link.dim] ? GROWS
                                                                             : SHRINKS;
            if (link.window && own_turn == turn) shift_dimension(op, link, padding);
        }
    op->results[0] = op->inputs[0];
}

static op_window pad_window(const ir_node *pad, int dim) {
    return (op_window){.stride = 1,
                       .extent = 1,
                       .low = pad->attrs[PAD_LOW].at[dim],
                       .dilation = pad->attrs[PAD_INTERIOR].at[dim] + 1};
}

void rule_for_pad(op_rule *rule) {
    for (int d = 0; d < rule_type(rule, 0).rank; d++)
        link_shifted(rule, d, pad_window(rule->node, d));
    rule->carries_terms = true;
    rule->local = local_shift;
}

static void look_through(op_rule *rule, ir_values inputs) {
    op_rule direct = rule_begin(rule->memory, inputs, rule->node->results);
    rule->terms = direct.terms;
    rule->input_count = direct.input_count;
    rule->looks_through = true;
}

/* A slice of a pad, which is how stencils are written, reads the pad's operand. The padded array's
 * blocks would line up with neither. */
void rule_for_slice(op_rule *rule) {
    const ir_node *node = rule->node, *pad = node->operands.at[0]->node;
    if (pad && (pad->op != IR_PAD || !ir_elements(pad->operands.at[0]->type))) pad = NULL;
    if (pad) look_through(rule, pad->operands);
    ir_type from = rule_type(rule, 0), to = node->results.at[0]->type;
    for (int d = 0; d < from.rank; d++) {
        op_window window = pad ? pad_window(pad, d) : (op_window){.extent = 1, .dilation = 1};
        window.low -= node->attrs[SLICE_STARTS].at[d];
        window.stride = to.dims[d] > 1 ? node->attrs[SLICE_STRIDES].at[d] : 1;
        if (!pad && to.dims[d] == 1 && from.dims[d] > 1)
            rule_link(rule, 0, d, rule_factor(rule, FACTOR_LOOKUP, from.dims[d]));
        else
            link_shifted(rule, d, window);
    }
    rule->linear = !pad;
    rule->local = local_shift;
    rule->work = (double)ir_elements(to);
}

static void local_reverse(local_op *op) {
    EACH (i, op->rule->terms.at[0].links) {
        op_link link = op->rule->terms.at[0].links.at[i];
        if (local_reads_neighbours(op, link)) halo_exchange(op, 0, link, NULL);
    }
    local_rebuild(op, NULL);
}

void rule_for_reverse(op_rule *rule) {
    ir_type type = rule_type(rule, 0);
    for (int d = 0; d < type.rank; d++) {
        if (ir_ints_find(rule->node->attrs[REVERSE_DIMENSIONS], d) < 0)
            rule_tie(rule, FACTOR_PASS, d);
        else
            link_shifted(rule, d, (op_window){-1, 1, 1 - type.dims[d], 1, false});
    }
    rule->carries_terms = true;
    rule->local = local_reverse;
}

/* A part that is a single row is whole on every device, and is kept where it belongs. */
static ir_value *with_row(local_op *op, ir_value *row, int dim, int64_t place, ir_value *joined) {
    device_builder *out = op->out;
    ir_type type = op->types[0];
    ir_dims same = ir_dims_range(0, type.rank);
    row = ir_broadcast(out->builder, row, ir_shape(type), ir_dims_view(&same));
    if (!joined) return row;
    ir_value *offset =
        device_offset(out, local_dim_axis(op, op->rule->input_count, dim), type.dims[dim]);
    ir_value *positions = device_count_from(out, offset, type.dims[dim]);
    return device_keep(out, device_within(out, positions, place, place + 1), dim, row, joined);
}

/* Along a cut dimension, each part in turn is laid over the ones before. */
static void local_concatenate(local_op *op) {
    const op_rule *rule = op->rule;
    int dim = (int)ir_attr(op->node, CONCATENATE_DIMENSION);
    if (!rule->looks_through && !local_dim_axis(op, rule->input_count, dim).digits.count) {
        local_rebuild(op, NULL);
        return;
    }
    ir_value *joined = NULL;
    int64_t place = 0;
    for (int t = 0; t < rule->input_count; t++) {
        int64_t size = rule_type(rule, t).dims[dim];
        if (size == 1) joined = with_row(op, op->inputs[t], dim, place, joined);
        if (size > 1) {
            op_link link = rule->terms.at[t].links.at[rule->terms.at[t].links.count - 1];
            if (link.window) halo_exchange(op, t, link, joined);
            joined = op->inputs[t];
        }
        place += size;
    }
    op->results[0] = joined;
}

/* Whether the value is source[start:...] in one dimension, and all of it in the others. */
static bool is_run_of(const ir_value *value, const ir_value *source, int dim, int64_t start) {
    if (!ir_is(value, IR_SLICE) || value->node->operands.at[0] != source) return false;
    for (int d = 0; d < source->type.rank; d++)
        if (value->node->attrs[SLICE_STRIDES].at[d] != 1 ||
            value->node->attrs[SLICE_STARTS].at[d] != (d == dim ? start : 0))
            return false;
    return true;
}

/* The array that a concatenation of its tail and its head rolls round, or NULL. */
static ir_value *rolled_array(const ir_node *node, int dim) {
    if (node->operands.count != 2 || !ir_is(node->operands.at[0], IR_SLICE)) return NULL;
    ir_value *tail = node->operands.at[0], *head = node->operands.at[1];
    ir_value *source = tail->node->operands.at[0];
    bool rolls = ir_type_equal(source->type, node->results.at[0]->type) &&
                 is_run_of(head, source, dim, 0) &&
                 is_run_of(tail, source, dim, head->type.dims[dim]);
    return rolls ? source : NULL;
}

void rule_for_concatenate(op_rule *rule) {
    const ir_node *node = rule->node;
    int dim = (int)ir_attr(node, CONCATENATE_DIMENSION);
    ir_type type = node->results.at[0]->type;
    if (!ir_elements(type)) return;
    ir_value *rolled = rolled_array(node, dim);
    if (rolled) look_through(rule, IR_VALUES(rolled));
    for (int d = 0; d < type.rank; d++)
        if (d != dim) rule_tie(rule, FACTOR_PASS, d);
    int joined = rule_factor(rule, FACTOR_PASS, type.dims[dim]);
    rule->factors.at[joined].even = rolled;
    rule->factors.at[joined].most = type.dims[dim];
    rule_link(rule, rule->input_count, dim, joined);
    op_window window = {1, 1, rolled ? -node->operands.at[1]->type.dims[dim] : 0, 1, rolled};
    for (int t = 0; t < rule->input_count; t++) {
        if (rule_type(rule, t).dims[dim] > 1) rule_link_reading(rule, t, dim, joined, window);
        window.low += rule_type(rule, t).dims[dim];
    }
    rule->carries_terms = true;
    rule->local = local_concatenate;
}
