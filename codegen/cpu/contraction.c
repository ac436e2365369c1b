/* Emits a contraction: register tiles of multiply-adds, each followed by the stage's maps.
 *
 * A tile's rows are read where they lie and stay in L1, while panels stream from L2. Where even one
 * panel is too deep for L2, the depth is taken in chunks, against a block of sums in scratch. */
#include "codegen/cpu/tiling.h"

#include "codegen/element/point.h"
#include "codegen/shared_ops.h"
#include "program/program.h"
#include "support/integer.h"

#include <inttypes.h>

enum {
    MOST_ACCUMULATORS = 32, /* registers */
    TILES_IN_A_BLOCK = 16,  /* of rows, whose sums wait in scratch between chunks */
    TILES_IN_A_PACKED_BLOCK = 8,
    DEEPEST_SUM = 4096, /* terms added in one chain, which bounds its rounding error */
    STREAMED_ROWS = 32, /* of a large unpacked right side, that are read side by side */
};

typedef struct {
    k_value *first, *end;
} span;

typedef struct {
    evaluator *e;
    kernel *k;
    const ir_value *lhs, *rhs, *result;
    int64_t m, n, outer_depth, inner_depth, panels;
    int64_t rows, width; /* of a tile, which is as wide as a panel */
    int lanes, vectors;  /* that make up that width */
    int64_t chunk; /* of the outer depth, or of the inner where there is no outer; 0 for none */
    int64_t group_panels; /* that are used together while they stay in L2 */
    affine batch, panel;
    span block_rows, block_panels, depth;
    k_value *first_row;   /* of the tile */
    k_value *packed_rows; /* scratch, as [tile, depth, row]; NULL if rows are read where they lie */
    int packed_lanes;
    bool streams_columns;
} contraction;

static span whole(const contraction *c, int64_t size) {
    return (span){k_index(c->k, 0), k_index(c->k, size)};
}

static affine index_below(const contraction *c, k_value *value, int64_t size) {
    return affine_of(&c->e->space, value, (interval){0, size - 1});
}

/* Opens a loop over parts of `range`, which is at most `size` long, and narrows it to one. There is
 * no loop where one part is all. */
static void open_parts(contraction *c, span *range, int64_t size, int64_t part) {
    if (part >= size) return;
    k_value *first = k_for_about(range->first, range->end, part, ceil_divide(size, part));
    *range = (span){first, k_min(k_add(first, k_index(c->k, part)), range->end)};
}

/* The length of the loop that `depth` is a span of: the outer depth, unless there is none. */
static int64_t depth_steps(const contraction *c) {
    return c->outer_depth > 1 ? c->outer_depth : c->inner_depth;
}

/* Past the end of the block the last row is repeated, and its results are dropped. */
static affine tile_row(contraction *c, int64_t row) {
    if (c->m % c->rows == 0) {
        affine first = index_below(c, c->first_row, c->m - c->rows + 1);
        return affine_scale(&c->e->space, first, 1, row);
    }
    k_value *last = k_sub(c->block_rows.end, k_index(c->k, 1));
    return index_below(c, k_min(k_add(c->first_row, k_index(c->k, row)), last), c->m);
}

static affine panel_column(contraction *c, affine vector) {
    return affine_add_scaled(&c->e->space, affine_lane(&c->e->space, c->lanes), vector, c->lanes);
}

static int64_t packed_depth(const contraction *c) {
    return (c->chunk ? c->chunk : c->inner_depth) + 2; /* staggers the tiles across cache sets */
}

static k_value *packed_offset(contraction *c, k_value *first_row, k_value *depth) {
    k_value *tile = k_div(k_sub(first_row, c->block_rows.first), k_index(c->k, c->rows));
    k_value *start = k_sub(k_mul(tile, k_index(c->k, packed_depth(c))), c->depth.first);
    return k_add(k_mul(start, k_index(c->k, c->packed_lanes)),
                 k_mul(depth, k_index(c->k, c->packed_lanes)));
}

/* Fetches what an access will touch after `steps` more of a counter, and `more` elements on. */
static void fetch_from(contraction *c, memory_access access, affine lane, affine counter,
                       int64_t steps, int64_t more) {
    affine offset = affine_add_scaled(&c->e->space, access.offset, lane, -1);
    offset.constant += steps * affine_step(offset, counter) + more;
    if (!affine_varies_by_lane(offset))
        k_prefetch(2, access.value->type.dtype, evaluator_buffer(c->e, access.value),
                   affine_emit(&c->e->space, offset, WF_I64));
}

static void pack_rows(contraction *c, int64_t rows) {
    enum { STEPS_AHEAD = 24 };
    index_space *space = &c->e->space;
    wf_dtype dtype = c->result->type.dtype;
    k_note(c->k, "rows packed");
    for (c->packed_lanes = 2; c->packed_lanes < c->rows;) c->packed_lanes *= 2;
    c->packed_rows = k_scratch(c->k, ceil_divide(rows, c->rows) * packed_depth(c) *
                                         c->packed_lanes * dtype_size(dtype));
    const k_block *outside = c->k->current;
    k_value *depth = k_for_about(c->depth.first, c->depth.end, 1, packed_depth(c));
    k_value *first_row =
        k_for_about(c->block_rows.first, c->block_rows.end, c->rows, ceil_divide(rows, c->rows));
    affine lane = affine_lane(space, c->packed_lanes);
    k_value *left = k_min(k_sub(c->block_rows.end, first_row), k_index(c->k, c->rows));
    c->e->lane_mask = k_compare(IR_LT, affine_emit(space, lane, WF_I32), k_convert(left, WF_I32));
    affine row = affine_add_scaled(space, index_below(c, first_row, c->m), lane, 1);
    affine index[] = {c->batch, row, affine_constant(0), index_below(c, depth, c->inner_depth)};
    k_store(
        (k_address){c->packed_rows, packed_offset(c, first_row, depth), NULL, 1, c->packed_lanes},
        evaluate(c->e, c->lhs, index, NULL));
    fetch_from(c, c->e->accesses.at[c->e->accesses.count - 1], lane, index[3], STEPS_AHEAD, 0);
    evaluator_use_all_lanes(c->e);
    k_end_to(c->k, outside);
}

static k_value *row_element(contraction *c, int row, affine outer, affine inner) {
    if (!c->packed_rows)
        return evaluate(c->e, c->lhs, (affine[]){c->batch, tile_row(c, row), outer, inner}, NULL);
    k_value *offset = packed_offset(c, c->first_row, affine_emit(&c->e->space, inner, WF_I64));
    return k_load(c->result->type.dtype,
                  (k_address){c->packed_rows, k_add(offset, k_index(c->k, row)), NULL, 1, 1});
}

/* A large matrix that few rows read where it lies comes from memory in short runs. */
static void fetch_columns(contraction *c, memory_access first) {
    enum { PANELS_AHEAD = 2 };
    if (!c->streams_columns) return;
    affine lane = affine_lane(&c->e->space, c->lanes);
    for (int64_t at = 0; at < c->width;
         at += PROGRAM_ALIGNMENT / dtype_size(first.value->type.dtype))
        fetch_from(c, first, lane, affine_constant(0), 0, PANELS_AHEAD * c->width + at);
}

static void multiply_step(contraction *c, affine outer, affine inner, k_value **sums) {
    affine depth = affine_add_scaled(&c->e->space, inner, outer, c->inner_depth);
    k_value *columns[MOST_ACCUMULATORS];
    int first_access = c->e->accesses.count;
    for (int v = 0; v < c->vectors; v++)
        columns[v] = evaluate(
            c->e, c->rhs,
            (affine[]){c->batch, c->panel, depth, panel_column(c, affine_constant(v))}, NULL);
    if (c->e->accesses.count > first_access) fetch_columns(c, c->e->accesses.at[first_access]);
    for (int r = 0; r < c->rows; r++) {
        k_value *x = row_element(c, r, outer, inner);
        for (int v = 0; v < c->vectors; v++, sums++)
            k_set(*sums, k_fma(x, columns[v], k_get(*sums)));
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

/* Opens a loop that takes the depth in as many parts as the tile has rows, and fetches one row of
 * the arrays before each. Their lines then arrive while the multiply-adds run. */
static span open_fetching_parts(contraction *c, value_list arrays, int64_t depth) {
    int64_t part = ceil_divide(depth, c->rows);
    k_value *r = k_for(k_index(c->k, 0), k_index(c->k, ceil_divide(depth, part)), 1);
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
    k_value *first = k_mul(r, k_index(c->k, part));
    return (span){first, k_min(k_add(first, k_index(c->k, part)), k_index(c->k, depth))};
}

static void multiply_tile(contraction *c, k_value **sums) {
    enum { SHALLOWEST_FETCHING = 24 };
    int count = (int)c->rows * c->vectors;
    if (2 * count > c->k->target->vector_registers) k_free_registers(c->k);
    for (int i = 0; i < count; i++)
        sums[i] = k_variable(k_bits(c->k, c->result->type.dtype, 0), c->lanes);
    bool has_outer = c->outer_depth > 1;
    value_list arrays = arrays_to_fetch(c);
    bool fetches = arrays.count && !has_outer && !c->chunk && c->inner_depth >= SHALLOWEST_FETCHING;
    const k_block *outside = c->k->current;
    span depth = fetches ? open_fetching_parts(c, arrays, c->inner_depth) : c->depth;
    k_value *counter = k_for_about(depth.first, depth.end, 1,
                                   fetches ? ceil_divide(c->inner_depth, c->rows) : c->chunk);
    affine outer = index_below(c, counter, c->outer_depth);
    if (has_outer) counter = k_for(k_index(c->k, 0), k_index(c->k, c->inner_depth), 1);
    multiply_step(c, outer, index_below(c, counter, c->inner_depth), sums);
    k_end_to(c->k, outside);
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
        bool may_repeat = r && c->m % c->rows;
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

/* One copy of the maps' code serves the whole tile. */
static void finish_from_scratch(contraction *c, k_value **sums) {
    wf_dtype dtype = c->result->type.dtype;
    k_value *tile = k_scratch(c->k, c->rows * c->width * dtype_size(dtype));
    for (int64_t i = 0; i < c->rows * c->vectors; i++)
        k_store((k_address){tile, k_index(c->k, i * c->lanes), NULL, 1, c->lanes}, sums[i]);
    k_value *count = k_index(c->k, c->rows);
    if (c->m % c->rows) count = k_min(count, k_sub(c->block_rows.end, c->first_row));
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

/* The rows that are taken together through all the chunks of the depth, or packed together. */
static int64_t rows_in_a_block(const contraction *c, bool packs) {
    if (packs) return min_i64(c->m, TILES_IN_A_PACKED_BLOCK * c->rows);
    return c->chunk ? min_i64(c->m, TILES_IN_A_BLOCK * c->rows) : c->m;
}

/* The loops are over groups of panels, blocks of rows, chunks of the depth, tiles, and panels. */
static void emit_tiles(contraction *c) {
    const k_block *outside = c->k->current;
    bool packs = c->e->stage->node->attrs[CONTRACT_TILING].at[TILING_PACKS_ROWS];
    int64_t rows = rows_in_a_block(c, packs);
    c->depth = whole(c, depth_steps(c));
    open_parts(c, &c->block_panels, c->panels, c->group_panels);
    open_parts(c, &c->block_rows, c->m, rows);
    if (c->chunk) open_parts(c, &c->depth, depth_steps(c), c->chunk);
    if (packs) pack_rows(c, rows);
    c->first_row =
        k_for_about(c->block_rows.first, c->block_rows.end, c->rows, ceil_divide(rows, c->rows));
    c->panel = affine_constant(0);
    if (c->panels > 1) {
        k_value *panel =
            k_for_about(c->block_panels.first, c->block_panels.end, 1, c->group_panels);
        c->panel = index_below(c, panel, c->panels);
    }
    k_value *sums[MOST_ACCUMULATORS];
    multiply_tile(c, sums);
    if (can_finish_from_registers(c))
        finish_from_registers(c, sums);
    else
        finish_from_scratch(c, sums);
    k_end_to(c->k, outside);
}

static void choose_blocking(contraction *c) {
    const tile_costs *costs = &c->k->target->costs.tile;
    int64_t line_bytes = c->width * dtype_size(c->result->type.dtype);
    int64_t depth = c->outer_depth * c->inner_depth;
    if (depth > DEEPEST_SUM || depth * line_bytes > costs->whole_panel_bytes) {
        int64_t chunks =
            ceil_divide(depth, min_i64(DEEPEST_SUM / 2, costs->chunk_bytes / line_bytes));
        c->chunk = ceil_divide(depth_steps(c), chunks);
        depth = c->chunk * (c->outer_depth > 1 ? c->inner_depth : 1);
    }
    c->streams_columns =
        !ir_is(c->rhs, IR_STORE) && c->panels > 2 && c->outer_depth == 1 && depth > STREAMED_ROWS &&
        ir_bytes(c->rhs->type) > costs->streamed_panels_bytes * c->rhs->type.dims[0];
    if (c->streams_columns) depth = c->chunk = STREAMED_ROWS;
    c->group_panels = clamp_i64(costs->panel_group_bytes / (depth * line_bytes), 1, c->panels);
}

static stage_kernel emit_contraction(arena *memory, const fusion *fused, const stage *s) {
    evaluator *e = evaluator_create(memory, fused, s);
    contraction c = {e,
                     e->k,
                     s->node->operands.at[0],
                     s->node->operands.at[1],
                     s->node->results.at[0],
                     .m = s->domain.at[1],
                     .n = s->domain.at[2]};
    c.outer_depth = c.lhs->type.dims[2];
    c.inner_depth = c.lhs->type.dims[3];
    c.panels = c.rhs->type.dims[1];
    c.width = c.rhs->type.dims[3];
    c.rows = s->node->attrs[CONTRACT_TILING].at[TILING_ROWS];
    c.lanes = (int)min_i64(c.width, tile_instruction(fused->target, c.result->type.dtype)->n);
    c.vectors = (int)c.width / c.lanes;
    choose_blocking(&c);
    if (c.chunk) k_note(c.k, "depth in chunks");
    if (c.streams_columns) k_note(c.k, "right side streamed");

    const k_block *outside = c.k->current;
    int64_t batches = s->domain.at[0];
    int64_t rows = rows_are_panels(s) ? c.panels : c.m;
    span own = {k_parameter(c.k, 0), k_parameter(c.k, 1)};
    if (batches > 1) {
        k_value *size = k_index(c.k, rows);
        k_value *batch =
            k_for_about(k_div(own.first, size), k_div(k_add(own.end, k_index(c.k, rows - 1)), size),
                        1, batches);
        c.batch = index_below(&c, batch, batches);
        own.first = k_max(k_sub(own.first, k_mul(batch, size)), k_index(c.k, 0));
        own.end = k_min(k_sub(own.end, k_mul(batch, size)), size);
    }
    c.block_rows = rows_are_panels(s) ? whole(&c, c.m) : own;
    c.block_panels = rows_are_panels(s) ? own : whole(&c, c.panels);
    emit_tiles(&c);
    k_end_to(c.k, outside);

    stage_kernel made = cpu_finish(e, batches * rows, rows_are_panels(s) ? 1 : c.rows);
    bool rereads_panels = c.chunk || c.group_panels < c.panels;
    if ((rereads_panels || c.packed_rows) && !rows_are_panels(s))
        made.rows.fewest = min_i64(TILES_IN_A_PACKED_BLOCK * c.rows,
                                   batches * rows / fused->target->costs.chain.rows_to_share);
    enum { FEWEST_STREAMED_BLOCKS = 4 };
    if (c.streams_columns)
        made.rows.fewest = min_i64(c.group_panels, rows / FEWEST_STREAMED_BLOCKS);
    return made;
}

static void analyze_tiles(evaluator *e, access_analysis *found) {
    contraction_analyze(e, found, rows_are_panels(e->stage));
}

static void print_tiling(text *out, const ir_node *node) {
    const int64_t *tiling = node->attrs[CONTRACT_TILING].at;
    text_format(out, " in tiles of %" PRId64 "x%" PRId64 "%s", tiling[TILING_ROWS],
                node->operands.at[1]->type.dims[3], tiling[TILING_BY_PANEL] ? " by panel" : "");
}

const kernel_op cpu_contraction = {
    .op = IR_CONTRACT,
    .wants = contraction_wants,
    .describe = contraction_describe,
    .analyze = analyze_tiles,
    .takes_maps = true,
    .flops = contraction_flops,
    .print = print_tiling,
    .emit = emit_contraction,
};
