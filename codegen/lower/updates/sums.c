/* Adds a sparse value to an array a term at a time. The value is walked down to its terms, with a
 * note of what the ops on the way do to an element and to its position.
 *
 * A term that a loop or a branch makes is added there: the loop's state starts from the array in
 * place of zeros, and each branch adds to the array. Those nodes have been built by then, so this
 * changes them, and ir_canonicalize puts the nodes back in order. */
#include "codegen/lower/updates/sparsity.h"

#include "ir/passes.h"
#include "ir/query.h"

#include <stdlib.h>

enum {
    MOST_FUSED_TERMS = 3,     /* outside loops, one pass over the array adds so few as quickly */
    MOST_SEARCHED_NODES = 512 /* keeps the search for a dependence linear */
};

/* An elementwise op that a term's elements pass through on their way to the sum. */
typedef struct scaling {
    ir_op op;
    const ir_value *factor; /* a splat, for a multiply or a divide */
    wf_dtype dtype;         /* for a convert */
    const struct scaling *next;
} scaling;

typedef struct {
    const ir_value *value; /* of the old module */
    const scaling *scalings;
    /* For each of the value's elements, its offset in the sum or -1. Only those under a term are
     * ever computed. NULL where the offsets are the value's own. */
    ir_value *positions;
} summand;

typedef LIST(summand) summand_list;

typedef struct {
    ir_rewriter *rewriter;
    ir_builder *b;
    arena *memory;
    const int *uses;
    const sparsity *facts;
    bool *is_taken_apart; /* by an old value's id: by the sum that it is part of */
    int *sparse_side; /* likewise, for a sum that is rewritten: that operand's position, plus 1 */
} summing;

static ir_value *new_value_of(const summing *s, const ir_value *old) {
    return s->rewriter->map[old->id];
}

static bool is_sparse(const summing *s, const ir_value *value) {
    return is_sparse_operand(s->facts, s->uses, value);
}

static summand scaled(const summing *s, summand whole, const ir_value *operand, scaling step) {
    step.next = whole.scalings;
    return (summand){operand, COPY_ARRAY(s->memory, scaling, &step, 1), whole.positions};
}

static ir_value *apply_scalings(const summing *s, const scaling *step, ir_value *x) {
    for (; step; step = step->next) {
        if (step->op == IR_CONVERT)
            x = ir_convert(s->b, x, step->dtype);
        else if (step->op == IR_NEGATE)
            x = ir_unary(s->b, IR_NEGATE, x);
        else
            x = ir_binary(s->b, step->op, x,
                          ir_fill(s->b, x->type, ir_splat_element(step->factor)));
    }
    return x;
}

static ir_value *positions_of(const summing *s, summand part) {
    if (part.positions) return part.positions;
    ir_type flat = ir_tensor(WF_I64, IR_INTS(ir_elements(part.value->type)));
    return ir_reshape(s->b, ir_iota(s->b, flat, 0), ir_shape(part.value->type));
}

static ir_value *unpadded(ir_builder *b, const ir_node *pad, ir_value *x) {
    ir_dims limits = {0};
    ir_dims strides = {0};
    for (int d = 0; d < x->type.rank; d++) {
        ir_dims_push(&limits, x->type.dims[d] - pad->attrs[PAD_HIGH].at[d]);
        ir_dims_push(&strides, pad->attrs[PAD_INTERIOR].at[d] + 1);
    }
    return ir_slice(b, x, pad->attrs[PAD_LOW], ir_dims_view(&limits), ir_dims_view(&strides));
}

/* Operand 0 of a layout op or a reduction, with the positions that the op gives its elements. */
static summand moved(const summing *s, summand whole) {
    const ir_node *node = whole.value->node;
    summand part = {node->operands.at[0], whole.scalings};
    if (node->op == IR_RESHAPE && !whole.positions) return part;
    ir_value *positions = positions_of(s, whole);
    ir_ints shape = ir_shape(part.value->type);
    ir_dims kept = {0};
    switch (node->op) {
    case IR_RESHAPE: part.positions = ir_reshape(s->b, positions, shape); break;
    case IR_PAD: part.positions = unpadded(s->b, node, positions); break;
    case IR_REVERSE:
        part.positions = ir_reverse(s->b, positions, node->attrs[REVERSE_DIMENSIONS]);
        break;
    case IR_TRANSPOSE:
        part.positions = ir_broadcast(s->b, positions, shape, node->attrs[TRANSPOSE_PERMUTATION]);
        break;
    default:
        ENSURE(node->op == IR_REDUCE);
        EACH (d, shape)
            if (ir_ints_find(node->attrs[REDUCE_DIMENSIONS], d) < 0) ir_dims_push(&kept, d);
        part.positions = ir_broadcast(s->b, positions, shape, ir_dims_view(&kept));
    }
    return part;
}

/* Operand 1 or 2 of a select, whose elements count only where they are chosen. */
static summand chosen(const summing *s, summand whole, int position) {
    const ir_node *node = whole.value->node;
    ir_value *choices[3] = {new_value_of(s, node->operands.at[0])};
    choices[position] = positions_of(s, whole);
    choices[3 - position] = ir_fill_int(s->b, choices[position]->type, -1);
    return (summand){node->operands.at[position], whole.scalings,
                     ir_select(s->b, choices[0], choices[1], choices[2])};
}

/* The elements that an update writes. */
static summand written(const summing *s, summand whole) {
    array_window part = window_of_update(new_value_of(s, whole.value)->node);
    ir_value *nowhere = ir_fill_int(s->b, (ir_type){.dtype = WF_I64}, -1);
    return (summand){update_elements(whole.value->node), whole.scalings,
                     window_read(s->b, part, positions_of(s, whole), nowhere)};
}

static void take_apart(const summing *s, summand whole, summand_list *parts, summand_list *terms) {
    const ir_node *node = whole.value->node;
    ir_value *const *operands = node->operands.at;
    summand first = {operands[0], whole.scalings, whole.positions};
    scaling step = {node->op, .dtype = whole.value->type.dtype};
    switch (node->op) {
    case IR_ADD:
        PUSH(s->memory, *parts, first);
        PUSH(s->memory, *parts, (summand){operands[1], whole.scalings, whole.positions});
        break;
    case IR_SUBTRACT:
        PUSH(s->memory, *parts, first);
        PUSH(s->memory, *parts, scaled(s, whole, operands[1], (scaling){IR_NEGATE}));
        break;
    case IR_MULTIPLY:
    case IR_DIVIDE: {
        int side = is_sparse(s, operands[0]) ? 0 : 1;
        step.factor = operands[1 - side];
        PUSH(s->memory, *parts, scaled(s, whole, operands[side], step));
        break;
    }
    case IR_NEGATE:
    case IR_CONVERT: PUSH(s->memory, *parts, scaled(s, whole, operands[0], step)); break;
    case IR_SELECT:
        PUSH(s->memory, *parts, chosen(s, whole, 1));
        PUSH(s->memory, *parts, chosen(s, whole, 2));
        break;
    case IR_SCATTER:
    case IR_DYNAMIC_UPDATE_SLICE:
        PUSH(s->memory, *parts, first);
        if (is_sparse(s, update_elements(node)))
            PUSH(s->memory, *parts, written(s, whole));
        else
            PUSH(s->memory, *terms, whole);
        break;
    case IR_WHILE:
    case IR_CASE: PUSH(s->memory, *terms, whole); break;
    default:
        if (node->op == IR_PAD && !is_sparse(s, operands[0]))
            PUSH(s->memory, *terms, whole);
        else
            PUSH(s->memory, *parts, moved(s, whole));
    }
}

static int by_program_order(const void *a, const void *b) {
    return ((const summand *)a)->value->id - ((const summand *)b)->value->id;
}

/* In the program's order, so that several arrays pass through the same loops in the same order. */
static summand_list find_terms(const summing *s, summand whole) {
    summand_list parts = {0};
    summand_list terms = {0};
    PUSH(s->memory, parts, whole);
    while (parts.count) {
        summand part = parts.at[--parts.count];
        if (!is_zeros(part.value)) take_apart(s, part, &parts, &terms);
    }
    if (terms.count) qsort(terms.at, (size_t)terms.count, sizeof *terms.at, by_program_order);
    return terms;
}

static ir_value *add_at(const summing *s, ir_value *sum, ir_value *positions, ir_value *elements) {
    sum = ir_reshape(s->b, sum, IR_INTS(ir_elements(sum->type)));
    return window_add(s->b, window_of_elements(s->b, positions), sum, elements);
}

static ir_value *add_update(const summing *s, ir_value *sum, summand term) {
    const ir_node *update = new_value_of(s, term.value)->node;
    ir_value *elements = apply_scalings(s, term.scalings, update_elements(update));
    if (term.positions) return add_at(s, sum, written(s, term).positions, elements);
    sum = ir_reshape(s->b, sum, ir_shape(term.value->type));
    return window_add(s->b, window_of_update(update), sum, elements);
}

static ir_value *add_pad(const summing *s, ir_value *sum, summand term) {
    const ir_node *pad = term.value->node;
    ir_value *elements = apply_scalings(s, term.scalings, new_value_of(s, pad->operands.at[0]));
    bool is_one_block = !term.positions;
    EACH (d, pad->attrs[PAD_INTERIOR]) is_one_block &= !pad->attrs[PAD_INTERIOR].at[d];
    if (!is_one_block) return add_at(s, sum, moved(s, term).positions, elements);
    array_window part = window_at(s->b, pad->attrs[PAD_LOW], ir_shape(elements->type));
    return window_add(s->b, part, ir_reshape(s->b, sum, ir_shape(term.value->type)), elements);
}

/* Whether a loop or a branch can wait for `sum`: that does not depend on it, and no effect would
 * pass it. A search that grows too long says no. */
static bool can_wait_for(const summing *s, const ir_node *control, const ir_value *sum) {
    const ir_region *region = control->results.at[0]->region;
    bool has_effect = ir_has_effect(control);
    table seen = {.memory = s->memory};
    LIST(const ir_value *) needed = {0};
    PUSH(s->memory, needed, sum);
    while (needed.count) {
        const ir_value *value = needed.at[--needed.count];
        const ir_node *node = value->node;
        if (!node || value->region != region || table_find(&seen, &node, sizeof node)) continue;
        if (node == control || seen.count == MOST_SEARCHED_NODES) return false;
        if (has_effect && value->id > control->results.at[0]->id && ir_has_effect(node))
            return false;
        *table_slot(&seen, &node, sizeof node) = value->node;
        ir_values inputs = ir_join_values(s->memory, node->operands, ir_captures(s->memory, node));
        EACH (i, inputs) PUSH(s->memory, needed, inputs.at[i]);
    }
    return true;
}

static void replace_value(const summing *s, ir_values *values, int index, ir_value *value) {
    ir_value **copy = COPY_ARRAY(s->memory, ir_value *, values->at, values->count);
    copy[index] = value;
    values->at = copy;
}

static ir_value *add_sparse(const summing *s, ir_value *sum, summand whole);

static ir_value *add_within_control(const summing *s, ir_value *sum, const ir_value *old) {
    ir_value *result = new_value_of(s, old);
    ir_node *control = result->node;
    int index = old->index;
    sum = ir_reshape(s->b, sum, ir_shape(old->type));
    if (result->region != s->b->region || !can_wait_for(s, control, sum))
        return ir_binary(s->b, IR_ADD, sum, result);
    if (control->op == IR_WHILE) {
        ir_value *start = add_sparse(s, sum, (summand){old->node->operands.at[index]});
        replace_value(s, &control->operands, index, start);
        return result;
    }
    for (int r = 0; r < control->region_count; r++) {
        s->b->region = control->regions[r];
        ir_value *given = add_sparse(s, sum, (summand){old->node->regions[r]->results.at[index]});
        replace_value(s, &control->regions[r]->results, index, given);
    }
    s->b->region = result->region;
    return result;
}

static ir_value *add_sparse(const summing *s, ir_value *sum, summand whole) {
    ir_ints shape = ir_shape(sum->type);
    summand_list terms = find_terms(s, whole);
    EACH (i, terms) {
        summand term = terms.at[i];
        if (is_update(term.value))
            sum = add_update(s, sum, term);
        else if (ir_is(term.value, IR_PAD))
            sum = add_pad(s, sum, term);
        else
            sum = add_within_control(s, sum, term.value);
    }
    return ir_reshape(s->b, sum, shape);
}

static bool rewrite_sum(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                        ir_value **results) {
    summing *s = rewriter->user;
    if (!node->results.count || !s->sparse_side[node->results.at[0]->id]) return false;
    s->rewriter = rewriter;
    s->b = rewriter->builder;
    const ir_value *result = node->results.at[0];
    if (s->facts[result->id].is_sparse) {
        results[0] = add_sparse(s, ir_fill_int(s->b, result->type, 0), (summand){result});
        return true;
    }
    int side = s->sparse_side[result->id] - 1;
    summand sparse = {node->operands.at[side]};
    if (node->op == IR_SUBTRACT) sparse = scaled(s, sparse, sparse.value, (scaling){IR_NEGATE});
    results[0] = add_sparse(s, operands.at[1 - side], sparse);
    return true;
}

/* Whether the value is, but for sparse terms, an array that can be updated in place. */
static bool is_in_memory(const summing *s, const ir_value *value) {
    while (ir_is(value, IR_RESHAPE)) value = value->node->operands.at[0];
    if (ir_is(value, IR_ADD) || ir_is(value, IR_SUBTRACT)) {
        ir_value *const *terms = value->node->operands.at;
        if (is_sparse(s, terms[1]) && !is_zeros(terms[1])) return is_in_memory(s, terms[0]);
        return is_sparse(s, terms[0]) && !is_zeros(terms[0]) && is_in_memory(s, terms[1]);
    }
    return !value->node || is_update(value) || ir_class_of(value->node) == CLASS_CONTROL;
}

/* The position of the operand that is better added a term at a time, or -1. */
static int choose_sparse_side(const summing *s, const ir_node *node, bool is_in_loop) {
    if (node->op != IR_ADD && node->op != IR_SUBTRACT) return -1;
    for (int side = 1; side >= (node->op == IR_ADD ? 0 : 1); side--) {
        const sparsity *sparse = &s->facts[node->operands.at[side]->id];
        if (!is_sparse(s, node->operands.at[side]) || !sparse->terms) continue;
        if (node->op == IR_SUBTRACT && sparse->has_control) continue;
        if (s->facts[node->results.at[0]->id].terms > MOST_FUSED_TERMS) return side;
        if (is_in_loop && (sparse->is_filled || is_in_memory(s, node->operands.at[1 - side])))
            return side;
    }
    return -1;
}

static void mark_part(const summing *s, const ir_value *part) {
    if (is_sparse(s, part)) s->is_taken_apart[part->id] = true;
}

static void mark_parts(const summing *s, const ir_value *whole) {
    const ir_node *node = whole->node;
    if (node->op == IR_CASE) {
        for (int r = 0; r < node->region_count; r++)
            mark_part(s, node->regions[r]->results.at[whole->index]);
    } else if (node->op == IR_WHILE) {
        mark_part(s, node->operands.at[whole->index]);
    } else {
        EACH (i, node->operands) mark_part(s, node->operands.at[i]);
    }
}

/* Backwards, so that only the outermost of nested sums is chosen. Returns whether any was. */
static bool choose_sums(const summing *s, const ir_region *region, bool is_in_loop) {
    bool found = false;
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const ir_node *node = region->nodes.at[n];
        EACH (i, node->results) {
            const ir_value *result = node->results.at[i];
            int side = s->is_taken_apart[result->id] ? -1 : choose_sparse_side(s, node, is_in_loop);
            s->sparse_side[result->id] = side + 1;
            found |= side >= 0;
            if (side >= 0 && !s->facts[result->id].is_sparse)
                s->is_taken_apart[node->operands.at[side]->id] = true;
            else if (side >= 0 || s->is_taken_apart[result->id])
                mark_parts(s, result);
        }
        for (int r = 0; r < node->region_count; r++)
            found |= choose_sums(s, node->regions[r], is_in_loop || node->op == IR_WHILE);
    }
    return found;
}

const ir_module *add_sparse_terms_in_place(const ir_module *module) {
    arena *memory = module->memory;
    const int *uses = ir_count_uses(module);
    summing s = {.memory = memory,
                 .uses = uses,
                 .facts = find_sparsity(module, uses),
                 .is_taken_apart = NEW_ARRAY(memory, bool, module->value_count),
                 .sparse_side = NEW_ARRAY(memory, int, module->value_count)};
    if (!choose_sums(&s, module->main, false)) return module;
    return ir_canonicalize(ir_rewrite(module, rewrite_sum, &s));
}
