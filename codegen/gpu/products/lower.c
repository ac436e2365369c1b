/* States a product as the GPU's weft.contract. The kernel reads each factor from wherever it lies,
 * so this decides only which way, whether a copy would repay itself, and whether to cut the depth.
 */
#include "codegen/gpu/products/products.h"

#include "codegen/lower/lower.h"
#include "codegen/math/elementwise.h"
#include "support/integer.h"

#include <stdlib.h>

/* A factor on its way to the kernel. */
typedef struct {
    ir_value *value; /* [batch, free, depth] */
    factor_facts facts;
    bool unpacks;
    bool is_converted; /* from floats, which were computed for it if it `is_computed` */
    bool is_computed;
    bool is_matrix;     /* with one stride along each of the three, and 1 along one */
    bool has_vectors;   /* neighbours along its lines are neighbours in memory */
    bool is_of_windows; /* that overlap, so that a copy would be larger than its source */
} factor;

/* What is found by going back from an operand through cheap ops. */
typedef struct {
    int64_t elements, size; /* of the operand, and of its elements in bytes */
    int visits;
    bool reads_narrow, fails;
} narrow_search;

static void search_narrow(narrow_search *search, const ir_value *x) {
    enum { MOST_VISITS = 100, MOST_PACKED = 8, MOST_OP_COST = 8 };
    if (ir_elements(x->type) < search->elements / MOST_PACKED || ir_is(x, IR_IOTA)) return;
    search->fails |= ++search->visits > MOST_VISITS;
    const ir_node *node = x->node;
    bool is_elementwise = node && ir_class_of(node) == CLASS_ELEMENTWISE;
    if (is_elementwise || (node && ir_class_of(node) == CLASS_LAYOUT)) {
        search->fails |= is_elementwise && elementwise_cost(node) > MOST_OP_COST;
        for (int i = 0; i < node->operands.count && !search->fails; i++)
            search_narrow(search, node->operands.at[i]);
        return;
    }
    bool is_narrow = dtype_is(x->type.dtype, KIND_INTEGER) && !ir_is(x, IR_CONTRACT) &&
                     3 * ir_bytes(x->type) <= 2 * search->elements * search->size;
    search->reads_narrow |= is_narrow;
    search->fails |= !is_narrow && ir_elements(x->type) >= search->elements;
}

/* Whether it is cheaply made from integers that take far less room, as quantised weights are. */
static bool is_unpacked(const contraction_operand *side) {
    ir_type type = side->value->type;
    narrow_search search = {ir_elements(type), dtype_size(type.dtype)};
    if (side->is_computed || side->is_widened) search_narrow(&search, side->value);
    return search.reads_narrow && !search.fails;
}

static bool has_windows(const ir_value *x) {
    while (x->node && x->node->op != IR_VIEW && ir_class_of(x->node) == CLASS_LAYOUT)
        x = x->node->operands.at[0];
    return ir_is(x, IR_VIEW) && ir_elements(x->type) > ir_elements(x->node->operands.at[0]->type);
}

/* The kernel finds out for itself how it can read a factor. This is a forecast, from strides. */
static factor describe_factor(ir_builder *b, const contraction_operand *side,
                              const codegen_target *target) {
    ir_type type = side->value->type;
    int64_t depth_stride = side->depth_stride ? llabs(side->depth_stride) : INT64_MAX;
    bool along_depth = !side->free_stride || depth_stride <= llabs(side->free_stride);
    factor made = {ir_reshape(b, side->value, IR_INTS(side->batch, side->free, side->depth)),
                   {side->free, along_depth, .lanes = 1},
                   is_unpacked(side),
                   .has_vectors = (along_depth ? side->depth_stride : side->free_stride) == 1,
                   .is_of_windows = has_windows(side->value)};
    made.is_converted = side->is_widened && !made.unpacks;
    made.is_computed = side->is_computed;
    if (made.has_vectors) {
        int64_t lanes = gcd_i64(CHUNK_BYTES / dtype_size(type.dtype),
                                along_depth ? side->depth_run : side->free_run);
        for (int d = 0; d < type.rank; d++)
            if (side->strides[d] != 1 && llabs(side->strides[d]) >= lanes)
                lanes = gcd_i64(lanes, llabs(side->strides[d]));
        made.facts.lanes = (int)lanes;
    }
    made.facts.is_linear = side->free_run == side->free && side->depth_run == side->depth;
    made.facts.is_copied = target_has(target, HAS_ASYNC_COPIES) && !side->is_widened &&
                           !made.unpacks && made.facts.lanes * dtype_size(type.dtype) >= 4;
    made.is_matrix = side->is_direct && made.facts.is_linear && made.has_vectors && !made.unpacks;
    return made;
}

static ir_value *padded_to(ir_builder *b, ir_value *x, int dimension, int64_t size) {
    if (size == x->type.dims[dimension]) return x;
    ir_value *zero = ir_fill_int(b, (ir_type){.dtype = x->type.dtype}, 0);
    return ir_pad_along(b, x, zero, dimension, 0, size - x->type.dims[dimension]);
}

/* Stores a copy that lies as the factor does, in lines of whole chunks. */
static void pack(ir_builder *b, factor *f, const codegen_target *target) {
    int lanes = CHUNK_BYTES / dtype_size(f->value->type.dtype);
    f->facts.along_depth |= !f->has_vectors;
    ir_ints order = f->facts.along_depth ? IR_INTS(0, 1, 2) : IR_INTS(0, 2, 1);
    ir_value *lines = ir_transpose(b, f->value, order);
    lines = padded_to(b, lines, 2, round_up(lines->type.dims[2], lanes));
    f->value = ir_transpose(b, build_store(b, lines), order);
    f->facts.lanes = lanes;
    f->facts.is_copied = target_has(target, HAS_ASYNC_COPIES);
    f->facts.is_linear = f->is_matrix = true;
    f->unpacks = false;
}

/* A copy costs a launch and a pass. That is worth it for a factor that many tiles would each read
 * in small pieces or convert, or for one that a library could then take. One that is stored anyway
 * is best stored as the tensor cores take it. */
static bool should_pack(const factor *f, int64_t other_size, const product_facts *product,
                        bool for_library) {
    enum { LEAST_REUSE = 512, LEAST_MULTIPLY_ADDS = 1 << 26 };
    if (f->is_of_windows) return false;
    if (product->instruction && f->is_converted && f->is_computed) return true;
    if (other_size < LEAST_REUSE || multiply_adds(product) < (double)LEAST_MULTIPLY_ADDS)
        return false;
    if (for_library) return !f->is_matrix;
    if (f->unpacks) return false;
    bool has_short_vectors = f->facts.lanes * dtype_size(product->factor) < CHUNK_BYTES;
    return !f->has_vectors || (product->instruction && (has_short_vectors || f->is_converted));
}

/* [batch, free, depth] as [batch * parts, free, part]. */
static ir_value *in_parts(ir_builder *b, ir_value *x, int64_t parts, int64_t part) {
    int64_t batch = x->type.dims[0], free = x->type.dims[1];
    x = ir_reshape(b, padded_to(b, x, 2, parts * part), IR_INTS(batch, free, parts, part));
    return ir_reshape(b, ir_transpose(b, x, IR_INTS(0, 2, 1, 3)),
                      IR_INTS(batch * parts, free, part));
}

/* Of [batch, parts, m, n], always in the same order. A few are added by the maps that follow. */
static ir_value *sum_of_parts(ir_rewriter *rewriter, ir_value *x) {
    enum { MOST_ADDED = 16 };
    ir_builder *b = rewriter->builder;
    if (x->type.dims[1] > MOST_ADDED) return lower_sum(rewriter, x, IR_INTS(1));
    ir_value *sum = ir_slice_along(b, x, 1, 0, 1);
    for (int64_t i = 1; i < x->type.dims[1]; i++)
        sum = ir_binary(b, IR_ADD, sum, ir_slice_along(b, x, 1, i, i + 1));
    return sum;
}

static ir_value *build_contraction(ir_rewriter *rewriter, const factor factors[2],
                                   const product_facts *product, int64_t part, int64_t *tiling) {
    ir_builder *b = rewriter->builder;
    int64_t parts = ceil_divide(product->depth, part), batch = product->batch * parts;
    int64_t m = product->factors[LEFT_FACTOR].size, n = product->factors[RIGHT_FACTOR].size;
    ir_value *operands[2];
    for (factor_side side = 0; side < 2; side++) {
        tiling[TILING_ALONG_DEPTH + side] = factors[side].facts.along_depth;
        tiling[TILING_UNPACKS + side] = factors[side].unpacks;
        operands[side] = in_parts(b, factors[side].value, parts, part);
    }
    ir_value *left = ir_reshape(b, operands[0], IR_INTS(batch, operands[0]->type.dims[1], 1, part));
    ir_value *right = ir_reshape(b, ir_transpose(b, operands[1], IR_INTS(0, 2, 1)),
                                 IR_INTS(batch, 1, part, operands[1]->type.dims[1]));
    ir_type type = ir_tensor(parts > 1 ? product->sum : product->result, IR_INTS(batch, m, n));
    ir_value *x = build_lowered(b, IR_CONTRACT, IR_VALUES(left, right),
                                &(ir_ints){TILING_ITEMS, tiling}, type);
    if (parts > 1)
        x = sum_of_parts(rewriter, ir_reshape(b, x, IR_INTS(product->batch, parts, m, n)));
    return ir_reshape(b, x, IR_INTS(product->batch, m, n));
}

static ir_value *multiply_in_order(ir_rewriter *rewriter, const contraction_operand sides[2],
                                   wf_dtype result, bool allows_tf32) {
    ir_builder *b = rewriter->builder;
    const codegen_target *target = target_of(rewriter);
    wf_dtype dtype = sides[0].value->type.dtype, sum = accumulator_dtype(dtype, dtype);
    bool is_narrowed = sum == WF_F32 && (result == WF_F16 || result == WF_BF16);
    factor factors[2] = {describe_factor(b, &sides[0], target),
                         describe_factor(b, &sides[1], target)};
    product_facts product = {sides[0].batch,
                             sides[0].depth,
                             {factors[0].facts, factors[1].facts},
                             dtype,
                             sum,
                             is_narrowed ? result : sum,
                             target_matrix_instruction(target, dtype, sum, allows_tf32),
                             .is_in_loop = b->region->parent != NULL};
    bool suits =
        suits_library(target, &product) && !factors[0].is_of_windows && !factors[1].is_of_windows;
    bool is_large = multiply_adds(&product) >= (double)target->costs.grid.unfused_multiply_adds;
    for (factor_side side = 0; side < 2; side++) {
        if (should_pack(&factors[side], sides[!side].free, &product, suits && is_large))
            pack(b, &factors[side], target);
        product.factors[side] = factors[side].facts;
        product.depth = max_i64(product.depth, factors[side].value->type.dims[2]);
    }
    /* A library cuts the depth for itself, and the maps would be a second kernel anyway. */
    int64_t part = choose_part_depth(target, &product);
    bool for_library =
        suits && factors[0].is_matrix && factors[1].is_matrix && (is_large || part < product.depth);
    int64_t tiling[TILING_ITEMS] = {
        [TILING_ALLOWS_TF32] = allows_tf32, [TILING_FOR_LIBRARY] = for_library};
    return build_contraction(rewriter, factors, &product, for_library ? product.depth : part,
                             tiling);
}

/* The free dimension that lies along memory, if it is not the last and the depth does not; or -1.
 * A convolution's gradient by its kernel has the features so. */
static int misplaced_dimension(const contraction_operand *side) {
    if (side->free_stride == 1 || side->depth_stride == 1) return -1;
    for (int d = side->batch_rank; d < side->batch_rank + side->free_rank; d++)
        if (side->strides[d] == 1) return d;
    return -1;
}

/* Multiplies with that dimension of one side as its last free one, and puts the result back. */
static ir_value *multiply_reordered(ir_rewriter *rewriter, const contraction_operand sides[2],
                                    factor_side which, int moved, wf_dtype result,
                                    bool allows_tf32) {
    ir_builder *b = rewriter->builder;
    const contraction_operand *side = &sides[which];
    ir_type type = side->value->type;
    int first_contracted = side->batch_rank + side->free_rank;
    ir_dims order = ir_dims_range(0, type.rank);
    int64_t passed = 1; /* elements of the free dimensions that it moves past */
    for (int d = moved; d + 1 < first_contracted; d++) {
        order.at[d] = d + 1;
        passed *= type.dims[d + 1];
    }
    order.at[first_contracted - 1] = moved;
    ir_dims batch = ir_dims_range(0, side->batch_rank);
    ir_dims contracted = ir_dims_range(first_contracted, type.rank);
    contraction_operand reordered[2] = {sides[0], sides[1]};
    reordered[which] =
        describe_operand(b, ir_transpose(b, side->value, ir_dims_view(&order)),
                         ir_dims_view(&batch), ir_dims_view(&contracted), target_of(rewriter));
    ir_value *x = gpu_multiply(rewriter, reordered, result, false, allows_tf32);
    ir_type product = x->type;
    int64_t inner = which == LEFT_FACTOR ? sides[RIGHT_FACTOR].free : 1;
    int64_t outer = ir_elements(product) / passed / type.dims[moved] / inner;
    x = ir_reshape(b, x, IR_INTS(outer, passed, type.dims[moved], inner));
    return ir_reshape(b, ir_transpose(b, x, IR_INTS(0, 2, 1, 3)), ir_shape(product));
}

ir_value *gpu_multiply(ir_rewriter *rewriter, const contraction_operand sides[2], wf_dtype result,
                       bool transposed_next, bool allows_tf32) {
    if (transposed_next) {
        contraction_operand swapped[2] = {sides[1], sides[0]};
        ir_value *x = gpu_multiply(rewriter, swapped, result, false, allows_tf32);
        return ir_transpose(rewriter->builder, x, IR_INTS(0, 2, 1));
    }
    for (factor_side side = 0; side < 2; side++) {
        int moved = misplaced_dimension(&sides[side]);
        if (moved >= 0)
            return multiply_reordered(rewriter, sides, side, moved, result, allows_tf32);
    }
    return multiply_in_order(rewriter, sides, result, allows_tf32);
}
