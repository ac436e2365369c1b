/* The kernel of one step: for each tile, it is filled, transformed and written out. The lanes lie
 * along the inner dimension, or along the outer one where the transforms are of rows.
 *
 * Nothing is masked. A vector that would pass an end is moved back to finish there, and a row past
 * the end is the last row again, so a few results are written twice with the same bits. */
#include "codegen/cpu/fft/tile.h"

#include "codegen/math/numbers.h"
#include "support/integer.h"

typedef struct {
    evaluator *e;
    kernel *k;
    const ir_node *node;
    fft_step step;
    fft_tile tile;
    /* The tile's first transform. Of rows there is only `outer`, and `last_row` may be read. */
    affine outer, column;
    k_value *last_row;
} mover;

int step_lanes(const codegen_target *target, wf_dtype dtype, fft_step step) {
    int64_t most = step.inner;
    if (step.transposes) most = min_i64(most, step_slots(step));
    if (step.inner == 1) {
        int64_t given = step.is_real && step.sign > 0 ? step.length / 2 + 1 : step.length;
        most = min_i64(given, 2 * step.outer - 1);
    }
    int lanes = target->vector_bytes / dtype_size(dtype);
    while (lanes > most) lanes /= 2;
    return lanes;
}

static affine open_counter(mover *m, int64_t count) {
    k_value *counter = k_for(k_index(m->k, 0), k_index(m->k, count), 1);
    return affine_of(&m->e->space, counter, (interval){0, count - 1});
}

static k_value *emit_index(mover *m, affine x, int64_t scale) {
    return affine_emit(&m->e->space, affine_scale(&m->e->space, x, scale, 0), WF_I64);
}

/* Where vector number `count` starts, in a run of `size` elements. */
static affine vector_start(mover *m, affine count, int64_t size) {
    int lanes = m->tile.lanes;
    if (size % lanes == 0) return affine_scale(&m->e->space, count, lanes, 0);
    k_value *start = k_min(emit_index(m, count, lanes), k_index(m->k, size - lanes));
    return affine_of(&m->e->space, start, (interval){0, size - lanes});
}

static affine with_lanes(mover *m, affine start) {
    return affine_add_scaled(&m->e->space, start, affine_lane(&m->e->space, m->tile.lanes), 1);
}

static affine row_of_lane(mover *m, affine lane) {
    affine row = affine_add_scaled(&m->e->space, m->outer, lane, 1);
    if (m->step.outer % m->tile.lanes == 0) return row;
    k_value *kept = k_min(emit_index(m, row, 1), m->last_row);
    return affine_of(&m->e->space, kept, (interval){0, m->step.outer - 1});
}

/* Filling. */

/* Of the tile, for each element of an operand. Paired samples fill the slots in turn. */
static int slots_an_element(const mover *m) {
    return is_paired(m->step) && m->step.sign < 0 ? 1 : 2;
}

static void fill_slots(mover *m, affine element, const affine *index) {
    int count = slots_an_element(m);
    k_value *to = tile_from(&m->tile, emit_index(m, element, (int64_t)count * m->tile.lanes));
    for (int part = 0; part < count; part++) {
        k_value *x = k_float(m->k, m->tile.dtype, 0);
        if (part < m->node->operands.count)
            x = evaluate(m->e, m->node->operands.at[part], index, NULL);
        slot_store(&m->tile, to, part, x);
    }
}

static void fill_from_columns(mover *m) {
    int64_t given = m->node->operands.at[0]->type.dims[1];
    affine element = open_counter(m, given);
    fill_slots(m, element, (affine[]){m->outer, element, with_lanes(m, m->column)});
    k_end(m->k);
    if (given >= m->tile.points) return;
    int64_t lanes = m->tile.lanes;
    k_value *offset =
        k_for(k_index(m->k, 2 * given * lanes), k_index(m->k, 2 * m->tile.points * lanes), lanes);
    slot_store(&m->tile, tile_from(&m->tile, offset), 0, k_float(m->k, m->tile.dtype, 0));
    k_end(m->k);
}

/* Each row is read from end to end into squares, which are then transposed where they lie. */
static void fill_from_rows(mover *m) {
    int lanes = m->tile.lanes, count = slots_an_element(m);
    int64_t given = m->node->operands.at[0]->type.dims[1], squares = ceil_divide(given, lanes);
    affine lane = open_counter(m, lanes), row = row_of_lane(m, lane);
    affine square = open_counter(m, squares);
    fill_slots(m, affine_add_scaled(&m->e->space, lane, square, lanes),
               (affine[]){row, with_lanes(m, vector_start(m, square, given)), affine_constant(0)});
    k_end(m->k);
    k_end(m->k);
    if (lanes == 1) return;

    square = open_counter(m, squares);
    k_value *part = emit_index(m, open_counter(m, m->node->operands.count), lanes);
    k_value *from = emit_index(m, square, (int64_t)count * lanes * lanes);
    k_value *to = emit_index(m, vector_start(m, square, given), (int64_t)count * lanes);
    from = tile_from(&m->tile, k_add(from, part));
    to = tile_from(&m->tile, k_add(to, part));
    k_value *vectors[K_MAX_LANES];
    for (int64_t i = 0; i < lanes; i++) vectors[i] = slot_load(&m->tile, from, i * count);
    k_transpose(vectors, lanes);
    for (int64_t i = 0; i < lanes; i++) slot_store(&m->tile, to, i * count, vectors[i]);
    k_end(m->k);
    k_end(m->k);
}

/* Writing out. */

static k_value *result_load(mover *m, k_value *from, int part) {
    int64_t divisor = m->step.divisor;
    if (is_paired(m->step) && m->step.sign < 0) divisor *= 2;
    k_value *x = slot_load(&m->tile, from, part);
    return divisor == 1 ? x : times(x, 1 / (double)divisor);
}

/* The result is [outer, rows, columns] with `columns` real numbers in a row. */
static void result_store(mover *m, affine outer, affine row, int64_t columns, affine column,
                         k_value *x) {
    const ir_value *result = m->node->results.at[0];
    ir_ints shape = IR_INTS(m->step.outer, result->type.dims[1] / columns, columns);
    affine index[] = {outer, row, with_lanes(m, column)};
    store_element(m->e, result, affine_flatten(&m->e->space, shape, index), x);
}

static k_value *interleaved_half(k_value *const parts[2], int half) {
    int lanes = parts[0]->lanes;
    int64_t picks[K_MAX_LANES];
    for (int i = 0, at = half * lanes; i < lanes; i++, at++) picks[i] = at / 2 + at % 2 * lanes;
    return k_shuffle(parts[0], parts[1], lanes, picks);
}

static void write_columns(mover *m) {
    index_space *space = &m->e->space;
    affine point = open_counter(m, step_slots(m->step) / 2);
    k_value *from = tile_frequency(&m->tile, emit_index(m, point, 1), 0), *parts[2];
    for (int part = 0; part < 2; part++) parts[part] = result_load(m, from, part);
    for (int half = 0; half < 2; half++) {
        if (m->step.is_real && m->step.sign > 0)
            result_store(m, m->outer, affine_scale(space, point, 2, half), m->step.inner, m->column,
                         parts[half]);
        else
            result_store(m, m->outer, point, 2 * m->step.inner,
                         affine_scale(space, m->column, 2, (int64_t)half * m->tile.lanes),
                         interleaved_half(parts, half));
    }
    k_end(m->k);
}

/* Slots come in the order of a row's real numbers, so transposing them interleaves the parts. */
static void write_rows(mover *m) {
    index_space *space = &m->e->space;
    int lanes = m->tile.lanes;
    int64_t slots = step_slots(m->step);
    affine start = vector_start(m, open_counter(m, ceil_divide(slots, lanes)), slots);
    k_value *point = shifted_right(emit_index(m, start, 1), 1), *vectors[K_MAX_LANES];
    for (int i = 0; i < lanes; i++)
        vectors[i] = result_load(m, tile_frequency(&m->tile, point, i / 2), i % 2);
    k_transpose(vectors, lanes);
    for (int i = 0; i < lanes; i++) {
        if (m->step.transposes)
            result_store(m, m->outer, affine_scale(space, m->column, 1, i), slots, start,
                         vectors[i]);
        else
            result_store(m, row_of_lane(m, affine_constant(i)), affine_constant(0), slots, start,
                         vectors[i]);
    }
    k_end(m->k);
}

/* Opens the loop over this call's tiles. Returns how many rows the kernel has. */
static int64_t open_tiles(mover *m) {
    index_space *space = &m->e->space;
    k_value *begin = k_parameter(m->k, 0), *end = k_parameter(m->k, 1);
    int64_t lanes = m->tile.lanes, outer = m->step.outer;
    if (m->step.inner == 1) {
        k_value *row = k_for_about(begin, end, lanes, ceil_divide(outer, lanes));
        m->outer = affine_of(space, row, (interval){0, (outer - 1) / lanes * lanes});
        m->last_row = plus(end, -1);
        tile_choose_streams(m->e, &m->tile, row);
        return outer;
    }
    int64_t across = ceil_divide(m->step.inner, lanes);
    k_value *tile = k_for_about(begin, end, 1, outer * across);
    tile_choose_streams(m->e, &m->tile, tile);
    affine within;
    m->outer = affine_divide(space, affine_of(space, tile, (interval){0, outer * across - 1}),
                             across, &within);
    m->column = vector_start(m, within, m->step.inner);
    return outer * across;
}

stage_kernel emit_fourier(arena *memory, const fusion *fused, const stage *s) {
    evaluator *e = evaluator_create(memory, fused, s);
    fft_step step = step_of(s->node);
    wf_dtype dtype = s->node->results.at[0]->type.dtype;
    int lanes = step_lanes(fused->target, dtype, step);
    mover m = {e, e->k, s->node, step,
               tile_create(e->k, dtype, lanes, step_points(step), step.sign)};
    bool is_of_rows = step.inner == 1;
    int64_t rows = open_tiles(&m);
    (is_of_rows ? fill_from_rows : fill_from_columns)(&m);
    if (is_paired(step) && step.sign > 0) tile_mix_mirrored(&m.tile);
    tile_transform(&m.tile);
    if (is_paired(step) && step.sign < 0) tile_mix_mirrored(&m.tile);
    (lanes > 1 && (is_of_rows || step.transposes) ? write_rows : write_columns)(&m);
    k_end(e->k);
    return cpu_finish(e, rows, is_of_rows ? lanes : 1);
}
