/* Follows zeros forwards through the ops that transposed reads are made of. */
#include "codegen/lower/updates/sparsity.h"

#include "codegen/lower/lower.h"
#include "ir/query.h"
#include "ir/scalar.h"

#include <math.h>

typedef struct {
    sparsity *facts;
    const int *uses;
} analysis;

static const sparsity dense = {.is_sparse = false};

static bool splat_number(const ir_value *value, double *number) {
    bool is_number = dtype_is(value->type.dtype, KIND_INTEGER | KIND_FLOAT);
    const void *element = is_number ? ir_splat_element(value) : NULL;
    if (element) *number = scalar_to_double(value->type.dtype, element);
    return element;
}

bool is_zeros(const ir_value *value) {
    double number;
    return splat_number(value, &number) && number == 0;
}

/* Whether zeros stay zeros when multiplied or divided by it. */
static bool is_plain_factor(const ir_value *value) {
    double number;
    return splat_number(value, &number) && isfinite(number) && number != 0;
}

bool is_sparse_operand(const sparsity *facts, const int *uses, const ir_value *value) {
    const sparsity *own = &facts[value->id];
    bool can_repeat = own->terms <= 1 && !own->has_control;
    return own->is_sparse && (uses[value->id] == 1 || can_repeat);
}

static sparsity of_operand(const analysis *a, const ir_node *node, int position) {
    const ir_value *operand = node->operands.at[position];
    return is_sparse_operand(a->facts, a->uses, operand) ? a->facts[operand->id] : dense;
}

/* The terms of a loop or a branch are added where they are made, and so cannot be changed. */
static sparsity changed(sparsity operand) {
    return operand.has_control ? dense : operand;
}

static sparsity sum_of(sparsity x, sparsity y) {
    if (!x.is_sparse || !y.is_sparse) return dense;
    return (sparsity){true,
                      x.cost + y.cost,
                      x.terms + y.terms,
                      x.is_filled || y.is_filled,
                      x.has_control || y.has_control,
                      x.may_overlap || y.may_overlap || (x.terms && y.terms)};
}

static bool may_collide(const ir_node *scatter) {
    ir_type updates = update_elements(scatter)->type;
    for (int d = 0; d < updates.rank; d++) {
        bool is_within_block = ir_ints_find(scatter->attrs[INDEXING_WINDOW_DIMS], d) >= 0;
        bool collides = colliding_dimensions(scatter) >> d & 1;
        if (collides && !is_within_block && updates.dims[d] > 1) return true;
    }
    return false;
}

static bool is_scatter_add(const ir_value *value) {
    return is_update(value) && value->node->op == IR_SCATTER &&
           ir_combiner_op(value->node->regions[0]) == IR_ADD;
}

/* Writing over zeros, once, is adding to them. */
static sparsity of_update(const analysis *a, const ir_node *node) {
    bool writes_once =
        node->op == IR_DYNAMIC_UPDATE_SLICE || (overwrites(node->regions[0]) && !may_collide(node));
    if (!is_scatter_add(node->results.at[0]) && !(writes_once && is_zeros(node->operands.at[0])))
        return dense;
    sparsity term = {true, update_cost(node), 1, true};
    if (is_sparse_operand(a->facts, a->uses, update_elements(node)))
        term = changed(a->facts[update_elements(node)->id]);
    term.is_filled = true;
    term.may_overlap |= node->op == IR_SCATTER && may_collide(node);
    return sum_of(of_operand(a, node, 0), term);
}

static sparsity of_pad(const analysis *a, const ir_node *node) {
    if (!is_zeros(node->operands.at[1])) return dense;
    EACH (d, node->attrs[PAD_LOW])
        if (node->attrs[PAD_LOW].at[d] < 0 || node->attrs[PAD_HIGH].at[d] < 0) return dense;
    sparsity inside = of_operand(a, node, 0);
    if (inside.is_sparse) return changed(inside);
    return (sparsity){true, touching_cost((double)ir_elements(node->operands.at[0]->type)), 1};
}

/* What was summed in a wider type, to be rounded to 16 bits just once, stays so. */
static sparsity of_convert(const analysis *a, const ir_node *node) {
    wf_dtype from = node->operands.at[0]->type.dtype;
    wf_dtype to = node->results.at[0]->type.dtype;
    sparsity operand = changed(of_operand(a, node, 0));
    if (!dtype_is(from, KIND_FLOAT) || !dtype_is(to, KIND_FLOAT)) return dense;
    bool narrows = dtype_size(to) < dtype_size(from) && dtype_size(to) < dtype_size(WF_F32);
    return narrows && operand.may_overlap ? dense : operand;
}

static sparsity of_reduce(const analysis *a, const ir_node *node) {
    if (ir_combiner_op(node->regions[0]) != IR_ADD || !is_zeros(node->operands.at[1])) return dense;
    sparsity sum = changed(of_operand(a, node, 0));
    sum.may_overlap = true;
    return sum;
}

/* Follows a state from the body's result back to its parameter. */
static double cost_of_adding_to_state(const analysis *a, const ir_node *loop, int index) {
    const ir_value *state = loop->regions[1]->parameters.at[index];
    const ir_value *value = loop->regions[1]->results.at[index];
    if (a->uses[loop->regions[0]->parameters.at[index]->id]) return INFINITY;
    double cost = 0;
    while (value != state && value->region == state->region && a->uses[value->id] == 1) {
        const ir_node *node = value->node;
        int next = 0;
        if (ir_is(value, IR_ADD)) {
            next = of_operand(a, node, 1).is_sparse ? 0 : 1;
            sparsity term = of_operand(a, node, 1 - next);
            if (!term.is_sparse) return INFINITY;
            cost += term.cost;
        } else if (is_scatter_add(value)) {
            cost += update_cost(node);
        } else if (ir_is(value, IR_WHILE)) {
            next = value->index;
            cost += a->facts[value->id].loop_cost;
        } else if (!ir_is(value, IR_RESHAPE)) {
            return INFINITY;
        }
        value = node->operands.at[next];
    }
    if (value != state || a->uses[state->id] != 1) return INFINITY;
    return cost * fmax((double)ir_trip_count(loop), 1);
}

static sparsity of_loop(const analysis *a, const ir_node *loop, int index) {
    double cost = cost_of_adding_to_state(a, loop, index);
    sparsity result = sum_of(of_operand(a, loop, index), (sparsity){true, cost, 1, true, true});
    result.loop_cost = cost;
    return result;
}

static sparsity of_branch(const analysis *a, const ir_node *node, int index) {
    sparsity result = {true, 0, 1, true, true};
    for (int r = 0; r < node->region_count; r++) {
        const ir_value *given = node->regions[r]->results.at[index];
        const sparsity *facts = &a->facts[given->id];
        if (!is_sparse_operand(a->facts, a->uses, given)) return dense;
        result.cost = fmax(result.cost, facts->cost);
    }
    return result;
}

static sparsity of_result(const analysis *a, const ir_value *value) {
    const ir_node *node = value->node;
    ir_value *const *operands = node->operands.at;
    if (is_zeros(value)) return (sparsity){true};
    if (is_update(value)) return of_update(a, node);
    switch (node->op) {
    case IR_ADD: return sum_of(of_operand(a, node, 0), of_operand(a, node, 1));
    case IR_SUBTRACT: return sum_of(of_operand(a, node, 0), changed(of_operand(a, node, 1)));
    case IR_RESHAPE: return of_operand(a, node, 0);
    case IR_NEGATE:
    case IR_TRANSPOSE:
    case IR_REVERSE: return changed(of_operand(a, node, 0));
    case IR_MULTIPLY:
        if (is_plain_factor(operands[0])) return changed(of_operand(a, node, 1));
        return is_plain_factor(operands[1]) ? changed(of_operand(a, node, 0)) : dense;
    case IR_DIVIDE:
        if (!dtype_is(value->type.dtype, KIND_FLOAT) || !is_plain_factor(operands[1])) return dense;
        return changed(of_operand(a, node, 0));
    case IR_CONVERT: return of_convert(a, node);
    case IR_SELECT: return changed(sum_of(of_operand(a, node, 1), of_operand(a, node, 2)));
    case IR_REDUCE: return of_reduce(a, node);
    case IR_PAD: return of_pad(a, node);
    case IR_WHILE: return of_loop(a, node, value->index);
    case IR_CASE: return of_branch(a, node, value->index);
    default: return dense;
    }
}

static int terms_of_dense_sum(const analysis *a, const ir_node *node) {
    if (node->op != IR_ADD && node->op != IR_SUBTRACT) return 0;
    if (!of_operand(a, node, 0).is_sparse && !of_operand(a, node, 1).is_sparse) return 0;
    return a->facts[node->operands.at[0]->id].terms + a->facts[node->operands.at[1]->id].terms;
}

static void analyse_region(const analysis *a, const ir_region *region) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++) analyse_region(a, node->regions[r]);
        EACH (i, node->results) {
            const ir_value *value = node->results.at[i];
            sparsity found = of_result(a, value);
            found.is_sparse &= is_cheaper_than_a_pass(found.cost, value);
            if (!found.is_sparse) found.terms = terms_of_dense_sum(a, node);
            a->facts[value->id] = found;
        }
    }
}

const sparsity *find_sparsity(const ir_module *module, const int *uses) {
    analysis a = {NEW_ARRAY(module->memory, sparsity, module->value_count), uses};
    analyse_region(&a, module->main);
    return a.facts;
}
