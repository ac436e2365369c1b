/* A sweep's running sums, from their start to its results. */
#include "codegen/gpu/attention/writer.h"

#include "codegen/math/elementwise.h"
#include "codegen/math/functions.h"
#include "support/integer.h"

#include <math.h>

k_value *neutral_term(const sweep_writer *w, sink_kind kind) {
    return k_float(w->k, w->op.dtype, kind == SINK_MAXIMUM ? -(double)INFINITY : 0);
}

k_value *combine_terms(sink_kind kind, k_value *x, k_value *y) {
    if (kind != SINK_MAXIMUM) return k_add(x, y);
    if (x->dtype == WF_F32 && target_has(x->owner->target, HAS_NAN_MAXIMUM))
        return k_instruction(GPU_MAXIMUM, WF_F32, 1, (k_operands){{x, y}});
    return k_select(k_compare(IR_NE, x, x), x, k_max(x, y));
}

/* The hardware's is good enough for a weight that is rounded to 16 bits. */
k_value *weight_of(const sweep_writer *w, k_value *exponent) {
    if (!w->plan.instruction) return math_exp(exponent);
    return k_fast_exp2(k_mul(exponent, k_float(w->k, WF_F32, M_LOG2E)));
}

static k_value *across_sharers(const sweep_writer *w, sink_kind kind, k_value *x) {
    for (int bit = 1; bit < w->plan.sharers; bit *= 2)
        x = combine_terms(kind, x, from_partner(w, x, bit));
    return x;
}

void begin_sinks(sweep_writer *w) {
    w->sinks = NEW_ARRAY(w->k->memory, running_sink, w->op.sinks.count);
    EACH (i, w->op.sinks) {
        const ir_value *factor = w->op.sinks.at[i].factor;
        running_sink *sink = &w->sinks[i];
        int lanes = factor ? sum_run(&w->plan, factor) : 1;
        int64_t width = factor ? factor->type.dims[2] : 1;
        if (factor && w->plan.instruction) width = round_up(width, FRAGMENT_SIDE);
        sink->runs = (int)ceil_divide(width, (int64_t)w->plan.sharers * lanes);
        sink->sums = NEW_ARRAY(w->k->memory, k_value *, w->plan.thread_lines * sink->runs);
        for (int j = 0; j < w->plan.thread_lines * sink->runs; j++)
            sink->sums[j] = k_variable(neutral_term(w, w->op.sinks.at[i].kind), lanes);
        if (w->op.sinks.at[i].kind != SINK_MAXIMUM) continue;
        sink->shifts = NEW_ARRAY(w->k->memory, k_value *, w->plan.thread_lines);
        for (int line = 0; line < w->plan.thread_lines; line++)
            sink->shifts[line] = k_variable(neutral_term(w, SINK_MAXIMUM), 1);
    }
}

void clear_sinks(const sweep_writer *w) {
    EACH (i, w->op.sinks)
        for (int j = 0; j < w->plan.thread_lines * w->sinks[i].runs; j++) {
            k_value *neutral = neutral_term(w, w->op.sinks.at[i].kind);
            k_set(w->sinks[i].sums[j], neutral);
            if (w->sinks[i].shifts) k_set(w->sinks[i].shifts[j], neutral);
        }
}

/* While a line has seen only -inf, all its weights are 0. */
k_value *current_shift(const sweep_writer *w, int sink, int line) {
    k_value *shift = k_get(w->sinks[sink].shifts[line]);
    k_value *is_empty = k_compare(IR_EQ, shift, neutral_term(w, SINK_MAXIMUM));
    return k_select(is_empty, k_float(w->k, w->op.dtype, 0), shift);
}

/* Raises each line's shift to its maximum, and lowers the sums of its weights to match. */
static void raise_shifts(const sweep_writer *w, int sink) {
    const running_sink *maximum = &w->sinks[sink];
    for (int line = 0; line < w->plan.thread_lines; line++) {
        k_value *before = k_get(maximum->shifts[line]);
        k_value *raised = across_sharers(w, SINK_MAXIMUM, k_get(maximum->sums[line]));
        k_set(maximum->sums[line], raised);
        k_set(maximum->shifts[line], raised);
        k_value *lowering = weight_of(w, k_sub(before, current_shift(w, sink, line)));
        EACH (i, w->op.sinks) {
            const running_sink *own = &w->sinks[i];
            if (!(origin_of(&w->scalars, own->part)->totals >> sink & 1)) continue;
            for (int run = line * own->runs; run < (line + 1) * own->runs; run++)
                k_set(own->sums[run], k_mul(k_get(own->sums[run]), lowering));
        }
    }
}

/* After its first tiles a maximum seldom grows by much, so most tiles need no shuffle, and leave
 * the sums alone. */
void follow_maximum(const sweep_writer *w, int sink) {
    const double longest_lag = 8 * M_LN2; /* weights stay below 2^8, far from the end of f16 */
    const running_sink *maximum = &w->sinks[sink];
    k_value *lags = k_int(w->k, WF_BOOL, 0);
    for (int line = 0; line < w->plan.thread_lines; line++) {
        k_value *lag = k_sub(k_get(maximum->sums[line]), k_get(maximum->shifts[line]));
        lags = k_or(lags, k_compare(IR_GT, lag, k_float(w->k, w->op.dtype, longest_lag)));
    }
    k_if(any_in_warp(lags), false);
    raise_shifts(w, sink);
    k_end(w->k);
}

void finish_sums(const sweep_writer *w) {
    EACH (i, w->op.sinks) {
        if (w->op.sinks.at[i].kind == SINK_MAXIMUM) raise_shifts(w, i);
        if (w->op.sinks.at[i].kind != SINK_SUM) continue;
        for (int line = 0; line < w->plan.thread_lines; line++) {
            k_value *sum = w->sinks[i].sums[line];
            k_set(sum, across_sharers(w, SINK_SUM, k_get(sum)));
        }
    }
}

static affine whole_line(const sweep_writer *w, int line) {
    return grid_offset(&w->g, w->block_start, 1, thread_line(w, line));
}

static k_value *scaled(const sweep_writer *w, pair_point at, int sink, k_value *x) {
    const ir_value *scale = w->sinks[sink].scale;
    return scale ? k_mul(x, scalar_at(w, at, scale)) : x;
}

/* One of the thread's lines, with its totals. */
static pair_point finished_row(const sweep_writer *w, int line) {
    pair_point at = point_of_row(w, whole_line(w, line));
    EACH (i, w->op.sinks) {
        const ir_value *total = w->op.sinks.at[i].total;
        if (total) bind_scalar(w, at, total, scaled(w, at, i, k_get(w->sinks[i].sums[line])));
    }
    return at;
}

k_value *is_any_row_inexact(const sweep_writer *w) {
    k_value *is_any = k_int(w->k, WF_BOOL, 0);
    for (int line = 0; line < w->plan.thread_lines; line++) {
        pair_point at = finished_row(w, line);
        k_value *is_inside = affine_within(w->g.space, at.line, 0, w->plan.lines);
        is_any = k_or(is_any, k_and(is_inside, k_not(scalar_at(w, at, w->op.is_exact))));
    }
    /* The vote shows the assembler that a warp stays together, as in over_warp. */
    return any_in_warp(k_instruction(GPU_ANY_IN_BLOCK, WF_BOOL, 1, (k_operands){{is_any}}));
}

static k_value *result_run(const sweep_writer *w, pair_point at, int sink, int number) {
    k_value *x = k_get(w->sinks[sink].sums[number]);
    if (w->parts == 1) x = scaled(w, at, sink, x);
    return emit_convert(x, w->op.sinks.at[sink].result->type.dtype);
}

/* Of a line's total, or of the start of its product. */
static affine line_offset(const sweep_writer *w, ir_type type, affine line) {
    index_space *space = w->g.space;
    if (type.rank == 3)
        return affine_flatten(space, ir_shape(type), (affine[]){w->batch, line, w->part});
    affine index[5] = {0}, head;
    index[0] = affine_divide(space, w->batch, type.dims[2] / w->parts, &head);
    index[1] = affine_divide(space, line, type.dims[3], &index[3]);
    index[2] = grid_offset(&w->g, head, w->parts, w->part);
    return affine_flatten(space, ir_shape(type), index);
}

static void store_run(const sweep_writer *w, int sink, affine line, affine start, k_value *x,
                      k_value *is_wanted) {
    const ir_value *result = w->op.sinks.at[sink].result;
    int64_t width = result->type.rank == 3 ? 1 : result->type.dims[4];
    int lanes = (int)gcd_i64(x->lanes, width);
    affine offset =
        grid_offset(&w->g, affine_lane(w->g.space, lanes), 1, line_offset(w, result->type, line));
    is_wanted = k_and(is_wanted, affine_within(w->g.space, line, 0, w->plan.lines));
    for (int first = 0; first < x->lanes; first += lanes) {
        affine along = affine_scale(w->g.space, start, 1, first);
        const k_block *outside = w->k->current;
        k_value *is_stored = k_and(is_wanted, affine_within(w->g.space, along, 0, width));
        if (is_stored) k_if(is_stored, false);
        store_element(w->g.e, result, grid_offset(&w->g, offset, 1, along),
                      k_lane_range(x, first, lanes));
        k_end_to(w->k, outside);
    }
}

/* Each sharer stores another line's, so that a warp's store has no gaps. */
static void store_totals(const sweep_writer *w, int sink, const pair_point *rows) {
    index_space *space = w->g.space;
    k_value *x = NULL;
    for (int line = w->plan.thread_lines - 1; line >= 0; line--) {
        k_value *own = result_run(w, rows[line], sink, line);
        x = x ? k_select(affine_within(space, w->sharer, 0, line + 1), own, x) : own;
    }
    affine line = grid_offset(&w->g, w->sharer, WARP / w->plan.sharers, whole_line(w, 0));
    store_run(w, sink, line, affine_constant(0), x,
              affine_within(space, w->sharer, 0, w->plan.thread_lines));
}

/* Four sharers' runs of 16-bit floats are half a sector. Neighbours trade, so that one has both
 * their shares of the first run, and the other of the second. */
static void store_narrow_runs(const sweep_writer *w, int sink, pair_point at, int line, int run) {
    k_value *words[2];
    for (int i = 0; i < 2; i++)
        words[i] = k_regroup(result_run(w, at, sink, line * w->sinks[sink].runs + run + i), WF_U32);
    affine parity, pair = affine_divide(w->g.space, w->sharer, 2, &parity);
    k_value *is_even = affine_within(w->g.space, parity, 0, 1);
    k_value *traded = from_partner(w, k_select(is_even, words[1], words[0]), 1);
    k_value *own[] = {k_select(is_even, words[0], traded), k_select(is_even, traded, words[1])};
    int64_t run_width = (int64_t)w->plan.sharers * w->plan.run;
    affine start =
        grid_offset(&w->g, parity, run_width, affine_scale(w->g.space, pair, 4, run * run_width));
    k_value *x = k_regroup(k_join(own, 2), w->op.sinks.at[sink].result->type.dtype);
    store_run(w, sink, at.line, start, x, NULL);
}

static void store_product(const sweep_writer *w, int sink, pair_point at, int line) {
    int runs = w->sinks[sink].runs;
    bool trades = w->plan.instruction && w->op.sinks.at[sink].result->type.dtype != w->op.dtype;
    for (int run = 0; run < runs; run += trades ? 2 : 1) {
        if (trades) {
            store_narrow_runs(w, sink, at, line, run);
            continue;
        }
        k_value *x = result_run(w, at, sink, line * runs + run);
        store_run(w, sink, at.line, run_start(w, run, x->lanes), x, NULL);
    }
}

void store_results(const sweep_writer *w) {
    pair_point *rows = NEW_ARRAY(w->k->memory, pair_point, w->plan.thread_lines);
    for (int line = 0; line < w->plan.thread_lines; line++) rows[line] = finished_row(w, line);
    EACH (i, w->op.sinks) {
        if (w->op.sinks.at[i].total)
            store_totals(w, i, rows);
        else
            for (int line = 0; line < w->plan.thread_lines; line++)
                store_product(w, i, rows[line], line);
    }
}
