/* The FFT's entry among a CPU's kernels: how a transform is cut into steps. */
#include "codegen/cpu/fft/tile.h"

#include "codegen/lower/lower.h"
#include "support/integer.h"

#include <math.h>

/* A tile of that many points takes 512 KiB where vectors have 64 bytes, and so stays in L2. */
enum { MOST_TILE_POINTS = 4096 };

/* Choosing steps. Work is in vector instructions, counted roughly. The choices were checked on a
 * Zen 5 with batches of lengths from 256 to 4,096, where one step and two are close. */

static const double moving_work = 10;     /* for a point into a tile and out again */
static const double transposing_work = 8; /* more, for each of the two that is of rows */
static const double twiddle_work = 8;
static const double mixing_work = 24; /* for a pair of real samples, outside the kernel */
static const double beyond_l1_factor = 1.3;
static const double skew_an_octave = 0.005; /* breaks ties: two like steps need the least scratch */

static double step_work(const codegen_target *target, wf_dtype part, fft_step step) {
    int64_t points = step_points(step), lanes = step_lanes(target, part, step);
    if (points > MOST_TILE_POINTS) return INFINITY;
    int64_t tiles = step.outer * ceil_divide(step.inner, lanes);
    int transposings = step.transposes;
    if (step.inner == 1) {
        tiles = ceil_divide(step.outer, lanes);
        transposings = lanes > 1 ? 2 : 0;
    }
    double work = tile_work(points) + moving_work + transposings * transposing_work;
    /* As for a sort, several passes over a block are quickest within L1. */
    if (points * 2 * lanes * dtype_size(part) > target->costs.nest.sorted_block_bytes)
        work *= beyond_l1_factor;
    return (double)(tiles * points) * work;
}

static double split_work(const codegen_target *target, wf_dtype part, fft_step whole,
                         int64_t first) {
    int64_t rest = whole.length / first;
    fft_step before = {whole.outer, first, rest * whole.inner, .transposes = whole.inner == 1};
    fft_step after = {whole.outer, rest, first * whole.inner};
    double vectors =
        (double)(whole.outer * whole.length * whole.inner) / step_lanes(target, part, after);
    return step_work(target, part, before) + step_work(target, part, after) +
           vectors * twiddle_work;
}

/* The first of the two steps that are the least work. Where two are too few, the longest step. */
static int64_t best_split(const codegen_target *target, wf_dtype part, fft_step whole,
                          double *work) {
    int64_t best = whole.length;
    *work = INFINITY;
    for (int64_t first = 2; first <= min_i64(whole.length / 2, MOST_TILE_POINTS); first++) {
        if (whole.length % first) continue;
        double skew = fabs(log2((double)(first * first) / (double)whole.length));
        double own = split_work(target, part, whole, first) * (1 + skew_an_octave * skew);
        if (own > *work) continue;
        *work = own;
        best = first;
    }
    return best;
}

static int64_t first_length(const fft_engine *engine, wf_dtype part, fft_step whole) {
    const codegen_target *target = engine->user;
    double at_once = step_work(target, part, whole), in_two;
    /* Columns are split only where they must be, as that takes a transposition of its own. */
    if (whole.inner > 1 && isfinite(at_once)) return whole.length;
    fft_step points = whole;
    points.length = step_points(whole);
    int64_t first = best_split(target, part, points, &in_two);
    if (points.length < whole.length)
        in_two += mixing_work * (double)(whole.outer * points.length * dtype_size(part)) /
                  target->vector_bytes;
    return isfinite(at_once) && at_once <= in_two ? whole.length : first;
}

static bool restate(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                    ir_value **results) {
    fft_engine engine = {.largest_prime = LARGEST_PRIME_RADIX,
                         .first_length = first_length,
                         .build = build_fourier_step,
                         .user = target_of(rewriter)};
    results[0] = build_fft(rewriter->builder, &engine, node, operands.at[0]);
    return true;
}

const kernel_op cpu_fourier = FOURIER_ENTRY(restate, emit_fourier);
