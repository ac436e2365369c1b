/* The rotations: two-sided ones for eigh, and Hestenes's one-sided ones for the SVD. Each also puts
 * its pair in order, so that the results need no sort. A lane that has nothing to do at a pair gets
 * the identity, and a pair is skipped if no lane has. */
#include "codegen/jacobi/lanes.h"

/* Convergence is quadratic, and takes about ten at the most. Past this, rounding errors alone keep
 * a pair above the threshold. */
enum { MOST_SWEEPS = 40 };

/* The Hermitian matrix [first, coupling; conj(coupling), second]. */
typedef struct {
    k_value *first, *second;
    number coupling;
    k_value *is_coupled; /* the coupling is too large to count as zero */
} pair;

/* Two columns x and y become xx * x + xy * y and yx * x + yy * y. */
typedef struct {
    number xx, xy, yx, yy;
    k_value *low, *high; /* the pair's eigenvalues */
} rotation;

/* With g the coupling and d half the gap, the smaller of the two angles that serve has the tangent
 * g / (|d| + sqrt(d^2 + |g|^2)). The other angle exchanges the columns too. */
static rotation rotation_for(const solver *s, pair block) {
    k_value *zero = real_constant(s, 0);
    number coupling = number_select(block.is_coupled, block.coupling, number_of(s, zero));
    k_value *square = add_square(coupling, zero);
    k_value *gap = k_mul(k_unary(K_ABS, k_sub(block.second, block.first)), real_constant(s, 0.5));
    k_value *adjacent = k_add(gap, k_unary(K_SQRT, k_fma(gap, gap, square)));
    adjacent = k_select(block.is_coupled, adjacent, real_constant(s, 1));
    k_value *hypotenuse = k_unary(K_SQRT, k_fma(adjacent, adjacent, square));
    number cosine = number_of(s, k_div(adjacent, hypotenuse));
    number sine = number_divided(coupling, hypotenuse), back = number_conjugate(sine);
    k_value *shift = k_div(square, adjacent);

    k_value *exchanges = k_compare(IR_GT, block.first, block.second);
    rotation by;
    by.xx = number_select(exchanges, number_negated(sine), cosine);
    by.xy = number_select(exchanges, cosine, number_negated(back));
    by.yx = number_select(exchanges, cosine, sine);
    by.yy = number_select(exchanges, back, cosine);
    by.low = k_sub(k_min(block.first, block.second), shift);
    by.high = k_add(k_max(block.first, block.second), shift);
    return by;
}

static void rotate(rotation by, number *x, number *y) {
    number old_x = *x;
    *x = number_multiply_add(by.xx, old_x, number_product(by.xy, *y));
    *y = number_multiply_add(by.yy, *y, number_product(by.yx, old_x));
}

static void rotate_columns(const solver *s, work_matrix m, k_value *p, k_value *q, rotation by) {
    if (!m.rows) return;
    k_value *row = share_to(s, m.rows);
    number x = work_load(s, m, row, p);
    number y = work_load(s, m, row, q);
    rotate(by, &x, &y);
    work_store(s, m, row, p, x);
    work_store(s, m, row, q, y);
    k_end(s->k);
}

static number conjugate_if_above(number x, k_value *row, k_value *column) {
    if (!x.imaginary) return x;
    return number_select(k_compare(IR_LT, row, column), number_conjugate(x), x);
}

static number load_hermitian(const solver *s, k_value *row, k_value *column) {
    k_value *lower_row = k_max(row, column);
    return conjugate_if_above(work_load(s, s->a, lower_row, k_min(row, column)), row, column);
}

static void store_hermitian(const solver *s, k_value *row, k_value *column, number x) {
    x = conjugate_if_above(x, row, column);
    k_value *lower_row = k_max(row, column);
    work_store(s, s->a, lower_row, k_min(row, column), x);
}

/* A threshold relative to the pair's own diagonal keeps the small eigenvalues of a graded matrix
 * accurate. */
static pair hermitian_pair(const solver *s, k_value *p, k_value *q) {
    double epsilon = epsilon_of(s), least = ldexp(1, 1 - exponent_bias(s)) / epsilon;
    pair block;
    block.first = work_load(s, s->a, p, p).real;
    block.second = work_load(s, s->a, q, q).real;
    block.coupling = number_conjugate(work_load(s, s->a, q, p));
    k_value *size = k_unary(K_ABS, k_mul(block.first, block.second));
    k_value *tolerance = real_constant(s, epsilon * epsilon / 4);
    k_value *threshold = k_fma(size, tolerance, real_constant(s, least));
    block.is_coupled = k_compare(IR_GT, add_square(block.coupling, real_constant(s, 0)), threshold);
    return block;
}

static k_value *step_over(k_value *index, k_value *skipped) {
    k_value *next = k_add(index, k_int(index->owner, WF_I64, 1));
    return k_select(k_compare(IR_LT, index, skipped), index, next);
}

static void rotate_hermitian(const solver *s, k_value *p, k_value *q, pair block, rotation by) {
    number zero = number_of(s, real_constant(s, 0));
    meet_team(s);
    work_store(s, s->a, p, p, number_of(s, by.low));
    work_store(s, s->a, q, q, number_of(s, by.high));
    work_store(s, s->a, q, p,
               number_select(block.is_coupled, zero, number_conjugate(block.coupling)));
    k_value *row = step_over(step_over(share_to(s, s->a.rows - 2), p), q);
    number x = load_hermitian(s, row, p);
    number y = load_hermitian(s, row, q);
    rotate(by, &x, &y);
    store_hermitian(s, row, p, x);
    store_hermitian(s, row, q, y);
    k_end(s->k);
    meet_team(s);
}

/* The products of two columns, negated so that the longer comes first. The threshold is that of
 * LAPACK's gesvj. */
static pair column_pair(const solver *s, k_value *p, k_value *q) {
    k_value *first_sum = k_variable(real_constant(s, 0), s->lanes);
    k_value *second_sum = k_variable(real_constant(s, 0), s->lanes);
    number product = number_variable(s);
    k_value *row = share_to(s, s->a.rows);
    number x = work_load(s, s->a, row, p);
    number y = work_load(s, s->a, row, q);
    k_set(first_sum, add_square(x, k_get(first_sum)));
    k_set(second_sum, add_square(y, k_get(second_sum)));
    number_set(product, number_multiply_add(number_conjugate(x), y, number_get(product)));
    k_end(s->k);

    k_value *first = over_team(s, K_ADD, k_get(first_sum));
    k_value *second = over_team(s, K_ADD, k_get(second_sum));
    pair block = {.coupling = number_negated(sum_over_team(s, number_get(product)))};
    block.first = k_unary(K_NEGATE, first);
    block.second = k_unary(K_NEGATE, second);
    k_value *tolerance = real_constant(s, (double)s->a.rows * epsilon_of(s) * epsilon_of(s));
    k_value *threshold = k_mul(k_mul(first, second), tolerance);
    k_value *square = add_square(block.coupling, real_constant(s, 0));
    k_value *shorter = k_min(first, second);
    k_value *are_long = k_compare(IR_GT, shorter, real_constant(s, null_square(s)));
    block.is_coupled = k_and(are_long, k_compare(IR_GT, square, threshold));
    return block;
}

static void visit_pair(const solver *s, k_value *p, k_value *q, k_value *has_rotated) {
    pair block = s->problem.is_singular ? column_pair(s, p, q) : hermitian_pair(s, p, q);
    k_if(in_any_lane(s, k_or(block.is_coupled, k_compare(IR_GT, block.first, block.second))),
         false);
    rotation by = rotation_for(s, block);
    if (s->problem.is_singular)
        rotate_columns(s, s->a, p, q, by);
    else
        rotate_hermitian(s, p, q, block, by);
    rotate_columns(s, s->basis, p, q, by);
    k_set(has_rotated, k_int(s->k, WF_BOOL, true));
    k_end(s->k);
}

/* The pairs p < q, by ascending p + q. That is the cyclic order by rows, which is known to
 * converge, rearranged so that neighbouring rotations do not wait for each other. */
static void sweep(const solver *s, k_value *has_rotated) {
    int64_t last = s->problem.columns - 1;
    k_value *one = index_of(s, 1);
    k_value *sum = k_for(one, index_of(s, 2 * last), 1);
    k_value *begin = k_max(k_sub(sum, index_of(s, last)), index_of(s, 0));
    k_value *end = k_binary(K_SHIFT_RIGHT, k_add(sum, one), one);
    k_value *p = k_for_about(begin, end, 1, last / 4 + 1);
    visit_pair(s, p, k_sub(sum, p), has_rotated);
    k_end(s->k);
    k_end(s->k);
}

void emit_sweeps(const solver *s) {
    enum { USUAL_SWEEPS = 6 };
    if (s->problem.columns < 2) return;
    k_value *sweeps = k_variable(index_of(s, 0), 1);
    k_loop_about(s->k, USUAL_SWEEPS);
    k_value *has_rotated = k_variable(k_int(s->k, WF_BOOL, false), 1);
    sweep(s, has_rotated);
    k_value *done = k_add(k_get(sweeps), index_of(s, 1));
    k_set(sweeps, done);
    k_value *may_go_on = k_compare(IR_LT, done, index_of(s, MOST_SWEEPS));
    k_leave_unless(k_and(may_go_on, k_get(has_rotated)));
    k_end(s->k);
}
