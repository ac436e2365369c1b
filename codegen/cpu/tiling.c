/* Writes a weft.contract. One operand's elements are broadcast from where they lie, and the other
 * is read as vectors from panels, which are packed unless they are well placed already. A cost
 * model chooses which operand is which, and the register tile. */
#include "codegen/cpu/tiling.h"

#include "codegen/lower/lower.h"
#include "support/integer.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const contraction_operand *broadcast, *vector;
    int64_t rows, width; /* of the register tile */
    bool packs;
    double cycles;
} tiling;

static int64_t element_bytes(const contraction_operand *side) {
    return dtype_size(side->value->type.dtype);
}

/* From one step of the depth to the next. */
static int64_t depth_stride_bytes(const contraction_operand *side) {
    return llabs(side->depth_stride) * element_bytes(side);
}

/* Of one batch. */
static double matrix_bytes(const contraction_operand *side) {
    return (double)side->depth * (double)side->free * (double)element_bytes(side);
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
    if (!is_contiguous || !(v->is_direct || v->is_widened)) return true;
    if (has_few_rows(t) && !is_packed_once(v, costs)) return false;
    if (v->is_widened) return true;
    bool is_one_panel = llabs(v->depth_stride) <= t->width && v->free % t->width == 0;
    if (is_one_panel) return false;
    int64_t stride = depth_stride_bytes(v);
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
    double loading = loads / costs->loads_a_cycle;
    if (matrix_bytes(t->vector) > (double)costs->near_panels_bytes)
        loading = fmax(loading, vectors * costs->far_vector_cycles);
    return fmax(fmax(multiplying, loading), costs->multiply_add_latency_cycles);
}

static double packing_cycles(const tiling *t, const tile_costs *costs, int64_t lanes) {
    const contraction_operand *v = t->vector;
    if (!t->packs || is_packed_once(v, costs)) return 0;
    double vectors = (double)v->depth * (double)ceil_divide(v->free, lanes);
    if (v->free_stride == 1) return vectors * costs->pack_vector_cycles;
    return vectors * costs->transposing_pack_vector_cycles;
}

/* For one batch. */
static double tiling_cycles(const tiling *t, const tile_costs *costs, int64_t lanes) {
    const contraction_operand *v = t->vector;
    double vectors = (double)ceil_divide(t->width, lanes);
    double one_tile = (double)v->depth * step_cycles(t, costs, vectors) +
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
    return cycles + packing_cycles(t, costs, lanes);
}

/* The sums, a step's vectors, one broadcast element, and without FMA one product. */
static int64_t registers_needed(const codegen_target *target, int64_t rows, int64_t vectors) {
    return rows * vectors + vectors + 1 + !target_has(target, HAS_FMA);
}

static tiling best_tiling(const contraction_operand *broadcast, const contraction_operand *vector,
                          const codegen_target *target) {
    enum { MOST_VECTORS = 8, MOST_ROWS = 12, MOST_ROW_POINTERS = 8, CROWDING_STRIDE = 256 };
    int64_t lanes = tile_instruction(target, vector->value->type.dtype)->n;
    while (lanes / 2 >= vector->free) lanes /= 2;
    /* Rows a power of two apart share a set of the L1 cache. */
    bool has_even_rows =
        broadcast->free_run == broadcast->free && broadcast->free_stride % CROWDING_STRIDE;
    tiling best = {.cycles = INFINITY};
    for (int64_t vectors = 1; vectors <= min_i64(MOST_VECTORS, ceil_divide(vector->free, lanes));
         vectors++)
        for (int64_t rows = 1; rows <= min_i64(MOST_ROWS, broadcast->free); rows++) {
            if (registers_needed(target, rows, vectors) > target->vector_registers) break;
            if (rows > MOST_ROW_POINTERS && !(has_even_rows && broadcast->free % rows == 0))
                continue;
            tiling t = {broadcast, vector, rows, vectors * lanes, false, 0};
            t.packs = needs_packing(&t, target);
            t.cycles = tiling_cycles(&t, &target->costs.tile, lanes);
            if (t.cycles < best.cycles) best = t;
        }
    return best;
}

/* Gives [batch, m, k outer, k inner]. */
static ir_value *broadcast_side(ir_builder *b, const contraction_operand *side, bool copies) {
    enum { SHORTEST_RUN = 6 };
    if (!copies && side->is_direct && side->depth_run >= min_i64(SHORTEST_RUN, side->depth))
        return ir_reshape(
            b, side->value,
            IR_INTS(side->batch, side->free, side->depth / side->depth_run, side->depth_run));
    return ir_reshape(b, build_store(b, side->value),
                      IR_INTS(side->batch, side->free, 1, side->depth));
}

/* Gives [batch, panel, k, panel width]. */
static ir_value *vector_side(ir_builder *b, const tiling *t) {
    const contraction_operand *side = t->vector;
    ir_value *x = side->value;
    /* Packing from scattered columns would be a gather for each vector. */
    bool is_scattered = side->free_run % t->width && side->free_run != side->free;
    if (is_scattered) x = build_store(b, x);
    x = ir_reshape(b, x, IR_INTS(side->batch, side->free, side->depth));
    int64_t panels = ceil_divide(side->free, t->width);
    x = ir_pad_along(b, x, ir_fill_int(b, (ir_type){.dtype = x->type.dtype}, 0), 1, 0,
                     panels * t->width - side->free);
    x = ir_reshape(b, x, IR_INTS(side->batch, panels, t->width, side->depth));
    x = ir_transpose(b, x, IR_INTS(0, 1, 3, 2));
    return t->packs ? build_store(b, x) : x;
}

/* Panels that do not all fit in cache are taken a few at a time, each against every row. But where
 * the rows' side is by far the larger, it matters more to keep its chain of ops in blocks. */
static bool should_split_by_panel(const tiling *t, const tile_costs *costs) {
    enum { FAR_LARGER = 16 }; /* times */
    const contraction_operand *v = t->vector;
    if (v->batch == 1 && has_few_rows(t)) return true;
    double row_bytes =
        (double)element_bytes(v) * (double)t->broadcast->free * (double)max_i64(v->depth, v->free);
    return matrix_bytes(v) > (double)costs->panel_group_bytes &&
           row_bytes < FAR_LARGER * matrix_bytes(v) && v->free > 2 * t->width;
}

/* Walking down columns takes a cache line for each step of the depth. */
static bool packs_rows(const tiling *t, const tile_costs *costs) {
    const contraction_operand *side = t->broadcast;
    bool lies_along_rows = side->is_direct && side->free_stride == 1 &&
                           side->free_run == side->free && side->depth_run == side->depth;
    return lies_along_rows && !has_few_rows(t) &&
           side->depth * depth_stride_bytes(side) > costs->unpacked_span_bytes;
}

ir_value *cpu_tile(ir_builder *b, const contraction_operand sides[2], const codegen_target *target,
                   bool transposed_next, bool allows_tf32) {
    (void)allows_tf32;
    const tile_costs *costs = &target->costs.tile;
    tiling plain = best_tiling(&sides[0], &sides[1], target);
    tiling swapped = best_tiling(&sides[1], &sides[0], target);
    /* Swapping the operands transposes the result, which adds a transposition or saves one. */
    double transposing =
        (double)sides[0].free * (double)sides[1].free / costs->transposed_results_a_cycle;
    swapped.cycles += transposed_next ? -transposing : transposing;
    bool swaps = swapped.cycles < plain.cycles * costs->swap_factor;
    const tiling *t = swaps ? &swapped : &plain;
    bool by_panel = should_split_by_panel(t, costs);
    bool packs = packs_rows(t, costs);
    /* Each block of panels would pack the rows again, so they are transposed once instead. */
    ir_value *lhs = broadcast_side(b, t->broadcast, packs && by_panel);
    ir_value *rhs = vector_side(b, t);
    ir_ints attrs = IR_INTS(t->rows, by_panel, packs && !by_panel);
    ir_type type =
        ir_tensor(lhs->type.dtype, IR_INTS(sides[0].batch, t->broadcast->free, t->vector->free));
    ir_value *result = build_lowered(b, IR_CONTRACT, IR_VALUES(lhs, rhs), &attrs, type);
    return swaps ? ir_transpose(b, result, IR_INTS(0, 2, 1)) : result;
}
