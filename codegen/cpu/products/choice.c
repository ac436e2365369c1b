/* The cost model of contractions. One operand's elements are broadcast from where they lie, and the
 * other is read as vectors from panels, which are packed unless they are well placed already. The
 * model chooses the instruction, which operand is which, and the register tile; or else dot
 * products, where one operand has few rows. */
#include "codegen/cpu/products/choice.h"

#include "codegen/lower/lower.h"
#include "codegen/lower/scaled_integers.h"
#include "support/integer.h"

#include <math.h>
#include <stdlib.h>

/* Kept panels are fetched ahead, and choosing them in near ties spares a second layout. */
static const double KEPT_PANELS_FACTOR = 0.85;

static int64_t element_bytes(const tiling *t) {
    return dtype_size(t->instruction->in);
}

/* From one step of the depth to the next. */
static int64_t depth_stride_bytes(const tiling *t, const contraction_operand *side) {
    return llabs(side->depth_stride) * element_bytes(t);
}

/* Of one batch. */
static double matrix_bytes(const tiling *t, const contraction_operand *side) {
    return (double)side->depth * (double)side->free * (double)element_bytes(t);
}

/* To make one vector of the instruction's type from what is in memory, besides loading that. */
static double unpacking_cycles(const tiling *t, const contraction_operand *side,
                               const tile_costs *costs) {
    if (side->unpacking.lanes) return costs->unpack_vector_cycles;
    bool is_ready = side->is_direct && dtype_size(side->value->type.dtype) == element_bytes(t);
    return is_ready ? 0 : costs->widen_vector_cycles;
}

static bool is_banded(const tiling *t, const contraction_operand *side) {
    enum { LEAST_SIDE = 64 }; /* of the result and the depth, to repay the search for the bands */
    const contraction_operand *rows = t->broadcast;
    bool is_large = min_i64(min_i64(rows->free, t->vector->free), rows->depth) >= LEAST_SIDE;
    return side->may_be_banded && is_large && side->batch == 1 && side->depth <= INT32_MAX &&
           dtype_is(t->instruction->in, KIND_FLOAT) && !takes_words(t) &&
           rows->depth_run == rows->depth && !rows->unpacking.lanes;
}

static skipped_terms skipped_by(const tiling *t) {
    if (t->broadcast->wants_lower_triangle) return SKIPS_UPPER_TILES;
    if (is_banded(t, t->broadcast)) return SKIPS_BY_ROWS;
    return is_banded(t, t->vector) ? SKIPS_BY_PANEL : SKIPS_NOTHING;
}

/* Of the terms. A band is taken to run along the diagonal, as wide as that of a resized image. */
static double computed_share(const tiling *t) {
    enum { BAND_ROWS = 4 };
    switch (skipped_by(t)) {
    case SKIPS_UPPER_TILES: return fmin(1, (1 + (double)t->width / (double)t->vector->free) / 2);
    case SKIPS_BY_ROWS: return fmin(1, (double)(t->rows + BAND_ROWS) / (double)t->broadcast->free);
    case SKIPS_BY_PANEL: return fmin(1, (double)(t->width + BAND_ROWS) / (double)t->vector->free);
    default: return 1;
    }
}

/* Packing repays itself only where several tiles of rows read each panel. */
static bool has_few_rows(const tiling *t) {
    return t->broadcast->free <= 2 * t->rows;
}

static bool are_panels_kept(const tiling *t) {
    return t->vector->is_constant && dtype_size(t->vector->value->type.dtype) == element_bytes(t);
}

static bool is_packed_once(const tiling *t, const tile_costs *costs) {
    const contraction_operand *side = t->vector;
    if (are_panels_kept(t)) return true;
    return side->is_invariant && ir_bytes(side->value->type) <= costs->packed_once_bytes;
}

static bool needs_packing(const tiling *t, const codegen_target *target) {
    enum { CROWDING_STRIDE_BYTES = 512 }; /* its multiples fall into a few sets of the L1 cache */
    const tile_costs *costs = &target->costs.tile;
    const contraction_operand *v = t->vector;
    bool is_contiguous = v->free_run == v->free && v->free_stride == 1 && v->depth_run == v->depth;
    if (!is_contiguous || !(v->is_direct || v->is_widened) || takes_words(t)) return true;
    if (unpacks_along_depth(t->broadcast)) return true;
    if (has_few_rows(t) && !is_packed_once(t, costs)) return false;
    if (skipped_by(t) == SKIPS_BY_ROWS) return false;
    if (unpacking_cycles(t, v, costs) > 0) return true;
    bool is_one_panel = llabs(v->depth_stride) <= t->width && v->free % t->width == 0;
    if (is_one_panel) return false;
    int64_t stride = depth_stride_bytes(t, v);
    bool is_awkward = stride % target->vector_bytes || stride % CROWDING_STRIDE_BYTES == 0;
    return v->depth * stride >
           (is_awkward ? costs->awkward_span_bytes : costs->unpacked_span_bytes);
}

/* One step of the depth loads each of a tile's rows and vectors, and multiplies every pair. It
 * takes as long as the slowest of the things that it needs. */
static double step_cycles(const tiling *t, const tile_costs *costs, double vectors) {
    double loads = (double)t->rows + vectors;
    double multiplying =
        (double)t->rows * vectors / costs->multiply_adds_a_cycle + loads * costs->load_cycles;
    if (!t->packs) multiplying += vectors * unpacking_cycles(t, t->vector, costs);
    double loading = loads / costs->loads_a_cycle;
    /* A tile that scales blocks is too small to hide its loads, so it should have the fewest. */
    if (matrix_bytes(t, t->vector) > (double)costs->near_panels_bytes &&
        (!scales_blocks(t) || vectors > 2))
        loading = fmax(loading, vectors * costs->far_vector_cycles);
    return fmax(fmax(multiplying, loading), costs->multiply_add_latency_cycles);
}

static double packing_cycles(const tiling *t, const tile_costs *costs, int64_t lanes) {
    const contraction_operand *v = t->vector;
    if (!t->packs || is_packed_once(t, costs)) return 0;
    double vectors = (double)v->depth * (double)ceil_divide(v->free, lanes);
    if (is_scattered(t)) return vectors * costs->scattered_pack_vector_cycles;
    if (v->free_stride == 1 && !unpacks_along_depth(v)) return vectors * costs->pack_vector_cycles;
    /* What is unpacked is stored before it is transposed. */
    double storing = unpacks_along_depth(v) ? costs->transposing_pack_vector_cycles : 0;
    return vectors * (storing + costs->transposing_pack_vector_cycles);
}

/* Rows that are not ready to be broadcast are copied first, which overlaps no multiplication. */
static double copying_cycles(const tiling *t, const tile_costs *costs) {
    const contraction_operand *side = t->broadcast;
    double each = unpacking_cycles(t, side, costs);
    if (each == 0 && !takes_words(t)) return 0;
    double vectors =
        (double)side->free * (double)side->depth / t->instruction->n / t->instruction->packing;
    return vectors * (each + costs->copy_vector_cycles);
}

/* For one batch. */
static double tiling_cycles(const tiling *t, const tile_costs *costs, int64_t lanes) {
    const contraction_operand *v = t->vector;
    double vectors = (double)ceil_divide(t->width, lanes);
    double steps = (double)ceil_divide(v->depth, t->instruction->packing) * computed_share(t);
    double one_tile = steps * step_cycles(t, costs, vectors) +
                      costs->sum_cycles * (double)t->rows * vectors + costs->tile_cycles;
    double tiles =
        (double)ceil_divide(t->broadcast->free, t->rows) * (double)ceil_divide(v->free, t->width);
    double cycles = tiles * one_tile;
    if (scales_blocks(t))
        cycles +=
            tiles * (double)t->vector->scales->type.dims[2] *
            (costs->sum_cycles * (double)t->rows * vectors + costs->multiply_add_latency_cycles);
    if (t->broadcast->depth_stride != 1) cycles *= costs->strided_rows_factor;
    if (v->free_run % t->width) {
        bool is_one_run = v->is_direct && v->free_run == v->free;
        cycles *= is_one_run ? costs->ragged_panel_factor : costs->scattered_panel_factor;
    }
    if (t->broadcast->free_stride == 1)
        cycles += (double)v->depth * (double)t->broadcast->free / costs->column_elements_a_cycle;
    if (t->packs && are_panels_kept(t)) cycles *= KEPT_PANELS_FACTOR;
    return cycles + packing_cycles(t, costs, lanes) + copying_cycles(t, costs);
}

/* The sums, a step's vectors, one broadcast element, and without FMA one product. */
static int64_t registers_needed(const tiling *t, const codegen_target *target, int64_t vectors) {
    bool has_product = !target_has(target, HAS_FMA) || takes_words(t);
    return t->rows * vectors * (1 + scales_blocks(t)) + vectors + 1 + has_product;
}

/* Of panels of that width, or of any if it is 0. */
static tiling best_of_width(const contraction_operand *broadcast, const contraction_operand *vector,
                            const matrix_instruction *instruction, int64_t width,
                            const codegen_target *target) {
    enum { MOST_VECTORS = 8, MOST_ROWS = 12, MOST_ROW_POINTERS = 8, CROWDING_STRIDE = 256 };
    int64_t lanes = instruction->n;
    while (instruction->packing == 1 && lanes / 2 >= vector->free) lanes /= 2;
    /* Rows a power of two apart share a set of the L1 cache. */
    bool has_even_rows = broadcast->free_run == broadcast->free &&
                         broadcast->free_stride % CROWDING_STRIDE && !broadcast->is_padded;
    bool are_rows_copied = instruction->packing > 1 || unpacks_along_depth(broadcast);
    tiling best = {.cycles = INFINITY};
    for (int64_t vectors = 1; vectors <= min_i64(MOST_VECTORS, ceil_divide(vector->free, lanes));
         vectors++)
        for (int64_t rows = 1; rows <= min_i64(MOST_ROWS, broadcast->free); rows++) {
            tiling t = {broadcast, vector, instruction, rows, vectors * lanes};
            if (width && t.width != width) break;
            t.packs = needs_packing(&t, target);
            if (registers_needed(&t, target, vectors) > target->vector_registers) break;
            bool needs_pointers =
                !are_rows_copied && !(has_even_rows && broadcast->free % rows == 0);
            if (rows > MOST_ROW_POINTERS && needs_pointers) continue;
            t.cycles = tiling_cycles(&t, &target->costs.tile, lanes);
            if (t.cycles < best.cycles) best = t;
        }
    return best;
}

/* Kept panels are as wide as suits many rows, so that programs for all sizes share them. */
static tiling best_tiling(const contraction_operand *broadcast, const contraction_operand *vector,
                          const matrix_instruction *instruction, const codegen_target *target) {
    enum { MANY_ROWS = 840 }; /* which tiles of up to 8 rows all divide */
    int64_t width = 0;
    if (are_panels_kept(&(tiling){broadcast, vector, instruction})) {
        contraction_operand many = *broadcast;
        many.free = many.free_run = MANY_ROWS;
        many.is_padded = true;
        width = best_of_width(&many, vector, instruction, 0, target).width;
    }
    return best_of_width(broadcast, vector, instruction, width, target);
}

/* Its depth is padded to whole instructions, which would break up the windows of a convolution. */
static bool suits_unit(const contraction_operand *broadcast, const contraction_operand *vector,
                       const matrix_instruction *instruction) {
    bool is_in_runs = lies_along_depth(broadcast) && broadcast->depth_run != broadcast->depth;
    if (is_in_runs && broadcast->depth_run % instruction->k) return false;
    return broadcast->free >= instruction->m && vector->free >= instruction->n &&
           broadcast->depth >= instruction->k;
}

static tiling unit_tiling(const contraction_operand *broadcast, const contraction_operand *vector,
                          const matrix_instruction *instruction, const tile_costs *costs) {
    enum { WAITING_CYCLES = 300 }; /* for the last product and store, by Intel's manual */
    if (!instruction || !suits_unit(broadcast, vector, instruction))
        return (tiling){.cycles = INFINITY};
    int64_t vectors = min_i64(UNIT_SIDE, ceil_divide(vector->free, instruction->n));
    int64_t squares = min_i64(UNIT_SIDE, ceil_divide(broadcast->free, instruction->m));
    tiling t = {broadcast, vector, instruction, squares * instruction->m, vectors * instruction->n};
    t.packs = true;
    double one_tile =
        unit_cycles(instruction, t.rows, t.width, vector->depth) * computed_share(&t) +
        costs->sum_cycles * (double)(t.rows * vectors) + WAITING_CYCLES;
    double tiles =
        (double)ceil_divide(broadcast->free, t.rows) * (double)ceil_divide(vector->free, t.width);
    t.cycles =
        tiles * one_tile + packing_cycles(&t, costs, instruction->n) + copying_cycles(&t, costs);
    if (broadcast->free_stride == 1)
        t.cycles +=
            (double)vector->depth * (double)broadcast->free / costs->column_elements_a_cycle;
    return t;
}

static double dots_cycles(const tiling *t, const tile_costs *costs) {
    const contraction_operand *few = t->broadcast, *many = t->vector;
    double rows = (double)t->rows, columns = (double)t->width;
    double multiplying = rows * columns / costs->multiply_adds_a_cycle +
                         columns * unpacking_cycles(t, many, costs) +
                         (rows + columns) * costs->load_cycles;
    double loading = (rows + columns) / costs->loads_a_cycle;
    if (matrix_bytes(t, few) > (double)costs->near_panels_bytes)
        loading = fmax(loading, rows * (double)(t->instruction->n * element_bytes(t)) /
                                    costs->far_dot_bytes_a_cycle);
    double step = fmax(fmax(multiplying, loading), costs->multiply_add_latency_cycles);
    int64_t lanes = min_i64(dot_lanes(many, t->instruction), t->instruction->n);
    double one_tile = (double)ceil_divide(many->depth, lanes) * step +
                      rows * columns * costs->dot_cycles + costs->tile_cycles;
    return (double)ceil_divide(few->free, t->rows) * (double)ceil_divide(many->free, t->width) *
           one_tile;
}

static tiling best_dots(const contraction_operand *few, const contraction_operand *many,
                        const matrix_instruction *instruction, const codegen_target *target) {
    enum { MOST_FEW = 16, MOST_ROWS = 8, MOST_COLUMNS = 4, SPARE_REGISTERS = 3 };
    enum { MOST_UNROLLED_VECTORS = 32 }; /* which bounds the time to compile */
    tiling best = {.cycles = INFINITY};
    int64_t lanes = dot_lanes(many, instruction);
    if (few->free > MOST_FEW || few->free > many->free || !lies_along_depth(many) ||
        (many->depth_run != many->depth && !many->unpacking.lanes) || many->depth < lanes)
        return best;
    for (int64_t columns = 1; columns <= min_i64(MOST_COLUMNS, instruction->n); columns *= 2)
        for (int64_t rows = 1; rows <= min_i64(MOST_ROWS, few->free); rows++) {
            if ((rows + 1) * columns + SPARE_REGISTERS > target->vector_registers ||
                (columns > 1 && columns * many->unpacking.period > MOST_UNROLLED_VECTORS * lanes))
                break;
            tiling t = {few, many, instruction, rows, columns, .is_of_dots = true};
            t.cycles = dots_cycles(&t, &target->costs.tile);
            if (t.cycles < best.cycles) best = t;
        }
    return best;
}

/* Panels that do not all fit in cache are taken a few at a time, each against every row. But where
 * the rows' side is by far the larger, it matters more to keep its chain of ops in blocks. */
static bool should_split_by_panel(const tiling *t, const tile_costs *costs) {
    enum { FAR_LARGER = 16 }; /* times */
    enum { LARGE_BYTES = 256 << 10 };
    const contraction_operand *v = t->vector;
    if (v->batch == 1 && has_few_rows(t)) return true;
    if (skipped_by(t) == SKIPS_BY_PANEL || (skipped_by(t) == SKIPS_BY_ROWS && !t->packs))
        return false;
    if (unpacks_along_depth(t->broadcast) && t->broadcast->free >= v->free) return false;
    /* Sharing rows would leave threads idle far below a bound, and kept panels come from memory. */
    bool is_large = matrix_bytes(t, v) > (double)min_i64(costs->panel_group_bytes, LARGE_BYTES) &&
                    v->free > 2 * t->width && v->batch == 1;
    if (is_large && t->broadcast->is_padded) return true;
    if (is_large && are_panels_kept(t) && t->broadcast->free <= v->free) return true;
    double row_bytes =
        (double)element_bytes(t) * (double)t->broadcast->free * (double)max_i64(v->depth, v->free);
    return matrix_bytes(t, v) > (double)costs->panel_group_bytes &&
           row_bytes < (double)FAR_LARGER * matrix_bytes(t, v) && v->free > 2 * t->width;
}

/* Walking down columns takes a cache line for each step of the depth. */
static bool packs_rows(const tiling *t, const tile_costs *costs) {
    const contraction_operand *side = t->broadcast;
    bool lies_along_rows = side->is_direct && side->free_stride == 1 &&
                           side->free_run == side->free && side->depth_run == side->depth;
    return lies_along_rows && !has_few_rows(t) && skipped_by(t) != SKIPS_BY_ROWS &&
           !takes_words(t) && !unpacks_along_depth(side) &&
           side->depth * depth_stride_bytes(t, side) > costs->unpacked_span_bytes;
}

/* Lowering has found that the sides suit them. */
static tiling integer_dots(const contraction_operand sides[2], const codegen_target *target) {
    enum { SUMS = 4, MOST_ROWS = 2 }; /* of a tile, which leave registers for the unpacking */
    bool swaps = sides[0].free > sides[1].free;
    const contraction_operand *few = &sides[swaps];
    const matrix_instruction *instruction = target_narrow_instruction(target, WF_U8, WF_I8, WF_I16);
    if (!instruction) instruction = target_narrow_instruction(target, WF_U8, WF_I8, WF_I32);
    int64_t rows = min_i64(few->free, MOST_ROWS);
    tiling t = {few, &sides[!swaps], instruction, rows, SUMS / rows, .is_of_dots = true};
    t.swaps = swaps;
    return t;
}

static tiling quicker(tiling a, tiling b) {
    return b.cycles < a.cycles ? b : a;
}

/* Whether half of a block's products add up within i16, once the rows' least number is taken from
 * them. That is so for blocks of 32 weights of four bits. */
static bool fits_halves(const contraction_operand *rows, const contraction_operand *columns) {
    int64_t blocks = rows->scales->type.dims[2], terms = rows->depth / blocks / 2;
    integer_range range = range_of_integer(rows->value);
    return blocks > 1 && columns->value->type.dtype == WF_I8 &&
           terms * (range.high - range.low) * -INT8_MIN <= INT16_MAX;
}

/* The best with `first` as the side whose rows the result has. */
static tiling best_in_order(const contraction_operand *first, const contraction_operand *second,
                            const codegen_target *target) {
    wf_dtype dtype = first->value->type.dtype, wide = accumulator_dtype(dtype, dtype);
    const matrix_instruction *plain = target_matrix_instruction(target, wide, wide, false);
    tiling best =
        quicker(best_tiling(first, second, plain, target), best_dots(first, second, plain, target));
    const matrix_instruction *narrow =
        target_narrow_instruction(target, dtype, second->value->type.dtype, wide);
    if (first->scales) {
        const matrix_instruction *halves = target_narrow_instruction(target, WF_U8, WF_I8, WF_I16);
        best = best_tiling(first, second, halves && fits_halves(first, second) ? halves : narrow,
                           target);
        if (scales_blocks(&best)) return best;
    } else if (narrow && !is_of_unit(narrow) && first->depth >= SHORTEST_READ_RUN) {
        best = quicker(best, best_tiling(first, second, narrow, target));
    }
    const matrix_instruction *unit =
        target_unit_instruction(target, dtype, second->value->type.dtype, wide);
    return quicker(best, unit_tiling(first, second, unit, &target->costs.tile));
}

tiling choose_tiling(const contraction_operand sides[2], const codegen_target *target,
                     bool transposed_next) {
    const tile_costs *costs = &target->costs.tile;
    if (sides[0].scales && min_i64(sides[0].free, sides[1].free) <= MOST_INTEGER_DOT_ROWS)
        return integer_dots(sides, target);
    tiling plain = best_in_order(&sides[0], &sides[1], target);
    tiling swapped = best_in_order(&sides[1], &sides[0], target);
    /* Swapping the operands transposes the result, which adds a transposition or saves one. */
    double transposing =
        (double)sides[0].free * (double)sides[1].free / costs->transposed_results_a_cycle;
    swapped.cycles += transposed_next ? -transposing : transposing;
    bool swaps =
        swapped.cycles < plain.cycles * costs->swap_factor && !sides[0].wants_lower_triangle;
    /* Only rows of padding are left out, not columns. Narrow weights cost too much to pack. */
    for (int i = 0; i < 2; i++)
        if (sides[i].is_padded && !sides[1 - i].is_padded && sides[1 - i].is_direct) swaps = i == 1;
    tiling t = swaps ? swapped : plain;
    t.swaps = swaps;
    t.by_panel = should_split_by_panel(&t, costs);
    t.packs_rows = packs_rows(&t, costs);
    t.skips = skipped_by(&t);
    return t;
}
