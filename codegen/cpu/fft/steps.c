/* The FFT's entry among a CPU's kernels: how a transform is cut into steps, and how each fuses. */
#include "codegen/cpu/fft/tile.h"

#include "codegen/fuse/analysis.h"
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

/* The op. Its result has a complex array's bytes, so that a program's result needs no more work. */

static ir_value *build_step(ir_builder *b, ir_value *x, fft_step step) {
    complex_pair parts = is_complex(x) ? parts_of(b, x) : (complex_pair){x, NULL};
    ir_values operands = {is_complex(x) ? 2 : 1, (ir_value *[]){parts.real, parts.imaginary}};
    ir_ints attrs[FOURIER_ATTRS] = {[FOURIER_LENGTH] = IR_INTS(step.length),
                                    [FOURIER_SIGN] = IR_INTS(step.sign),
                                    [FOURIER_REAL] = IR_INTS(step.is_real),
                                    [FOURIER_TRANSPOSES] = IR_INTS(step.transposes),
                                    [FOURIER_DIVISOR] = IR_INTS(step.divisor)};
    int64_t slots = step_slots(step);
    x = build_lowered(b, IR_FOURIER, operands, attrs,
                      ir_tensor(parts.real->type.dtype, IR_INTS(step.outer, slots * step.inner)));
    if (step.is_real && step.sign > 0)
        return ir_reshape(b, x, IR_INTS(step.outer, slots, step.inner));
    ir_ints shape = step.transposes ? IR_INTS(step.outer, step.inner, slots / 2)
                                    : IR_INTS(step.outer, slots / 2, step.inner);
    return join_parts(b, deinterleave(b, x, shape));
}

fft_step step_of(const ir_node *node) {
    const int64_t *dims = node->operands.at[0]->type.dims;
    return (fft_step){.outer = dims[0],
                      .length = ir_attr(node, FOURIER_LENGTH),
                      .inner = dims[2],
                      .sign = (int)ir_attr(node, FOURIER_SIGN),
                      .is_real = ir_attr(node, FOURIER_REAL),
                      .transposes = ir_attr(node, FOURIER_TRANSPOSES),
                      .divisor = ir_attr(node, FOURIER_DIVISOR)};
}

/* The expansion of a tiny transform can stay in a loop's registers, and a kernel cannot. */
static bool accepts(const codegen_target *target, const ir_node *node) {
    enum { MOST_EXPANDED_ELEMENTS = 4 }; /* whose matrix a scalar while still unrolls */
    (void)target;
    return ir_elements(node->operands.at[0]->type) > MOST_EXPANDED_ELEMENTS;
}

static bool restate(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                    ir_value **results) {
    fft_engine engine = {.largest_prime = LARGEST_PRIME_RADIX,
                         .first_length = first_length,
                         .build = build_step,
                         .user = target_of(rewriter)};
    results[0] = build_fft(rewriter->builder, &engine, node, operands.at[0]);
    return true;
}

/* Whether neighbours in the value come from neighbours in memory, as far as `budget` ops show. */
static bool is_read_in_runs(const ir_value *value, int *budget) {
    const ir_node *node = value->node;
    bool is_layout = node && ir_class_of(node) == CLASS_LAYOUT;
    if (!is_layout && !(node && ir_class_of(node) == CLASS_ELEMENTWISE)) return true;
    if (--*budget < 0) return false;
    if (is_layout && node->op != IR_RESHAPE && node->op != IR_BROADCAST && node->op != IR_SLICE &&
        node->op != IR_DYNAMIC_SLICE)
        return false;
    EACH (i, node->operands)
        if (!is_read_in_runs(node->operands.at[i], budget)) return false;
    return true;
}

/* A loop nest does borders and transpositions far better than a tile's plain loads would. */
static demand wants(const ir_node *node, int position) {
    enum { MOST_FUSED_OPS = 200 };
    int budget = MOST_FUSED_OPS;
    return is_read_in_runs(node->operands.at[position], &budget) ? WANTED_ONCE : WANTED_STORED;
}

static void describe(stage *s) {
    s->domain = ir_shape(s->node->results.at[0]->type);
}

static void analyze(evaluator *e, access_analysis *found) {
    const ir_node *node = e->stage->node;
    const int64_t *dims = node->operands.at[0]->type.dims;
    affine index[3] = {found->index[0]};
    for (int d = 1; d < 3; d++) index[d] = analysis_counter(found, dims[d]);
    EACH (i, node->operands) evaluate(e, node->operands.at[i], index, NULL);
    const ir_value *result = node->results.at[0];
    store_element(e, result, found->position, k_bits(e->k, result->type.dtype, 0));
    analysis_add_rows(found, found->index[0], dims[0]);
}

static double flops(const ir_node *node) {
    fft_step step = step_of(node);
    return (step.is_real ? 1.25 : 2.5) * log2((double)step.length);
}

const kernel_op cpu_fourier = {
    .op = IR_FOURIER,
    .instead_of = IR_FFT,
    .accepts = accepts,
    .restate = restate,
    .wants = wants,
    .describe = describe,
    .analyze = analyze,
    .flops = flops,
    .emit = emit_fourier,
};
