/* Real or complex numbers in the kernel IR, for kernels that are written once for both. The
 * operands of a function are of one kind. */
#ifndef WEFT_CODEGEN_KERNEL_NUMBER_H
#define WEFT_CODEGEN_KERNEL_NUMBER_H

#include "codegen/kernel/kernel.h"

typedef struct {
    k_value *real, *imaginary; /* the second is NULL in a real number */
} number;

number number_conjugate(number x);
number number_negated(number x);
number number_sum(number x, number y);
number number_scaled(number x, k_value *factor);
number number_divided(number x, k_value *divisor);
number number_product(number x, number y);
number number_multiply_add(number x, number y, number sum);
number number_select(k_value *condition, number yes, number no);
k_value *add_square(number x, k_value *sum); /* sum + |x|^2 */
k_value *number_size(number x);              /* |real| + |imaginary| */

/* x / y is x * turn / size, where nothing overflows on the way. A real y has no turn. */
typedef struct {
    number turn;
    k_value *size;
} denominator;

denominator denominator_of(number y);
number number_over(number x, denominator y);

/* A variable for each part. */
number number_variable_from(number initial, int lanes);
number number_get(number variable);
void number_set(number variable, number x);

#endif
