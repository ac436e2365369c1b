/* Where each layout op finds its elements. */
#include "codegen/element/layout.h"

#include "support/integer.h"

static ir_ints operand_shape(const ir_node *node, int position) {
    return ir_shape(node->operands.at[position]->type);
}

bool layout_operand_index(index_space *space, const ir_node *node, const affine *index,
                          affine *out) {
    if (ir_class_of(node) != CLASS_LAYOUT) return false;
    const ir_ints *attrs = node->attrs;
    ir_ints from = ir_shape(node->results.at[0]->type);
    ir_ints to = operand_shape(node, 0);
    EACH (d, to) out[d] = affine_constant(0);
    switch (node->op) {
    case IR_RESHAPE: affine_reshape(space, from, index, to, out); return true;
    case IR_BROADCAST:
        EACH (d, to)
            if (to.at[d] != 1) out[d] = index[attrs[BROADCAST_DIMENSIONS].at[d]];
        return true;
    case IR_TRANSPOSE:
        EACH (d, from) out[attrs[TRANSPOSE_PERMUTATION].at[d]] = index[d];
        return true;
    case IR_SLICE:
        EACH (d, to) {
            int64_t stride = from.at[d] == 1 ? 1 : attrs[SLICE_STRIDES].at[d];
            out[d] = affine_scale(space, index[d], stride, attrs[SLICE_STARTS].at[d]);
        }
        return true;
    case IR_REVERSE:
        EACH (d, to) {
            bool reversed = ir_ints_find(attrs[REVERSE_DIMENSIONS], d) >= 0;
            out[d] = reversed ? affine_scale(space, index[d], -1, to.at[d] - 1) : index[d];
        }
        return true;
    case IR_VIEW:
        EACH (d, from) {
            affine *along = &out[attrs[VIEW_DIMENSIONS].at[d]];
            *along = affine_add_scaled(space, *along, index[d], attrs[VIEW_STEPS].at[d]);
        }
        return true;
    default: return false;
    }
}

static k_value *evaluate_pad(evaluator *e, const ir_node *node, const affine *index,
                             k_value *guard) {
    ir_ints shape = operand_shape(node, 0);
    affine inner[WF_MAX_RANK];
    k_value *inside = NULL;
    EACH (d, shape) {
        int64_t step = shape.at[d] == 1 ? 1 : node->attrs[PAD_INTERIOR].at[d] + 1;
        affine between;
        affine shifted = affine_scale(&e->space, index[d], 1, -node->attrs[PAD_LOW].at[d]);
        inner[d] = affine_divide(&e->space, shifted, step, &between);
        inside = k_and(inside, affine_within(&e->space, between, 0, 1));
        /* An index that the pad does not move is in range wherever the caller's is. */
        if (step > 1 || node->attrs[PAD_LOW].at[d] > 0 || node->attrs[PAD_HIGH].at[d] > 0)
            inside = k_and(inside, affine_within(&e->space, inner[d], 0, shape.at[d]));
    }
    k_value *padding = evaluate(e, node->operands.at[1], NULL, NULL);
    if (k_is_int(inside, 0)) return padding;
    return k_select(inside, evaluate(e, node->operands.at[0], inner, k_and(guard, inside)),
                    padding);
}

/* The one value that all the parts are runs of, along that dimension alone, as in a roll. */
static const ir_value *rolled_value(const ir_node *node, int64_t along) {
    const ir_value *whole = NULL;
    EACH (i, node->operands) {
        const ir_value *part = node->operands.at[i];
        if (!ir_is(part, IR_SLICE) || (whole && part->node->operands.at[0] != whole)) return NULL;
        whole = part->node->operands.at[0];
        for (int d = 0; d < part->type.rank; d++)
            if (d == along ? part->node->attrs[SLICE_STRIDES].at[d] != 1
                           : part->type.dims[d] != whole->type.dims[d])
                return NULL;
    }
    return whole;
}

static bool none_stored(const evaluator *e, ir_values values) {
    EACH (i, values)
        if (e->fused->facts[values.at[i]->id].stored) return false;
    return true;
}

/* Chooses between positions, and reads one element in place of one for each part. */
static affine rolled_position(evaluator *e, const ir_node *node, int64_t along, affine position,
                              int64_t size) {
    k_value *chosen = NULL;
    EACH (i, node->operands) {
        int64_t start = node->operands.at[i]->node->attrs[SLICE_STARTS].at[along];
        k_value *own = affine_emit(&e->space, affine_scale(&e->space, position, 1, start), WF_I64);
        chosen = chosen ? k_select(affine_within(&e->space, position, 0, size), own, chosen) : own;
        position.constant -= operand_shape(node, i).at[along];
    }
    return affine_of(&e->space, chosen, (interval){0, size - 1});
}

static k_value *evaluate_concatenate(evaluator *e, const ir_node *node, const affine *index,
                                     k_value *guard) {
    int64_t along = ir_attr(node, CONCATENATE_DIMENSION);
    affine inner[WF_MAX_RANK];
    EACH (d, operand_shape(node, 0)) inner[d] = index[d];
    const ir_value *whole = rolled_value(node, along);
    bool is_outer = along < operand_shape(node, 0).count - 1 && index[along].count &&
                    !affine_varies_by_lane(index[along]);
    if (whole && is_outer && !guard && ir_type_equal(whole->type, node->results.at[0]->type) &&
        !e->skips_arithmetic && none_stored(e, node->operands)) {
        inner[along] = rolled_position(e, node, along, index[along], whole->type.dims[along]);
        return evaluate(e, whole, inner, NULL);
    }
    k_value *result = NULL;
    EACH (i, node->operands) {
        int64_t size = operand_shape(node, i).at[along];
        k_value *inside = affine_within(&e->space, inner[along], 0, size);
        if (size && !k_is_int(inside, 0)) {
            /* A part of one element is read at 0 by all lanes, which keeps its loads aligned. */
            affine position = inner[along];
            if (size == 1 && e->space.is_of_one_thread) inner[along] = affine_constant(0);
            k_value *part = evaluate(e, node->operands.at[i], inner, k_and(guard, inside));
            inner[along] = position;
            result = result ? k_select(inside, part, result) : part;
        }
        inner[along].constant -= size;
    }
    return result ? result : k_bits(e->k, node->results.at[0]->type.dtype, 0);
}

/* Clamps a loaded index to [0, highest]. If `unchanged` is given, it is narrowed to where that
 * made no difference. */
static affine clamped(evaluator *e, k_value *start, int64_t highest, k_value **unchanged) {
    bool is_signed = dtype_is(start->dtype, KIND_SIGNED);
    int size = dtype_size(start->dtype) == 8 || highest > INT32_MAX ? 8 : 4;
    start = k_convert(start, dtype_of(is_signed ? KIND_SIGNED : KIND_UNSIGNED, size));
    k_value *kept = k_min(start, k_int(e->k, start->dtype, highest));
    if (is_signed) kept = k_max(kept, k_int(e->k, start->dtype, 0));
    if (unchanged) *unchanged = k_and(*unchanged, k_compare(IR_EQ, kept, start));
    return affine_of(&e->space, k_convert(kept, dtype_of(KIND_SIGNED, size)),
                     (interval){0, highest});
}

static k_value *evaluate_dynamic_slice(evaluator *e, const ir_node *node, const affine *index,
                                       k_value *guard) {
    ir_ints shape = operand_shape(node, 0);
    affine inner[WF_MAX_RANK];
    EACH (d, shape) {
        k_value *start = evaluate(e, node->operands.at[1 + d], NULL, NULL);
        int64_t highest = shape.at[d] - node->attrs[DYNAMIC_SLICE_SIZES].at[d];
        inner[d] = affine_add_scaled(&e->space, index[d], clamped(e, start, highest, NULL), 1);
    }
    return evaluate(e, node->operands.at[0], inner, guard);
}

affine update_start(evaluator *e, const ir_node *node, int dimension) {
    int64_t highest = operand_shape(node, 0).at[dimension] - operand_shape(node, 1).at[dimension];
    return clamped(e, evaluate(e, node->operands.at[2 + dimension], NULL, NULL), highest, NULL);
}

static k_value *evaluate_updated(evaluator *e, const ir_node *node, const affine *index,
                                 k_value *guard) {
    ir_ints window = operand_shape(node, 1);
    affine inner[WF_MAX_RANK];
    k_value *inside = NULL;
    EACH (d, window) {
        inner[d] = affine_add_scaled(&e->space, index[d], update_start(e, node, d), -1);
        inside = k_and(inside, affine_within(&e->space, inner[d], 0, window.at[d]));
    }
    k_value *old = evaluate(e, node->operands.at[0], index, guard);
    if (k_is_int(inside, 0)) return old;
    return k_select(inside, evaluate(e, node->operands.at[1], inner, k_and(guard, inside)), old);
}

k_value *indexed_position(evaluator *e, const ir_node *node, const affine *index, k_value *guard,
                          affine *out) {
    const ir_ints *attrs = node->attrs;
    bool gathers = node->op == IR_GATHER;
    const ir_value *indices = node->operands.at[gathers ? 1 : node->results.count];
    ir_ints outer = ir_shape(gathers ? node->results.at[0]->type
                                     : node->operands.at[node->results.count + 1]->type);
    int64_t vector_dimension = ir_attr(node, INDEXING_VECTOR_DIM);

    affine at_indices[WF_MAX_RANK + 1];
    int next = 0;
    EACH (d, outer) {
        if (ir_ints_find(attrs[INDEXING_WINDOW_DIMS], d) >= 0) continue;
        if (next == vector_dimension) next++;
        at_indices[next++] = index[d];
    }

    k_value *fits = NULL;
    int window = 0;
    ir_ints shape = operand_shape(node, 0);
    EACH (d, shape) {
        int64_t size = 1;
        int batch = ir_ints_find(attrs[INDEXING_OPERAND_BATCH], d);
        out[d] =
            batch >= 0 ? at_indices[attrs[INDEXING_INDICES_BATCH].at[batch]] : affine_constant(0);
        if (batch < 0 && ir_ints_find(attrs[INDEXING_COLLAPSED_DIMS], d) < 0) {
            int64_t along = attrs[INDEXING_WINDOW_DIMS].at[window++];
            out[d] = index[along];
            size = outer.at[along];
        }
        int component = ir_ints_find(attrs[INDEXING_INDEX_MAP], d);
        if (component < 0) continue;
        at_indices[vector_dimension] = affine_constant(component);
        k_value *start = evaluate(e, indices, at_indices, guard);
        out[d] =
            affine_add_scaled(&e->space, out[d], clamped(e, start, shape.at[d] - size, &fits), 1);
    }
    return fits;
}

k_value *evaluate_layout(evaluator *e, const ir_node *node, const affine *index, k_value *guard) {
    affine inner[WF_MAX_RANK];
    switch (node->op) {
    case IR_PAD: return evaluate_pad(e, node, index, guard);
    case IR_CONCATENATE: return evaluate_concatenate(e, node, index, guard);
    case IR_DYNAMIC_SLICE: return evaluate_dynamic_slice(e, node, index, guard);
    case IR_DYNAMIC_UPDATE_SLICE: return evaluate_updated(e, node, index, guard);
    case IR_GATHER: indexed_position(e, node, index, guard, inner); break;
    default: ENSURE(layout_operand_index(&e->space, node, index, inner));
    }
    return evaluate(e, node->operands.at[0], inner, guard);
}
