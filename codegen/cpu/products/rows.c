/* The rows of a register tile, whose elements are broadcast: from where they lie, or from scratch.
 */
#include "codegen/cpu/products/tile_writer.h"

#include "program/program.h"
#include "support/integer.h"

static int64_t packed_depth(const contraction *c) {
    return (c->chunk ? c->chunk : c->inner_depth) + 2; /* staggers the tiles across cache sets */
}

static k_value *packed_offset(contraction *c, k_value *first_row, k_value *depth) {
    k_value *tile = k_div(k_sub(first_row, c->block_rows.first), k_index(c->k, c->rows));
    k_value *start = k_sub(k_mul(tile, k_index(c->k, packed_depth(c))), c->depth.first);
    return k_add(k_mul(start, k_index(c->k, c->packed_lanes)),
                 k_mul(depth, k_index(c->k, c->packed_lanes)));
}

void fetch_from(contraction *c, memory_access access, affine lane, affine counter, int64_t steps,
                int64_t more) {
    affine offset = affine_add_scaled(&c->e->space, access.offset, lane, -1);
    offset.constant += steps * affine_step(offset, counter) + more;
    if (!affine_varies_by_lane(offset))
        k_prefetch(2, access.value->type.dtype, evaluator_buffer(c->e, access.value),
                   affine_emit(&c->e->space, offset, WF_I64));
}

void pack_block_rows(contraction *c, int64_t rows) {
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

/* In words, before each copied row. Its last vector may start before the chunk does. */
static int64_t copied_margin(const contraction *c) {
    return PROGRAM_ALIGNMENT / dtype_size(c->result->type.dtype);
}

int64_t copied_stride(const contraction *c) {
    int64_t steps = c->chunk ? c->chunk : depth_steps(c);
    int64_t words = steps * (c->outer_depth > 1 ? c->inner_depth : 1);
    return (ceil_divide(words, copied_margin(c)) + 1) * copied_margin(c);
}

/* Of the word at which a run of the inner depth starts, in the first copied row. */
static k_value *copied_run(contraction *c, affine outer) {
    k_value *steps = k_sub(affine_emit(&c->e->space, outer, WF_I64), c->depth.first);
    if (c->outer_depth > 1) steps = k_mul(steps, k_index(c->k, c->inner_depth));
    return k_add(steps, k_index(c->k, copied_margin(c)));
}

k_value *copied_start(contraction *c) {
    return k_advance(word_dtype(c), c->copied_rows, k_index(c->k, copied_margin(c)));
}

/* Opens a loop over the periods of the current depth, and gives where one starts, in elements. The
 * last is moved back to end with the run. */
static affine open_periods(contraction *c, affine *step) {
    int64_t period = c->tiling[TILING_PERIOD], length = c->lhs->type.dims[3];
    int64_t steps = ceil_divide(length, period), words = period / c->instruction->packing;
    span range = whole(c, steps);
    bool is_chunked = c->chunk && c->outer_depth == 1;
    if (is_chunked) {
        k_value *end = k_add(c->depth.end, k_index(c->k, words - 1));
        range =
            (span){k_div(c->depth.first, k_index(c->k, words)), k_div(end, k_index(c->k, words))};
    }
    k_value *counter =
        k_for_about(range.first, range.end, 1, is_chunked ? c->chunk / words : steps);
    *step = index_below(c, counter, steps);
    if (length % period == 0) return affine_scale(&c->e->space, *step, period, 0);
    k_value *start = k_min(k_mul(counter, k_index(c->k, period)), k_index(c->k, length - period));
    return index_below(c, start, length - period + 1);
}

static int64_t blocks_in_a_chunk(const contraction *c) {
    return (c->chunk ? c->chunk : c->inner_depth) / block_steps(c);
}

affine open_scaled_blocks(contraction *c) {
    k_value *steps = k_index(c->k, block_steps(c));
    k_value *block = k_for_about(k_div(c->depth.first, steps), k_div(c->depth.end, steps), 1,
                                 blocks_in_a_chunk(c));
    return index_below(c, block, c->inner_depth / block_steps(c));
}

static k_address scale_at(contraction *c, k_value *row, affine block) {
    k_value *start = k_sub(k_mul(row, k_index(c->k, blocks_in_a_chunk(c))),
                           k_div(c->depth.first, k_index(c->k, block_steps(c))));
    return (k_address){c->row_scales, k_add(start, affine_emit(&c->e->space, block, WF_I64)), NULL,
                       1, 1};
}

/* Of row `r` of the tile. */
static void copy_scales(contraction *c, k_value *r, affine row) {
    const ir_value *scales = c->e->stage->node->operands.at[OPERAND_ROW_SCALES];
    c->row_scales = k_scratch(c->k, c->rows * blocks_in_a_chunk(c) * dtype_size(WF_F32));
    affine block = open_scaled_blocks(c);
    k_store(scale_at(c, r, block), evaluate(c->e, scales, (affine[]){c->batch, row, block}, NULL));
    k_end(c->k);
}

static bool is_known_outside(affine x, const k_block *outside) {
    EACH (i, x)
        if (x.at[i].atom->value->block->depth > outside->depth) return false;
    return true;
}

static void keep_streams(contraction *c, row_streams streams, affine row, affine step,
                         const k_block *outside) {
    EACH (i, streams) {
        row_stream s = streams.at[i];
        s.start = affine_add_scaled(&c->e->space, s.start, row, -s.row_stride);
        s.start = affine_add_scaled(&c->e->space, s.start, step, -s.stride);
        bool is_large = ir_bytes(s.array->type) > c->k->target->costs.tile.near_panels_bytes;
        if (is_large && c->outer_depth == 1 && is_known_outside(s.start, outside))
            PUSH(c->k->memory, c->copied_from, s);
    }
}

void fetch_next_copy(contraction *c, span rows) {
    if (!c->copied_from.count) return;
    kernel *k = c->k;
    int64_t period_words = c->tiling[TILING_PERIOD] / c->instruction->packing;
    k_value *first_row = k_add(c->first_row, k_index(k, c->rows)), *step = k_index(k, 0);
    if (c->chunk) { /* a block of rows is taken through each chunk in turn */
        k_value *is_last_tile = k_compare(IR_GE, first_row, c->block_rows.end);
        k_value *is_last_chunk = k_compare(IR_EQ, c->depth.end, k_index(k, c->inner_depth));
        k_value *depth = k_select(is_last_chunk, k_index(k, 0), c->depth.end);
        step = k_div(k_select(is_last_tile, depth, c->depth.first), k_index(k, period_words));
        first_row =
            k_select(is_last_tile, k_select(is_last_chunk, c->block_rows.end, c->block_rows.first),
                     first_row);
    }
    k_value *panel = k_sub(affine_emit(&c->e->space, c->panel, WF_I64), c->block_panels.first);
    k_value *row = k_add(first_row, k_for_about(rows.first, rows.end, 1, 1));
    int64_t steps = ceil_divide(c->chunk ? c->chunk : c->inner_depth, period_words);
    EACH (i, c->copied_from) {
        row_stream s = c->copied_from.at[i];
        wf_dtype dtype = s.array->type.dtype;
        int64_t line = PROGRAM_ALIGNMENT / dtype_size(dtype);
        /* A row may start anywhere in a cache line. */
        int64_t share =
            ceil_divide(ceil_divide(steps * s.stride, line) + 1, c->group_panels) * line;
        k_value *start = affine_emit(&c->e->space, s.start, WF_I64);
        start = k_add(start, k_mul(step, k_index(k, s.stride)));
        start = k_add(start, k_mul(panel, k_index(k, share)));
        start = k_add(start, k_mul(row, k_index(k, s.row_stride)));
        k_value *at = k_for(k_index(k, 0), k_index(k, share), line);
        k_prefetch(2, dtype, evaluator_buffer(c->e, s.array), k_add(start, at));
        k_end(k);
    }
    k_end(k);
}

void copy_tile_rows(contraction *c) {
    index_space *space = &c->e->space;
    wf_dtype word = word_dtype(c);
    int lanes = (int)c->tiling[TILING_READ_LANES];
    k_note(c->k, "rows copied");
    c->copied_rows = k_scratch(c->k, c->rows * copied_stride(c) * dtype_size(word));
    const k_block *outside = c->k->current;
    k_value *r = k_for(k_index(c->k, 0), k_index(c->k, c->rows), 1);
    k_value *last = k_sub(c->block_rows.end, k_index(c->k, 1));
    affine row = index_below(c, k_min(k_add(c->first_row, r), last), c->m);
    if (block_steps(c)) copy_scales(c, r, row);
    affine outer = affine_constant(0);
    if (c->outer_depth > 1) {
        int64_t runs = c->chunk ? c->chunk : c->outer_depth;
        outer = index_below(c, k_for_about(c->depth.first, c->depth.end, 1, runs), c->outer_depth);
    }
    k_value *run = k_add(k_mul(r, k_index(c->k, copied_stride(c))), copied_run(c, outer));
    if (c->lhs->type.dims[3] % c->instruction->packing) { /* the last word is not filled */
        k_value *end = c->outer_depth > 1 ? k_index(c->k, c->inner_depth) : c->depth.end;
        k_value *offset = k_add(run, k_sub(end, k_index(c->k, 1)));
        k_store((k_address){c->copied_rows, offset, NULL, 1, 1}, k_bits(c->k, word, 0));
    }
    run = k_mul(run, k_index(c->k, c->instruction->packing));

    affine step, start = open_periods(c, &step);
    for (int64_t at = 0; at < c->tiling[TILING_PERIOD]; at += lanes) {
        affine first = affine_scale(space, start, 1, at);
        affine depth = affine_add_scaled(space, first, affine_lane(space, lanes), 1);
        int first_access = c->e->accesses.count;
        k_value *x = evaluate_unpacked(c->e, c->lhs, (affine[]){c->batch, row, outer, depth});
        if (!at)
            keep_streams(c, find_row_streams(c->e, first_access, row, step), row, step, outside);
        if (c->tiling[TILING_BIAS]) x = k_add(x, k_int(c->k, x->dtype, c->tiling[TILING_BIAS]));
        k_value *offset = k_add(run, affine_emit(space, first, WF_I64));
        k_store((k_address){c->copied_rows, offset, NULL, 1, lanes}, x);
    }
    k_end_to(c->k, outside);
}

k_value *row_element(contraction *c, int row, affine outer, affine inner) {
    if (c->copied_rows) {
        k_value *offset = k_add(copied_run(c, outer), affine_emit(&c->e->space, inner, WF_I64));
        offset = k_add(offset, k_index(c->k, row * copied_stride(c)));
        return k_load(word_dtype(c), (k_address){c->copied_rows, offset, NULL, 1, 1});
    }
    if (!c->packed_rows)
        return evaluate(c->e, c->lhs, (affine[]){c->batch, tile_row(c, row), outer, inner}, NULL);
    k_value *offset = packed_offset(c, c->first_row, affine_emit(&c->e->space, inner, WF_I64));
    return k_load(c->result->type.dtype,
                  (k_address){c->packed_rows, k_add(offset, k_index(c->k, row)), NULL, 1, 1});
}

k_value *row_scale(contraction *c, int row, affine block) {
    return k_load(WF_F32, scale_at(c, k_index(c->k, row), block));
}
