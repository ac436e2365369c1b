/* Lowering of contractions. One with a single row or column, or hardly any work, is a product and a
 * sum. A deep one with a small result is cut into parts. All else is tiled. */
#include "codegen/lower/lower.h"

#include "codegen/lower/operand.h"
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
    return target_matrix_instruction(target, operand, wide, false) ? operand : wide;
}

/* A dimension of the product of two operands: where it is in each, or -1. */
typedef struct {
    int in[2];
    int64_t size, stride;
    bool is_summed;
} product_dimension;

/* Batch, left free, right free and summed dimensions, leaving out those of size 1. */
static int list_dimensions(const contraction_operand sides[2], product_dimension *list) {
    int count = 0;
    int larger = sides[1].free > sides[0].free;
    for (int pass = 0; pass < 3; pass++) {
        const contraction_operand *own = &sides[pass == 1];
        for (int d = 0; d < own->value->type.rank; d++) {
            bool is_batch = d < own->batch_rank;
            bool is_summed = d >= own->batch_rank + own->free_rank;
            if (own->value->type.dims[d] == 1 || is_summed != (pass == 2) || (is_batch && pass))
                continue;
            product_dimension next = {{-1, -1}, own->value->type.dims[d], 0, is_summed};
            next.in[pass == 1] = d;
            if (is_batch) next.in[1] = d;
            if (is_summed) next.in[1] = d - sides[0].free_rank + sides[1].free_rank;
            /* The smaller side's own dimensions go just outside the summed ones. */
            next.stride = next.in[larger] < 0 ? sides[larger].depth_run - 1
                                              : llabs(sides[larger].strides[next.in[larger]]);
            list[count++] = next;
        }
    }
    return count;
}

static ir_value *spread(ir_builder *b, const contraction_operand *side, int which,
                        const product_dimension *list, const int *order, int count) {
    int64_t shape[WF_MAX_RANK];
    int64_t sizes[WF_MAX_RANK];
    int64_t places[WF_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < count; i++) shape[i] = list[order[i]].size;
    for (int d = 0; d < side->value->type.rank; d++)
        for (int i = 0; i < count; i++) {
            if (list[order[i]].in[which] != d) continue;
            sizes[rank] = shape[i];
            places[rank++] = i;
        }
    ir_value *x = ir_convert(b, side->value,
                             accumulator_dtype(side->value->type.dtype, side->value->type.dtype));
    x = ir_reshape(b, x, (ir_ints){rank, sizes});
    return ir_broadcast(b, x, (ir_ints){count, shape}, (ir_ints){rank, places});
}

/* The side that is a few vectors, each of which is best multiplied along the other side's rows; or
 * -1. A register tile would leave lanes idle, or have to transpose the large side. */
static int few_vectors(const contraction_operand sides[2], const codegen_target *target) {
    const lowering_costs *costs = &target->costs.lowering;
    for (int i = 0; i < 2; i++) {
        const contraction_operand *other = &sides[!i];
        bool are_few = sides[i].free > 1 && sides[i].free <= costs->few_vectors;
        bool has_long_rows = other->is_direct && other->depth_stride == 1 &&
                             other->depth_run >= costs->few_vectors_least_depth;
        if (are_few && has_long_rows && other->free >= costs->few_vectors_least_rows) return i;
    }
    return -1;
}

/* Where one operand is a vector, or a few, the loops follow the other through memory. */
static ir_value *multiply_and_sum(ir_rewriter *rewriter, const contraction_operand sides[2],
                                  const product_dimension *list, int count, int few) {
    ir_builder *b = rewriter->builder;
    bool by_stride =
        few >= 0 || ((sides[0].free == 1 || sides[1].free == 1) &&
                     (sides[sides[0].free == 1].is_direct || sides[sides[0].free == 1].is_widened));
    int order[WF_MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        int at = i;
        for (; by_stride && at && list[order[at - 1]].stride < list[i].stride; at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
    ir_value *left = spread(b, &sides[0], 0, list, order, count);
    ir_value *product =
        ir_binary(b, IR_MULTIPLY, left, spread(b, &sides[1], 1, list, order, count));
    int64_t summed[WF_MAX_RANK];
    int64_t back[WF_MAX_RANK];
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (list[order[i]].is_summed)
            summed[i - kept] = i;
        else
            back[order[i]] = kept++;
    }
    return ir_transpose(b, lower_sum(rewriter, product, (ir_ints){count - kept, summed}),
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
    enum { DEEP = 2048, SHALLOWEST_PART = 256, MOST_TRIES = 4096 };
    int64_t narrow = min_i64(sides[0].free, sides[1].free);
    int64_t depth = sides[0].depth;
    if (depth < DEEP || depth / 8 < max_i64(sides[0].free, sides[1].free) || sides[0].batch >= 8)
        return 1;
    if (sides[0].value->type.rank == WF_MAX_RANK || sides[1].value->type.rank == WF_MAX_RANK)
        return 1;
    int64_t fitting =
        target->costs.lowering.depth_part_bytes / dtype_size(sides[0].value->type.dtype) / narrow;
    int64_t part = max_i64(max_i64(min_i64(fitting, depth / 8), 4 * narrow), SHALLOWEST_PART);
    int64_t size = sides[0].value->type.dims[sides[0].batch_rank + sides[0].free_rank];
    int64_t parts = clamp_i64(depth / part, 1, size);
    for (int64_t divisor = parts; divisor < parts + min_i64(parts, MOST_TRIES); divisor++)
        if (size % divisor == 0) return divisor;
    return parts;
}

/* Elements [start, start + parts * length) of the outermost contracted dimension, with the parts as
 * one more batch dimension. */
static contraction_operand in_parts(ir_builder *b, const contraction_operand *side, int64_t start,
                                    int64_t parts, int64_t length, const codegen_target *target) {
    int along = side->batch_rank + side->free_rank;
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
    int64_t size = sides[0].value->type.dims[sides[0].batch_rank + sides[0].free_rank];
    ir_value *total = NULL;
    /* The second round, if there is one, takes what is left over. */
    for (int64_t start = 0; start < size; parts = 1) {
        int64_t length = (size - start) / parts;
        contraction_operand cut[2];
        for (int i = 0; i < 2; i++) cut[i] = in_parts(b, &sides[i], start, parts, length, target);
        ir_value *x = target->schedule->tile(b, cut, target, false, allow_tf32);
        x = lower_sum(
            rewriter,
            ir_reshape(b, x, IR_INTS(sides[0].batch, parts, sides[0].free, sides[1].free)),
            IR_INTS(1));
        total = total ? ir_binary(b, IR_ADD, total, x) : x;
        start += parts * length;
    }
    return total;
}

ir_value *lower_contraction(ir_rewriter *rewriter, ir_value *lhs, ir_value *rhs,
                            const ir_ints *attrs, wf_dtype result, bool transposed_next) {
    enum { MOST_UNTILED_RESULTS = 16, MOST_UNTILED_DEPTH = 4 };
    ir_builder *b = rewriter->builder;
    const codegen_target *target = target_of(rewriter);
    wf_dtype dtype = factor_dtype(target, lhs->type.dtype, result);
    contraction_operand sides[2] = {
        describe_operand(b, ir_convert(b, lhs, dtype), attrs[DOT_LHS_BATCH],
                         attrs[DOT_LHS_CONTRACT], target),
        describe_operand(b, ir_convert(b, rhs, dtype), attrs[DOT_RHS_BATCH],
                         attrs[DOT_RHS_CONTRACT], target)};
    product_dimension list[2 * WF_MAX_RANK];
    int count = list_dimensions(sides, list);
    int few = few_vectors(sides, target);
    if (few >= 0) sides[few].value = build_store(b, sides[few].value);
    bool is_thin = few >= 0 || sides[0].free == 1 || sides[1].free == 1 ||
                   sides[0].depth <= MOST_UNTILED_DEPTH ||
                   sides[0].free <= MOST_UNTILED_RESULTS / sides[1].free;
    bool allow_tf32 = attrs[DOT_ALLOW_TF32].at[0];
    int64_t parts = depth_parts(sides, target);
    ir_value *product =
        is_thin && count <= WF_MAX_RANK ? multiply_and_sum(rewriter, sides, list, count, few)
        : parts > 1                     ? contract_in_parts(rewriter, sides, parts, allow_tf32)
                    : target->schedule->tile(b, sides, target, transposed_next, allow_tf32);

    int64_t dims[2 * WF_MAX_RANK];
    int rank = 0;
    for (int d = 0; d < sides[0].batch_rank + sides[0].free_rank; d++)
        dims[rank++] = sides[0].value->type.dims[d];
    for (int d = 0; d < sides[1].free_rank; d++)
        dims[rank++] = sides[1].value->type.dims[sides[1].batch_rank + d];
    return ir_convert(b, ir_reshape(b, product, (ir_ints){rank, dims}), result);
}

bool lower_dot(ir_rewriter *rewriter, const ir_node *node, ir_values operands, ir_value **results) {
    const ir_value *old = node->results.at[0];
    bool transposed_next = ((const lowering *)rewriter->user)->is_transposed_next[old->id];
    results[0] = lower_contraction(rewriter, operands.at[0], operands.at[1], node->attrs,
                                   old->type.dtype, transposed_next);
    return true;
}
