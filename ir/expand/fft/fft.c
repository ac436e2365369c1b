/* Reduces any Fourier transform to steps that an engine does. Arrays are [outer, points, inner]. */
#include "ir/expand/fft/fft.h"

#include "ir/expand/fft/roots.h"
#include "support/integer.h"

typedef struct {
    ir_builder *builder;
    const fft_engine *engine;
    wf_dtype dtype; /* complex */
} transformer;

/* A complex x whose length has no large prime may stop early, and the rest is then zeros. */
static ir_value *transform(const transformer *t, ir_value *x, fft_step step);

static fft_step complex_step(fft_step like, int64_t length, int sign, int64_t divisor) {
    return (fft_step){like.outer, length, like.inner, sign, .divisor = divisor};
}

/* The product of its primes that are too large for the engine. */
static int64_t rough_part(const transformer *t, int64_t length) {
    for (int64_t factor = 2; factor <= t->engine->largest_prime; factor++)
        while (length % factor == 0) length /= factor;
    return length;
}

/* Or 0, if the length cannot be done by factors. */
static int64_t first_length(const transformer *t, fft_step step) {
    if (rough_part(t, step.length) > 1) return 0;
    return t->engine->first_length(t->engine, dtype_part(t->dtype), step);
}

/* At which a chirp of that length can be convolved. */
static int64_t padded_length(int64_t length) {
    static const int64_t odd_parts[] = {1, 3, 5, 7, 9, 15, 25};
    int64_t best = INT64_MAX;
    for (int i = 0; i < COUNT_OF(odd_parts); i++) {
        int64_t padded = odd_parts[i];
        while (padded < 2 * length - 1) padded *= 2;
        best = min_i64(best, padded);
    }
    return best;
}

/* Whether it is done in one step, or by a convolution whose transforms each are. */
static bool is_unsplit(const transformer *t, fft_step step) {
    if (rough_part(t, step.length) > 1) step.length = padded_length(step.length);
    return first_length(t, step) == step.length;
}

static ir_value *spread(const transformer *t, ir_value *factors, const ir_value *like,
                        ir_ints dimensions) {
    return ir_broadcast(t->builder, factors, ir_shape(like->type), dimensions);
}

/* Multiplies each point by its factor. */
static ir_value *weigh(const transformer *t, ir_value *x, ir_value *factors) {
    return ir_binary(t->builder, IR_MULTIPLY, x, spread(t, factors, x, IR_INTS(1)));
}

static ir_value *conjugate(const transformer *t, ir_value *z) {
    complex_pair parts = parts_of(t->builder, z);
    parts.imaginary = ir_unary(t->builder, IR_NEGATE, parts.imaginary);
    return join_parts(t->builder, parts);
}

static ir_value *pad_points(const transformer *t, ir_value *x, int64_t before, int64_t after) {
    ir_value *zero = ir_fill_int(t->builder, ir_tensor(x->type.dtype, IR_NO_INTS), 0);
    return ir_pad_along(t->builder, x, zero, 1, before, after);
}

/* Keeps a large rearrangement apart from the reshape after it. Fused into the next step, the two
 * would cost a division and a gather for each element. */
static ir_value *stored(const transformer *t, ir_value *x) {
    enum { MOST_FUSED_ELEMENTS = 1024 };
    if (t->engine->does_only_columns && ir_elements(x->type) <= MOST_FUSED_ELEMENTS) return x;
    return store_parts(t->builder, x);
}

static ir_value *padded_to(const transformer *t, ir_value *x, int64_t points) {
    int64_t missing = points - x->type.dims[1];
    return missing ? stored(t, pad_points(t, x, 0, missing)) : x;
}

/* Long transforms. */

static int64_t divisor_near_root(int64_t number) {
    int64_t best = 1;
    for (int64_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0) best = divisor;
    return best;
}

/* Multiplies [outer, rows, columns, inner] by the whole transform's root to the power of row times
 * column. A large table would be as much to read as the data, so it is kept as two factors. */
static ir_value *twiddle(const transformer *t, ir_value *x, int sign) {
    ir_builder *b = t->builder;
    const int64_t *dims = x->type.dims;
    int64_t rows = dims[1], columns = dims[2], period = rows * columns;
    int64_t run = period <= MOST_CONSTANT_ROOTS ? 1 : divisor_near_root(rows);
    x = ir_reshape(b, x, IR_INTS(dims[0], rows / run, run, columns, dims[3]));
    ir_value *coarse = root_products(b, t->dtype, rows / run, columns, sign * run, period);
    x = ir_binary(b, IR_MULTIPLY, x, spread(t, coarse, x, IR_INTS(1, 3)));
    if (run == 1) return x;
    ir_value *fine = root_products(b, t->dtype, run, columns, sign, period);
    return ir_binary(b, IR_MULTIPLY, x, spread(t, fine, x, IR_INTS(2, 3)));
}

/* Cooley and Tukey's split, in Stockham's order: the signal is a [first, rest] matrix. Its columns
 * are transformed, and then those of its transpose, which leaves the spectrum in order. */
static ir_value *split_transform(const transformer *t, ir_value *x, fft_step whole, int64_t first) {
    ir_builder *b = t->builder;
    int64_t outer = whole.outer, rest = whole.length / first, inner = whole.inner;
    fft_step before = {outer,        first,
                       rest * inner, whole.sign,
                       .divisor = 1, .transposes = inner == 1 && !t->engine->does_only_columns};
    fft_step after = {outer, rest, first * inner, whole.sign, .divisor = whole.divisor};
    int64_t rows = t->engine->does_only_columns ? first : ceil_divide(x->type.dims[1], rest);
    x = ir_reshape(b, padded_to(t, x, rows * rest), IR_INTS(outer, rows, before.inner));
    x = t->engine->build(b, x, before);
    if (!before.transposes) {
        x = ir_reshape(b, x, IR_INTS(outer, first, rest, inner));
        x = ir_transpose(b, x, IR_INTS(0, 2, 1, 3));
    }
    x = twiddle(t, ir_reshape(b, x, IR_INTS(outer, rest, first, inner)), whole.sign);
    if (!before.transposes || !is_unsplit(t, after)) x = stored(t, x);
    x = transform(t, ir_reshape(b, x, IR_INTS(outer, rest, after.inner)), after);
    return ir_reshape(b, x, IR_INTS(outer, whole.length, inner));
}

/* Large primes. */

/* The spectrum of the chirp's conjugate, which is even and so wraps round the padded length. */
static ir_value *chirp_filter(const transformer *t, ir_value *chirp, int64_t padded) {
    ir_builder *b = t->builder;
    int64_t length = chirp->type.dims[0];
    ir_value *taps = ir_reshape(b, conjugate(t, chirp), IR_INTS(1, length, 1));
    ir_value *earlier = ir_reverse(b, ir_slice_along(b, taps, 1, 1, length), IR_INTS(1));
    taps =
        ir_concatenate(b, IR_VALUES(pad_points(t, taps, 0, padded - 2 * length + 1), earlier), 1);
    fft_step step = {1, padded, 1, .sign = -1, .divisor = 1};
    return ir_reshape(b, transform(t, stored(t, taps), step), IR_INTS(padded));
}

/* Bluestein's transform: a convolution with a chirp, which is done at a quicker length. */
static ir_value *chirp_transform(const transformer *t, ir_value *x, fft_step step) {
    int64_t length = step.length, padded = padded_length(length);
    ir_value *chirp = root_squares(t->builder, t->dtype, length, step.sign, 2 * length);
    ir_value *filter = padded <= MOST_CONSTANT_ROOTS
                           ? constant_chirp_filter(t->builder, t->dtype, length, step.sign, padded)
                           : chirp_filter(t, chirp, padded);
    fft_step forward = complex_step(step, padded, -1, 1);
    x = weigh(t, transform(t, weigh(t, x, chirp), forward), filter);
    bool has_inner = step.inner > 1 || t->engine->does_only_columns;
    if (has_inner && !is_unsplit(t, forward)) x = stored(t, x);
    x = transform(t, x, complex_step(step, padded, 1, padded * step.divisor));
    return weigh(t, ir_slice_along(t->builder, x, 1, 0, length), chirp);
}

/* Where the small factors give columns enough for a vector, only the large ones need the chirp, and
 * its convolution stays in cache. */
static ir_value *transform_rough(const transformer *t, ir_value *x, fft_step step) {
    enum { FEWEST_COLUMNS = 16 }; /* on a Zen 5 in f32, 16 x 1009 gained 2x so, and 9 x 1009 lost */
    int64_t rough = rough_part(t, step.length), smooth = step.length / rough;
    bool splits = step.inner == 1 && smooth >= FEWEST_COLUMNS &&
                  is_unsplit(t, (fft_step){step.outer, smooth, rough}) &&
                  is_unsplit(t, (fft_step){step.outer, rough, smooth});
    return splits ? split_transform(t, x, step, smooth) : chirp_transform(t, x, step);
}

/* Real signals. */

/* The first and the last frequency of an even length have no mirror image, nor the first of an odd
 * one. Those count as real. */
static ir_value *with_real_ends(const transformer *t, ir_value *half, int64_t length) {
    complex_pair parts = parts_of(t->builder, half);
    ir_value *mirrored = ir_slice_along(t->builder, parts.imaginary, 1, 1, (length + 1) / 2);
    parts.imaginary = pad_points(t, mirrored, 1, 1 - length % 2);
    return join_parts(t->builder, parts);
}

/* Between a real signal's spectrum and that of its samples taken in pairs, as complex numbers. It
 * mixes each point with its mirror image. Forwards, it gives twice the spectrum. */
static ir_value *mix_mirrored(const transformer *t, ir_value *x, ir_value *mirror, fft_step step) {
    ir_builder *b = t->builder;
    mirror = conjugate(t, mirror);
    ir_value *roots = root_powers(b, t->dtype, x->type.dims[1], step.sign, step.length);
    complex_pair odd = parts_of(b, weigh(t, ir_binary(b, IR_SUBTRACT, x, mirror), roots));
    ir_value *turned =
        join_parts(b, (complex_pair){ir_unary(b, IR_NEGATE, odd.imaginary), odd.real});
    return ir_binary(b, step.sign < 0 ? IR_SUBTRACT : IR_ADD, ir_binary(b, IR_ADD, x, mirror),
                     turned);
}

/* Of even length, by a complex transform of half that length. */
static ir_value *transform_in_pairs(const transformer *t, ir_value *x, fft_step step) {
    ir_builder *b = t->builder;
    int64_t half = step.length / 2, inner = step.inner;
    x = ir_reshape(b, x, IR_INTS(step.outer, half, 2 * inner));
    x = join_parts(b, (complex_pair){ir_slice_along(b, x, 2, 0, inner),
                                     ir_slice_along(b, x, 2, inner, 2 * inner)});
    x = transform(t, x, complex_step(step, half, -1, 2 * step.divisor));
    x = stored(t, ir_concatenate(b, IR_VALUES(x, ir_slice_along(b, x, 1, 0, 1)), 1));
    x = mix_mirrored(t, x, ir_reverse(b, x, IR_INTS(1)), step);
    return t->engine->does_only_columns ? stored(t, x) : x;
}

static ir_value *invert_in_pairs(const transformer *t, ir_value *x, fft_step step) {
    ir_builder *b = t->builder;
    int64_t half = step.length / 2;
    x = stored(t, with_real_ends(t, x, step.length));
    ir_value *mirror = ir_reverse(b, ir_slice_along(b, x, 1, 1, half + 1), IR_INTS(1));
    x = stored(t, mix_mirrored(t, ir_slice_along(b, x, 1, 0, half), mirror, step));
    complex_pair pairs = parts_of(b, transform(t, x, complex_step(step, half, 1, step.divisor)));
    if (step.inner == 1)
        x = interleave(b, pairs);
    else
        x = ir_concatenate(b, IR_VALUES(pairs.real, pairs.imaginary), 2);
    return ir_reshape(b, x, IR_INTS(step.outer, step.length, step.inner));
}

/* As a complex signal, with the whole spectrum. */
static ir_value *transform_unpaired(const transformer *t, ir_value *x, fft_step step) {
    ir_builder *b = t->builder;
    step.is_real = false;
    if (step.sign < 0) {
        x = transform(t, ir_convert(b, x, t->dtype), step);
        return ir_slice_along(b, x, 1, 0, step.length / 2 + 1);
    }
    ir_value *mirror = conjugate(t, ir_slice_along(b, x, 1, 1, (step.length + 1) / 2));
    x = with_real_ends(t, x, step.length);
    x = ir_concatenate(b, IR_VALUES(x, ir_reverse(b, mirror, IR_INTS(1))), 1);
    return ir_unary(b, IR_REAL, transform(t, stored(t, x), step));
}

static ir_value *transform_real(const transformer *t, ir_value *x, fft_step step) {
    bool is_even = step.length % 2 == 0;
    if (step.length > 1 && first_length(t, step) == step.length) {
        if (t->engine->does_only_columns || (!is_even && step.sign > 0))
            return transform_unpaired(t, x, step);
        return t->engine->build(t->builder, x, step);
    }
    if (!is_even) return transform_unpaired(t, x, step);
    return step.sign < 0 ? transform_in_pairs(t, x, step) : invert_in_pairs(t, x, step);
}

/* Any transform. */

static ir_value *swap_outer(const transformer *t, ir_value *x) {
    x = ir_transpose(t->builder, x, IR_INTS(1, 0, 2));
    if (is_complex(x)) return stored(t, x);
    return ir_unary(t->builder, IR_REAL, stored(t, ir_convert(t->builder, x, t->dtype)));
}

static ir_value *transform_as_columns(const transformer *t, ir_value *x, fft_step step) {
    fft_step columns = step;
    columns.outer = 1;
    columns.inner *= step.outer;
    x = ir_reshape(t->builder, swap_outer(t, x), IR_INTS(1, x->type.dims[1], columns.inner));
    x = transform(t, x, columns);
    x = ir_reshape(t->builder, x, IR_INTS(x->type.dims[1], step.outer, step.inner));
    return swap_outer(t, x);
}

static ir_value *transform(const transformer *t, ir_value *x, fft_step step) {
    if (step.outer > 1 && t->engine->does_only_columns) return transform_as_columns(t, x, step);
    if (step.is_real) return transform_real(t, x, step);
    if (step.length == 1 && step.divisor == 1) return x;
    int64_t first = first_length(t, step);
    if (!first) return transform_rough(t, x, step);
    if (first < step.length) return split_transform(t, x, step, first);
    if (step.inner == 1 || t->engine->does_only_columns) x = padded_to(t, x, step.length);
    return t->engine->build(t->builder, x, step);
}

static ir_value *transform_along(const transformer *t, ir_value *x, int dimension, fft_step step) {
    ir_dims shape = ir_dims_of(ir_shape(x->type));
    step.outer = step.inner = 1;
    for (int d = 0; d < dimension; d++) step.outer *= shape.at[d];
    for (int d = dimension + 1; d < shape.count; d++) step.inner *= shape.at[d];
    x = ir_reshape(t->builder, x, IR_INTS(step.outer, shape.at[dimension], step.inner));
    x = transform(t, x, step);
    shape.at[dimension] = x->type.dims[1];
    return ir_reshape(t->builder, x, ir_dims_view(&shape));
}

/* The op's dimensions are the last, so other axes come to it transposed. They are transformed where
 * they lie instead, and the result's transposition cancels the user's. */
ir_value *build_fft(ir_builder *builder, const fft_engine *engine, const ir_node *node,
                    ir_value *x) {
    ir_type type = node->results.at[0]->type;
    if (!ir_elements(type)) return ir_fill_int(builder, type, 0);
    int64_t kind = ir_attr(node, FFT_KIND);
    transformer t = {builder, engine, kind == FFT_INVERSE_REAL ? x->type.dtype : type.dtype};
    ir_dims order = ir_dims_range(0, type.rank);
    if (ir_is(x, IR_TRANSPOSE)) {
        order = ir_dims_of(x->node->attrs[TRANSPOSE_PERMUTATION]);
        x = x->node->operands.at[0];
    }
    bool is_inverse = kind == FFT_INVERSE || kind == FFT_INVERSE_REAL;
    ir_ints lengths = node->attrs[FFT_LENGTHS];
    EACH (i, lengths) {
        /* From the last axis back, but an inverse real one is done last: the others then see only
         * half of the spectrum. */
        int from_end = kind == FFT_INVERSE_REAL ? (i + 1) % lengths.count : i;
        int64_t length = lengths.at[lengths.count - 1 - from_end];
        fft_step step = {.length = length,
                         .sign = is_inverse ? 1 : -1,
                         .is_real = from_end == 0 && kind >= FFT_REAL,
                         .divisor = is_inverse ? length : 1};
        x = transform_along(&t, x, (int)order.at[type.rank - 1 - from_end], step);
    }
    return ir_transpose(builder, x, ir_dims_view(&order));
}
