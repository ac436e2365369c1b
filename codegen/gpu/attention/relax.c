/* Takes the liberties of docs/numerics.md with a weft.attention: its factors get the types in which
 * they are multiplied, and its region loses roundings and divisions. */
#include "codegen/gpu/attention/sweep.h"

#include "codegen/lower/lower.h"
#include "codegen/lower/operand.h"
#include "codegen/lower/widening.h"
#include "ir/scalar.h"

#include <math.h>
#include <stdlib.h>

static bool subtracts_before_exp(const ir_region *region) {
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        if (node->op == IR_EXP && ir_is(node->operands.at[0], IR_SUBTRACT)) return true;
    }
    return false;
}

/* Where the program rounds a product's result but not its terms. It may have widened them for their
 * range, which f16 has only for a softmax that subtracts its maximum. */
static bool may_round_terms(const ir_rewriter *rewriter, const attention *op,
                            const attention_sink *sink, wf_dtype dtype) {
    if (dtype == WF_F16 && !subtracts_before_exp(op->region)) return false;
    return final_dtype(rewriter, sink->result) == dtype;
}

static bool may_use_tensor_cores(const ir_rewriter *rewriter, const attention *op) {
    wf_dtype dtype = op->sources.at[0].rows->type.dtype;
    const ir_node *node = op->sinks.at[0].result->node;
    if (!is_half(dtype) || op->dtype != WF_F32 || !sweeps_fit(node, target_of(rewriter), dtype))
        return false;
    EACH (i, op->sources)
        if (op->sources.at[i].rows->type.dtype != dtype ||
            op->sources.at[i].columns->type.dtype != dtype)
            return false;
    EACH (i, op->sinks) {
        const attention_sink *sink = &op->sinks.at[i];
        if (!sink->factor) continue;
        bool is_rounded =
            ir_is(sink->term, IR_CONVERT) && sink->term->node->operands.at[0]->type.dtype == dtype;
        if (sink->factor->type.dtype != dtype ||
            (!is_rounded && !may_round_terms(rewriter, op, sink, dtype)))
            return false;
    }
    return true;
}

/* A kernel reads a factor along its depth, so one that lies another way is stored first. So is one
 * that many blocks would each convert, which keeps them from copying it as they multiply. */
static ir_value *readable_factor(ir_rewriter *rewriter, ir_value *factor, bool is_read_often) {
    ir_builder *b = rewriter->builder;
    factor = unwidened(b, factor);
    contraction_operand lying =
        describe_operand(b, factor, IR_INTS(0), IR_INTS(2), target_of(rewriter));
    if (llabs(lying.depth_stride) > 1) return build_store(b, factor);
    ir_value *origin = before_rearranging(factor);
    if (!is_read_often || !ir_is(origin, IR_CONVERT)) return factor;
    return rearranged_like(b, factor, origin, build_store(b, origin));
}

/* Every sweep of an op multiplies in one way, so that all find the same scores. */
static void choose_factors(ir_rewriter *rewriter, attention *op) {
    bool has_many_rows = op->rows > FEW_ROWS, goes_by_columns = false;
    EACH (i, op->sinks) {
        attention_sink *sink = &op->sinks.at[i];
        if (sink->factor) sink->factor = readable_factor(rewriter, sink->factor, has_many_rows);
        goes_by_columns |= sink->kind == SINK_COLUMN_PRODUCT;
    }
    EACH (i, op->sources) {
        attention_source *source = &op->sources.at[i];
        source->rows = readable_factor(rewriter, source->rows, has_many_rows && goes_by_columns);
        source->columns = readable_factor(rewriter, source->columns, has_many_rows);
    }
    if (may_use_tensor_cores(rewriter, op)) return;
    EACH (i, op->sources)
        op->sources.at[i].rows = ir_convert(rewriter->builder, op->sources.at[i].rows, op->dtype);
}

typedef struct {
    scalar_copier exact;
    wf_dtype dtype;     /* the op's */
    ir_value **relaxed; /* by a scalar's number */
} relaxer;

static bool varies(const relaxer *r, const ir_value *value) {
    return origin_of(r->exact.scalars, value)->varies;
}

static ir_value *exact_and_wide(const relaxer *r, const ir_value *value) {
    return ir_convert(r->exact.b, copy_scalar(&r->exact, value), r->dtype);
}

/* Whether it is a score times constants. No mask's low number can be in it, which the op's
 * `is_exact` would follow to other bits than the terms do. */
static bool is_scaled_score(const relaxer *r, const ir_value *value) {
    if (!value->node) return origin_of(r->exact.scalars, value)->scores;
    ir_value *const *operands = value->node->operands.at;
    if (ir_is(value, IR_CONVERT)) return is_scaled_score(r, operands[0]);
    if (!ir_is(value, IR_MULTIPLY) && !ir_is(value, IR_DIVIDE)) return false;
    return ir_is(operands[1], IR_CONSTANT) && is_scaled_score(r, operands[0]);
}

static void multiply_scores_by_reciprocals(const relaxer *r, const ir_region *region) {
    const double largest_divisor = 0x1p30;
    ir_builder *b = r->exact.b;
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        const ir_value *quotient = node->results.at[0];
        if (node->op != IR_DIVIDE || !is_scaled_score(r, quotient)) continue;
        double divisor = scalar_to_double(quotient->type.dtype, node->operands.at[1]->node->data);
        if (!(fabs(divisor) < largest_divisor && fabs(divisor) > 1 / largest_divisor)) continue;
        ir_value *x = exact_and_wide(r, node->operands.at[0]);
        x = ir_binary(b, IR_MULTIPLY, x, ir_fill_float(b, x->type, 1 / divisor));
        set_copy(&r->exact, quotient, ir_convert(b, x, quotient->type.dtype));
    }
}

static ir_value *relaxed(const relaxer *r, const ir_value *value);

/* What an exponential takes keeps its roundings, but for the subtraction of a row's number. Those
 * decide the weights of large scores, and so of a row that is wholly masked. */
static ir_value *relax_exponent(const relaxer *r, const ir_value *exponent) {
    if (!ir_is(exponent, IR_SUBTRACT) || varies(r, exponent->node->operands.at[1]))
        return exact_and_wide(r, exponent);
    ir_value *x = exact_and_wide(r, exponent->node->operands.at[0]);
    return ir_binary(r->exact.b, IR_SUBTRACT, x, exact_and_wide(r, exponent->node->operands.at[1]));
}

/* NULL for an op that stays as it is. */
static ir_value *relax_operation(const relaxer *r, const ir_node *node) {
    ir_builder *b = r->exact.b;
    ir_value *const *operands = node->operands.at;
    ir_value *x;
    switch (node->op) {
    case IR_CONVERT: return relaxed(r, operands[0]);
    case IR_EXP: return ir_unary(b, IR_EXP, relax_exponent(r, operands[0]));
    case IR_NEGATE: /* as a factor, which a sweep can set apart */
        x = relaxed(r, operands[0]);
        return ir_binary(b, IR_MULTIPLY, x, ir_fill_int(b, x->type, -1));
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_MULTIPLY:
        x = relaxed(r, operands[0]);
        return ir_binary(b, node->op, x, relaxed(r, operands[1]));
    case IR_DIVIDE:
        if (varies(r, operands[1])) return NULL;
        x = exact_and_wide(r, operands[1]);
        x = ir_binary(b, IR_DIVIDE, ir_fill_int(b, x->type, 1), x);
        return ir_binary(b, IR_MULTIPLY, relaxed(r, operands[0]), x);
    case IR_SELECT: {
        ir_value *choice = copy_scalar(&r->exact, operands[0]);
        x = relaxed(r, operands[1]);
        return ir_select(b, choice, x, relaxed(r, operands[2]));
    }
    default: return NULL;
    }
}

/* In the op's type. */
static ir_value *relaxed(const relaxer *r, const ir_value *value) {
    ir_value **made = &r->relaxed[scalar_number(r->exact.scalars, value)];
    wf_dtype dtype = value->type.dtype;
    bool may_relax = dtype == r->dtype || (is_half(dtype) && r->dtype == WF_F32);
    if (!*made && may_relax && value->node && origin_of(r->exact.scalars, value)->scores)
        *made = relax_operation(r, value->node);
    if (!*made) *made = exact_and_wide(r, value);
    return *made;
}

attention relax_attention(ir_rewriter *rewriter, const ir_node *node, ir_values operands) {
    ir_builder *b = rewriter->builder;
    arena *memory = b->module->memory;
    ir_node on_new_operands = *node;
    on_new_operands.operands = operands;
    attention op = attention_of(memory, &on_new_operands), made;
    choose_factors(rewriter, &op);
    scalar_table scalars = tabulate_scalars(memory, &op);
    relaxer r = {begin_region_like(b, &op, &scalars, &made), op.dtype,
                 NEW_ARRAY(memory, ir_value *, scalars.count)};
    for (int i = 0; i < op.region->parameters.count - op.inputs.count; i++)
        set_copy(&r.exact, op.region->parameters.at[i],
                 ir_parameter(b, (ir_type){.dtype = op.dtype}));
    multiply_scores_by_reciprocals(&r, op.region);
    made.sources = op.sources;
    ir_type *types = NEW_ARRAY(memory, ir_type, op.sinks.count);
    EACH (i, op.sinks) {
        attention_sink sink = op.sinks.at[i];
        sink.term = (sink.kind == SINK_MAXIMUM ? exact_and_wide : relaxed)(&r, sink.term);
        PUSH(memory, made.sinks, sink);
        types[i] = sink.result->type;
    }
    if (op.first) {
        made.first = copy_scalar(&r.exact, op.first);
        made.end = copy_scalar(&r.exact, op.end);
        made.is_exact = copy_scalar(&r.exact, op.is_exact);
        copy_clear_range(&r.exact, &op);
    }
    return attention_of(memory, build_attention(b, &made, types));
}
