/* Arithmetic on real or complex numbers, part by part. */
#include "codegen/kernel/number.h"

static k_value *negated(k_value *x) {
    return x->op == K_NEGATE ? x->operands[0] : k_unary(K_NEGATE, x);
}

number number_scaled(number x, k_value *factor) {
    return (number){k_mul(x.real, factor), x.imaginary ? k_mul(x.imaginary, factor) : NULL};
}

number number_divided(number x, k_value *divisor) {
    return (number){k_div(x.real, divisor), x.imaginary ? k_div(x.imaginary, divisor) : NULL};
}

number number_conjugate(number x) {
    if (x.imaginary) x.imaginary = negated(x.imaginary);
    return x;
}

number number_negated(number x) {
    x.real = negated(x.real);
    return number_conjugate(x);
}

number number_select(k_value *condition, number yes, number no) {
    number chosen = {k_select(condition, yes.real, no.real), NULL};
    if (yes.imaginary) chosen.imaginary = k_select(condition, yes.imaginary, no.imaginary);
    return chosen;
}

/* sum + i y * factor */
static number add_turned(number y, k_value *factor, number sum) {
    k_value *real = k_fma(negated(factor), y.imaginary, sum.real);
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

number number_sum(number x, number y) {
    x.real = k_add(x.real, y.real);
    if (x.imaginary) x.imaginary = k_add(x.imaginary, y.imaginary);
    return x;
}

k_value *number_size(number x) {
    k_value *size = k_unary(K_ABS, x.real);
    return x.imaginary ? k_add(size, k_unary(K_ABS, x.imaginary)) : size;
}

/* The turn's size is at most 1, and the divisor's at most y's largest part. */
denominator denominator_of(number y) {
    if (!y.imaginary) return (denominator){.size = y.real};
    k_value *largest = k_max(k_unary(K_ABS, y.real), k_unary(K_ABS, y.imaginary));
    number unit = number_divided(y, largest);
    k_value *square = k_fma(unit.real, unit.real, k_mul(unit.imaginary, unit.imaginary));
    return (denominator){number_conjugate(number_divided(unit, square)), largest};
}

number number_over(number x, denominator y) {
    if (y.turn.real) x = number_product(y.turn, x);
    return number_divided(x, y.size);
}

number number_variable_from(number initial, int lanes) {
    initial.real = k_variable(initial.real, lanes);
    if (initial.imaginary) initial.imaginary = k_variable(initial.imaginary, lanes);
    return initial;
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
