/* How a GPU cuts a transform into steps, a step into tiles, and a tile's work into passes. */
#include "codegen/gpu/fft/tile.h"

#include "codegen/gpu/gpu.h"
#include "codegen/gpu/instructions.h"
#include "codegen/lower/lower.h"
#include "support/integer.h"

#include <math.h>

/* A tile of the first size leaves room for its gaps in the least shared memory that holds it. The
 * second lets several blocks share a multiprocessor, and the third keeps a warp busy. */
enum { MOST_TILE_BYTES = 64 << 10, USUAL_TILE_BYTES = 16 << 10, LEAST_TILE_POINTS = 256 };
enum { SECTOR_BYTES = 32, BANK_ROW_BYTES = 128, MOST_THREADS = 512 };

/* Of the points that a thread holds in a pass, so that they stay in registers. */
enum { THREAD_BYTES = 160 };

static int64_t point_bytes(wf_dtype dtype) {
    return 2 * (int64_t)dtype_size(dtype);
}

static int64_t most_tile_points(const codegen_target *target, wf_dtype dtype) {
    int64_t bytes = MOST_TILE_BYTES;
    while (bytes + bytes / 2 > target->costs.grid.block_shared_bytes) bytes /= 2;
    return bytes / point_bytes(dtype);
}

/* A tile's columns fill a sector of global memory. Half of one is better than another step, as L2
 * keeps the other half for the next block. */
static int64_t longest_column(const codegen_target *target, wf_dtype dtype) {
    return most_tile_points(target, dtype) / (SECTOR_BYTES / 2 / point_bytes(dtype));
}

static int64_t fewest_columns(const codegen_target *target, wf_dtype dtype, fft_step step) {
    int64_t columns = min_i64(step.inner, SECTOR_BYTES / point_bytes(dtype));
    return columns * step_points(step) > most_tile_points(target, dtype) ? (columns + 1) / 2
                                                                         : columns;
}

static bool fits_a_tile(const codegen_target *target, wf_dtype dtype, fft_step step) {
    return step_points(step) <= (step.inner > 1 ? longest_column : most_tile_points)(target, dtype);
}

/* Each step is a pass over global memory, so they are as few as can be, and of like lengths. */
static int64_t first_length(const fft_engine *engine, wf_dtype part, fft_step whole) {
    const codegen_target *target = engine->user;
    if (fits_a_tile(target, part, whole)) return whole.length;
    int64_t points = step_points(whole);
    int64_t longest = longest_column(target, part);
    double steps = fmax(ceil(log2((double)points) / log2((double)longest) - 1e-9), 2);
    double even = pow((double)points, 1 / steps) - 1e-6;
    int64_t best = 1;
    for (int64_t first = 2; first <= longest && (double)best < even; first++)
        if (points % first == 0) best = first;
    return best;
}

/* Tiles. */

static void choose_tile(const codegen_target *target, fft_plan *plan) {
    fft_step step = plan->step;
    int64_t all = step.outer * plan->points * step.inner;
    int64_t wanted = clamp_i64(all / (2 * target->costs.grid.multiprocessors), LEAST_TILE_POINTS,
                               USUAL_TILE_BYTES / point_bytes(plan->dtype));
    int64_t granule = fewest_columns(target, plan->dtype, step);
    int64_t transforms = max_i64(wanted / plan->points, granule);
    /* DRAM gives two sectors at a time. */
    if (step.inner > 1 && 4 * granule * plan->points <= most_tile_points(target, plan->dtype))
        transforms = max_i64(transforms, 2 * granule);
    plan->outers = clamp_i64(transforms / step.inner, 1, step.outer);
    int64_t across = ceil_divide(step.inner, transforms - transforms % granule);
    plan->columns = min_i64(round_up(ceil_divide(step.inner, across), granule), step.inner);
    if (plan->columns < step.inner) plan->outers = 1;
}

/* Passes. */

static void add_pass(fft_plan *plan, int64_t radix, int64_t done) {
    plan->passes[plan->pass_count++] = (fft_pass){radix, plan->points / radix, done};
}

/* Into `count` radices of up to `most`, the largest first, and that as small as can be. */
static bool find_radices(int64_t points, int count, int64_t most, int64_t *radices) {
    if (!count) return points == 1;
    for (radices[0] = 2; radices[0] <= most; radices[0]++)
        if (points % radices[0] == 0 &&
            find_radices(points / radices[0], count - 1, radices[0], radices + 1))
            return true;
    return false;
}

static int choose_radices(int64_t points, int64_t *radices) {
    int count = 0;
    for (int64_t prime = LARGEST_BUTTERFLY; prime > LARGEST_COMPOSITE_BUTTERFLY; prime--)
        for (; least_factor(prime) == prime && points % prime == 0; points /= prime)
            radices[count++] = prime;
    int more = 0;
    while (!find_radices(points, more, LARGEST_COMPOSITE_BUTTERFLY, radices + count)) more++;
    return count + more;
}

/* Whether a pass's threads lie along global memory as far as any could. */
static bool is_coalesced(const fft_plan *plan, int64_t radix) {
    int64_t run_bytes = plan->points / radix * plan->columns * point_bytes(plan->dtype);
    return plan->columns < plan->step.inner || run_bytes >= BANK_ROW_BYTES;
}

static void choose_passes(fft_plan *plan) {
    int64_t radices[MOST_PASSES], done = 1;
    int count = choose_radices(plan->points, radices);
    if (!count || !is_coalesced(plan, radices[0])) add_pass(plan, 1, 1);
    for (int i = 0; i < count; done *= radices[i++]) add_pass(plan, radices[i], done);
    bool mixes = is_paired(plan->step) && plan->step.sign < 0;
    if (count && !mixes && !plan->step.transposes && is_coalesced(plan, radices[count - 1])) return;
    add_pass(plan, 1, plan->points + 1);
    fft_pass *last = &plan->passes[plan->pass_count - 1];
    last->items = step_slots(plan->step) / 2;
    last->has_columns_apart = plan->step.transposes;
}

/* The fewest idle turns among those that keep a thread's points in registers; else the most. */
static int64_t choose_threads(const fft_plan *plan) {
    int64_t best = MOST_THREADS, least = INT64_MAX;
    for (int64_t threads = WARP; threads <= MOST_THREADS; threads += WARP) {
        int64_t turns = 0;
        bool fits = true;
        for (int i = 0; i < plan->pass_count; i++) {
            const fft_pass *pass = &plan->passes[i];
            int64_t rounds = ceil_divide(plan->outers * pass->items * plan->columns, threads);
            turns += rounds * pass->radix * threads;
            fits &= rounds == 1 || rounds * pass->radix * point_bytes(plan->dtype) <= THREAD_BYTES;
        }
        if (!fits || turns >= least) continue;
        best = threads;
        least = turns;
    }
    return best;
}

/* Layouts. Gaps are chosen by counting the conflicts of the pass that writes and the one that
 * reads, which serves every length and radix alike. */

static int64_t place_touched(const fft_plan *plan, const fft_pass *pass, bool writes,
                             tile_layout layout, int64_t item) {
    int64_t outer = item / (pass->items * plan->columns);
    int64_t column = (pass->has_columns_apart ? item / pass->items : item) % plan->columns;
    int64_t point = (pass->has_columns_apart ? item : item / plan->columns) % pass->items;
    if (writes) point = point / pass->done * pass->done * pass->radix + point % pass->done;
    int64_t within = point * plan->columns + column;
    return outer * layout.outer_pitch + within + within / layout.period * layout.gap;
}

/* The sum of squares of the ways, which minds a few bad conflicts more than many slight ones. */
static int64_t count_conflicts(const fft_plan *plan, const fft_pass *pass, bool writes,
                               tile_layout layout) {
    enum { SAMPLED_ITEMS = 256, MOST_BANKS = 16 };
    int64_t banks = BANK_ROW_BYTES / point_bytes(plan->dtype), total = 0;
    int64_t items = min_i64(plan->outers * pass->items * plan->columns, SAMPLED_ITEMS);
    for (int64_t first = 0; first < items; first += banks) {
        int64_t counts[MOST_BANKS] = {0}, ways = 0;
        for (int64_t item = first; item < min_i64(first + banks, items); item++)
            ways = max_i64(ways, ++counts[place_touched(plan, pass, writes, layout, item) % banks]);
        total += (ways - 1) * (ways - 1) * (ways > 2 ? SAMPLED_ITEMS : 1);
    }
    return total;
}

static tile_layout choose_layout(const fft_plan *plan, const fft_pass *writer, int64_t room) {
    int64_t banks = BANK_ROW_BYTES / point_bytes(plan->dtype), size = plan->points * plan->columns;
    int64_t run = writer->done * writer->radix * plan->columns;
    const int64_t periods[] = {run, plan->columns, round_up(banks, run), banks};
    tile_layout best = {size, 0, size};
    int64_t least = INT64_MAX;
    for (int64_t gap = 0; gap < banks && least; gap++)
        for (int i = 0; i < (gap ? COUNT_OF(periods) : 1); i++)
            for (int64_t more = 0; more < (plan->outers > 1 ? banks : 1) && least; more++) {
                tile_layout own = {periods[i], gap, size + (size - 1) / periods[i] * gap + more};
                if (plan->outers * own.outer_pitch > room) break;
                int64_t conflicts = count_conflicts(plan, writer, true, own);
                if (conflicts < least) conflicts += count_conflicts(plan, writer + 1, false, own);
                if (conflicts >= least) continue;
                best = own;
                least = conflicts;
            }
    return best;
}

fft_plan plan_fourier(const codegen_target *target, wf_dtype dtype, fft_step step) {
    fft_plan plan = {step, dtype, .points = step_points(step)};
    choose_tile(target, &plan);
    choose_passes(&plan);
    plan.threads = choose_threads(&plan);
    int64_t size = plan.outers * plan.points * plan.columns;
    int64_t room =
        max_i64(size + size / 2, min_i64(2 * size, USUAL_TILE_BYTES / point_bytes(dtype)));
    for (int i = 0; i + 1 < plan.pass_count; i++) {
        plan.passes[i].layout = choose_layout(&plan, &plan.passes[i], room);
        plan.shared_points =
            max_i64(plan.shared_points, plan.outers * plan.passes[i].layout.outer_pitch);
    }
    return plan;
}

static bool restate(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                    ir_value **results) {
    enum { LARGEST_WIDE_PRIME = 13 }; /* whose butterfly fits the registers in f64 */
    bool is_wide = dtype_part(node->results.at[0]->type.dtype) == WF_F64;
    fft_engine engine = {.largest_prime = is_wide ? LARGEST_WIDE_PRIME : LARGEST_BUTTERFLY,
                         .first_length = first_length,
                         .build = build_fourier_step,
                         .user = target_of(rewriter)};
    results[0] = build_fft(rewriter->builder, &engine, node, operands.at[0]);
    return true;
}

const kernel_op gpu_fourier = FOURIER_ENTRY(restate, gpu_emit_fourier);
