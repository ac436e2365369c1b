/* The engine for targets with no kernel of their own: each step is a small matrix product. */
#include "ir/expand/fft/fft.h"

#include "ir/expand/fft/roots.h"
#include "ir/scalar.h"

/* A step's length is at most RADIX, unless it finishes the transform or is a prime. */
enum { RADIX = 8, LAST_RADIX = 16, LARGEST_PRIME_RADIX = 61 };

static int64_t choose_radix(const fft_engine *engine, wf_dtype part, fft_step whole) {
    (void)engine, (void)part;
    if (whole.length <= LAST_RADIX) return whole.length;
    for (int64_t radix = RADIX; radix > 1; radix--)
        if (whole.length % radix == 0) return radix;
    int64_t prime = RADIX + 1;
    while (whole.length % prime) prime++;
    return prime;
}

/* It acts on the real parts followed by the imaginary ones. */
static ir_value *transform_matrix(ir_builder *builder, wf_dtype part, int64_t length, int sign) {
    int64_t width = 2 * length, size = dtype_size(part);
    char *elements = arena_allocate(builder->module->memory, (size_t)(width * width), (size_t)size);
    for (int64_t row = 0; row < length; row++)
        for (int64_t column = 0; column < length; column++) {
            phase root = phase_of(sign * row * column, length);
            char *upper = elements + (row * width + column) * size;
            char *lower = upper + length * width * size;
            scalar_from_double(part, upper, root.cosine);
            scalar_from_double(part, upper + length * size, -root.sine);
            scalar_from_double(part, lower, root.sine);
            scalar_from_double(part, lower + length * size, root.cosine);
        }
    return ir_constant(builder, ir_tensor(part, IR_INTS(width, width)), elements);
}

/* The transform of each column by its definition, as one real product over both parts. */
static ir_value *multiply_columns(ir_builder *builder, ir_value *x, fft_step step) {
    complex_pair parts =
        parts_of(builder, ir_reshape(builder, x, IR_INTS(step.length, step.inner)));
    ir_value *matrix = transform_matrix(builder, parts.real->type.dtype, step.length, step.sign);
    ir_value *both = ir_concatenate(builder, IR_VALUES(parts.real, parts.imaginary), 0);
    both = ir_dot(builder, matrix, both, IR_NO_INTS, IR_NO_INTS, IR_INTS(1), IR_INTS(0));
    if (step.divisor > 1)
        both = ir_binary(builder, IR_DIVIDE, both, ir_fill_int(builder, both->type, step.divisor));
    parts.real = ir_slice_along(builder, both, 0, 0, step.length);
    parts.imaginary = ir_slice_along(builder, both, 0, step.length, 2 * step.length);
    return ir_reshape(builder, join_parts(builder, parts), ir_shape(x->type));
}

void expand_fft(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                ir_value **results) {
    static const fft_engine products = {.does_only_columns = true,
                                        .largest_prime = LARGEST_PRIME_RADIX,
                                        .first_length = choose_radix,
                                        .build = multiply_columns};
    results[0] = build_fft(rewriter->builder, &products, node, operands.at[0]);
}
