/* A sweep's region, from a tile's scores to its sinks: the online softmax. */
#include "codegen/gpu/attention/writer.h"

#include "codegen/math/elementwise.h"

static pair_point new_point(const sweep_writer *w, affine line, affine other, int lanes) {
    return (pair_point){line, other, lanes, NEW_ARRAY(w->k->memory, k_value *, w->scalars.count)};
}

pair_point point_of_row(const sweep_writer *w, affine row) {
    return new_point(w, row, row, 1);
}

void bind_scalar(const sweep_writer *w, pair_point at, const ir_value *value, k_value *x) {
    at.known[scalar_number(&w->scalars, value)] = x;
}

static k_value *input_at(const sweep_writer *w, pair_point at, const ir_value *array) {
    bool is_by_columns = w->plan.is_by_columns;
    affine index[3] = {w->batch};
    affine *other = &index[is_by_columns ? 1 : 2];
    index[is_by_columns ? 2 : 1] = grid_clamp(&w->g, at.line, w->plan.lines);
    if (array->type.rank == 2 && !is_by_columns) return evaluate(w->g.e, array, index, NULL);
    bool is_inside = w->is_clear || w->plan.others % w->plan.tile == 0;
    if (is_inside && !is_by_columns) {
        *other = grid_offset(&w->g, at.other, 1, affine_lane(w->g.space, at.lanes));
        return evaluate(w->g.e, array, index, NULL);
    }
    k_value *lanes[2];
    for (int i = 0; i < at.lanes; i++) {
        *other = grid_clamp(&w->g, affine_scale(w->g.space, at.other, 1, i), w->plan.others);
        lanes[i] = evaluate(w->g.e, array, index, NULL);
    }
    return k_join(lanes, at.lanes);
}

k_value *scalar_at(const sweep_writer *w, pair_point at, const ir_value *value) {
    k_value **known = &at.known[scalar_number(&w->scalars, value)];
    if (*known) return *known;
    const scalar_origin *origin = origin_of(&w->scalars, value);
    if (origin->array) return *known = input_at(w, at, origin->array);
    ENSURE(value->node);
    if (ir_is(value, IR_CONSTANT)) return evaluate(w->g.e, value, NULL, NULL);
    k_value *operands[3] = {0};
    EACH (i, value->node->operands) operands[i] = scalar_at(w, at, value->node->operands.at[i]);
    if (ir_is(value, IR_EXP) && origin->scores && value->type.dtype == w->op.dtype)
        return *known = weight_of(w, operands[0]);
    return *known = emit_elementwise(value->node, operands);
}

/* ---- a row's own numbers, where rows are the others ---- */

static void find_staged(sweep_writer *w, const ir_value *value, bool *is_seen, int *room) {
    const scalar_origin *origin = origin_of(&w->scalars, value);
    if (is_seen[scalar_number(&w->scalars, value)] || origin->is_constant) return;
    is_seen[scalar_number(&w->scalars, value)] = true;
    if (origin->varies) {
        for (int i = 0; value->node && i < value->node->operands.count; i++)
            find_staged(w, value->node->operands.at[i], is_seen, room);
        return;
    }
    /* The rest are worked out by each thread that needs them. */
    int size = dtype_size(value->type.dtype);
    if (size < 4 || size > *room) return;
    *room -= size;
    staged_scalar staged = {value, k_scratch(w->k, (int64_t)w->plan.tile * size)};
    PUSH(w->k->memory, w->staged, staged);
}

static affine staging_thread(const sweep_writer *w) {
    affine place;
    affine_divide(w->g.space, w->g.thread, w->plan.tile, &place);
    return place;
}

pair_point start_staging(const sweep_writer *w) {
    pair_point at = point_of_row(w, grid_offset(&w->g, w->tile_start, 1, staging_thread(w)));
    for (int i = 0; w->staged.count && i < w->op.inputs.count; i++)
        if (w->op.inputs.at[i].array->type.rank == 2) scalar_at(w, at, w->op.inputs.at[i].element);
    return at;
}

void finish_staging(const sweep_writer *w, pair_point at) {
    if (!w->staged.count) return;
    ENSURE(w->g.threads >= w->plan.tile);
    const k_block *outside = w->k->current;
    affine thread = w->g.thread;
    grid_guard(&w->g, &thread, w->plan.tile);
    EACH (i, w->staged) {
        k_value *x = scalar_at(w, at, w->staged.at[i].scalar);
        k_store(affine_address(w->g.space, w->staged.at[i].buffer, x->dtype, thread), x);
    }
    k_end_to(w->k, outside);
}

/* ---- a tile ---- */

void plan_terms(sweep_writer *w) {
    bool *is_seen = NEW_ARRAY(w->k->memory, bool, w->scalars.count);
    int room = STAGED_ROW_BYTES;
    EACH (i, w->op.sinks) {
        const ir_value *term = w->sinks[i].part = w->op.sinks.at[i].term;
        if (w->plan.is_by_columns) find_staged(w, term, is_seen, &room);
        if (!origin_of(&w->scalars, term)->totals) continue;
        ENSURE(ir_is(term, IR_MULTIPLY));
        int side = origin_of(&w->scalars, term->node->operands.at[1])->varies;
        w->sinks[i].part = term->node->operands.at[side];
        w->sinks[i].scale = term->node->operands.at[!side];
    }
}

/* The thread's runs of pairs, with all that is not computed from other scalars. */
static pair_point *tile_points(const sweep_writer *w, k_value **const *scores) {
    int lanes = w->plan.run;
    pair_point *points = NEW_ARRAY(w->k->memory, pair_point, w->plan.thread_lines * w->runs);
    for (int i = 0; i < w->plan.thread_lines * w->runs; i++) {
        affine line = grid_offset(&w->g, w->block_start, 1, thread_line(w, i / w->runs));
        affine other = grid_offset(&w->g, w->tile_start, 1, run_start(w, i % w->runs, lanes));
        points[i] = new_point(w, line, other, lanes);
        EACH (j, w->op.sources) bind_scalar(w, points[i], w->op.sources.at[j].score, scores[j][i]);
        for (int j = 0; w->is_clear && j < w->op.masks.count; j++)
            bind_scalar(w, points[i], w->op.masks.at[j].comparison,
                        scalar_at(w, points[i], w->op.masks.at[j].when_clear));
    }
    return points;
}

static void load_staged(const sweep_writer *w, const pair_point *points, int run) {
    affine at =
        grid_offset(&w->g, run_start(w, run, w->plan.run), 1, affine_lane(w->g.space, w->plan.run));
    EACH (i, w->staged) {
        const staged_scalar *staged = &w->staged.at[i];
        wf_dtype dtype = staged->scalar->type.dtype;
        k_value *x = k_load(dtype, affine_address(w->g.space, staged->buffer, dtype, at));
        for (int line = 0; line < w->plan.thread_lines; line++)
            bind_scalar(w, points[line * w->runs + run], staged->scalar, x);
    }
}

static k_value *term_at(const sweep_writer *w, pair_point at, int sink) {
    k_value *term = scalar_at(w, at, w->sinks[sink].part);
    if (w->is_clear) return k_splat(term, at.lanes);
    affine other = grid_offset(&w->g, at.other, 1, affine_lane(w->g.space, at.lanes));
    k_value *is_inside = affine_within(w->g.space, other, 0, w->plan.others);
    return k_splat(k_select(is_inside, term, neutral_term(w, w->op.sinks.at[sink].kind)), at.lanes);
}

static void add_to_total(const sweep_writer *w, int sink, int at, k_value *run) {
    k_value *total = w->sinks[sink].sums[at / w->runs];
    for (int i = 0; i < run->lanes; i++)
        k_set(total, combine_terms(w->op.sinks.at[sink].kind, k_get(total), k_extract(run, i)));
}

static void add_to_maximum(const sweep_writer *w, int sink, const pair_point *points) {
    int count = w->plan.thread_lines * w->runs;
    for (int at = 0; at < count; at++) add_to_total(w, sink, at, term_at(w, points[at], sink));
    follow_maximum(w, sink);
    for (int line = 0; line < w->plan.thread_lines; line++) {
        k_value *shift = current_shift(w, sink, line);
        for (int run = 0; run < w->runs; run++)
            bind_scalar(w, points[line * w->runs + run], w->op.sinks.at[sink].total, shift);
    }
}

void add_tile(const sweep_writer *w, k_value **const *scores) {
    int count = w->plan.thread_lines * w->runs;
    pair_point *points = tile_points(w, scores);
    EACH (i, w->op.sinks)
        if (w->op.sinks.at[i].kind == SINK_MAXIMUM) add_to_maximum(w, i, points);
    k_value **terms = NEW_ARRAY(w->k->memory, k_value *, w->op.sinks.count * count);
    for (int run = 0; run < w->runs; run++) {
        load_staged(w, points, run);
        for (int at = run; at < count; at += w->runs)
            EACH (i, w->op.sinks) {
                terms[i * count + at] = term_at(w, points[at], i);
                if (w->op.sinks.at[i].kind == SINK_SUM)
                    add_to_total(w, i, at, terms[i * count + at]);
            }
    }
    EACH (i, w->op.sinks)
        if (w->op.sinks.at[i].factor) add_tile_product(w, i, terms + (ptrdiff_t)i * count);
}
