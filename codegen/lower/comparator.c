/* Finds the keys in a sort's comparator. */
#include "codegen/lower/comparator.h"

#include "codegen/lower/lower.h"
#include "ir/query.h"
#include "ir/scalar.h"

#include <math.h>
#include <string.h>

/* Of one key, written out as a tree. It bounds the recursion here. */
enum { MOST_KEY_NODES = 64 };

static bool is_same_constant(const ir_value *a, const ir_value *b) {
    return ir_is(a, IR_CONSTANT) && ir_is(b, IR_CONSTANT) &&
           !memcmp(a->node->data, b->node->data, (size_t)dtype_size(a->type.dtype));
}

/* Whether `second` is to the comparator's second element what `first` is to its first. */
static bool mirrors(const ir_region *comparator, const ir_value *first, const ir_value *second,
                    int *budget) {
    if (--*budget < 0 || first->type.rank || !ir_type_equal(first->type, second->type))
        return false;
    if (is_same_constant(first, second)) return true;
    if (first->region != comparator || second->region != comparator) return first == second;
    const ir_node *a = first->node, *b = second->node;
    if (!a || !b) return a == b && first->index % 2 == 0 && second->index == first->index + 1;
    if (a->op != b->op || ir_class_of(a) != CLASS_ELEMENTWISE) return false;
    for (int i = 0; i < ir_ops[a->op].attrs; i++)
        if (!ir_ints_equal(a->attrs[i], b->attrs[i])) return false;
    EACH (i, a->operands)
        if (!mirrors(comparator, a->operands.at[i], b->operands.at[i], budget)) return false;
    return true;
}

static bool is_comparison(const ir_value *value, ir_direction direction) {
    return ir_is(value, IR_COMPARE) && ir_attr(value->node, COMPARE_DIRECTION) == direction;
}

/* A plain comparison of floats is no order, because of NaN. */
static bool is_ordering(const ir_value *value, ir_direction direction) {
    return is_comparison(value, direction) &&
           (ir_attr(value->node, COMPARE_TOTAL_ORDER) ||
            dtype_is(value->node->operands.at[0]->type.dtype, KIND_BITS));
}

static bool find_key(const ir_region *comparator, const ir_value *test, sort_key *key) {
    bool is_greater = is_ordering(test, IR_GT);
    if (!is_greater && !is_ordering(test, IR_LT)) return false;
    ir_value *const *sides = test->node->operands.at;
    for (int side = 0; side < 2; side++) {
        *key = (sort_key){sides[side], is_greater != side};
        if (mirrors(comparator, sides[side], sides[!side], &(int){MOST_KEY_NODES})) return true;
    }
    return false;
}

/* Of `test | (equal & rest)`, given the test and the conjunction: the rest, or NULL. */
static const ir_value *tie_breaker(const ir_value *test, const ir_value *conjunction) {
    if (!ir_is(test, IR_COMPARE) || !ir_is(conjunction, IR_AND)) return NULL;
    ir_value *const *sides = test->node->operands.at;
    for (int i = 0; i < 2; i++) {
        const ir_value *equal = conjunction->node->operands.at[i];
        if (!is_ordering(equal, IR_EQ)) continue;
        ir_value *const *same = equal->node->operands.at;
        int swap = same[0] != sides[0];
        if (same[swap] == sides[0] && same[!swap] == sides[1])
            return conjunction->node->operands.at[!i];
    }
    return NULL;
}

sort_key_list comparator_keys(arena *memory, const ir_region *comparator) {
    sort_key_list keys = {0};
    for (const ir_value *rest = comparator->results.at[0]; rest;) {
        const ir_value *test = rest;
        rest = NULL;
        if (ir_is(test, IR_OR)) {
            ir_value *const *terms = test->node->operands.at;
            test = terms[ir_is(terms[0], IR_AND)];
            rest = tie_breaker(test, terms[!ir_is(terms[0], IR_AND)]);
            if (!rest) return (sort_key_list){0};
        }
        sort_key key;
        if (!find_key(comparator, test, &key)) return (sort_key_list){0};
        PUSH(memory, keys, key);
    }
    return keys;
}

ir_value *key_of_elements(ir_rewriter *rewriter, const ir_region *comparator, const ir_value *key,
                          ir_values operands) {
    ir_value **pairs = NEW_ARRAY(rewriter->builder->module->memory, ir_value *, 2 * operands.count);
    for (int i = 0; i < 2 * operands.count; i++) pairs[i] = operands.at[i / 2];
    return apply_to_arrays(rewriter, comparator, key, (ir_values){2 * operands.count, pairs});
}

/* The value of a constant; -1 for anything else. */
static double number_in(const ir_value *value) {
    const void *element = ir_splat_element(value);
    return element ? scalar_to_double(value->type.dtype, element) : -1;
}

/* Of select(x `direction` other, chosen, otherwise), with a plain comparison: that comparison. */
static const ir_node *selecting_test(const ir_value *value, ir_direction direction) {
    const ir_value *test = ir_is(value, IR_SELECT) ? value->node->operands.at[0] : NULL;
    if (!test || !is_comparison(test, direction) || is_ordering(test, direction)) return NULL;
    return signbit(number_in(value->node->operands.at[1])) ? NULL : test->node;
}

const ir_value *key_before_ties(const ir_value *key) {
    const ir_node *is_nan = selecting_test(key, IR_NE);
    if (!is_nan || !isnan(number_in(key->node->operands.at[1]))) return NULL;
    const ir_value *inner = key->node->operands.at[2];
    const ir_node *is_zero = selecting_test(inner, IR_EQ);
    if (!is_zero || number_in(inner->node->operands.at[1]) != 0) return NULL;
    const ir_value *x = inner->node->operands.at[2];
    bool tests_x = is_nan->operands.at[0] == x && is_nan->operands.at[1] == x &&
                   is_zero->operands.at[0] == x && number_in(is_zero->operands.at[1]) == 0;
    return tests_x ? x : NULL;
}
