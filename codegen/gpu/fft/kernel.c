/* The kernel of one step. A thread that is past an end repeats another's loads, and stores nothing.
 */
#include "codegen/gpu/fft/tile.h"

#include "codegen/gpu/grid.h"
#include "codegen/math/numbers.h"
#include "support/integer.h"

typedef struct {
    grid g;
    fft_plan plan;
    affine first_outer, first_column; /* of the tile */
    k_value *shared, *mixing_roots;
} transformer;

/* A thread's butterfly in one round of a pass. */
typedef struct {
    affine outer, item, column; /* within the tile */
    k_value *is_real;           /* NULL if it always is */
    k_complex points[LARGEST_BUTTERFLY];
} wings;

static void find_wings(const transformer *t, const fft_pass *pass, int64_t round, wings *own) {
    const grid *g = &t->g;
    const fft_plan *plan = &t->plan;
    int64_t count = plan->outers * pass->items * plan->columns;
    affine place = affine_scale(g->space, g->thread, 1, round * g->threads), index[3];
    own->is_real = affine_within(g->space, place, 0, count);
    bool is_apart = pass->has_columns_apart;
    affine_unflatten(g->space, grid_clamp(g, place, count),
                     is_apart ? IR_INTS(plan->outers, plan->columns, pass->items)
                              : IR_INTS(plan->outers, pass->items, plan->columns),
                     index);
    own->outer = index[0];
    own->item = index[is_apart ? 2 : 1];
    own->column = index[is_apart ? 1 : 2];
}

static k_complex parts_in(k_value *pair) {
    k_value *real = k_extract(pair, 0);
    return (k_complex){real, k_extract(pair, 1)};
}

static k_value *pair_of(k_complex z) {
    return k_join((k_value *[]){z.real, z.imaginary}, 2);
}

static affine both_parts(const transformer *t, affine point) {
    return grid_offset(&t->g, point, 2, affine_lane(t->g.space, 2));
}

static k_complex load_root(const transformer *t, k_value *roots, affine index) {
    wf_dtype dtype = t->plan.dtype;
    return parts_in(k_load(dtype, affine_address(t->g.space, roots, dtype, both_parts(t, index))));
}

static k_address shared_address(const transformer *t, tile_layout layout, const wings *own,
                                affine point) {
    const grid *g = &t->g;
    affine place = grid_offset(g, point, t->plan.columns, own->column);
    if (layout.gap)
        place =
            grid_offset(g, affine_divide(g->space, place, layout.period, NULL), layout.gap, place);
    place = grid_offset(g, own->outer, layout.outer_pitch, place);
    return affine_address(g->space, t->shared, t->plan.dtype, both_parts(t, place));
}

static k_complex load_shared(const transformer *t, tile_layout layout, const wings *own,
                             affine point) {
    return parts_in(k_load(t->plan.dtype, shared_address(t, layout, own, point)));
}

/* Real signals. */

/* Between a real signal's spectrum and that of its samples taken in pairs, at one frequency.
 * Forwards it gives twice the spectrum. */
static k_complex mix_mirrored(const transformer *t, k_complex x, k_complex mirror,
                              affine frequency) {
    mirror.imaginary = negated(mirror.imaginary);
    k_complex root = load_root(t, t->mixing_roots, frequency);
    return plus_turned(complex_sum(x, mirror), complex_product(complex_difference(x, mirror), root),
                       t->plan.step.sign);
}

static k_value *mixing_roots(const transformer *t) {
    bits_list bits = {0};
    for (int64_t i = 0; i <= t->plan.points; i++)
        push_root(t->g.k, t->plan.dtype, &bits, t->plan.step.sign * i, 2 * t->plan.points);
    return k_table(t->g.k, t->plan.dtype, bits.count, bits.at);
}

static k_complex mix_spectrum(const transformer *t, tile_layout layout, const wings *own) {
    index_space *space = t->g.space;
    int64_t points = t->plan.points;
    affine ahead, behind;
    affine_divide(space, own->item, points, &ahead);
    affine_divide(space, affine_scale(space, own->item, -1, points), points, &behind);
    k_complex x = load_shared(t, layout, own, ahead);
    return mix_mirrored(t, x, load_shared(t, layout, own, behind), own->item);
}

/* Global memory. */

/* Past the operand's end, or where it has no such part, it is zero. */
static k_value *read_part(const transformer *t, const wings *own, int part, affine point) {
    const grid *g = &t->g;
    ir_values operands = g->e->stage->node->operands;
    k_value *zero = k_float(g->k, t->plan.dtype, 0);
    k_value *is_given = affine_within(g->space, point, 0, operands.at[0]->type.dims[1]);
    if (part == operands.count || k_is_int(is_given, 0)) return zero;
    affine outer = grid_offset(g, t->first_outer, 1, own->outer);
    affine column = grid_offset(g, t->first_column, 1, own->column);
    affine index[] = {grid_clamp(g, outer, t->plan.step.outer), point,
                      grid_clamp(g, column, t->plan.step.inner)};
    return k_select(is_given, evaluate(g->e, operands.at[part], index, is_given), zero);
}

static k_complex read_parts(const transformer *t, const wings *own, affine point) {
    k_value *real = read_part(t, own, 0, point);
    return (k_complex){real, read_part(t, own, 1, point)};
}

static k_complex read_point(const transformer *t, const wings *own, affine point) {
    index_space *space = t->g.space;
    if (!is_paired(t->plan.step)) return read_parts(t, own, point);
    if (t->plan.step.sign < 0) {
        k_value *even = read_part(t, own, 0, affine_scale(space, point, 2, 0));
        return (k_complex){even, read_part(t, own, 0, affine_scale(space, point, 2, 1))};
    }
    /* The first and the last frequency count as real. */
    k_complex x = read_parts(t, own, point);
    k_complex mirror = read_parts(t, own, affine_scale(space, point, -1, t->plan.points));
    k_value *is_inner = affine_within(space, point, 1, t->plan.points);
    k_value *zero = k_float(t->g.k, t->plan.dtype, 0);
    x.imaginary = k_select(is_inner, x.imaginary, zero);
    mirror.imaginary = k_select(is_inner, mirror.imaginary, zero);
    return mix_mirrored(t, x, mirror, point);
}

static void write_point(const transformer *t, affine outer, affine point, affine column,
                        k_complex z) {
    const grid *g = &t->g;
    fft_step step = t->plan.step;
    int64_t divisor = step.divisor * (is_paired(step) && step.sign < 0 ? 2 : 1);
    if (divisor > 1) z = scaled_onto(z, like(z.real, 1 / (double)divisor), (k_complex){0});
    const ir_value *result = g->e->stage->node->results.at[0];
    int64_t points = step_slots(step) / 2;
    const k_block *outside = g->k->current;
    k_value *is_wanted = affine_within(g->space, point, 0, points);
    if (k_is_int(is_wanted, 0)) return;
    if (is_wanted) k_if(is_wanted, false);
    affine line = grid_offset(g, outer, points, point);
    if (step.is_real && step.sign > 0 && step.inner > 1) {
        affine even = grid_offset(g, line, 2 * step.inner, column);
        store_element(g->e, result, even, z.real);
        store_element(g->e, result, affine_scale(g->space, even, 1, step.inner), z.imaginary);
    } else {
        affine place = grid_offset(g, line, step.inner, column);
        if (step.transposes)
            place = grid_offset(g, grid_offset(g, outer, step.inner, column), points, point);
        store_element(g->e, result, both_parts(t, place), pair_of(z));
    }
    k_end_to(g->k, outside);
}

/* Passes. */

/* [radix - 1, done], so that neighbouring threads read neighbours. */
static k_value *twiddles_of(const transformer *t, const fft_pass *pass) {
    if (pass->done == 1 || pass->radix == 1) return NULL;
    bits_list bits = {0};
    for (int64_t r = 1; r < pass->radix; r++)
        for (int64_t i = 0; i < pass->done; i++)
            push_root(t->g.k, t->plan.dtype, &bits, t->plan.step.sign * r * i,
                      pass->done * pass->radix);
    return k_table(t->g.k, t->plan.dtype, bits.count, bits.at);
}

static bool is_last(const transformer *t, const fft_pass *pass) {
    return pass == &t->plan.passes[t->plan.pass_count - 1];
}

static void take_points(const transformer *t, const fft_pass *pass, wings *own) {
    if (is_last(t, pass) && is_paired(t->plan.step) && t->plan.step.sign < 0) {
        own->points[0] = mix_spectrum(t, pass[-1].layout, own);
        return;
    }
    for (int r = 0; r < pass->radix; r++) {
        affine point = affine_scale(t->g.space, own->item, 1, r * pass->items);
        own->points[r] = pass == t->plan.passes ? read_point(t, own, point)
                                                : load_shared(t, pass[-1].layout, own, point);
    }
}

static void transform_points(const transformer *t, const fft_pass *pass, k_value *twiddles,
                             wings *own) {
    if (pass->radix == 1) return;
    affine within;
    affine_divide(t->g.space, own->item, pass->done, &within);
    for (int r = 1; twiddles && r < pass->radix; r++) {
        affine index = affine_scale(t->g.space, within, 1, (r - 1) * pass->done);
        own->points[r] = complex_product(own->points[r], load_root(t, twiddles, index));
    }
    butterfly(own->points, (int)pass->radix, t->plan.step.sign);
}

static void give_points(const transformer *t, const fft_pass *pass, const wings *own) {
    const grid *g = &t->g;
    const k_block *outside = g->k->current;
    affine outer = grid_offset(g, t->first_outer, 1, own->outer);
    affine column = grid_offset(g, t->first_column, 1, own->column);
    k_value *is_real = own->is_real;
    if (is_last(t, pass)) {
        is_real = k_and(is_real, affine_within(g->space, outer, 0, t->plan.step.outer));
        is_real = k_and(is_real, affine_within(g->space, column, 0, t->plan.step.inner));
    }
    if (is_real) k_if(is_real, false);
    affine within;
    affine group = affine_divide(g->space, own->item, pass->done, &within);
    affine first = grid_offset(g, group, pass->done * pass->radix, within);
    for (int q = 0; q < pass->radix; q++) {
        affine point = affine_scale(g->space, first, 1, q * pass->done);
        if (is_last(t, pass))
            write_point(t, outer, point, column, own->points[q]);
        else
            k_store(shared_address(t, pass->layout, own, point), pair_of(own->points[q]));
    }
    k_end_to(g->k, outside);
}

/* All the points are taken before any is given back, so one copy of the tile is enough. */
static void emit_pass(const transformer *t, const fft_pass *pass) {
    const grid *g = &t->g;
    int64_t rounds = ceil_divide(t->plan.outers * pass->items * t->plan.columns, g->threads);
    wings *all = NEW_ARRAY(g->k->memory, wings, rounds);
    k_value *twiddles = twiddles_of(t, pass);
    for (int64_t round = 0; round < rounds; round++) {
        find_wings(t, pass, round, &all[round]);
        take_points(t, pass, &all[round]);
        transform_points(t, pass, twiddles, &all[round]);
    }
    if (pass != t->plan.passes && !is_last(t, pass)) k_barrier(g->k);
    for (int64_t round = 0; round < rounds; round++) give_points(t, pass, &all[round]);
    if (!is_last(t, pass)) k_barrier(g->k);
}

stage_kernel gpu_emit_fourier(arena *memory, const fusion *fused, const stage *s) {
    fft_step step = step_of(s->node);
    transformer t = {.plan = plan_fourier(fused->target, s->node->results.at[0]->type.dtype, step)};
    int64_t across = ceil_divide(step.inner, t.plan.columns);
    t.g = grid_begin(memory, fused, s, ceil_divide(step.outer, t.plan.outers) * across,
                     t.plan.threads);
    affine down = affine_divide(t.g.space, t.g.block, across, &t.first_column);
    t.first_outer = affine_scale(t.g.space, down, t.plan.outers, 0);
    t.first_column = affine_scale(t.g.space, t.first_column, t.plan.columns, 0);
    t.shared = k_scratch(t.g.k, t.plan.shared_points * 2 * dtype_size(t.plan.dtype));
    if (is_paired(step)) t.mixing_roots = mixing_roots(&t);
    for (int i = 0; i < t.plan.pass_count; i++) emit_pass(&t, &t.plan.passes[i]);
    return grid_end(&t.g);
}
