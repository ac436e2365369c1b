/* The Jacobi kernel around its sweeps: it reads and scales the matrices, finishes their vectors,
 * and writes the results. */
#include "codegen/jacobi/lanes.h"

/* The lanes' matrices, and what is known of them before the sweeps. */
typedef struct {
    evaluator *e;
    affine matrix;
    k_value *is_finite;
    k_value *power; /* of two, near a matrix's largest part */
} group;

static affine within(const group *g, k_value *index, int64_t count) {
    return affine_of(&g->e->space, index, (interval){0, count - 1});
}

static wf_dtype bits_dtype(const solver *s) {
    return dtype_of(KIND_SIGNED, dtype_size(s->problem.dtype));
}

/* Opens two loops, over what is kept of the operand. */
static void for_each_element(const solver *s, k_value **row, k_value **column) {
    *column = count_to(s, s->problem.columns);
    k_value *first = s->problem.is_singular ? index_of(s, 0) : *column;
    if (s->team) first = k_add(first, s->team->member);
    *row = k_for_about(first, index_of(s, s->a.rows), s->team ? s->team->size : 1, s->a.rows);
}

/* Returns the bits of the largest magnitude. As integers, those of a NaN are above all others. */
static k_value *read_operand(const solver *s, const group *g) {
    const k_block *outside = s->k->current;
    k_value *largest = k_variable(k_int(s->k, bits_dtype(s), 0), s->lanes), *row, *column;
    for_each_element(s, &row, &column);
    affine index[] = {g->matrix, within(g, row, s->a.rows), within(g, column, s->problem.columns)};
    k_value *parts[2] = {NULL, NULL};
    for (int part = 0; part < s->problem.parts; part++) {
        parts[part] = evaluate(g->e, g->e->stage->node->operands.at[part], index, NULL);
        if (part && !s->problem.is_singular)
            parts[part] = k_select(k_compare(IR_NE, row, column), parts[part], real_constant(s, 0));
        k_value *bits = k_bitcast(k_unary(K_ABS, parts[part]), bits_dtype(s));
        k_set(largest, k_max(k_get(largest), bits));
    }
    work_store(s, s->a, row, column, (number){parts[0], parts[1]});
    k_end_to(s->k, outside);
    return over_team(s, K_MAX, k_get(largest));
}

/* The power of two to which the largest part is scaled. */
static int scaled_exponent(const solver *s) {
    return exponent_bias(s) / 4 - HEADROOM_BITS;
}

static k_value *exponent_field(const solver *s, int64_t biased) {
    return k_int(s->k, bits_dtype(s), biased << dtypes[s->problem.dtype].mantissa_bits);
}

/* By powers of two, which round nothing. A lane with no finite matrix solves zeros instead. */
static void scale_operand(const solver *s, group *g, k_value *largest) {
    int64_t bias = exponent_bias(s);
    k_value *infinity = exponent_field(s, 2 * bias + 1);
    g->is_finite = k_and(g->e->lane_mask, k_compare(IR_LT, largest, infinity));
    k_value *field = k_and(largest, infinity);
    field = k_max(field, exponent_field(s, 1));
    field = k_min(field, exponent_field(s, 2 * bias - 1));
    g->power = k_bitcast(field, s->problem.dtype);
    k_value *inverse = k_bitcast(k_sub(exponent_field(s, 2 * bias), field), s->problem.dtype);

    const k_block *outside = s->k->current;
    k_value *row, *column;
    for_each_element(s, &row, &column);
    number x = number_scaled(work_load(s, s->a, row, column), inverse);
    x = number_scaled(x, real_constant(s, ldexp(1, scaled_exponent(s))));
    work_store(s, s->a, row, column,
               number_select(g->is_finite, x, number_of(s, real_constant(s, 0))));
    k_end_to(s->k, outside);
}

static number one_where(const solver *s, k_value *condition) {
    k_value *one = real_constant(s, 1);
    return number_of(s, k_select(condition, one, real_constant(s, 0)));
}

static void start_basis(const solver *s) {
    k_value *column = count_to(s, s->basis.columns);
    k_value *row = share_to(s, s->basis.rows);
    work_store(s, s->basis, row, column, one_where(s, k_compare(IR_EQ, row, column)));
    k_end(s->k);
    k_end(s->k);
}

static k_value *column_square(const solver *s, k_value *column) {
    k_value *sum = k_variable(real_constant(s, 0), s->lanes);
    number x = work_load(s, s->a, share_to(s, s->a.rows), column);
    k_set(sum, add_square(x, k_get(sum)));
    k_end(s->k);
    return over_team(s, K_ADD, k_get(sum));
}

static void divide_column(const solver *s, k_value *column, k_value *divisor) {
    k_value *row = share_to(s, s->a.rows);
    work_store(s, s->a, row, column, number_divided(work_load(s, s->a, row, column), divisor));
    k_end(s->k);
}

static k_value *count_columns_before(const solver *s, k_value *column) {
    return k_for_about(index_of(s, 0), column, 1, s->a.columns / 2);
}

/* The coordinate axis of which the columns before this one span the least, as a float. */
static k_value *freest_axis(const solver *s, k_value *column) {
    k_value *axis = k_variable(real_constant(s, 0), s->lanes);
    k_value *least = k_variable(real_constant(s, INFINITY), s->lanes);
    k_value *row = share_to(s, s->a.rows);
    k_value *sum = k_variable(real_constant(s, 0), s->lanes);
    number x = work_load(s, s->a, row, count_columns_before(s, column));
    k_set(sum, add_square(x, k_get(sum)));
    k_end(s->k);
    k_value *spanned = k_get(sum), *before = k_get(least);
    k_value *is_less = k_compare(IR_LT, spanned, before);
    k_value *here = k_convert(row, s->problem.dtype);
    k_set(axis, k_select(is_less, here, k_get(axis)));
    k_set(least, k_min(spanned, before));
    k_end(s->k);
    if (!s->team) return k_get(axis);
    k_value *own = k_get(least);
    k_value *is_least = k_compare(IR_EQ, own, over_team(s, K_MIN, own));
    return over_team(s, K_MIN, k_select(is_least, k_get(axis), real_constant(s, INFINITY)));
}

static void remove_projection(const solver *s, k_value *column, k_value *onto, k_value *wanted) {
    number sum = number_variable(s);
    k_value *row = share_to(s, s->a.rows);
    number x = number_conjugate(work_load(s, s->a, row, onto));
    number y = work_load(s, s->a, row, column);
    number_set(sum, number_multiply_add(x, y, number_get(sum)));
    k_end(s->k);
    number zero = number_of(s, real_constant(s, 0));
    number share = number_select(wanted, number_negated(sum_over_team(s, number_get(sum))), zero);
    row = share_to(s, s->a.rows);
    x = work_load(s, s->a, row, onto);
    y = work_load(s, s->a, row, column);
    work_store(s, s->a, row, column, number_multiply_add(share, x, y));
    k_end(s->k);
}

/* In the lanes that want it, makes the column a unit vector orthogonal to those before it, by
 * Gram-Schmidt twice over. NULL wants it in all. */
static void complete_column(const solver *s, k_value *column, k_value *wanted) {
    const k_block *outside = s->k->current;
    k_value *axis = freest_axis(s, column);
    k_value *row = share_to(s, s->a.rows);
    number unit = one_where(s, k_compare(IR_EQ, k_convert(row, s->problem.dtype), axis));
    if (wanted) unit = number_select(wanted, unit, work_load(s, s->a, row, column));
    work_store(s, s->a, row, column, unit);
    k_end(s->k);
    count_to(s, 2);
    remove_projection(s, column, count_columns_before(s, column), wanted);
    k_end_to(s->k, outside);
    k_value *length = k_unary(K_SQRT, column_square(s, column));
    divide_column(s, column, k_select(wanted, length, real_constant(s, 1)));
}

/* Returns the column's length, and leaves its left vector in its place. */
static k_value *finish_column(const solver *s, k_value *column) {
    k_value *square = column_square(s, column), *length = k_unary(K_SQRT, square);
    if (s->problem.vectors == VECTORS_NONE) return length;
    k_value *is_null = k_compare(IR_LE, square, real_constant(s, null_square(s)));
    divide_column(s, column, k_select(is_null, real_constant(s, 1), length));
    k_if(in_any_lane(s, is_null), true);
    complete_column(s, column, is_null);
    k_end(s->k);
    return length;
}

static void give(const solver *s, const group *g, int position, const affine *index, k_value *x) {
    const ir_value *result = g->e->stage->node->results.at[position];
    x = k_select(g->is_finite, x, real_constant(s, NAN));
    store_element(g->e, result, affine_flatten(&g->e->space, ir_shape(result->type), index), x);
}

static void give_values(const solver *s, const group *g) {
    k_value *column = count_to(s, s->problem.columns);
    k_value *value =
        s->problem.is_singular ? finish_column(s, column) : work_load(s, s->a, column, column).real;
    value = k_mul(k_mul(value, real_constant(s, ldexp(1, -scaled_exponent(s)))), g->power);
    give(s, g, 0, (affine[]){g->matrix, within(g, column, s->problem.columns)}, value);
    k_end(s->k);
}

/* Its parts are the results from `position` on. */
static void give_matrix(const solver *s, const group *g, int position, work_matrix m,
                        bool is_adjoint) {
    int64_t rows = is_adjoint ? m.columns : m.rows, columns = is_adjoint ? m.rows : m.columns;
    k_value *row = count_to(s, rows);
    k_value *column = share_to(s, columns);
    number x =
        is_adjoint ? number_conjugate(work_load(s, m, column, row)) : work_load(s, m, row, column);
    affine index[] = {g->matrix, within(g, row, rows), within(g, column, columns)};
    give(s, g, position, index, x.real);
    if (x.imaginary) give(s, g, position + 1, index, x.imaginary);
    k_end(s->k);
    k_end(s->k);
}

static void give_singular_vectors(const solver *s, const group *g) {
    if (s->a.columns > s->problem.columns) {
        k_value *first = index_of(s, s->problem.columns);
        complete_column(s, k_for(first, index_of(s, s->a.columns), 1), NULL);
        k_end(s->k);
    }
    meet_team(s);
    give_matrix(s, g, 1, s->a, false);
    give_matrix(s, g, 1 + s->problem.parts, s->basis, true);
}

void emit_jacobi(evaluator *e, jacobi_problem problem, affine matrix, int lanes, k_value *work,
                 const jacobi_team *team) {
    work_layout layout = work_layout_of(problem);
    solver s = {e->k, problem, layout.a, layout.basis, lanes, work, team};
    group g = {e, .matrix = matrix};
    scale_operand(&s, &g, read_operand(&s, &g));
    if (problem.vectors != VECTORS_NONE) start_basis(&s);
    meet_team(&s);
    emit_sweeps(&s);
    meet_team(&s);
    give_values(&s, &g);
    if (problem.vectors == VECTORS_NONE) return;
    if (problem.is_singular)
        give_singular_vectors(&s, &g);
    else
        give_matrix(&s, &g, 1, s.basis, false);
}
