/* The Jacobi kernel's numbers, and their places in its work area. */
#include "codegen/jacobi/lanes.h"

k_value *share_to(const solver *s, int64_t end) {
    return s->team ? k_for(s->team->member, index_of(s, end), s->team->size) : count_to(s, end);
}

k_value *over_team(const solver *s, k_op op, k_value *x) {
    return s->team ? s->team->combine(op, x, s->team->size) : x;
}

number sum_over_team(const solver *s, number x) {
    x.real = over_team(s, K_ADD, x.real);
    if (x.imaginary) x.imaginary = over_team(s, K_ADD, x.imaginary);
    return x;
}

void meet_team(const solver *s) {
    if (s->team) s->team->meet(s->k);
}

k_value *in_any_lane(const solver *s, k_value *condition) {
    return s->team ? s->team->any(condition) : k_any(condition);
}

number number_of(const solver *s, k_value *real) {
    return (number){real, s->problem.parts == 2 ? real_constant(s, 0) : NULL};
}

number number_variable(const solver *s) {
    return number_variable_from(number_of(s, real_constant(s, 0)), s->lanes);
}

/* The column moves the buffer, so that a loop down a column has only the row to add. */
static k_address address_of(const solver *s, work_matrix x, k_value *row, k_value *column,
                            int part) {
    int64_t step = (int64_t)s->problem.parts * s->lanes;
    k_value *top = k_add(k_mul(column, index_of(s, x.pitch * step)),
                         index_of(s, x.first * step + (int64_t)part * s->lanes));
    return (k_address){k_advance(s->problem.dtype, s->work, top), k_mul(row, index_of(s, step)),
                       .stride = 1, .lanes = s->lanes};
}

number work_load(const solver *s, work_matrix x, k_value *row, k_value *column) {
    k_value *parts[2] = {NULL, NULL};
    for (int part = 0; part < s->problem.parts; part++)
        parts[part] = k_load(s->problem.dtype, address_of(s, x, row, column, part));
    return (number){parts[0], parts[1]};
}

void work_store(const solver *s, work_matrix x, k_value *row, k_value *column, number value) {
    k_store(address_of(s, x, row, column, 0), k_splat(value.real, s->lanes));
    if (s->problem.parts == 2)
        k_store(address_of(s, x, row, column, 1), k_splat(value.imaginary, s->lanes));
}
