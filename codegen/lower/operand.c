/* Finds the strides of a contraction's operand, by following its layout ops back to memory. */
#include "codegen/lower/operand.h"

#include "codegen/element/layout.h"
#include "codegen/lower/unpacking.h"
#include "support/integer.h"

#include <string.h>

/* Moves the index to the node's operand, if that is a matter of strides. */
static bool step_back(index_space *space, const ir_node *node, affine *index) {
    if (node->op == IR_DYNAMIC_SLICE || node->op == IR_CONVERT) return true;
    affine inner[WF_MAX_RANK];
    if (!layout_operand_index(space, node, index, inner)) return false;
    memcpy(index, inner, sizeof inner);
    return true;
}

/* Returns the array in which it lies. */
static const ir_value *find_strides(contraction_operand *operand, arena *memory,
                                    const codegen_target *target) {
    index_space space = {.k = k_create(memory, target)};
    const ir_value *x = operand->value;
    int rank = x->type.rank;
    affine counters[WF_MAX_RANK] = {0};
    affine index[WF_MAX_RANK];
    for (int d = 0; d < rank; d++)
        counters[d] = affine_of(&space, k_unknown(space.k, d), (interval){0, x->type.dims[d] - 1});
    memcpy(index, counters, sizeof index);
    bool converts = false;
    for (; x->node && step_back(&space, x->node, index); x = x->node->operands.at[0])
        converts |= x->node->op == IR_CONVERT;

    affine offset = affine_flatten(&space, ir_shape(x->type), index);
    int linear_terms = 0;
    for (int d = 0; d < rank; d++) {
        operand->strides[d] = affine_step(offset, counters[d]);
        linear_terms += operand->strides[d] != 0;
    }
    /* Fusion stores any other op's result for a contraction to read. */
    bool is_folded = x->node && (ir_class_of(x->node) == CLASS_LAYOUT || x->node->op == IR_IOTA);
    bool is_strided = linear_terms == offset.count && !is_folded;
    operand->is_direct = is_strided && !converts;
    operand->is_widened = is_strided && converts;
    return x;
}

contraction_operand converted_operand(ir_builder *builder, contraction_operand operand,
                                      wf_dtype dtype) {
    if (operand.value->type.dtype == dtype) return operand;
    operand.value = ir_convert(builder, operand.value, dtype);
    operand.is_widened |= operand.is_direct;
    operand.is_direct = false;
    return operand;
}

/* Of the regions that may hold a contraction, only a loop's have both a parent and parameters. */
static bool is_invariant(const ir_value *x, const ir_region *region) {
    while (x->node && x->node->operands.count == 1) x = x->node->operands.at[0];
    return region->parent && region->parameters.count && x->region != region;
}

typedef struct {
    const ir_value *seen[128]; /* a larger computation is not looked into */
    int count;
    bool makes_zeros;
} fixed_search;

static bool is_mostly_zero(const ir_value *constant) {
    int64_t count = ir_elements(constant->type), size = dtype_size(constant->type.dtype), zeros = 0;
    static const char zero[8];
    for (int64_t i = 0; i < count && i - zeros <= count / 4 + 4; i++)
        zeros += !memcmp((const char *)constant->node->data + i * size, zero, (size_t)size);
    return zeros > count / 4 * 3;
}

/* Whether x depends on no argument. Only what has `elements` can give the operand its zeros. */
static bool is_fixed(fixed_search *search, const ir_value *x, int64_t elements) {
    for (int i = 0; i < search->count; i++)
        if (search->seen[i] == x) return true;
    const ir_node *node = x->node;
    if (!node || search->count == COUNT_OF(search->seen) ||
        !ir_class_is_computation(ir_class_of(node)))
        return false;
    search->seen[search->count++] = x;
    if (ir_elements(x->type) >= elements && !search->makes_zeros)
        search->makes_zeros = node->op == IR_COMPARE || node->op == IR_MAXIMUM ||
                              node->op == IR_SELECT ||
                              (node->op == IR_CONSTANT && is_mostly_zero(x));
    EACH (i, node->operands)
        if (!is_fixed(search, node->operands.at[i], elements)) return false;
    return true;
}

static bool may_be_banded(const ir_value *x) {
    fixed_search search = {0};
    return is_fixed(&search, x, ir_elements(x->type)) && search.makes_zeros;
}

/* Of dimensions [first, end). */
static int64_t trailing_run(const contraction_operand *operand, int first, int end,
                            int64_t *stride) {
    int64_t run = 1;
    for (int d = end - 1; d >= first; d--) {
        int64_t size = operand->value->type.dims[d];
        if (size == 1) continue;
        if (run == 1) *stride = operand->strides[d];
        if (operand->strides[d] != *stride * run) break;
        run *= size;
    }
    return run;
}

contraction_operand describe_operand(ir_builder *builder, ir_value *x, ir_ints batch,
                                     ir_ints contracted, const codegen_target *target) {
    int rank = x->type.rank;
    contraction_operand operand = {.batch_rank = batch.count, .batch = 1, .free = 1, .depth = 1};
    int64_t order[WF_MAX_RANK];
    EACH (i, batch) {
        order[i] = batch.at[i];
        operand.batch *= x->type.dims[batch.at[i]];
    }
    for (int d = 0; d < rank; d++) {
        if (ir_ints_find(batch, d) >= 0 || ir_ints_find(contracted, d) >= 0) continue;
        order[batch.count + operand.free_rank++] = d;
        operand.free *= x->type.dims[d];
    }
    int first_contracted = rank - contracted.count;
    EACH (i, contracted) {
        order[first_contracted + i] = contracted.at[i];
        operand.depth *= x->type.dims[contracted.at[i]];
    }
    operand.value = ir_transpose(builder, x, (ir_ints){rank, order});

    operand.is_invariant = is_invariant(x, builder->region);
    operand.may_be_banded = may_be_banded(x);
    arena *scratch = arena_child(builder->module->memory);
    const ir_node *maker = find_strides(&operand, scratch, target)->node;
    arena_release(scratch);
    operand.free_run = trailing_run(&operand, batch.count, first_contracted, &operand.free_stride);
    operand.depth_run = trailing_run(&operand, first_contracted, rank, &operand.depth_stride);
    operand.is_computed =
        maker && (ir_class_of(maker) == CLASS_ELEMENTWISE || ir_class_of(maker) == CLASS_LAYOUT);
    if (operand.is_computed) find_unpacking(&operand, builder, target);
    return operand;
}
