/* Rules for indices that are progressions. Those for gathers read the old module, where a
 * concatenation is still whole. */
#include "codegen/lower/regular.h"

#include "codegen/lower/progression.h"
#include "ir/query.h"

#include <stdlib.h>

/* A smaller result may be wanted in registers, and its indices cost little. */
enum { FEWEST_ELEMENTS = 256 };

/* For each dimension of a gather's indices, that of its result; -1 for the index vector's. */
static ir_dims result_dimensions(const ir_node *gather) {
    ir_dims found = ir_dims_filled(gather->operands.at[1]->type.rank, -1);
    int next = 0;
    EACH (d, found) {
        if (d == ir_attr(gather, INDEXING_VECTOR_DIM)) continue;
        while (ir_ints_find(gather->attrs[INDEXING_WINDOW_DIMS], next) >= 0) next++;
        found.at[d] = next++;
    }
    return found;
}

/* One component of the index vectors, over the result's dimensions. */
static bool find_starts(const ir_node *gather, int component, progression *found) {
    const ir_value *indices = gather->operands.at[1];
    int64_t vector = ir_attr(gather, INDEXING_VECTOR_DIM);
    if (ir_is(indices, IR_CONCATENATE) && ir_attr(indices->node, CONCATENATE_DIMENSION) == vector) {
        ir_value *const *part = indices->node->operands.at;
        for (; component >= (*part)->type.dims[vector]; part++)
            component -= (int)(*part)->type.dims[vector];
        indices = *part;
    }
    progression all;
    if (!as_progression(indices, &all)) return false;
    found->first = all.first;
    ir_dims places = result_dimensions(gather);
    EACH (d, places) {
        if (d == vector)
            found->first += component * all.steps[d];
        else
            found->steps[places.at[d]] = all.steps[d];
    }
    return true;
}

/* Where each element of the result lies along a dimension of the operand, if none is clamped. */
static bool find_positions(const ir_node *gather, int along, progression *found) {
    const ir_ints *attrs = gather->attrs;
    ir_type type = gather->results.at[0]->type;
    *found = (progression){0};
    int component = ir_ints_find(attrs[INDEXING_INDEX_MAP], along);
    if (component >= 0 && !find_starts(gather, component, found)) return false;

    int batch = ir_ints_find(attrs[INDEXING_OPERAND_BATCH], along);
    int64_t walker = -1;
    if (batch >= 0) {
        walker = result_dimensions(gather).at[attrs[INDEXING_INDICES_BATCH].at[batch]];
    } else if (is_in_scatter_window(gather, along)) {
        int window = 0;
        for (int d = 0; d < along; d++) window += is_in_scatter_window(gather, d);
        walker = attrs[INDEXING_WINDOW_DIMS].at[window];
    }
    if (walker >= 0) found->steps[walker] = type.dims[walker] > 1;
    integer_range range = range_of_progression(found, type);
    return range.low >= 0 && range.high < gather->operands.at[0]->type.dims[along];
}

/* A slice of the operand, a view of that, and then a reversal and a broadcast. */
typedef struct {
    ir_dims starts, limits; /* by the operand's dimension */
    ir_dims sources, steps; /* by the result's; a step is 0 where elements repeat */
} walk;

/* Along `chosen`, which may be -1, the walk takes the first element. */
static bool find_walk(const ir_node *gather, int chosen, walk *found) {
    ir_type from = gather->operands.at[0]->type, to = gather->results.at[0]->type;
    if (ir_elements(to) < FEWEST_ELEMENTS) return false;
    *found = (walk){ir_dims_filled(from.rank, 0), ir_dims_filled(from.rank, 1),
                    ir_dims_filled(to.rank, 0), ir_dims_filled(to.rank, 0)};
    for (int along = 0; along < from.rank; along++) {
        if (along == chosen) continue;
        progression positions;
        if (!find_positions(gather, along, &positions)) return false;
        integer_range range = range_of_progression(&positions, to);
        found->starts.at[along] = range.low;
        found->limits.at[along] = range.high + 1;
        for (int d = 0; d < to.rank; d++) {
            if (!positions.steps[d]) continue;
            if (found->steps.at[d]) return false; /* a diagonal */
            found->sources.at[d] = along;
            found->steps.at[d] = positions.steps[d];
        }
    }
    return true;
}

static int64_t elements_spanned(const walk *way) {
    int64_t elements = 1;
    EACH (d, way->starts) elements *= way->limits.at[d] - way->starts.at[d];
    return elements;
}

static ir_value *build_walk(ir_builder *b, ir_value *x, const walk *way, ir_ints shape) {
    ir_dims ones = ir_dims_filled(x->type.rank, 1);
    x = ir_slice(b, x, ir_dims_view(&way->starts), ir_dims_view(&way->limits), ir_dims_view(&ones));
    ir_dims walked = {0}, sizes = {0}, sources = {0}, steps = {0}, reversed = {0};
    bool is_in_order = true;
    EACH (d, shape) {
        if (!way->steps.at[d]) continue;
        if (way->steps.at[d] < 0) ir_dims_push(&reversed, walked.count);
        is_in_order &= !walked.count || sources.at[walked.count - 1] < way->sources.at[d];
        ir_dims_push(&walked, d);
        ir_dims_push(&sizes, shape.at[d]);
        ir_dims_push(&sources, way->sources.at[d]);
        ir_dims_push(&steps, llabs(way->steps.at[d]));
    }
    ir_type type = ir_tensor(x->type.dtype, ir_dims_view(&sizes));
    ir_ints view[VIEW_ATTRS] = {ir_dims_view(&sources), ir_dims_view(&steps)};
    if (is_in_order && ir_elements(type) == ir_elements(x->type))
        x = ir_reshape(b, x, ir_shape(type));
    else
        x = build_lowered(b, IR_VIEW, IR_VALUES(x), view, type);
    x = ir_reverse(b, x, ir_dims_view(&reversed));
    return ir_broadcast(b, x, shape, ir_dims_view(&walked));
}

bool lower_regular_gather(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                          ir_value **results) {
    /* Later passes know that a gather of a few elements need not pay for those between them. */
    enum { MOST_SPANNED = 16 }; /* elements for each that is taken */
    ir_type type = node->results.at[0]->type;
    walk way;
    if (!find_walk(node, -1, &way) || elements_spanned(&way) / MOST_SPANNED > ir_elements(type))
        return false;
    results[0] = build_walk(rewriter->builder, operands.at[0], &way, ir_shape(type));
    return true;
}

/* One component of the new index vectors, for each element of the result. */
static ir_value *build_starts(ir_builder *b, const ir_node *gather, ir_value *indices,
                              int component) {
    int vector = (int)ir_attr(gather, INDEXING_VECTOR_DIM);
    if (vector < indices->type.rank)
        indices = ir_slice_along(b, indices, vector, component, component + 1);
    ir_dims all = result_dimensions(gather), places = {0}, sizes = {0};
    EACH (d, all) {
        if (d == vector) continue;
        ir_dims_push(&places, all.at[d]);
        ir_dims_push(&sizes, indices->type.dims[d]);
    }
    return ir_broadcast(b, ir_reshape(b, indices, ir_dims_view(&sizes)),
                        ir_shape(gather->results.at[0]->type), ir_dims_view(&places));
}

bool lower_choice(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                  ir_value **results) {
    enum { MOST_PARTS = 16 };
    const ir_value *stack = node->operands.at[0];
    const lowering *state = rewriter->user;
    if (!ir_is(stack, IR_CONCATENATE) || state->uses[stack->id] > 1 ||
        stack->region != node->results.at[0]->region)
        return false;
    int along = (int)ir_attr(stack->node, CONCATENATE_DIMENSION);
    int component = ir_ints_find(node->attrs[INDEXING_INDEX_MAP], along);
    ir_values parts = stack->node->operands;
    ir_type type = node->results.at[0]->type;
    if (component < 0 || parts.count > MOST_PARTS ||
        node->attrs[GATHER_SLICE_SIZES].at[along] != 1 ||
        ir_elements(type) > ir_elements(parts.at[0]->type))
        return false;
    EACH (i, parts)
        if (parts.at[i]->type.dims[along] != 1) return false;
    walk way;
    if (!find_walk(node, along, &way)) return false;

    ir_builder *b = rewriter->builder;
    ir_value *choice = build_starts(b, node, operands.at[1], component);
    parts = ir_rewrite_values(rewriter, parts);
    results[0] = build_walk(b, parts.at[0], &way, ir_shape(type));
    for (int i = 1; i < parts.count; i++) {
        /* Not a test for equality, as a gather clamps its indices. */
        ir_value *reached = ir_compare(b, IR_GE, choice, ir_fill_int(b, choice->type, i));
        results[0] =
            ir_select(b, reached, build_walk(b, parts.at[i], &way, ir_shape(type)), results[0]);
    }
    return true;
}

/* Of an old value. Its new operands are asked, in which a sum across a stack has become additions.
 */
static bool is_natural_remainder(const ir_rewriter *rewriter, const ir_value *x) {
    if (!ir_is(x, IR_REMAINDER) || !dtype_is(x->type.dtype, KIND_SIGNED) ||
        ir_elements(x->type) < FEWEST_ELEMENTS)
        return false;
    ir_values operands = ir_rewrite_values(rewriter, x->node->operands);
    int64_t divisor;
    progression dividend;
    return ir_splat_int(operands.at[1], &divisor) && divisor > 0 &&
           as_progression(operands.at[0], &dividend) &&
           range_of_progression(&dividend, x->type).low >= 0;
}

bool lower_remainder(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                     ir_value **results) {
    if (!is_natural_remainder(rewriter, node->results.at[0])) return false;
    ir_builder *b = rewriter->builder;
    wf_dtype dtype = operands.at[0]->type.dtype;
    wf_dtype natural = dtype_of(KIND_UNSIGNED, dtype_size(dtype));
    ir_value *left = ir_binary(b, IR_REMAINDER, ir_convert(b, operands.at[0], natural),
                               ir_convert(b, operands.at[1], natural));
    results[0] = ir_convert(b, left, dtype);
    return true;
}

bool lower_sign_test(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                     ir_value **results) {
    int64_t limit;
    if (ir_attr(node, COMPARE_DIRECTION) != IR_LT || !ir_splat_int(operands.at[1], &limit) ||
        limit != 0 || !is_natural_remainder(rewriter, node->operands.at[0]))
        return false;
    results[0] = ir_fill_int(rewriter->builder, node->results.at[0]->type, 0);
    return true;
}
