/* A sweep's products: scores from tiles in shared memory, and sums from terms in registers. */
#include "codegen/gpu/attention/writer.h"

#include "codegen/math/elementwise.h"
#include "support/integer.h"

static shared_tile tile_of(const sweep_writer *w, const ir_value *factor, bool is_kept) {
    const factor_tile *found = w->plan.factors.at;
    while (found->factor != factor || found->is_kept != is_kept) found++;
    return tile_copies(found) > 1 ? tile_in_stage(found->shared, w->copy) : found->shared;
}

static k_value **new_runs(const sweep_writer *w, int count) {
    return NEW_ARRAY(w->k->memory, k_value *, count);
}

/* ---- on tensor cores: a fragment has two of the thread's lines, and two runs of each ---- */

/* Sums as the instruction has them: each is a run of two neighbouring lines. */
static k_value **pair_lines(const sweep_writer *w, k_value *const *runs, int in_line) {
    k_value **pairs = new_runs(w, w->plan.thread_lines / 2 * in_line);
    for (int line = 0; line < w->plan.thread_lines; line += 2)
        for (int run = 0; run < in_line; run++) {
            k_value *both[] = {runs[line * in_line + run], runs[(line + 1) * in_line + run]};
            pairs[line / 2 * in_line + run] = k_join(both, 2);
        }
    return pairs;
}

static k_value *run_in_pairs(k_value *const *pairs, int in_line, int at) {
    int line = at / in_line;
    return k_lane_range(pairs[line / 2 * in_line + at % in_line], line % 2 * 2, 2);
}

/* Adds one depth's fragments on the left, times the tile's at that depth. */
static void multiply_at_depth(const sweep_writer *w, k_value *const *left, shared_tile right,
                              bool along_depth, int64_t depth, k_value **pairs, int in_line) {
    for (int run = 0; run < in_line; run += 2) {
        affine free = affine_constant((int64_t)run / 2 * FRAGMENT_SIDE);
        k_value *fragment = tile_load_fragment(&w->g, right, RIGHT_FACTOR, along_depth, free,
                                               affine_constant(depth));
        for (int i = 0; i < w->plan.thread_lines / 2; i++)
            for (int half = 0; half < 2; half++) {
                k_value **sums = &pairs[i * in_line + run + half];
                *sums = multiply_fragments(w->plan.instruction, left[i], fragment, half, *sums);
            }
    }
}

static k_value **scores_on_tensor_cores(const sweep_writer *w, shared_tile kept, shared_tile met) {
    int fragments = w->plan.thread_lines / 2;
    k_value **pairs = new_runs(w, fragments * w->runs), **left = new_runs(w, fragments);
    for (int i = 0; i < fragments * w->runs; i++) pairs[i] = k_splat(k_float(w->k, WF_F32, 0), 4);
    for (int64_t depth = 0; depth < kept.length; depth += FRAGMENT_SIDE) {
        for (int i = 0; i < fragments; i++) {
            affine line = affine_scale(w->g.space, w->warp_start, 1, (int64_t)i * FRAGMENT_SIDE);
            left[i] =
                tile_load_fragment(&w->g, kept, LEFT_FACTOR, true, line, affine_constant(depth));
        }
        multiply_at_depth(w, left, met, true, depth, pairs, w->runs);
    }
    k_value **scores = new_runs(w, w->plan.thread_lines * w->runs);
    for (int i = 0; i < w->plan.thread_lines * w->runs; i++)
        scores[i] = run_in_pairs(pairs, w->runs, i);
    return scores;
}

static void product_on_tensor_cores(const sweep_writer *w, const running_sink *sink,
                                    shared_tile met, k_value *const *terms) {
    int fragments = w->plan.thread_lines / 2, count = w->plan.thread_lines * sink->runs;
    k_value **sums = new_runs(w, count), **left = new_runs(w, fragments);
    for (int i = 0; i < count; i++) sums[i] = k_get(sink->sums[i]);
    k_value **pairs = pair_lines(w, sums, sink->runs);
    for (int run = 0; run < w->runs; run += 2) {
        for (int i = 0; i < fragments; i++) {
            k_value *words[4];
            for (int j = 0; j < 4; j++) {
                k_value *term = terms[(2 * i + j % 2) * w->runs + run + j / 2];
                words[j] = k_regroup(emit_convert(term, met.dtype), WF_U32);
            }
            left[i] = k_join(words, 4);
        }
        multiply_at_depth(w, left, met, false, (int64_t)run / 2 * FRAGMENT_SIDE, pairs, sink->runs);
    }
    for (int i = 0; i < count; i++) k_set(sink->sums[i], run_in_pairs(pairs, sink->runs, i));
}

/* ---- with fused multiply-adds: a run is one pair ---- */

/* That many elements of a line, in the op's type, as scalars. */
static void load_elements(const sweep_writer *w, shared_tile tile, affine line, affine along,
                          int count, k_value **elements) {
    int lanes = (int)min_i64(count, CHUNK_BYTES / dtype_size(tile.dtype));
    for (int first = 0; first < count; first += lanes) {
        affine start = affine_scale(w->g.space, along, 1, first);
        k_value *run = k_load(tile.dtype, tile_address(&w->g, tile, line, start, lanes));
        run = emit_convert(run, w->op.dtype);
        for (int i = 0; i < lanes; i++) elements[first + i] = k_extract(run, i);
    }
}

enum { MOST_LANES = CHUNK_BYTES / 2 };

static void add_to_scores(const sweep_writer *w, shared_tile kept, shared_tile met, affine depth,
                          int count, k_value **scores) {
    k_value **own = new_runs(w, w->plan.thread_lines * count), *other[MOST_LANES];
    for (int line = 0; line < w->plan.thread_lines; line++)
        load_elements(w, kept, thread_line(w, line), depth, count, own + (ptrdiff_t)line * count);
    for (int run = 0; run < w->runs; run++) {
        load_elements(w, met, run_start(w, run, 1), depth, count, other);
        for (int i = 0; i < count; i++)
            for (int line = 0; line < w->plan.thread_lines; line++) {
                k_value **score = &scores[line * w->runs + run];
                *score = k_fma(own[line * count + i], other[i], *score);
            }
    }
}

/* Each score is summed in the order of the depth, so every sweep finds the same bits. */
static k_value **scores_by_fma(const sweep_writer *w, shared_tile kept, shared_tile met) {
    enum { UNROLLED_DEPTH = 16 };
    int count = w->plan.thread_lines * w->runs;
    int lanes = CHUNK_BYTES / (int)min_i64(dtype_size(kept.dtype), dtype_size(met.dtype));
    int64_t length = round_up(min_i64(kept.length, met.length), lanes);
    int64_t step = gcd_i64(length, UNROLLED_DEPTH);
    k_value **variables = new_runs(w, count), **scores = new_runs(w, count);
    for (int i = 0; i < count; i++) variables[i] = k_variable(k_float(w->k, w->op.dtype, 0), 1);
    const k_block *outside = w->k->current;
    affine trip;
    grid_stride(&w->g, affine_constant(0), 1, length / step, &trip);
    for (int i = 0; i < count; i++) scores[i] = k_get(variables[i]);
    for (int64_t depth = 0; depth < step; depth += lanes)
        add_to_scores(w, kept, met, affine_scale(w->g.space, trip, step, depth), lanes, scores);
    for (int i = 0; i < count; i++) k_set(variables[i], scores[i]);
    k_end_to(w->k, outside);
    for (int i = 0; i < count; i++) scores[i] = k_get(variables[i]);
    return scores;
}

/* Each sharer in turn hands its terms to the rest of its group. */
static void product_by_fma(const sweep_writer *w, const running_sink *sink, shared_tile met,
                           k_value *const *terms) {
    int lanes = sink->sums[0]->lanes;
    k_value **handed = new_runs(w, w->plan.thread_lines);
    affine giver;
    grid_stride(&w->g, affine_constant(0), 1, w->plan.sharers, &giver);
    k_value *place =
        affine_emit(w->g.space, grid_offset(&w->g, w->group, w->plan.sharers, giver), WF_I32);
    for (int run = 0; run < w->runs; run++) {
        for (int line = 0; line < w->plan.thread_lines; line++)
            handed[line] = k_from_thread(terms[line * w->runs + run], place);
        affine other = affine_scale(w->g.space, giver, 1, (int64_t)run * w->plan.sharers);
        for (int i = 0; i < sink->runs; i++) {
            k_address address = tile_address(&w->g, met, other, run_start(w, i, lanes), lanes);
            k_value *factor = emit_convert(k_load(met.dtype, address), w->op.dtype);
            for (int line = 0; line < w->plan.thread_lines; line++) {
                k_value *sums = sink->sums[line * sink->runs + i];
                k_set(sums, k_fma(handed[line], factor, k_get(sums)));
            }
        }
    }
    k_end(w->k);
}

k_value **emit_tile_scores(const sweep_writer *w, const attention_source *source) {
    bool is_by_columns = w->plan.is_by_columns;
    shared_tile kept = tile_of(w, is_by_columns ? source->columns : source->rows, true);
    shared_tile met = tile_of(w, is_by_columns ? source->rows : source->columns, false);
    return (w->plan.instruction ? scores_on_tensor_cores : scores_by_fma)(w, kept, met);
}

void add_tile_product(const sweep_writer *w, int sink, k_value *const *terms) {
    shared_tile met = tile_of(w, w->op.sinks.at[sink].factor, false);
    (w->plan.instruction ? product_on_tensor_cores : product_by_fma)(w, &w->sinks[sink], met,
                                                                     terms);
}
