/* Rules for ops that reduce over a dimension: dot, reduce and top-k. */
#include "shard/device.h"

static void link_dot_pairs(op_rule *rule, factor_role role, ir_ints lhs, ir_ints rhs) {
    EACH (i, lhs) {
        int factor = rule_factor(rule, role, rule_type(rule, 0).dims[lhs.at[i]]);
        rule_link(rule, 0, (int)lhs.at[i], factor);
        rule_link(rule, 1, (int)rhs.at[i], factor);
        if (role == FACTOR_PASS) rule_link(rule, 2, i, factor);
    }
}

void rule_for_dot(op_rule *rule) {
    const ir_ints *attrs = rule->node->attrs;
    link_dot_pairs(rule, FACTOR_PASS, attrs[DOT_LHS_BATCH], attrs[DOT_RHS_BATCH]);
    int next = attrs[DOT_LHS_BATCH].count;
    for (int t = 0; t < 2; t++)
        for (int d = 0; d < rule_type(rule, t).rank; d++) {
            if (ir_ints_find(attrs[DOT_LHS_BATCH + t], d) >= 0 ||
                ir_ints_find(attrs[DOT_LHS_CONTRACT + t], d) >= 0)
                continue;
            int factor = rule_factor(rule, FACTOR_PASS, rule_type(rule, t).dims[d]);
            rule_link(rule, t, d, factor);
            rule_link(rule, 2, next++, factor);
        }
    link_dot_pairs(rule, FACTOR_REDUCE, attrs[DOT_LHS_CONTRACT], attrs[DOT_RHS_CONTRACT]);
    rule->widens = dtype_is_short_float(rule_type(rule, 2).dtype);
    rule->work = 2;
    EACH (f, rule->factors) rule->work *= (double)rule->factors.at[f].size;
}

static void local_widened_reduce(local_op *op) {
    ir_builder *builder = op->out->builder;
    if (op->types[0].dtype != WF_F32) {
        local_rebuild(op, NULL);
        return;
    }
    ir_region *combiner = ir_combiner(builder, op->rule->combiner, WF_F32);
    ir_value *x = ir_convert(builder, op->inputs[0], WF_F32);
    ir_value *initial = ir_convert(builder, op->inputs[1], WF_F32);
    ir_request request = {IR_REDUCE, IR_VALUES(x, initial), op->node->attrs, 1,
                          &combiner, .spmd = NULL};
    op->results[0] = ir_build(builder, &request)->results.at[0];
}

static void explain_merge(local_op *op) {
    op->out->reason = arena_format(op->out->builder->module->memory,
                                   "%s compares what each device found", op->site->name);
}

/* No collective applies an arbitrary region, so each device's results are gathered and reduced
 * again. As in the spec, the initial values are taken to be neutral. */
static void local_merged_reduce(local_op *op) {
    int count = op->node->results.count;
    ir_ints reduced = op->node->attrs[REDUCE_DIMENSIONS];
    device_axis merged = local_role_axis(op, FACTOR_MERGE);
    for (int t = 0; t < count; t++)
        EACH (i, reduced) {
            int dim = (int)reduced.at[i];
            op->inputs[t] =
                device_fill_padding(op->out, op->inputs[t], dim, local_dim_axis(op, t, dim),
                                    rule_type(op->rule, t).dims[dim], op->inputs[count + t]);
        }
    local_rebuild(op, NULL);
    if (!merged.digits.count) return;
    explain_merge(op);
    int64_t stacked[WF_MAX_RANK] = {1};
    for (int d = 0; d < op->types[0].rank; d++) stacked[d + 1] = op->types[0].dims[d];
    for (int t = 0; t < count; t++) {
        ir_value *own =
            ir_reshape(op->out->builder, op->results[t], (ir_ints){op->types[0].rank + 1, stacked});
        op->inputs[t] = device_all_gather(op->out, merged, own, 0);
    }
    local_rebuild(op, &IR_INTS(0));
}

void rule_for_reduce(op_rule *rule) {
    const ir_node *node = rule->node;
    int count = node->results.count, kept = 0;
    ir_type type = rule_type(rule, 0);
    ir_op combiner = count == 1 ? collective_combiner(node->regions[0]) : IR_OP_COUNT;
    factor_role role = combiner == IR_OP_COUNT ? FACTOR_MERGE : FACTOR_REDUCE;
    for (int d = 0; d < type.rank; d++) {
        bool reduced = ir_ints_find(node->attrs[REDUCE_DIMENSIONS], d) >= 0;
        int factor = rule_factor(rule, reduced ? role : FACTOR_PASS, type.dims[d]);
        for (int t = 0; t < count; t++) {
            rule_link(rule, t, d, factor);
            if (!reduced) rule_link(rule, 2 * count + t, kept, factor);
        }
        kept += !reduced;
    }
    if (role == FACTOR_MERGE) {
        rule->local = local_merged_reduce;
        return;
    }
    rule->combiner = combiner;
    rule->seed = 1;
    rule->widens =
        dtype_is_short_float(type.dtype) && (combiner == IR_ADD || combiner == IR_MULTIPLY);
    rule->linear = combiner == IR_ADD && !rule->widens;
    if (rule->widens) rule->local = local_widened_reduce;
}

/* x[..., places[..., i]] */
static ir_value *take_along_last(ir_builder *builder, ir_value *x, ir_value *places) {
    int rank = x->type.rank;
    int64_t leading[WF_MAX_RANK], ones[WF_MAX_RANK];
    for (int d = 0; d < rank; d++) {
        leading[d] = d;
        ones[d] = 1;
    }
    ir_ints attrs[GATHER_ATTRS] = {[INDEXING_COLLAPSED_DIMS] = IR_INTS(rank - 1),
                                   [INDEXING_OPERAND_BATCH] = {rank - 1, leading},
                                   [INDEXING_INDICES_BATCH] = {rank - 1, leading},
                                   [INDEXING_INDEX_MAP] = IR_INTS(rank - 1),
                                   [INDEXING_VECTOR_DIM] = IR_INTS(rank),
                                   [GATHER_SLICE_SIZES] = {rank, ones}};
    ir_request request = {.op = IR_GATHER, .operands = IR_VALUES(x, places), .attrs = attrs};
    return ir_build(builder, &request)->results.at[0];
}

/* The best of all are among each device's best. Ties keep their order, as blocks are gathered in
 * theirs. */
static void local_top_k(local_op *op) {
    device_builder *out = op->out;
    int last = op->types[0].rank - 1;
    int64_t block = op->inputs[0]->type.dims[last];
    device_axis merged = local_role_axis(op, FACTOR_MERGE);
    local_rebuild(op, NULL);
    if (!merged.digits.count) return;
    explain_merge(op);
    ir_value *offset =
        ir_convert(out->builder, device_offset(out, merged, block), op->types[1].dtype);
    offset = ir_broadcast(out->builder, offset, ir_shape(op->types[1]), IR_NO_INTS);
    ir_value *places = ir_binary(out->builder, IR_ADD, op->results[1], offset);
    places = device_all_gather(out, merged, places, last);
    op->inputs[0] = device_all_gather(out, merged, op->results[0], last);
    local_rebuild(op, NULL);
    op->results[1] = take_along_last(out->builder, places, op->results[1]);
}

void rule_for_top_k(op_rule *rule) {
    ir_type type = rule_type(rule, 0);
    int last = type.rank - 1;
    for (int d = 0; d < last; d++) rule_tie(rule, FACTOR_PASS, d);
    int searched = rule_factor(rule, FACTOR_MERGE, type.dims[last]);
    rule->factors.at[searched].even = true;
    rule->factors.at[searched].most = type.dims[last] / ir_attr(rule->node, TOP_K_COUNT);
    rule_link(rule, 0, last, searched);
    rule->local = local_top_k;
}
