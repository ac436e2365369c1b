/* The factorisations and solves themselves, a column at a time. Their arithmetic is that of
 * ir/expand/linalg/. Every team takes the same steps, whatever its matrix holds. */
#include "codegen/gpu/factors/factors.h"

#include "support/integer.h"

static k_value *index_of(const factor_team *t, int64_t index) {
    return k_index(t->k, index);
}

static k_value *after(k_value *index) {
    return k_add(index, k_index(index->owner, 1));
}

static k_value *real_constant(const factor_team *t, double value) {
    return k_float(t->k, t->subject.dtype, value);
}

static number number_of(const factor_team *t, k_value *real) {
    return (number){real, t->subject.parts == 2 ? real_constant(t, 0) : NULL};
}

static k_value *open_steps(const factor_team *t, int64_t count) {
    return k_for(index_of(t, 0), index_of(t, count), 1);
}

static k_value *modulo(const factor_team *t, k_value *x, int64_t power_of_two) {
    return k_and(x, index_of(t, power_of_two - 1));
}

/* Opens a loop over the indices from `first`, which the team shares out. */
static k_value *open_shared(const factor_team *t, k_value *first, int64_t end) {
    return k_for(k_add(first, t->member), index_of(t, end), t->size);
}

static void open_leader(const factor_team *t) {
    k_if(k_compare(IR_EQ, t->member, index_of(t, 0)), false);
}

/* For a pass over a rectangle, a team stands in rows of this many threads. */
static int64_t team_width(const factor_team *t) {
    return min_i64(t->size, min_i64(power_of_two_from(t->subject.columns), WARP));
}

static k_value *open_columns(const factor_team *t, k_value *first) {
    k_value *own = modulo(t, t->member, team_width(t));
    return k_for(k_add(first, own), index_of(t, t->subject.columns), team_width(t));
}

static k_value *open_rows(const factor_team *t, k_value *first) {
    k_value *own = k_binary(K_SHIFT_RIGHT, t->member, index_of(t, log2_from(team_width(t))));
    return k_for(k_add(first, own), index_of(t, t->subject.rows), t->size / team_width(t));
}

/* Takes `factor` times column k of `from` off the subject's column, from a row on. */
static void subtract_column(const factor_team *t, team_matrix from, k_value *k, number factor,
                            k_value *first_row, k_value *column) {
    k_value *row = open_rows(t, first_row);
    number x = team_load(from, row, k), sum = team_load(t->subject, row, column);
    team_store(t->subject, row, column, number_multiply_add(x, number_negated(factor), sum));
    k_end(t->k);
}

static void divide_below(const factor_team *t, k_value *k, denominator by) {
    k_value *row = open_shared(t, after(k), t->subject.rows);
    team_store(t->subject, row, k, number_over(team_load(t->subject, row, k), by));
    k_end(t->k);
}

/* Reductions down a column. Each warp of a larger team does them for itself. */

static int64_t reducers(const factor_team *t) {
    return min_i64(t->size, WARP);
}

static k_value *open_reduced(const factor_team *t, k_value *first) {
    k_value *own = modulo(t, t->member, reducers(t));
    return k_for(k_add(first, own), index_of(t, t->subject.rows), reducers(t));
}

static k_value *reduced(const factor_team *t, k_op op, k_value *x) {
    return combine_neighbours(op, x, reducers(t));
}

/* Cholesky. A root of zero or less spoils all later ones. */

static void factor_cholesky(const factor_team *t) {
    team_matrix a = t->subject;
    k_value *k = open_steps(t, a.rows);
    k_value *root = k_unary(K_SQRT, team_load(a, k, k).real);
    divide_below(t, k, (denominator){.size = root});
    team_barrier(t);
    open_leader(t);
    team_store(a, k, k, number_of(t, root));
    k_end(t->k);
    k_value *column = open_columns(t, after(k));
    /* All start from one row, so that they read one element of column k at a time. */
    k_value *first = k_sub(column, modulo(t, t->member, team_width(t)));
    subtract_column(t, a, k, number_conjugate(team_load(a, column, k)), first, column);
    k_end(t->k);
    team_barrier(t);
    k_end(t->k);
}

/* LU. */

/* The first of the largest from row k on. NaN counts as zero. */
static k_value *find_pivot(const factor_team *t, k_value *k) {
    k_value *largest = k_variable(real_constant(t, 0), 1);
    k_value *found = k_variable(k_convert(k, WF_I32), 1);
    k_value *row = open_reduced(t, k);
    k_value *size = number_size(team_load(t->subject, row, k));
    k_value *is_larger = k_compare(IR_GT, size, k_get(largest));
    k_set(found, k_select(is_larger, k_convert(row, WF_I32), k_get(found)));
    k_set(largest, k_max(size, k_get(largest)));
    k_end(t->k);
    k_value *own = k_get(largest);
    k_value *is_best = k_compare(IR_EQ, own, reduced(t, K_MAX, own));
    return reduced(t, K_MIN, k_select(is_best, k_get(found), k_int(t->k, WF_I32, INT32_MAX)));
}

static void swap_elements(team_matrix m, k_value *row, k_value *other, k_value *column) {
    number x = team_load(m, row, column);
    team_store(m, row, column, team_load(m, other, column));
    team_store(m, other, column, x);
}

static void swap_rows(const factor_team *t, k_value *k, k_value *pivot) {
    k_value *other = k_convert(pivot, WF_I64), *zero = index_of(t, 0);
    swap_elements(t->subject, k, other, open_shared(t, zero, t->subject.columns));
    k_end(t->k);
    open_leader(t);
    swap_elements(t->permutation, k, other, zero);
    team_store(t->pivots, k, zero, (number){pivot, NULL});
    k_end(t->k);
}

static void factor_lu(const factor_team *t) {
    team_matrix a = t->subject;
    k_value *row = open_shared(t, index_of(t, 0), a.rows);
    team_store(t->permutation, row, index_of(t, 0), (number){k_convert(row, WF_I32), NULL});
    k_end(t->k);
    k_value *k = open_steps(t, min_i64(a.rows, a.columns));
    k_value *chosen = find_pivot(t, k);
    team_barrier(t);
    swap_rows(t, k, chosen);
    team_barrier(t);
    number pivot = team_load(a, k, k);
    k_value *is_zero = k_compare(IR_EQ, number_size(pivot), real_constant(t, 0));
    divide_below(t, k,
                 denominator_of(number_select(is_zero, number_of(t, real_constant(t, 1)), pivot)));
    team_barrier(t);
    k_value *column = open_columns(t, after(k));
    subtract_column(t, a, k, team_load(a, k, column), after(k), column);
    k_end(t->k);
    team_barrier(t);
    k_end(t->k);
}

/* Solves. A row is divided by its diagonal when it is read, and again for good at the end, so that
 * a step needs one barrier. */

static number solved_element(const factor_team *t, k_value *row, k_value *column) {
    number x = team_load(t->subject, row, column);
    if (t->plan.has_unit_diagonal) return x;
    return number_over(x, denominator_of(team_load(t->given, row, row)));
}

static void substitute(const factor_team *t) {
    k_value *k = open_steps(t, t->subject.rows - 1);
    k_value *column = open_columns(t, index_of(t, 0));
    subtract_column(t, t->given, k, solved_element(t, k, column), after(k), column);
    k_end(t->k);
    team_barrier(t);
    k_end(t->k);
    if (t->plan.has_unit_diagonal) return;
    column = open_columns(t, index_of(t, 0));
    k_value *row = open_rows(t, index_of(t, 0));
    team_store(t->subject, row, column, solved_element(t, row, column));
    k_end(t->k);
    k_end(t->k);
}

/* Reflections. */

/* Applies I - scale v v* to the subject's columns from `first` on, each by a thread of its own. The
 * vector is 1 at row k, and below that it is column k of `vectors`. */
static void reflect_columns(const factor_team *t, team_matrix vectors, k_value *k, number scale,
                            k_value *first) {
    team_matrix x = t->subject;
    k_value *column = open_shared(t, first, x.columns), *end = index_of(t, x.rows);
    number lead = team_load(x, k, column), sum = number_variable_from(lead, 1);
    k_value *row = k_for(after(k), end, 1);
    number v = number_conjugate(team_load(vectors, row, k));
    number y = team_load(x, row, column);
    number_set(sum, number_multiply_add(v, y, number_get(sum)));
    k_end(t->k);
    number share = number_negated(number_product(scale, number_get(sum)));
    team_store(x, k, column, number_sum(lead, share));
    row = k_for(after(k), end, 1);
    v = team_load(vectors, row, k);
    team_store(x, row, column, number_multiply_add(v, share, team_load(x, row, column)));
    k_end(t->k);
    k_end(t->k);
}

static void reflect(const factor_team *t) {
    k_value *k = open_steps(t, t->scales.rows), *zero = index_of(t, 0);
    if (t->plan.is_backward) k = k_sub(index_of(t, t->scales.rows - 1), k);
    reflect_columns(t, t->given, k, team_load(t->scales, k, zero), zero);
    k_end(t->k);
}

/* The bits of the largest size below row k. As integers, those of a NaN are above all others. */
static k_value *largest_below(const factor_team *t, k_value *k) {
    wf_dtype bits = dtype_of(KIND_UNSIGNED, dtype_size(t->subject.dtype));
    k_value *largest = k_variable(k_int(t->k, bits, 0), 1);
    k_value *size = number_size(team_load(t->subject, open_reduced(t, after(k)), k));
    k_set(largest, k_max(k_get(largest), k_bitcast(size, bits)));
    k_end(t->k);
    return k_bitcast(reduced(t, K_MAX, k_get(largest)), t->subject.dtype);
}

/* Of the column from row k on, over `unit`, with the sign opposite to that of `lead`. */
static k_value *opposed_length(const factor_team *t, k_value *k, k_value *unit, k_value *lead) {
    k_value *sum = k_variable(real_constant(t, 0), 1);
    number x = number_divided(team_load(t->subject, open_reduced(t, k), k), unit);
    k_set(sum, add_square(x, k_get(sum)));
    k_end(t->k);
    k_value *length = k_unary(K_SQRT, reduced(t, K_ADD, k_get(sum)));
    k_value *bits = k_bitcast(lead, dtype_of(KIND_SIGNED, dtype_size(lead->dtype)));
    k_value *is_negative = k_compare(IR_LT, bits, k_int(t->k, bits->dtype, 0));
    return k_select(is_negative, length, k_unary(K_NEGATE, length));
}

/* A column is brought near 1, so that its squares neither overflow nor vanish. */
static void factor_qr(const factor_team *t) {
    team_matrix a = t->subject;
    k_value *k = open_steps(t, min_i64(a.rows, a.columns));
    k_value *zero = real_constant(t, 0), *one = real_constant(t, 1);
    number lead = team_load(a, k, k);
    k_value *below = largest_below(t, k);
    k_value *is_done = k_compare(IR_EQ, below, zero);
    if (lead.imaginary) is_done = k_and(is_done, k_compare(IR_EQ, lead.imaginary, zero));
    k_value *unit = k_select(is_done, one, k_max(number_size(lead), below));
    k_value *length = opposed_length(t, k, unit, lead.real);
    number gap = number_divided(lead, unit);
    gap.real = k_sub(gap.real, length);
    number scale =
        number_select(is_done, number_of(t, zero), number_divided(number_negated(gap), length));
    team_barrier(t);

    denominator by_gap = denominator_of(number_select(is_done, number_of(t, one), gap));
    k_value *row = open_shared(t, after(k), a.rows);
    team_store(a, row, k, number_over(number_divided(team_load(a, row, k), unit), by_gap));
    k_end(t->k);
    open_leader(t);
    team_store(a, k, k, number_select(is_done, lead, number_of(t, k_mul(length, unit))));
    team_store(t->scales, k, index_of(t, 0), scale);
    k_end(t->k);
    team_barrier(t);
    reflect_columns(t, a, k, number_conjugate(scale), after(k));
    team_barrier(t);
    k_end(t->k);
}

void emit_factoring(const factor_team *t) {
    switch ((factor_job)t->plan.job) {
    case FACTOR_CHOLESKY: factor_cholesky(t); break;
    case FACTOR_LU: factor_lu(t); break;
    case FACTOR_QR: factor_qr(t); break;
    case FACTOR_SOLVE: substitute(t); break;
    case FACTOR_REFLECT: reflect(t); break;
    }
}
