/* Recognises argmax and argmin among reductions, which may then be combined in any order. */
#include "codegen/lower/lower.h"

#include "ir/query.h"

static bool is_compare(const ir_value *x, ir_direction direction, const ir_value *a,
                       const ir_value *b) {
    return ir_is(x, IR_COMPARE) && ir_attr(x->node, COMPARE_DIRECTION) == direction &&
           !ir_attr(x->node, COMPARE_TOTAL_ORDER) && x->node->operands.at[0] == a &&
           x->node->operands.at[1] == b;
}

/* The other operand of `x`, if it is an `op` with that comparison as one of its two. */
static const ir_value *beside_compare(const ir_value *x, ir_op op, ir_direction direction,
                                      const ir_value *a, const ir_value *b) {
    for (int side = 0; side < 2 && ir_is(x, op); side++)
        if (is_compare(x->node->operands.at[side], direction, a, b))
            return x->node->operands.at[!side];
    return NULL;
}

static bool is_select_of(const ir_value *x, const ir_value *yes, const ir_value *no) {
    return ir_is(x, IR_SELECT) && x->node->operands.at[1] == yes && x->node->operands.at[2] == no;
}

/* The region that JAX writes for argmax, and with < for argmin:
 *     wins = a > b | a != a;  (wins ? a : b), (wins | a == b & i < j ? i : j) */
static bool is_extremum_region(const ir_region *region) {
    if (region->parameters.count != 4) return false;
    ir_value *const *p = region->parameters.at;
    ir_value *const *results = region->results.at;
    if (!is_select_of(results[0], p[0], p[2]) || !is_select_of(results[1], p[1], p[3]))
        return false;
    const ir_value *wins = results[0]->node->operands.at[0];
    const ir_value *either = results[1]->node->operands.at[0];
    if (!ir_is(either, IR_OR) || either->node->operands.at[0] != wins) return false;
    const ir_value *earlier =
        beside_compare(either->node->operands.at[1], IR_AND, IR_EQ, p[0], p[2]);
    if (!earlier || !is_compare(earlier, IR_LT, p[1], p[3])) return false;
    const ir_value *better = beside_compare(wins, IR_OR, IR_NE, p[0], p[0]);
    if (!better && dtype_is(p[0]->type.dtype, KIND_FLOAT)) return false;
    if (!better) better = wins;
    return is_compare(better, IR_GT, p[0], p[2]) || is_compare(better, IR_LT, p[0], p[2]);
}

bool is_extremum_search(const ir_node *node) {
    return is_extremum_region(node->regions[0]);
}

bool reduction_commutes(const ir_node *node) {
    return ir_combiner_op(node->regions[0]) != IR_OP_COUNT || is_extremum_search(node);
}
