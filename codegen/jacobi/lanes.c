/* The Jacobi kernel's numbers, and their places in its work area. */
#include "codegen/jacobi/lanes.h"

number number_of(const solver *s, k_value *real) {
    return (number){real, s->problem.parts == 2 ? real_constant(s, 0) : NULL};
}

number number_variable(const solver *s) {
    return number_variable_from(number_of(s, real_constant(s, 0)), s->lanes);
}

/* The column moves the buffer, so that a loop down a column has only the row to add. */
static k_address address_of(const solver *s, work_matrix x, k_value *row, k_value *column,
                            int part) {
    int64_t step = s->problem.parts * s->spacing;
    k_value *top = k_add(k_mul(column, index_of(s, x.rows * step)),
                         index_of(s, x.first * step + part * s->spacing));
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
