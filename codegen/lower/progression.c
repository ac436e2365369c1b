/* Follows progressions through the ops with which programs compute indices. */
#include "codegen/lower/progression.h"

#include "ir/query.h"
#include "ir/scalar.h"
#include "support/integer.h"

enum { LARGEST = 1 << 30 }; /* of an element, so that no product of two overflows here */

integer_range range_of_progression(const progression *x, ir_type type) {
    integer_range range = {x->first, x->first};
    for (int d = 0; d < type.rank; d++) {
        int64_t rise = x->steps[d] * (type.dims[d] - 1);
        range.low += min_i64(rise, 0);
        range.high += max_i64(rise, 0);
    }
    return range;
}

static bool fits(integer_range range, wf_dtype dtype) {
    bool is_signed = dtype_is(dtype, KIND_SIGNED);
    int bits = dtype_bits(dtype) - is_signed;
    int64_t limit = bits < 31 ? INT64_C(1) << bits : LARGEST;
    return range.low >= (is_signed ? -limit : 0) && range.high < limit;
}

static bool read_element(const ir_value *constant, int64_t offset, int64_t *number) {
    wf_dtype dtype = constant->type.dtype;
    *number = scalar_to_int(dtype, (const char *)constant->node->data + offset * dtype_size(dtype));
    return fits((integer_range){*number, *number}, dtype);
}

static bool follow_constant(const ir_value *x, progression *found) {
    if (!read_element(x, 0, &found->first)) return false;
    int64_t stride = 1;
    for (int d = x->type.rank - 1; d >= 0; stride *= x->type.dims[d--])
        for (int64_t at = stride; at < stride * x->type.dims[d]; at++) {
            int64_t number, before;
            if (!read_element(x, at, &number) || !read_element(x, at - stride, &before))
                return false;
            if (at == stride) found->steps[d] = number - before;
            if (number - before != found->steps[d]) return false;
        }
    return true;
}

/* Dimensions may be split, and those of size 1 may come and go. */
static bool follow_reshape(const progression *x, ir_type from, ir_type to, progression *found) {
    found->first = x->first;
    int source = from.rank;
    int64_t left = 1, step = 0;
    for (int d = to.rank - 1; d >= 0; d--) {
        if (to.dims[d] == 1) continue;
        while (left == 1) {
            left = from.dims[--source];
            step = x->steps[source];
        }
        if (left % to.dims[d]) return false;
        found->steps[d] = step;
        step *= to.dims[d];
        left /= to.dims[d];
    }
    return true;
}

static void add_scaled(progression *sum, const progression *x, int64_t scale) {
    sum->first += x->first * scale;
    for (int d = 0; d < WF_MAX_RANK; d++) sum->steps[d] += x->steps[d] * scale;
}

static bool is_uniform(const progression *x) {
    for (int d = 0; d < WF_MAX_RANK; d++)
        if (x->steps[d]) return false;
    return true;
}

static bool follow(const ir_value *x, progression *found, int *visits);

static bool follow_arithmetic(const ir_node *node, progression *found, int *visits) {
    progression x, y;
    if (!follow(node->operands.at[0], &x, visits) || !follow(node->operands.at[1], &y, visits))
        return false;
    if (node->op != IR_MULTIPLY) {
        *found = x;
        add_scaled(found, &y, node->op == IR_ADD ? 1 : -1);
    } else if (is_uniform(&y)) {
        add_scaled(found, &x, y.first);
    } else if (is_uniform(&x)) {
        add_scaled(found, &y, x.first);
    } else {
        return false;
    }
    return true;
}

/* The select with which negative indices are wrapped round, where all or none of them are. */
static bool follow_select(const ir_node *node, progression *found, int *visits) {
    const ir_value *test = node->operands.at[0];
    int64_t limit;
    progression tested;
    if (!ir_is(test, IR_COMPARE) || ir_attr(test->node, COMPARE_DIRECTION) != IR_LT ||
        !ir_splat_int(test->node->operands.at[1], &limit) || limit != 0 ||
        !follow(test->node->operands.at[0], &tested, visits))
        return false;
    integer_range range = range_of_progression(&tested, test->type);
    if (range.high < 0) return follow(node->operands.at[1], found, visits);
    return range.low >= 0 && follow(node->operands.at[2], found, visits);
}

/* `found` is zero at the start. */
static bool follow_node(const ir_value *x, progression *found, int *visits) {
    const ir_node *node = x->node;
    progression inner;
    switch (node->op) {
    case IR_CONSTANT: return follow_constant(x, found);
    case IR_IOTA: {
        int64_t along = ir_attr(node, IOTA_DIMENSION);
        found->steps[along] = x->type.dims[along] > 1;
        return true;
    }
    case IR_BROADCAST:
        if (!follow(node->operands.at[0], &inner, visits)) return false;
        found->first = inner.first;
        EACH (d, node->attrs[BROADCAST_DIMENSIONS])
            found->steps[node->attrs[BROADCAST_DIMENSIONS].at[d]] = inner.steps[d];
        return true;
    case IR_RESHAPE:
        return follow(node->operands.at[0], &inner, visits) &&
               follow_reshape(&inner, node->operands.at[0]->type, x->type, found);
    case IR_CONVERT: return follow(node->operands.at[0], found, visits);
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_MULTIPLY: return follow_arithmetic(node, found, visits);
    case IR_SELECT: return follow_select(node, found, visits);
    default: return false;
    }
}

static bool follow(const ir_value *x, progression *found, int *visits) {
    *found = (progression){0};
    if (!x->node || !dtype_is(x->type.dtype, KIND_INTEGER) || !ir_elements(x->type) ||
        --*visits < 0)
        return false;
    return follow_node(x, found, visits) &&
           fits(range_of_progression(found, x->type), x->type.dtype);
}

bool as_progression(const ir_value *x, progression *found) {
    enum { MOST_VISITS = 128 };
    return follow(x, found, &(int){MOST_VISITS});
}
