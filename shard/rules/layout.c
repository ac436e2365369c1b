/* Rules for ops that need no other device's elements: sources, rearrangements and batches. */
#include "ir/expand/spectral.h"
#include "ir/query.h"
#include "ir/scalar.h"
#include "shard/device.h"
#include "support/integer.h"

#include <math.h>

static void local_iota(local_op *op) {
    ir_builder *builder = op->out->builder;
    ir_type type = op->types[0], counted = type;
    int dim = (int)ir_attr(op->node, IOTA_DIMENSION);
    device_axis axis = local_dim_axis(op, 0, dim);
    if (!dtype_is(type.dtype, KIND_INTEGER)) counted.dtype = op->out->index_dtype;
    ir_value *offset = device_offset(op->out, axis, type.dims[dim]);
    offset = ir_broadcast(builder, ir_convert(builder, offset, counted.dtype), ir_shape(type),
                          IR_NO_INTS);
    ir_value *positions = ir_binary(builder, IR_ADD, ir_iota(builder, counted, dim), offset);
    op->results[0] = ir_convert(builder, positions, type.dtype);
}

void rule_for_iota(op_rule *rule) {
    rule_tie_all(rule);
    rule->local = local_iota;
}

static bool is_spread_float(const ir_value *value) {
    bool is_spread = ir_is(value, IR_BROADCAST) && !value->node->operands.at[0]->type.rank;
    return dtype_is(value->type.dtype, KIND_FLOAT) && (is_spread || ir_splat_element(value));
}

/* Times infinity or over zero, terms may give NaN where their sum gives infinity. */
static void scale_terms_by(op_rule *rule, int factor) {
    const ir_value *value = rule->node->operands.at[factor];
    const void *element = ir_splat_element(value);
    rule->whole_inputs = 1U << factor;
    rule->may_lose_infinity = !element || !isnormal(scalar_to_double(value->type.dtype, element));
}

void rule_for_elementwise(op_rule *rule) {
    const ir_node *node = rule->node;
    ir_value *const *operands = node->operands.at;
    rule_tie_all(rule);
    switch (node->op) {
    case IR_ADD: rule->linear = true; break;
    case IR_SUBTRACT:
    case IR_NEGATE: rule->carries_terms = true; break;
    case IR_CONVERT:
        rule->carries_terms = dtype_is(operands[0]->type.dtype, KIND_INEXACT) &&
                              dtype_is(rule_type(rule, 1).dtype, KIND_INEXACT);
        break;
    case IR_SELECT: rule->whole_inputs = 1 << 0; break;
    case IR_MULTIPLY:
    case IR_DIVIDE:
        if (is_spread_float(operands[1]))
            scale_terms_by(rule, 1);
        else if (node->op == IR_MULTIPLY && is_spread_float(operands[0]))
            scale_terms_by(rule, 0);
        break;
    default: break;
    }
    if (rule->whole_inputs) rule->carries_terms = true;
}

void rule_for_broadcast(op_rule *rule) {
    ir_type from = rule_type(rule, 0), to = rule_type(rule, 1);
    for (int d = 0; d < to.rank; d++) {
        int factor = rule_factor(rule, FACTOR_PASS, to.dims[d]);
        int source = ir_ints_find(rule->node->attrs[BROADCAST_DIMENSIONS], d);
        rule_link(rule, 1, d, factor);
        if (source >= 0 && from.dims[source] == to.dims[d]) rule_link(rule, 0, source, factor);
    }
    rule->linear = ir_elements(from) == ir_elements(to);
}

void rule_for_transpose(op_rule *rule) {
    ir_ints permutation = rule->node->attrs[TRANSPOSE_PERMUTATION];
    EACH (d, permutation) {
        int factor = rule_factor(rule, FACTOR_PASS, rule_type(rule, 1).dims[d]);
        rule_link(rule, 0, (int)permutation.at[d], factor);
        rule_link(rule, 1, d, factor);
    }
    rule->linear = true;
}

/* Walks both shapes from the major end. Where what is left of two dimensions has no common divisor,
 * nothing can be cut until the shapes meet again. */
void rule_for_reshape(op_rule *rule) {
    ir_type types[] = {rule_type(rule, 0), rule_type(rule, 1)};
    int dims[] = {-1, -1};
    int64_t left[] = {1, 1};
    rule->linear = true;
    for (;;) {
        for (int t = 0; t < 2; t++)
            while (left[t] == 1 && dims[t] + 1 < types[t].rank) left[t] = types[t].dims[++dims[t]];
        if (left[0] == 1) return;
        int64_t common = gcd_i64(left[0], left[1]);
        int factor = common > 1 ? rule_factor(rule, FACTOR_PASS, common) : NO_FACTOR;
        for (int t = 0; t < 2 && common > 1; t++) {
            rule_link(rule, t, dims[t], factor);
            rule->factors.at[factor].even |= common != types[t].dims[dims[t]];
            left[t] /= common;
        }
        if (left[0] == 1 || left[1] == 1) continue;
        while (left[0] != left[1]) {
            int smaller = left[1] < left[0];
            left[smaller] *= types[smaller].dims[++dims[smaller]];
        }
        left[0] = left[1] = 1;
    }
}

static bool is_batch_dim(const ir_node *node, int dim) {
    int rank = node->operands.at[0]->type.rank;
    switch (node->op) {
    case IR_SORT: return dim != ir_attr(node, SORT_DIMENSION);
    case IR_FFT: return dim < rank - node->attrs[FFT_LENGTHS].count;
    case IR_BITCAST_RESIZE: return dim < node->results.at[0]->type.rank;
    case IR_TRIDIAGONAL_SOLVE: return dim < rank - 1;
    default: return dim < rank - 2; /* a batch of matrices */
    }
}

void rule_for_batched(op_rule *rule) {
    for (int d = 0; d < rule_type(rule, 0).rank; d++)
        if (is_batch_dim(rule->node, d)) rule_tie(rule, FACTOR_PASS, d);
}

/* LAPACK takes one matrix at a time. Of any other function nothing is known. */
void rule_for_call(op_rule *rule) {
    if (!is_lapack_call(rule->node) || !rule->node->operands.count) return;
    ir_type matrices = rule_type(rule, 0);
    EACH (t, rule->terms)
        for (int d = 0; d < matrices.rank - 2; d++)
            if (d >= rule_type(rule, t).rank || rule_type(rule, t).dims[d] != matrices.dims[d])
                return; /* the call will fail */
    rule_for_batched(rule);
}

/* Each right-hand side is solved alone. They are the last operand, and give the last result. */
static void tie_sides(op_rule *rule, bool are_columns) {
    int operand = rule->input_count - 1;
    ir_type sides = rule_type(rule, operand);
    int dim = sides.rank - (are_columns ? 1 : 2);
    int factor = rule_factor(rule, FACTOR_PASS, sides.dims[dim]);
    rule_link(rule, operand, dim, factor);
    rule_link(rule, rule->terms.count - 1, dim, factor);
}

void rule_for_solve(op_rule *rule) {
    rule_for_batched(rule);
    tie_sides(rule, ir_attr(rule->node, SOLVE_LEFT_SIDE));
}

/* A block of columns would not know where the diagonal is. */
void rule_for_reflect(op_rule *rule) {
    rule_for_batched(rule);
    if (!ir_attr(rule->node, REFLECT_TRIANGULAR)) tie_sides(rule, true);
}

void rule_for_tridiagonal(op_rule *rule) {
    rule_for_batched(rule);
    tie_sides(rule, true);
}

/* A collective that the user wrote, in a region that leaves some axes to us. */
void rule_for_collective(op_rule *rule) {
    const ir_node *node = rule->node;
    for (int d = 0; node->operands.count == 1 && d < rule_type(rule, 0).rank; d++) {
        bool changed = false;
        for (int i = 0; node->op != IR_PERMUTE && i < ir_ops[node->op].attrs; i++)
            changed |= ir_attr(node, i) == d;
        if (!changed) rule_tie(rule, FACTOR_PASS, d);
    }
}
