/* Emits a stage's loop nest, and the bodies of maps and updates. */
#include "codegen/cpu/nest_writer.h"

#include "codegen/cpu/streams.h"
#include "support/integer.h"

void current_point(nest_writer *w, affine *point) {
    ir_ints domain = w->stage->domain;
    EACH (d, domain) point[d] = affine_constant(0);
    EACH (i, *w->shape) {
        nest_loop loop = w->shape->at[i];
        affine rest = w->counters[i];
        if (loop.is_reduced && is_op(w, IR_CUMULATIVE) &&
            ir_attr(w->stage->node, CUMULATIVE_REVERSE))
            rest = affine_scale(&w->e->space, rest, -1, loop.size - 1);
        for (int d = domain.count - 1; d >= 0; d--) {
            if (!(loop.dimensions >> d & 1)) continue;
            point[d] = rest;
            if (loop.dimensions & ((1U << d) - 1))
                rest = affine_divide(&w->e->space, rest, domain.at[d], &point[d]);
        }
    }
}

/* Of a row's number, which is not negative. */
static k_value *divided(k_value *row, int64_t divisor) {
    if (divisor & (divisor - 1)) return k_div(row, k_index(row->owner, divisor));
    return k_binary(K_SHIFT_RIGHT, row, k_index(row->owner, __builtin_ctzll((uint64_t)divisor)));
}

void open_steps(nest_writer *w, int loop, int64_t first, int64_t end, int64_t width,
                affine *start) {
    bool has_range = loop == w->shape->rows && w->shape->at[loop].size > width;
    if (end - first == 1 && !has_range) {
        *start = affine_constant(first * width);
        return;
    }
    k_value *from = k_index(w->k, first);
    k_value *to = k_index(w->k, end);
    if (has_range) {
        k_value *begin = divided(k_parameter(w->k, 0), width);
        k_value *limit = divided(k_add(k_parameter(w->k, 1), k_index(w->k, width - 1)), width);
        from = first ? k_max(begin, from) : begin;
        to = end * width < w->shape->at[loop].size ? k_min(limit, to) : limit;
    }
    /* A temporary may hold only the call's own rows, so no load may be lifted out of a piece that
     * lies beyond them. */
    bool may_be_empty =
        has_range && w->stage->launch->rows && (first || end * width < w->shape->at[loop].size);
    if (may_be_empty) k_if(k_compare(IR_LT, from, to), false);
    k_value *counter = k_for_about(from, to, 1, end - first);
    *start = affine_scale(&w->e->space,
                          affine_of(&w->e->space, counter, (interval){first, end - 1}), width, 0);
}

affine open_stretch(nest_writer *w, stretch along, int64_t width) {
    index_space *space = &w->e->space;
    int64_t size = w->shape->at[along.loop].size;
    int64_t steps = ceil_divide(min_i64(along.length, size), width);
    k_value *count = k_index(w->k, steps);
    if (steps > 1 && affine_range(along.start).high + (steps - 1) * width >= size) {
        affine left = affine_scale(space, along.start, -1, size + width - 1);
        count = k_min(count, k_div(affine_emit(space, left, WF_I64), k_index(w->k, width)));
    }
    k_value *step = k_for_about(k_index(w->k, 0), count, 1, steps);
    return affine_scale(space, affine_of(space, step, (interval){0, steps - 1}), width, 0);
}

static bool has_own_part(const nest *shape, int loop) {
    return loop == shape->vector || loop == shape->tile || loop == shape->unrolled ||
           loop == shape->jammed || loop == shape->folded || loop == shape->inside;
}

static void scalar_loops_from(nest_writer *w, int loop, bool reduced, nest_body *body) {
    const nest *shape = w->shape;
    while (loop < shape->count &&
           (shape->at[loop].is_reduced != reduced || has_own_part(shape, loop)))
        loop++;
    if (loop == shape->count) {
        body(w);
        return;
    }
    for (int64_t first = 0, end; first < shape->at[loop].size; first = end) {
        end = shape->at[loop].size;
        if (shape->splits_all) end = nest_next_border(w->stage, shape->at[loop], 1, first, end);
        const k_block *outside = w->k->current;
        open_steps(w, loop, first, end, 1, &w->counters[loop]);
        scalar_loops_from(w, loop + 1, reduced, body);
        k_end_to(w->k, outside);
    }
}

void scalar_loops(nest_writer *w, bool reduced, nest_body *body) {
    scalar_loops_from(w, 0, reduced, body);
}

void lay_lanes_along(nest_writer *w, int loop, affine start) {
    index_space *space = &w->e->space;
    w->counters[loop] = affine_add_scaled(space, start, affine_lane(space, w->shape->lanes), 1);
    evaluator_limit_lanes(w->e, w->counters[loop], w->shape->at[loop].size);
}

static bool splits_at_borders(const nest_writer *w) {
    enum { MOST_COST_OF_PIECES = 160, LOOP_COST = 8 }; /* which bounds LLVM's time */
    if (!is_worth_copies(w->stage)) return false;
    int pieces = nest_pieces(w->stage, w->shape->at[w->shape->vector], nest_width(w->shape));
    int64_t cost = w->stage->cost * nest_width(w->shape) / w->shape->lanes;
    return pieces > 1 &&
           (w->shape->splits_all || pieces * (cost + LOOP_COST) <= MOST_COST_OF_PIECES);
}

static void vector_piece(nest_writer *w, nest_body *body, int64_t first, int64_t end) {
    const nest *shape = w->shape;
    affine start;
    const k_block *outside = w->k->current;
    open_steps(w, shape->vector, first, end, nest_width(shape), &start);
    for (int64_t done = 0; done < nest_width(shape); done += shape->lanes) {
        affine next = affine_scale(&w->e->space, start, 1, done);
        if (affine_range(next).low >= shape->at[shape->vector].size) break;
        lay_lanes_along(w, shape->vector, next);
        int first_access = w->e->accesses.count;
        body(w);
        if (shape->jammed == NO_LOOP) prefetch_ahead(w->e, shape, first_access);
    }
    evaluator_use_all_lanes(w->e);
    k_end_to(w->k, outside);
}

/* Mask registers are cheap enough that a tail alone is seldom worth a second copy of the body. */
static bool has_own_tail(const nest_writer *w) {
    enum { SHORT_BODY = 12, MANY_POINTS = 1 << 16 };
    bool masks_show = w->stage->cost <= SHORT_BODY && stage_points(w->stage) >= MANY_POINTS;
    return masks_show || !target_has(w->k->target, HAS_MASK_REGISTERS) || w->shape->is_strided ||
           w->shape->period > 1 || w->e->streamed.count;
}

/* In pieces, so that the interior carries no masks. */
void vector_loop(nest_writer *w, nest_body *body) {
    int64_t size = w->shape->at[w->shape->vector].size;
    int64_t passes = ceil_divide(size, nest_width(w->shape));
    int64_t whole = size / nest_width(w->shape);
    bool splits = splits_at_borders(w);
    if (splits) k_note(w->k, "split at borders");
    bool parts_tail = splits || has_own_tail(w);
    for (int64_t first = 0, end; first < passes; first = end) {
        end = first < whole && parts_tail ? whole : passes;
        if (splits)
            end = nest_next_border(w->stage, w->shape->at[w->shape->vector], nest_width(w->shape),
                                   first, end);
        vector_piece(w, body, first, end);
    }
}

void map_body(nest_writer *w) {
    affine point[WF_MAX_RANK];
    current_point(w, point);
    if (is_op(w, IR_DYNAMIC_UPDATE_SLICE))
        emit_update(w->e, w->stage->node, point);
    else
        emit_maps(w->e, point);
}

/* Vector `part` of what lane 0 of each of the vectors, then lane 1 of each, and so on would make.
 */
static k_value *interleaved(k_value *const *vectors, int count, int lanes, int part) {
    k_value *result = k_splat(vectors[0], lanes);
    for (int source = 1; source < count; source++) {
        int64_t picks[K_MAX_LANES];
        for (int lane = 0; lane < lanes; lane++) {
            int at = part * lanes + lane;
            if (at % count == source)
                picks[lane] = lanes + at / count;
            else /* the first round also moves vector 0's lanes into their places */
                picks[lane] = source == 1 ? at / count : lane;
        }
        result = k_shuffle(result, k_splat(vectors[source], lanes), lanes, picks);
    }
    return result;
}

/* The lanes lie along the last loop but one, so the last one's results are stored interleaved. */
static void unrolled_map_body(nest_writer *w) {
    const stage *s = w->stage;
    index_space *space = &w->e->space;
    int count = (int)w->shape->at[w->shape->unrolled].size;
    int lanes = w->shape->lanes;
    k_value **elements = NEW_ARRAY(w->k->memory, k_value *, count * s->outputs.count);
    affine point[WF_MAX_RANK];
    for (int step = count - 1; step >= 0; step--) {
        w->counters[w->shape->unrolled] = affine_constant(step);
        current_point(w, point);
        EACH (i, s->outputs)
            elements[i * count + step] = evaluate_point(w->e, s->outputs.at[i], point);
    }
    affine lane = affine_lane(space, lanes);
    affine offset =
        affine_add_scaled(space, affine_flatten(space, s->domain, point), lane, 1 - count);
    affine in_row = affine_add_scaled(
        space, affine_scale(space, w->counters[w->shape->vector], count, 0), lane, 1 - count);
    for (int part = 0; part < count; part++, offset.constant += lanes, in_row.constant += lanes) {
        evaluator_limit_lanes(w->e, in_row, count * w->shape->at[w->shape->vector].size);
        EACH (i, s->outputs)
            store_element(w->e, s->outputs.at[i], offset,
                          interleaved(elements + (ptrdiff_t)i * count, count, lanes, part));
    }
}

static void map_inside_vector(nest_writer *w) {
    int loop = w->shape->inside;
    const k_block *outside = w->k->current;
    open_steps(w, loop, 0, w->shape->at[loop].size, 1, &w->counters[loop]);
    map_body(w);
    k_end_to(w->k, outside);
}

static void map_row(nest_writer *w) {
    if (w->shape->inside != NO_LOOP) {
        vector_loop(w, map_inside_vector);
        return;
    }
    vector_loop(w, w->shape->unrolled == NO_LOOP ? map_body : unrolled_map_body);
}

static void map_row_and_narrow_tail(nest_writer *w) {
    const nest *wide = w->shape;
    nest narrow = *wide;
    narrow.lanes = wide->tail_lanes;
    int64_t size = wide->at[wide->vector].size;
    vector_piece(w, map_body, 0, size / wide->lanes);
    w->shape = &narrow;
    vector_piece(w, map_body, size / wide->lanes * (wide->lanes / narrow.lanes),
                 ceil_divide(size, narrow.lanes));
    w->shape = wide;
}

static void map_tiles(nest_writer *w) {
    tile_loops(w, NULL, map_body);
}

static nest_body *body_for(const nest_writer *w) {
    if (w->running.values.count) return running_body(w);
    if (w->shape->tile != NO_LOOP) return map_tiles;
    return w->shape->tail_lanes ? map_row_and_narrow_tail : map_row;
}

int64_t nest_width(const nest *shape) {
    return shape->period / gcd_i64(shape->period, shape->lanes) * shape->lanes;
}

int64_t nest_granule(const nest *shape, int loop) {
    if (loop == shape->tile) return shape->tile_side;
    if (loop == shape->jammed) return JAMMED_STEPS;
    if (loop == shape->folded) return shape->folded_rows;
    if (loop != shape->vector) return 1;
    return shape->tile == NO_LOOP ? nest_width(shape) : shape->vector_side;
}

static void note_strategy(const evaluator *e, const nest *shape) {
    if (shape->tile != NO_LOOP) k_note(e->k, "transposed in blocks");
    if (shape->unrolled != NO_LOOP) k_note(e->k, "last loop unrolled");
    if (shape->jammed != NO_LOOP) k_note(e->k, "several rows at once");
    if (shape->folded != NO_LOOP) k_note(e->k, "rows folded together");
    if (shape->inside != NO_LOOP) k_note(e->k, "planes in one pass");
    if (shape->splits_all) k_note(e->k, "every loop split");
    if (shape->period > 1) k_note(e->k, "whole periods");
    if (shape->accumulates_in_memory) k_note(e->k, "accumulated in memory");
    if (shape->tail_lanes) k_note(e->k, "narrow tail");
    if (e->streamed.count) k_note(e->k, "stores streamed");
}

stage_kernel nest_emit(arena *memory, const fusion *fused, const stage *s, const nest *shape) {
    evaluator *e = evaluator_create(memory, fused, s);
    nest_writer w = {
        .e = e, .k = e->k, .stage = s, .shape = shape, .running = running_values_of(e)};
    w.variables = NEW_ARRAY(memory, k_value *, JAMMED_STEPS * w.running.values.count);
    w.values = NEW_ARRAY(memory, k_value *, w.running.values.count);
    choose_streamed_outputs(e, shape);
    note_strategy(e, shape);
    scalar_loops(&w, false, body_for(&w));
    return cpu_finish(e, shape->at[shape->rows].size, nest_granule(shape, shape->rows));
}
