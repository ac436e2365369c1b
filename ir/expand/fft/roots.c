/* Tables of roots of unity. All are worked out in f64 or better, from exact multiples of a turn. */
#include "ir/expand/fft/roots.h"

#include "ir/interpreter/interpreter.h"
#include "ir/scalar.h"
#include "support/integer.h"

#include <math.h>

phase phase_of(int64_t steps, int64_t period) {
    int64_t quarters = 4 * ((steps % period + period) % period);
    int64_t nearest = (quarters + period / 2) / period;
    long double sine, cosine;
    sincosl(M_PI_2l * (quarters - nearest * period) / period, &sine, &cosine);
    phase turned = {(double)cosine, (double)sine};
    for (int64_t i = 0; i < nearest; i++) turned = (phase){-turned.sine, turned.cosine};
    return turned;
}

ir_value *store_parts(ir_builder *builder, ir_value *z) {
    complex_pair parts = parts_of(builder, z);
    ir_request request = {IR_STORE, IR_VALUES(parts.real, parts.imaginary), .type_count = 2,
                          .types = (ir_type[]){parts.real->type, parts.real->type}};
    ir_values kept = ir_build(builder, &request)->results;
    return join_parts(builder, (complex_pair){kept.at[0], kept.at[1]});
}

static ir_value *constant_of(ir_builder *builder, ir_type type, const phase *numbers) {
    wf_dtype part = dtype_part(type.dtype);
    char *elements = arena_allocate(builder->module->memory, (size_t)ir_bytes(type), 1);
    for (int64_t i = 0; i < ir_elements(type); i++) {
        scalar_from_double(part, elements + 2 * i * dtype_size(part), numbers[i].cosine);
        scalar_from_double(part, elements + (2 * i + 1) * dtype_size(part), numbers[i].sine);
    }
    return ir_constant(builder, type, elements);
}

static phase *new_phases(ir_builder *builder, int64_t count) {
    return NEW_ARRAY(builder->module->memory, phase, count);
}

static ir_value *with_number(ir_builder *builder, ir_op op, ir_value *x, double number) {
    return ir_binary(builder, op, x, ir_fill_float(builder, x->type, number));
}

/* Taylor's series of the cosine if `first` is 0, or of sin x / x if it is 1. Up to an eighth of a
 * turn, the terms left out are below 2^-57. */
static ir_value *series(ir_builder *builder, ir_value *square, int first) {
    enum { TERMS = 9 };
    double terms[TERMS] = {1};
    for (int i = 1; i < TERMS; i++)
        terms[i] = -terms[i - 1] / ((2 * i + first - 1) * (2 * i + first));
    ir_value *sum = ir_fill_float(builder, square->type, terms[TERMS - 1]);
    for (int i = TERMS - 2; i >= 0; i--)
        sum = with_number(builder, IR_ADD, ir_binary(builder, IR_MULTIPLY, sum, square), terms[i]);
    return sum;
}

/* x less the nearest multiple of the modulus, exactly. Both are whole numbers below 2^52. */
static ir_value *nearest_remainder(ir_builder *builder, ir_value *x, double modulus,
                                   ir_value **quotient) {
    *quotient = ir_unary(builder, IR_ROUND_EVEN, with_number(builder, IR_MULTIPLY, x, 1 / modulus));
    return ir_binary(builder, IR_SUBTRACT, x,
                     with_number(builder, IR_MULTIPLY, *quotient, modulus));
}

/* `steps` are whole numbers in f64. Whole quarter turns are taken off first, which rounds nothing,
 * so the general sine's long reduction of its argument is not needed. */
static ir_value *computed_roots(ir_builder *builder, wf_dtype dtype, ir_value *steps,
                                int64_t period) {
    ir_value *quarters, *turns;
    ir_value *rest = nearest_remainder(builder, with_number(builder, IR_MULTIPLY, steps, 4),
                                       (double)period, &quarters);
    quarters = nearest_remainder(builder, quarters, 4, &turns);
    ir_value *angle = with_number(builder, IR_MULTIPLY, rest, (double)(M_PI_2l / period));
    ir_value *square = ir_binary(builder, IR_MULTIPLY, angle, angle);
    complex_pair near = {series(builder, square, 0),
                         ir_binary(builder, IR_MULTIPLY, series(builder, square, 1), angle)};

    /* Of -2 to 2 quarters, the cosine is 1 - |q| and the sine q (2 - |q|). */
    ir_value *less = ir_unary(builder, IR_NEGATE, ir_unary(builder, IR_ABS, quarters));
    complex_pair turn = {
        with_number(builder, IR_ADD, less, 1),
        ir_binary(builder, IR_MULTIPLY, quarters, with_number(builder, IR_ADD, less, 2))};
    ir_value *roots =
        ir_binary(builder, IR_MULTIPLY, join_parts(builder, near), join_parts(builder, turn));
    return store_parts(builder, ir_convert(builder, roots, dtype));
}

ir_value *root_powers(ir_builder *builder, wf_dtype dtype, int64_t count, int64_t step,
                      int64_t period) {
    enum { RUN = 256 };
    if (count <= MOST_CONSTANT_ROOTS) {
        phase *roots = new_phases(builder, count);
        for (int64_t i = 0; i < count; i++) roots[i] = phase_of(step * i, period);
        return constant_of(builder, ir_tensor(dtype, IR_INTS(count)), roots);
    }
    /* One product for each is much less work than the series. */
    int64_t runs = ceil_divide(count, RUN);
    ir_value *coarse = root_powers(builder, WF_C128, runs, step * RUN, period);
    ir_value *fine = root_powers(builder, WF_C128, RUN, step, period);
    coarse = ir_broadcast(builder, coarse, IR_INTS(runs, RUN), IR_INTS(0));
    fine = ir_broadcast(builder, fine, IR_INTS(runs, RUN), IR_INTS(1));
    ir_value *all = ir_convert(builder, ir_binary(builder, IR_MULTIPLY, coarse, fine), dtype);
    all = ir_reshape(builder, store_parts(builder, all), IR_INTS(runs * RUN));
    return ir_slice_along(builder, all, 0, 0, count);
}

ir_value *root_products(ir_builder *builder, wf_dtype dtype, int64_t rows, int64_t columns,
                        int64_t step, int64_t period) {
    ir_ints shape = IR_INTS(rows, columns);
    if (rows * columns <= MOST_CONSTANT_ROOTS) {
        phase *roots = new_phases(builder, rows * columns);
        for (int64_t i = 0; i < rows * columns; i++)
            roots[i] = phase_of(step * (i / columns) * (i % columns), period);
        return constant_of(builder, ir_tensor(dtype, shape), roots);
    }
    ir_type type = ir_tensor(WF_F64, shape);
    ir_value *steps = with_number(builder, IR_MULTIPLY, ir_iota(builder, type, 0), (double)step);
    steps = ir_binary(builder, IR_MULTIPLY, steps, ir_iota(builder, type, 1));
    return computed_roots(builder, dtype, steps, period);
}

ir_value *root_squares(ir_builder *builder, wf_dtype dtype, int64_t count, int sign,
                       int64_t period) {
    enum { MOST_EXACT_COUNT = 1 << 25 }; /* four times its square is 2^52 */
    ir_ints shape = IR_INTS(count);
    if (count <= MOST_CONSTANT_ROOTS) {
        phase *roots = new_phases(builder, count);
        for (int64_t i = 0; i < count; i++) roots[i] = phase_of(sign * i * i, period);
        return constant_of(builder, ir_tensor(dtype, shape), roots);
    }
    bool is_exact = count <= MOST_EXACT_COUNT;
    ir_value *steps = ir_iota(builder, ir_tensor(is_exact ? WF_F64 : WF_U64, shape), 0);
    steps = ir_binary(builder, IR_MULTIPLY, steps, steps);
    if (!is_exact)
        steps = ir_binary(builder, IR_REMAINDER, steps, ir_fill_int(builder, steps->type, period));
    steps = with_number(builder, IR_MULTIPLY, ir_convert(builder, steps, WF_F64), sign);
    return computed_roots(builder, dtype, steps, period);
}

/* It is folded as other constants are, by the interpreter. A phase has a complex128's bytes. */
ir_value *constant_chirp_filter(ir_builder *builder, wf_dtype dtype, int64_t count, int sign,
                                int64_t padded) {
    phase *taps = new_phases(builder, padded), *spectrum = new_phases(builder, padded);
    for (int64_t i = 0; i < count; i++)
        taps[i] = taps[(padded - i) % padded] = phase_of(-sign * i * i, 2 * count);
    ir_ints shape = IR_INTS(padded);
    arena *scratch = arena_child(builder->module->memory);
    ir_builder apart = ir_begin_module(scratch);
    ir_request request = {IR_FFT, IR_VALUES(ir_parameter(&apart, ir_tensor(WF_C128, shape))),
                          (ir_ints[]){IR_INTS(FFT_FORWARD), shape}};
    ir_evaluate(scratch, ir_build(&apart, &request), (const void *[]){taps}, (void *[]){spectrum});
    arena_release(scratch);
    return constant_of(builder, ir_tensor(dtype, shape), spectrum);
}
