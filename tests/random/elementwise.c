/* Steps that make sources and exact elementwise ops. */
#include "tests/random/generator.h"

ir_value *step_source(generator *random) {
    ir_type type = pick(random, KIND_ANY, 0)->type;
    type.dtype = random_dtype(random, KIND_ANY);
    if (!type.rank || type.dtype == WF_BOOL || chance(random, 50)) return pick_typed(random, type);
    int dimension = below(random, type.rank);
    return bounded(random, ir_iota(random->builder, type, dimension), (double)type.dims[dimension]);
}

ir_value *step_unary(generator *random) {
    ir_op op = ONE_OF(random, ir_op, IR_ABS, IR_ABS, IR_NEGATE, IR_NEGATE, IR_NEGATE, IR_SIGN,
                      IR_NOT, IR_POPCOUNT, IR_LEADING_ZEROS, IR_CEIL, IR_FLOOR, IR_ROUND_AWAY,
                      IR_ROUND_EVEN, IR_IS_FINITE, IR_SQRT, IR_REDUCE_PRECISION);
    ir_value *x = pick(random, op == IR_NEGATE ? KIND_NUMBER : ir_ops[op].kinds & KIND_REAL, 0);
    if (op == IR_REDUCE_PRECISION) {
        int64_t exponent = between(random, 2, 11), mantissa = between(random, 1, 12);
        return build_op(random, op, IR_VALUES(x), ATTRS(IR_INTS(exponent), IR_INTS(mantissa)), NULL)
            .at[0];
    }
    double bound = bound_of(random, x);
    if (op == IR_POPCOUNT || op == IR_LEADING_ZEROS) bound = 64;
    if (op == IR_SQRT || op == IR_NOT ||
        (op == IR_NEGATE && dtype_is(x->type.dtype, KIND_UNSIGNED)))
        bound = UNBOUNDED;
    return bounded(random, ir_unary(random->builder, op, x), bound);
}

static double binary_bound(ir_op op, wf_dtype dtype, double x, double y) {
    switch (op) {
    case IR_ADD: return x + y;
    case IR_SUBTRACT: return dtype_is(dtype, KIND_UNSIGNED) ? UNBOUNDED : x + y;
    case IR_MULTIPLY: return (dtype_is(dtype, KIND_COMPLEX) ? 2 : 1) * x * y;
    case IR_MAXIMUM:
    case IR_MINIMUM: return fmax(x, y);
    default: return UNBOUNDED;
    }
}

ir_value *step_binary(generator *random) {
    ir_op op = ONE_OF(random, ir_op, IR_ADD, IR_ADD, IR_ADD, IR_SUBTRACT, IR_SUBTRACT, IR_MULTIPLY,
                      IR_MULTIPLY, IR_MAXIMUM, IR_MINIMUM);
    if (chance(random, 20))
        op = ONE_OF(random, ir_op, IR_DIVIDE, IR_DIVIDE, IR_REMAINDER, IR_POWER, IR_AND, IR_OR,
                    IR_XOR, IR_SHIFT_LEFT, IR_SHIFT_RIGHT_LOGICAL, IR_SHIFT_RIGHT_ARITHMETIC,
                    IR_NEXT_AFTER);
    dtype_kind kinds = ir_ops[op].kinds;
    if (op != IR_ADD && op != IR_SUBTRACT && op != IR_MULTIPLY) kinds &= KIND_REAL;
    if (op == IR_REMAINDER) kinds &= KIND_NUMBER;
    ir_value *x = pick(random, op == IR_POWER ? KIND_INTEGER : kinds, 0);
    ir_value *y = pick_typed(random, x->type);
    wf_dtype dtype = x->type.dtype;
    if (op == IR_MULTIPLY && dtype_is(dtype, KIND_INEXACT)) {
        y = tamed(random, y, sqrt(exact_limit(dtype) / 2));
        x = tamed(random, x, exact_limit(dtype) / 2 / fmax(bound_of(random, y), 1));
    }
    double bound = binary_bound(op, dtype, bound_of(random, x), bound_of(random, y));
    if (op == IR_MULTIPLY && dtype_is(dtype, KIND_FLOAT) && chance(random, 10)) {
        ir_value *z = pick_typed(random, x->type);
        return bounded(random, build_op(random, IR_FMA, IR_VALUES(x, y, z), NULL, NULL).at[0],
                       bound + bound_of(random, z));
    }
    bool swap = chance(random, 30);
    return bounded(random, ir_binary(random->builder, op, swap ? y : x, swap ? x : y), bound);
}

/* Enough ops on one shape to pass fusion's limits on the size of a kernel. */
ir_value *step_run(generator *random) {
    for (int count = (int)between(random, 10, random->max_elements > 10000 ? 30 : 150); count--;)
        offer(random, chance(random, 85) ? step_binary(random) : step_unary(random));
    return NULL;
}

ir_value *step_select(generator *random) {
    ir_value *x = pick(random, KIND_REAL, 0), *y = pick_typed(random, x->type);
    bool total = dtype_is(x->type.dtype, KIND_FLOAT) && chance(random, 20);
    if (total) { /* it would tell NaNs apart, whose bits are not specified */
        x = without_nan(random, x);
        y = without_nan(random, y);
    }
    const ir_ints *attrs = ATTRS(IR_INTS(between(random, IR_EQ, IR_GE)), IR_INTS(total));
    ir_value *predicate = build_op(random, IR_COMPARE, IR_VALUES(x, y), attrs, NULL).at[0];
    offer(random, predicate);
    if (chance(random, 30))
        x = pick_typed(random, ir_tensor(random_dtype(random, KIND_ANY), ir_shape(x->type)));
    y = pick_typed(random, x->type);
    double bound = fmax(bound_of(random, x), bound_of(random, y));
    return bounded(random, ir_select(random->builder, predicate, x, y), bound);
}

ir_value *step_convert(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 0);
    return with_dtype(random, x, any_dtype(random));
}

ir_value *step_bitcast(generator *random) {
    ir_value *x = without_nan(random, pick(random, KIND_REAL, 0));
    wf_dtype dtype = any_dtype(random);
    bool packs = dtype_bits(dtype) != 6 && dtype_bits(x->type.dtype) != 6;
    if (!packs || dtype_is(dtype, KIND_COMPLEX)) return NULL;
    int ratio = dtype_bits(dtype) / dtype_bits(x->type.dtype);
    if (ratio > 1) x = fitted(random, x, IR_INTS(ceil_divide(ir_elements(x->type), ratio), ratio));
    return ir_bitcast(random->builder, x, dtype);
}

ir_value *step_complex(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 0);
    if (dtype_is(x->type.dtype, KIND_COMPLEX))
        return bounded(random,
                       ir_unary(random->builder, ONE_OF(random, ir_op, IR_REAL, IR_IMAG), x),
                       bound_of(random, x));
    x = with_dtype(random, x, ONE_OF(random, wf_dtype, WF_F32, WF_F64));
    ir_value *y = pick_typed(random, x->type);
    return bounded(random, ir_binary(random->builder, IR_COMPLEX, x, y),
                   fmax(bound_of(random, x), bound_of(random, y)));
}
