/* Lowering of contractions. One with a single row or column, or hardly any work, is a product and a
 * sum. A deep one with a small result is cut into parts. All else is tiled. */
#include "codegen/lower/lower.h"

#include "codegen/lower/operand.h"
#include "codegen/lower/scaled_integers.h"
#include "codegen/schedule.h"
#include "support/integer.h"

#include <stdlib.h>

wf_dtype accumulator_dtype(wf_dtype operand, wf_dtype result) {
    bool is_wide = dtype_size(result) == 8 || operand == WF_F64;
    if (dtype_is(result, KIND_FLOAT) || dtype_is(operand, KIND_FLOAT))
        return is_wide ? WF_F64 : WF_F32;
    return is_wide ? WF_I64 : WF_I32;
}

wf_dtype factor_dtype(const codegen_target *target, wf_dtype operand, wf_dtype result) {
    wf_dtype wide = accumulator_dtype(operand, result);
    return target_narrow_instruction(target, operand, operand, wide) ? operand : wide;
}

/* What was widened to make x, if that changed no number; or else x. */
static ir_value *before_widening(ir_builder *b, ir_value *x) {
    if (ir_is(x, IR_TRANSPOSE)) {
        ir_value *inner = x->node->operands.at[0], *narrow = before_widening(b, inner);
        return narrow == inner ? x : ir_transpose(b, narrow, x->node->attrs[TRANSPOSE_PERMUTATION]);
    }
    if (!ir_is(x, IR_CONVERT)) return x;
    ir_value *source = x->node->operands.at[0];
    wf_dtype from = source->type.dtype, to = x->type.dtype;
    bool is_exact = dtype_is(from, KIND_FLOAT) ? dtype_is(to, KIND_FLOAT)
                                               : dtype_is(to, KIND_SIGNED) || dtype_size(to) >= 4;
    return is_exact && dtype_size(from) < dtype_size(to) ? source : x;
}

/* The operands in the types that they are multiplied in. */
static void choose_factors(ir_builder *b, ir_value *factors[2], wf_dtype result,
                           const codegen_target *target) {
    wf_dtype given = factors[0]->type.dtype, dtype = factor_dtype(target, given, result);
    ir_value *narrow[] = {before_widening(b, factors[0]), before_widening(b, factors[1])};
    /* Tensor cores round their sums otherwise than multiply-adds do. */
    const matrix_instruction *instruction = target_narrow_instruction(
        target, narrow[0]->type.dtype, narrow[1]->type.dtype, accumulator_dtype(given, result));
    bool are_like_integers =
        dtype_is(given, KIND_INTEGER) && narrow[0]->type.dtype == narrow[1]->type.dtype;
    bool narrows = instruction && (target_has(target, HAS_SIMD) || are_like_integers);
    for (int i = 0; i < 2; i++) factors[i] = narrows ? narrow[i] : ir_convert(b, factors[i], dtype);
}

enum { LEFT, RIGHT, ABSENT = -1 };

/* A dimension of the elementwise product of the two operands. */
typedef struct {
    int in[2]; /* which dimension it is of each side, or ABSENT */
    int64_t size;
    int64_t stride; /* in the memory of the larger side */
    bool is_summed;
} product_dimension;

/* Batch, left free, right free and summed dimensions, leaving out those of size 1. */
typedef struct {
    int count;
    product_dimension at[2 * WF_MAX_RANK];
} product_shape;

static void add_dimension(product_shape *shape, const contraction_operand sides[2], int in_left,
                          int in_right, bool is_summed) {
    product_dimension next = {{in_left, in_right}, .is_summed = is_summed};
    int owner = in_left == ABSENT ? RIGHT : LEFT;
    next.size = sides[owner].value->type.dims[next.in[owner]];
    int larger = sides[RIGHT].free > sides[LEFT].free ? RIGHT : LEFT;
    if (next.in[larger] == ABSENT) /* it goes just outside the summed dimensions */
        next.stride = sides[larger].depth_run - 1;
    else
        next.stride = llabs(sides[larger].strides[next.in[larger]]);
    if (next.size != 1) shape->at[shape->count++] = next;
}

static int first_contracted(const contraction_operand *side) {
    return side->batch_rank + side->free_rank;
}

static product_shape shape_of_product(const contraction_operand sides[2]) {
    product_shape shape = {0};
    int batch_rank = sides[LEFT].batch_rank;
    int left_end = first_contracted(&sides[LEFT]), right_end = first_contracted(&sides[RIGHT]);
    for (int d = 0; d < batch_rank; d++) add_dimension(&shape, sides, d, d, false);
    for (int d = batch_rank; d < left_end; d++) add_dimension(&shape, sides, d, ABSENT, false);
    for (int d = batch_rank; d < right_end; d++) add_dimension(&shape, sides, ABSENT, d, false);
    for (int i = 0; left_end + i < sides[LEFT].value->type.rank; i++)
        add_dimension(&shape, sides, left_end + i, right_end + i, true);
    return shape;
}

/* One side, broadcast to the product's dimensions in that order. */
static ir_value *spread(ir_builder *b, const contraction_operand sides[2], int which,
                        const product_shape *product, const int *order) {
    const contraction_operand *side = &sides[which];
    int64_t shape[WF_MAX_RANK];
    int64_t sizes[WF_MAX_RANK];
    int64_t places[WF_MAX_RANK];
    int rank = 0;
    EACH (i, *product) shape[i] = product->at[order[i]].size;
    for (int d = 0; d < side->value->type.rank; d++)
        EACH (i, *product) {
            if (product->at[order[i]].in[which] != d) continue;
            sizes[rank] = shape[i];
            places[rank++] = i;
        }
    wf_dtype dtype = side->value->type.dtype;
    ir_value *x = ir_convert(b, side->value, accumulator_dtype(dtype, dtype));
    x = ir_reshape(b, x, (ir_ints){rank, sizes});
    return ir_broadcast(b, x, (ir_ints){product->count, shape}, (ir_ints){rank, places});
}

/* Whether one side is a vector, and the other has rows that the target's kernel is to unpack. */
static bool is_narrow_matrix_by_vector(const contraction_operand sides[2],
                                       const codegen_target *target) {
    const lowering_costs *costs = &target->costs.lowering;
    const contraction_operand *matrix = &sides[sides[LEFT].free == 1 ? RIGHT : LEFT];
    if (!costs->narrow_rows || matrix->free < costs->narrow_rows ||
        matrix->depth < costs->narrow_row_elements)
        return false;
    if (matrix->unpacking.lanes) return matrix->unpacking.is_along_depth;
    bool is_narrow = matrix->is_widened || dtype_size(matrix->value->type.dtype) < 4;
    return is_narrow && matrix->depth_stride == 1 && matrix->depth_run == matrix->depth;
}

/* Whether one side is a vector, and the other a matrix from memory that tiles can stream. A loop
 * of products and sums is kept where it may share its pass with the matrix's other readers. */
static bool is_vector_by_wide_matrix(const contraction_operand sides[2], product_use use,
                                     const codegen_target *target) {
    const target_costs *costs = &target->costs;
    int which = sides[LEFT].free == 1 ? RIGHT : LEFT;
    const contraction_operand *matrix = &sides[which];
    bool is_unpacked = matrix->unpacking.lanes && !matrix->unpacking.is_along_depth;
    bool is_plain = (matrix->is_direct || matrix->is_widened) && matrix->batch == 1 &&
                    matrix->free_stride == 1 && matrix->free_run == matrix->free &&
                    matrix->depth_run == matrix->depth && (is_unpacked || !matrix->is_computed);
    bool is_narrow = is_unpacked || matrix->is_widened || dtype_size(matrix->value->type.dtype) < 4;
    if (is_narrow && target->vector_bytes < costs->lowering.streamed_narrow_vector_bytes)
        return false;
    int64_t least_bytes =
        matrix->is_invariant ? costs->tile.packed_once_bytes : costs->tile.streamed_panels_bytes;
    return costs->lowering.streamed_columns && matrix->free >= costs->lowering.streamed_columns &&
           matrix->depth >= costs->lowering.streamed_depth && is_plain &&
           use.is_only_reader[which] && ir_bytes(matrix->value->type) > least_bytes;
}

/* Whether one side is a vector, and the other is large and of a type that a matrix instruction
 * takes. Filling out the vector costs less than widening each element of the matrix. */
static bool is_vector_by_packed_matrix(const contraction_operand sides[2],
                                       const codegen_target *target) {
    const contraction_operand *matrix = &sides[sides[LEFT].free == 1 ? RIGHT : LEFT];
    wf_dtype dtype = matrix->value->type.dtype;
    int64_t least = target->costs.lowering.tensor_vector_elements;
    return least && matrix->free * matrix->depth >= least &&
           matrix->free * matrix->free >= matrix->depth &&
           target_narrow_instruction(target, dtype, dtype, accumulator_dtype(dtype, dtype));
}

/* Whether one side is a vector, and the other's strides say how it is read. */
static bool is_strided_matrix_by_vector(const contraction_operand sides[2]) {
    if (sides[LEFT].free != 1 && sides[RIGHT].free != 1) return false;
    const contraction_operand *matrix = &sides[sides[LEFT].free == 1 ? RIGHT : LEFT];
    return matrix->is_direct || matrix->is_widened;
}

/* With `by_stride`, the loops follow the larger side through memory. */
static ir_value *multiply_and_sum(ir_rewriter *rewriter, const contraction_operand sides[2],
                                  const product_shape *shape, bool by_stride) {
    ir_builder *b = rewriter->builder;
    int order[WF_MAX_RANK] = {0};
    EACH (i, *shape) {
        int at = i;
        for (; by_stride && at && shape->at[order[at - 1]].stride < shape->at[i].stride; at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
    ir_value *left = spread(b, sides, LEFT, shape, order);
    ir_value *product = ir_binary(b, IR_MULTIPLY, left, spread(b, sides, RIGHT, shape, order));
    int64_t summed[WF_MAX_RANK];
    int64_t back[WF_MAX_RANK];
    int kept = 0;
    EACH (i, *shape) {
        if (shape->at[order[i]].is_summed)
            summed[i - kept] = i;
        else
            back[order[i]] = kept++;
    }
    return ir_transpose(b, lower_sum(rewriter, product, (ir_ints){shape->count - kept, summed}),
                        (ir_ints){kept, back});
}

static ir_ints run_of(arena *memory, int first, int count) {
    int64_t *items = NEW_ARRAY(memory, int64_t, count + 1);
    for (int i = 0; i < count; i++) items[i] = first + i;
    return (ir_ints){count, items};
}

/* How many parts of the outermost contracted dimension to multiply separately. A small result of a
 * great depth has no other way to keep its operands in cache, or to occupy several threads. */
static int64_t depth_parts(const contraction_operand sides[2], const codegen_target *target) {
    enum {
        DEEP = 2048,
        SHALLOWEST_PART = 256,
        PARTS_TO_SHARE = 8,   /* among threads, which as many batches or wide sides would occupy */
        DEPTH_OVER_WIDTH = 4, /* of a part, at least, or its result would outweigh its operands */
        MOST_TRIES = 4096,    /* at a count that leaves nothing over */
    };
    int64_t narrow = min_i64(sides[LEFT].free, sides[RIGHT].free);
    int64_t depth = sides[LEFT].depth;
    if (depth < DEEP || depth / PARTS_TO_SHARE < max_i64(sides[LEFT].free, sides[RIGHT].free) ||
        sides[LEFT].batch >= PARTS_TO_SHARE)
        return 1;
    if (sides[LEFT].value->type.rank == WF_MAX_RANK || sides[RIGHT].value->type.rank == WF_MAX_RANK)
        return 1;
    int64_t fitting = target->costs.lowering.depth_part_bytes /
                      dtype_size(sides[LEFT].value->type.dtype) / narrow;
    int64_t part =
        max_i64(max_i64(min_i64(fitting, depth / PARTS_TO_SHARE), DEPTH_OVER_WIDTH * narrow),
                SHALLOWEST_PART);
    int64_t size = sides[LEFT].value->type.dims[first_contracted(&sides[LEFT])];
    int64_t parts = clamp_i64(depth / part, 1, size);
    for (int64_t divisor = parts; divisor < parts + min_i64(parts, MOST_TRIES); divisor++)
        if (size % divisor == 0) return divisor;
    return parts;
}

/* Elements [start, start + parts * length) of the outermost contracted dimension, with the parts as
 * one more batch dimension. */
static contraction_operand in_parts(ir_builder *b, const contraction_operand *side, int64_t start,
                                    int64_t parts, int64_t length, const codegen_target *target) {
    int along = first_contracted(side);
    ir_type type = side->value->type;
    int64_t dims[WF_MAX_RANK];
    for (int d = 0; d < type.rank; d++) dims[d + (d >= along)] = type.dims[d];
    dims[along] = parts;
    dims[along + 1] = length;
    ir_value *x =
        ir_reshape(b, ir_slice_along(b, side->value, along, start, start + parts * length),
                   (ir_ints){type.rank + 1, dims});
    int64_t batch[WF_MAX_RANK];
    for (int d = 0; d < side->batch_rank; d++) batch[d] = d;
    batch[side->batch_rank] = along;
    return describe_operand(b, x, (ir_ints){side->batch_rank + 1, batch},
                            run_of(b->module->memory, along + 1, type.rank - along), target);
}

static ir_value *contract_in_parts(ir_rewriter *rewriter, const contraction_operand sides[2],
                                   int64_t parts, bool allow_tf32) {
    ir_builder *b = rewriter->builder;
    const codegen_target *target = target_of(rewriter);
    int64_t size = sides[LEFT].value->type.dims[first_contracted(&sides[LEFT])];
    ir_value *total = NULL;
    /* The second round, if there is one, takes what is left over. */
    for (int64_t start = 0; start < size; parts = 1) {
        int64_t length = (size - start) / parts;
        contraction_operand cut[2];
        for (int i = 0; i < 2; i++) {
            cut[i] = in_parts(b, &sides[i], start, parts, length, target);
            cut[i].wants_lower_triangle = sides[i].wants_lower_triangle;
            cut[i].is_constant = sides[i].is_constant;
        }
        ir_value *x = target->schedule->tile(b, cut, target, false, allow_tf32);
        x = lower_sum(
            rewriter,
            ir_reshape(b, x,
                       IR_INTS(sides[LEFT].batch, parts, sides[LEFT].free, sides[RIGHT].free)),
            IR_INTS(1));
        total = total ? ir_binary(b, IR_ADD, total, x) : x;
        start += parts * length;
    }
    return total;
}

/* What x is a transposition of, and which of its dimensions each of x's is. */
static const ir_value *before_transposing(const ir_value *x, ir_dims *order) {
    *order = ir_dims_range(0, x->type.rank);
    for (; ir_is(x, IR_TRANSPOSE) || ir_is(x, IR_CONVERT); x = x->node->operands.at[0]) {
        if (ir_is(x, IR_TRANSPOSE))
            EACH (d, *order) order->at[d] = x->node->attrs[TRANSPOSE_PERMUTATION].at[order->at[d]];
        else if (dtype_size(x->type.dtype) <= dtype_size(x->node->operands.at[0]->type.dtype) ||
                 !dtype_is(x->node->operands.at[0]->type.dtype, KIND_FLOAT))
            break;
    }
    return x;
}

/* Whether the result is its own transpose, and large enough that computing half repays the copy. */
static bool should_mirror(const contraction_operand sides[2], const codegen_target *target) {
    int64_t least = target->costs.lowering.mirrored_side_elements;
    if (!least || sides[LEFT].free < least || sides[LEFT].depth < least) return false;
    ir_dims left, right;
    return before_transposing(sides[LEFT].value, &left) ==
               before_transposing(sides[RIGHT].value, &right) &&
           ir_ints_equal(ir_dims_view(&left), ir_dims_view(&right));
}

/* [batch, n, n], with the upper triangle taken from the lower. */
static ir_value *mirrored(ir_builder *b, ir_value *x) {
    ir_type positions = ir_tensor(WF_I32, ir_shape(x->type));
    ir_value *is_lower = ir_compare(b, IR_GE, ir_iota(b, positions, 1), ir_iota(b, positions, 2));
    return ir_select(b, is_lower, x, ir_transpose(b, x, IR_INTS(0, 2, 1)));
}

/* Gives [batch, left free, right free], or another shape with the elements in that order. */
static ir_value *multiply_sides(ir_rewriter *rewriter, contraction_operand sides[2],
                                wf_dtype result, product_use use, bool allow_tf32) {
    enum { MOST_UNTILED_RESULTS = 16, MOST_UNTILED_DEPTH = 4 };
    ir_builder *b = rewriter->builder;
    const codegen_target *target = target_of(rewriter);
    product_shape shape = shape_of_product(sides);
    bool has_vector = sides[LEFT].free == 1 || sides[RIGHT].free == 1;
    bool suits_kernel = is_vector_by_packed_matrix(sides, target) ||
                        is_narrow_matrix_by_vector(sides, target) ||
                        is_vector_by_wide_matrix(sides, use, target);
    bool is_thin = (has_vector && !suits_kernel) || sides[LEFT].depth <= MOST_UNTILED_DEPTH ||
                   sides[LEFT].free <= MOST_UNTILED_RESULTS / sides[RIGHT].free;
    if (is_thin && shape.count <= WF_MAX_RANK)
        return multiply_and_sum(rewriter, sides, &shape, is_strided_matrix_by_vector(sides));
    if (target->schedule->multiply)
        return target->schedule->multiply(rewriter, sides, result, use.transposed_next, allow_tf32);

    take_out_scales(b, sides, target);
    if (sides[LEFT].scales)
        return target->schedule->tile(b, sides, target, use.transposed_next, false);
    bool mirrors = should_mirror(sides, target);
    sides[LEFT].wants_lower_triangle = sides[RIGHT].wants_lower_triangle = mirrors;
    int64_t parts = depth_parts(sides, target);
    ir_value *product =
        parts > 1 ? contract_in_parts(rewriter, sides, parts, allow_tf32)
                  : target->schedule->tile(b, sides, target, use.transposed_next, allow_tf32);
    return mirrors ? mirrored(b, product) : product;
}

ir_value *lower_contraction(ir_rewriter *rewriter, ir_value *lhs, ir_value *rhs,
                            const ir_ints *attrs, wf_dtype result, product_use use) {
    ir_builder *b = rewriter->builder;
    const codegen_target *target = target_of(rewriter);
    ir_value *factors[] = {lhs, rhs};
    choose_factors(b, factors, result, target);
    contraction_operand sides[2] = {
        describe_operand(b, factors[LEFT], attrs[DOT_LHS_BATCH], attrs[DOT_LHS_CONTRACT], target),
        describe_operand(b, factors[RIGHT], attrs[DOT_RHS_BATCH], attrs[DOT_RHS_CONTRACT], target)};
    for (int i = 0; i < 2; i++) {
        bool is_widened = dtype_size(factors[i]->type.dtype) > dtype_size(lhs->type.dtype);
        sides[i].is_constant = use.is_constant[i] && !is_widened;
        sides[i].is_padded = use.is_padded[i];
    }
    int64_t dims[2 * WF_MAX_RANK];
    int rank = 0;
    for (int d = 0; d < first_contracted(&sides[LEFT]); d++)
        dims[rank++] = sides[LEFT].value->type.dims[d];
    for (int d = 0; d < sides[RIGHT].free_rank; d++)
        dims[rank++] = sides[RIGHT].value->type.dims[sides[RIGHT].batch_rank + d];
    ir_value *product = multiply_sides(rewriter, sides, result, use, attrs[DOT_ALLOW_TF32].at[0]);
    return ir_convert(b, ir_reshape(b, product, (ir_ints){rank, dims}), result);
}

static bool has_one_reader(const ir_value *old, const int *uses) {
    while (uses[old->id] == 1 && (ir_is(old, IR_TRANSPOSE) || ir_is(old, IR_RESHAPE)))
        old = old->node->operands.at[0];
    return uses[old->id] == 1;
}

static bool has_padded_rows(const lowering *state, const ir_node *dot, int side) {
    const ir_value *old = dot->operands.at[side];
    ir_ints batch = dot->attrs[side == LEFT ? DOT_LHS_BATCH : DOT_RHS_BATCH];
    ir_ints contracted = dot->attrs[side == LEFT ? DOT_LHS_CONTRACT : DOT_RHS_CONTRACT];
    for (int d = 0; d < old->type.rank; d++) {
        bool is_free = ir_ints_find(batch, d) < 0 && ir_ints_find(contracted, d) < 0;
        if (is_free && seems_padded(state->old, state->origins, old, d)) return true;
    }
    return false;
}

/* Whether the right side is the same for each of the leading batches, as PyTorch writes weights. */
static bool repeats_right_side(const ir_node *dot, const ir_value *right) {
    ir_ints batch = dot->attrs[DOT_LHS_BATCH];
    if (!batch.count || !ir_is(right, IR_BROADCAST) ||
        !ir_is(dot->operands.at[RIGHT], IR_BROADCAST))
        return false;
    ir_dims leading = ir_dims_range(0, batch.count);
    ir_dims rest = ir_dims_range(batch.count, right->type.rank);
    return ir_ints_equal(batch, ir_dims_view(&leading)) &&
           ir_ints_equal(batch, dot->attrs[DOT_RHS_BATCH]) &&
           ir_ints_equal(right->node->attrs[BROADCAST_DIMENSIONS], ir_dims_view(&rest));
}

/* Those batches are then more rows. */
static bool lower_as_one_product(ir_rewriter *rewriter, const ir_node *dot, ir_values operands,
                                 ir_value **results) {
    ir_dims contracted = ir_dims_of(dot->attrs[DOT_RHS_CONTRACT]);
    EACH (i, contracted) contracted.at[i] -= dot->attrs[DOT_RHS_BATCH].count;
    ir_ints attrs[DOT_ATTRS] = {[DOT_LHS_CONTRACT] = dot->attrs[DOT_LHS_CONTRACT],
                                [DOT_RHS_CONTRACT] = ir_dims_view(&contracted),
                                [DOT_ALLOW_TF32] = dot->attrs[DOT_ALLOW_TF32]};
    ir_node plain = *dot;
    plain.attrs = attrs;
    plain.operands =
        IR_VALUES(dot->operands.at[LEFT], dot->operands.at[RIGHT]->node->operands.at[0]);
    ir_value *right = operands.at[RIGHT]->node->operands.at[0];
    return lower_dot(rewriter, &plain, IR_VALUES(operands.at[LEFT], right), results);
}

bool lower_dot(ir_rewriter *rewriter, const ir_node *node, ir_values operands, ir_value **results) {
    if (repeats_right_side(node, operands.at[RIGHT]))
        return lower_as_one_product(rewriter, node, operands, results);
    const lowering *state = rewriter->user;
    const ir_value *old = node->results.at[0];
    product_use use = {state->is_transposed_next[old->id]};
    EACH (i, operands) {
        use.is_only_reader[i] = has_one_reader(node->operands.at[i], state->uses);
        use.is_constant[i] = can_be_kept(state->origins, node->operands.at[i]);
        use.is_padded[i] = has_padded_rows(state, node, i);
    }
    results[0] = lower_contraction(rewriter, operands.at[0], operands.at[1], node->attrs,
                                   old->type.dtype, use);
    return true;
}
