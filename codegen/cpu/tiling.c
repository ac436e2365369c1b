/* Writes a weft.contract. One operand's elements are broadcast from where they lie, and the other
 * is read as vectors from panels, which are packed unless they are well placed already. A cost
 * model chooses which operand is which, and the register tile. */
#include "codegen/lower/lower.h"
#include "codegen/lower/operand.h"

#include "support/integer.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const contraction_operand *broadcast, *vector;
    int64_t rows, width; /* of the register tile */
    bool packs;
    double cycles;
} tiling;

/* A second copy of a very large operand would cost more memory than it is worth. */
static bool is_packed_once(const contraction_operand *side) {
    enum { LARGEST = 16 << 20 };
    return side->is_invariant && ir_bytes(side->value->type) <= LARGEST;
}

static bool needs_packing(const tiling *t, const codegen_target *target) {
    const contraction_operand *v = t->vector;
    bool is_contiguous = v->free_run == v->free && v->free_stride == 1 && v->depth_run == v->depth;
    if (!is_contiguous || !(v->is_direct || v->is_widened)) return true;
    if (t->broadcast->free <= 2 * t->rows && !is_packed_once(v)) return false;
    if (v->is_widened) return true;
    int64_t span = v->depth * llabs(v->depth_stride) * dtype_size(v->value->type.dtype);
    bool is_one_panel = llabs(v->depth_stride) <= t->width && v->free % t->width == 0;
    /* Rows that split cache lines, or that crowd into a few sets, are worth packing sooner. */
    int64_t stride = llabs(v->depth_stride) * dtype_size(v->value->type.dtype);
    bool is_awkward = stride % target->vector_bytes || stride % 512 == 0;
    return !is_one_panel && span > (is_awkward ? target->l1_bytes * 2 / 3 : 2 * target->l1_bytes);
}

/* For one batch, on a core that starts two multiply-adds and two loads a cycle. */
static double tiling_cycles(const tiling *t, const codegen_target *target, int64_t lanes) {
    enum { LATENCY = 4, TILE_OVERHEAD = 30 };
    double vectors = (double)ceil_divide(t->width, lanes);
    double rows = (double)t->rows;
    double step =
        fmax(rows * vectors / 2 + (rows + vectors) / 16, fmax((rows + vectors) / 1.6, LATENCY));
    double panel_bytes =
        (double)(t->vector->depth * t->vector->free) * dtype_size(t->vector->value->type.dtype);
    if (panel_bytes > (double)target->l1_bytes / 2) step = fmax(step, vectors * 2.5);
    double tiles = (double)ceil_divide(t->broadcast->free, t->rows) *
                   (double)ceil_divide(t->vector->free, t->width);
    double cycles = tiles * ((double)t->vector->depth * step + 2 * rows * vectors + TILE_OVERHEAD);
    if (t->broadcast->depth_stride != 1) cycles *= 1.05;
    if (t->vector->free_run % t->width)
        cycles *= t->vector->is_direct && t->vector->free_run == t->vector->free ? 1.01 : 1.2;
    double packed_vectors = (double)t->vector->depth * (double)ceil_divide(t->vector->free, lanes);
    if (t->broadcast->free_stride == 1)
        cycles += (double)t->vector->depth * (double)t->broadcast->free / 3;
    return cycles + (t->packs && !is_packed_once(t->vector)
                         ? packed_vectors * (t->vector->free_stride == 1 ? 4 : 10)
                         : 0);
}

static tiling best_tiling(const contraction_operand *broadcast, const contraction_operand *vector,
                          const codegen_target *target) {
    enum { MOST_VECTORS = 8, MOST_ROWS = 12, MOST_ROW_POINTERS = 8 };
    int64_t lanes = target->vector_bytes / dtype_size(vector->value->type.dtype);
    while (lanes / 2 >= vector->free) lanes /= 2;
    /* Rows a power of two apart share a set of the L1 cache. */
    bool has_even_rows = broadcast->free_run == broadcast->free && broadcast->free_stride % 256;
    tiling best = {.cycles = INFINITY};
    for (int64_t vectors = 1; vectors <= min_i64(MOST_VECTORS, ceil_divide(vector->free, lanes));
         vectors++)
        for (int64_t rows = 1; rows <= min_i64(MOST_ROWS, broadcast->free); rows++) {
            if (rows * vectors + vectors + 1 + !target->has_fma > target->vector_registers) break;
            if (rows > MOST_ROW_POINTERS && !(has_even_rows && broadcast->free % rows == 0))
                continue;
            tiling t = {broadcast, vector, rows, vectors * lanes, false, 0};
            t.packs = needs_packing(&t, target);
            t.cycles = tiling_cycles(&t, target, lanes);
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
static bool should_go_by_panel(const tiling *t, const codegen_target *target) {
    const contraction_operand *v = t->vector;
    double size = dtype_size(v->value->type.dtype);
    double panel_bytes = size * (double)v->depth * (double)v->free;
    double row_bytes = size * (double)t->broadcast->free * (double)max_i64(v->depth, v->free);
    if (v->batch == 1 && t->broadcast->free <= 2 * t->rows) return true;
    return panel_bytes > (double)target->l2_bytes / 2 && row_bytes < 16 * panel_bytes &&
           v->free > 2 * t->width;
}

/* Walking down columns takes a cache line for each step of the depth. */
static bool packs_rows(const tiling *t, const codegen_target *target) {
    const contraction_operand *side = t->broadcast;
    int64_t span = side->depth * llabs(side->depth_stride) * dtype_size(side->value->type.dtype);
    return side->is_direct && side->free_stride == 1 && side->free_run == side->free &&
           side->depth_run == side->depth && span > 2 * target->l1_bytes &&
           side->free > 2 * t->rows;
}

/* A GPU's kernel stages both operands itself, from wherever they lie. */
static ir_value *contract_on_gpu(ir_builder *b, const contraction_operand *left,
                                 const contraction_operand *right, int64_t allow_tf32) {
    ir_value *lhs = ir_reshape(b, left->value, IR_INTS(left->batch, left->free, 1, left->depth));
    ir_value *rhs =
        ir_reshape(b, right->value, IR_INTS(right->batch, 1, right->free, right->depth));
    ir_ints attrs = IR_INTS(1, false, left->free_stride == 1, right->depth_stride == 1, allow_tf32);
    wf_dtype dtype = accumulator_dtype(lhs->type.dtype, lhs->type.dtype);
    return build_lowered(b, IR_CONTRACT, IR_VALUES(lhs, ir_transpose(b, rhs, IR_INTS(0, 1, 3, 2))),
                         &attrs, ir_tensor(dtype, IR_INTS(left->batch, left->free, right->free)));
}

ir_value *tiled_contraction(ir_builder *b, const contraction_operand sides[2],
                            const codegen_target *target, bool transposed_next,
                            int64_t allow_tf32) {
    if (target->kind == TARGET_PTX && !transposed_next)
        return contract_on_gpu(b, &sides[0], &sides[1], allow_tf32);
    if (target->kind == TARGET_PTX)
        return ir_transpose(b, contract_on_gpu(b, &sides[1], &sides[0], allow_tf32),
                            IR_INTS(0, 2, 1));
    tiling plain = best_tiling(&sides[0], &sides[1], target);
    tiling swapped = best_tiling(&sides[1], &sides[0], target);
    double transposing = (double)sides[0].free * (double)sides[1].free / 2;
    bool swaps =
        swapped.cycles + (transposed_next ? -transposing : transposing) < plain.cycles * 0.97;
    const tiling *t = swaps ? &swapped : &plain;
    bool by_panel = should_go_by_panel(t, target);
    bool packs = packs_rows(t, target);
    /* Each block of panels would pack the rows again, so they are transposed once instead. */
    ir_value *lhs = broadcast_side(b, t->broadcast, packs && by_panel);
    ir_value *rhs = vector_side(b, t);
    ir_ints attrs = IR_INTS(t->rows, by_panel, packs && !by_panel, false, allow_tf32);
    ir_type type =
        ir_tensor(lhs->type.dtype, IR_INTS(sides[0].batch, t->broadcast->free, t->vector->free));
    ir_value *result = build_lowered(b, IR_CONTRACT, IR_VALUES(lhs, rhs), &attrs, type);
    return swaps ? ir_transpose(b, result, IR_INTS(0, 2, 1)) : result;
}
