/* Which tiles a block of a sweep visits, and in which of them no mask hides anything. Each warp
 * works that out for itself. */
#include "codegen/gpu/attention/writer.h"

#include "support/integer.h"

/* Of columns or of tiles, as i32. */
typedef struct {
    k_value *first, *end;
} span;

static k_value *number(const sweep_writer *w, int64_t x) {
    return k_int(w->k, WF_I32, x);
}

static int64_t tile_count(const sweep_writer *w) {
    return ceil_divide(w->plan.others, w->plan.tile);
}

affine start_of_tile(const sweep_writer *w, k_value *tile) {
    affine index = affine_of(w->g.space, tile, (interval){0, tile_count(w) - 1});
    return affine_scale(w->g.space, index, w->plan.tile, 0);
}

static span span_of_row(const sweep_writer *w, affine row, const ir_value *first,
                        const ir_value *end) {
    pair_point at = point_of_row(w, row);
    k_value *own_first = scalar_at(w, at, first);
    return (span){own_first, scalar_at(w, at, end)};
}

/* The last shuffle changes nothing, but shows the assembler that a warp takes its branches as one.
 * It then keeps the walk in uniform registers, and does not guard each later shuffle. */
static k_value *over_warp(const sweep_writer *w, k_op op, k_value *x) {
    if (x->op == K_CONSTANT) return x;
    for (int bit = 1; bit < WARP; bit *= 2) x = k_binary(op, x, from_partner(w, x, bit));
    return k_from_thread(x, number(w, 0));
}

/* Over the block's rows: the columns that any has, with K_MIN and K_MAX, or else that all have. */
static span span_of_block(const sweep_writer *w, const ir_value *first, const ir_value *end,
                          k_op on_first, k_op on_end) {
    affine place;
    affine_divide(w->g.space, w->place, block_lines(&w->plan), &place);
    affine row = grid_offset(&w->g, w->block_start, 1, place);
    span all = span_of_row(w, row, first, end);
    for (int64_t i = WARP; i < block_lines(&w->plan); i += WARP) {
        span own = span_of_row(w, affine_scale(w->g.space, row, 1, i), first, end);
        all = (span){k_binary(on_first, all.first, own.first), k_binary(on_end, all.end, own.end)};
    }
    k_value *block_first = over_warp(w, on_first, all.first);
    return (span){block_first, over_warp(w, on_end, all.end)};
}

static k_value *among_others(const sweep_writer *w, k_value *x) {
    return k_min(k_max(x, number(w, 0)), number(w, w->plan.others));
}

static span tiles_for_rows(const sweep_writer *w) {
    span columns = span_of_block(w, w->op.first, w->op.end, K_MIN, K_MAX);
    k_value *size = number(w, w->plan.tile);
    k_value *end = k_add(among_others(w, columns.end), number(w, w->plan.tile - 1));
    return (span){k_div(among_others(w, columns.first), size), k_div(end, size)};
}

/* Any tile is safe to ask about. */
static affine start_of_any_tile(const sweep_writer *w, k_value *tile) {
    return start_of_tile(w, k_min(tile, number(w, tile_count(w) - 1)));
}

static span columns_from(const sweep_writer *w, affine start, int64_t count) {
    k_value *first = affine_emit(w->g.space, start, WF_I32);
    return (span){first, k_min(k_add(first, number(w, count)), number(w, w->plan.lines))};
}

static span columns_of_block(const sweep_writer *w) {
    return columns_from(w, w->block_start, block_lines(&w->plan));
}

static k_value *overlap(span one, span other) {
    k_value *starts_before = k_compare(IR_LT, one.first, other.end);
    return k_and(starts_before, k_compare(IR_GT, one.end, other.first));
}

static k_value *meets_columns(const sweep_writer *w, k_value *tile) {
    span own = columns_of_block(w);
    return overlap(span_of_row(w, start_of_any_tile(w, tile), w->op.first, w->op.end), own);
}

static span tiles_for_columns(const sweep_writer *w) {
    k_value *first = k_variable(number(w, tile_count(w)), 1), *end = k_variable(number(w, 0), 1);
    const k_block *outside = w->k->current;
    affine index;
    grid_stride(&w->g, w->place, WARP, tile_count(w), &index);
    k_value *tile = affine_emit(w->g.space, index, WF_I32), *meets = meets_columns(w, tile);
    k_set(first, k_select(meets, k_min(k_get(first), tile), k_get(first)));
    k_set(end, k_select(meets, k_add(tile, number(w, 1)), k_get(end)));
    k_end_to(w->k, outside);
    k_value *block_first = over_warp(w, K_MIN, k_get(first));
    return (span){block_first, over_warp(w, K_MAX, k_get(end))};
}

tile_walk begin_walk(const sweep_writer *w) {
    span needed = {number(w, 0), number(w, tile_count(w))};
    if (w->op.first) needed = w->plan.is_by_columns ? tiles_for_columns(w) : tiles_for_rows(w);
    k_value *count = k_max(k_sub(needed.end, needed.first), number(w, 0));
    k_value *share = k_div(k_add(count, number(w, w->parts - 1)), number(w, w->parts));
    k_value *first = k_add(needed.first, k_mul(share, affine_emit(w->g.space, w->part, WF_I32)));
    tile_walk walk = {.share_end = k_min(k_add(first, share), needed.end),
                      .needed_end = needed.end};
    walk.tile = k_variable(first, 1);
    walk.end = k_variable(walk.share_end, 1);
    if (w->parts > 1) walk.hole = k_variable(number(w, 0), 1);
    walk.is_widened = k_variable(k_int(w->k, WF_BOOL, 0), 1);
    span clear = {number(w, 0), number(w, w->plan.others)};
    if (w->op.masks.count && !w->plan.is_by_columns)
        clear = span_of_block(w, w->op.clear_first, w->op.clear_end, K_MAX, K_MIN);
    walk.clear_first = clear.first;
    walk.clear_end = among_others(w, clear.end);
    return walk;
}

void widen_walk(const sweep_writer *w, const tile_walk *walk) {
    k_set(walk->is_widened, k_int(w->k, WF_BOOL, 1));
    k_set(walk->tile, number(w, 0));
    k_set(walk->end, number(w, tile_count(w)));
    if (walk->hole) k_set(walk->hole, walk->share_end);
}

/* Grouped heads can put rows that need nothing between those that do. */
k_value *next_tile(const sweep_writer *w, const tile_walk *walk) {
    k_value *next = k_add(k_get(walk->tile), number(w, 1));
    if (walk->hole)
        next = k_select(k_compare(IR_EQ, next, k_get(walk->hole)), walk->needed_end, next);
    if (!w->op.first || !w->plan.is_by_columns) return next;
    k_value *tried = k_variable(next, 1);
    k_loop(w->k);
    next = k_get(tried);
    k_value *is_left = k_compare(IR_LT, next, k_get(walk->end));
    k_leave_unless(k_and(is_left, k_not(meets_columns(w, next))));
    k_set(tried, k_add(next, number(w, 1)));
    k_end(w->k);
    return k_get(tried);
}

static k_value *holds(span outer, span inner) {
    k_value *holds_first = k_compare(IR_LE, outer.first, inner.first);
    return k_and(holds_first, k_compare(IR_GE, outer.end, inner.end));
}

static span others_in(const sweep_writer *w, k_value *tile) {
    k_value *first = k_mul(tile, number(w, w->plan.tile));
    return (span){first, k_add(first, number(w, w->plan.tile))};
}

k_value *is_tile_clear(const sweep_writer *w, const tile_walk *walk) {
    k_value *tile = k_get(walk->tile);
    span others = others_in(w, tile);
    k_value *is_clear = holds((span){walk->clear_first, walk->clear_end}, others);
    if (!w->op.masks.count || !w->plan.is_by_columns) return is_clear;
    affine first_row = start_of_any_tile(w, tile), place;
    affine_divide(w->g.space, w->place, w->plan.tile, &place);
    for (int i = 0; i < w->plan.tile; i += WARP) {
        affine row = grid_offset(&w->g, first_row, 1, affine_scale(w->g.space, place, 1, i));
        span clear = span_of_row(w, row, w->op.clear_first, w->op.clear_end);
        is_clear = k_and(is_clear, holds(clear, columns_of_block(w)));
    }
    return k_not(any_in_warp(k_not(is_clear)));
}

/* Not with parts, whose totals cannot tell whether that was exact. */
k_value *is_warp_needed(const sweep_writer *w, const tile_walk *walk) {
    int64_t lines = block_lines(&w->plan), own_lines = lines / w->plan.warps;
    if (!w->op.first || w->plan.is_by_columns || lines <= w->plan.tile || w->parts > 1) return NULL;
    affine row;
    affine_divide(w->g.space, w->place, own_lines, &row);
    row = grid_offset(&w->g, w->block_start, 1, grid_offset(&w->g, w->warp_start, 1, row));
    span own = span_of_row(w, row, w->op.first, w->op.end);
    k_value *is_needed = overlap(own, others_in(w, k_get(walk->tile)));
    return any_in_warp(k_or(is_needed, k_get(walk->is_widened)));
}
