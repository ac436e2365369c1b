/* Writing factor rules, and reading splits through them. */
#include "shard/rule.h"

#include "ir/query.h"

#include <math.h>

/* Elementwise ops need no row. Any other op without one runs on whole arrays. */
static rule_writer *const writers[IR_OP_COUNT] = {
    [IR_IOTA] = rule_for_iota,
    [IR_BITCAST_RESIZE] = rule_for_batched,
    [IR_BROADCAST] = rule_for_broadcast,
    [IR_RESHAPE] = rule_for_reshape,
    [IR_TRANSPOSE] = rule_for_transpose,
    [IR_SLICE] = rule_for_slice,
    [IR_REVERSE] = rule_for_reverse,
    [IR_PAD] = rule_for_pad,
    [IR_CONCATENATE] = rule_for_concatenate,
    [IR_DYNAMIC_SLICE] = rule_for_dynamic_slice,
    [IR_GATHER] = rule_for_gather,
    [IR_DYNAMIC_UPDATE_SLICE] = rule_for_dynamic_update,
    [IR_SCATTER] = rule_for_scatter,
    [IR_REDUCE] = rule_for_reduce,
    [IR_REDUCE_WINDOW] = rule_for_reduce_window,
    [IR_SELECT_AND_SCATTER] = rule_for_select_and_scatter,
    [IR_SORT] = rule_for_batched,
    [IR_TOP_K] = rule_for_top_k,
    [IR_DOT] = rule_for_dot,
    [IR_CONVOLUTION] = rule_for_convolution,
    [IR_FFT] = rule_for_batched,
    [IR_TRIANGULAR_SOLVE] = rule_for_solve,
    [IR_CHOLESKY] = rule_for_batched,
    [IR_LU] = rule_for_batched,
    [IR_QR] = rule_for_batched,
    [IR_REFLECT] = rule_for_reflect,
    [IR_TRIDIAGONAL_SOLVE] = rule_for_tridiagonal,
    [IR_EIGH] = rule_for_batched,
    [IR_SVD] = rule_for_batched,
    [IR_CALL] = rule_for_call,
    [IR_ALL_REDUCE] = rule_for_collective,
    [IR_ALL_GATHER] = rule_for_collective,
    [IR_REDUCE_SCATTER] = rule_for_collective,
    [IR_ALL_TO_ALL] = rule_for_collective,
    [IR_PERMUTE] = rule_for_collective,
};

op_rule rule_begin(arena *memory, ir_values inputs, ir_values results) {
    op_rule rule = {memory, .input_count = inputs.count, .combiner = IR_ADD, .seed = NO_SEED};
    rule.terms.count = rule.terms.capacity = inputs.count + results.count;
    rule.terms.at = NEW_ARRAY(memory, op_term, rule.terms.count);
    EACH (i, inputs) rule.terms.at[i].value = inputs.at[i];
    EACH (i, results) rule.terms.at[inputs.count + i].value = results.at[i];
    return rule;
}

static void add_captures(op_rule *rule) {
    ir_values captures = ir_captures(rule->memory, rule->node);
    EACH (i, captures) {
        PUSH(rule->memory, rule->terms, (op_term){0});
        for (int t = rule->terms.count - 1; t > rule->input_count; t--)
            rule->terms.at[t] = rule->terms.at[t - 1];
        rule->terms.at[rule->input_count++] = (op_term){.value = captures.at[i]};
    }
}

op_rule rule_of_node(arena *memory, const ir_node *node) {
    op_rule rule = rule_begin(memory, node->operands, node->results);
    rule.node = node;
    bool empty = false;
    EACH (t, rule.terms) {
        rule.work = fmax(rule.work, (double)ir_elements(rule_type(&rule, t)));
        empty |= !ir_elements(rule_type(&rule, t));
    }
    if (ir_class_of(node) == CLASS_ELEMENTWISE || ir_class_of(node) == CLASS_MOVE) {
        rule_for_elementwise(&rule);
    } else if (writers[node->op] && (!empty || node->op == IR_CONCATENATE)) {
        writers[node->op](&rule);
    }
    if (node->region_count) add_captures(&rule);
    return rule;
}

int rule_factor(op_rule *rule, factor_role role, int64_t size) {
    ENSURE(rule->factors.count < MAX_FACTORS);
    PUSH(rule->memory, rule->factors, (op_factor){role, size, .major = NO_FACTOR});
    return rule->factors.count - 1;
}

void rule_link(op_rule *rule, int term, int dim, int factor) {
    op_term *linked = &rule->terms.at[term];
    if (linked->links.count && linked->links.at[linked->links.count - 1].dim == dim) {
        int major = linked->links.at[linked->links.count - 1].factor;
        rule->factors.at[factor].major = major;
        rule->factors.at[factor].even = rule->factors.at[major].even = true;
    }
    PUSH(rule->memory, linked->links, (op_link){dim, factor, NULL});
}

void rule_link_window(op_rule *rule, int term, int dim, int factor, op_window window) {
    if (rule_type(rule, term).dims[dim] == 1) window.dilation = 1;
    op_link link = {dim, factor, COPY_ARRAY(rule->memory, op_window, &window, 1)};
    PUSH(rule->memory, rule->terms.at[term].links, link);
    rule->factors.at[factor].most = rule->factors.at[factor].size;
}

void rule_link_reading(op_rule *rule, int term, int dim, int factor, op_window window) {
    if (window.stride == 1 && window.extent == 1 && window.low == 0 && window.dilation == 1 &&
        rule_type(rule, term).dims[dim] == rule->factors.at[factor].size)
        rule_link(rule, term, dim, factor);
    else
        rule_link_window(rule, term, dim, factor, window);
}

int rule_tie(op_rule *rule, factor_role role, int dim) {
    int factor = rule_factor(rule, role, rule_type(rule, 0).dims[dim]);
    EACH (t, rule->terms)
        if (dim < rule_type(rule, t).rank) rule_link(rule, t, dim, factor);
    return factor;
}

void rule_tie_all(op_rule *rule) {
    for (int d = 0; d < rule_type(rule, 0).rank; d++) rule_tie(rule, FACTOR_PASS, d);
}

/* Padding and the devices that miss a lookup add zeros, which a type may lack. */
static bool can_be_partial(const op_rule *rule) {
    EACH (t, rule->terms)
        if (!dtype_has_zero(rule_type(rule, t).dtype)) return rule->combiner != IR_ADD;
    return true;
}

bool rule_accepts(const op_rule *rule, int factor, int64_t shards) {
    const op_factor *cut = &rule->factors.at[factor];
    bool is_partial = shards > 1 && (cut->role == FACTOR_REDUCE || cut->role == FACTOR_LOOKUP);
    if (is_partial && !can_be_partial(rule)) return false;
    return (!cut->most || shards <= cut->most) && (!cut->even || cut->size % shards == 0);
}

split rule_project(const op_rule *rule, int term, const split *cuts) {
    const op_term *source = &rule->terms.at[term];
    split choice = {.grid = cuts->grid};
    int next = 0; /* in `cuts` */
    bool blocked = false;
    EACH (i, source->links) {
        op_link link = source->links.at[i];
        if (!i || link.dim != source->links.at[i - 1].dim) {
            for (next = 0; next < cuts->count && cuts->at[next].dim < link.dim;) next++;
            blocked = false;
        }
        int64_t shards = 1;
        for (; !blocked && next < cuts->count && cuts->at[next].dim == link.dim; next++) {
            int64_t more = shards * cuts->grid->sizes[cuts->at[next].digit];
            if (!rule_accepts(rule, link.factor, more)) break;
            split_append(&choice, link.factor, cuts->at[next].digit);
            shards = more;
        }
        blocked |= shards != rule->factors.at[link.factor].size;
    }
    return choice;
}

split rule_apply(const op_rule *rule, int term, const split *choice) {
    const op_term *target = &rule->terms.at[term];
    split cuts = {.grid = choice->grid};
    bool blocked = false;
    EACH (i, target->links) {
        op_link link = target->links.at[i];
        if (!i || link.dim != target->links.at[i - 1].dim) blocked = false;
        int64_t shards = 1;
        for (int j = 0; !blocked && j < choice->count; j++) {
            if (choice->at[j].dim != link.factor) continue;
            split_append(&cuts, link.dim, choice->at[j].digit);
            shards *= choice->grid->sizes[choice->at[j].digit];
        }
        blocked |= shards != rule->factors.at[link.factor].size;
    }
    return cuts;
}

split rule_legalize(const op_rule *rule, const split *choice) {
    split legal = {.grid = choice->grid};
    EACH (i, *choice) {
        int major = rule->factors.at[choice->at[i].dim].major;
        if (major == NO_FACTOR || split_shards(&legal, major) == rule->factors.at[major].size)
            split_append(&legal, choice->at[i].dim, choice->at[i].digit);
    }
    return legal;
}

digit_list rule_digits_with_role(const op_rule *rule, const split *choice, factor_role role) {
    digit_list digits = {0};
    EACH (i, *choice)
        if (rule->factors.at[choice->at[i].dim].role == role)
            digits.at[digits.count++] = choice->at[i].digit;
    return digits;
}
