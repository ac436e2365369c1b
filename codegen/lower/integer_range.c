/* The range of a narrow integer that is cut from bits, as a quantised weight is. */
#include "codegen/lower/lower.h"

#include "ir/query.h"
#include "support/integer.h"

static integer_range range_of_type(wf_dtype dtype) {
    int64_t count = INT64_C(1) << dtype_bits(dtype);
    if (dtype_is(dtype, KIND_SIGNED)) return (integer_range){-count / 2, count / 2 - 1};
    return (integer_range){0, count - 1};
}

static bool is_narrow_integer(const ir_value *x) {
    return dtype_is(x->type.dtype, KIND_INTEGER) && dtype_size(x->type.dtype) <= 4;
}

static integer_range range_within(const ir_value *x, int *visits);

/* Before the result wraps into its type. */
static integer_range range_of_result(const ir_node *node, integer_range all, int *visits) {
    if (!node->operands.count || !is_narrow_integer(node->operands.at[0])) return all;
    integer_range x = range_within(node->operands.at[0], visits);
    int64_t number = 0;
    bool has_number = node->operands.count == 2 && ir_splat_int(node->operands.at[1], &number);
    bool is_shift = has_number && number >= 0 && number < 32;
    switch (node->op) {
    case IR_RESHAPE:
    case IR_TRANSPOSE:
    case IR_SLICE:
    case IR_BROADCAST:
    case IR_BITCAST:
    case IR_CONVERT: return x;
    case IR_CONCATENATE:
        for (int i = 1; i < node->operands.count; i++) {
            integer_range part = range_within(node->operands.at[i], visits);
            x = (integer_range){min_i64(x.low, part.low), max_i64(x.high, part.high)};
        }
        return x;
    case IR_AND: return has_number && number >= 0 ? (integer_range){0, number} : all;
    case IR_ADD: return has_number ? (integer_range){x.low + number, x.high + number} : all;
    case IR_SUBTRACT: return has_number ? (integer_range){x.low - number, x.high - number} : all;
    case IR_SHIFT_RIGHT_LOGICAL:
        return is_shift && x.low >= 0 ? (integer_range){x.low >> number, x.high >> number} : all;
    case IR_SHIFT_RIGHT_ARITHMETIC:
        return is_shift && all.low < 0 ? (integer_range){x.low >> number, x.high >> number} : all;
    default: return all;
    }
}

static integer_range range_within(const ir_value *x, int *visits) {
    integer_range all = range_of_type(x->type.dtype);
    if (!x->node || --*visits < 0) return all;
    integer_range found = range_of_result(x->node, all, visits);
    return found.low >= all.low && found.high <= all.high ? found : all;
}

integer_range range_of_integer(const ir_value *x) {
    enum { MOST_VISITS = 64 };
    ENSURE(is_narrow_integer(x));
    return range_within(x, &(int){MOST_VISITS});
}
