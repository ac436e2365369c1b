/* Merges chains of layout ops, and moves broadcasts to the end of them. Nothing here is empty. */
#include "ir/scalar.h"
#include "ir/simplify/simplifier.h"
#include "support/integer.h"

enum { MAX_SEARCHED_PARTS = 256 }; /* each slice of a concatenation looks through its parts */

/* The dimensions of a size other than 1. */
static ir_dims long_dimensions(ir_type type) {
    ir_dims found = {0};
    for (int d = 0; d < type.rank; d++)
        if (type.dims[d] != 1) ir_dims_push(&found, d);
    return found;
}

/* list[positions[0]], list[positions[1]]... */
static ir_dims pick(const int64_t *list, ir_ints positions) {
    ir_dims picked = {0};
    EACH (i, positions) ir_dims_push(&picked, list[positions.at[i]]);
    return picked;
}

static bool is_ascending(const ir_dims *list) {
    for (int i = 1; i < list->count; i++)
        if (list->at[i - 1] > list->at[i]) return false;
    return true;
}

bool as_expansion(const simplifier *pass, const ir_value *value, expansion *found) {
    if (!made_by(pass, value, IR_BROADCAST) && !made_by(pass, value, IR_RESHAPE)) return false;
    found->source = value->node->operands.at[0];
    found->dimensions = ir_is(value, IR_BROADCAST)
                            ? ir_dims_of(value->node->attrs[BROADCAST_DIMENSIONS])
                            : long_dimensions(value->type);
    ir_dims sizes = pick(value->type.dims, ir_dims_view(&found->dimensions));
    return value->type.rank && ir_ints_equal(ir_dims_view(&sizes), ir_shape(found->source->type));
}

static ir_value *broadcast(simplifier *pass, ir_value *x, ir_type type, const ir_dims *dimensions) {
    return settle(pass, ir_broadcast(pass->builder, x, ir_shape(type), ir_dims_view(dimensions)));
}

static ir_value *transpose(simplifier *pass, ir_value *x, const ir_dims *permutation) {
    return settle(pass, ir_transpose(pass->builder, x, ir_dims_view(permutation)));
}

static ir_value *simplify_iota(simplifier *pass, ir_type type, int64_t dimension) {
    if (type.dims[dimension] == 1) return settled_fill(pass, type, &(scalar_bytes){0});
    if (type.rank == 1) return NULL;
    ir_value *line = ir_iota(pass->builder, (ir_type){type.dtype, 1, &type.dims[dimension]}, 0);
    return broadcast(pass, settle(pass, line), type, &(ir_dims){1, {dimension}});
}

static ir_value *simplify_broadcast(simplifier *pass, ir_value *x, ir_type type, ir_ints map) {
    ir_dims kept = long_dimensions(x->type), targets = pick(map.at, ir_dims_view(&kept));
    if (kept.count < x->type.rank) {
        ir_dims squeezed = pick(x->type.dims, ir_dims_view(&kept));
        return broadcast(pass, settled_reshape(pass, x, ir_dims_view(&squeezed)), type, &targets);
    }
    expansion inner;
    if (as_expansion(pass, x, &inner)) {
        ir_dims composed = pick(map.at, ir_dims_view(&inner.dimensions));
        return broadcast(pass, inner.source, type, &composed);
    }
    if (!is_ascending(&targets)) {
        ir_dims order = {0};
        for (int d = 0; d < type.rank; d++)
            if (ir_ints_find(map, d) >= 0) ir_dims_push(&order, ir_ints_find(map, d));
        ir_dims sorted = pick(map.at, ir_dims_view(&order));
        return broadcast(pass, transpose(pass, x, &order), type, &sorted);
    }
    return ir_elements(type) == ir_elements(x->type) ? settled_reshape(pass, x, ir_shape(type))
                                                     : NULL;
}

/* The dimension of `to` that holds just what a dimension of `from` did before a reshape, or -1. */
static int find_reshaped_dimension(ir_type from, int64_t dimension, ir_type to) {
    int64_t outer = ir_elements((ir_type){from.dtype, (int)dimension, from.dims}), passed = 1;
    for (int d = 0; d < to.rank; passed *= to.dims[d++])
        if (passed == outer && to.dims[d] == from.dims[dimension]) return d;
    return -1;
}

static ir_value *simplify_reshape(simplifier *pass, ir_value *x, ir_type type) {
    if (ir_type_equal(x->type, type)) return x;
    if (made_by(pass, x, IR_RESHAPE))
        return settled_reshape(pass, x->node->operands.at[0], ir_shape(type));
    expansion inner;
    if (!as_expansion(pass, x, &inner)) return NULL;
    EACH (i, inner.dimensions) {
        inner.dimensions.at[i] = find_reshaped_dimension(x->type, inner.dimensions.at[i], type);
        if (inner.dimensions.at[i] < 0) return NULL;
    }
    return broadcast(pass, inner.source, type, &inner.dimensions);
}

static ir_value *simplify_transpose(simplifier *pass, ir_value *x, ir_type type, ir_ints order) {
    ir_dims kept = long_dimensions(type), moved = pick(order.at, ir_dims_view(&kept));
    if (is_ascending(&moved)) return settled_reshape(pass, x, ir_shape(type));
    if (made_by(pass, x, IR_TRANSPOSE)) {
        ir_dims composed = pick(x->node->attrs[TRANSPOSE_PERMUTATION].at, order);
        return transpose(pass, x->node->operands.at[0], &composed);
    }
    expansion inner;
    if (!as_expansion(pass, x, &inner)) return NULL;
    EACH (i, inner.dimensions) inner.dimensions.at[i] = ir_ints_find(order, inner.dimensions.at[i]);
    return broadcast(pass, inner.source, type, &inner.dimensions);
}

static ir_value *simplify_reverse(simplifier *pass, ir_value *x, ir_ints listed) {
    const ir_node *earlier = made_by(pass, x, IR_REVERSE);
    ir_ints undone = earlier ? earlier->attrs[REVERSE_DIMENSIONS] : IR_NO_INTS;
    expansion inner;
    bool is_expanded = as_expansion(pass, x, &inner);
    if (!is_expanded)
        inner = (expansion){earlier ? earlier->operands.at[0] : x, ir_dims_range(0, x->type.rank)};
    ir_dims flipped = {0};
    EACH (i, inner.dimensions) {
        int64_t d = inner.dimensions.at[i];
        if (x->type.dims[d] > 1 && (ir_ints_find(listed, d) < 0) != (ir_ints_find(undone, d) < 0))
            ir_dims_push(&flipped, i);
    }
    if (inner.source == x && listed.count && ir_ints_equal(ir_dims_view(&flipped), listed))
        return NULL;
    ir_value *reversed = ir_reverse(pass->builder, inner.source, ir_dims_view(&flipped));
    return broadcast(pass, settle(pass, reversed), x->type, &inner.dimensions);
}

/* A slice by the size of its result. */
typedef struct {
    ir_dims starts, strides;
    ir_type type;
} window;

static int64_t last_index(const window *part, int d) {
    return part->starts.at[d] + (part->type.dims[d] - 1) * part->strides.at[d];
}

static ir_value *slice(simplifier *pass, ir_value *x, window part) {
    ir_dims limits = {0};
    EACH (d, part.starts) {
        if (part.type.dims[d] == 1) part.strides.at[d] = 1;
        ir_dims_push(&limits, last_index(&part, d) + 1);
    }
    return settle(pass, ir_slice(pass->builder, x, ir_dims_view(&part.starts),
                                 ir_dims_view(&limits), ir_dims_view(&part.strides)));
}

static ir_value *slice_of_slice(simplifier *pass, const ir_node *inner, window part) {
    EACH (d, part.starts) {
        int64_t stride = inner->attrs[SLICE_STRIDES].at[d];
        part.starts.at[d] = inner->attrs[SLICE_STARTS].at[d] + part.starts.at[d] * stride;
        if (part.type.dims[d] > 1) part.strides.at[d] *= stride;
    }
    return slice(pass, inner->operands.at[0], part);
}

static ir_value *slice_of_expansion(simplifier *pass, const expansion *inner, window part) {
    ir_ints map = ir_dims_view(&inner->dimensions);
    ir_dims sizes = pick(part.type.dims, map);
    window smaller = {pick(part.starts.at, map), pick(part.strides.at, map),
                      ir_tensor(part.type.dtype, ir_dims_view(&sizes))};
    return broadcast(pass, slice(pass, inner->source, smaller), part.type, &inner->dimensions);
}

static ir_value *slice_of_concatenation(simplifier *pass, const ir_node *inner, window part) {
    int d = (int)ir_attr(inner, CONCATENATE_DIMENSION);
    for (int i = 0; i < inner->operands.count && i < MAX_SEARCHED_PARTS; i++) {
        ir_value *piece = inner->operands.at[i];
        if (last_index(&part, d) < piece->type.dims[d]) return slice(pass, piece, part);
        part.starts.at[d] -= piece->type.dims[d];
        if (part.starts.at[d] < 0) break;
    }
    return NULL;
}

static ir_value *slice_of_pad(simplifier *pass, const ir_node *inner, window part) {
    ir_value *x = inner->operands.at[0];
    bool is_inside = true;
    EACH (d, part.starts) {
        if (inner->attrs[PAD_INTERIOR].at[d]) return NULL;
        part.starts.at[d] -= inner->attrs[PAD_LOW].at[d];
        if (last_index(&part, d) < 0 || part.starts.at[d] >= x->type.dims[d])
            return settled_spread(pass, inner->operands.at[1], part.type);
        is_inside &= part.starts.at[d] >= 0 && last_index(&part, d) < x->type.dims[d];
    }
    return is_inside ? slice(pass, x, part) : NULL;
}

static ir_value *slice_of_iota(simplifier *pass, window part) {
    if (part.type.rank != 1) return NULL;
    if (part.type.dims[0] == 1) {
        scalar_bytes element;
        scalar_from_int(part.type.dtype, &element, part.starts.at[0]);
        return settled_fill(pass, part.type, &element);
    }
    bool is_prefix = part.starts.at[0] == 0 && part.strides.at[0] == 1;
    return is_prefix ? settle(pass, ir_iota(pass->builder, part.type, 0)) : NULL;
}

static ir_value *simplify_slice(simplifier *pass, const ir_node *node, ir_value *x, ir_type type) {
    window part = {ir_dims_of(node->attrs[SLICE_STARTS]), ir_dims_of(node->attrs[SLICE_STRIDES]),
                   type};
    expansion inner;
    if (ir_type_equal(x->type, type)) return x;
    if (as_expansion(pass, x, &inner)) return slice_of_expansion(pass, &inner, part);
    if (made_by(pass, x, IR_SLICE)) return slice_of_slice(pass, x->node, part);
    EACH (d, part.strides) /* a stride that is never taken could overflow an address */
        if (type.dims[d] == 1 && part.strides.at[d] != 1) return slice(pass, x, part);
    if (made_by(pass, x, IR_CONCATENATE)) return slice_of_concatenation(pass, x->node, part);
    if (made_by(pass, x, IR_PAD)) return slice_of_pad(pass, x->node, part);
    return made_by(pass, x, IR_IOTA) ? slice_of_iota(pass, part) : NULL;
}

/* A pad that adds nothing is a slice, and one that crops the whole operand away is a fill. */
static ir_value *simplify_pad(simplifier *pass, const ir_node *node, ir_type type) {
    return slice_of_pad(pass, node,
                        (window){ir_dims_filled(type.rank, 0), ir_dims_filled(type.rank, 1), type});
}

static ir_value *simplify_dynamic_slice(simplifier *pass, ir_values operands, ir_type type) {
    ir_value *x = operands.at[0];
    window part = {ir_dims_filled(type.rank, 0), ir_dims_filled(type.rank, 1), type};
    expansion inner;
    if (!as_expansion(pass, x, &inner)) inner.dimensions = ir_dims_range(0, type.rank);
    EACH (i, inner.dimensions) { /* along the others, any start gives the same */
        int64_t d = inner.dimensions.at[i], room = x->type.dims[d] - type.dims[d], start = 0;
        const ir_value *given = operands.at[1 + d];
        if (room && !ir_splat_int(given, &start)) return NULL;
        part.starts.at[d] =
            given->type.dtype == WF_U64 && start < 0 ? room : clamp_i64(start, 0, room);
    }
    return slice(pass, x, part);
}

static int64_t elements_from(ir_type type, int64_t dimension) {
    return ir_elements((ir_type){type.dtype, type.rank - (int)dimension, type.dims + dimension});
}

/* Columns of one matrix, joined in order, are that matrix, whatever reshapes lie between. So a
 * complex array that is taken apart and put together again is not moved. */
static ir_value *simplify_concatenate(simplifier *pass, const ir_node *node, ir_type type) {
    if (node->operands.count == 1) return node->operands.at[0];
    int64_t along = ir_attr(node, CONCATENATE_DIMENSION), start = 0;
    ir_value *matrix = NULL;
    EACH (i, node->operands) {
        const ir_value *part = node->operands.at[i];
        int64_t width = elements_from(part->type, along);
        if (made_by(pass, part, IR_RESHAPE)) part = part->node->operands.at[0];
        const ir_node *cut = made_by(pass, part, IR_SLICE);
        if (!cut || part->type.rank != 2 || (matrix && cut->operands.at[0] != matrix)) return NULL;
        matrix = cut->operands.at[0];
        if (part->type.dims[1] != width || cut->attrs[SLICE_STARTS].at[1] != start ||
            cut->attrs[SLICE_STRIDES].at[1] != 1)
            return NULL;
        start += width;
    }
    if (start != matrix->type.dims[1] || ir_elements(matrix->type) != ir_elements(type))
        return NULL;
    return settled_reshape(pass, matrix, ir_shape(type));
}

static ir_value *simplify_gather(simplifier *pass, const ir_node *node, ir_type type) {
    expansion inner;
    if (as_expansion(pass, node->operands.at[0], &inner) && !inner.dimensions.count)
        return settled_spread(pass, inner.source, type);
    return NULL;
}

ir_value *simplify_layout(simplifier *pass, const ir_node *node) {
    ir_type type = node->results.at[0]->type;
    ir_value *const *operands = node->operands.at;
    const ir_ints *attrs = node->attrs;
    switch (node->op) {
    case IR_IOTA: return simplify_iota(pass, type, ir_attr(node, IOTA_DIMENSION));
    case IR_BROADCAST:
        return simplify_broadcast(pass, operands[0], type, attrs[BROADCAST_DIMENSIONS]);
    case IR_RESHAPE: return simplify_reshape(pass, operands[0], type);
    case IR_TRANSPOSE:
        return simplify_transpose(pass, operands[0], type, attrs[TRANSPOSE_PERMUTATION]);
    case IR_REVERSE: return simplify_reverse(pass, operands[0], attrs[REVERSE_DIMENSIONS]);
    case IR_SLICE: return simplify_slice(pass, node, operands[0], type);
    case IR_PAD: return simplify_pad(pass, node, type);
    case IR_CONCATENATE: return simplify_concatenate(pass, node, type);
    case IR_DYNAMIC_SLICE: return simplify_dynamic_slice(pass, node->operands, type);
    case IR_GATHER: return simplify_gather(pass, node, type);
    case IR_DYNAMIC_UPDATE_SLICE:
        return ir_type_equal(operands[1]->type, type) ? operands[1] : NULL;
    default: return NULL;
    }
}
