/* Emits a contraction: register tiles of multiply-adds, each followed by the stage's maps.
 *
 * A tile's rows stay in L1, while panels stream from L2. Rows are read where they lie, or else are
 * unpacked into scratch first. Where even one panel is too deep for L2, the depth is taken in
 * chunks, against a block of sums in scratch.
 *
 * If the instruction takes several neighbours along the depth at once, they are one word, and the
 * depth here counts words. */
#include "codegen/cpu/products/tile_writer.h"

#include "codegen/cpu/products/unit.h"
#include "codegen/element/point.h"
#include "codegen/fuse/analysis.h"
#include "codegen/shared_ops.h"
#include "program/program.h"
#include "support/integer.h"

#include <inttypes.h>

enum {
    TILES_IN_A_BLOCK = 16, /* of rows, whose sums wait in scratch between chunks */
    TILES_IN_A_PACKED_BLOCK = 8,
    SHALLOWEST_UNPACKED_CHUNK = 256,
    DEEPEST_SUM = 4096, /* terms added in one chain, which bounds its rounding error */
    STREAMED_ROWS = 32, /* of a large unpacked right side, that are read side by side */
};

/* Opens a loop over parts of `range`, which is at most `size` long, and narrows it to one. There is
 * no loop where one part is all. */
static void open_parts(contraction *c, span *range, int64_t size, int64_t part) {
    if (part >= size) return;
    k_value *first = k_for_about(range->first, range->end, part, ceil_divide(size, part));
    *range = (span){first, k_min(k_add(first, k_index(c->k, part)), range->end)};
}

affine item_of_tile(index_space *space, span range, int64_t item, int64_t count, int64_t size) {
    if (!range.end)
        return affine_scale(space, affine_of(space, range.first, (interval){0, size - count}), 1,
                            item);
    k_value *last = k_sub(range.end, k_index(space->k, 1));
    k_value *kept = k_min(k_add(range.first, k_index(space->k, item)), last);
    return affine_of(space, kept, (interval){0, size - 1});
}

static affine panel_column(contraction *c, affine vector) {
    return affine_add_scaled(&c->e->space, affine_lane(&c->e->space, c->lanes), vector, c->lanes);
}

/* A large matrix that few rows read where it lies comes from memory in short runs. Each is
 * fetched while the chunk before it is multiplied. */
static void fetch_columns(contraction *c, memory_access first, affine step) {
    if (!c->streams_columns) return;
    affine lane = affine_lane(&c->e->space, c->lanes);
    for (int64_t at = 0; at < c->width;
         at += PROGRAM_ALIGNMENT / dtype_size(first.value->type.dtype))
        fetch_from(c, first, lane, step, c->chunk, at);
}

static k_value *multiply_add(const contraction *c, k_value *x, k_value *columns, k_value *sums) {
    const matrix_instruction *instruction = c->instruction;
    if (instruction->packing == 1) return k_fma(x, columns, sums);
    bool trades = instruction->mixes_signs && !is_signed(c->rhs);
    columns = k_bitcast(columns, sums->dtype);
    return k_pure(K_MATRIX_MULTIPLY, sums->dtype, trades ? columns : x, trades ? x : columns, sums,
                  instruction - c->k->target->matrix_instructions);
}

static void multiply_step(contraction *c, affine outer, affine inner, k_value **sums) {
    affine depth = affine_add_scaled(&c->e->space, inner, outer, c->inner_depth);
    k_value *columns[MOST_ACCUMULATORS];
    int first_access = c->e->accesses.count;
    for (int v = 0; v < c->vectors; v++)
        columns[v] = evaluate(
            c->e, c->rhs,
            (affine[]){c->batch, c->panel, depth, panel_column(c, affine_constant(v))}, NULL);
    if (c->e->accesses.count > first_access)
        fetch_columns(c, c->e->accesses.at[first_access], inner);
    if (c->panel_source) fetch_next_panel(c, depth);
    for (int r = 0; r < c->rows; r++) {
        k_value *x = row_element(c, r, outer, inner);
        for (int v = 0; v < c->vectors; v++, sums++)
            k_set(*sums, multiply_add(c, x, columns[v], k_get(*sums)));
    }
}

/* The large arrays that the maps read or write a tile of. */
static value_list arrays_to_fetch(const contraction *c) {
    const stage *s = c->e->stage;
    value_list arrays = {0};
    for (int i = 0; i < s->inputs.count + s->outputs.count; i++) {
        bool is_input = i < s->inputs.count;
        const ir_value *value = is_input ? s->inputs.at[i] : s->outputs.at[i - s->inputs.count];
        const stage *producer = c->e->fused->facts[value->id].producer;
        bool is_near = c->e->fused->facts[value->id].in_block ||
                       (is_input && producer && producer->launch == s->launch);
        if (!is_near && ir_bytes(value->type) > c->k->target->costs.tile.fetched_array_bytes &&
            accesses_in_step(s, value))
            PUSH(c->k->memory, arrays, value);
    }
    return arrays;
}

/* Row `r` of the tile, in the arrays of the maps. */
static void fetch_arrays(contraction *c, value_list arrays, k_value *r) {
    affine corner = affine_add_scaled(
        &c->e->space, affine_scale(&c->e->space, c->batch, c->m * c->n, 0), c->panel, c->width);
    k_value *offset = k_add(affine_emit(&c->e->space, corner, WF_I64),
                            k_mul(k_add(c->first_row, r), k_index(c->k, c->n)));
    EACH (i, arrays) {
        wf_dtype dtype = arrays.at[i]->type.dtype;
        for (int64_t at = 0; at < c->width; at += PROGRAM_ALIGNMENT / dtype_size(dtype))
            k_prefetch(2, dtype, evaluator_buffer(c->e, arrays.at[i]),
                       k_add(offset, k_index(c->k, at)));
    }
}

/* Opens a loop that takes the depth in as many parts as the tile has rows, and fetches one row of
 * whatever is read next before each. Its lines then arrive while the multiply-adds run. */
static span open_fetching_parts(contraction *c, value_list arrays, span depth, int64_t length) {
    k_value *part = k_index(c->k, ceil_divide(length, c->rows));
    k_value *r = k_for(k_index(c->k, 0), k_index(c->k, c->rows), 1);
    fetch_arrays(c, arrays, r);
    fetch_next_copy(c, (span){r, k_add(r, k_index(c->k, 1))});
    k_value *first = k_add(depth.first, k_mul(r, part));
    return (span){first, k_min(k_add(first, part), depth.end)};
}

/* The part of the current depth in which the tile has terms that count. */
static span needed_depth(contraction *c) {
    span depth = c->depth;
    skipped_terms skips = (skipped_terms)c->tiling[TILING_SKIPS];
    if (skips == SKIPS_NOTHING) return depth;
    if (skips == SKIPS_UPPER_TILES) {
        k_note(c->k, "upper tiles skipped");
        k_value *column =
            k_mul(affine_emit(&c->e->space, c->panel, WF_I64), k_index(c->k, c->width));
        k_value *is_needed = k_compare(IR_LT, column, k_add(c->first_row, k_index(c->k, c->rows)));
        return (span){depth.first, k_select(is_needed, depth.end, depth.first)};
    }
    k_note(c->k, "zeros outside a band skipped");
    affine tile = c->panel;
    if (skips == SKIPS_BY_ROWS)
        tile =
            index_below(c, k_div(c->first_row, k_index(c->k, c->rows)), ceil_divide(c->m, c->rows));
    ir_value *const *bounds = c->e->stage->node->operands.at + OPERAND_BAND;
    return (span){k_max(depth.first, k_convert(evaluate(c->e, bounds[0], &tile, NULL), WF_I64)),
                  k_min(depth.end, k_convert(evaluate(c->e, bounds[1], &tile, NULL), WF_I64))};
}

/* Vector `v` of an operand that has a row of the panel for each block. */
static k_value *of_block(contraction *c, int operand, affine block, int v) {
    affine index[] = {c->batch, c->panel, block, panel_column(c, affine_constant(v))};
    return evaluate(c->e, c->e->stage->node->operands.at[operand], index, NULL);
}

k_value *add_halves(k_value *halves, k_value *start) {
    const codegen_target *target = halves->owner->target;
    const matrix_instruction *pairs = target_narrow_instruction(target, WF_I16, WF_I16, WF_I32);
    k_value *ones = k_int(halves->owner, WF_I32, 1 << 16 | 1);
    return k_pure(K_MATRIX_MULTIPLY, WF_I32, halves, ones, start,
                  pairs - target->matrix_instructions);
}

static k_value *block_start(contraction *c, affine block, int v) {
    if (c->e->stage->node->operands.count <= OPERAND_STARTS) return k_int(c->k, WF_I32, 0);
    return of_block(c, OPERAND_STARTS, block, v);
}

static void multiply_blocks(contraction *c, k_value **sums) {
    bool sums_halves = c->instruction->out == WF_I16;
    k_note(c->k, "integer sums scaled a block at a time");
    if (sums_halves) k_note(c->k, "sums of 16 bits");
    fetch_next_copy(c, whole(c, c->rows));
    affine block = open_scaled_blocks(c);
    k_value *integers[MOST_ACCUMULATORS];
    for (int i = 0; i < c->rows * c->vectors; i++)
        integers[i] = k_variable(
            sums_halves ? k_int(c->k, WF_I32, 0) : block_start(c, block, i % c->vectors), c->lanes);
    affine step =
        index_below(c, k_for(k_index(c->k, 0), k_index(c->k, block_steps(c)), 1), block_steps(c));
    multiply_step(c, affine_constant(0),
                  affine_add_scaled(&c->e->space, step, block, block_steps(c)), integers);
    k_end(c->k);
    for (int i = 0; i < c->rows * c->vectors; i++) {
        k_value *sum = k_get(integers[i]);
        if (sums_halves) sum = add_halves(sum, block_start(c, block, i % c->vectors));
        k_value *scale = k_mul(row_scale(c, i / c->vectors, block),
                               of_block(c, OPERAND_COLUMN_SCALES, block, i % c->vectors));
        k_set(sums[i], k_fma(k_convert(sum, WF_F32), scale, k_get(sums[i])));
    }
    k_end(c->k);
}

static void multiply_depth(contraction *c, k_value **sums) {
    enum { SHALLOWEST_FETCHING = 24 };
    bool has_outer = c->outer_depth > 1;
    int64_t trips = c->chunk ? c->chunk : depth_steps(c);
    value_list arrays = c->chunk ? (value_list){0} : arrays_to_fetch(c);
    bool fetches = (arrays.count || c->copied_from.count) && !has_outer &&
                   trips >= SHALLOWEST_FETCHING && c->tiling[TILING_SKIPS] == SKIPS_NOTHING;
    const k_block *outside = c->k->current;
    span depth = needed_depth(c);
    if (fetches)
        depth = open_fetching_parts(c, arrays, depth, trips);
    else
        fetch_next_copy(c, whole(c, c->rows));
    k_value *counter =
        k_for_about(depth.first, depth.end, 1, fetches ? ceil_divide(trips, c->rows) : trips);
    affine outer = index_below(c, counter, c->outer_depth);
    if (has_outer) counter = k_for(k_index(c->k, 0), k_index(c->k, c->inner_depth), 1);
    multiply_step(c, outer, index_below(c, counter, c->inner_depth), sums);
    k_end_to(c->k, outside);
}

static void multiply_tile(contraction *c, k_value **sums) {
    int count = (int)c->rows * c->vectors;
    if (2 * count > c->k->target->vector_registers || block_steps(c)) k_free_registers(c->k);
    for (int i = 0; i < count; i++)
        sums[i] = k_variable(k_bits(c->k, c->result->type.dtype, 0), c->lanes);
    if (block_steps(c))
        multiply_blocks(c, sums);
    else
        multiply_depth(c, sums);
    for (int i = 0; i < count; i++) sums[i] = k_get(sums[i]);
}

static void finish_vector(contraction *c, affine row, affine vector, k_value *sum) {
    affine column = affine_add_scaled(&c->e->space, panel_column(c, vector), c->panel, c->width);
    evaluator_limit_lanes(c->e, column, c->n);
    if (!k_is_int(c->e->lane_mask, 0)) {
        /* Lane 0 must be a real column, and in the last panel a whole vector may be padding. */
        affine first =
            affine_add_scaled(&c->e->space, column, affine_lane(&c->e->space, c->lanes), -1);
        k_value *is_real = affine_within(&c->e->space, first, 0, c->n);
        if (is_real) k_if(is_real, false);
        evaluator_hold(c->e, c->result, sum);
        emit_maps(c->e, (affine[]){c->batch, row, column});
        evaluator_drop_held(c->e);
        if (is_real) k_end(c->k);
    }
    evaluator_use_all_lanes(c->e);
}

static void finish_from_registers(contraction *c, k_value **sums) {
    for (int r = 0; r < c->rows; r++) {
        bool may_repeat = r && c->has_short_tile;
        if (may_repeat)
            k_if(k_compare(IR_LT, k_add(c->first_row, k_index(c->k, r)), c->block_rows.end), false);
        for (int v = 0; v < c->vectors; v++)
            finish_vector(c, tile_row(c, r), affine_constant(v), *sums++);
        if (may_repeat) k_end(c->k);
    }
}

/* Adds the sums of the chunks before this one, and keeps the total for those after. */
static k_value *add_earlier_chunks(contraction *c, k_value *totals, k_value *row, k_value *column,
                                   k_value *sum) {
    k_value *panel = k_sub(affine_emit(&c->e->space, c->panel, WF_I64), c->block_panels.first);
    k_value *line =
        k_add(k_mul(k_sub(row, c->block_rows.first), k_index(c->k, c->group_panels)), panel);
    k_address address = {totals, k_add(k_mul(line, k_index(c->k, c->width)), column), NULL, 1,
                         c->lanes};
    k_value *is_first = k_compare(IR_EQ, c->depth.first, k_index(c->k, 0));
    sum = k_select(is_first, sum, k_add(k_load(sum->dtype, address), sum));
    k_store(address, sum);
    return sum;
}

static k_value *in_scratch(contraction *c, k_value **sums) {
    k_value *tile = k_scratch(c->k, c->rows * c->width * dtype_size(c->result->type.dtype));
    for (int64_t i = 0; i < c->rows * c->vectors; i++)
        k_store((k_address){tile, k_index(c->k, i * c->lanes), NULL, 1, c->lanes}, sums[i]);
    return tile;
}

/* One copy of the maps' code serves the whole tile. */
static void finish_from_scratch(contraction *c, k_value *tile) {
    wf_dtype dtype = c->result->type.dtype;
    k_value *count = k_index(c->k, c->rows);
    if (c->has_short_tile) count = k_min(count, k_sub(c->block_rows.end, c->first_row));
    const k_block *outside = c->k->current;
    k_value *r = k_for_about(k_index(c->k, 0), count, 1, c->rows);
    k_value *v = k_for(k_index(c->k, 0), k_index(c->k, c->vectors), 1);
    k_value *row = k_add(c->first_row, r);
    k_value *column = k_mul(v, k_index(c->k, c->lanes));
    k_value *sum = k_load(dtype, (k_address){tile, k_add(k_mul(r, k_index(c->k, c->width)), column),
                                             NULL, 1, c->lanes});
    affine row_index = index_below(c, row, c->m);
    if (c->chunk) {
        k_value *totals = k_scratch(c->k, min_i64(c->m, TILES_IN_A_BLOCK * c->rows) *
                                              c->group_panels * c->width * dtype_size(dtype));
        sum = add_earlier_chunks(c, totals, row, column, sum);
        k_if(k_compare(IR_EQ, c->depth.end, k_index(c->k, depth_steps(c))), false);
    }
    finish_vector(c, row_index, index_below(c, v, c->vectors), sum);
    k_end_to(c->k, outside);
}

/* Each register then gets a copy of the maps' code, so they must be next to nothing. */
static bool can_finish_from_registers(const contraction *c) {
    const stage *s = c->e->stage;
    bool is_ragged = c->panels > 1 && c->n % c->width;
    return !c->chunk && !is_ragged && s->cost <= 1 && s->outputs.count == 1;
}

static void emit_tile(contraction *c) {
    if (is_of_unit(c->instruction)) {
        fetch_next_copy(c, whole(c, c->rows));
        finish_from_scratch(c, multiply_in_unit(c, needed_depth(c)));
        return;
    }
    k_value *sums[MOST_ACCUMULATORS];
    multiply_tile(c, sums);
    if (can_finish_from_registers(c))
        finish_from_registers(c, sums);
    else
        finish_from_scratch(c, in_scratch(c, sums));
}

/* The rows that are taken together through all the chunks of the depth, or packed together. */
static int64_t rows_in_a_block(const contraction *c, bool packs) {
    if (packs) return min_i64(c->m, TILES_IN_A_PACKED_BLOCK * c->rows);
    return c->chunk ? min_i64(c->m, TILES_IN_A_BLOCK * c->rows) : c->m;
}

/* The loops are over groups of panels, blocks of rows, chunks of the depth, tiles, and panels. */
static void emit_tiles(contraction *c) {
    const k_block *outside = c->k->current;
    bool packs = c->tiling[TILING_PACKS_ROWS];
    int64_t rows = rows_in_a_block(c, packs);
    c->depth = whole(c, depth_steps(c));
    open_parts(c, &c->block_panels, c->panels, c->group_panels);
    open_parts(c, &c->block_rows, c->m, rows);
    if (c->chunk) open_parts(c, &c->depth, depth_steps(c), c->chunk);
    if (packs) pack_block_rows(c, rows);
    c->first_row =
        k_for_about(c->block_rows.first, c->block_rows.end, c->rows, ceil_divide(rows, c->rows));
    if (c->tiling[TILING_READ_LANES]) copy_tile_rows(c);
    c->panel = affine_constant(0);
    if (c->panels > 1) {
        k_value *panel =
            k_for_about(c->block_panels.first, c->block_panels.end, 1, c->group_panels);
        c->panel = index_below(c, panel, c->panels);
    }
    emit_tile(c);
    k_end_to(c->k, outside);
}

static void choose_blocking(contraction *c) {
    const tile_costs *costs = &c->k->target->costs.tile;
    int64_t line_bytes = c->width * dtype_size(c->result->type.dtype);
    int64_t depth = c->outer_depth * c->inner_depth;
    int64_t deepest = depth;
    if (depth > DEEPEST_SUM || depth * line_bytes > costs->whole_panel_bytes)
        deepest = min_i64(DEEPEST_SUM / 2, costs->chunk_bytes / line_bytes);
    /* Each group of panels unpacks the rows again, so its chunks are shallow and it is wide. */
    bool widens = c->tiling[TILING_READ_LANES] && c->instruction->packing == 1;
    if (c->tiling[TILING_UNPACKS_LEFT] || widens) {
        int64_t fitting = costs->panel_group_bytes / (c->panels * line_bytes);
        deepest = min_i64(deepest, max_i64(fitting, SHALLOWEST_UNPACKED_CHUNK));
    }
    if (deepest < depth) {
        c->chunk = ceil_divide(depth_steps(c), ceil_divide(depth, deepest));
        if (c->tiling[TILING_READ_LANES] && c->outer_depth == 1)
            c->chunk = round_up(c->chunk, c->tiling[TILING_PERIOD] / c->instruction->packing);
        if (c->outer_depth == 1) c->chunk = round_up(c->chunk, words_at_once(c->instruction));
        if (block_steps(c)) c->chunk = round_up(c->chunk, block_steps(c));
        depth = c->chunk * (c->outer_depth > 1 ? c->inner_depth : 1);
    }
    bool is_packed = ir_is(c->rhs, IR_STORE) || !c->rhs->node; /* perhaps before the call */
    c->streams_columns =
        !is_packed && c->panels > 2 && c->outer_depth == 1 && depth > STREAMED_ROWS &&
        !c->tiling[TILING_READ_LANES] && c->tiling[TILING_SKIPS] == SKIPS_NOTHING &&
        ir_bytes(c->rhs->type) > costs->streamed_panels_bytes * c->rhs->type.dims[0];
    if (c->streams_columns) depth = c->chunk = STREAMED_ROWS;
    c->group_panels = clamp_i64(costs->panel_group_bytes / (depth * line_bytes), 1, c->panels);
}

span open_batches(evaluator *e, int64_t rows, affine *batch) {
    kernel *k = e->k;
    span own = {k_parameter(k, 0), k_parameter(k, 1)};
    int64_t batches = e->stage->domain.at[0];
    *batch = affine_constant(0);
    if (batches == 1) return own;
    k_value *size = k_index(k, rows);
    k_value *end = k_div(k_add(own.end, k_index(k, rows - 1)), size);
    k_value *counter = k_for_about(k_div(own.first, size), end, 1, batches);
    *batch = affine_of(&e->space, counter, (interval){0, batches - 1});
    k_value *start = k_mul(counter, size);
    return (span){k_max(k_sub(own.first, start), k_index(k, 0)),
                  k_min(k_sub(own.end, start), size)};
}

/* Where threads share panels, and those are few, the rows of the result that make a slice of one;
 * or else 0. Each slice packs the panel for itself. */
static int64_t slice_rows(const contraction *c) {
    enum { ENOUGH_PANELS = 64, FEWEST_ROWS = 24, MOST_SLICES = 64, LEAST_MULTIPLY_ADDS = 1 << 22 };
    const stage *s = c->e->stage;
    const launch *l = s->launch;
    if (!rows_are_panels(s) || s->domain.at[0] * c->panels >= ENOUGH_PANELS) return 0;
    if (stage_points(s) < LEAST_MULTIPLY_ADDS / c->rhs->type.dims[2]) return 0;
    if (l->stages.count > 2 || l->stages.at[l->stages.count - 1] != s) return 0;
    /* In a chain of whole matrices, the result may overwrite what another slice has yet to read. */
    if (l->rows && l->rows != s->domain.at[0] * c->panels) return 0;
    const stage *first = l->stages.at[0];
    for (int i = 0; first != s && i < first->outputs.count; i++)
        if (!c->e->fused->facts[first->outputs.at[i]->id].in_block) return 0;
    int64_t rows = round_up(max_i64(FEWEST_ROWS, ceil_divide(c->m, MOST_SLICES)), c->rows);
    return rows < c->m ? rows : 0;
}

/* This must be the kernel's first use of its scratch. */
static span sliced_rows(const contraction *c, int64_t rows) {
    k_value *range = k_scratch(c->k, 2 * sizeof(int64_t));
    k_value *ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = k_mul(k_load(WF_I64, k_run(range, k_index(c->k, i), 1)), k_index(c->k, rows));
    return (span){ends[0], k_min(ends[1], k_index(c->k, c->m))};
}

static stage_kernel emit_contraction(arena *memory, const fusion *fused, const stage *s) {
    if (tiling_of(s->node)[TILING_DOT_COLUMNS]) return emit_dots(memory, fused, s);
    evaluator *e = evaluator_create(memory, fused, s);
    contraction c = {e,
                     e->k,
                     s->node->operands.at[0],
                     s->node->operands.at[1],
                     s->node->results.at[0],
                     tiling_of(s->node),
                     instruction_of(fused->target, s->node),
                     .m = s->domain.at[1],
                     .n = s->domain.at[2]};
    c.outer_depth = c.lhs->type.dims[2];
    c.inner_depth = ceil_divide(c.lhs->type.dims[3], c.instruction->packing);
    c.panels = c.rhs->type.dims[1];
    c.width = c.rhs->type.dims[3];
    c.rows = c.tiling[TILING_ROWS];
    c.lanes = (int)min_i64(c.width, c.instruction->n);
    c.vectors = (int)c.width / c.lanes;
    c.has_short_tile = c.m % c.rows != 0;
    choose_blocking(&c);
    if (c.chunk) k_note(c.k, "depth in chunks");
    if (c.streams_columns) k_note(c.k, "right side streamed");

    const k_block *outside = c.k->current;
    int64_t batches = s->domain.at[0];
    int64_t rows = rows_are_panels(s) ? c.panels : c.m;
    int64_t slice = slice_rows(&c);
    c.block_rows = slice ? sliced_rows(&c, slice) : whole(&c, c.m);
    if (is_of_unit(c.instruction)) open_unit(&c);
    span own = open_batches(e, rows, &c.batch);
    if (!rows_are_panels(s)) c.block_rows = own;
    c.block_panels = rows_are_panels(s) ? own : whole(&c, c.panels);
    if (skips_padding(s)) open_needed_rows(&c);
    plan_panel_fetches(&c);
    emit_tiles(&c);
    k_end_to(c.k, outside);
    if (is_of_unit(c.instruction)) close_unit(&c);

    stage_kernel made = cpu_finish(e, batches * rows, rows_are_panels(s) ? 1 : c.rows);
    if (is_of_unit(c.instruction))
        made.rows.cycles += (double)batches * unit_cycles(c.instruction, c.m, c.n,
                                                          c.outer_depth * c.lhs->type.dims[3]);
    made.rows.slices = slice ? ceil_divide(c.m, slice) : 0;
    /* Bands are found for tiles that start at multiples of their height. */
    made.rows.is_granule_optional = c.m % c.rows != 0 && c.tiling[TILING_SKIPS] != SKIPS_BY_ROWS;
    bool rereads_panels = c.chunk || c.group_panels < c.panels;
    if ((rereads_panels || c.packed_rows) && !rows_are_panels(s))
        made.rows.fewest = min_i64(TILES_IN_A_PACKED_BLOCK * c.rows,
                                   batches * rows / fused->target->costs.chain.rows_to_share);
    enum { FEWEST_STREAMED_BLOCKS = 4 };
    if (c.streams_columns)
        made.rows.fewest = min_i64(c.group_panels, rows / FEWEST_STREAMED_BLOCKS);
    return made;
}

static demand wants(const ir_node *node, int position) {
    int of_weights =
        tiling_of(node)[TILING_DOT_COLUMNS] ? OPERAND_COLUMN_SCALES : OPERAND_ROW_SCALES;
    if (position == of_weights && tiling_of(node)[TILING_BLOCK]) return WANTED_UNROLLED;
    if (position > 1 || (position && tiling_of(node)[TILING_IN_UNIT])) return WANTED_STORED;
    bool is_unpacked = tiling_of(node)[position ? TILING_UNPACKS_RIGHT : TILING_UNPACKS_LEFT];
    return is_unpacked ? WANTED_UNROLLED : contraction_wants(node, position);
}

static void analyze_tiles(evaluator *e, access_analysis *found) {
    ir_values operands = e->stage->node->operands;
    for (int i = 2; i < operands.count; i++) {
        affine anywhere[WF_MAX_RANK];
        EACH (d, ir_shape(operands.at[i]->type))
            anywhere[d] = analysis_counter(found, operands.at[i]->type.dims[d]);
        evaluate(e, operands.at[i], anywhere, NULL);
    }
    contraction_analyze(e, found, rows_are_panels(e->stage));
}

/* The least that is done. How wide a band is shows only as the program runs. */
static double flops(const ir_node *node) {
    skipped_terms skips = (skipped_terms)tiling_of(node)[TILING_SKIPS];
    if (skips == SKIPS_NOTHING) return contraction_flops(node);
    return skips == SKIPS_UPPER_TILES ? contraction_flops(node) / 2 : 0;
}

static void print_tiling(text *out, const ir_node *node) {
    const int64_t *tiling = tiling_of(node);
    if (tiling[TILING_DOT_COLUMNS]) {
        text_format(out, " in dots of %" PRId64 "x%" PRId64, tiling[TILING_ROWS],
                    tiling[TILING_DOT_COLUMNS]);
        return;
    }
    text_format(out, " in tiles of %" PRId64 "x%" PRId64 "%s%s", tiling[TILING_ROWS],
                node->operands.at[1]->type.dims[3],
                tiling[TILING_IN_UNIT] ? " of the matrix unit" : "",
                tiling[TILING_BY_PANEL] ? " by panel" : "");
}

const kernel_op cpu_contraction = {
    .op = IR_CONTRACT,
    .wants = wants,
    .describe = contraction_describe,
    .analyze = analyze_tiles,
    .takes_maps = true,
    .skips_padding = skips_padding,
    .flops = flops,
    .print = print_tiling,
    .emit = emit_contraction,
};
