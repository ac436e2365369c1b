/* Decides comparisons of integers that come from the counters of loops with constant bounds. */
#include "codegen/kernel/range.h"

#include "support/integer.h"

enum { DEEPEST = 6 }; /* ops between a counter and an index, which bounds the search */

typedef struct {
    int64_t low, high; /* both included */
} range;

/* Small enough that no sum or product of two overflows. */
static bool is_usable(wf_dtype dtype, range r) {
    int64_t highest = INT64_MAX >> (64 - 8 * min_i64(dtype_size(dtype), 4));
    return r.low >= (dtype_is(dtype, KIND_SIGNED) ? -highest : 0) && r.high <= highest;
}

static bool find_range(const k_value *x, int depth, range *found);

static bool range_of_op(const k_value *x, int depth, range *found) {
    if (x->op == K_CONVERT || x->op == K_BITCAST) return find_range(x->operands[0], depth, found);
    if (x->op != K_ADD && x->op != K_SUB && x->op != K_MUL) return false;
    range a, b;
    if (!find_range(x->operands[0], depth, &a) || !find_range(x->operands[1], depth, &b))
        return false;
    if (x->op == K_ADD) *found = (range){a.low + b.low, a.high + b.high};
    if (x->op == K_SUB) *found = (range){a.low - b.high, a.high - b.low};
    if (x->op != K_MUL) return true;
    int64_t ends[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    found->low = min_i64(min_i64(ends[0], ends[1]), min_i64(ends[2], ends[3]));
    found->high = max_i64(max_i64(ends[0], ends[1]), max_i64(ends[2], ends[3]));
    return true;
}

static bool find_range(const k_value *x, int depth, range *found) {
    if (depth > DEEPEST || x->lanes != 1 || !dtype_is(x->dtype, KIND_INTEGER)) return false;
    if (x->op == K_CONSTANT) {
        *found = (range){x->number, x->number};
    } else if (x->op == K_COUNTER) {
        const k_value *begin = x->block->control->operands[0],
                      *end = x->block->control->operands[1];
        if (begin->op != K_CONSTANT || end->op != K_CONSTANT || begin->number >= end->number)
            return false;
        *found = (range){begin->number, end->number - 1};
    } else if (!range_of_op(x, depth + 1, found)) {
        return false;
    }
    return is_usable(x->dtype, *found);
}

k_value *k_fold_by_ranges(k_op op, k_value *x, k_value *y, ir_direction direction) {
    range a, b;
    if (!find_range(x, 0, &a) || !find_range(y, 0, &b)) return NULL;
    if (op != K_COMPARE) {
        if (a.high <= b.low) return op == K_MIN ? x : y;
        if (b.high <= a.low) return op == K_MIN ? y : x;
        return NULL;
    }
    bool may_be_less = a.low<b.high, may_be_greater = a.high> b.low;
    bool may_be_equal = a.low <= b.high && b.low <= a.high;
    bool if_less = direction == IR_LT || direction == IR_LE || direction == IR_NE;
    bool if_greater = direction == IR_GT || direction == IR_GE || direction == IR_NE;
    bool if_equal = direction == IR_EQ || direction == IR_LE || direction == IR_GE;
    bool may_hold =
        (may_be_less && if_less) || (may_be_greater && if_greater) || (may_be_equal && if_equal);
    bool may_fail =
        (may_be_less && !if_less) || (may_be_greater && !if_greater) || (may_be_equal && !if_equal);
    return may_hold && may_fail ? NULL : k_int(x->owner, WF_BOOL, may_hold);
}
