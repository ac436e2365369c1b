/* Emits a contraction of a few rows as dot products, with the lanes along the depth. The large
 * operand is then read in the order of its memory, and unpacked in registers.
 *
 * Each panel of the right side is one column. A group of as many columns as there are lanes is
 * taken a tile at a time, and the tiles' sums wait in scratch to be folded into one vector. */
#include "codegen/cpu/products/tiling.h"

#include "codegen/cpu/products/unpack.h"
#include "codegen/element/point.h"
#include "codegen/kernel/place.h"
#include "program/program.h"
#include "support/integer.h"

enum { FETCH_AHEAD_BYTES = 8192 }; /* Zen 5, on a mapped file: far enough to hide a page walk */

typedef struct {
    evaluator *e;
    kernel *k;
    const ir_value *lhs, *rhs, *result;
    const matrix_instruction *instruction;
    int64_t m, n, depth;
    int64_t rows, columns; /* of a tile */
    int lanes;             /* of a sum */
    int read_lanes;        /* of a vector of the operands; a multiple of those */
    int64_t period;        /* elements of the depth in one step */
    affine batch;
    span own_columns;
    k_value *first_row, *first_column; /* of the tile */
    k_value *sums[MOST_ACCUMULATORS];  /* variables, by column and then by row */
} dots;

static bool takes_integers(const dots *d) {
    return d->instruction->packing > 1;
}

static affine tile_row(dots *d, int64_t row) {
    span left = {d->first_row, d->m % d->rows ? k_index(d->k, d->m) : NULL};
    return item_of_tile(&d->e->space, left, row, d->rows, d->m);
}

static affine tile_column(dots *d, int64_t column) {
    span left = {d->first_column, d->n % d->lanes ? d->own_columns.end : NULL};
    return item_of_tile(&d->e->space, left, column, d->columns, d->n);
}

static k_value *kept_lanes(k_value *is_kept, k_value *x) {
    return k_select(is_kept, x, k_bits(x->owner, x->dtype, 0));
}

static void column_index(dots *d, int64_t column, affine start, affine index[4]) {
    index_space *space = &d->e->space;
    index[0] = d->batch;
    index[1] = tile_column(d, column);
    index[2] = affine_add_scaled(space, start, affine_lane(space, d->read_lanes), 1);
    index[3] = affine_constant(0);
}

static k_value *column_vector(dots *d, int64_t column, affine start) {
    affine index[4];
    column_index(d, column, start, index);
    return evaluate_unpacked(d->e, d->rhs, index);
}

static k_value *row_vector(dots *d, int64_t row, affine start) {
    affine depth = affine_add_scaled(&d->e->space, start, affine_lane(&d->e->space, d->lanes), 1);
    return evaluate(d->e, d->lhs, (affine[]){d->batch, tile_row(d, row), affine_constant(0), depth},
                    NULL);
}

/* One vector of the depth from `start`, in the lanes that are kept, for some of the columns. */
static void multiply_vector(dots *d, affine start, k_value *is_kept, int64_t first_column,
                            int64_t count) {
    index_space *space = &d->e->space;
    k_value *columns[MOST_ACCUMULATORS];
    for (int c = 0; c < count; c++)
        columns[c] = kept_lanes(is_kept, column_vector(d, first_column + c, start));
    for (int first = 0; first < d->read_lanes; first += d->lanes) {
        k_value *is_part_kept = is_kept ? k_lane_range(is_kept, first, d->lanes) : NULL;
        for (int r = 0; r < d->rows; r++) {
            k_value *x =
                kept_lanes(is_part_kept, row_vector(d, r, affine_scale(space, start, 1, first)));
            for (int c = 0; c < count; c++) {
                k_value *sum = d->sums[(first_column + c) * d->rows + r];
                k_set(sum, k_fma(x, k_lane_range(columns[c], first, d->lanes), k_get(sum)));
            }
        }
    }
}

/* For a single row: where a column's period has one scale, that is applied to the period's sum. */
static bool multiply_and_scale(dots *d, affine start, int64_t column) {
    index_space *space = &d->e->space;
    if (d->rows > 1 || d->period == d->lanes) return false;
    k_value *partial = NULL, *shared = NULL;
    for (int64_t at = 0; at < d->period; at += d->read_lanes) {
        affine index[4];
        column_index(d, column, affine_scale(space, start, 1, at), index);
        scaled_integers weights = evaluate_scaled(d->e, d->rhs, index);
        if (!weights.scale || (shared && weights.scale != shared)) return false;
        shared = weights.scale;
        for (int first = 0; first < d->read_lanes; first += d->lanes) {
            k_value *x = row_vector(d, 0, affine_scale(space, start, 1, at + first));
            k_value *part = k_lane_range(weights.integers, first, d->lanes);
            partial = partial ? k_fma(x, part, partial) : k_mul(x, part);
        }
    }
    k_value *sum = d->sums[column];
    k_set(sum, k_fma(partial, spread_scale(shared, d->lanes), k_get(sum)));
    return true;
}

static k_value *as_words(k_value *bytes) {
    return k_place_pure(bytes->owner,
                        (k_value){K_REGROUP, WF_I32, bytes->lanes / 4, .operands = {bytes}});
}

static k_value *row_words(dots *d, int64_t row, affine start) {
    index_space *space = &d->e->space;
    affine depth = affine_add_scaled(space, start, affine_lane(space, 4 * d->lanes), 1);
    affine index[] = {d->batch, tile_row(d, row), affine_constant(0), depth};
    return as_words(evaluate(d->e, d->lhs, index, NULL));
}

/* The two vectors in which a block is unpacked. */
static k_value *column_words(dots *d, int64_t column, affine start, k_value *bias) {
    int64_t in_order[K_MAX_LANES];
    for (int i = 0; i < 2 * d->read_lanes; i++) in_order[i] = i;
    k_value *halves[2];
    for (int i = 0; i < 2; i++) {
        affine half = affine_scale(&d->e->space, start, 1, (int64_t)i * d->read_lanes);
        halves[i] = k_splat(k_add(column_vector(d, column, half), bias), d->read_lanes);
    }
    return as_words(k_shuffle(halves[0], halves[1], 2 * d->read_lanes, in_order));
}

static k_value *sum_words(dots *d, k_value *unsigned_words, k_value *words, k_value *start) {
    int64_t row = d->instruction - d->k->target->matrix_instructions;
    if (d->instruction->out == WF_I32)
        return k_pure(K_MATRIX_MULTIPLY, WF_I32, unsigned_words, words, start, row);
    k_value *zero = k_int(d->k, WF_I32, 0);
    return add_halves(k_pure(K_MATRIX_MULTIPLY, WF_I32, unsigned_words, words, zero, row), start);
}

static k_value *scale_of(dots *d, int operand, affine item, affine block) {
    const ir_value *scales = d->e->stage->node->operands.at[operand];
    return spread_scale(evaluate(d->e, scales, (affine[]){d->batch, item, block}, NULL), d->lanes);
}

/* A block of bytes fills one register. The columns' bytes are made unsigned by a bias, and the sums
 * start from what undoes that. */
static void multiply_integers(dots *d, affine block) {
    int64_t bias = tiling_of(d->e->stage->node)[TILING_BIAS];
    affine start = affine_scale(&d->e->space, block, d->period, 0);
    k_value *biases = k_splat(k_bits(d->k, WF_I32, (uint8_t)bias * 0x01010101U), d->lanes);
    k_value *zero = k_int(d->k, WF_I32, 0);
    k_note(d->k, "integer sums scaled a block at a time");
    for (int c = 0; c < d->columns; c++) {
        k_value *weights = column_words(d, c, start, k_int(d->k, d->rhs->type.dtype, bias));
        k_value *scale = scale_of(d, OPERAND_COLUMN_SCALES, tile_column(d, c), block);
        for (int r = 0; r < d->rows; r++) {
            k_value *x = row_words(d, r, start), *sum = d->sums[c * d->rows + r];
            k_value *integers =
                sum_words(d, weights, x, k_sub(zero, sum_words(d, biases, x, zero)));
            k_value *scales = k_mul(scale_of(d, OPERAND_ROW_SCALES, tile_row(d, r), block), scale);
            k_set(sum, k_fma(k_convert(integers, WF_F32), scales, k_get(sum)));
        }
    }
}

static void multiply_period(dots *d, affine step) {
    index_space *space = &d->e->space;
    affine start = affine_scale(space, step, d->period, 0);
    /* Registers hold either the rows' whole period, or what each column's unpacking keeps. */
    bool holds_rows = d->rows * d->period / d->lanes <= d->k->target->vector_registers / 4;
    int64_t together = holds_rows ? 1 : d->columns;
    for (int64_t column = 0; column < d->columns; column += together) {
        if (holds_rows && multiply_and_scale(d, start, column)) continue;
        for (int64_t at = 0; at < d->period; at += d->read_lanes)
            multiply_vector(d, affine_scale(space, start, 1, at), NULL, column, together);
    }
}

static void fetch_run(dots *d, const ir_value *array, affine start, int64_t elements) {
    wf_dtype dtype = array->type.dtype;
    k_value *offset = affine_emit(&d->e->space, start, WF_I64);
    int level = d->m == 1 ? (int)d->k->target->costs.tile.dot_fetch_level : 2;
    for (int64_t at = 0; at < elements; at += PROGRAM_ALIGNMENT / dtype_size(dtype))
        k_prefetch(level, dtype, evaluator_buffer(d->e, array), k_add(offset, k_index(d->k, at)));
}

/* One step's share of what a later tile will read. */
static void fetch_later_columns(dots *d, affine step, int64_t steps) {
    index_space *space = &d->e->space;
    int first_access = d->e->accesses.count;
    column_vector(d, 0, affine_scale(space, step, d->period, 0));
    if (takes_integers(d)) scale_of(d, OPERAND_COLUMN_SCALES, tile_column(d, 0), step);
    row_streams streams = find_row_streams(d->e, first_access, tile_column(d, 0), step);
    EACH (i, streams) {
        row_stream s = streams.at[i];
        int64_t near = FETCH_AHEAD_BYTES / dtype_size(s.array->type.dtype);
        s.start.constant += max_i64(2 * d->columns, ceil_divide(near, s.row_stride)) * s.row_stride;
        /* Columns with no gaps between them are fetched as one stream, in the order of memory. */
        if (s.row_stride == s.stride * steps) {
            s.start = affine_add_scaled(space, s.start, step, (d->columns - 1) * s.stride);
            fetch_run(d, s.array, s.start, d->columns * s.stride);
            continue;
        }
        for (int64_t c = 0; c < d->columns; c++, s.start.constant += s.row_stride)
            fetch_run(d, s.array, s.start, s.stride);
    }
}

static void multiply_depth(dots *d) {
    index_space *space = &d->e->space;
    int64_t steps = d->depth / d->period;
    affine step = affine_of(space, k_for(k_index(d->k, 0), k_index(d->k, steps), 1),
                            (interval){0, steps - 1});
    if (ir_bytes(d->rhs->type) > d->k->target->costs.tile.fetched_array_bytes)
        fetch_later_columns(d, step, steps);
    if (takes_integers(d))
        multiply_integers(d, step);
    else
        multiply_period(d, step);
    k_end(d->k);

    /* The last vector is moved back to end with the depth, so that no load needs a mask. */
    for (int64_t at = steps * d->period; at < d->depth; at += d->read_lanes) {
        int64_t start = min_i64(at, d->depth - d->read_lanes);
        k_value *is_new =
            affine_within(space, affine_lane(space, d->read_lanes), at - start, d->read_lanes);
        multiply_vector(d, affine_constant(start), is_new, 0, d->columns);
    }
}

/* The vector of sums that belongs to a row, and to a column of the group. */
static k_address waiting_at(dots *d, k_value *waiting, k_value *row, k_value *column) {
    k_value *vector = k_add(k_mul(row, k_index(d->k, d->lanes)), column);
    return (k_address){waiting, k_mul(vector, k_index(d->k, d->lanes)), NULL, 1, d->lanes};
}

static k_value *columns_in_group(dots *d, k_value *group) {
    k_value *all = k_index(d->k, d->lanes);
    return d->n % d->lanes ? k_min(all, k_sub(d->own_columns.end, group)) : all;
}

static void multiply_group(dots *d, k_value *group, k_value *waiting) {
    kernel *k = d->k;
    const k_block *outside = k->current;
    k_value *column =
        k_for_about(k_index(k, 0), columns_in_group(d, group), d->columns, d->lanes / d->columns);
    d->first_column = k_add(group, column);
    d->first_row = k_index(k, 0);
    if (d->rows < d->m) d->first_row = k_for(k_index(k, 0), k_index(k, d->m), d->rows);
    k_free_registers(k);
    for (int i = 0; i < d->rows * d->columns; i++)
        d->sums[i] = k_variable(k_bits(k, d->result->type.dtype, 0), d->lanes);
    multiply_depth(d);
    for (int i = 0; i < d->rows * d->columns; i++)
        k_store(waiting_at(d, waiting, k_add(d->first_row, k_index(k, i % d->rows)),
                           k_add(column, k_index(k, i / d->rows))),
                k_get(d->sums[i]));
    k_end_to(k, outside);
}

/* Lane i of the result is the sum of the lanes of vectors[i]. Each round merges vectors in pairs,
 * adding lanes that are `distance` apart. */
static k_value *fold_across(k_value **vectors, int lanes) {
    for (int distance = lanes / 2; distance; distance /= 2) {
        int64_t own[K_MAX_LANES], other[K_MAX_LANES];
        for (int lane = 0; lane < lanes; lane++) {
            own[lane] = lane + (lane & distance ? lanes : 0);
            other[lane] = own[lane] ^ distance;
        }
        for (int i = 0; i < distance; i++) {
            k_value *x = vectors[i], *y = vectors[i + distance];
            vectors[i] = k_add(k_shuffle(x, y, lanes, own), k_shuffle(x, y, lanes, other));
        }
    }
    return vectors[0];
}

static void finish_group(dots *d, k_value *group, k_value *waiting) {
    index_space *space = &d->e->space;
    k_value *row = k_for(k_index(d->k, 0), k_index(d->k, d->m), 1);
    k_value *vectors[K_MAX_LANES];
    for (int c = 0; c < d->lanes; c++)
        vectors[c] = k_load(d->result->type.dtype, waiting_at(d, waiting, row, k_index(d->k, c)));
    affine lane = affine_lane(space, d->lanes), first;
    if (d->n % d->lanes) {
        first = affine_of(space, group, (interval){0, d->n - 1});
        d->e->lane_mask = k_compare(IR_LT, affine_emit(space, lane, WF_I32),
                                    k_convert(columns_in_group(d, group), WF_I32));
    } else {
        k_value *number = k_div(group, k_index(d->k, d->lanes));
        first = affine_of(space, number, (interval){0, d->n / d->lanes - 1});
        first = affine_scale(space, first, d->lanes, 0);
    }
    affine column = affine_add_scaled(space, first, lane, 1);
    evaluator_hold(d->e, d->result, fold_across(vectors, d->lanes));
    emit_maps(d->e, (affine[]){d->batch, affine_of(space, row, (interval){0, d->m - 1}), column});
    evaluator_drop_held(d->e);
    evaluator_use_all_lanes(d->e);
    k_end(d->k);
}

stage_kernel emit_dots(arena *memory, const fusion *fused, const stage *s) {
    evaluator *e = evaluator_create(memory, fused, s);
    const int64_t *tiling = tiling_of(s->node);
    dots d = {e,
              e->k,
              s->node->operands.at[0],
              s->node->operands.at[1],
              s->node->results.at[0],
              instruction_of(fused->target, s->node),
              .m = s->domain.at[1],
              .n = s->domain.at[2],
              .rows = tiling[TILING_ROWS],
              .columns = tiling[TILING_DOT_COLUMNS],
              .read_lanes = (int)tiling[TILING_READ_LANES],
              .period = tiling[TILING_PERIOD]};
    d.depth = d.rhs->type.dims[2];
    d.lanes = (int)min_i64(d.read_lanes, d.instruction->n);
    k_value *waiting = k_scratch(d.k, round_up(d.m, d.rows) * d.lanes * d.lanes *
                                          dtype_size(d.result->type.dtype));

    const k_block *outside = d.k->current;
    d.own_columns = open_batches(e, d.n, &d.batch);
    k_value *group =
        k_for_about(d.own_columns.first, d.own_columns.end, d.lanes, ceil_divide(d.n, d.lanes));
    multiply_group(&d, group, waiting);
    finish_group(&d, group, waiting);
    k_end_to(d.k, outside);
    return cpu_finish(e, s->domain.at[0] * d.n, d.lanes);
}
