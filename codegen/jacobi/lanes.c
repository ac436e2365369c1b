/* Arithmetic on the Jacobi kernel's numbers, and their places in its work area. */
#include "codegen/jacobi/lanes.h"

number number_of(const solver *s, k_value *real) {
    return (number){real, s->problem.parts == 2 ? real_constant(s, 0) : NULL};
}

number number_scaled(number x, k_value *factor) {
    return (number){k_mul(x.real, factor), x.imaginary ? k_mul(x.imaginary, factor) : NULL};
}

number number_divided(number x, k_value *divisor) {
    return (number){k_div(x.real, divisor), x.imaginary ? k_div(x.imaginary, divisor) : NULL};
}

number number_conjugate(number x) {
    if (x.imaginary) x.imaginary = k_unary(K_NEGATE, x.imaginary);
    return x;
}

number number_negated(number x) {
    x.real = k_unary(K_NEGATE, x.real);
    return number_conjugate(x);
}

number number_select(k_value *condition, number yes, number no) {
    number chosen = {k_select(condition, yes.real, no.real), NULL};
    if (yes.imaginary) chosen.imaginary = k_select(condition, yes.imaginary, no.imaginary);
    return chosen;
}

/* sum + i y * factor */
static number add_turned(number y, k_value *factor, number sum) {
    k_value *real = k_fma(k_unary(K_NEGATE, factor), y.imaginary, sum.real);
    return (number){real, k_fma(factor, y.real, sum.imaginary)};
}

number number_product(number x, number y) {
    number product = number_scaled(y, x.real);
    return x.imaginary ? add_turned(y, x.imaginary, product) : product;
}

number number_multiply_add(number x, number y, number sum) {
    sum.real = k_fma(x.real, y.real, sum.real);
    if (!x.imaginary) return sum;
    sum.imaginary = k_fma(x.real, y.imaginary, sum.imaginary);
    return add_turned(y, x.imaginary, sum);
}

k_value *add_square(number x, k_value *sum) {
    sum = k_fma(x.real, x.real, sum);
    return x.imaginary ? k_fma(x.imaginary, x.imaginary, sum) : sum;
}

number number_variable(const solver *s) {
    number variable = {k_variable(real_constant(s, 0), s->lanes), NULL};
    if (s->problem.parts == 2) variable.imaginary = k_variable(real_constant(s, 0), s->lanes);
    return variable;
}

number number_get(number variable) {
    number x = {k_get(variable.real), NULL};
    if (variable.imaginary) x.imaginary = k_get(variable.imaginary);
    return x;
}

void number_set(number variable, number x) {
    k_set(variable.real, x.real);
    if (variable.imaginary) k_set(variable.imaginary, x.imaginary);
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
