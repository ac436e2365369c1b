/* A gradient sums each row's weights times (cotangent . value). That is the cotangent times the
 * result of the forward pass, which saves a sweep with two products. */
#include "codegen/gpu/attention/sweep.h"

#include "codegen/lower/widening.h"

#include <string.h>

enum { MOST_STEPS = 400 }; /* of a search through a region */

/* An op of the module that is being lowered. */
typedef struct {
    attention op;
    scalar_table scalars;
} old_op;

/* A term that is exp(x - shift), perhaps times a score, times and over numbers of its row. */
typedef struct {
    const ir_value *x, *shift, *score;
    value_list multipliers, divisors;
    bool is_negated;
    bool is_rounded; /* somewhere, to 16 bits */
    int steps;
} weighted_term;

static old_op read_op(arena *memory, const ir_node *node) {
    old_op made = {attention_of(memory, node)};
    made.scalars = tabulate_scalars(memory, &made.op);
    return made;
}

static bool varies(const old_op *in, const ir_value *value) {
    return origin_of(&in->scalars, value)->varies;
}

static bool take_apart(arena *memory, const old_op *in, const ir_value *value,
                       weighted_term *term) {
    if (term->steps++ > MOST_STEPS || !dtype_is(value->type.dtype, KIND_FLOAT)) return false;
    term->is_rounded |= value->type.dtype != in->op.dtype;
    if (!varies(in, value)) {
        PUSH(memory, term->multipliers, value);
        return true;
    }
    if (!value->node) {
        if (term->score) return false;
        term->score = value;
        return true;
    }
    ir_value *const *operands = value->node->operands.at;
    switch (value->node->op) {
    case IR_CONVERT: return take_apart(memory, in, operands[0], term);
    case IR_NEGATE:
        term->is_negated = !term->is_negated;
        return take_apart(memory, in, operands[0], term);
    case IR_MULTIPLY:
        return take_apart(memory, in, operands[0], term) &&
               take_apart(memory, in, operands[1], term);
    case IR_DIVIDE:
        PUSH(memory, term->divisors, operands[1]);
        return !varies(in, operands[1]) && take_apart(memory, in, operands[0], term);
    case IR_EXP:
        if (term->x || !ir_is(operands[0], IR_SUBTRACT)) return false;
        term->x = operands[0]->node->operands.at[0];
        term->shift = operands[0]->node->operands.at[1];
        return !varies(in, term->shift);
    default: return false;
    }
}

static const attention_source *source_of(const old_op *in, const ir_value *score) {
    EACH (i, in->op.sources)
        if (in->op.sources.at[i].score == score) return &in->op.sources.at[i];
    return NULL;
}

/* Whether a scalar of one op is, for every pair, a scalar of another. */
static bool are_equal(const old_op *ops[2], const ir_value *x, const ir_value *y, int *steps) {
    if (++*steps > MOST_STEPS || x->type.dtype != y->type.dtype || !x->node != !y->node)
        return false;
    if (!x->node) {
        const attention_source *one = source_of(ops[0], x), *other = source_of(ops[1], y);
        if (one && other) return one->rows == other->rows && one->columns == other->columns;
        const ir_value *array = origin_of(&ops[0]->scalars, x)->array;
        return array && array == origin_of(&ops[1]->scalars, y)->array;
    }
    if (x->node->op != y->node->op) return false;
    if (ir_is(x, IR_CONSTANT)) return !memcmp(x->node->data, y->node->data, x->node->data_size);
    for (int i = 0; i < ir_ops[x->node->op].attrs; i++)
        if (!ir_ints_equal(x->node->attrs[i], y->node->attrs[i])) return false;
    EACH (i, x->node->operands)
        if (!are_equal(ops, x->node->operands.at[i], y->node->operands.at[i], steps)) return false;
    return true;
}

/* An op from whose totals the array is made, an element at a time; or NULL. */
static const ir_node *maker_of(const ir_value *array, int *steps) {
    if (!array || !array->node || ++*steps > MOST_STEPS) return NULL;
    const ir_node *node = array->node, *found = NULL;
    if (node->op == IR_ATTENTION) return node;
    if (!ir_class_is_per_element(ir_class_of(node))) return NULL;
    for (int i = 0; !found && i < node->operands.count; i++)
        found = maker_of(node->operands.at[i], steps);
    return found;
}

/* Its scalars as arrays of the new module. `is_done` if that has its results. */
static scalar_copier begin_new_arrays(ir_rewriter *rewriter, const old_op *in, bool is_done) {
    scalar_copier arrays = begin_arrays(rewriter->builder, &in->op, &in->scalars);
    EACH (i, in->op.inputs)
        set_copy(&arrays, in->op.inputs.at[i].element,
                 rewriter->map[in->op.inputs.at[i].array->id]);
    for (int i = 0; is_done && i < in->op.sinks.count; i++) {
        const attention_sink *sink = &in->op.sinks.at[i];
        if (sink->total) set_copy(&arrays, sink->total, rewriter->map[sink->result->id]);
    }
    return arrays;
}

static ir_value *apply_each(const scalar_copier *arrays, ir_value *x, ir_op op, value_list by) {
    EACH (i, by) {
        ir_value *y = ir_convert(arrays->b, copy_scalar(arrays, by.at[i]), x->type.dtype);
        x = ir_binary(arrays->b, op, x, y);
    }
    return x;
}

static ir_value *build_sum(ir_rewriter *rewriter, const old_op *ops[2], const weighted_term *terms,
                           const ir_value *cotangent, const ir_value *product) {
    ir_builder *b = rewriter->builder;
    wf_dtype dtype = product->type.dtype;
    scalar_copier own = begin_new_arrays(rewriter, ops[0], false);
    scalar_copier earlier = begin_new_arrays(rewriter, ops[1], true);
    ir_value *x = ir_convert(b, rewriter->map[cotangent->id], dtype);
    x = ir_reduce(b, IR_ADD, ir_binary(b, IR_MULTIPLY, x, rewriter->map[product->id]), IR_INTS(2));
    if (terms[0].is_negated != terms[1].is_negated) x = ir_unary(b, IR_NEGATE, x);
    x = apply_each(&earlier, x, IR_MULTIPLY, terms[1].divisors);
    x = apply_each(&own, x, IR_MULTIPLY, terms[0].multipliers);
    x = apply_each(&own, x, IR_DIVIDE, terms[0].divisors);
    ir_value *shift = ir_convert(b, copy_scalar(&earlier, terms[1].shift), dtype);
    shift =
        ir_binary(b, IR_SUBTRACT, shift, ir_convert(b, copy_scalar(&own, terms[0].shift), dtype));
    return ir_binary(b, IR_MULTIPLY, x, ir_unary(b, IR_EXP, shift));
}

/* Whether the program rounds all its products to 16 bits. */
static bool is_coarse(const ir_rewriter *rewriter, const attention *op) {
    EACH (i, op->sinks)
        if (op->sinks.at[i].factor && !is_half(final_dtype(rewriter, op->sinks.at[i].result)))
            return false;
    return true;
}

static ir_value *sum_from_op(ir_rewriter *rewriter, const old_op *own, weighted_term term,
                             const ir_node *node) {
    arena *memory = rewriter->builder->module->memory;
    old_op earlier = read_op(memory, node);
    const old_op *ops[] = {own, &earlier};
    const attention_source *source = source_of(own, term.score);
    if (!source || earlier.op.dtype != own->op.dtype) return NULL;
    EACH (i, earlier.op.sinks) {
        const attention_sink *sink = &earlier.op.sinks.at[i];
        weighted_term terms[2] = {term};
        int steps = 0;
        if (sink->kind != SINK_ROW_PRODUCT || sink->factor != source->columns ||
            !take_apart(memory, &earlier, sink->term, &terms[1]) || !terms[1].x || terms[1].score ||
            terms[1].multipliers.count || !are_equal(ops, term.x, terms[1].x, &steps))
            continue;
        bool is_rounded = terms[1].is_rounded || is_half(final_dtype(rewriter, sink->result));
        if (is_rounded && !is_coarse(rewriter, &own->op)) continue;
        return build_sum(rewriter, ops, terms, source->rows, sink->result);
    }
    return NULL;
}

ir_value *known_sum(ir_rewriter *rewriter, const ir_node *node, int sink) {
    if (node->attrs[ATTENTION_SINKS].at[sink] != SINK_SUM) return NULL;
    arena *memory = rewriter->builder->module->memory;
    old_op own = read_op(memory, node);
    const ir_value *summed = own.op.sinks.at[sink].term;
    weighted_term term = {0};
    if (origin_of(&own.scalars, summed)->totals || !take_apart(memory, &own, summed, &term) ||
        !term.x || !term.score)
        return NULL;
    int steps = 0;
    const ir_node *maker = maker_of(origin_of(&own.scalars, term.shift)->array, &steps);
    return maker ? sum_from_op(rewriter, &own, term, maker) : NULL;
}
