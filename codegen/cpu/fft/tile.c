/* The arithmetic on a tile: decimation in frequency, in place and depth first, so that the later
 * passes stay in the nearest cache. A pass is a loop round one butterfly in registers. */
#include "codegen/cpu/fft/tile.h"

#include "codegen/math/numbers.h"
#include "support/integer.h"

#include <math.h>

/* A composite radix with twiddles is kept small. On a Zen 5, radix 8 gains a twentieth with 32
 * registers and loses a fifth with 16, and it takes longer to compile. */
enum { LARGEST_UNROLLED_RADIX = 13, LARGEST_COMPOSITE_RADIX = 10, LARGEST_TWIDDLED_RADIX = 4 };

k_value *tile_from(const fft_tile *tile, k_value *offset) {
    return k_advance(tile->dtype, tile->slots, offset);
}

k_value *tile_frequency(const fft_tile *tile, k_value *frequency, int64_t more) {
    k_address entry = {k_advance(WF_U32, tile->places, frequency), k_index(tile->k, more)};
    return tile_from(tile, k_convert(k_load(WF_U32, entry), WF_I64));
}

static k_address slot_at(const fft_tile *tile, k_value *from, int64_t slot) {
    return (k_address){from, k_index(tile->k, slot * tile->lanes), NULL, 1, tile->lanes};
}

k_value *slot_load(const fft_tile *tile, k_value *from, int64_t slot) {
    return k_load(tile->dtype, slot_at(tile, from, slot));
}

void slot_store(const fft_tile *tile, k_value *from, int64_t slot, k_value *x) {
    k_store(slot_at(tile, from, slot), x);
}

static k_complex point_load(const fft_tile *tile, k_value *from, int64_t point) {
    k_value *real = slot_load(tile, from, 2 * point);
    return (k_complex){real, slot_load(tile, from, 2 * point + 1)};
}

static void point_store(const fft_tile *tile, k_value *from, int64_t point, k_complex z) {
    slot_store(tile, from, 2 * point, z.real);
    slot_store(tile, from, 2 * point + 1, z.imaginary);
}

static k_value *points_on(const fft_tile *tile, k_value *from, k_value *count, int64_t scale) {
    return k_advance(tile->dtype, from, k_mul(count, k_index(tile->k, scale * 2 * tile->lanes)));
}

static k_value *open_loop(const fft_tile *tile, int64_t begin, int64_t end) {
    if (end - begin == 1) return k_index(tile->k, begin);
    return k_for(k_index(tile->k, begin), k_index(tile->k, end), 1);
}

/* Tables of roots. */

/* The table from its root number `row` * `row_length` on. */
static k_value *roots_from(const fft_tile *tile, bits_list bits, k_value *row, int64_t row_length) {
    k_value *roots = k_table(tile->k, tile->dtype, bits.count, bits.at);
    return k_advance(tile->dtype, roots, k_mul(row, k_index(tile->k, 2 * row_length)));
}

static k_complex root_load(const fft_tile *tile, k_value *roots, int64_t index) {
    k_value *cosine = k_load(tile->dtype, (k_address){roots, k_index(tile->k, 2 * index)});
    return (k_complex){cosine,
                       k_load(tile->dtype, (k_address){roots, k_index(tile->k, 2 * index + 1)})};
}

/* Butterflies. */

/* One butterfly of a pass: its points are `stride` apart, and its twiddles, if any, are for the
 * frequencies from 1 on. */
typedef struct {
    k_value *from, *twiddles;
    int64_t radix, stride;
} wings;

static void unrolled_butterfly(const fft_tile *tile, wings at) {
    k_complex x[LARGEST_UNROLLED_RADIX];
    for (int j = 0; j < at.radix; j++) x[j] = point_load(tile, at.from, j * at.stride);
    butterfly(x, (int)at.radix, tile->sign);
    for (int q = 0; q < at.radix; q++) {
        if (q && at.twiddles) x[q] = complex_product(x[q], root_load(tile, at.twiddles, q - 1));
        point_store(tile, at.from, q * at.stride, x[q]);
    }
}

static k_complex variable_of(const fft_tile *tile, k_complex z) {
    k_value *real = k_variable(z.real, tile->lanes);
    return (k_complex){real, k_variable(z.imaginary, tile->lanes)};
}

static k_complex value_in(k_complex variable) {
    k_value *real = k_get(variable.real);
    return (k_complex){real, k_get(variable.imaginary)};
}

static void assign(k_complex variable, k_complex z) {
    k_set(variable.real, z.real);
    k_set(variable.imaginary, z.imaginary);
}

static void store_frequency(const fft_tile *tile, wings at, k_value *q, k_complex z) {
    if (at.twiddles)
        z = complex_product(z,
                            root_load(tile, k_advance(tile->dtype, at.twiddles, times(q, 2)), -1));
    point_store(tile, points_on(tile, at.from, q, at.stride), 0, z);
}

/* Leaves the sum and the difference of each two mirrored points in `folded`, and gives the total.
 */
static k_complex fold_points(const fft_tile *tile, wings at, k_value *folded) {
    k_complex total = variable_of(tile, point_load(tile, at.from, 0));
    k_value *j = open_loop(tile, 0, at.radix / 2);
    k_complex x = point_load(tile, points_on(tile, at.from, j, at.stride), at.stride);
    k_complex y =
        point_load(tile, points_on(tile, at.from, j, -at.stride), (at.radix - 1) * at.stride);
    point_store(tile, points_on(tile, folded, j, 2), 0, complex_sum(x, y));
    point_store(tile, points_on(tile, folded, j, 2), 1, complex_difference(x, y));
    assign(total, complex_sum(value_in(total), complex_sum(x, y)));
    k_end(tile->k);
    return value_in(total);
}

/* As odd_butterfly, with loops. Two frequencies are summed at once, to hide the additions' latency;
 * an odd one out is paired with its own mirror image. */
static void looped_butterfly(const fft_tile *tile, wings at) {
    enum { AT_ONCE = 2 };
    kernel *k = tile->k;
    int64_t half = at.radix / 2, groups = ceil_divide(half, AT_ONCE);
    bits_list bits = {0};
    for (int64_t group = 0; group < groups; group++)
        for (int64_t j = 1; j <= half; j++)
            for (int i = 1; i <= AT_ONCE; i++)
                push_root(tile->k, tile->dtype, &bits, j * (group * AT_ONCE + i), at.radix);
    k_value *folded = k_scratch(k, 4 * half * tile->lanes * dtype_size(tile->dtype));
    k_complex first = point_load(tile, at.from, 0);
    point_store(tile, at.from, 0, fold_points(tile, at, folded));

    k_value *group = open_loop(tile, 0, groups), *zero = k_float(k, tile->dtype, 0);
    k_complex even[AT_ONCE], odd[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++) {
        even[i] = variable_of(tile, first);
        odd[i] = variable_of(tile, (k_complex){zero, zero});
    }
    k_value *j = open_loop(tile, 0, half);
    k_value *roots = roots_from(tile, bits, k_add(k_mul(group, k_index(k, half)), j), AT_ONCE);
    k_complex sum = point_load(tile, points_on(tile, folded, j, 2), 0);
    k_complex difference = point_load(tile, points_on(tile, folded, j, 2), 1);
    for (int i = 0; i < AT_ONCE; i++) {
        k_complex root = root_load(tile, roots, i);
        assign(even[i], scaled_onto(sum, root.real, value_in(even[i])));
        assign(odd[i], scaled_onto(difference, root.imaginary, value_in(odd[i])));
    }
    k_end(k);
    for (int i = 0; i < AT_ONCE; i++) {
        k_value *q = plus(times(group, AT_ONCE), i + 1);
        k_complex cosines = value_in(even[i]), sines = value_in(odd[i]);
        store_frequency(tile, at, q, plus_turned(cosines, sines, tile->sign));
        store_frequency(tile, at, k_sub(k_index(k, at.radix), q),
                        plus_turned(cosines, sines, -tile->sign));
    }
    k_end(k);
}

/* Passes. */

static double pass_work(int64_t radix) {
    const double accesses_and_twiddle = 8;
    bool is_prime = least_factor(radix) == radix;
    return accesses_and_twiddle + (is_prime ? (double)radix + 1 : 2.5 * log2((double)radix));
}

/* The radix of the first pass. Large primes come last, where there are no twiddles. */
static int64_t first_radix(int64_t points) {
    if (points <= LARGEST_COMPOSITE_RADIX) return points;
    return points % LARGEST_TWIDDLED_RADIX ? least_factor(points) : LARGEST_TWIDDLED_RADIX;
}

double tile_work(int64_t points) {
    double work = 0;
    for (; points > 1; points /= first_radix(points)) work += pass_work(first_radix(points));
    return work;
}

/* Leaves the frequencies that are q modulo the radix to the q-th block of points. */
static void emit_pass(const fft_tile *tile, k_value *from, int64_t points, int64_t radix) {
    const k_block *outside = tile->k->current;
    wings at = {.radix = radix, .stride = points / radix};
    k_value *j = open_loop(tile, 0, at.stride);
    at.from = points_on(tile, from, j, 1);
    if (at.stride > 1) {
        bits_list bits = {0};
        for (int64_t row = 0; row < at.stride; row++)
            for (int64_t q = 1; q < radix; q++)
                push_root(tile->k, tile->dtype, &bits, tile->sign * row * q, points);
        at.twiddles = roots_from(tile, bits, j, radix - 1);
    }
    (radix <= LARGEST_UNROLLED_RADIX ? unrolled_butterfly : looped_butterfly)(tile, at);
    k_end_to(tile->k, outside);
}

void tile_transform(const fft_tile *tile) {
    const k_block *outside = tile->k->current;
    k_value *first = k_index(tile->k, 0);
    for (int64_t points = tile->points; points > 1;) {
        int64_t radix = first_radix(points);
        if (radix == points) tile_fetch(tile, first, points);
        emit_pass(tile, points_on(tile, tile->slots, first, 1), points, radix);
        points /= radix;
        if (points > 1) first = k_add(first, times(open_loop(tile, 0, radix), (double)points));
    }
    k_end_to(tile->k, outside);
}

/* A frequency's place is its digits reversed. */
static void fill_places(int64_t *places, int64_t step, int64_t points, int64_t first, int lanes) {
    *places = first * 2 * lanes;
    if (points == 1) return;
    int64_t radix = first_radix(points), rest = points / radix;
    fill_places(places, step * radix, rest, first, lanes);
    for (int64_t j = 0; j < rest; j++)
        for (int64_t q = 1; q < radix; q++)
            places[(j * radix + q) * step] = places[j * radix * step] + q * rest * 2 * lanes;
}

fft_tile tile_create(kernel *k, wf_dtype dtype, int lanes, int64_t points, int sign) {
    int64_t *places = NEW_ARRAY(k->memory, int64_t, points + 1);
    fill_places(places, 1, points, 0, lanes);
    places[points] = points * 2 * lanes;
    k_value *slots = k_scratch(k, round_up(points + 1, lanes) * 2 * lanes * dtype_size(dtype));
    return (fft_tile){
        k, dtype, lanes, sign, points, slots, k_table(k, WF_U32, (int)points + 1, places)};
}

void tile_mix_mirrored(const fft_tile *tile) {
    kernel *k = tile->k;
    const k_block *outside = k->current;
    bool is_forward = tile->sign < 0;
    if (is_forward) {
        point_store(tile, tile->slots, tile->points, point_load(tile, tile->slots, 0));
    } else {
        slot_store(tile, tile->slots, 1, k_float(k, tile->dtype, 0));
        slot_store(tile, tile->slots, 2 * tile->points + 1, k_float(k, tile->dtype, 0));
    }
    bits_list bits = {0};
    for (int64_t i = 0; i <= tile->points / 2; i++)
        push_root(tile->k, tile->dtype, &bits, tile->sign * i, 2 * tile->points);
    k_value *i = open_loop(tile, 0, tile->points / 2 + 1);
    k_value *indices[] = {i, k_sub(k_index(k, tile->points), i)}, *from[2];
    for (int side = 0; side < 2; side++)
        from[side] = is_forward ? tile_frequency(tile, indices[side], 0)
                                : points_on(tile, tile->slots, indices[side], 1);
    k_complex x = point_load(tile, from[0], 0), mirror = point_load(tile, from[1], 0);
    mirror.imaginary = negated(mirror.imaginary);
    k_complex root = root_load(tile, roots_from(tile, bits, i, 1), 0);
    k_complex even = complex_sum(x, mirror),
              odd = complex_product(complex_difference(x, mirror), root);
    point_store(tile, from[0], 0, plus_turned(even, odd, tile->sign));
    even.imaginary = negated(even.imaginary);
    odd.imaginary = negated(odd.imaginary);
    point_store(tile, from[1], 0, plus_turned(even, odd, tile->sign));
    k_end_to(k, outside);
}
