/* The step whose arithmetic rounds. Its values never reach the pool, so they meet no discontinuous
 * op, and it carries an error bound along: an op scales its operand's error by its steepest slope,
 * and adds ULPS units in the last place of the largest result that it can give. A 16-bit op is done
 * in f32, so those are units of f32, and its one rounding adds a unit of each element's own. */
#include "tests/random/generator.h"

#define ULPS 8.0
#define START_BOUND 10.0 /* of the exact value that a chain starts from */

typedef struct {
    ir_value *value;
    double size, error; /* of any element */
} estimate;

/* From `low` to `high`, a function has no larger slope and size. A binary one has a fixed operand.
 */
static const struct function {
    ir_op op;
    double low, high, slope, size;
} functions[] = {
    {IR_EXP, -8, 1, 2.8, 2.8},
    {IR_EXPM1, -8, 1, 2.8, 1.8},
    {IR_LOG, 0.5, 8, 2, 2.1},
    {IR_LOG1P, -0.5, 8, 2, 2.2},
    {IR_LOGISTIC, -8, 8, 0.25, 1},
    {IR_TANH, -8, 8, 1, 1},
    {IR_SIN, -8, 8, 1, 1},
    {IR_COS, -8, 8, 1, 1},
    {IR_TAN, -1, 1, 3.5, 1.6},
    {IR_SQRT, 0.25, 8, 1, 2.9},
    {IR_RSQRT, 0.5, 8, 1.5, 1.5},
    {IR_CBRT, 0.25, 8, 0.9, 2},
    {IR_ASIN, -0.75, 0.75, 1.6, 0.9},
    {IR_ACOS, -0.75, 0.75, 1.6, 2.5},
    {IR_ATAN, -8, 8, 1, 1.5},
    {IR_SINH, -2, 2, 3.8, 3.7},
    {IR_COSH, -2, 2, 3.7, 3.8},
    {IR_ASINH, -8, 8, 1, 2.8},
    {IR_ACOSH, 1.5, 8, 0.9, 2.8},
    {IR_ATANH, -0.75, 0.75, 2.3, 1},
    {IR_ERF, -8, 8, 1.2, 1},
    {IR_ERFC, -8, 8, 1.2, 2},
    {IR_ERF_INV, -0.75, 0.75, 1.8, 0.9},
    {IR_LGAMMA, 0.5, 5, 2, 3.2},
    {IR_DIGAMMA, 1, 8, 1.7, 2.1},
    {IR_BESSEL_I1E, -8, 8, 0.5, 0.25},
    {IR_POWER, 0.5, 2, 12, 8},
    {IR_ATAN2, -8, 8, 0.4, 1.3},
    {IR_POLYGAMMA, 1.5, 8, 3.5, 1.5},
    {IR_ZETA, 2, 8, 0.8, 0.4},
};

static double epsilon_of(const ir_value *value) {
    return 2 / exact_limit(value->type.dtype);
}

static bool is_half(const ir_value *value) {
    return dtype_size(value->type.dtype) == 2;
}

/* Of the type that the op is done in. */
static double working_epsilon(const ir_value *value) {
    return 2 / sum_limit(value->type.dtype);
}

/* The spacing of f16's subnormals; those of the other types are below any of the bounds here. */
static double least_step(const ir_value *value) {
    return value->type.dtype == WF_F16 ? 0x1p-24 : 0x1p-100;
}

static estimate record_bound(generator *random, ir_value *value, double size, error_bound bound) {
    facts_of(random, value)->tolerance = bound;
    double error = bound.absolute + bound.relative * size;
    return (estimate){value, size + error, error};
}

static estimate record(generator *random, ir_value *value, double size, double inherited_error) {
    double error = inherited_error + ULPS * working_epsilon(value) * size;
    if (!is_half(value)) return record_bound(random, value, size, (error_bound){error, 0});
    /* Each side rounds by half a unit of its own result, and the other's may be the larger. */
    double unit = epsilon_of(value) * (1 + epsilon_of(value));
    return record_bound(random, value, size, (error_bound){error * (1 + unit), unit});
}

static ir_value *with_number(generator *random, ir_op op, ir_value *x, double number) {
    return ir_binary(random->builder, op, x, filled(random, x->type, number));
}

static estimate apply_function(generator *random, estimate x) {
    const struct function *f = &functions[below(random, COUNT_OF(functions))];
    ir_value *y =
        with_number(random, IR_MINIMUM, with_number(random, IR_MAXIMUM, x.value, f->low), f->high);
    if (f->op == IR_POLYGAMMA)
        y = ir_binary(random->builder, f->op, filled(random, y->type, 3), y);
    else if (ir_ops[f->op].operands == 2)
        y = with_number(random, f->op, y, 3);
    else
        y = ir_unary(random->builder, f->op, y);
    return record(random, y, f->size, f->slope * x.error);
}

/* The relative error of a sum of `terms`, in any order. */
static double sum_error(const ir_value *value, int64_t terms) {
    return (double)terms * working_epsilon(value);
}

/* The bound is relative, as the elements of a long row are all small. Rows whose sums would
 * overflow f16 are left as they are. */
static estimate softmax(generator *random, estimate x) {
    ir_builder *builder = random->builder;
    ir_dims row = {1, {below(random, x.value->type.rank)}};
    int64_t length = x.value->type.dims[row.at[0]];
    if (x.error > 0.1 || length > 60000) return x;
    ir_value *y = ir_binary(builder, IR_SUBTRACT, x.value,
                            reduce_and_spread(random, IR_MAXIMUM, x.value, &row));
    y = ir_unary(builder, IR_EXP, y);
    y = ir_binary(builder, IR_DIVIDE, y, reduce_and_spread(random, IR_ADD, y, &row));
    /* Equal operands give equal differences; others may round apart. */
    double exponent_error = x.error > 0 ? x.error + 2 * x.size * epsilon_of(y) : 0;
    double op_error = is_half(y) ? epsilon_of(y) : ULPS * epsilon_of(y);
    /* The exponential counts above and below the line, then the sum and the quotient once each. */
    double relative = expm1(2 * exponent_error + 4 * op_error + sum_error(y, length));
    return record_bound(random, y, 1, (error_bound){4 * least_step(y), relative});
}

static estimate multiply_by_weights(generator *random, estimate x) {
    ir_type type = x.value->type;
    int64_t terms = type.dims[type.rank - 1];
    if (terms > 600 || !terms) return x;
    int64_t columns = random_size(random, min_i64(terms, 64));
    ir_value *weights =
        tamed(random, new_argument(random, ir_tensor(type.dtype, IR_INTS(terms, columns))), 3);
    ir_value *y = ir_dot(random->builder, x.value, weights, IR_NO_INTS, IR_NO_INTS,
                         IR_INTS(type.rank - 1), IR_INTS(0));
    double gain = 3 * (double)terms;
    return record(random, y, gain * x.size, gain * (x.error + x.size * sum_error(y, terms)));
}

static estimate transform(generator *random, ir_value *x) {
    ir_fft_kind kind = (ir_fft_kind)between(random, FFT_FORWARD, FFT_INVERSE_REAL);
    int count = 1 + below(random, (int)min_i64(x->type.rank, 3));
    ir_dims lengths = ir_dims_of((ir_ints){count, x->type.dims + x->type.rank - count});
    if (kind != FFT_REAL)
        x = with_dtype(random, x, dtype_of(KIND_COMPLEX, 2 * dtype_size(x->type.dtype)));
    int64_t *last = &lengths.at[count - 1];
    if (kind == FFT_INVERSE_REAL && *last) *last = max_i64(2 * *last - 1 - below(random, 2), 1);
    double terms = (double)max_i64(product_of(&lengths), 1);
    ir_value *y =
        build_op(random, IR_FFT, IR_VALUES(x), ATTRS(IR_INTS(kind), VIEW(lengths)), NULL).at[0];
    double size = START_BOUND * (kind == FFT_FORWARD || kind == FFT_REAL ? terms : 2);
    return record(random, y, size, size * epsilon_of(y) * log2(terms));
}

/* A symmetric matrix near the identity: no row of the difference sums to more than 1/2. */
static ir_value *well_conditioned(generator *random, ir_type type) {
    ir_builder *builder = random->builder;
    int last = type.rank - 1;
    ir_dims swap = ir_dims_range(0, last - 1);
    ir_dims_push(&swap, last);
    ir_dims_push(&swap, last - 1);
    ir_value *a = tamed(random, new_argument(random, type), 4);
    a = ir_binary(builder, IR_ADD, a, ir_transpose(builder, a, VIEW(swap)));
    a = with_number(random, IR_MULTIPLY, a, exp2(-4 - ceil(log2((double)type.dims[last] + 1))));
    ir_value *rows = ir_iota(builder, type, last - 1);
    ir_value *diagonal = ir_compare(builder, IR_EQ, rows, ir_iota(builder, type, last));
    return ir_binary(builder, IR_ADD, a, ir_convert(builder, diagonal, type.dtype));
}

/* Q or its adjoint times b, where Q is from the QR of a. */
static estimate reflection(generator *random, ir_value *a, ir_value *b, double growth) {
    ir_values qr = build_op(random, IR_QR, IR_VALUES(a), NULL, NULL);
    record(random, qr.at[0], 2, growth);
    record(random, qr.at[1], 2, growth);
    const ir_ints *attrs = ATTRS(IR_INTS(below(random, 2)), IR_INTS(below(random, 2)));
    ir_value *y = build_op(random, IR_REFLECT, IR_VALUES(qr.at[0], qr.at[1], b), attrs, NULL).at[0];
    double length = START_BOUND * sqrt((double)b->type.dims[b->type.rank - 2]);
    return record(random, y, length, length * growth);
}

/* The diagonal is 4 times as large as b can be, and the other two come from b. */
static estimate tridiagonal(generator *random, ir_value *b) {
    int last = b->type.rank - 1;
    if (!b->type.dims[last]) return (estimate){b, START_BOUND, 0};
    ir_value *band = ir_reshape(random->builder, ir_slice_along(random->builder, b, last, 0, 1),
                                (ir_ints){last, b->type.dims});
    ir_value *diagonal = ir_fill_float(random->builder, band->type, 4 * START_BOUND);
    ir_values operands = IR_VALUES(band, diagonal, ir_unary(random->builder, IR_NEGATE, band), b);
    ir_values solved =
        build_op(random, IR_TRIDIAGONAL_SOLVE, operands, ATTRS(IR_INTS(below(random, 2))), NULL);
    for (int i = 0; i < 3; i++)
        record(random, solved.at[i], 5 * START_BOUND, 20 * START_BOUND * epsilon_of(b));
    return record(random, solved.at[3], 1, 8 * epsilon_of(b));
}

static estimate solve_or_factor(generator *random, ir_value *b) {
    int64_t left = below(random, 2), lower = below(random, 2), unit = below(random, 2);
    ir_dims shape = ir_dims_of(ir_shape(b->type));
    int64_t order = shape.at[shape.count - 1 - left];
    shape.at[shape.count - 1] = shape.at[shape.count - 2] = order;
    if (product_of(&shape) > random->max_elements) return (estimate){b, START_BOUND, 0};
    ir_value *a = well_conditioned(random, ir_tensor(b->type.dtype, VIEW(shape)));
    double growth = 4 * sum_error(b, order);
    if (chance(random, 15)) return tridiagonal(random, b);
    if (left && chance(random, 30)) return reflection(random, a, b, growth);
    if (chance(random, 20)) {
        ir_value *reversed = ir_reverse(random->builder, a, IR_INTS(shape.count - 2));
        return record(random, build_op(random, IR_LU, IR_VALUES(reversed), NULL, NULL).at[0], 2,
                      growth);
    }
    if (chance(random, 30))
        return record(
            random, build_op(random, IR_CHOLESKY, IR_VALUES(a), ATTRS(IR_INTS(lower)), NULL).at[0],
            2, growth);
    const ir_ints *attrs = ATTRS(IR_INTS(left), IR_INTS(lower), IR_INTS(unit),
                                 IR_INTS(between(random, SOLVE_PLAIN, SOLVE_ADJOINT)));
    return record(random, build_op(random, IR_TRIANGULAR_SOLVE, IR_VALUES(a, b), attrs, NULL).at[0],
                  2 * START_BOUND, START_BOUND * growth);
}

/* Eigenvalues or singular values, or else the matrices again from their SVD: the vectors alone are
 * not unique. Past a side of 12 they might need LAPACK. */
static estimate spectrum(generator *random, ir_value *x) {
    enum { LONGEST_SIDE = 12 };
    int last = x->type.rank - 1;
    ir_op op = chance(random, 50) ? IR_EIGH : IR_SVD;
    int64_t rows = min_i64(x->type.dims[last - 1], LONGEST_SIDE);
    int64_t columns = min_i64(x->type.dims[last], LONGEST_SIDE);
    if (op == IR_EIGH) rows = columns = min_i64(rows, columns);
    x = ir_slice_along(random->builder, x, last - 1, 0, rows);
    x = ir_slice_along(random->builder, x, last, 0, columns);
    double norm = START_BOUND * sqrt((double)(rows * columns));
    double error = norm * sum_error(x, 2 * (rows + columns));
    ir_values parts = build_op(random, op, IR_VALUES(x), ATTRS(IR_INTS(VECTORS_THIN)), NULL);
    if (op == IR_EIGH || chance(random, 50)) return record(random, parts.at[0], norm, error);

    ir_builder *builder = random->builder;
    ir_dims batch = ir_dims_range(0, last - 1), along_columns = batch;
    ir_dims_push(&along_columns, last);
    ir_value *values =
        ir_broadcast(builder, parts.at[0], ir_shape(parts.at[1]->type), VIEW(along_columns));
    ir_value *again =
        ir_dot(builder, ir_binary(builder, IR_MULTIPLY, parts.at[1], values), parts.at[2],
               VIEW(batch), VIEW(batch), IR_INTS(last), IR_INTS(last - 1));
    return record(random, again, START_BOUND, error);
}

static estimate on_matrices(generator *random, ir_value *x) {
    return chance(random, 40) ? spectrum(random, x) : solve_or_factor(random, x);
}

static estimate smooth_chain(generator *random, ir_value *x) {
    estimate y = record(random, with_number(random, IR_MULTIPLY, x, 0.3), 0.31 * START_BOUND, 0);
    if (is_half(x)) y.error = 0; /* it is correctly rounded, so every backend has the same bits */
    for (int count = 1 + below(random, 3); count-- && y.size < 2 * START_BOUND;)
        y = chance(random, 55)   ? apply_function(random, y)
            : chance(random, 55) ? softmax(random, y)
                                 : multiply_by_weights(random, y);
    return y;
}

ir_value *step_rounded(generator *random) {
    if (random->builder->region->depth) return NULL;
    ir_value *x = tamed(random, pick(random, KIND_FLOAT, 1), START_BOUND);
    if (dtype_is_narrow(x->type.dtype))
        x = tamed(random, with_dtype(random, x, WF_F32), START_BOUND);
    if (chance(random, 25)) x = with_dtype(random, x, ONE_OF(random, wf_dtype, WF_F16, WF_BF16));
    bool is_wide = !is_half(x);
    int first = random->builder->region->nodes.count;
    estimate y = is_wide && chance(random, 15)                        ? transform(random, x)
                 : is_wide && x->type.rank >= 2 && chance(random, 25) ? on_matrices(random, x)
                                                                      : smooth_chain(random, x);
    /* The values between those recorded have no bound, so the shrinker must not compare them. */
    for (int i = first; i < random->builder->region->nodes.count; i++) {
        ir_values results = random->builder->region->nodes.at[i]->results;
        EACH (j, results) {
            value_facts *facts = facts_of(random, results.at[j]);
            if (facts->tolerance.absolute == 0) facts->tolerance.absolute = UNBOUNDED;
        }
    }
    PUSH(random->memory, random->rounded_results, y.value);
    return NULL;
}
