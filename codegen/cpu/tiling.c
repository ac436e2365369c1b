/* Writes a weft.contract. One operand's elements are broadcast from where they lie, and the other
 * is read as vectors from panels, which are packed unless they are well placed already. A cost
 * model chooses the instruction, which operand is which, and the register tile; or else dot
 * products, where one operand has few rows. */
#include "codegen/cpu/tiling.h"

#include "codegen/cpu/bands.h"
#include "codegen/lower/lower.h"
#include "codegen/lower/unpacking.h"
#include "support/integer.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const contraction_operand *broadcast, *vector;
    const matrix_instruction *instruction;
    int64_t rows, width; /* of the register tile */
    bool is_of_dots;
    bool packs;
    double cycles;
} tiling;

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

static bool takes_words(const tiling *t) {
    return t->instruction->k > 1;
}

static bool unpacks_along_depth(const contraction_operand *side) {
    return side->unpacking.lanes && side->unpacking.is_along_depth;
}

static bool unpacks_across(const contraction_operand *side) {
    return side->unpacking.lanes && !side->unpacking.is_along_depth;
}

enum { SHORTEST_READ_RUN = 8 }; /* elements */

/* Whether it can be read in vectors along the depth. */
static bool lies_along_depth(const contraction_operand *side) {
    if (side->unpacking.lanes) return side->unpacking.is_along_depth;
    return (side->is_direct || side->is_widened) && side->depth_stride == 1 &&
           side->depth_run >= SHORTEST_READ_RUN;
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

static bool is_packed_once(const contraction_operand *side, const tile_costs *costs) {
    return side->is_invariant && ir_bytes(side->value->type) <= costs->packed_once_bytes;
}

static bool needs_packing(const tiling *t, const codegen_target *target) {
    enum { CROWDING_STRIDE_BYTES = 512 }; /* its multiples fall into a few sets of the L1 cache */
    const tile_costs *costs = &target->costs.tile;
    const contraction_operand *v = t->vector;
    bool is_contiguous = v->free_run == v->free && v->free_stride == 1 && v->depth_run == v->depth;
    if (!is_contiguous || !(v->is_direct || v->is_widened) || takes_words(t)) return true;
    if (unpacks_along_depth(t->broadcast)) return true;
    if (has_few_rows(t) && !is_packed_once(v, costs)) return false;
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
    if (matrix_bytes(t, t->vector) > (double)costs->near_panels_bytes)
        loading = fmax(loading, vectors * costs->far_vector_cycles);
    return fmax(fmax(multiplying, loading), costs->multiply_add_latency_cycles);
}

/* Whether packing would gather each vector. The operand is then stored in order first. */
static bool is_scattered(const tiling *t) {
    return t->vector->free_run % t->width && t->vector->free_run != t->vector->free;
}

static double packing_cycles(const tiling *t, const tile_costs *costs, int64_t lanes) {
    const contraction_operand *v = t->vector;
    if (!t->packs || is_packed_once(v, costs)) return 0;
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
        (double)side->free * (double)side->depth / t->instruction->n / t->instruction->k;
    return vectors * (each + costs->copy_vector_cycles);
}

/* For one batch. */
static double tiling_cycles(const tiling *t, const tile_costs *costs, int64_t lanes) {
    const contraction_operand *v = t->vector;
    double vectors = (double)ceil_divide(t->width, lanes);
    double steps = (double)ceil_divide(v->depth, t->instruction->k) * computed_share(t);
    double one_tile = steps * step_cycles(t, costs, vectors) +
                      costs->sum_cycles * (double)t->rows * vectors + costs->tile_cycles;
    double tiles =
        (double)ceil_divide(t->broadcast->free, t->rows) * (double)ceil_divide(v->free, t->width);
    double cycles = tiles * one_tile;
    if (t->broadcast->depth_stride != 1) cycles *= costs->strided_rows_factor;
    if (v->free_run % t->width) {
        bool is_one_run = v->is_direct && v->free_run == v->free;
        cycles *= is_one_run ? costs->ragged_panel_factor : costs->scattered_panel_factor;
    }
    if (t->broadcast->free_stride == 1)
        cycles += (double)v->depth * (double)t->broadcast->free / costs->column_elements_a_cycle;
    return cycles + packing_cycles(t, costs, lanes) + copying_cycles(t, costs);
}

/* The sums, a step's vectors, one broadcast element, and without FMA one product. */
static int64_t registers_needed(const tiling *t, const codegen_target *target, int64_t vectors) {
    bool has_product = !target_has(target, HAS_FMA) || takes_words(t);
    return t->rows * vectors + vectors + 1 + has_product;
}

static tiling best_tiling(const contraction_operand *broadcast, const contraction_operand *vector,
                          const matrix_instruction *instruction, const codegen_target *target) {
    enum { MOST_VECTORS = 8, MOST_ROWS = 12, MOST_ROW_POINTERS = 8, CROWDING_STRIDE = 256 };
    int64_t lanes = instruction->n;
    while (instruction->k == 1 && lanes / 2 >= vector->free) lanes /= 2;
    /* Rows a power of two apart share a set of the L1 cache. */
    bool has_even_rows =
        broadcast->free_run == broadcast->free && broadcast->free_stride % CROWDING_STRIDE;
    bool are_rows_copied = instruction->k > 1 || unpacks_along_depth(broadcast);
    tiling best = {.cycles = INFINITY};
    for (int64_t vectors = 1; vectors <= min_i64(MOST_VECTORS, ceil_divide(vector->free, lanes));
         vectors++)
        for (int64_t rows = 1; rows <= min_i64(MOST_ROWS, broadcast->free); rows++) {
            tiling t = {broadcast, vector, instruction, rows, vectors * lanes};
            if (registers_needed(&t, target, vectors) > target->vector_registers) break;
            bool needs_pointers =
                !are_rows_copied && !(has_even_rows && broadcast->free % rows == 0);
            if (rows > MOST_ROW_POINTERS && needs_pointers) continue;
            t.packs = needs_packing(&t, target);
            t.cycles = tiling_cycles(&t, &target->costs.tile, lanes);
            if (t.cycles < best.cycles) best = t;
        }
    return best;
}

/* The lanes in which dot products read their operands. */
static int64_t dot_lanes(const contraction_operand *many, const matrix_instruction *instruction) {
    if (many->unpacking.lanes) return many->unpacking.lanes;
    return instruction->n;
}

static double dots_cycles(const tiling *t, const tile_costs *costs) {
    const contraction_operand *few = t->broadcast, *many = t->vector;
    double rows = (double)t->rows, columns = (double)t->width;
    double multiplying = rows * columns / costs->multiply_adds_a_cycle +
                         columns * unpacking_cycles(t, many, costs) +
                         (rows + columns) * costs->load_cycles;
    double loading = (rows + columns) / costs->loads_a_cycle;
    if (matrix_bytes(t, few) > (double)costs->near_panels_bytes)
        loading = fmax(loading, rows * costs->far_vector_cycles);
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

/* Gives [batch, free, depth], in the order in which the side that is unpacked comes. */
static ir_value *as_matrices(ir_builder *b, const contraction_operand *side, ir_value *x,
                             const contraction_operand *unpacked) {
    x = ir_reshape(b, x, IR_INTS(side->batch, side->free, side->depth));
    return unpacks_along_depth(unpacked) ? in_unpacked_order(b, x, unpacked->unpacking) : x;
}

static ir_value *build_contract(ir_builder *b, const tiling *t, ir_value *lhs, ir_value *rhs,
                                int64_t *items, const codegen_target *target) {
    ir_value *operands[4] = {lhs, rhs};
    if (items[TILING_SKIPS] == SKIPS_BY_ROWS)
        build_bands(b, t->broadcast, t->vector, t->rows, operands + 2);
    if (items[TILING_SKIPS] == SKIPS_BY_PANEL)
        build_bands(b, t->vector, t->broadcast, t->width, operands + 2);
    items[TILING_INSTRUCTION] = t->instruction - target->matrix_instructions;
    items[TILING_ROWS] = t->rows;
    ir_ints shape = IR_INTS(t->vector->batch, t->broadcast->free, t->vector->free);
    return build_lowered(b, IR_CONTRACT, (ir_values){operands[2] ? 4 : 2, operands},
                         &(ir_ints){TILING_ITEMS, items}, ir_tensor(t->instruction->out, shape));
}

static ir_value *build_dots(ir_builder *b, const tiling *t, const codegen_target *target) {
    const contraction_operand *few = t->broadcast, *many = t->vector;
    ir_value *lhs = as_matrices(b, few, few->value, many);
    bool is_ready = few->is_direct && few->depth_stride == 1 && few->depth_run == few->depth &&
                    many->unpacking.interleaved <= 1;
    if (!is_ready) lhs = build_store(b, lhs);
    lhs = ir_reshape(b, lhs, IR_INTS(few->batch, few->free, 1, few->depth));
    ir_value *rhs = ir_reshape(b, as_matrices(b, many, many->value, many),
                               IR_INTS(many->batch, many->free, many->depth, 1));
    int64_t lanes = dot_lanes(many, t->instruction);
    int64_t items[TILING_ITEMS] = {[TILING_DOT_COLUMNS] = t->width,
                                   [TILING_BY_PANEL] = true,
                                   [TILING_READ_LANES] = lanes,
                                   [TILING_PERIOD] = max_i64(lanes, many->unpacking.period),
                                   [TILING_UNPACKS_RIGHT] = unpacks_along_depth(many)};
    return build_contract(b, t, lhs, rhs, items, target);
}

/* Gives [batch, m, k outer, k inner], and says in the items how the kernel is to read it. */
static ir_value *broadcast_side(ir_builder *b, const tiling *t, bool is_stored, int64_t *items) {
    enum { SHORTEST_RUN = 6 };
    const contraction_operand *side = t->broadcast;
    ir_ints whole = IR_INTS(side->batch, side->free, 1, side->depth);
    if (unpacks_along_depth(side)) {
        items[TILING_UNPACKS_LEFT] = true;
        items[TILING_READ_LANES] = side->unpacking.lanes;
        items[TILING_PERIOD] = side->unpacking.period;
        return ir_reshape(b, as_matrices(b, side, side->value, side), whole);
    }
    /* Each block of panels would widen the rows again. */
    bool widens = side->is_widened && lies_along_depth(side) && !items[TILING_BY_PANEL];
    bool is_usable = side->is_direct && side->depth_run >= min_i64(SHORTEST_RUN, side->depth);
    if (takes_words(t)) is_usable = lies_along_depth(side);
    bool stays = widens || (is_usable && !is_stored);
    int64_t run = stays ? side->depth_run : side->depth;
    if (widens || takes_words(t)) {
        int64_t lanes = (int64_t)t->instruction->n * t->instruction->k;
        while (lanes > run) lanes /= 2;
        items[TILING_READ_LANES] = items[TILING_PERIOD] = lanes;
    }
    if (!stays) return ir_reshape(b, build_store(b, side->value), whole);
    return ir_reshape(b, side->value, IR_INTS(side->batch, side->free, side->depth / run, run));
}

/* Of [batch, free, depth], each `count` neighbours in a run of the depth as one word. The word is
 * signed if they are. */
static ir_value *as_words(ir_builder *b, ir_value *x, int64_t run, int64_t count) {
    int64_t batch = x->type.dims[0], free = x->type.dims[1], runs = x->type.dims[2] / run;
    wf_dtype word = dtype_is(x->type.dtype, KIND_SIGNED) ? WF_I32 : WF_U32;
    x = ir_bitcast(b, x, dtype_unsigned_like(x->type.dtype));
    x = ir_pad_along(b, ir_reshape(b, x, IR_INTS(batch, free, runs, run)),
                     ir_fill_int(b, (ir_type){.dtype = x->type.dtype}, 0), 3, 0,
                     round_up(run, count) - run);
    int64_t words = runs * ceil_divide(run, count);
    x = ir_reshape(b, x, IR_INTS(batch, free, words, count));
    ir_value *whole = NULL;
    for (int64_t i = 0; i < count; i++) {
        ir_value *piece = ir_convert(b, ir_slice_along(b, x, 3, i, i + 1), word);
        ir_value *place = ir_fill_int(b, piece->type, i * dtype_bits(x->type.dtype));
        whole = i ? ir_binary(b, IR_OR, whole, ir_binary(b, IR_SHIFT_LEFT, piece, place)) : piece;
    }
    return ir_reshape(b, whole, IR_INTS(batch, free, words));
}

/* Gives [batch, panel, k, panel width], for rows that come in runs of that length. */
static ir_value *vector_side(ir_builder *b, const tiling *t, int64_t run) {
    const contraction_operand *side = t->vector;
    ir_value *x = side->value;
    if (is_scattered(t)) x = build_store(b, x);
    x = as_matrices(b, side, x, t->broadcast);
    if (takes_words(t)) x = as_words(b, x, run, t->instruction->k);
    /* A transposition is quick only where it reads plain vectors. */
    bool is_rearranged =
        takes_words(t) || unpacks_along_depth(side) ||
        (unpacks_along_depth(t->broadcast) && t->broadcast->unpacking.interleaved > 1);
    if (is_rearranged && (side->free_stride != 1 || is_scattered(t))) x = build_store(b, x);
    int64_t panels = ceil_divide(side->free, t->width), depth = x->type.dims[2];
    x = ir_pad_along(b, x, ir_fill_int(b, (ir_type){.dtype = x->type.dtype}, 0), 1, 0,
                     panels * t->width - side->free);
    x = ir_reshape(b, x, IR_INTS(side->batch, panels, t->width, depth));
    x = ir_transpose(b, x, IR_INTS(0, 1, 3, 2));
    return t->packs ? build_store(b, x) : x;
}

/* Panels that do not all fit in cache are taken a few at a time, each against every row. But where
 * the rows' side is by far the larger, it matters more to keep its chain of ops in blocks. */
static bool should_split_by_panel(const tiling *t, const tile_costs *costs) {
    enum { FAR_LARGER = 16 }; /* times */
    const contraction_operand *v = t->vector;
    if (v->batch == 1 && has_few_rows(t)) return true;
    if (skipped_by(t) == SKIPS_BY_PANEL || (skipped_by(t) == SKIPS_BY_ROWS && !t->packs))
        return false;
    if (unpacks_along_depth(t->broadcast) && t->broadcast->free >= v->free) return false;
    double row_bytes =
        (double)element_bytes(t) * (double)t->broadcast->free * (double)max_i64(v->depth, v->free);
    return matrix_bytes(t, v) > (double)costs->panel_group_bytes &&
           row_bytes < FAR_LARGER * matrix_bytes(t, v) && v->free > 2 * t->width;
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

/* For an instruction that takes one factor of each signedness, the kernel changes the rows' by
 * adding 128 to each element, or taking it away. This undoes what that did to the sums. */
static ir_value *without_bias(ir_builder *b, const tiling *t, ir_value *sums) {
    const contraction_operand *side = t->vector;
    wf_dtype dtype = side->value->type.dtype;
    if (!t->instruction->mixes_signs || dtype != t->broadcast->value->type.dtype) return sums;
    ir_value *x = ir_reshape(b, ir_convert(b, side->value, sums->type.dtype),
                             IR_INTS(side->batch, side->free, side->depth));
    if (side->free_stride == 1) /* the loops follow memory */
        x = ir_reduce(b, IR_ADD, ir_transpose(b, x, IR_INTS(0, 2, 1)), IR_INTS(1));
    else
        x = ir_reduce(b, IR_ADD, x, IR_INTS(2));
    x = ir_binary(b, IR_MULTIPLY, x,
                  ir_fill_int(b, x->type, dtype == WF_I8 ? INT8_MIN : -INT8_MIN));
    return ir_binary(b, IR_ADD, sums, ir_broadcast(b, x, ir_shape(sums->type), IR_INTS(0, 2)));
}

static ir_value *build_tiles(ir_builder *b, const tiling *t, const codegen_target *target) {
    bool by_panel = should_split_by_panel(t, &target->costs.tile);
    bool packs = packs_rows(t, &target->costs.tile);
    int64_t items[TILING_ITEMS] = {[TILING_BY_PANEL] = by_panel,
                                   [TILING_SKIPS] = skipped_by(t),
                                   [TILING_PACKS_ROWS] = packs && !by_panel,
                                   [TILING_UNPACKS_RIGHT] = !t->packs && unpacks_across(t->vector)};
    /* Each block of panels would pack the rows again, so they are transposed once instead. */
    ir_value *lhs = broadcast_side(b, t, packs && by_panel, items);
    ir_value *rhs = vector_side(b, t, lhs->type.dims[3]);
    return without_bias(b, t, build_contract(b, t, lhs, rhs, items, target));
}

static tiling quicker(tiling a, tiling b) {
    return b.cycles < a.cycles ? b : a;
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
    if (!narrow || first->depth < SHORTEST_READ_RUN) return best;
    return quicker(best, best_tiling(first, second, narrow, target));
}

ir_value *cpu_tile(ir_builder *b, const contraction_operand sides[2], const codegen_target *target,
                   bool transposed_next, bool allows_tf32) {
    (void)allows_tf32;
    const tile_costs *costs = &target->costs.tile;
    tiling plain = best_in_order(&sides[0], &sides[1], target);
    tiling swapped = best_in_order(&sides[1], &sides[0], target);
    /* Swapping the operands transposes the result, which adds a transposition or saves one. */
    double transposing =
        (double)sides[0].free * (double)sides[1].free / costs->transposed_results_a_cycle;
    swapped.cycles += transposed_next ? -transposing : transposing;
    bool swaps =
        swapped.cycles < plain.cycles * costs->swap_factor && !sides[0].wants_lower_triangle;
    tiling t = swaps ? swapped : plain;

    contraction_operand factors[] = {*t.broadcast, *t.vector};
    for (int i = 0; i < 2 && !t.instruction->mixes_signs; i++)
        factors[i] = converted_operand(b, factors[i], t.instruction->in);
    t.broadcast = &factors[0];
    t.vector = &factors[1];
    ir_value *result = t.is_of_dots ? build_dots(b, &t, target) : build_tiles(b, &t, target);
    return swaps ? ir_transpose(b, result, IR_INTS(0, 2, 1)) : result;
}
