/* What the Jacobi kernel is written in: real or complex numbers with a lane for each matrix, and
 * the matrices of them in its work area. */
#ifndef WEFT_CODEGEN_JACOBI_LANES_H
#define WEFT_CODEGEN_JACOBI_LANES_H

#include "codegen/jacobi/jacobi.h"
#include "codegen/kernel/number.h"

#include <math.h>

/* A matrix is scaled so that its largest part is near the fourth root of the largest float, less
 * HEADROOM_BITS. With up to MOST_ELEMENTS, no product of two sums of squares then overflows. */
enum { HEADROOM_BITS = 10, MOST_ELEMENTS = 1 << 15 };

/* Column by column, from number `first` of the work area. */
typedef struct {
    int64_t first, rows, columns, pitch;
} work_matrix;

typedef struct {
    /* The operand. Of a Hermitian one, just the lower triangle is kept. In an SVD it turns into the
     * left vectors, and has room for all of them. */
    work_matrix a;
    work_matrix basis; /* the product of the rotations; empty if no vectors are wanted */
} work_layout;

static inline work_layout work_layout_of(jacobi_problem problem) {
    int64_t width = problem.vectors == VECTORS_FULL ? problem.rows : problem.columns;
    int64_t order = problem.vectors == VECTORS_NONE ? 0 : problem.columns;
    work_matrix a = {0, problem.rows, width, problem.rows | problem.has_odd_pitch};
    return (work_layout){a, {a.pitch * width, order, order, order | problem.has_odd_pitch}};
}

typedef struct {
    kernel *k;
    jacobi_problem problem;
    work_matrix a, basis;
    int lanes;
    k_value *work;
    const jacobi_team *team;
} solver;

static inline int exponent_bias(const solver *s) {
    return (1 << (dtypes[s->problem.dtype].exponent_bits - 1)) - 1;
}

static inline double epsilon_of(const solver *s) {
    return ldexp(1, -dtypes[s->problem.dtype].mantissa_bits);
}

/* The square of a column's length, below which products with it may underflow. Such a column is
 * far below the rounding errors of the scaled matrix, and counts as zero. */
static inline double null_square(const solver *s) {
    return ldexp(1, -exponent_bias(s) / 2) / epsilon_of(s);
}

static inline k_value *index_of(const solver *s, int64_t index) {
    return k_int(s->k, WF_I64, index);
}

static inline k_value *real_constant(const solver *s, double value) {
    return k_float(s->k, s->problem.dtype, value);
}

static inline k_value *count_to(const solver *s, int64_t end) {
    return k_for(index_of(s, 0), index_of(s, end), 1);
}

/* lanes.c */

/* Opens a loop over this thread's share of the indices below `end`. */
k_value *share_to(const solver *s, int64_t end);
/* These are nothing without a team. */
k_value *over_team(const solver *s, k_op op, k_value *x);
number sum_over_team(const solver *s, number x);
void meet_team(const solver *s);

k_value *in_any_lane(const solver *s, k_value *condition);

/* With an imaginary part of zero, if the problem is complex. */
number number_of(const solver *s, k_value *real);

/* A variable for each part, which starts as zero. */
number number_variable(const solver *s);

number work_load(const solver *s, work_matrix x, k_value *row, k_value *column);
void work_store(const solver *s, work_matrix x, k_value *row, k_value *column, number value);

/* sweeps.c */

/* Rotates until `a` is diagonal and ascending, or in an SVD until its columns are orthogonal and
 * their lengths descend. */
void emit_sweeps(const solver *s);

#endif
